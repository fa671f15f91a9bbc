//! Stored jobs, and the ways to ask for some of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::fault::Reason;
use crate::format::{Feature, Format};
use crate::id::{HostId, JobId};
use crate::summary::{Queue, State, Summary};
use crate::time::Timestamp;

/// A job without its input and journal.
#[derive(Clone, Debug)]
pub struct Row {
    pub id: JobId,
    pub task: String,
    pub key: Option<String>,
    pub thread: Option<String>,
    pub batch: Option<String>,
    pub priority: i32,
    pub created_at: Timestamp,
    /// When it was to begin, if that was not at once.
    pub run_at: Option<Timestamp>,
    /// The root job first and the parent last. Empty unless the job is a child.
    pub ancestors: Vec<JobId>,
    /// The same ancestors, as budgets know them.
    pub sponsors: Vec<Sponsor>,
    /// Its `key` and `thread` are [scoped](crate::client::scoped) to this.
    pub client: Option<String>,
    pub definition: String,
    /// Grows with every write and claim. A write that names another version is refused.
    pub version: i64,
    /// The version that the latest claim made. An actor that holds another has lost the job.
    pub claim: i64,
    /// Who made that claim.
    pub host: HostId,
    /// The format that its records may use. Only hosts that read this format claim the job.
    pub format: Format,
    pub summary: Summary,
    /// Why part of the row cannot be read. Such fields are left at their defaults.
    pub damage: Option<String>,
}

impl Row {
    /// A child works for its parent's batch.
    pub fn working_batch(&self) -> Option<&str> {
        self.sponsors.first().map_or(&self.batch, |root| &root.batch).as_deref()
    }

    /// The share of `queue` in which the job and its children wait: that of its client and batch.
    pub fn share_of(&self, queue: &Queue) -> Queue {
        match self.format.allows(Feature::Clients) {
            true => queue.within(self.client.as_deref(), self.working_batch()),
            false => queue.clone(),
        }
    }
}

/// A run of a task whose budgets a request is under. It is stored as a list, so its fields keep their order.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Sponsor {
    pub run: String,
    pub task: String,
    pub thread: Option<String>,
    pub batch: Option<String>,
    #[serde(with = "jiff::fmt::serde::timestamp::microsecond::required")]
    pub since: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub cursor: i64,
    pub row: Row,
    pub input: String,
}

/// A whole job. Its JSON is left as text, to be read on the job's own actor.
#[derive(Clone, Debug)]
pub struct Stored {
    pub row: Row,
    pub input: String,
    pub journal: Vec<String>,
}

impl Stored {
    pub fn bytes(&self) -> usize {
        self.input.len() + self.journal.iter().map(String::len).sum::<usize>()
    }
}

/// Of a thread's jobs that finished after `since` and by `through`, the last `jobs` that are done, and as many that
/// are not.
#[derive(Clone, Debug)]
pub struct Past {
    pub thread: String,
    pub since: Timestamp,
    pub through: Timestamp,
    pub jobs: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub id: Option<JobId>,
    pub state: Option<State>,
    #[serde(default, deserialize_with = "Reason::deserialize_known")]
    pub reason: Option<Reason>,
    /// Lets any job in a queue match `reason`, since only its lanes know why it waits.
    #[serde(skip)]
    pub any_queued: bool,
    pub task: Option<String>,
    pub thread: Option<String>,
    /// Works only together with `thread`, whose index covers it.
    #[serde(skip)]
    pub is_unfinished: bool,
    pub batch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
}

/// Jobs that are waited for together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    Job(JobId),
    Batch(String),
}

impl Group {
    pub fn filter(&self) -> Filter {
        match self {
            Self::Job(id) => Filter { id: Some(id.clone()), ..Filter::default() },
            Self::Batch(name) => Filter { batch: Some(name.clone()), ..Filter::default() },
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub state: State,
    /// `None` for jobs that sleep, run or are held.
    pub queue: Option<Queue>,
    pub reason: Option<Reason>,
    /// They are behind one another, or behind themselves, and behind nothing else.
    pub is_circular: bool,
    /// One of the jobs that wait so.
    pub example: JobId,
}

pub type Counts = BTreeMap<State, u64>;
