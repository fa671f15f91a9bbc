//! What the actors need of a database. Each method is atomic, and durable once it returns `Ok`.
//!
//! An `Err` does not say whether a write was applied. Every write of a job is therefore fenced or
//! keyed, and safe to repeat. Repeating another may count an alert or a tally twice.

mod accounts;
mod batches;
mod claim;
mod links;
mod rows;
mod submission;
mod write;

use async_trait::async_trait;

pub use self::accounts::{AccountKey, Balance, Bookings, Draw, Settlement, Statement};
pub use self::batches::{Attach, Batches, NewBatch, Redo, StoredBatch};
pub use self::claim::{Claim, Claimed, Want};
pub use self::links::{Audience, Child, Ending, Letter, Links, Post, Posted, Topic, WaitChange, WaitState, Waiter};
pub use self::rows::{Counts, Filter, Group, Listed, Past, Row, Sponsor, Stored, Wait};
pub use self::submission::{Accepted, Clash, Delay, Ended, Frozen, Keyed, NewJob, Submission};
pub use self::write::{EffectKey, KeyChange, KeyOwner, KeyState, Write, Written};
use crate::alert::Alert;
use crate::id::JobId;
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

    /// The topics with this prefix on which queued or running jobs wait.
    async fn audiences(&self, prefix: &str) -> Result<Vec<Audience>>;

    /// Up to `limit` of those jobs' waits on a topic, past the cursor `after`, oldest first. A guest sees only its own.
    async fn waiters(&self, topic: &Topic, guest: Option<&str>, after: i64, limit: usize) -> Result<Vec<Waiter>>;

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

    /// Those of these keys that the task has seen, each with its job, which retention may have removed.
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

    async fn batches(&self, which: Batches) -> Result<Vec<StoredBatch>>;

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

    /// One balance for each key, in order.
    async fn balances(&self, keys: Vec<AccountKey>, now: Timestamp) -> Result<Vec<Balance>>;

    /// The accounts whose names have this prefix, for the periods that begin at or after `since`.
    async fn statements(&self, prefix: &str, since: Timestamp) -> Result<Vec<Statement>>;

    /// Adds to counters that outlive the jobs they count.
    async fn add_tallies(&self, tallies: Vec<Tally>) -> Result<()>;

    /// Those of the periods that begin at or after `since`, oldest first.
    async fn tallies(&self, since: Timestamp) -> Result<Vec<Tally>>;

    /// Removes some of what is past retention, and says whether more is left.
    async fn sweep(&self, sweep: Sweep) -> Result<bool>;
}

#[derive(Clone, Debug)]
pub struct Note {
    pub name: String,
    /// `None` if there is no such note yet.
    pub was: Option<String>,
    pub value: String,
    /// Stored together with the note.
    pub alerts: Vec<Alert>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unsent {
    /// The topic as stored, since this release may compute another for an alert of a later one.
    pub topic: String,
    pub alert: Alert,
    pub count: u64,
    pub last_sent: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    /// Jobs that were done or cancelled before this go, unless a call of theirs is unsettled or their parent can
    /// still go on. So do posts that no wait has, and alerts that were sent.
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
