//! Streams the results of a job or a batch in input order, and ends when waiting longer is no use.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body as ResponseBody;
use axum::extract::State;
use rienda_actors::Engine;
use rienda_actors::event::Event;
use rienda_actors::fault::Reason;
use rienda_actors::job::{self, Entry, JobId, Queue, Record};
use rienda_actors::lane::{LaneId, Remedy, Stall};
use rienda_actors::store::{Group, Listed};
use rienda_actors::time::Period;
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, timeout_at};

use super::extract::Body;
use super::view::{Follow, Frame};
use super::{ApiError, Shared};
use crate::desk::Desk;
use crate::desk::view::Job;

/// Between counts of a batch, and between looks at a job that has gone quiet.
const TICK: Duration = Duration::from_millis(250);
const MAX_WAIT: Period = Period::secs(600);
const LARGEST_PAGE: usize = 1000;

/// Returns when the job may have finished or been held, and at the latest after a second or at `deadline`.
pub async fn until_rest(events: &mut Receiver<Arc<Event>>, id: &JobId, deadline: Instant) {
    let deadline = deadline.min(Instant::now() + Duration::from_secs(1));
    while let Ok(Ok(event)) = timeout_at(deadline, events.recv()).await {
        if event.job == *id && matches!(event.entry.record, Record::Finished { .. } | Record::Held(_)) {
            break;
        }
    }
    *events = events.resubscribe();
}

pub async fn stream(State(host): Shared, Body(follow): Body<Follow>) -> Result<ResponseBody, ApiError> {
    if let Group::Job(id) = &follow.group {
        host.desk.job(id).await?;
    }
    let follower = Follower {
        events: host.engine.events(),
        engine: host.engine.clone(),
        desk: host.desk.clone(),
        follow,
        page: 1,
        next_look: Instant::now(),
        waits_since: None,
        stuck: None,
    };
    // An error breaks the stream off before its last line, and the client asks again.
    let lines = futures_util::stream::try_unfold(Some(follower), async |follower| {
        let Some(mut follower) = follower else { return Ok(None) };
        let frames = follower.next().await.map_err(|error| std::io::Error::other(error.1.message))?;
        let goes_on = !matches!(frames.last(), Some(Frame::End { .. }));
        let lines: String = frames.iter().map(|frame| rienda_actors::json::encode(frame) + "\n").collect();
        std::io::Result::Ok(Some((lines, goes_on.then_some(follower))))
    });
    Ok(ResponseBody::from_stream(lines))
}

struct Follower {
    engine: Engine,
    desk: Desk,
    events: Receiver<Arc<Event>>,
    follow: Follow,
    /// How many jobs one read asks for. It follows how many finish between two reads, so that few are read in vain.
    page: usize,
    next_look: Instant,
    /// Since when every unfinished job has been asleep, waiting for a signal or stuck.
    waits_since: Option<Instant>,
    /// Once set, the remaining jobs are sent as they are.
    stuck: Option<Stuck>,
}

#[derive(Default)]
struct Stuck {
    reasons: Vec<String>,
    remedies: BTreeSet<Remedy>,
    /// Whether one of the waits is a sleep, or is for a signal or a vendor's batch.
    ends_by_itself: bool,
}

impl Stuck {
    fn because(&mut self, reason: String) {
        self.reasons.push(reason);
        self.remedies.insert(Remedy::Other);
    }

    fn behind(&mut self, stalls: Vec<Stall>) {
        self.remedies.extend(stalls.iter().map(|stall| stall.remedy));
        self.reasons.extend(stalls.into_iter().map(|stall| stall.message));
    }
}

impl Follower {
    async fn next(&mut self) -> Result<Vec<Frame>, ApiError> {
        loop {
            let mut jobs = self.engine.store().list(&self.follow.group.filter(), self.follow.after, self.page).await?;
            if jobs.is_empty() {
                let Stuck { reasons, remedies, .. } = self.stuck.take().unwrap_or_default();
                return Ok(vec![Frame::End { stuck: reasons, remedies }]);
            }
            let is_ready = |job: &&Listed| self.stuck.is_some() || job.row.summary.state.is_finished();
            let waiting = jobs.split_off(jobs.iter().take_while(is_ready).count());
            self.waits_since.take_if(|_| !jobs.is_empty());
            self.page = (jobs.len() * 2).clamp(1, LARGEST_PAGE);
            self.follow.after = jobs.last().map_or(self.follow.after, |job| job.cursor);

            let mut frames = Vec::new();
            if !jobs.is_empty() {
                let viewer = self.desk.viewer().await;
                frames.extend(
                    jobs.into_iter()
                        .map(|job| Frame::Job { cursor: job.cursor, job: Box::new(viewer.job(job.row, &job.input)) }),
                );
            }
            if !waiting.is_empty() && Instant::now() >= self.next_look {
                frames.extend(self.look().await?);
            }
            match waiting.first() {
                Some(first) if frames.is_empty() && self.stuck.is_none() => {
                    until_rest(&mut self.events, &first.row.id, self.next_look).await
                }
                _ if frames.is_empty() => {}
                _ => return Ok(frames),
            }
        }
    }

    async fn look(&mut self) -> Result<Vec<Frame>, ApiError> {
        let began = Instant::now();
        let counts = match &self.follow.group {
            Group::Batch(name) => Some(self.engine.store().counts(Some(name)).await?),
            Group::Job(_) => None,
        };
        if counts.as_ref().is_none_or(|counts| counts[&job::State::Running] == 0) {
            // A hosted daemon runs only invited jobs, and these may be from an earlier daemon, or behind a job that is.
            self.engine.invite(&self.follow.group).await?;
            let (found, max_wait) = (self.why_stuck().await?, self.follow.max_wait.unwrap_or(MAX_WAIT));
            self.waits_since = found.as_ref().and(self.waits_since.or(Some(began)));
            let is_up = self.waits_since.is_some_and(|since| since.elapsed() >= max_wait.0);
            self.stuck = found.filter(|stuck| is_up || !stuck.ends_by_itself);
        }
        // Counting a large batch takes a while, and must stay a small part of the daemon's work.
        self.next_look = Instant::now() + TICK.max(began.elapsed() * 30);
        let spent = match &self.follow.group {
            Group::Batch(name) if self.follow.with_spent => self.desk.spent_on(name).await?,
            _ => None,
        };
        Ok(spent.map(Frame::Spent).into_iter().chain(counts.map(Frame::Progress)).collect())
    }

    /// What the unfinished jobs wait for, if all of it needs a person or a long time.
    async fn why_stuck(&self) -> Result<Option<Stuck>, ApiError> {
        let waits = self.engine.store().waits(&self.follow.group).await?;
        let (viewer, now, mut stuck) = (self.desk.viewer().await, self.engine.now(), Stuck::default());
        let hopeless = |queue: &Queue| {
            let stalls = viewer.gates.stalls(queue, &viewer.settings);
            let is_hopeless = stalls.iter().all(|stall| stall.hopeless_from.is_some_and(|from| from <= now));
            (is_hopeless && !stalls.is_empty()).then_some(stalls)
        };
        for wait in waits {
            let id = &wait.example;
            match (wait.state, &wait.queue) {
                _ if wait.is_circular => {
                    stuck.because(format!("job {id} waits for a key whose call is in doubt; see `rienda show {id}`"))
                }
                (job::State::Queued, Some(queue)) => {
                    let Some(stalls) = hopeless(queue) else { return Ok(None) };
                    stuck.behind(stalls);
                }
                (job::State::Queued, None) if wait.reason == Some(Reason::VendorBatch) => {
                    let job = self.desk.job_with_journal(id).await?;
                    match unshipped(&job).and_then(|model| hopeless(&Queue::only(model))) {
                        Some(stalls) => stuck.behind(stalls),
                        // The user asked for the batch tier's long wait, so only an explicit `--max-wait` cuts it
                        // short.
                        None if self.follow.max_wait.is_none() => return Ok(None),
                        None => {
                            stuck.ends_by_itself = true;
                            stuck.because(format!("job {id}: {}. --max-wait is up", job.message.unwrap_or_default()));
                        }
                    }
                }
                // The job's children have their own entries in `waits`.
                (job::State::Queued, None) if wait.reason == Some(Reason::Child) => {}
                (job::State::Queued, None) if matches!(wait.reason, Some(Reason::Sleep | Reason::Signal)) => {
                    stuck.ends_by_itself = true;
                    let message = self.desk.job(id).await?.message.unwrap_or_default();
                    let how = if wait.reason == Some(Reason::Signal) { "; `rienda signal NAME` sends one" } else { "" };
                    stuck.because(format!("job {id}: {message}, and --max-wait is up{how}"));
                }
                (job::State::Queued | job::State::Running, _) => return Ok(None),
                (job::State::Held, _) => {
                    stuck
                        .because(format!("job {id} is held: {}", self.desk.job(id).await?.message.unwrap_or_default()));
                }
                _ => stuck.because(format!(
                    "job {id} has a key that is needed, and its call is in doubt; see `rienda show {id}`"
                )),
            }
        }
        stuck.reasons.dedup();
        Ok((!stuck.reasons.is_empty()).then_some(stuck))
    }
}

/// The model for whose next batch the job's latest request waits.
fn unshipped(job: &Job) -> Option<&LaneId> {
    match job.journal.as_deref()? {
        [.., Entry { record: Record::Asked { model, .. }, .. }, Entry { record: Record::Batched { .. }, .. }] => {
            Some(model)
        }
        _ => None,
    }
}
