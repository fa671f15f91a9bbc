//! A JSON Schema that is known to compile.

mod dialect;

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::Json;

pub use self::dialect::{drop_dangling_refs, walk};

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "Value", into = "Value")]
pub struct Schema(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    written: Value,
    validator: jsonschema::Validator,
    modern: OnceLock<Value>,
}

impl Schema {
    /// Accepts any object, and tells a model that it takes no arguments.
    pub fn any_object() -> Self {
        Self::try_from(json!({"type": "object", "properties": {}})).expect("a constant schema")
    }

    /// Repairs a schema that the user cannot correct. One that compiles is taken as it is.
    pub fn mended(written: Value) -> Result<Self, String> {
        Self::try_from(written.clone()).or_else(|_| {
            let mut modern = dialect::modernised(&written);
            // These name drafts and documents that are never fetched.
            walk(&mut modern, &mut |keywords| keywords.retain(|keyword, _| keyword != "$schema" && keyword != "$id"));
            Self::try_from(modern)
        })
    }

    pub fn as_json(&self) -> &Value {
        &self.0.written
    }

    /// In the words of draft 2020-12, whichever it was written in.
    pub fn as_modern_json(&self) -> &Value {
        self.0.modern.get_or_init(|| dialect::modernised(self.as_json()))
    }

    /// Skips parsing for a tool's default schema, since the tree is many times the size of the text.
    pub fn check_text(&self, value: &Json) -> Result<(), String> {
        let is_any_object = *self.as_json() == json!({"type": "object", "properties": {}});
        if is_any_object && value.is_object() { Ok(()) } else { self.check(&value.to_value()) }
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
        let faults: Vec<_> = self.0.validator.iter_errors(value).take(5).map(describe).collect();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
    }
}

impl TryFrom<Value> for Schema {
    type Error = String;

    fn try_from(schema: Value) -> Result<Self, String> {
        match jsonschema::validator_for(&schema) {
            Ok(validator) => Ok(Self(Arc::new(Compiled { written: schema, validator, modern: OnceLock::new() }))),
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
