//! A JSON Schema that is known to compile.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "Value", into = "Value")]
pub struct Schema(Arc<(Value, jsonschema::Validator)>);

impl Schema {
    /// Accepts any object, and tells a model that it takes no arguments.
    pub fn any_object() -> Self {
        Self::try_from(json!({"type": "object", "properties": {}})).expect("a constant schema")
    }

    pub fn as_json(&self) -> &Value {
        &self.0.0
    }

    /// Names the first few faults of `value`, in words that a model can act on.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let describe = |error: jsonschema::ValidationError| {
            let fault = crate::json::clip(&error.to_string(), 300);
            match error.instance_path().as_str() {
                "" => fault,
                path => format!("at {path}: {fault}"),
            }
        };
        let faults: Vec<_> = self.0.1.iter_errors(value).take(5).map(describe).collect();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
    }
}

impl TryFrom<Value> for Schema {
    type Error = String;

    fn try_from(schema: Value) -> Result<Self, String> {
        match jsonschema::validator_for(&schema) {
            Ok(validator) => Ok(Self(Arc::new((schema, validator)))),
            Err(error) => Err(format!("not a valid JSON Schema at `{}`: {error}", error.instance_path())),
        }
    }
}

impl From<Schema> for Value {
    fn from(schema: Schema) -> Self {
        schema.as_json().clone()
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.as_json() == other.as_json()
    }
}
