//! What is being done for one outstanding step, and the tasks that wait on its behalf.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use ractor::ActorRef;

use super::Message;
use super::send::Sent;
use crate::actor::lanes::Permit;
use crate::actor::{Owned, tell};
use crate::job::{Attempt, Need, StepId, WaitOn};
use crate::lane::{Denial, LaneId};

/// A stage holds no request. What is sent is whatever the job needs at the moment of the intent.
pub enum Stage {
    /// Waits for a permit. While it `lingers`, unsaved entries wait to share a commit with the intent.
    Asking {
        lingers: bool,
    },
    Answered(LaneId, Result<Permit, Denial>),
    /// Must wait for a lane, a key or money. The step asks again when any of those may have changed.
    TurnedAway(WaitOn),
    /// `droppable` if giving up on it leaves no doubt.
    Sending {
        attempt: Box<Attempt>,
        droppable: bool,
    },
}

pub enum Progress {
    /// No permit came at once.
    InLine,
    Answered(LaneId, Result<Permit, Denial>),
    Sent(Sent),
    /// A request that can be dropped ran out of time.
    TimeUp,
    Panicked(String),
}

/// Dropping it ends its tasks.
pub struct Activity {
    /// Unique within the actor, so that a late message from an ended activity's task is ignored.
    pub number: u64,
    pub stage: Stage,
    step: StepId,
    actor: ActorRef<Message>,
    tasks: Vec<Owned>,
}

impl Activity {
    pub fn new(step: StepId, number: u64, stage: Stage, actor: ActorRef<Message>) -> Self {
        Self { number, stage, step, actor, tasks: Vec::new() }
    }

    pub fn is_sending(&self) -> bool {
        matches!(self.stage, Stage::Sending { .. })
    }

    pub fn is_turned_away(&self) -> bool {
        matches!(self.stage, Stage::TurnedAway(_))
    }

    pub fn serves(&self, need: &Need) -> bool {
        if self.is_sending() { matches!(need, Need::Outcome) } else { matches!(need, Need::Send(_) | Need::Spawn(_)) }
    }

    pub fn reporter(&self) -> impl Fn(Progress) + Send + use<> {
        let (actor, step, number) = (self.actor.clone(), self.step.clone(), self.number);
        move |progress| tell(&actor, Message::Progress(step.clone(), number, Box::new(progress)))
    }

    /// ractor does not supervise tasks, so a panic in one is passed to the actor.
    pub fn spawn(&mut self, task: impl Future<Output = Progress> + Send + 'static) {
        let report = self.reporter();
        self.tasks.push(Owned::spawn(AssertUnwindSafe(task).catch_unwind().map(move |ended| {
            report(ended.unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                Progress::Panicked(text.unwrap_or("a panic with no message").to_owned())
            }));
        })));
    }
}
