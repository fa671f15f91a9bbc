//! Puts a stream's events together into the body that a plain request would have got, so that one reader serves both.

mod anthropic;
mod chat;
mod gemini;
#[cfg(test)]
pub mod imitation;
mod responses;

use reqwest::Url;
use rienda_actors::fault::Fault;
use rienda_actors::json::Json;
use serde_json::{Map, Value, json};

use super::ending::unfinished;
use crate::models::Api;
use crate::models::sse::Event;

pub trait Assembly: Send + Sync {
    /// Returns what the event adds to the answer's text. One of an unknown kind is skipped.
    fn add(&mut self, event: &Event) -> Result<String, Fault>;
    /// The body so far. Until the stream has ended, it lacks its reason for stopping.
    fn body(&self) -> Json;
}

impl Api {
    pub fn ask_for_stream(self, url: &mut Url, body: &mut Value) {
        match self {
            Self::Gemini => {
                let method = url.path().strip_suffix("generateContent");
                url.set_path(&format!("{}streamGenerateContent", method.unwrap_or_default()));
                url.query_pairs_mut().append_pair("alt", "sse");
            }
            Self::Openai | Self::Simulated => {
                (body["stream"], body["stream_options"]) = (json!(true), json!({"include_usage": true}));
            }
            Self::OpenaiResponses | Self::Anthropic => body["stream"] = json!(true),
        }
    }

    pub fn assembly(self) -> Box<dyn Assembly> {
        match self {
            Self::Openai | Self::Simulated => Box::<chat::Completion>::default(),
            Self::OpenaiResponses => Box::<responses::Response>::default(),
            Self::Anthropic => Box::<anthropic::Message>::default(),
            Self::Gemini => Box::<gemini::Candidate>::default(),
        }
    }
}

/// An object of which each event may restate some fields.
#[derive(Default)]
struct Fields(Map<String, Value>);

impl Fields {
    /// A null or an empty string does not overwrite an earlier value.
    fn update(&mut self, from: &Value, except: &[&str]) {
        for (name, new) in from.as_object().into_iter().flatten().filter(|(name, _)| !except.contains(&name.as_str())) {
            if self.0.get(name) == Some(new) {
                continue;
            }
            let old = self.0.entry(name).or_insert(Value::Null);
            // Proxies close every stream with a `stop` of their own, also one that was cut short.
            let is_final = name.ends_with("eason") && old.as_str().and_then(unfinished).is_some();
            if !(new.is_null() || is_final || (new == "" && !old.is_null())) {
                *old = new.clone();
            }
        }
    }

    /// The object with `more` fields, which keep the digits of their numbers.
    fn with<'a>(&'a self, more: impl IntoIterator<Item = (&'a str, Json)>) -> Json {
        Json::object(self.0.iter().map(|(name, value)| (name.as_str(), Json::of(value))).chain(more))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn append(to: &mut Value, more: &str) {
    match to {
        Value::String(text) => text.push_str(more),
        other => *other = more.into(),
    }
}

/// The one that a plain body has first, where several were asked for.
fn first_choice(choices: &Value) -> Option<(usize, &Value)> {
    super::items(choices).enumerate().find(|(_, choice)| choice["index"].as_u64().unwrap_or(0) == 0)
}
