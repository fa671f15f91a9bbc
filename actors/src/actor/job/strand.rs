//! One line of work within a job, and the tasks that wait on its behalf.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use ractor::ActorRef;

use super::Message;
use super::send::Sent;
use crate::actor::lanes::Permit;
use crate::actor::{Owned, tell};
use crate::job::{Attempt, Work};
use crate::lane::{Denial, LaneId};

/// A job has one strand, but for a program, which has one more for each call that it is making.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who {
    Call(String),
    Main,
}

#[derive(Default)]
pub enum Activity {
    /// Its plan is to be asked what comes next.
    #[default]
    Idle,
    Sleeping,
    Asking(Box<Work>, std::sync::Arc<crate::settings::Settings>),
    /// `droppable` if giving up on it leaves no doubt.
    Sending {
        attempt: Attempt,
        droppable: bool,
    },
}

impl Activity {
    pub fn has_open_intent(&self) -> bool {
        matches!(self, Self::Sending { .. })
    }
}

pub enum Progress {
    /// No permit came at once.
    Waiting,
    Verdict(LaneId, Result<Permit, Denial>),
    Sent(Sent),
    /// A sleep ended, or a request that can be dropped ran out of time.
    TimeUp,
    Panicked(String),
}

/// Dropping it ends its tasks.
pub struct Strand {
    /// New for each activity, since a task that was ended may still have spoken.
    pub number: u64,
    pub activity: Activity,
    actor: ActorRef<Message>,
    tasks: Vec<Owned>,
}

impl Strand {
    pub fn new(number: u64, activity: Activity, actor: ActorRef<Message>) -> Self {
        Self { number, activity, actor, tasks: Vec::new() }
    }

    pub fn reporter(&self) -> impl Fn(Progress) + Send + use<> {
        let (actor, number) = (self.actor.clone(), self.number);
        move |progress| tell(&actor, Message::Progress(number, Box::new(progress)))
    }

    pub fn time_up_in(&mut self, wait: Duration) {
        self.spawn(tokio::time::sleep(wait).map(|()| Progress::TimeUp));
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
