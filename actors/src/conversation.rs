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

#[derive(Clone, Debug)]
pub struct ToolResult {
    pub value: Json,
    pub is_error: bool,
}

impl ToolResult {
    pub fn size(&self) -> usize {
        self.value.as_str().len() + self.value.weight_of_files()
    }
}

/// An earlier job's prompt and final answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    pub prompt: String,
    pub answer: String,
}

#[derive(Clone, Debug)]
pub enum Message {
    User(String),
    /// An answer from an earlier job of the thread.
    Assistant(String),
    Turn(Turn),
}

impl Message {
    /// About how many bytes the model will read.
    pub fn size(&self) -> usize {
        match self {
            Self::User(text) | Self::Assistant(text) => FRAME + text.len(),
            Self::Turn(turn) => {
                let calls = turn.answer.calls.iter().map(|call| FRAME + call.args.as_str().len());
                let results = turn.results.iter().map(|result| FRAME + result.size());
                FRAME + turn.answer.text.len() + calls.chain(results).sum::<usize>()
            }
        }
    }
}

/// An answer of this job, with one result for each of its calls.
#[derive(Clone, Debug)]
pub struct Turn {
    pub answer: Arc<Answer>,
    /// The only model that may be sent `answer.raw`. None, once the prefix that it signed has changed.
    pub signed_for: Option<LaneId>,
    pub results: Vec<ToolResult>,
}

#[derive(Clone, Debug, Default)]
pub struct Conversation {
    pub system: Option<String>,
    /// By the names that the model sees.
    pub tools: Vec<(String, ToolSpec)>,
    pub messages: Vec<Message>,
    /// What `attach` came to. It goes with the prompt, which is the last message before the first turn.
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
}

impl Conversation {
    /// Also the provider's own, by way of `params`.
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
