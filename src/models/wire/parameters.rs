//! A tool's parameters, in the part of JSON Schema that every provider takes.
//!
//! One schema that a provider dislikes fails the whole request, and an MCP server's are not the user's
//! to mend. Only the model sees this looser form: arguments are checked against the schema as written.

use std::collections::BTreeMap;

use rienda_actors::json::{self, Json};
use rienda_actors::schema::{Schema, drop_dangling_refs, walk};
use serde_json::{Map, Value, json};

use super::{Request, items};

const BRANCHES: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// The APIs, and the models behind any API, that are particular about the names of properties.
const PARTICULAR: [&str; 3] = ["anthropic", "claude", "gemini"];

impl Request<'_> {
    /// Each tool's name, description and parameters.
    pub(super) fn tools(&self, api: &str) -> impl Iterator<Item = (&str, &str, Value)> {
        let needs_aliases = self.needs_aliases(api);
        self.conversation.tools.iter().map(move |(name, tool)| {
            let mut shown = parameters(tool.parameters.as_modern_json());
            if needs_aliases {
                Aliases::of(&tool.parameters).declare(&mut shown);
            }
            drop_dangling_refs(&mut shown);
            (&**name, &*tool.description, shown)
        })
    }

    pub(super) fn needs_aliases(&self, api: &str) -> bool {
        PARTICULAR.iter().any(|name| api == *name || self.model.model().contains(name))
    }
}

/// The top is a plain object with `properties`.
fn parameters(written: &Value) -> Value {
    let mut top = written.as_object().cloned().unwrap_or_default();
    top.retain(|keyword, _| !BRANCHES.contains(&&**keyword) && !["enum", "not", "$ref"].contains(&&**keyword));
    let mut shown = Value::Object(top);
    shown["type"] = json!("object");
    shown["properties"] = properties(written).into();
    walk(&mut shown, &mut simplify);
    shown
}

/// The schema's own properties, and those of the schemas that it is made of.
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

/// OpenAI wants an object as the `items` of every array, and reads no Unicode class in a pattern.
fn simplify(keywords: &mut Map<String, Value>) {
    let is_array = keywords.get("type").is_some_and(|kind| kind == "array" || items(kind).any(|kind| kind == "array"));
    if is_array && !keywords.get("items").is_some_and(Value::is_object) {
        let listed = keywords.get("prefixItems").map_or(0, |listed| items(listed).count());
        if keywords.insert("items".into(), json!({})) == Some(json!(false)) {
            keywords.entry("maxItems").or_insert(listed.into());
        }
    }
    keywords.retain(|keyword, value| keyword != "pattern" || !json::text(value).contains("\\p{"));
}

/// What a model is shown in place of each name of a property that Anthropic refuses, such as `$top`.
pub struct Aliases(BTreeMap<String, String>);

impl Aliases {
    pub fn of(schema: &Schema) -> Self {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        let mut aliases = BTreeMap::new();
        walk(&mut schema.as_modern_json().clone(), &mut |keywords| {
            let names = keywords.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
            for name in names.filter(|name| !(1..=64).contains(&name.len()) || !name.chars().all(is_plain)) {
                // The hash keeps the alias from clashing with another key of the arguments, even in an object with free
                // keys.
                let alias = format!("{:.57}_{:.6}", name.replace(|c| !is_plain(c), "_"), json::hash(name));
                aliases.insert(name.clone(), alias);
            }
        });
        Self(aliases)
    }

    pub fn apply(&self, args: &Json) -> Json {
        self.rename(args, &|name| self.0.get(name))
    }

    pub fn restore(&self, args: &Json) -> Json {
        self.rename(args, &|shown| self.0.iter().find(|(_, alias)| *alias == shown).map(|(name, _)| name))
    }

    fn rename<'a>(&self, value: &Json, other: &impl Fn(&str) -> Option<&'a String>) -> Json {
        match value {
            _ if self.0.is_empty() => value.clone(),
            list if list.is_list() => Json::list(list.items().map(|item| self.rename(&item, other))),
            object if object.is_object() => {
                let renamed = object.fields().into_iter().map(|(name, field)| {
                    (other(&name).cloned().unwrap_or(name.into_owned()), self.rename(&field, other))
                });
                // A model may write both a name and its alias, and only the last stands.
                Json::object(Json::object(renamed).fields())
            }
            plain => plain.clone(),
        }
    }

    fn declare(&self, schema: &mut Value) {
        let shown = |name: &str| self.0.get(name).map_or(name, String::as_str).to_owned();
        walk(schema, &mut |keywords| {
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    ("properties", Value::Object(named)) => {
                        *named = std::mem::take(named).into_iter().map(|it| self.property(it)).collect()
                    }
                    ("required", Value::Array(names)) => {
                        names.iter_mut().for_each(|name| *name = shown(&json::text(name)).into())
                    }
                    ("$ref", Value::String(to)) => {
                        let path = to.split("/properties/").enumerate().map(|(at, part)| match part.split_once('/') {
                            _ if at == 0 => part.to_owned(),
                            Some((name, rest)) => format!("{}/{rest}", shown(name)),
                            None => shown(part),
                        });
                        *to = path.collect::<Vec<_>>().join("/properties/");
                    }
                    _ => {}
                }
            }
        });
    }

    /// Renames a property and keeps its real name in the schema, since that may be all that says what it is for.
    fn property(&self, (name, mut schema): (String, Value)) -> (String, Value) {
        let Some(alias) = self.0.get(&name) else { return (name, schema) };
        if schema.is_object() {
            let about = schema["description"].as_str().unwrap_or_default();
            schema["description"] = format!("Stands for `{name}`. {about}").trim_end().into();
        }
        (alias.clone(), schema)
    }
}
