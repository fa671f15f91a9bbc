//! Rewrites a schema of an older draft, or of none, as JSON Schema 2020-12.
//!
//! What has a plain meaning is translated. Any other keyword that is not valid is left out, which can only
//! make its own schema take more.

use serde_json::{Map, Value, json};

const NAMED: [&str; 5] = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];
const LISTED: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
const SINGLE: [&str; 10] = [
    "items",
    "additionalProperties",
    "unevaluatedItems",
    "unevaluatedProperties",
    "propertyNames",
    "contains",
    "not",
    "if",
    "then",
    "else",
];

/// Visits `schema` and then each schema within it. Data, such as a `default`, is passed over.
pub fn walk(schema: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    let Some(keywords) = schema.as_object_mut() else { return };
    visit(keywords);
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            (keyword, Value::Object(named)) if NAMED.contains(&keyword) => {
                named.values_mut().for_each(|inner| walk(inner, visit))
            }
            (keyword, Value::Array(listed)) if LISTED.contains(&keyword) => {
                listed.iter_mut().for_each(|inner| walk(inner, visit))
            }
            (keyword, inner) if SINGLE.contains(&keyword) => walk(inner, visit),
            _ => {}
        }
    }
}

/// A schema that needs no change comes back as it is, with any `$schema`.
pub fn modernised(written: &Value) -> Value {
    let mut schema = written.clone();
    walk(&mut schema, &mut |keywords| {
        lift_required(keywords);
        translate(keywords);
        keywords.retain(|keyword, value| is_valid(keyword, value));
    });
    drop_dangling_refs(&mut schema);
    if schema != *written {
        walk(&mut schema, &mut |keywords| drop(keywords.shift_remove("$schema")));
    }
    schema
}

/// Nothing is ever fetched, so a reference to another document dangles too.
pub fn drop_dangling_refs(schema: &mut Value) {
    let whole = schema.clone();
    let resolves = |to: &str| {
        let to = percent_encoding::percent_decode_str(to).decode_utf8_lossy();
        to.strip_prefix('#').is_some_and(|path| !path.starts_with('/') || whole.pointer(path).is_some())
    };
    walk(schema, &mut |keywords| {
        let Some(to) = keywords.get("$ref").and_then(Value::as_str).filter(|to| !resolves(to)) else { return };
        match Some(to.replace("/items/", "/prefixItems/")).filter(|moved| resolves(moved)) {
            Some(moved) => keywords.insert("$ref".into(), moved.into()),
            None => keywords.shift_remove("$ref"),
        };
    });
}

/// Draft 3 says `"required": true` on the property itself.
fn lift_required(keywords: &mut Map<String, Value>) {
    let properties = keywords.get("properties").and_then(Value::as_object).into_iter().flatten();
    let marked = properties.filter(|(_, property)| property["required"] == true).map(|(name, _)| json!(name));
    let listed = keywords.get("required").and_then(Value::as_array).into_iter().flatten().cloned();
    let mut required = Vec::new();
    for name in listed.chain(marked) {
        if !required.contains(&name) {
            required.push(name);
        }
    }
    if !required.is_empty() {
        keywords.insert("required".into(), required.into());
    }
}

fn translate(keywords: &mut Map<String, Value>) {
    let mut rename = |from: &str, to: &str, when: fn(&Map<String, Value>, &str) -> bool| {
        if when(keywords, to)
            && let Some(value) = keywords.shift_remove(from)
        {
            keywords.insert(to.into(), value);
        }
    };
    rename("items", "prefixItems", |all, _| all.get("items").is_some_and(Value::is_array));
    rename("additionalItems", "items", |all, items| all.contains_key("prefixItems") && !all.contains_key(items));
    for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        rename(bound, exclusive, |all, exclusive| all.get(exclusive) == Some(&Value::Bool(true)));
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("type", Value::Array(kinds)) => kinds.iter_mut().for_each(translate_type),
            ("type", kind) => translate_type(kind),
            (keyword, lone @ Value::Object(_)) if LISTED.contains(&keyword) => *lone = json!([lone]),
            (keyword, Value::Array(listed)) if LISTED.contains(&keyword) => listed.iter_mut().for_each(make_schema),
            (keyword, Value::Object(named)) if NAMED.contains(&keyword) => named.values_mut().for_each(make_schema),
            _ => {}
        }
    }
}

/// Servers write their own language's names for types.
fn translate_type(kind: &mut Value) {
    let Some(name) = kind.as_str().map(str::to_lowercase) else { return };
    *kind = json!(match &*name {
        "str" => "string",
        "int" | "long" => "integer",
        "float" | "double" => "number",
        "bool" => "boolean",
        "list" => "array",
        "dict" => "object",
        other => other,
    });
}

/// Reads `"city": "string"` as a type. If the value names no type, `is_valid` drops it later.
fn make_schema(value: &mut Value) {
    if !is_schema(value) {
        *value = json!({"type": value});
    }
}

fn is_schema(value: &Value) -> bool {
    value.is_object() || value.is_boolean()
}

/// The schemas within `value` are not looked at, since `walk` visits each of them.
fn is_valid(keyword: &str, value: &Value) -> bool {
    match keyword {
        _ if NAMED.contains(&keyword) => value.is_object(),
        _ if LISTED.contains(&keyword) => value.as_array().is_some_and(|listed| !listed.is_empty()),
        _ if SINGLE.contains(&keyword) => is_schema(value),
        "pattern" => jsonschema::draft202012::new(&json!({keyword: value})).is_ok(),
        _ => jsonschema::draft202012::meta::is_valid(&json!({keyword: value})),
    }
}

#[cfg(test)]
mod tests {
    use super::super::Schema;
    use super::*;

    #[test]
    fn what_other_drafts_say_is_translated_and_what_none_says_is_left_out() {
        let (text, number) = (json!({"type": "string"}), json!({"type": "number"}));
        let cases = [
            (json!({"type": "string", "required": false}), text.clone()),
            (json!({"properties": {"a": {"required": true}}}), json!({"properties": {"a": {}}, "required": ["a"]})),
            (json!({"required": ["a", "a"]}), json!({"required": ["a"]})),
            (json!({"items": [text], "additionalItems": number}), json!({"prefixItems": [text], "items": number})),
            (json!({"minimum": 0, "exclusiveMinimum": true}), json!({"exclusiveMinimum": 0})),
            (json!({"maximum": 9, "exclusiveMaximum": false}), json!({"maximum": 9})),
            (json!({"type": ["STRING", "float"]}), json!({"type": ["string", "number"]})),
            (json!({"allOf": text}), json!({"allOf": [text]})),
            (json!({"properties": {"a": "str", "b": null}}), json!({"properties": {"a": text, "b": {}}})),
            (json!({"type": "any", "description": null, "properties": [], "pattern": "(", "anyOf": []}), json!({})),
            (json!({"$ref": "#/components/schemas/Gone", "title": "T"}), json!({"title": "T"})),
            (json!({"$ref": "https://schemas.example/a.json"}), json!({})),
            (
                json!({"items": [text, {"$ref": "#/properties/it/items/0"}]}),
                json!({"prefixItems": [text, {"$ref": "#/properties/it/prefixItems/0"}]}),
            ),
        ];
        for (written, meant) in cases {
            let schema = Schema::mended(json!({"properties": {"it": written}})).unwrap();
            assert_eq!(*schema.as_json(), json!({"properties": {"it": meant}}));
        }
    }

    #[test]
    fn a_sound_schema_and_its_data_are_left_alone() {
        let sound = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "properties": {"required": {"default": {"type": "int", "items": []}}, "type": {"$ref": "#/$defs/a%20b"}},
            "$defs": {"a b": {"type": "string"}},
        });
        assert_eq!(modernised(&sound).to_string(), sound.to_string());
    }

    #[test]
    fn a_mended_schema_still_checks() {
        let tuple = json!({"items": [{"type": "number"}], "additionalItems": false, "required": true});
        let schema = Schema::mended(json!({"$schema": "a draft of our own", "properties": {"at": tuple}})).unwrap();
        let values = [json!({"at": [1]}), json!({"at": ["1"]}), json!({"at": [1, 2]}), json!({})];
        assert_eq!(values.map(|value| schema.check(&value).is_ok()), [true, false, false, false]);
    }
}
