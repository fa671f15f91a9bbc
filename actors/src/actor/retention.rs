//! Removes what is past retention, going by the believed time and not the raw clock.

use std::time::Duration;

use super::context::Context;
use crate::clock::{Movement, Timeline, is_ahead};
use crate::job::{Entry, State, Summary};
use crate::json;
use crate::store::{CLOCK, Filter, Note, Result, Row, Store, Sweep, Write};
use crate::time::{DAY, Timestamp, between};

/// How long keys outlive their jobs. Stripe may resend an event for 30 days.
const KEYS_OUTLIVE: Duration = Duration::from_secs(30 * DAY.as_secs());
const REPORTS_KEPT: Duration = Duration::from_secs(400 * DAY.as_secs());
const PAGE: usize = 1000;

pub async fn sweep(store: &dyn Store, keep: Duration, now: Timestamp) -> Result<()> {
    let sweep = Sweep {
        jobs_before: now - keep,
        keys_before: now - keep - KEYS_OUTLIVE,
        tallies_before: now - REPORTS_KEPT.max(keep),
    };
    while store.sweep(sweep).await? {}
    Ok(())
}

/// Notes this host's clock in the store's timeline. Returns the time that is believed.
pub async fn read_clock(context: &Context) -> Result<(Timestamp, Movement)> {
    loop {
        let (was, now) = (context.store.note(CLOCK).await?, context.now());
        let mut timeline = match &was {
            // A timeline that cannot be read vouches for no time at all.
            Some(note) => serde_json::from_str(note).unwrap_or(Timeline::new(Timestamp::UNIX_EPOCH)),
            // Start from the oldest job: jobs may have been accepted before any reading could be stored.
            None => {
                let first = context.store.list(&Filter::default(), 0, 1).await?;
                Timeline::new(first.first().map_or(now, |job| job.row.created_at))
            }
        };
        let movement = timeline.observe(now);
        if let Movement::Back { .. } = movement {
            bring_sleepers_back(context, now).await?;
        }
        let note = Note { name: CLOCK.into(), was, value: json::encode(&timeline), alerts: Vec::new() };
        if note.was.as_ref() == Some(&note.value) || context.swap_note(note).await? {
            match movement {
                Movement::Steady => {}
                Movement::Forward { from } => {
                    tracing::debug!(%from, %now, "retention counts the time since the last run once a day has passed")
                }
                Movement::Back { from } => {
                    tracing::warn!(%from, %now, "the clock was set back, or another host's is ahead of this one's")
                }
            }
            return Ok((timeline.believed(now), movement));
        }
    }
}

/// A sleep that began under a clock that was ahead begins again now.
async fn bring_sleepers_back(context: &Context, now: Timestamp) -> Result<()> {
    let (filter, mut after) = (Filter { state: Some(State::Queued), ..Filter::default() }, 0);
    let far_wake = |row: &Row| row.summary.wake_at.filter(|at| row.summary.queue.is_none() && is_ahead(*at, now));
    while let page @ [.., last] = &*context.store.list(&filter, after, PAGE).await? {
        after = last.cursor;
        for job in page.iter().filter(|job| far_wake(&job.row).is_some()) {
            let Some(stored) = context.store.load(&job.row.id).await? else { continue };
            let times = stored.journal.iter().filter_map(|entry| Some(serde_json::from_str::<Entry>(entry).ok()?.at));
            if let Some((began, wake)) = times.max().filter(|at| is_ahead(*at, now)).zip(far_wake(&stored.row)) {
                let summary = Summary { wake_at: Some(now + between(began, wake)), ..stored.row.summary.clone() };
                // If the write is stale, whoever came first has placed the job anew.
                context.store.write(Write::of_summary(&stored.row, summary)).await?;
            }
        }
    }
    Ok(())
}
