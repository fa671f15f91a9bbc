//! What the actors need of a database. Each method is atomic, and durable once it returns `Ok`.
//!
//! An `Err` does not say whether a write was applied. Every write of a job is therefore fenced or
//! keyed, and safe to repeat. Repeating another may count an alert or a tally twice.

mod accounts;
mod links;

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use self::accounts::{AccountKey, Balance, Bookings, Draw, Settlement, Statement};
pub use self::links::{Child, Ending, Letter, Links, Post, Posted, Topic, WaitChange, WaitState};
use crate::alert::Alert;
use crate::client;
use crate::fault::Reason;
use crate::format::{Feature, Format};
use crate::id::{HostId, JobId};
use crate::money::Money;
use crate::summary::{Queue, State, Summary};
use crate::time::Timestamp;

/// The note in which a backup carries the time that it was taken.
pub const RESTORED: &str = "restored";
/// The note that holds the [`Timeline`](crate::clock::Timeline).
pub const CLOCK: &str = "clock";
/// The note that is written only to see whether it can be.
pub const PROBE: &str = "probe";

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[async_trait]
pub trait Store: Send + Sync {
    /// Stores all of the jobs, or none.
    async fn submit(&self, submission: Submission) -> Result<Result<Accepted, Clash>>;

    /// The one way in which a stored job changes.
    async fn write(&self, write: Write) -> Result<Written>;

    /// For a post that comes from no job.
    async fn post(&self, post: Post) -> Result<Posted>;

    /// The posts that the job's waits are paired with.
    async fn mail(&self, job: &JobId) -> Result<Vec<Letter>>;

    /// Wakes some of the jobs that are due, and marks the best of each wanted queue as running.
    async fn claim(&self, claim: Claim) -> Result<Claimed>;

    /// Lets this guest claim the group's unfinished jobs, and those that they are behind or await. Returns how
    /// many it could not claim before. A job has one guest at a time.
    async fn invite(&self, guest: &str, group: &Group) -> Result<u64>;

    /// How many queued jobs this guest may not claim: by batch, or singly where they have none. Largest first.
    async fn uninvited(&self, guest: &str, limit: usize) -> Result<Vec<(Group, u64)>>;

    async fn load(&self, id: &JobId) -> Result<Option<Stored>>;

    async fn definition(&self, hash: &str) -> Result<Option<String>>;

    /// The hash of every definition that a job has had.
    async fn definitions(&self) -> Result<Vec<String>>;

    /// Those of these keys that the task has seen, each with its job, which may be past keeping.
    async fn known_keys(&self, task: &str, keys: Vec<String>) -> Result<Vec<(Keyed, JobId)>>;

    /// Up to `limit` jobs past the cursor `after`: a batch's in the order of its rows, others oldest first.
    async fn list(&self, filter: &Filter, after: i64, limit: usize) -> Result<Vec<Listed>>;

    /// The journals of these jobs, oldest first.
    async fn recall(&self, past: &Past) -> Result<Vec<Vec<String>>>;

    /// How many jobs, or rows of a batch, are in each state.
    async fn counts(&self, batch: Option<&str>) -> Result<Counts>;

    /// What these unfinished jobs and the children that they await wait for. One that is behind another job waits
    /// for what that one does.
    async fn waits(&self, group: &Group) -> Result<Vec<Wait>>;

    /// Notes that a batch's results reached their reader, so that the same rows now make new jobs.
    async fn close_batch(&self, batch: &str) -> Result<()>;

    /// A small value that is kept by name, such as a provider's halts.
    async fn note(&self, name: &str) -> Result<Option<String>>;

    /// Returns false, having written nothing, if the note is no longer what it was.
    async fn swap_note(&self, note: Note) -> Result<bool>;

    /// The latest alert of each topic that has unsent ones.
    async fn unsent_alerts(&self) -> Result<Vec<Unsent>>;

    async fn alerts_sent(&self, topic: &str, count: u64, at: Timestamp) -> Result<()>;

    /// For a request that belongs to no job. Returns false, having written nothing, if its draw does not fit.
    async fn book(&self, bookings: Bookings, alerts: Vec<Alert>) -> Result<bool>;

    /// One for each key, in order.
    async fn balances(&self, keys: Vec<AccountKey>, now: Timestamp) -> Result<Vec<Balance>>;

    /// The accounts whose names begin so, of the periods that begin at or after `since`.
    async fn statements(&self, prefix: &str, since: Timestamp) -> Result<Vec<Statement>>;

    async fn max_cost(&self, batch: &str) -> Result<Option<Money>>;

    /// Adds to counters that outlive the jobs they count.
    async fn add_tallies(&self, tallies: Vec<Tally>) -> Result<()>;

    /// Those of the periods that begin at or after `since`, oldest first.
    async fn tallies(&self, since: Timestamp) -> Result<Vec<Tally>>;

    /// Removes some of what is past keeping, and says whether more is left.
    async fn sweep(&self, sweep: Sweep) -> Result<bool>;
}

/// A definition as JSON, under the hash by which jobs share it.
#[derive(Clone, Debug, PartialEq)]
pub struct Frozen {
    pub hash: String,
    pub body: String,
}

pub struct Submission {
    pub client: Option<String>,
    /// For its batch, or for the earlier one that it joins.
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
    /// Of each of its jobs.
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
    /// It joins its thread only then.
    Apart(Timestamp),
    /// It has its place in its thread meanwhile.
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
}

impl NewJob {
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

#[derive(Clone, Debug)]
pub struct NewBatch {
    pub name: String,
    /// Of the task and the rows.
    pub digest: String,
    /// Other digests under which the same rows may have been stored.
    pub aliases: Vec<String>,
    pub attach: Attach,
}

impl NewBatch {
    pub fn digests(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.digest).chain(&self.aliases)
    }
}

/// Which earlier batch with the same digest a submission joins, in place of making jobs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attach {
    /// The one of the same name.
    ByName,
    /// One that has unfinished jobs.
    WhileUnfinished,
    /// One that has not been closed.
    UntilClosed,
}

#[derive(Clone, Debug, PartialEq)]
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
    /// For a child, its parent comes last.
    pub ancestors: Vec<JobId>,
    /// The same jobs, as budgets know them.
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
    /// What its records may use. Only hosts that read this format claim it.
    pub format: Format,
    pub summary: Summary,
    /// Why some of the row cannot be read. What cannot is left at its default.
    pub damage: Option<String>,
}

impl Row {
    /// A child works for its parent's batch.
    pub fn working_batch(&self) -> Option<&str> {
        self.sponsors.first().map_or(&self.batch, |root| &root.batch).as_deref()
    }

    /// Where in a queue it waits, and so do its children.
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

#[derive(Clone, Debug)]
pub struct Write {
    pub job: JobId,
    pub version: i64,
    /// Appended to the journal.
    pub entries: Vec<String>,
    pub summary: Summary,
    pub definition: Option<Frozen>,
    pub keys: Vec<KeyChange>,
    /// The job stays out of its queue for as long as this key is claimed and has no result.
    pub behind: Option<EffectKey>,
    pub alerts: Vec<Alert>,
    pub links: Links,
    pub bookings: Bookings,
}

impl Write {
    /// One that changes nothing else, and so needs no journal to have been read.
    pub fn of_summary(row: &Row, summary: Summary) -> Self {
        let (entries, keys, alerts) = Default::default();
        Self {
            job: row.id.clone(),
            version: row.version,
            entries,
            links: Links::of_move(row, &summary),
            bookings: Bookings::default(),
            summary,
            definition: None,
            keys,
            behind: None,
            alerts,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EffectKey {
    pub tool: String,
    pub key: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeyChange {
    pub key: EffectKey,
    pub call_id: String,
    pub to: KeyState,
}

#[derive(Clone, Debug, PartialEq)]
pub enum KeyState {
    Claimed { args_digest: String },
    Settled { result: String },
    Free,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Written {
    Committed,
    /// The job has changed since it was read. Nothing was written.
    Stale,
    /// Another call has the key. Nothing was written.
    KeyTaken(KeyOwner),
    /// An account lacks room for the draw. Nothing was written.
    Short,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeyOwner {
    pub call_id: String,
    pub args_digest: String,
    pub result: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub host: HostId,
    /// On a shared store, the hashes of the definitions that this host can run. It sees no other job.
    pub only: Option<Vec<String>>,
    /// A guest sees only the jobs that it was [invited](Store::invite) to.
    pub guest: Option<String>,
    /// What it raises jobs to. On a shared store, it sees none of a newer format than this build reads.
    pub format: Format,
    pub now: Timestamp,
    /// Served in order, until `limit` jobs are claimed.
    pub wants: Vec<Want>,
    pub limit: usize,
}

#[derive(Clone, Debug)]
pub struct Want {
    pub queue: Queue,
    pub jobs: usize,
    /// No job is taken once those before it have this many [bytes](Stored::bytes). So none is too large to be taken.
    pub bytes: usize,
    /// Within a priority, take the jobs that have made least progress, not most.
    pub untried_first: bool,
    pub least_priority: i32,
}

#[derive(Debug, Default)]
pub struct Claimed {
    pub jobs: Vec<(Queue, Stored)>,
    /// The queues that still hold jobs, each with the highest priority in it.
    pub backlog: Vec<(Queue, i32)>,
    /// The definitions of the jobs that are ready, and that `only` left out.
    pub passed_over: Vec<String>,
    pub next_wake: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub id: Option<JobId>,
    pub state: Option<State>,
    #[serde(default, deserialize_with = "Reason::deserialize_known")]
    pub reason: Option<Reason>,
    /// Any job in a queue passes for `reason`, since only its lanes know why it waits.
    #[serde(skip)]
    pub any_queued: bool,
    pub task: Option<String>,
    pub thread: Option<String>,
    /// It narrows `thread` alone, whose index has it.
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

#[derive(Clone, Debug)]
pub struct Note {
    pub name: String,
    /// `None` if there is no such note yet.
    pub was: Option<String>,
    pub value: String,
    /// Raised with it.
    pub alerts: Vec<Alert>,
}

pub type Counts = BTreeMap<State, u64>;

#[derive(Clone, Debug, PartialEq)]
pub struct Unsent {
    /// As it is stored, which for an alert of a later release is not what this one would make it.
    pub topic: String,
    pub alert: Alert,
    pub count: u64,
    pub last_sent: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    /// Jobs that were done or cancelled before this go, unless a call of theirs is unsettled. So do posts that
    /// no wait has, and alerts that were sent.
    pub jobs_before: Timestamp,
    /// The keys of jobs that finished before this go too.
    pub keys_before: Timestamp,
    pub tallies_before: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    /// The start of the period that it counts.
    pub period: Timestamp,
    /// What it counts. The store does not look inside.
    pub series: String,
    pub amount: i64,
}
