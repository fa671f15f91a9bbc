//! What a shipper reads of jobs, and writes to them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::Shipper;
use crate::actor::amend;
use crate::actor::aside::{self, Unreadable};
use crate::actor::context::persist;
use crate::budget::charge;
use crate::conversation::{Conversation, Usage};
use crate::fault::{Class, Fault};
use crate::job::{Action, Attempt, Job, JobId, Need, Record, State, StepId, Work};
use crate::json;
use crate::price::Tier;
use crate::store::{Waiter, Written};
use crate::time::between;
use crate::vendor::{Berth, Reading};
use crate::world::Observed;

/// How many jobs are in memory at once, and share a commit.
pub const PAGE: usize = 32;

/// What becomes of a job's request.
#[derive(Clone)]
pub enum Fate {
    Joins(String),
    /// The request is asked anew, and has cost nothing.
    Unsent,
    /// The vendor had the request and did not run it. It too is asked anew, at no cost.
    NotRun,
    /// It is asked anew, and counts at its worst case.
    Unknown,
    /// It failed before it could cost anything.
    Refused(Fault),
    /// It was paid for, and its answer is not to be had.
    Lost(Fault),
    Read(Box<Reading>),
}

/// A request as its job would send it.
pub struct Request {
    pub turn: StepId,
    pub conversation: Arc<Conversation>,
    work: Work,
}

/// At most 50 letters, digits and `-`. The batch's mark keeps a line from being taken for an earlier attempt's.
pub fn line_id(mark: &str, job: &JobId, turn: &str) -> String {
    format!("{mark}-{job}-{:.8}", json::hash(turn))
}

/// `None` unless the line is of the batch with this mark.
pub fn job_of(mark: &str, line_id: &str) -> Option<JobId> {
    Some(line_id.strip_prefix(mark)?.split('-').nth(1)?.to_owned().into())
}

pub fn by_job<T>(lines: impl IntoIterator<Item = (JobId, T)>) -> BTreeMap<JobId, Vec<T>> {
    let mut jobs = BTreeMap::<_, Vec<_>>::new();
    lines.into_iter().for_each(|(job, line)| jobs.entry(job).or_default().push(line));
    jobs
}

impl Shipper {
    pub(super) async fn waiters(&self, berth: &Berth, after: i64, limit: usize) -> Vec<Waiter> {
        // A guest pays for no other job, though it collects what has been paid for.
        let (topic, guest) = (berth.topic(), self.context.guest.as_deref().filter(|_| berth.mark.is_none()));
        persist(|| self.context.store.waiters(&topic, guest, after, limit)).await
    }

    /// Gives this fate to every request that is still at the berth.
    pub(super) async fn empty(&self, berth: &Berth, fate: &Fate) {
        let mut after = 0;
        while let page @ [.., last] = &*self.waiters(berth, after, PAGE).await {
            after = last.cursor;
            let jobs = by_job(page.iter().map(|it| (it.job.clone(), (StepId::from(&*it.name), fate.clone()))));
            let settling = jobs.iter().map(|(job, fates)| async move {
                let needs_requests = matches!(fate, Fate::NotRun | Fate::Refused(_) | Fate::Lost(_));
                let requests = if needs_requests { self.requests(job, berth).await } else { Vec::new() };
                self.settle(job, berth, fates, &requests).await;
            });
            join_all(settling).await;
        }
    }

    /// `None` for a job that has ended or cannot be read. An unreadable one is queued, for an actor to set aside.
    async fn load(&self, id: &JobId) -> Option<Job> {
        let context = &self.context;
        let stored = persist(|| context.store.load(id)).await.filter(|job| !job.row.summary.state.is_finished())?;
        let (row, definition) = (stored.row.clone(), persist(|| context.definition(&stored.row.definition)).await);
        let job = Unreadable::check(&stored).ok().and(definition.ok()).and_then(|it| Job::load(stored, it).ok());
        if job.is_none() && row.summary.state == State::Queued && row.summary.queue.is_none() {
            persist(|| context.store.write(aside::take_up(&row))).await;
            context.changed(id);
        }
        job.filter(|job| !job.row.summary.detail.is_set_aside)
    }

    /// The job's requests at this berth, but for any that it is about to give up.
    pub(super) async fn requests(&self, id: &JobId, berth: &Berth) -> Vec<Request> {
        let Some(job) = self.load(id).await else { return Vec::new() };
        let (turns, mut job, mut requests) = (job.lines_at(berth), job.with_lines_unasked(), BTreeMap::new());
        let mut plans_again = !turns.is_empty();
        while std::mem::take(&mut plans_again) {
            for (step, need) in job.poll(&self.context.settings(), self.context.now()) {
                match need {
                    Need::Recall { prompt, attached, past } => {
                        let (past, journals) = self.context.recall(past).await;
                        plans_again |=
                            job.recall(step, (prompt, attached), &past, journals, self.context.now()).is_ok();
                    }
                    Need::Send(work) if turns.contains(&step) => drop(requests.insert(step, *work)),
                    _ => {}
                }
            }
        }
        let request = |(turn, work): (StepId, Work)| match &work.action {
            Action::Ask { conversation, .. } => Some(Request { turn, conversation: conversation.clone(), work }),
            Action::Call { .. } => None,
        };
        requests.into_iter().filter_map(request).collect()
    }

    /// Records the fates in a fenced write, like an operator's command. A request that has left the berth is skipped.
    pub(super) async fn settle(&self, id: &JobId, berth: &Berth, fates: &[(StepId, Fate)], requests: &[Request]) {
        let context = &self.context;
        while let Some(mut job) = self.load(id).await {
            let (settings, now, mut attempts) = (context.settings(), context.now(), Vec::new());
            for (turn, fate) in fates {
                if job.line(turn) == Some(berth) {
                    let request = requests.iter().find(|request| request.turn == *turn);
                    attempts.extend(self.record(&mut job, berth, turn, fate.clone(), request));
                }
            }
            if job.unsaved().is_empty() {
                break;
            }
            let is_for_others = settings.unusable(job.definition()).is_some();
            let place = amend::place(&mut job, is_for_others, &settings, now);
            let write = amend::write(&job, &place, &settings, now);
            let written = persist(|| context.store.write(write.clone())).await;
            // Announce even a stale write, since it may be the repeat of one that was committed.
            context.booked(&write.bookings, !write.alerts.is_empty());
            context.changed(id);
            if written == Written::Committed {
                amend::publish(context, &mut job, write.summary);
                return attempts.iter().for_each(|attempt| context.observe(&attempt.observed(&job)));
            }
        }
    }

    /// Returns the attempt, if this ends one.
    fn record(
        &self,
        job: &mut Job,
        berth: &Berth,
        turn: &StepId,
        fate: Fate,
        request: Option<&Request>,
    ) -> Option<Ended> {
        let (step, settings, now) = (turn.clone(), self.context.settings(), self.context.now());
        let reserved = job.reserved_for(turn);
        let record = |job: &mut Job, record| {
            job.record(record, now);
            None
        };
        let ((answer, usage), Request { work, .. }) = match (fate, request) {
            (Fate::Joins(mark), _) => return record(job, Record::Batched { step, batch: Some(mark) }),
            (Fate::Unsent, _) | (Fate::NotRun | Fate::Refused(_), None) => {
                return record(job, Record::Withdrawn { step });
            }
            (Fate::Unknown, _) | (Fate::Lost(_) | Fate::Read(_), None) => {
                return record(job, Record::Interrupted { step });
            }
            (Fate::NotRun, Some(request)) => {
                let fault = Fault::new(Class::Timeout, "the vendor's batch ended before this request had run");
                ((Err(Fault { is_remedied: true, ..fault }), None), request)
            }
            (Fate::Refused(fault), Some(request)) => ((Err(fault), None), request),
            (Fate::Lost(fault), Some(request)) => ((Err(fault), reserved.map(Usage::charged)), request),
            (Fate::Read(reading), Some(request)) => {
                let ((answer, usage), prices) = (*reading, settings.prices(berth.model.provider()));
                let usage = charge(
                    prices.at(berth.model.model(), Tier::Batch).as_deref(),
                    reserved,
                    usage,
                    answer.as_ref().err(),
                );
                ((answer, usage), request)
            }
        };
        let attempt = Attempt {
            step,
            lane: berth.model.clone(),
            retry: work.retry.over(settings.model_retry(&berth.model)),
            probe: false,
            is_fallback: work.is_fallback(&berth.model),
            waited: Duration::ZERO,
            sent_at: job.ready_since(),
        };
        let (number, fault) = (job.attempt_number(&attempt), answer.as_ref().err().cloned());
        job.settle_ask(&attempt, answer, usage, now, &mut *self.context.rng());
        Some(Ended { took: between(attempt.sent_at, now), attempt, number, fault, usage })
    }
}

struct Ended {
    attempt: Attempt,
    number: u32,
    took: Duration,
    fault: Option<Fault>,
    usage: Option<Usage>,
}

impl Ended {
    fn observed<'a>(&'a self, job: &'a Job) -> Observed<'a> {
        let Attempt { step, lane, is_fallback, waited, sent_at, .. } = &self.attempt;
        Observed {
            job: Some((&job.row, step)),
            lane,
            attempt: self.number,
            is_fallback: *is_fallback,
            waited: *waited,
            sent_at: *sent_at,
            took: self.took,
            fault: self.fault.as_ref(),
            usage: self.usage,
        }
    }
}
