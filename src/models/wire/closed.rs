//! An `output_schema` in the part of JSON Schema that a server can hold its model to.
//!
//! An object takes only the properties that it lists, and a bound that the API does not know is left out. The answer
//! is still checked against the schema as written. A schema that would come to mean something else has no such form:
//! an object with free keys, for one, would always be answered with `{}`.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::items;

/// OpenAI's limits. They also end a schema that refers to itself.
const DEEPEST: usize = 10;
const MOST_PARTS: usize = 5000;
const MOST_LITERALS: usize = 1000;

const NOTES: [&str; 2] = ["title", "description"];
/// Keywords that may call for a property or item that a closed schema would forbid.
const OPENING: [&str; 10] = [
    "allOf",
    "if",
    "not",
    "patternProperties",
    "dependentSchemas",
    "dependentRequired",
    "unevaluatedProperties",
    "minProperties",
    "prefixItems",
    "$dynamicRef",
];
const SHAPING: [&str; 5] = ["properties", "required", "additionalProperties", "items", "enum"];
const FORMATS: [&str; 9] = ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

pub struct Closed {
    /// An object, with no references.
    pub schema: Value,
    pub tally: Tally,
}

/// Counts of the schema features that APIs limit.
#[derive(Default)]
pub struct Tally {
    pub optional: usize,
    pub unions: usize,
    parts: usize,
    literals: usize,
}

/// `bounds` are the keywords, such as `minimum`, that the API knows.
pub fn close(root: &Value, bounds: &[&str]) -> Option<Closed> {
    let mut closer = Closer { root, bounds, tally: Tally::default() };
    let schema = closer.part(root, 0)?;
    (schema["type"] == "object" && closer.tally.literals <= MOST_LITERALS)
        .then_some(Closed { schema, tally: closer.tally })
}

struct Closer<'a> {
    root: &'a Value,
    bounds: &'a [&'a str],
    tally: Tally,
}

impl Closer<'_> {
    fn part(&mut self, written: &Value, depth: usize) -> Option<Value> {
        self.tally.parts += 1;
        let has = |keywords: &[&str]| keywords.iter().any(|keyword| written.get(keyword).is_some());
        if depth > DEEPEST || self.tally.parts > MOST_PARTS || has(&OPENING) {
            return None;
        }
        let mut closed = match (written["$ref"].as_str(), written.get("anyOf").or(written.get("oneOf"))) {
            (None, None) => self.typed(written, depth)?,
            _ if has(&SHAPING) => return None,
            (Some(to), _) => {
                let target = self.root.pointer(to.strip_prefix('#')?).filter(|it| it.get("$ref").is_none())?;
                self.part(target, depth)?
            }
            (None, Some(choices)) => {
                self.tally.unions += 1;
                json!({"anyOf": items(choices).map(|it| self.part(it, depth + 1)).collect::<Option<Vec<_>>>()?})
            }
        };
        for note in NOTES.into_iter().filter(|note| written[note].is_string()) {
            closed[note] = written[note].clone();
        }
        Some(closed)
    }

    fn typed(&mut self, written: &Value, depth: usize) -> Option<Value> {
        let literals: Vec<_> = written.get("const").into_iter().chain(items(&written["enum"])).collect();
        let kinds = kinds(written, &literals)?;
        let mut closed = json!({"type": if let [only] = &*kinds { json!(only) } else { json!(kinds) }});
        self.tally.unions += usize::from(kinds.len() > 1);
        self.tally.literals += literals.len();
        if !literals.is_empty() {
            closed["enum"] = json!(literals);
        }
        if kinds.contains(&"object") {
            (closed["properties"], closed["required"]) = self.properties(written, depth)?;
            closed["additionalProperties"] = false.into();
        }
        if kinds.contains(&"array") {
            closed["items"] = self.part(&written["items"], depth + 1)?;
        }
        if FORMATS.iter().any(|format| written["format"] == *format) {
            closed["format"] = written["format"].clone();
        }
        for bound in self.bounds.iter().filter(|bound| !written[bound].is_null()) {
            closed[bound] = written[bound].clone();
        }
        Some(closed)
    }

    /// The closed properties, and the names of those that are required. Both keep their order, which models write in.
    fn properties(&mut self, written: &Value, depth: usize) -> Option<(Value, Value)> {
        let listed = written["properties"].as_object().filter(|listed| !listed.is_empty())?;
        let wanted: BTreeSet<_> = items(&written["required"]).filter_map(Value::as_str).collect();
        let required: Vec<_> = listed.keys().filter(|name| wanted.contains(name.as_str())).collect();
        if required.len() < wanted.len() || written.get("additionalProperties").is_some_and(|others| others != false) {
            return None;
        }
        self.tally.optional += listed.len() - required.len();
        let closed = listed.iter().map(|(name, it)| Some((name.clone(), self.part(it, depth + 1)?)));
        Some((closed.collect::<Option<Map<_, _>>>()?.into(), json!(required)))
    }
}

/// OpenAI wants a `type` even where the other keywords leave no doubt of it.
fn kinds<'a>(written: &'a Value, literals: &[&Value]) -> Option<Vec<&'a str>> {
    let mut implied = Vec::new();
    for literal in literals {
        let kind = match literal {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) | Value::Object(_) => return None,
        };
        if !implied.contains(&kind) {
            implied.push(kind);
        }
    }
    match &written["type"] {
        Value::String(kind) => Some(vec![kind]),
        Value::Array(kinds) => kinds.iter().map(Value::as_str).collect(),
        _ if !implied.is_empty() => Some(implied),
        _ if written.get("properties").is_some() => Some(vec!["object"]),
        _ => written.get("items").map(|_| vec!["array"]),
    }
}
