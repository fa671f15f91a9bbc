//! The journal's records. This is a stored format: add to it, and change nothing that is here.
//!
//! A record holds the decision that was made and not only its cause, so a journal folds to the same
//! facts under any later config.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::history::Earlier;
use super::sender::Sender;
use crate::conversation::{Answer, Exchange, Usage};
use crate::cut::Cut;
use crate::fault::{Fault, Reason};
use crate::format::Feature;
use crate::id::JobId;
use crate::json::{self, Json};
use crate::lane::LaneId;
use crate::money::Money;
use crate::program::Recording;
use crate::settings::Effect;
use crate::step::StepId;
use crate::summary::State;
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    pub at: Timestamp,
    #[serde(flatten)]
    pub record: Record,
    /// The sender of the command that made this entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Box<Sender>>,
}

impl Entry {
    pub fn new(at: Timestamp, record: Record) -> Self {
        Self { at, record, by: None }
    }
}

/// Written by hand, since `flatten` would round long numbers.
impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            at: Timestamp,
            by: Option<Box<Sender>>,
        }
        json::tagged::read_twice(deserializer).map(|(Head { at, by }, record)| Self { at, record, by })
    }
}

json::tagged::tagged!(Record, "kind");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(remote = "Self", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Record {
    /// An agent in a thread begins. `step` is empty unless it is a workflow's step. It comes again if the
    /// history has changed, which voids the agent's signed turns.
    Recalled {
        step: StepId,
        prompt: String,
        /// The files that went with the prompt.
        #[serde(default, skip_serializing_if = "Json::is_null")]
        attached: Json,
        /// A copy of the history, where the job's format does not allow `earlier`.
        history: Vec<Exchange>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        earlier: Option<Earlier>,
    },
    /// From this turn on, the agent's requests leave out this much more, to fit `limit` tokens.
    Cut {
        step: StepId,
        left_out: Cut,
        limit: u64,
        /// The model that has just said that the request was too long.
        refused_by: Option<LaneId>,
    },
    /// The intent to send a model request.
    Asked {
        step: StepId,
        model: LaneId,
        instead_of: Option<LaneId>,
        /// The request's worst-case cost, which a budget has set aside.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reserved: Option<Money>,
    },
    /// The request that was asked waits for a vendor's batch, or has joined the one with this mark. It outlasts
    /// its actor.
    Batched {
        step: StepId,
        batch: Option<String>,
    },
    /// A model request, or a program, is given up for a budget.
    Unaffordable {
        step: StepId,
        why: String,
    },
    Answered {
        step: StepId,
        model: LaneId,
        answer: Arc<Answer>,
        usage: Usage,
    },
    /// Fixes a tool call for all of its sends. With a call id that is already known, it changes only the key.
    Planned {
        step: StepId,
        tool: String,
        args: Json,
        call_id: String,
        key: Option<String>,
        /// The key as a release that rounded long numbers would have made it, if that differs.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rounded_key: Option<String>,
        by_model: bool,
        /// For the undo of an agent step, the calls within that step which it takes back.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        undoes: Vec<StepId>,
    },
    /// The intent to send a tool call.
    Sent {
        step: StepId,
        effect: Effect,
    },
    Returned {
        step: StepId,
        result: Json,
        /// What the tool said beside its result, for a model.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        remark: Option<String>,
    },
    /// A call makes a child job, which is stored in the same write.
    Spawned {
        step: StepId,
        child: JobId,
        task: String,
        how: Kinship,
    },
    /// All that a child has cost, if that is known. It comes again if the child is retried.
    ChildCost {
        child: JobId,
        cost: Option<Money>,
    },
    /// A wait begins. A signal ends it as `Returned`.
    Awaited {
        step: StepId,
        until: Timestamp,
        signal: Option<String>,
    },
    /// The time of a wait is up.
    Elapsed {
        step: StepId,
    },
    /// Fixes the list that a step runs over.
    Listed {
        step: StepId,
        items: Json,
    },
    /// A further message of the thread joins a job that has not begun.
    Gathered {
        input: Json,
    },
    /// A hook passes to a job of its own, which is stored in the same write.
    Owed {
        step: StepId,
        courier: JobId,
    },
    /// A hook was refused, gave up or is in doubt.
    Undelivered {
        step: StepId,
        why: String,
    },
    /// Another call with the same key had the effect. With no step, another job had the whole result.
    Borrowed {
        step: StepId,
        from: String,
        result: Json,
    },
    Failed {
        step: StepId,
        fault: Fault,
        /// The failure does not count as an attempt.
        free: bool,
        /// The call may have had its effect.
        unknown: bool,
        usage: Option<Usage>,
        then: Then,
    },
    /// Nobody was left to hear the outcome.
    Interrupted {
        step: StepId,
    },
    /// The intent was recorded, and nothing was sent: it was too late for its permit, or its batch was not made.
    Withdrawn {
        step: StepId,
    },
    Approved {
        step: StepId,
    },
    /// Refused without being sent: by a person, the tool's schema or its key.
    Rejected {
        step: StepId,
        why: String,
    },
    Resolved {
        step: StepId,
        verdict: Verdict,
        by_check: bool,
    },
    /// A step is passed over, since its `when` is false, or it is optional and has failed.
    Skipped {
        step: StepId,
        in_doubt: bool,
        why: String,
    },
    Held(Hold),
    CancelAsked,
    /// The job goes no further, and undoing begins.
    Aborted(Abort),
    Finished {
        state: State,
        reason: Option<Reason>,
        message: Option<String>,
    },
    Retried {
        same_prefix: bool,
    },
    /// After a retry, the undoing is complete: these steps and all failed ones are to run anew.
    Rewound {
        undone: Vec<StepId>,
    },
    /// A provider's answer to a program's request with this digest.
    Relayed {
        digest: String,
        /// The digest of the request without the times and ids that differ from start to start, if it has any.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        masked: Option<String>,
        model: Option<LaneId>,
        recording: Arc<Recording>,
        usage: Usage,
    },
    RelayFailed {
        model: LaneId,
        attempt: u32,
        fault: Fault,
    },
    /// A program that only waits is stopped, until one of its waits is over.
    Suspended,
    /// The end of what one start of a program wrote to stderr.
    Printed {
        stderr: String,
    },
    /// A program asked for a new effect while these steps had not come up again.
    Diverged {
        message: String,
        missing: Vec<StepId>,
        /// The one new effect that `rienda release` would allow.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        asked: Option<NewEffect>,
    },
    /// The job was unfinished in a backup that was put back.
    Restored,
    /// A restored or diverged job may go on.
    Released,
    /// The job's actor or the daemon died. It is `blamed` if no other job can have been the cause.
    Crashed {
        message: String,
        blamed: bool,
        /// Its host only fell silent, and may yet send what it was about to.
        #[serde(default)]
        may_wake: bool,
    },
}

impl Record {
    /// What the job's format must allow before a plan may decide this.
    pub fn feature(&self) -> Option<Feature> {
        matches!(self, Self::Spawned { .. } | Self::Awaited { .. } | Self::Listed { .. }).then_some(Feature::Flows)
    }

    /// Whether the record reports what the outside did, and so stays true whatever else was written meanwhile.
    pub fn is_outcome(&self) -> bool {
        matches!(self, Self::Answered { .. } | Self::Returned { .. } | Self::Failed { .. })
            || matches!(self, Self::Relayed { .. } | Self::RelayFailed { .. } | Self::Printed { .. })
            || matches!(self, Self::ChildCost { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kinship {
    Awaited,
    /// The call's result is the child's id.
    Detached,
    /// The child that died before the parent was retried is used again. A new one would repeat its effects.
    Resumed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Then {
    RetryAt(Timestamp),
    /// The refusal is the call's answer.
    Refused,
    GaveUp,
    InDoubt,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ran(Json),
    NotRun,
    Fail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub step: StepId,
    pub reason: Reason,
    pub message: String,
    /// When the hold times out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Abort {
    /// `None` for a cancellation.
    pub reason: Option<Reason>,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewEffect {
    pub call_id: String,
    pub tool: String,
    pub args: Json,
}
