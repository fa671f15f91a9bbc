//! What Rienda adds to a job's request of its own accord, and leaves out for a model that has refused it.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use reqwest::Url;
use rienda_actors::conversation::Conversation;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json;
use rienda_actors::lane::LaneId;
use serde_json::Value;

use super::wire::Request;
use super::{Api, Incoming, Provider, failure};

/// Thinking counts toward `max_tokens`.
const ROOM_TO_THINK: u32 = 16_384;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extra {
    Stream,
    /// A model may refuse one schema and take the next, or refuse any beside tools.
    Schema {
        hash: String,
        with_tools: bool,
    },
    CacheMarks,
    /// A larger `max_tokens`, where the API needs one and the agent names none.
    Room,
}

/// What each model has refused since the config was read.
#[derive(Default)]
pub struct Refusals(Mutex<BTreeSet<(LaneId, Extra)>>);

impl Refusals {
    fn has(&self, model: &LaneId, extra: &Extra) -> bool {
        self.0.lock().contains(&(model.clone(), extra.clone()))
    }

    /// If the fault is the refusal of one of the `asked` extras, remembers that, and makes it cost no attempt.
    pub fn learn(&self, model: &LaneId, asked: Vec<Extra>, incoming: &Incoming, fault: &mut Fault) {
        let Some(extra) = asked.into_iter().find(|extra| extra.is_refused(incoming, fault)) else { return };
        let message = format!("{}: {}", extra.remedy(), fault.message);
        *fault = Fault { class: Class::Invalid, message, lane_wide: false, is_remedied: true, ..fault.clone() };
        self.0.lock().insert((model.clone(), extra));
    }
}

impl Extra {
    fn schema_of(conversation: &Conversation) -> Option<Self> {
        let hash = json::hash(json::encode(conversation.output_schema.as_ref()?.as_json()));
        Some(Self::Schema { hash, with_tools: conversation.offers_tools() })
    }

    /// A batch line's id carries these letters, since nothing else records which extras it was sent with.
    pub fn letter(&self) -> char {
        match self {
            Self::Stream => 'e',
            Self::Schema { .. } => 's',
            Self::CacheMarks => 'c',
            Self::Room => 'r',
        }
    }

    pub fn spelt(letters: &str, conversation: &Conversation) -> Vec<Self> {
        let all = Self::schema_of(conversation).into_iter().chain([Self::CacheMarks, Self::Room]);
        all.filter(|extra| letters.contains(extra.letter())).collect()
    }

    fn is_refused(&self, incoming: &Incoming, fault: &Fault) -> bool {
        let (response, scanner) = (&incoming.head, incoming.scanner.as_ref());
        let in_stream = scanner.and_then(|it| it.error.as_ref());
        match self {
            Self::Stream => scanner.is_none() && failure::refuses_stream(incoming.api, response, fault),
            Self::Schema { .. } => failure::refuses_schema(response, in_stream, fault),
            Self::CacheMarks => failure::refuses_cache_marks(response, in_stream, fault),
            Self::Room => failure::refuses_room(response, in_stream, fault),
        }
    }

    fn remedy(&self) -> &'static str {
        match self {
            Self::Stream => "it cannot stream, and is now asked plainly",
            Self::Schema { .. } => "it cannot enforce `output_schema`, which is now only in the prompt",
            Self::CacheMarks => "it takes no cache marks, and is now asked without",
            Self::Room => "it takes less than the default `max_tokens`, and is now asked for less",
        }
    }
}

impl Provider {
    /// Returns the extras that were added, which a retry could leave out.
    pub(super) fn add_extras(&self, request: &Request, streams: bool, url: &mut Url, body: &mut Value) -> Vec<Extra> {
        let (api, conversation) = (self.api, request.conversation);
        let is_taken = |extra: &Extra| !self.refusals.has(request.model, extra);
        let mut added = Vec::new();
        if streams && conversation.params.get("stream") != Some(&Value::Bool(false)) && is_taken(&Extra::Stream) {
            api.ask_for_stream(url, body);
            added.push(Extra::Stream);
        }
        if conversation.structured == Some(true) {
            api.ask_for_schema(request, body);
        } else {
            added.extend(Extra::schema_of(conversation).filter(|it| is_taken(it) && api.ask_for_schema(request, body)));
        }
        if is_taken(&Extra::CacheMarks) && api.ask_for_caching(request, body) {
            added.push(Extra::CacheMarks);
        }
        let names_room = conversation.max_tokens.is_some() || conversation.params.contains_key("max_tokens");
        if api == Api::Anthropic && !names_room && is_taken(&Extra::Room) {
            body["max_tokens"] = ROOM_TO_THINK.into();
            added.push(Extra::Room);
        }
        added
    }
}
