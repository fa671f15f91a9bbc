//! Adds a message to the job of its thread that is still waiting for more.

use std::time::Duration;

use super::context::Context;
use crate::fault::Reason;
use crate::job::{Entry, JobId, Record, Summary};
use crate::json::{self, Json};
use crate::store::{Filter, NewJob, Result, Row, StoreError, Write, Written};

/// A thread that never stops talking is answered after this many times its `gather`, or this many messages.
const LONGEST: u32 = 10;
const MOST_MESSAGES: i64 = 100;

/// Returns the job that has the message, now or from before. `None` if it needs a job of its own.
pub async fn gather(context: &Context, task: &str, message: &NewJob, quiet: Duration) -> Result<Option<JobId>> {
    let filter = Filter {
        thread: message.thread.clone(),
        is_unfinished: true,
        reason: Some(Reason::Sleep),
        ..Filter::default()
    };
    let keys = Vec::from_iter(message.key.iter().map(|keyed| keyed.key.clone()));
    let input = Json::stored(&message.input).map_err(|error| StoreError(error.to_string()))?;
    while filter.thread.is_some() {
        let (sleepers, now) = (context.store.list(&filter, 0, usize::MAX).await?, context.now());
        // Keys are read after the jobs, so that a duplicate which joins in between makes the write below stale.
        if let Some((_, job)) = context.store.known_keys(task, keys.clone()).await?.pop() {
            return Ok(Some(job));
        }
        let is_gathering = |row: &Row| {
            let is_new = row.claim == 0 && row.run_at.is_none() && row.version + 1 < MOST_MESSAGES;
            is_new && row.task == task && row.summary.wake_at.is_some_and(|at| at > now)
        };
        let Some(row) = sleepers.into_iter().map(|job| job.row).rfind(is_gathering) else { break };
        let summary =
            Summary { wake_at: Some((now + quiet).min(row.created_at + quiet * LONGEST)), ..row.summary.clone() };
        let entry = Entry::new(now, Record::Gathered { input: input.clone() });
        let mut write = Write { entries: vec![json::encode(&entry)], ..Write::of_summary(&row, summary) };
        write.links.job_keys.clone_from(&keys);
        if context.store.write(write).await? == Written::Committed {
            context.publish(&row, vec![entry]);
            return Ok(Some(row.id));
        }
    }
    Ok(None)
}
