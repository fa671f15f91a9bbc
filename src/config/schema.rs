//! The config's JSON Schema, for editors. It knows keys and their types; `validate` knows the rest.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::file::File;

/// In draft 7 and with no `$ref`, which is what every TOML editor can read.
pub fn schema() -> Value {
    let settings = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
    let generator = settings.with_transform(RecursiveTransform(for_toml)).into_generator();
    let mut schema: Value = generator.into_root_schema_for::<File>().into();
    // `{ file = PATH }` is taken out before an agent is deserialised, so the derived schema lacks that form.
    for key in ["system", "prompt"] {
        let text = &mut schema["properties"]["agents"]["additionalProperties"]["properties"][key];
        let file = json!({"type": "string", "description": "A file that holds it, from the config's folder."});
        *text = json!({
            "description": text["description"], "type": ["string", "object"],
            "properties": {"file": file}, "required": ["file"], "additionalProperties": false,
        });
    }
    schema
}

/// TOML has no null, so an editor must not offer it for a key that may be left out. Formats such as
/// `uint8` are Rust's own, and strict validators refuse them.
fn for_toml(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    let is_null = |it: &Value| it.is_null() || it == "null" || it["type"] == "null";
    for keyword in ["type", "enum", "anyOf"] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.retain(|choice| !is_null(choice));
        }
    }
    if let Some([only]) = schema.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        schema["type"] = only.clone();
    }
    let has_null = |it: &Value| it.is_null() || it.as_object().is_some_and(|table| table.values().any(Value::is_null));
    schema.retain(|keyword, value| keyword != "format" && (keyword != "default" || !has_null(value)));
}
