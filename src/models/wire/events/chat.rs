//! Chat Completions: each chunk adds to the strings and lists of one message.

use std::collections::BTreeMap;

use rienda_actors::fault::Fault;
use rienda_actors::json::{self, Json};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::super::items;
use super::{Assembly, Event, Fields, first_choice, text};

/// The strings that a chunk restates, and does not continue.
const LABELS: [&str; 7] = ["role", "type", "id", "name", "format", "signature", "thought_signature"];
/// Fields that some servers put in a chunk, and refuse when the message is sent back.
const OF_THE_CHUNK: [&str; 3] = ["channel", "token_id", "index"];

#[derive(Default)]
pub struct Completion {
    fields: Fields,
    choice: Fields,
    message: Value,
    calls: Vec<Call>,
    /// The latest of `calls` under each index, or each id where there is none.
    places: BTreeMap<String, usize>,
}

#[derive(Default)]
struct Call {
    fields: Fields,
    id: String,
    name: String,
    arguments: String,
}

impl Assembly for Completion {
    fn add(&mut self, event: &Event) -> Result<String, Fault> {
        self.fields.update(&event.value, &["choices", "object", "obfuscation"]);
        let Some((place, choice)) = first_choice(&event.value["choices"]) else { return Ok(String::new()) };
        self.choice.update(choice, &["delta", "message", "logprobs"]);
        // Some servers send their whole answer as one chunk, and some repeat it in the last.
        let key = if choice["delta"].is_null() && self.message.is_null() { "message" } else { "delta" };
        for (name, piece) in choice[key].as_object().into_iter().flatten() {
            if name == "tool_calls" {
                self.message["role"] = json!("assistant");
            } else if !OF_THE_CHUNK.contains(&name.as_str()) {
                merge(&mut self.message[name], name, piece);
            }
        }
        let mut exact = None;
        for (number, piece) in items(&choice[key]["tool_calls"]).enumerate() {
            let arguments = match &piece["function"]["arguments"] {
                Value::Object(_) | Value::Array(_) => {
                    let calls = exact.get_or_insert_with(|| event.items(&format!("/choices/{place}/{key}/tool_calls")));
                    calls.get(number).and_then(|it| it.pointer("/function/arguments")).unwrap_or_default().to_string()
                }
                Value::Null => String::new(),
                other => json::text(other).into_owned(),
            };
            self.call_for(piece).add(piece, &arguments);
        }
        let content = &choice[key]["content"];
        let parts = items(content).filter(|part| part["type"] == "text").map(|part| text(&part["text"]));
        Ok(parts.chain([text(content)]).collect())
    }

    fn body(&self) -> Json {
        let mut message = Fields::default();
        message.update(&json!({"role": "assistant", "content": null}), &[]);
        message.update(&self.message, &[]);
        let mut calls: Vec<_> = self.calls.iter().collect();
        // LocalAI sends one call again under another index.
        calls.dedup_by(|a, b| !a.id.is_empty() && (&a.id, &a.name, &a.arguments) == (&b.id, &b.name, &b.arguments));
        let calls = (!calls.is_empty()).then(|| ("tool_calls", Json::list(calls.into_iter().map(Call::whole))));
        let unended = (!self.choice.0.contains_key("finish_reason")).then(|| ("finish_reason", Json::default()));
        let choice = self.choice.with([("message", message.with(calls))].into_iter().chain(unended));
        self.fields.with([("choices", Json::list([choice]))])
    }
}

impl Completion {
    /// Servers omit the index, send 0 for every call, count pieces with it, or give each piece a new id.
    fn call_for(&mut self, piece: &Value) -> &mut Call {
        let (index, id) = (piece["index"].as_u64(), text(&piece["id"]));
        let key = index.map(|index| index.to_string()).or((!id.is_empty()).then(|| format!("id {id}")));
        let opens = index.is_some() && !(id.is_empty() && text(&piece["function"]["name"]).is_empty());
        let last = self.calls.len().checked_sub(1).filter(|_| !opens);
        let known = key.as_ref().and_then(|key| self.places.get(key).copied()).or(last);
        let place = known.filter(|place| !self.calls[*place].is_followed_by(piece)).unwrap_or_else(|| {
            self.calls.push(Call::default());
            self.calls.len() - 1
        });
        self.places.extend(key.map(|key| (key, place)));
        &mut self.calls[place]
    }
}

impl Call {
    /// Whether `piece` begins another call. If unsure, no: two calls taken for one are refused, while one taken for two
    /// would run twice.
    fn is_followed_by(&self, piece: &Value) -> bool {
        let (id, name) = (text(&piece["id"]), text(&piece["function"]["name"]));
        let is_whole =
            || self.arguments.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok();
        match (id, &*self.id) {
            _ if name.is_empty() || self.name.is_empty() => false,
            ("", "") if piece["index"].is_null() && !text(&piece["function"]["arguments"]).is_empty() => is_whole(),
            (new, old) if !new.is_empty() && !old.is_empty() && new != old => name != self.name || is_whole(),
            _ => name != self.name && is_whole(),
        }
    }

    fn add(&mut self, piece: &Value, arguments: &str) {
        self.fields.update(piece, &["index", "id", "function"]);
        if self.id.is_empty() {
            self.id = text(&piece["id"]).to_owned();
        }
        // A name comes in pieces, or whole with every piece.
        let name = text(&piece["function"]["name"]);
        self.name += name.strip_prefix(&self.name).unwrap_or(name);
        self.arguments += arguments;
    }

    fn whole(&self) -> Json {
        let function = json!({"name": self.name, "arguments": self.arguments});
        self.fields.with([("id", Json::of(&self.id)), ("function", function.into())])
    }
}

fn merge(into: &mut Value, name: &str, piece: &Value) {
    let as_parts = |text: &str| if text.is_empty() { json!([]) } else { json!([{"type": "text", "text": text}]) };
    match (&mut *into, piece) {
        (_, Value::Null) => {}
        (Value::String(text), Value::String(more)) if more.is_empty() || !LABELS.contains(&name) => text.push_str(more),
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(name, it)| merge(&mut into[name], name, it))
        }
        (Value::Array(parts), Value::Array(more)) => {
            for part in more {
                match parts.last_mut().filter(|last| is_continued(last, part)) {
                    Some(last) => merge(last, name, part),
                    None => parts.push(part.clone()),
                }
            }
        }
        // Mistral's content is a list while it thinks, and a string afterwards.
        (Value::Array(_), Value::String(more)) => merge(into, name, &as_parts(more)),
        (Value::Null | Value::String(_), Value::Array(_)) => {
            *into = as_parts(text(into));
            merge(into, name, piece);
        }
        _ => *into = piece.clone(),
    }
}

/// A block of reasoning comes in many parts, which must be joined, since its signature covers them as one.
fn is_continued(last: &Value, part: &Value) -> bool {
    let grows = ["text", "summary", "thinking"].iter().any(|name| last.get(name).is_some());
    let is_alike = part.is_object() && last["type"] == part["type"] && last["index"] == part["index"];
    grows && is_alike && text(&last["signature"]).is_empty()
}
