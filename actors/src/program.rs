//! The user's own process as a job.
//!
//! Starting it is a tool call like any other, and that call carries a [`Link`] back to the job. What
//! the process asks through the link is journalled, so that a later start gets the same answers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::budget::{Payer, Unpaid};
use crate::fault::Fault;
use crate::json::Json;
use crate::lane::LaneId;
use crate::time::Timestamp;
use crate::usage::Usage;

/// The tool behind `rienda once`. The program runs the command itself, when it is told to.
pub const ONCE: &str = ":once";

/// The tool that starts a program. No tool in a config can have such a name.
pub fn tool_name(program: &str) -> String {
    format!("program:{program}")
}

pub fn is_start(tool: &str) -> bool {
    tool.starts_with("program:")
}

/// A tool's name as people know it.
pub fn shown(tool: &str) -> &str {
    if is_start(tool) { "the program" } else { tool.trim_start_matches(':') }
}

/// A provider's response, as it is played back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    pub status: u16,
    pub content_type: Option<String>,
    pub body: String,
    /// `body` is hexadecimal, because the response was not text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_binary: bool,
}

/// The digests by which a model request is recognised at a later start.
#[derive(Clone, Debug)]
pub struct Digests {
    pub exact: String,
    /// Without the times and ids that differ from start to start, if it has any.
    pub masked: Option<String>,
}

/// A tool's result, or why there is none.
pub type CallResult = Result<Json, String>;

pub(crate) enum Request {
    Call {
        tool: String,
        args: Json,
        name: Option<String>,
        reply: oneshot::Sender<CallResult>,
    },
    Replay {
        digests: Digests,
        model: Option<LaneId>,
        reply: oneshot::Sender<Option<Arc<Recording>>>,
    },
    Keep {
        digests: Digests,
        model: Option<LaneId>,
        recording: Arc<Recording>,
        usage: Usage,
        reply: oneshot::Sender<()>,
    },
    Failed {
        model: LaneId,
        attempt: u32,
        fault: Fault,
    },
    Stalled,
    Unpaid(Unpaid),
    Stderr(String),
}

/// This start of the program is over, and the job no longer listens to it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("this start of the program has ended")]
pub struct Ended;

/// A program's way back to its job, valid for one start.
#[derive(Clone)]
pub struct Link {
    pub(crate) job: Arc<dyn Fn(Request) + Send + Sync>,
    /// When the job's program first started.
    pub first_start: Timestamp,
    /// Who pays for the program's model requests.
    pub payer: Arc<Payer>,
}

impl std::fmt::Debug for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Link")
    }
}

impl Link {
    /// Calls a tool under the effect protocol. The call is known again by its `name`, or with none by
    /// its arguments and by how many equal calls came before it.
    pub async fn call(&self, tool: String, args: Json, name: Option<String>) -> Result<CallResult, Ended> {
        self.ask(|reply| Request::Call { tool, args, name, reply }).await
    }

    /// The next recorded answer to such a request that this start has not had.
    pub async fn replay(&self, digests: Digests, model: Option<LaneId>) -> Result<Option<Arc<Recording>>, Ended> {
        self.ask(|reply| Request::Replay { digests, model, reply }).await
    }

    /// Returns once the answer is durable.
    pub async fn keep(
        &self,
        digests: Digests,
        model: Option<LaneId>,
        recording: Arc<Recording>,
        usage: Usage,
    ) -> Result<(), Ended> {
        self.ask(|reply| Request::Keep { digests, model, recording, usage, reply }).await
    }

    /// A model request failed, and is listed with the job's failures.
    pub fn failed(&self, model: LaneId, attempt: u32, fault: Fault) {
        self.tell(Request::Failed { model, attempt, fault });
    }

    /// A lane turned the program away, so if it now fails that costs it no attempt.
    pub fn stalled(&self) {
        self.tell(Request::Stalled);
    }

    /// A budget turned the program away, so if it now fails it waits for that budget, or dies of it.
    pub fn unpaid(&self, unpaid: Unpaid) {
        self.tell(Request::Unpaid(unpaid));
    }

    pub fn stderr(&self, text: String) {
        self.tell(Request::Stderr(text));
    }

    fn tell(&self, request: Request) {
        (self.job)(request);
    }

    async fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Request) -> Result<T, Ended> {
        let (reply, answer) = oneshot::channel();
        self.tell(request(reply));
        answer.await.map_err(|_| Ended)
    }
}
