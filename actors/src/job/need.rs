//! What a job needs from outside itself.

use std::sync::Arc;

use super::record::{Hold, Record};
use crate::choice::Choice;
use crate::conversation::Conversation;
use crate::fault::Reason;
use crate::id::JobId;
use crate::json::Json;
use crate::lane::LaneId;
use crate::money::Money;
use crate::price::Tier;
use crate::program::{self, CallResult};
use crate::retry::Retry;
use crate::settings::Effect;
use crate::step::StepId;
use crate::store::{Child, Past};
use crate::summary::Queue;
use crate::time::Timestamp;
use crate::world::ToolCall;

/// Every step that is outstanding, in the order of the plan. A finished job has none.
pub type Needs = Vec<(StepId, Need)>;

#[derive(Debug)]
pub enum Need {
    Send(Box<Work>),
    /// The step's request is in flight.
    Outcome,
    /// The last exchanges of the job's thread.
    Recall {
        prompt: String,
        attached: Json,
        past: Past,
    },
    /// The step's call makes a child job.
    Spawn(Box<Spawn>),
    /// A signal, the end of a child, or an answer from a vendor's batch.
    Post(Box<Awaiting>),
    /// To know whether hooks of earlier jobs of the thread are still owed.
    Backlog,
    /// A running program is to be told what came of its call.
    Reply(CallResult),
    Time(Timestamp, Option<Reason>),
    Person(Hold),
}

#[derive(Debug)]
pub struct Spawn {
    pub intent: Record,
    /// `None` if the child exists already.
    pub child: Option<Child>,
}

#[derive(Clone, Debug)]
pub struct Awaiting {
    pub reason: Reason,
    pub message: String,
    pub until: Option<Timestamp>,
    /// What the child must first be told.
    pub nudge: Option<(JobId, Nudge)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Nudge {
    Cancel,
    Resume,
}

/// A request to send.
#[derive(Debug)]
pub struct Work {
    /// Any of these lanes will do, and the first is best.
    pub lanes: Vec<LaneId>,
    pub retry: Retry,
    pub action: Action,
    pub ready_since: Timestamp,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "the `Work` that holds it is boxed")]
pub enum Action {
    /// The first `equals` of the lanes are as good as each other.
    Ask {
        conversation: Arc<Conversation>,
        choice: Choice,
        equals: usize,
        tier: Tier,
    },
    Call {
        call: ToolCall,
        effect: Effect,
    },
}

impl Work {
    pub fn equals(&self) -> usize {
        if let Action::Ask { equals, .. } = self.action { equals } else { 1 }
    }

    /// Where its job waits for room.
    pub fn queue(&self) -> Queue {
        if self.is_batched() { Queue::for_vendor_batch() } else { Queue::among(&self.lanes, self.equals()) }
    }

    pub fn is_fallback(&self, lane: &LaneId) -> bool {
        matches!(&self.action, Action::Ask { choice, .. } if choice.replaced_by(lane).is_some())
    }

    pub fn is_batched(&self) -> bool {
        matches!(self.action, Action::Ask { tier: Tier::Batch, .. })
    }

    pub fn starts_program(&self) -> bool {
        matches!(&self.action, Action::Call { call, .. } if program::is_start(&call.tool))
    }

    /// Whether the request can be abandoned in flight without leaving an effect in doubt.
    pub fn is_droppable(&self) -> bool {
        matches!(self.action, Action::Ask { .. } | Action::Call { effect: Effect::None, .. })
    }

    /// The record that must be durable before it is sent on `lane`.
    pub fn intent(&self, step: StepId, lane: &LaneId, reserved: Option<Money>) -> Record {
        match &self.action {
            Action::Ask { choice, .. } => {
                Record::Asked { step, model: lane.clone(), instead_of: choice.replaced_by(lane).cloned(), reserved }
            }
            Action::Call { effect, .. } => Record::Sent { step, effect: *effect },
        }
    }
}
