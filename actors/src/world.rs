//! The outside, as the actors need it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::conversation::{Answer, Conversation, Usage};
use crate::draft::Draft;
use crate::fault::Fault;
use crate::fleet::Membership;
use crate::id::JobId;
use crate::json::Json;
use crate::lane::{LaneId, Reading};
use crate::settings::Settings;
use crate::store::{Row, Store};
use crate::template::Scope;
use crate::time::Timestamp;
use crate::vendor::BatchApi;

#[derive(Clone)]
pub struct World {
    pub store: Arc<dyn Store>,
    pub clock: Arc<dyn Clock>,
    pub observer: Arc<dyn Observer>,
    /// `None` if no other engine uses the store.
    pub membership: Option<Membership>,
    /// Set for a guest, an engine that runs only the jobs that it is invited to. This is its name.
    pub guest: Option<String>,
}

/// Everything that one reading of the config gives.
#[derive(Clone)]
pub struct Setup {
    pub settings: Arc<Settings>,
    pub models: Arc<dyn Models>,
    pub tools: Arc<dyn Tools>,
}

pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

/// Hears of everything that is worth counting. It is called on the actors' tasks, and must not block.
pub trait Observer: Send + Sync {
    fn request(&self, _request: &Observed) {}

    /// The job has become done, dead or cancelled. A dead one that is retried finishes again.
    fn finished(&self, _job: &Row) {}
}

/// Hears nothing.
impl Observer for () {}

/// One request to a model or a tool, once its outcome is known.
#[derive(Clone, Debug)]
pub struct Observed<'a> {
    /// With its step. `None` for a call through the gateway that belongs to no job.
    pub job: Option<(&'a Row, &'a str)>,
    /// For a tool, its provider is [`TOOLS`](crate::lane::TOOLS).
    pub lane: &'a LaneId,
    /// From 1. A probe repeats the number before it.
    pub attempt: u32,
    pub is_fallback: bool,
    /// From when the job was ready to send it, or from the attempt before, until it was sent.
    pub waited: Duration,
    pub sent_at: Timestamp,
    pub took: Duration,
    pub fault: Option<&'a Fault>,
    pub usage: Option<Usage>,
}

#[async_trait]
pub trait Models: Send + Sync {
    /// Sends exactly one request, and returns within the provider's timeout. Text goes into `draft` as it comes.
    async fn ask(&self, model: &LaneId, conversation: Conversation, draft: Draft) -> Reply;

    /// `None` if the provider is disabled, or its format has none.
    fn batch_api(&self, _provider: &str) -> Option<Arc<dyn BatchApi>> {
        None
    }
}

#[derive(Clone, Debug)]
pub struct Reply<T = Answer> {
    pub answer: Result<T, Fault>,
    /// `None` if the provider reported none.
    pub usage: Option<Usage>,
    /// Input tokens that the provider does not count against its limits.
    pub exempt_tokens: u64,
    pub readings: Vec<Reading>,
}

impl<T> Reply<T> {
    /// Reads its answer further.
    pub fn and_then<U>(self, read: impl FnOnce(T) -> Result<U, Fault>) -> Reply<U> {
        let Self { answer, usage, exempt_tokens, readings } = self;
        Reply { answer: answer.and_then(read), usage, exempt_tokens, readings }
    }
}

impl<T> From<Result<T, Fault>> for Reply<T> {
    fn from(answer: Result<T, Fault>) -> Self {
        Self { answer, usage: None, exempt_tokens: 0, readings: Vec::new() }
    }
}

#[async_trait]
pub trait Tools: Send + Sync {
    /// Sends the call at most once, and returns within the tool's timeout.
    ///
    /// The tool `server.*` lists an MCP server's tools: its result maps their full names to
    /// [`ToolSpec`](crate::definition::ToolSpec)s.
    async fn call(&self, call: ToolCall) -> Outcome;
}

#[derive(Clone, Debug)]
pub struct ToolCall {
    pub id: String,
    pub tool: String,
    pub args: Json,
    pub job: JobFacts,
    /// For the call that starts a program.
    pub link: Option<crate::program::Link>,
    /// The [links](crate::job::DecisionLink) in its arguments are to get their seals.
    pub needs_seal: bool,
}

/// What templates know as `job`. It is stored in the input of a courier.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct JobFacts {
    pub id: JobId,
    pub task: String,
    pub key: Option<String>,
    pub thread: Option<String>,
    pub input: Json,
    /// The messages that were gathered before `input`.
    pub earlier_inputs: Vec<Json>,
    /// The client whose files the job may read. Templates do not see it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// The stored format that its results may use. Templates do not see it.
    pub format: crate::format::Format,
}

impl JobFacts {
    /// With further fields, for a hook.
    pub fn add_to(&self, scope: Scope, more: &[(&'static str, Json)]) -> Scope {
        let Self { id, task, key, thread, input, .. } = self;
        let (id, task, key, thread) = (Json::of(id), Json::of(task), Json::of(key), Json::of(thread));
        let fields = [("id", id), ("task", task), ("key", key), ("thread", thread), ("input", input.clone())];
        scope.with_job(fields.iter().chain(more).cloned(), self.earlier_inputs.iter().chain([input]).cloned())
    }

    pub fn scope(&self) -> Scope {
        self.add_to(Scope::default(), &[])
    }
}

/// What became of a tool call.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done(Json),
    /// Done, with words beside the result that only a model is shown.
    Remarked(Json, String),
    /// It certainly had no effect, and may work later.
    NotRun(Fault),
    /// The tool answered no.
    Refused(Fault),
    /// The tool failed, and did not say how far it got. For a tool with an effect this is `Unknown`; for
    /// one without, it is an answer.
    Errored(Fault),
    /// It may have had its effect.
    Unknown(Fault),
}
