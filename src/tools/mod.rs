//! Calls to tools: one send each, read into an outcome by the table in `docs/effects.md`.

mod command;
pub mod exit;
mod form;
mod http;
mod mcp;
mod outcomes;
pub mod process;
pub mod reaper;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json::{self, Json};
use rienda_actors::template::Scope;
use rienda_actors::world::{JobFacts, Outcome, ToolCall, Tools};
use tokio::time::{Instant, timeout_at};

use self::command::CommandTool;
pub use self::exit::NOT_RUN;
use self::http::HttpTool;
use self::mcp::McpServer;
use crate::config::Config;
use crate::files::{FileError, Files};

/// A longer result is cut, and the call still counts as done.
pub const LARGEST_RESULT: usize = 4 << 20;
const LONGEST_MESSAGE: usize = 2000;

/// One kind of tool. A new kind is a file here and a line in [`Toolbox::new`].
#[async_trait]
pub trait Adapter: Send + Sync {
    async fn call(&self, call: &ToolCall) -> Outcome;
}

pub fn boxed(adapter: impl Adapter + 'static) -> Box<dyn Adapter> {
    Box::new(adapter)
}

/// By name, each adapter or why it cannot be used.
pub type Adapters = BTreeMap<String, Result<Box<dyn Adapter>, String>>;

/// Every tool and MCP server in the config.
pub struct Toolbox(Adapters);

impl Toolbox {
    /// `others` are those that are built on tools, such as programs.
    pub fn new(config: &Config, files: &Files, others: Adapters) -> Self {
        let tools =
            config.file.tools.iter().filter(|(_, tool)| tool.task.is_none()).map(|(name, tool)| match &tool.url {
                Some(url) => (name.clone(), HttpTool::new(tool, url, files.clone()).map(boxed)),
                None => (name.clone(), CommandTool::new(tool, config.folder(), files.clone()).map(boxed)),
            });
        let servers = config
            .file
            .mcp
            .iter()
            .map(|(name, it)| (name.clone(), McpServer::new(name, it, config.folder(), files.clone()).map(boxed)));
        Self(tools.chain(servers).chain(others).collect())
    }

    pub fn disabled(&self) -> BTreeMap<String, String> {
        self.0.iter().filter_map(|(name, it)| Some((name.clone(), it.as_ref().err()?.clone()))).collect()
    }
}

#[async_trait]
impl Tools for Toolbox {
    async fn call(&self, call: ToolCall) -> Outcome {
        let name = call.tool.split_once('.').map_or(&*call.tool, |(server, _)| server);
        match self.0.get(name) {
            Some(Ok(adapter)) => adapter.call(&call).await,
            // A disabled tool's lane gives no permits, so only a reload between permit and send leads here.
            _ => Outcome::NotRun(Fault::new(Class::Network, "the tool has just been disabled")),
        }
    }
}

/// What a tool's templates can read.
fn scope(call: &ToolCall) -> Scope {
    call.job.scope().with("args", &call.args)
}

/// Whether a template with these names may look into the job's input.
fn reads_input(names: impl IntoIterator<Item = String>) -> bool {
    names.into_iter().any(|name| name == "job" || name.starts_with("job.input"))
}

/// The values whose files a tool is passed: the arguments, and the job's input if its templates read that.
fn passed(call: &ToolCall, reads_input: bool) -> Vec<&Json> {
    [&call.args].into_iter().chain(reads_input.then_some(&call.job.input)).collect()
}

/// The call with those values filled in.
fn filled(call: &ToolCall, fill: impl Fn(&Json) -> Json) -> ToolCall {
    ToolCall {
        args: fill(&call.args),
        job: JobFacts { input: fill(&call.job.input), ..call.job.clone() },
        ..call.clone()
    }
}

/// Fetching a call's files is part of its `timeout`, since a `check` counts on the call being over by then.
async fn fetched<T>(
    timeout: Duration,
    files: impl Future<Output = Result<T, FileError>>,
) -> Result<(T, Duration), Fault> {
    let deadline = Instant::now() + timeout;
    let slow = |_| Fault::new(Class::Timeout, "reading its files took all of its `timeout`; raise that");
    let files = timeout_at(deadline, files).await.map_err(slow)?.map_err(FileError::unsent)?;
    Ok((files, deadline.saturating_duration_since(Instant::now())))
}

/// The call could not even be put together, so nothing was sent.
fn unmade(why: &str) -> Outcome {
    Outcome::Refused(Fault::new(Class::Invalid, format!("the call cannot be made: {why}")))
}

/// The tool has answered with a file, which is lost. To call that done would pass a wrong result on.
fn unkept(error: &FileError) -> Outcome {
    let fault = Fault::new(Class::Server, format!("the tool answered with a file that could not be kept: {error}"));
    if matches!(error, FileError::TooLarge) { Outcome::Errored(fault) } else { Outcome::Unknown(fault) }
}

pub fn result(text: &str, is_whole: bool) -> Json {
    if is_whole { Json::read_or_text(text) } else { Json::of(&format!("{text}\n[the rest of the result was cut off]")) }
}

#[derive(Clone, Copy, PartialEq)]
pub enum OutcomeKind {
    Done,
    NotRun,
    Refused,
    Errored,
    Unknown,
}

impl OutcomeKind {
    pub fn outcome(self, result: impl FnOnce() -> Json, fault: impl FnOnce() -> Fault) -> Outcome {
        let with = |outcome: fn(Fault) -> Outcome| {
            let fault = fault();
            let class = if self == Self::Refused { Class::Invalid } else { fault.class };
            outcome(Fault { class, message: json::clip(fault.message.trim(), LONGEST_MESSAGE), ..fault })
        };
        match self {
            Self::Done => Outcome::Done(result()),
            Self::NotRun => with(Outcome::NotRun),
            Self::Refused => with(Outcome::Refused),
            Self::Errored => with(Outcome::Errored),
            Self::Unknown => with(Outcome::Unknown),
        }
    }
}
