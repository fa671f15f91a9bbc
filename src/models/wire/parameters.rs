//! A tool's parameters, in the part of JSON Schema that every provider takes.
//!
//! One schema that a provider dislikes fails the whole request, and an MCP server's are not the user's
//! to mend. Only the model sees this looser form: arguments are checked against the schema as written.

use rienda_actors::definition::ToolSpec;
use serde_json::{Map, Value, json};

use super::items;

const BRANCHES: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// The top is a plain object with `properties`, and every array has `items`.
pub fn parameters(tool: &ToolSpec) -> Value {
    let written = tool.parameters.as_json();
    let mut top = written.as_object().cloned().unwrap_or_default();
    top.retain(|keyword, _| !BRANCHES.contains(&&**keyword) && !["enum", "not", "$ref"].contains(&&**keyword));
    let mut shown = Value::Object(top);
    shown["type"] = json!("object");
    shown["properties"] = properties(written).into();
    give_arrays_items(&mut shown);
    shown
}

/// Its own, and those of the schemas that it is made of.
fn properties(schema: &Value) -> Map<String, Value> {
    let parts = BRANCHES.iter().flat_map(|keyword| items(&schema[keyword])).chain([schema]);
    let parts =
        parts.map(|part| part["$ref"].as_str().and_then(|to| schema.pointer(to.strip_prefix('#')?)).unwrap_or(part));
    let mut all = schema["properties"].as_object().cloned().unwrap_or_default();
    for (name, property) in parts.filter_map(|part| part["properties"].as_object()).flatten() {
        let known = all.entry(name).or_insert_with(|| property.clone());
        if known != property && schema["properties"].get(name).is_none() {
            match known.get_mut("anyOf").and_then(Value::as_array_mut) {
                Some(choices) => choices.push(property.clone()),
                None => *known = json!({"anyOf": [known, property]}),
            }
        }
    }
    all
}

fn give_arrays_items(schema: &mut Value) {
    let is_array = schema["type"] == "array" || items(&schema["type"]).any(|kind| kind == "array");
    let Some(keywords) = schema.as_object_mut() else { return };
    if is_array {
        keywords.entry("items").or_insert(json!({}));
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(give_arrays_items)
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(listed)) => {
                listed.iter_mut().for_each(give_arrays_items)
            }
            ("items" | "additionalProperties", inner) => give_arrays_items(inner),
            _ => {}
        }
    }
}
