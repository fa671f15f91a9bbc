//! A definition's stored form, which is kept stable while the config's structs gain keys.
//!
//! The keys of the first format are always written. Any other is written only where it differs from its
//! default, so a new key of the config changes no hash until it is used. A definition that does use one
//! is wrapped with its format, and older hosts then leave its jobs alone.

use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::definition::{Agent, Definition, Program, Step, ToolSpec, ToolUse, Workflow};
use crate::format::Format;
use crate::json::{encode, hash};
use crate::retry::Retry;
use crate::store::Frozen;

/// Why a stored definition cannot be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unthawed {
    #[error("its definition has format {0}, which takes a newer Rienda")]
    Newer(Format),
    #[error("its stored definition cannot be read: {0}")]
    Damaged(String),
}

#[derive(Serialize, Deserialize)]
struct Wrapped {
    format: Format,
    definition: Value,
}

/// One kind of object in a stored definition.
struct Shape {
    /// The keys of the first format. Never add to them.
    keys: &'static str,
    /// Such an object with every optional key at its default. A key's default must never change.
    plain: LazyLock<Value>,
    /// Paths to the objects within it, in which `*` is every element or field.
    parts: &'static [(&'static str, &'static Shape)],
}

static DEFINITION: Shape = Shape {
    keys: "task agents tools unlisted chosen_model",
    plain: LazyLock::new(|| {
        plain::<Definition>(json!({"task": {"workflow": {"steps": []}}, "agents": {}, "tools": {}, "unlisted": []}))
    }),
    parts: &[
        ("task/agent", &AGENT),
        ("task/workflow", &WORKFLOW),
        ("task/program", &PROGRAM),
        ("agents/*", &AGENT),
        ("tools/*", &TOOL),
    ],
};
static AGENT: Shape = Shape {
    keys: "model fallback system prompt tools max_tokens max_turns token_budget deadline history output_schema \
           params on_dead on_held",
    plain: LazyLock::new(|| plain::<Agent>(json!({"model": "a/b"}))),
    parts: &[("on_dead", &TOOL_USE), ("on_held", &TOOL_USE)],
};
static WORKFLOW: Shape = Shape {
    keys: "steps deadline on_dead on_held",
    plain: LazyLock::new(|| plain::<Workflow>(json!({"steps": []}))),
    parts: &[("steps/*", &STEP), ("on_dead", &TOOL_USE), ("on_held", &TOOL_USE)],
};
static PROGRAM: Shape = Shape {
    keys: "name tools on_dead on_held",
    plain: LazyLock::new(|| plain::<Program>(json!({"name": "", "tools": []}))),
    parts: &[("on_dead", &TOOL_USE), ("on_held", &TOOL_USE)],
};
static STEP: Shape = Shape {
    keys: "name tool args agent input undo optional retry",
    plain: LazyLock::new(|| plain::<Step>(json!({"name": ""}))),
    parts: &[("undo", &TOOL_USE), ("retry", &RETRY)],
};
static TOOL_USE: Shape =
    Shape { keys: "tool args", plain: LazyLock::new(|| plain::<ToolUse>(json!({"tool": ""}))), parts: &[] };
static RETRY: Shape =
    Shape { keys: "attempts backoff base max jitter", plain: LazyLock::new(|| plain::<Retry>(json!({}))), parts: &[] };
static TOOL: Shape = Shape {
    keys: "description parameters hint",
    plain: LazyLock::new(|| plain::<ToolSpec>(json!({"description": "", "parameters": {"type": "object"}}))),
    parts: &[],
};

fn plain<T: Serialize + DeserializeOwned>(least: Value) -> Value {
    json!(serde_json::from_value::<T>(least).expect("a key that is added to a definition has a default"))
}

impl Shape {
    /// Drops the keys of later formats that are at their default, and returns whether any is left.
    fn trim(&self, object: &mut Value) -> bool {
        // The first format has no list in the place of an object.
        let Some(fields) = object.as_object_mut() else { return object.is_array() };
        let is_first = |key: &str| self.keys.split(' ').any(|first| first == key);
        fields.retain(|key, value| is_first(key) || self.plain.get(key) != Some(value));
        let is_later = !fields.keys().all(|key| is_first(key));
        self.parts.iter().fold(is_later, |is_later, (path, part)| part.trim_at(object, path) | is_later)
    }

    fn trim_at(&self, value: &mut Value, path: &str) -> bool {
        let (next, rest) = path.split_once('/').unwrap_or((path, ""));
        let inner: Vec<_> = match (next, value) {
            ("", value) => return self.trim(value),
            ("*", Value::Array(items)) => items.iter_mut().collect(),
            ("*", Value::Object(fields)) => fields.values_mut().collect(),
            (key, value) => value.get_mut(key).into_iter().collect(),
        };
        inner.into_iter().fold(false, |is_later, value| self.trim_at(value, rest) | is_later)
    }
}

impl Frozen {
    pub fn new(definition: &Definition) -> Self {
        let has_equals = definition.all_agents().any(|agent| agent.model.all().len() > 1);
        let mut definition = json!(definition);
        let body = match DEFINITION.trim(&mut definition) || has_equals {
            true => encode(&Wrapped { format: Format::NEWEST, definition }),
            false => encode(&definition),
        };
        Self { hash: hash(&body), body }
    }
}

pub fn thaw(body: &str) -> Result<Definition, Unthawed> {
    let read = match serde_json::from_str(body) {
        Ok(Wrapped { format, .. }) if format > Format::NEWEST => return Err(Unthawed::Newer(format)),
        Ok(Wrapped { definition, .. }) => serde_json::from_value(definition),
        Err(_) => serde_json::from_str(body),
    };
    read.map_err(|error| Unthawed::Damaged(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The definitions that a release stored, each with its hash.
    fn released() -> Vec<(String, String)> {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/released");
        let dumps = folder.read_dir().unwrap().map(|it| std::fs::read_to_string(it.unwrap().path().join("sqlite.sql")));
        let dumps = dumps.collect::<Result<String, _>>().unwrap();
        let rows = dumps.lines().filter_map(|line| line.strip_prefix("INSERT INTO definitions VALUES ('"));
        let rows = rows.filter_map(|row| row.strip_suffix("');")?.split_once("', '"));
        rows.map(|(hash, body)| (hash.to_owned(), body.replace("''", "'"))).collect()
    }

    #[test]
    fn a_definition_that_a_release_stored_is_frozen_to_the_same_bytes() {
        assert!(released().len() >= 4);
        for (hash, body) in released() {
            let frozen = Frozen::new(&thaw(&body).unwrap());
            assert_eq!((frozen.body, frozen.hash), (body, hash));
        }
    }

    #[test]
    fn a_later_key_is_stored_only_where_it_is_used() {
        static INNER: Shape = Shape { keys: "a", plain: LazyLock::new(|| json!({"a": null, "on": true})), parts: &[] };
        static OUTER: Shape = Shape { keys: "all", plain: LazyLock::new(|| json!({})), parts: &[("all/*", &INNER)] };
        for (on, stored) in [(true, json!({"a": null})), (false, json!({"a": null, "on": false}))] {
            let mut value = json!({"all": [{"a": null, "on": on}, {"a": 1, "on": true}]});
            assert_eq!((OUTER.trim(&mut value), value), (!on, json!({"all": [stored, {"a": 1}]})));
        }
    }

    #[test]
    fn a_wrapped_definition_is_read_only_by_a_host_of_its_format() {
        let (_, body) = released().remove(0);
        let wrapped = |format| format!(r#"{{"format": {format}, "definition": {body}}}"#);
        assert_eq!(thaw(&wrapped(Format::NEWEST)), Ok(thaw(&body).unwrap()));
        assert_eq!(thaw(&wrapped(Format(99))), Err(Unthawed::Newer(Format(99))));
        assert!(serde_json::from_str::<Definition>(&wrapped(Format::NEWEST)).is_err(), "as the first format reads it");
        assert!(matches!(thaw("{"), Err(Unthawed::Damaged(_))));
    }
}
