//! The journal's records. This is a stored format: add to it, and change nothing that is here.
//!
//! A record holds the decision that was made and not only its cause, so a journal folds to the same
//! facts under any later config.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::State;
use crate::conversation::{Answer, Exchange, Usage};
use crate::fault::{Fault, Reason};
use crate::lane::LaneId;
use crate::program::Recording;
use crate::settings::Effect;
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    #[serde(flatten)]
    pub record: Record,
}

/// A `step` is a place in the job, such as `turn-2`, `turn-2.call-1`, `charge` or `charge.undo`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Record {
    /// An agent in a thread begins. `step` is empty unless it is a workflow's step.
    Recalled {
        step: String,
        prompt: String,
        history: Vec<Exchange>,
    },
    /// The intent to send a model request.
    Asked {
        step: String,
        model: LaneId,
        instead_of: Option<LaneId>,
    },
    Answered {
        step: String,
        model: LaneId,
        answer: Arc<Answer>,
        usage: Usage,
    },
    /// Fixes a tool call for all of its sends. With a call id that is already known, it changes only the key.
    Planned {
        step: String,
        tool: String,
        args: Arc<Value>,
        call_id: String,
        key: Option<String>,
        by_model: bool,
        /// For the undo of an agent step, the calls within that step which it takes back.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        undoes: Vec<String>,
    },
    /// The intent to send a tool call.
    Sent {
        step: String,
        effect: Effect,
    },
    Returned {
        step: String,
        result: Arc<Value>,
        /// What the tool said beside its result, for a model.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        remark: Option<String>,
    },
    /// Another call with the same key had the effect.
    Borrowed {
        step: String,
        from: String,
        result: Arc<Value>,
    },
    Failed {
        step: String,
        fault: Fault,
        /// It spent no attempt.
        free: bool,
        /// The call may have had its effect.
        unknown: bool,
        usage: Option<Usage>,
        then: Then,
    },
    /// Nobody was left to hear the outcome.
    Interrupted {
        step: String,
    },
    /// The intent was recorded, too late for its permit, and nothing was sent.
    Withdrawn {
        step: String,
    },
    Approved {
        step: String,
    },
    /// Refused without being sent: by a person, the tool's schema or its key.
    Rejected {
        step: String,
        why: String,
    },
    Resolved {
        step: String,
        verdict: Verdict,
        by_check: bool,
    },
    /// An optional step is passed over.
    Skipped {
        step: String,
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
        undone: Vec<String>,
    },
    /// A provider's answer to a program's request with this digest.
    Relayed {
        digest: String,
        model: Option<LaneId>,
        recording: Arc<Recording>,
        usage: Usage,
    },
    RelayFailed {
        model: LaneId,
        attempt: u32,
        fault: Fault,
    },
    /// The end of what one start of a program wrote to stderr.
    Printed {
        stderr: String,
    },
    /// A program asked for a new effect while these steps had not come up again.
    Diverged {
        message: String,
        missing: Vec<String>,
        /// The one effect that a release allows.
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
    /// It reports what the outside did, and so stays true whatever else was written meanwhile.
    pub fn is_outcome(&self) -> bool {
        matches!(self, Self::Answered { .. } | Self::Returned { .. } | Self::Failed { .. })
            || matches!(self, Self::Relayed { .. } | Self::RelayFailed { .. } | Self::Printed { .. })
    }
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
    Ran(Arc<Value>),
    NotRun,
    Fail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub step: String,
    pub reason: Reason,
    pub message: String,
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
    pub args: Arc<Value>,
}

/// The call that a hold is about.
#[derive(Clone, Copy, Debug)]
pub struct HeldCall<'a> {
    pub tool: &'a str,
    pub args: &'a Value,
    pub id: &'a str,
}

/// The latest hold in a journal, and its call if it has one.
pub fn last_hold<'a>(journal: impl DoubleEndedIterator<Item = &'a Record>) -> Option<(&'a Hold, Option<HeldCall<'a>>)> {
    let mut records = journal.rev();
    let hold = records.find_map(|record| if let Record::Held(hold) = record { Some(hold) } else { None })?;
    let call = records.find_map(|record| match record {
        Record::Planned { step, tool, args, call_id, .. } if *step == hold.step && hold.reason != Reason::Diverged => {
            Some(HeldCall { tool, args, id: call_id })
        }
        Record::Diverged { asked: Some(NewEffect { call_id, tool, args }), .. } if hold.reason == Reason::Diverged => {
            Some(HeldCall { tool, args, id: call_id })
        }
        _ => None,
    });
    Some((hold, call))
}
