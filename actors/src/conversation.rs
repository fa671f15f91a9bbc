//! A conversation with a model, in no API's format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::definition::ToolSpec;
use crate::json::Json;
use crate::lane::LaneId;
use crate::schema::Schema;
pub use crate::usage::{Parts, Usage};

/// About the bytes that any format puts around a message, a call or a tool.
const FRAME: usize = 48;

/// A model's whole turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<AskedCall>,
    /// The model paused, and goes on when it is sent this turn back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
    /// The format that `raw` is in.
    pub api: String,
    /// The turn as it came, with any signed reasoning.
    pub raw: Value,
}

/// A tool call as a model asked for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AskedCall {
    /// The provider's id. Providers omit and reuse these, so it is only ever echoed.
    pub id: Option<String>,
    pub name: String,
    /// A string, if the model's arguments were not JSON.
    pub args: Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub value: Json,
    pub is_error: bool,
}

impl ToolResult {
    pub fn size(&self) -> usize {
        self.value.as_str().len() + self.value.weight_of_files()
    }
}

/// What an agent of an earlier job was asked, what it did, and what it finally answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    pub prompt: String,
    #[serde(default, skip_serializing_if = "Json::is_null")]
    pub attached: Json,
    /// The turns in which it called tools. None is signed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<Turn>,
    pub answer: String,
}

impl Exchange {
    pub fn size(&self) -> usize {
        let words = 2 * FRAME + self.prompt.len() + self.answer.len();
        words + self.attached.weight_of_files() + self.turns.iter().map(Turn::size).sum::<usize>()
    }
}

#[derive(Clone, Debug)]
pub enum Message {
    /// From the thread's history. These come first.
    Earlier(Exchange),
    User(String),
    Turn(Turn),
}

impl Message {
    /// About how many bytes the model will read.
    pub fn size(&self) -> usize {
        match self {
            Self::Earlier(exchange) => exchange.size(),
            Self::User(text) => FRAME + text.len(),
            Self::Turn(turn) => turn.size(),
        }
    }
}

/// An answer, with one result for each of its calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub answer: Arc<Answer>,
    /// The only model that may be sent `answer.raw`. None, once the prefix that it signed has changed.
    pub signed_for: Option<LaneId>,
    pub results: Vec<ToolResult>,
}

impl Turn {
    fn size(&self) -> usize {
        let calls = self.answer.calls.iter().map(|call| FRAME + call.args.as_str().len());
        let results = self.results.iter().map(|result| FRAME + result.size());
        FRAME + self.answer.text.len() + calls.chain(results).sum::<usize>()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Conversation {
    pub system: Option<String>,
    /// By the names that the model sees.
    pub tools: Vec<(String, ToolSpec)>,
    pub messages: Vec<Message>,
    /// The rendered `attach`. It goes with the prompt, which is the last message before the first turn.
    pub attached: Json,
    pub max_tokens: Option<u32>,
    /// What the final answer must fit. The system prompt already says so.
    pub output_schema: Option<Schema>,
    /// Whether the API is to enforce that schema. `None` leaves it to what suits the API.
    pub structured: Option<bool>,
    /// Other jobs will send the same system prompt.
    pub shares_system: bool,
    /// The thread's next job will begin with these messages.
    pub is_continued: bool,
    pub params: Map<String, Value>,
    /// The provider whose API `params` were written for.
    pub params_for: String,
    /// The client whose files the request may read.
    pub client: Option<String>,
}

impl Conversation {
    /// Counts the provider's own tools too, which are given in `params`.
    pub fn offers_tools(&self) -> bool {
        !self.tools.is_empty() || self.params.contains_key("tools")
    }

    /// About how many bytes the model will read.
    pub fn size(&self) -> u64 {
        let messages = self.messages.iter().map(Message::size);
        let tools =
            self.tools.iter().map(|(_, tool)| FRAME + tool.description.len() + weight(tool.parameters.as_json()));
        let opening = self.system.as_ref().map_or(0, String::len) + self.attached.weight_of_files();
        (FRAME + opening + messages.chain(tools).sum::<usize>()) as u64
    }
}

/// About the length of a value as JSON, without writing it out.
fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => items.iter().map(|item| weight(item) + 1).sum(),
        Value::Object(fields) => fields.iter().map(|(name, field)| name.len() + weight(field) + 4).sum(),
        _ => 4,
    }
}
