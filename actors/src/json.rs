//! Measures and digests of JSON values.

use std::borrow::Cow;

use serde_json::Value;
use sha2::{Digest, Sha256};

/// The deepest value that is stored. The parser stops at 128, and a record wraps what it holds, so
/// a deeper value could be written and then never read.
pub const MAX_DEPTH: usize = 64;

pub fn too_deep(value: &Value) -> bool {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    depth(value) > MAX_DEPTH
}

/// Parses text that may be JSON, and keeps it as a string if it is not.
pub fn parse_or_text(text: &str) -> Value {
    serde_json::from_str(text).ok().filter(|value| !too_deep(value)).unwrap_or_else(|| text.into())
}

/// A string as it is, and anything else as JSON.
pub fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// Equal for values that differ only in the order of their keys.
pub fn digest(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    hash(sorted.to_string())
}

pub fn hash(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

/// Serializes one of this project's own types.
pub fn encode(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys and no fallible serializers")
}

/// At most `limit` characters of `text`, marked if cut.
pub fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
