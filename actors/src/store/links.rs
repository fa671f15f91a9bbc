//! What ties a job to others: the children that it makes, and the topics that it waits on and posts to.
//!
//! The store pairs each topic's oldest free post with its oldest open wait, whichever came first, and wakes that
//! job. The pair is the job's [mail](super::Store::mail) until a write ends the wait.

use serde::{Deserialize, Serialize};

use super::{Frozen, Row};
use crate::client;
use crate::fault::Reason;
use crate::id::JobId;
use crate::json::{Json, encode};
use crate::money::Money;
use crate::summary::{Queue, State, Summary};
use crate::time::Timestamp;

/// The children, waits and posts in a [`Write`](super::Write). It is empty for most jobs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Links {
    pub children: Vec<Child>,
    /// In order.
    pub waits: Vec<WaitChange>,
    pub posts: Vec<Post>,
    /// The job is parked on its waits. If it has mail, it is left in the immediate queue, so no wake-up is lost.
    pub listens: bool,
    /// The job may have been out of its thread's line, and takes the thread if that is free.
    pub joins_thread: bool,
    /// Further keys of the task that name this job.
    pub job_keys: Vec<String>,
}

impl Links {
    /// What follows from a change of summary alone.
    pub fn of_move(row: &Row, to: &Summary) -> Self {
        let was = row.summary.state;
        let ended_at = to.finished_at.filter(|_| !was.is_finished() && !row.ancestors.is_empty());
        let post =
            |at| Post { topic: Topic::end_of(&row.id), key: None, data: encode(&Ending::from(to)), at, is_kept: false };
        let was_out = was.is_finished() || (row.run_at.is_some() && was != State::Running);
        Self {
            posts: ended_at.map(post).into_iter().collect(),
            joins_thread: row.thread.is_some() && was_out,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A job that is made by its parent's write, and so exactly once. It has its parent's priority, client, format and guest.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    pub id: JobId,
    pub task: String,
    pub definition: Frozen,
    pub thread: Option<String>,
    pub input: String,
    pub queue: Queue,
    pub wake_at: Option<Timestamp>,
    pub at: Timestamp,
}

/// This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic(pub String);

impl Topic {
    /// The topic is the bare id, which is how the store finds the children that a job waits for.
    pub fn end_of(child: &JobId) -> Self {
        Self(child.to_string())
    }

    pub fn signal(client: Option<&str>, name: &str) -> Self {
        Self(format!("signal {}", client::scoped(client, name)))
    }

    /// Scopes a signal's topic to the job's client, since a journal names signals without it.
    pub fn of(&self, client: Option<&str>) -> Self {
        self.0.strip_prefix("signal ").map_or_else(|| self.clone(), |name| Self::signal(client, name))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct WaitChange {
    /// The wait's name, unique within its job.
    pub name: String,
    pub to: WaitState,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WaitState {
    Open(Topic),
    /// Its post is used up.
    Taken,
    /// Any post that it was paired with is free again.
    Closed,
}

/// Those who wait on one topic.
#[derive(Clone, Debug, PartialEq)]
pub struct Audience {
    pub topic: Topic,
    pub waits: u64,
    /// The cursor of the newest wait. No cursor is used twice.
    pub newest: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Waiter {
    pub cursor: i64,
    pub job: JobId,
    /// The wait's name.
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Post {
    pub topic: Topic,
    /// A topic takes one post with this key, for as long as jobs are kept.
    pub key: Option<String>,
    pub data: String,
    pub at: Timestamp,
    /// What happens if no wait is open: the post is kept for a later wait, or else dropped.
    pub is_kept: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Posted {
    Delivered(JobId),
    Kept,
    Dropped,
    /// Its key was known, and nothing was stored.
    Repeated,
}

/// A post, for the wait that it is paired with.
#[derive(Clone, Debug, PartialEq)]
pub struct Letter {
    pub wait: String,
    pub data: String,
    pub at: Timestamp,
}

/// What a child posts when it ends. This is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub state: State,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub output: Json,
    pub cost: Option<Money>,
}

impl From<&Summary> for Ending {
    fn from(Summary { state, reason, detail, .. }: &Summary) -> Self {
        Self {
            state: *state,
            reason: *reason,
            message: detail.message.clone(),
            output: detail.output.clone(),
            cost: detail.cost(),
        }
    }
}
