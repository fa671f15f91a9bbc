//! A write to a job by someone who is not its actor: an operator's command, or a shipper.
//!
//! The caller takes the write to the store, since only it knows whether to sit out an outage.

use super::context::Context;
use crate::job::{Job, Place, Queue, State, Summary, WaitOn};
use crate::settings::Settings;
use crate::store::Write;
use crate::time::Timestamp;

/// Where the job is left. It `is_for_others` if only a host that knows its tools can decide what follows.
pub fn place(job: &mut Job, is_for_others: bool, settings: &Settings, now: Timestamp) -> Place {
    match job.row.summary.state {
        // Its actor decides what follows, since it may have a request in flight.
        State::Running => Place::Running,
        _ if is_for_others => Place::Parked(vec![WaitOn::Lane(Queue::immediate(), None)]),
        _ => job.park(settings, now),
    }
}

/// The job's new records, with the bills of the requests that they end.
pub fn write(job: &Job, place: &Place, settings: &Settings, now: Timestamp) -> Write {
    let mut write = job.write(place, now);
    job.settle_in(&mut write, settings, now);
    write
}

/// For a write with this summary, once it is committed.
pub fn publish(context: &Context, job: &mut Job, summary: Summary) {
    let entries = job.saved(summary);
    context.publish(&job.row, entries);
}
