//! New jobs, and what the store answers to them.

use serde::{Deserialize, Serialize};

use super::{NewBatch, Result};
use crate::client;
use crate::fault::Reason;
use crate::id::JobId;
use crate::money::Money;
use crate::summary::{Queue, State, Summary};
use crate::time::Timestamp;

/// A definition as JSON, under the hash by which jobs share it.
#[derive(Clone, Debug, PartialEq)]
pub struct Frozen {
    pub hash: String,
    pub body: String,
}

pub struct Submission {
    pub client: Option<String>,
    /// The budget of its batch, or of the earlier batch that it joins.
    pub max_cost: Option<Money>,
    pub task: String,
    pub definition: Frozen,
    pub priority: i32,
    pub queue: Queue,
    pub wake_at: Option<Timestamp>,
    /// If there is one, it takes the place of `queue` and `wake_at`.
    pub delay: Option<Delay>,
    pub at: Timestamp,
    pub batch: Option<NewBatch>,
    /// Read once, as they are stored, so that a large batch is never in memory.
    pub jobs: Box<dyn Iterator<Item = Result<NewJob>> + Send>,
}

impl Submission {
    /// The summary that each of its jobs starts with.
    pub fn summary(&self) -> Summary {
        match self.delay {
            None => Summary { queue: Some(self.queue.clone()), wake_at: self.wake_at, ..Summary::default() },
            Some(delay) => Summary { reason: Some(Reason::Sleep), wake_at: Some(delay.until()), ..Summary::default() },
        }
    }

    pub fn run_at(&self) -> Option<Timestamp> {
        if let Some(Delay::Apart(until)) = self.delay { Some(until) } else { None }
    }
}

/// Until when a new job sleeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delay {
    /// The job joins its thread only when it wakes.
    Apart(Timestamp),
    /// The job holds its place in its thread while it sleeps.
    InLine(Timestamp),
}

impl Delay {
    pub fn until(self) -> Timestamp {
        let (Self::Apart(until) | Self::InLine(until)) = self;
        until
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewJob {
    pub id: JobId,
    pub key: Option<Keyed>,
    pub thread: Option<String>,
    pub input: String,
    /// Its row in its batch, from 1, if that is not its place in the submission.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Box<Ended>>,
}

/// The end state and whole journal of a job that never runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ended {
    pub state: State,
    pub reason: Option<Reason>,
    #[serde(with = "jiff::fmt::serde::timestamp::microsecond::required")]
    pub at: Timestamp,
    pub detail: String,
    pub journal: Vec<String>,
}

impl NewJob {
    pub fn new(id: JobId, input: String) -> Self {
        Self { id, key: None, thread: None, input, position: None, ended: None }
    }

    /// With the key and the thread as they are stored for this client.
    pub fn of(mut self, client: Option<&str>) -> Self {
        let names = self.key.iter_mut().map(|keyed| &mut keyed.key).chain(&mut self.thread);
        names.filter(|_| client.is_some()).for_each(|name| *name = client::scoped(client, name));
        self
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Keyed {
    pub key: String,
    /// The key may come again only with the same digest, or with an empty one, which is not compared.
    pub digest: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accepted {
    /// For a batch, its name; else the jobs, new or found by their keys.
    pub batch: Option<String>,
    pub jobs: Vec<JobId>,
    pub created: u64,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Clash {
    #[error("the key `{0}` was already used with another input; choose a new key for new work")]
    Key(String),
    #[error("the batch `{0}` exists with another task, model or thread, or other rows; choose a new name for new work")]
    Batch(String),
}

impl Clash {
    pub fn in_plain_words(self) -> Self {
        if let Self::Key(key) = &self { Self::Key(client::plain(key).to_owned()) } else { self }
    }
}
