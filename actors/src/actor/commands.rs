//! An operator's command is one more fenced write, which settles its race with the job's actor.

use futures_util::future::join_all;

use super::amend;
use super::aside::{self, Unreadable};
use super::context::{Context, persist};
use super::lanes::Lanes;
use super::provider;
use crate::clock::is_ahead;
use crate::format::Format;
use crate::frozen::Unthawed;
use crate::job::{Command, Job, JobId, Sender, State};
use crate::lane::LaneId;
use crate::store::{Filter, Note, RESTORED, Row, StoreError, Written};
use crate::time::Timestamp;

const PAGE: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("there is no job {0}; `rienda jobs` lists them")]
    NoSuchJob(JobId),
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Reaches a lane's halt: through the provider's actor, or in the store when there are no actors.
pub trait Redrive: Sync {
    /// Has a halted lane probed at once, since its dead jobs are coming back.
    fn redrive(&self, lane: LaneId) -> impl Future<Output = ()> + Send;
}

impl Redrive for Lanes {
    async fn redrive(&self, lane: LaneId) {
        self.ask(lane.provider(), |reply| provider::Message::Redrive(lane.clone(), reply)).await;
    }
}

/// A cancel goes on down to the children at once, so that none begins an effect while its parent waits for an actor.
pub async fn write(
    context: &Context,
    lanes: &impl Redrive,
    id: &JobId,
    command: &Command,
    by: Option<&Sender>,
) -> Result<(), CommandError> {
    let mut children = write_one(context, lanes, id, command, by).await?;
    while let Some(child) = children.pop().filter(|_| matches!(command, Command::Cancel)) {
        match write_one(context, lanes, &child, command, by).await {
            Ok(more) => children.extend(more),
            // Its parent's actor tries again.
            Err(error) => tracing::debug!(job = %child, %error, "a child was not cancelled"),
        }
        context.changed(&child);
    }
    Ok(())
}

/// Returns the children that the job waits for.
async fn write_one(
    context: &Context,
    lanes: &impl Redrive,
    id: &JobId,
    command: &Command,
    by: Option<&Sender>,
) -> Result<Vec<JobId>, CommandError> {
    loop {
        let stored = context.store.load(id).await?.ok_or_else(|| CommandError::NoSuchJob(id.clone()))?;
        let (row, definition) = (stored.row.clone(), context.definition(&stored.row.definition).await?);
        let is_newer = row.format > Format::NEWEST || matches!(definition, Err(Unthawed::Newer(_)));
        if is_newer && !row.summary.detail.is_set_aside {
            return Err(CommandError::Refused(format!(
                "a newer Rienda wrote job {id}; use a host that has been upgraded"
            )));
        }
        let is_for_others =
            context.peers.is_some() && definition.as_ref().is_ok_and(|it| context.settings().unusable(it).is_some());
        let job = match definition {
            _ if row.format > Format::NEWEST => Err(Unreadable::newer(&row)),
            Ok(definition) => Job::load(stored, definition).map_err(Unreadable::from),
            Err(unthawed) => Err(unthawed.into()),
        };
        let mut job = match job {
            Ok(job)
                if !(row.summary.detail.is_set_aside
                    && matches!(command, Command::Release { .. } | Command::Discard)) =>
            {
                job
            }
            job => match settle_unread(context, row, job.err(), command).await? {
                Written::Committed => return Ok(Vec::new()),
                _ => continue,
            },
        };
        let (settings, now) = (context.settings(), context.now());
        // A call that a crash cut off is in doubt already, though no actor has yet taken the job up to say so.
        if job.row.summary.state == State::Queued
            && matches!(command, Command::Ran { .. } | Command::NotRun { .. } | Command::Fail { .. })
        {
            job.recover(|_| false, now);
        }
        let obeyed = match by {
            Some(by) => job.obey_sender(command, by, &settings, now),
            None => job.obey(command, &settings, now),
        };
        obeyed.map_err(CommandError::Refused)?;
        if job.unsaved().is_empty() {
            return Ok(job.working_children());
        }
        // A cancel or a hold must work on any host.
        let is_for_others = is_for_others && !matches!(command, Command::Cancel | Command::HoldAsRestored);
        let place = amend::place(&mut job, is_for_others, &settings, now);
        if let (Command::Retry { .. }, Some((queue, _))) = (command, place.queue()) {
            for lane in queue.lanes() {
                lanes.redrive(lane).await;
            }
        }
        let write = amend::write(&job, &place, &settings, now);
        let summary = write.summary.clone();
        if context.store.write(write).await? == Written::Committed {
            amend::publish(context, &mut job, summary);
            return Ok(job.working_children());
        }
    }
}

/// For a job that is set aside, or that `still` cannot be read. Nothing here rests on its journal.
async fn settle_unread(
    context: &Context,
    row: Row,
    still: Option<Unreadable>,
    command: &Command,
) -> Result<Written, CommandError> {
    let may_discard = matches!(row.summary.state, State::Queued | State::Held | State::Dead);
    let (write, entries) = match (command, still) {
        (Command::Discard, why) if may_discard => {
            let (write, entry) = why.unwrap_or(Unreadable("it could not be read".into())).discard(&row, context.now());
            (write, vec![entry])
        }
        (_, Some(why)) => return Err(CommandError::Refused(format!("job {}: {}", row.id, why.with_remedy(&row)))),
        (_, None) => (aside::take_up(&row), Vec::new()),
    };
    let summary = write.summary.clone();
    let written = context.store.write(write).await?;
    if written == Written::Committed {
        context.publish(&Row { summary, ..row }, entries);
    }
    Ok(written)
}

/// If the store is a backup that was put back, holds the jobs that were unfinished in it: they may
/// have run since. Nothing is dispatched until this returns.
pub async fn hold_restored(context: &Context, lanes: &impl Redrive) {
    let note = persist(|| context.store.note(RESTORED)).await;
    let Some(taken_at) = note.as_ref().and_then(|note| note.parse::<Timestamp>().ok()) else { return };
    tracing::warn!(%taken_at, "this database is a backup; its unfinished jobs are held until `rienda release`");
    let hold = async |id: &JobId| match write(context, lanes, id, &Command::HoldAsRestored, None).await {
        Err(CommandError::Store(error)) => Err(error),
        Err(error) => {
            tracing::error!(job = %id, %error, "a restored job cannot be held");
            Ok(())
        }
        Ok(()) => Ok(()),
    };
    for state in [State::Running, State::Held, State::Queued] {
        let (filter, mut after) = (Filter { state: Some(state), ..Filter::default() }, 0);
        while let page @ [.., last] = &*persist(|| context.store.list(&filter, after, PAGE)).await {
            after = last.cursor;
            let is_old = |created_at| created_at <= taken_at || is_ahead(created_at, context.now());
            let old = page.iter().filter(|job| is_old(job.row.created_at));
            join_all(old.map(|job| persist(|| hold(&job.row.id)))).await;
        }
    }
    let cleared = Note { name: RESTORED.into(), was: note, value: String::new(), alerts: Vec::new() };
    persist(|| context.store.swap_note(cleared.clone())).await;
}
