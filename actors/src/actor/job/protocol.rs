//! The one effect protocol: permit, intent, send, outcome.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, timeout};

use super::driver::{Driver, Flow, Saved, Step};
use super::send::{Sent, send};
use super::strand::{Activity, Progress, Who};
use crate::actor::lanes::Permit;
use crate::job::{Action, Attempt, Place, Queue, Record, Work};
use crate::lane::{Denial, LaneId, Request, Size};
use crate::settings::Effect;
use crate::time::between;
use crate::world::Observed;

/// How long an outcome waits for the next permit, to share a commit with the next intent.
const COMMIT_LINGER: Duration = Duration::from_millis(2);
/// Permits that outwaited a store outage would otherwise all be spent in the same instant.
const PERMIT_LIFE: Duration = Duration::from_secs(1);
/// A running program cannot be parked, so its call looks again this often.
const LOOK_AGAIN: Duration = Duration::from_millis(500);

impl Driver {
    pub async fn on_progress(&mut self, number: u64, progress: Progress) -> Step {
        let Some((who, strand)) = self.strands.iter_mut().find(|(_, strand)| strand.number == number) else {
            return Ok(());
        };
        if let Progress::Waiting = progress {
            return self.flush().await.map(drop);
        }
        let (who, activity) = (who.clone(), std::mem::take(&mut strand.activity));
        self.rest(who.clone());
        match (progress, activity) {
            (Progress::Panicked(message), _) => return Err(Flow::Crash(message)),
            // The work was planned under another config, which may have had no key or approval for it.
            (_, Activity::Asking(_, settings)) if !Arc::ptr_eq(&settings, &self.env.context.settings()) => {}
            (Progress::Verdict(lane, Ok(permit)), Activity::Asking(work, _)) => {
                self.intend(who, work, lane, permit).await?
            }
            (Progress::Verdict(lane, Err(denial)), Activity::Asking(work, _)) => {
                self.on_denial(who, &work, lane, denial).await?
            }
            (Progress::Sent(sent), Activity::Sending { attempt, .. }) => self.settle(attempt, sent),
            _ => {}
        }
        Ok(())
    }

    /// Whether the supervisor started the job for this very work.
    pub(super) fn is_invited(&self, work: &Work) -> bool {
        self.invited_from.as_ref().is_some_and(|queue| queue.is_suspects() || *queue == Queue::of(&work.lanes))
    }

    pub(super) fn ask_permit(&mut self, who: Who, work: Box<Work>) {
        let size = match &work.action {
            Action::Ask { conversation, .. } => {
                Size { bytes: conversation.size(), max_tokens: conversation.max_tokens }
            }
            Action::Call { .. } => Size::default(),
        };
        // Sending a job back to the queue that it was just called from would go round in circles.
        let invited = who != Who::Main || self.is_invited(&work);
        let request = Request { size, priority: self.job.row.priority, progress: self.job.progress(), invited };
        let (lanes, route) = (self.env.lanes.clone(), work.lanes.clone());
        let strand = self.begin(who.clone(), Activity::Asking(work, self.env.context.settings()));
        let report = strand.reporter();
        strand.spawn(async move {
            let mut asking = std::pin::pin!(lanes.permit(&route, request));
            let (lane, verdict) = match timeout(COMMIT_LINGER, &mut asking).await {
                Ok(answer) => answer,
                Err(_) => {
                    report(Progress::Waiting);
                    asking.await
                }
            };
            Progress::Verdict(lane, verdict)
        });
        self.watch_deadline(&who);
    }

    async fn on_denial(&mut self, who: Who, work: &Work, lane: LaneId, denial: Denial) -> Step {
        let reason = match denial {
            Denial::Busy => None,
            Denial::Stalled(stall) => Some(stall.reason),
            Denial::NeverFits(fault) => {
                self.job.record(work.intent(&lane), self.env.context.now());
                self.settle(self.attempt(work, lane, false), Sent::Asked(Err(fault), None));
                return Ok(());
            }
        };
        self.wait(who, Place::Queued(Queue::of(&work.lanes), reason)).await
    }

    async fn wait(&mut self, who: Who, place: Place) -> Step {
        if who == Who::Main { self.park(place).await } else { self.sleep(who, LOOK_AGAIN).await }
    }

    /// Makes the intent durable, and only then sends.
    async fn intend(&mut self, who: Who, work: Box<Work>, lane: LaneId, permit: Permit) -> Step {
        let (granted, term) = (Instant::now(), self.env.context.term());
        self.make_room(false);
        // A write that loses its key is refused whole, so it must hold nothing but the intent.
        if self.job.has_key(&work.step) && !self.job.unsaved().is_empty() {
            let version = self.job.row.version;
            if !matches!(self.flush().await?, Saved::Yes) || self.job.row.version != version + 1 {
                return Ok(());
            }
        }
        self.job.record(work.intent(&lane), self.env.context.now());
        match self.save(Place::Running).await? {
            Saved::Yes => {
                // Never twice in a row, or a disk that is always slow would let nothing through.
                self.has_withdrawn = granted.elapsed() > PERMIT_LIFE && !self.has_withdrawn;
                // Across a gap in this host's lease, another host may have taken the job.
                if self.has_withdrawn || term.is_none() || term != self.env.context.term() {
                    self.job.record(Record::Withdrawn { step: work.step }, self.env.context.now());
                } else {
                    self.send(who, *work, lane, permit);
                }
            }
            Saved::No => {}
            Saved::KeyTaken(owner) => {
                drop(permit);
                let version = self.job.row.version;
                self.reload().await?;
                if self.job.row.version == version && self.job.meet_key_owner(&work.step, owner, self.env.context.now())
                {
                    self.wait(who, Place::Behind(work.step)).await?;
                }
            }
        }
        Ok(())
    }

    fn attempt(&self, work: &Work, lane: LaneId, probe: bool) -> Attempt {
        let retry = work.retry.over(self.env.context.settings().model_retry(&lane));
        let is_fallback = matches!(&work.action, Action::Ask { first_choice, .. } if *first_choice != lane);
        let sent_at = self.env.context.now();
        Attempt {
            step: work.step.clone(),
            lane,
            retry,
            probe,
            is_fallback,
            waited: between(work.ready_since, sent_at),
            sent_at,
        }
    }

    fn send(&mut self, who: Who, mut work: Work, lane: LaneId, permit: Permit) {
        let droppable = matches!(work.action, Action::Ask { .. } | Action::Call { effect: Effect::None, .. });
        let (attempt, setup) =
            (self.attempt(&work, lane.clone(), permit.grant.probe), self.env.context.setup.borrow().clone());
        let number = self.begin(who.clone(), Activity::Sending { attempt, droppable }).number;
        if let (true, Action::Call { call, .. }) = (work.starts_program(), &mut work.action) {
            call.link = Some(self.start_program(number));
        }
        let sending = send(setup, lane, work.action, permit).map(Progress::Sent);
        self.strands.entry(who.clone()).and_modify(|strand| strand.spawn(sending));
        if droppable {
            self.watch_deadline(&who);
        }
    }

    fn settle(&mut self, mut attempt: Attempt, sent: Sent) {
        let context = &self.env.context;
        context.observe(&Observed {
            job: Some((&self.job.row, &attempt.step)),
            lane: &attempt.lane,
            attempt: self.job.attempt_number(&attempt),
            is_fallback: attempt.is_fallback,
            waited: attempt.waited,
            sent_at: attempt.sent_at,
            took: between(attempt.sent_at, context.now()),
            fault: sent.fault(),
            usage: sent.usage(),
        });
        attempt.probe |= attempt.step == crate::job::RUN && self.program.as_ref().is_some_and(|it| it.met_stall);
        match sent {
            Sent::Asked(answer, usage) => {
                self.job.settle_ask(&attempt, answer, usage, context.now(), &mut *context.rng())
            }
            Sent::Called(outcome) => self.job.settle_call(&attempt, outcome, context.now(), &mut *context.rng()),
        }
        self.make_room(true);
    }

    fn watch_deadline(&mut self, who: &Who) {
        let now = self.env.context.now();
        if let (Some(deadline), Some(strand)) = (self.job.deadline().filter(|it| *it > now), self.strands.get_mut(who))
        {
            strand.time_up_in(between(now, deadline));
        }
    }
}
