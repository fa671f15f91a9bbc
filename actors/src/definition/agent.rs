//! An agent: its models, prompts, tools and bounds.

use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Hooks;
use super::listing::covers;
use crate::choice::Choice;
use crate::lane::LaneId;
use crate::money::Budget;
use crate::price::Tier;
use crate::schema::Schema;
use crate::template::{JsonTemplate, Template};
use crate::time::Period;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// What it does, for the console and for assistants that choose among tasks.
    #[serde(default, skip_serializing)]
    pub description: Option<String>,
    /// `PROVIDER/MODEL`. The model's name may hold slashes. Of a list, a new job takes the one with most room.
    pub model: Choice,
    /// Other models, in order, for when that one is stalled or keeps failing.
    #[serde(default)]
    pub fallback: Vec<LaneId>,
    /// `batch` sends its requests through the vendor's Batch API, which costs less and may take a day for each turn.
    #[serde(default)]
    pub tier: Tier,
    /// The system prompt, as a template over `input` and `job`.
    pub system: Option<Template>,
    /// A template over `input` and `job`. The default is the input itself.
    pub prompt: Option<Template>,
    /// Files to send with the prompt: a template that comes to a file, a list of them, or nothing.
    pub attach: Option<JsonTemplate>,
    /// Tools by name; an MCP server's as `SERVER.TOOL` or `SERVER.*`.
    #[serde(default)]
    pub tools: Vec<String>,
    /// For each answer. An answer that is cut short fails the job.
    pub max_tokens: Option<NonZeroU32>,
    /// Answers from the model. The default is 10.
    pub max_turns: Option<NonZeroU32>,
    /// Input and output tokens over all turns.
    pub token_budget: Option<NonZeroU64>,
    /// The most that it may spend. Like a limit, it is always taken from the present config.
    #[serde(default, skip_serializing)]
    pub budget: Option<Budget>,
    /// From submission. No new request starts after it.
    pub deadline: Option<Period>,
    /// Earlier exchanges of the job's thread to include.
    #[serde(default)]
    pub history: u8,
    /// The most input tokens that a request may hold. Past that, it loses old history and then parts of tool results.
    pub context: Option<NonZeroU64>,
    /// A JSON Schema that the answer must fit. The output is then JSON.
    pub output_schema: Option<Schema>,
    /// Whether the API is to enforce `output_schema`. The default is yes where the schema and the model allow.
    pub structured: Option<bool>,
    /// Merged into each request as they are.
    #[serde(default)]
    pub params: Map<String, Value>,
    /// A tool to call when a job is done, or a list of them.
    #[serde(default)]
    pub on_done: Hooks,
    /// The same, for when a job dies.
    #[serde(default)]
    pub on_dead: Hooks,
    /// The same, for when a job begins to wait for a person.
    #[serde(default)]
    pub on_held: Hooks,
}

impl Agent {
    pub fn max_turns(&self) -> u32 {
        self.max_turns.map_or(10, NonZeroU32::get)
    }

    /// The model and its equals, then its fallbacks.
    pub fn models(&self) -> impl Iterator<Item = &LaneId> {
        self.model.all().iter().chain(&self.fallback)
    }

    /// The templates that its first request is made from.
    pub fn prompts(&self) -> Vec<Template> {
        let attached = self.attach.iter().flat_map(JsonTemplate::leaves);
        self.system.iter().chain(&self.prompt).cloned().chain(attached).collect()
    }

    pub fn offers(&self, tool: &str) -> bool {
        covers(&self.tools, tool)
    }
}
