//! JSON as the names and values of a query or a form. A list repeats its name, and a null is left out.

use rienda_actors::json;
use serde_json::{Map, Value};

type Pairs = Vec<(String, String)>;

/// An object is JSON.
pub fn query(fields: &Map<String, Value>) -> Pairs {
    let pairs = fields.iter().flat_map(|(name, value)| {
        let values = flat_list(value).unwrap_or(std::slice::from_ref(value));
        values.iter().filter(|value| !value.is_null()).map(|value| (name.clone(), json::text(value).into_owned()))
    });
    pairs.collect()
}

/// What is nested is named with brackets, as in `items[0][price]`.
pub fn body(fields: &Map<String, Value>) -> Pairs {
    fn nested(name: String, value: &Value) -> Pairs {
        match value {
            Value::Null => Vec::new(),
            Value::Object(fields) => fields.iter().flat_map(|(key, it)| nested(format!("{name}[{key}]"), it)).collect(),
            Value::Array(items) => (0..).zip(items).flat_map(|(at, it)| nested(format!("{name}[{at}]"), it)).collect(),
            plain => vec![(name, json::text(plain).into_owned())],
        }
    }
    let pairs = fields.iter().flat_map(|(name, value)| {
        let values = flat_list(value).unwrap_or(std::slice::from_ref(value));
        values.iter().flat_map(|value| nested(name.clone(), value))
    });
    pairs.collect()
}

fn flat_list(value: &Value) -> Option<&[Value]> {
    value.as_array().map(Vec::as_slice).filter(|items| items.iter().all(|it| !it.is_object() && !it.is_array()))
}
