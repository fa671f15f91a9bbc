//! The formats that providers speak. A new one is a file here and a line in [`Api`].

mod anthropic;
mod billing;
mod caching;
mod chat;
mod closed;
mod digits;
mod ending;
mod events;
pub mod files;
mod gemini;
mod history;
mod parameters;
mod responses;
mod structured;
#[cfg(test)]
mod tests;

use reqwest::Url;
use rienda_actors::conversation::{Answer, AskedCall, Conversation, Usage};
use rienda_actors::fault::Fault;
use rienda_actors::json::Json;
use rienda_actors::lane::LaneId;
use serde_json::Value;
use strum::VariantArray;

pub use self::ending::{bad_sample, broken_off, no_answer};
#[cfg(test)]
pub use self::events::imitation::events_of;
pub use self::gemini::VERSION as GEMINI_VERSION;
pub use self::parameters::Aliases;
use super::{Api, sloppy};

impl Api {
    pub fn wire(self) -> &'static dyn Wire {
        match self {
            Self::Openai | Self::Simulated => &chat::Chat,
            Self::OpenaiResponses => &responses::Responses,
            Self::Anthropic => &anthropic::Anthropic,
            Self::Gemini => &gemini::Gemini,
        }
    }

    /// The APIs that real servers speak. One server may speak several, so the gateway listens for all of them.
    pub fn real() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().filter(|api| *api != Self::Simulated)
    }
}

pub trait Wire: Sync {
    fn vendor(&self) -> Vendor;
    fn headers(&self, key: Option<&str>, options: &Options) -> Vec<(&'static str, String)>;
    fn url(&self, request: &Request) -> Url;
    /// The request's body. Nulls at its top level are dropped later.
    fn body(&self, request: &Request) -> Value;
    /// Reads a 2xx. One that holds no whole answer is a failure, but a whole answer may be empty.
    fn answer(&self, body: &Value) -> Result<Answer, Fault>;
    /// The usage, and how many of the input tokens count against no limit.
    fn usage(&self, body: &Value) -> Option<(Usage, u64)>;
    /// `None` for an event in the middle of a stream, and for one of another format.
    fn milestone(&self, event: &Value) -> Option<Milestone>;
    /// The body from which `answer` and `usage` would read this.
    fn imitate(&self, said: &Said) -> Value;
    /// An error of Rienda's own, in the shape that the vendor's SDK expects.
    fn error(&self, status: u16, code: Option<&str>, message: &str) -> Value;
}

/// What the rest of Rienda knows of an API, beside its format.
pub struct Vendor {
    pub base_url: &'static str,
    /// What the official SDK reads its base URL from.
    pub url_variable: &'static str,
    pub key_variable: &'static str,
    /// Where SDKs put their key.
    pub key_headers: &'static [&'static str],
    /// Whether the SDK begins each path with a version, and does not leave that to the base URL.
    pub adds_version: bool,
    /// The query parameter that carries `api_version`, if one does.
    pub version_parameter: Option<&'static str>,
    /// The header that carries `api_version`, if one does.
    pub version_header: Option<&'static str>,
    /// The paths that are safe to post twice, by how they end. Others can name a model too, and create
    /// something that lasts, such as a fine-tuning job, a batch or a video.
    pub paths: &'static [(&'static str, Purpose)],
    /// JSON pointers into a stream's events. Each ends in the field that holds the usage of a whole answer.
    pub streamed_usage: &'static [&'static str],
    /// OpenTelemetry's `gen_ai.provider.name` and `gen_ai.operation.name`.
    pub traced_as: (&'static str, &'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A model's turn. As a stream, it ends with a [`Milestone`].
    Answer,
    /// A model's other work, such as an embedding.
    Assess,
    /// It names a model, and is not held to that model's limits.
    CountTokens,
}

/// What an event says of how far its stream has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Milestone {
    /// It holds nothing of the answer, and a rate limit or an overload may still follow.
    Opened,
    /// The answer is whole. Its usage may still follow.
    Finished,
    /// The very last event.
    Closed,
}

impl Vendor {
    /// A path that the SDK made, as it goes below `base_url`. A version that ends the base replaces the SDK's.
    pub fn path_below<'a>(&self, base_url: &Url, path: &'a str) -> &'a str {
        match path.split_once('/') {
            Some((first, rest)) if self.adds_version && is_version(first) && ends_in_version(base_url) => rest,
            _ => path,
        }
    }
}

/// A turn of a model that is only imitated.
pub struct Said {
    pub text: Option<String>,
    /// By name, with their arguments.
    pub calls: Vec<(String, Value)>,
    pub usage: Usage,
}

impl Said {
    /// Each with an id.
    fn calls(&self) -> impl Iterator<Item = (String, &str, &Value)> {
        self.calls.iter().enumerate().map(|(index, (name, args))| (format!("call_{index}"), name.as_str(), args))
    }
}

#[derive(Default)]
pub struct Options {
    pub version: Option<String>,
    pub max_tokens_field: Option<String>,
}

pub struct Request<'a> {
    pub model: &'a LaneId,
    pub base_url: &'a Url,
    pub options: &'a Options,
    pub conversation: &'a Conversation,
    pub files: &'a crate::files::Enclosed,
}

impl Request<'_> {
    fn url(&self, segments: &[&str]) -> Url {
        url_below(self.base_url, None, segments)
    }

    fn versioned_url(&self, version: &str, segments: &[&str]) -> Url {
        url_below(self.base_url, Some(version), segments)
    }

    /// Whether the host is this domain, or is within it.
    fn goes_to(&self, domain: &str) -> bool {
        let front = self.base_url.host_str().and_then(|host| host.strip_suffix(domain));
        front.is_some_and(|front| front.is_empty() || front.ends_with('.'))
    }

    fn goes_to_openai(&self) -> bool {
        ["openai.com", "openai.azure.com", "cognitiveservices.azure.com"].iter().any(|it| self.goes_to(it))
    }

    pub fn with_params(&self, mut body: Value) -> Value {
        fn merge(into: &mut Value, from: &Value) {
            match (into, from) {
                (into @ Value::Object(_), Value::Object(from)) => {
                    from.iter().for_each(|(key, it)| merge(&mut into[key], it))
                }
                // A provider's built-in tools go beside ours.
                (Value::Array(into), Value::Array(from)) => into.extend(from.iter().cloned()),
                (into, from) => *into = from.clone(),
            }
        }
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        self.conversation.params.iter().for_each(|(key, value)| merge(&mut body[key], value));
        body
    }
}

/// Below `version` too, unless the base already ends in one. Each segment is escaped, so none can reach above the base.
pub fn url_below(base: &Url, version: Option<&str>, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(version.filter(|_| !ends_in_version(base))).extend(segments);
    }
    url
}

fn ends_in_version(url: &Url) -> bool {
    url.path().trim_end_matches('/').rsplit('/').next().is_some_and(is_version)
}

fn is_version(segment: &str) -> bool {
    segment.starts_with("v1")
}

/// Anthropic's name for the kind of error that has this status. OpenAI's SDK takes any name.
fn error_type(status: u16) -> &'static str {
    match status {
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        429 => "rate_limit_error",
        504 => "timeout_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    }
}

/// Null in place of an empty list, since providers refuse an empty list where they accept an absent one.
fn unless_empty(items: Vec<Value>) -> Value {
    if items.is_empty() { Value::Null } else { items.into() }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn non_empty(text: &Value) -> Option<String> {
    text.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0).min(u32::MAX.into())
}

/// Arguments come as an object or as its text, and as nothing at all for a tool that takes none.
fn asked_call(id: &Value, name: &Value, args: &Value) -> Result<AskedCall, Fault> {
    let name = non_empty(name).ok_or_else(|| bad_sample("a tool call has no name"))?;
    let read = if args.is_null() { sloppy::arguments("") } else { args.as_str().and_then(sloppy::arguments) };
    Ok(AskedCall { id: non_empty(id), name, args: read.unwrap_or_else(|| Json::of(args)) })
}
