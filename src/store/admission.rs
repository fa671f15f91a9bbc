//! What all the jobs of a submission have in common, as both stores take it.

use rienda_actors::fault::Reason;
use rienda_actors::store::{Redo, Submission};
use rienda_actors::time::Timestamp;
use serde::{Deserialize, Serialize};

/// Times are in microseconds. PostgreSQL's `add_jobs` reads it by these names.
#[derive(Clone, Serialize, Deserialize)]
pub struct Common {
    pub task: String,
    pub definition: String,
    pub batch: Option<String>,
    pub priority: i32,
    pub client: Option<String>,
    pub reason: Option<Reason>,
    pub queue: Option<String>,
    pub wake_at: Option<i64>,
    pub run_at: Option<i64>,
    pub at: i64,
    /// Whether the submission adds to a batch that has rows already.
    pub joins: bool,
    pub redo: Option<Redo>,
    /// The `n` of the last job that may be redone, since this submission's own jobs may end while later rows are
    /// stored.
    pub redo_through: i64,
}

impl Common {
    pub fn of(submission: &Submission) -> Self {
        let (summary, batch) = (submission.summary(), submission.batch.as_ref());
        Self {
            task: submission.task.clone(),
            definition: submission.definition.hash.clone(),
            batch: batch.map(|batch| batch.name.clone()),
            priority: submission.priority,
            client: submission.client.clone(),
            reason: summary.reason,
            queue: summary.queue.map(|queue| queue.0),
            wake_at: summary.wake_at.map(Timestamp::as_microsecond),
            run_at: submission.run_at().map(Timestamp::as_microsecond),
            at: submission.at.as_microsecond(),
            joins: false,
            redo: batch.and_then(|batch| batch.redo),
            redo_through: 0,
        }
    }

    /// A batch's budget is found by its jobs' creation time. So jobs that join later get the batch's, and count as
    /// delayed.
    pub fn joining(self, earlier: &Earlier) -> Self {
        let run_at = self.run_at.or(Some(self.at));
        Self { batch: Some(earlier.name.clone()), joins: true, at: earlier.created_at, run_at, ..self }
    }
}

/// The batch that a submission attaches to.
pub struct Earlier {
    pub n: i64,
    pub name: String,
    pub digest: String,
    pub created_at: i64,
    pub is_sample: bool,
}

impl Earlier {
    pub const COLUMNS: &str = "n, name, digest, created_at, is_sample";

    pub fn takes_rows(&self, common: &Common) -> bool {
        self.is_sample || common.redo.is_some()
    }
}

impl From<(i64, String, String, i64, bool)> for Earlier {
    fn from((n, name, digest, created_at, is_sample): (i64, String, String, i64, bool)) -> Self {
        Self { n, name, digest, created_at, is_sample }
    }
}
