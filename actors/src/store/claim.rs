//! How a host takes jobs from their queues.

use super::Stored;
use crate::format::Format;
use crate::id::HostId;
use crate::summary::Queue;
use crate::time::Timestamp;

#[derive(Clone, Debug)]
pub struct Claim {
    pub host: HostId,
    /// On a shared store, the hashes of the definitions that this host can run. It sees no other job.
    pub only: Option<Vec<String>>,
    /// A guest sees only the jobs that it was [invited](super::Store::invite) to.
    pub guest: Option<String>,
    /// The format that claimed jobs are raised to. On a shared store, jobs too new for this build are not seen.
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
    /// Taking stops once the jobs so far hold this many [bytes](Stored::bytes), so no single job is too large.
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
