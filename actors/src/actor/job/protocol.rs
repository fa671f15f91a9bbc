//! The one effect protocol: permit, intent, send, outcome.

use std::time::Duration;

use futures_util::FutureExt;
use rand::RngExt;
use tokio::time::{Instant, timeout};

use super::activity::{Progress, Stage};
use super::commit::Saved;
use super::driver::{Driven, Driver, Flow};
use super::send::{Sent, send};
use crate::actor::lanes::Permit;
use crate::budget::charge;
use crate::fault::Fault;
use crate::job::{Action, Attempt, Queue, Record, Role, StepId, WaitOn, Work};
use crate::lane::{Denial, LaneId, Party, Request, Size};
use crate::store::KeyOwner;
use crate::time::between;
use crate::world::Observed;

/// How long an outcome waits for the next permit, to share a commit with the next intent.
const COMMIT_LINGER: Duration = Duration::from_millis(2);
/// An older permit is not used. Those held through a store outage would otherwise all be spent in the same instant.
const PERMIT_LIFE: Duration = Duration::from_secs(1);
/// When a reservation expires. Even a crash settles it, so this matters only for a job that never runs again.
const EXPECTED_BACK: Duration = crate::time::HOUR;

impl Driver {
    pub fn on_progress(&mut self, step: StepId, number: u64, progress: Progress) -> Driven {
        let Some(activity) = self.activities.get_mut(&step).filter(|it| it.number == number) else { return Ok(()) };
        match progress {
            Progress::InLine => activity.stage = Stage::Asking { lingers: false },
            Progress::Answered(lane, answer) => activity.stage = Stage::Answered(lane, answer),
            Progress::Sent(sent) => {
                if let Some(Stage::Sending { attempt, .. }) = self.activities.remove(&step).map(|it| it.stage) {
                    self.settle(*attempt, sent);
                }
            }
            Progress::TimeUp => drop(self.activities.remove(&step)),
            Progress::Panicked(message) => return Err(Flow::Crash(message)),
        }
        Ok(())
    }

    /// Takes a request one stage further. Returns what it waits for, if it was turned away.
    pub(super) async fn pursue(&mut self, step: StepId, work: Work) -> Driven<Option<WaitOn>> {
        match self.activities.get(&step).map(|activity| &activity.stage) {
            Some(Stage::Asking { .. } | Stage::Sending { .. }) => return Ok(None),
            // With a request in flight the job cannot be parked, so it asks a lane that was merely busy again.
            Some(Stage::TurnedAway(WaitOn::Lane(_, None))) if self.is_sending() => {}
            Some(Stage::TurnedAway(on)) => return Ok(Some(on.clone())),
            Some(Stage::Answered(..)) | None => {}
        }
        let on = match self.activities.remove(&step).map(|activity| activity.stage) {
            Some(Stage::Answered(lane, answer)) if work.lanes.contains(&lane) => match answer {
                Ok(permit) => self.intend(&step, work, lane, permit).await?,
                Err(denial) => self.on_denial(&step, &work, lane, denial)?,
            },
            _ if work.is_batched() => Box::pin(self.enlist(&step, work)).await?,
            // Only the supervisor knows whether the lanes that a program will need are stalled.
            _ if work.starts_program() && !self.is_invited(&work) => WaitOn::Lane(work.queue(), None),
            _ => {
                self.ask_permit(step, work);
                return Ok(None);
            }
        };
        self.begin(step, Stage::TurnedAway(on));
        Err(Flow::Replan)
    }

    fn is_sending(&self) -> bool {
        self.activities.values().any(|activity| activity.is_sending())
    }

    /// Whether the supervisor started the job for this very work.
    fn is_invited(&self, work: &Work) -> bool {
        self.invited_from.as_ref().is_some_and(|queue| queue.is_suspects() || *queue == work.queue())
    }

    fn ask_permit(&mut self, step: StepId, work: Work) {
        let size = match &work.action {
            Action::Ask { conversation, .. } => {
                Size { bytes: conversation.size(), max_tokens: conversation.max_tokens }
            }
            Action::Call { .. } => Size::default(),
        };
        // Sending a job back to the queue that it was just called from would go round in circles.
        let invited = self.is_invited(&work) || self.is_sending();
        let (row, is_ask) = (&self.job.row, matches!(work.action, Action::Ask { .. }));
        let party = Party::of(row.client.as_deref(), row.working_batch());
        let request = Request { size, priority: row.priority, party, progress: self.job.progress(), invited };
        let client =
            row.client.as_deref().filter(|_| is_ask).and_then(|it| self.env.context.settings().client_lane(Some(it)));
        let (lanes, route) = (self.env.lanes.clone(), self.route(&step, work));
        let activity = self.begin(step, Stage::Asking { lingers: true });
        let report = activity.reporter();
        activity.spawn(async move {
            let mut asking = std::pin::pin!(lanes.permit(client, &route, request));
            let (lane, answer) = match timeout(COMMIT_LINGER, &mut asking).await {
                Ok(answered) => answered,
                Err(_) => {
                    report(Progress::InLine);
                    asking.await
                }
            };
            Progress::Answered(lane, answer)
        });
    }

    /// The lanes to try, in order. Of equal lanes, the one the job was started for is first, or else a random one.
    fn route(&self, step: &StepId, work: Work) -> Vec<LaneId> {
        let (equals, mut route) = (work.equals(), work.lanes);
        if equals > 1 {
            let seated = route[..equals].iter().position(|lane| Some(lane) == self.seat.as_ref());
            route[..equals].rotate_left(seated.unwrap_or_else(|| self.env.context.rng().random_range(0..equals)));
        }
        // If all are barred, the plan has changed since. Keep them: the store will refuse the draw again.
        if route.iter().any(|lane| !self.is_barred(step, lane)) {
            route.retain(|lane| !self.is_barred(step, lane));
        }
        route
    }

    fn on_denial(&mut self, step: &StepId, work: &Work, lane: LaneId, denial: Denial) -> Driven<WaitOn> {
        let stall = match denial {
            Denial::Busy => None,
            Denial::Stalled(stall) => {
                // A hook does not keep its job waiting for a lane.
                self.job.hook_backlog = self.job.hook_backlog.max((step.role() == Role::Hook).then_some(true));
                Some(stall.reason)
            }
            Denial::NeverFits(fault) => return Err(self.fail_unsent(step, work, lane, fault)),
        };
        // Leave barred lanes out of the queue, or their room would restart the job at once, for nothing.
        let open: Vec<_> = work.lanes.iter().filter(|lane| !self.is_barred(step, lane)).cloned().collect();
        self.barred.retain(|(own, _)| own != step);
        let is_narrowed = stall.is_some() && (1..work.lanes.len()).contains(&open.len());
        Ok(WaitOn::Lane(if is_narrowed { Queue::of(&open) } else { work.queue() }, stall))
    }

    /// For a model request that can never be sent.
    pub(super) fn fail_unsent(&mut self, step: &StepId, work: &Work, lane: LaneId, fault: Fault) -> Flow {
        self.job.record(work.intent(step.clone(), &lane, None), self.env.context.now());
        self.settle(self.attempt(step, work, lane, false), Sent::Asked(Err(fault), None));
        Flow::Replan
    }

    /// Makes the intent durable, and only then sends. `Ok` means the step must wait, for a key or for money.
    async fn intend(&mut self, step: &StepId, work: Work, lane: LaneId, permit: Permit) -> Driven<WaitOn> {
        let (granted, term) = (Instant::now(), self.env.context.term());
        let mut quote = None;
        if self.env.context.settings().counts_money() {
            quote = match Box::pin(self.quote(step, &work, &lane)).await? {
                Ok(quote) => quote,
                Err(on) => return Ok(on),
            };
        }
        // A refused draw may send the job to another lane, so then it keeps its place until it has drawn.
        if quote.is_none() || work.lanes.len() == 1 {
            self.make_room(false);
        }
        // A write that loses its key is refused whole, so it must hold nothing but the intent.
        if self.job.has_key(step) {
            self.flush().await?;
        }
        let context = &self.env.context;
        let draw = quote.as_ref().map(|quote| quote.draw(context, self.job.hold(step), EXPECTED_BACK));
        self.job.record(work.intent(step.clone(), &lane, draw.as_ref().map(|draw| draw.amount)), context.now());
        match self.save_intent(quote.as_ref().zip(draw)).await? {
            Saved::Yes | Saved::Stale { landed: true } => {
                self.make_room(false);
                self.barred.retain(|(own, _)| own != step);
                // Never withdraw twice in a row, or a disk that is always slow would let nothing through.
                self.has_withdrawn = granted.elapsed() > PERMIT_LIFE && !self.has_withdrawn;
                // Across a gap in this host's lease, another host may have taken the job.
                if self.has_withdrawn || term.is_none() || term != self.env.context.term() {
                    self.job.record(Record::Withdrawn { step: step.clone() }, self.env.context.now());
                } else {
                    self.send(step, work, lane, permit);
                }
            }
            Saved::Stale { landed: false } => {}
            Saved::Short => {
                drop(permit);
                return Box::pin(self.on_short(step, &work, &quote.ok_or(Flow::Replan)?)).await;
            }
            Saved::KeyTaken(owner) => {
                drop(permit);
                return self.yield_key(step, owner).await;
            }
        }
        Err(Flow::Replan)
    }

    /// Takes back the intent that lost its key. `Ok` means the step must wait for the key's owner.
    pub(super) async fn yield_key(&mut self, step: &StepId, owner: KeyOwner) -> Driven<WaitOn> {
        let version = self.job.row.version;
        self.reload().await?;
        let waits = self.job.row.version == version && self.job.meet_key_owner(step, owner, self.env.context.now());
        if waits { Ok(WaitOn::Key(step.clone())) } else { Err(Flow::Replan) }
    }

    fn attempt(&self, step: &StepId, work: &Work, lane: LaneId, probe: bool) -> Attempt {
        let retry = work.retry.over(self.env.context.settings().model_retry(&lane));
        let (is_fallback, sent_at) = (work.is_fallback(&lane), self.env.context.now());
        let waited = between(work.ready_since, sent_at);
        Attempt { step: step.clone(), lane, retry, probe, is_fallback, waited, sent_at }
    }

    fn send(&mut self, step: &StepId, mut work: Work, lane: LaneId, permit: Permit) {
        let attempt = Box::new(self.attempt(step, &work, lane.clone(), permit.grant.probe));
        let number = self.begin(step.clone(), Stage::Sending { attempt, droppable: work.is_droppable() }).number;
        if let (true, Action::Call { call, .. }) = (work.starts_program(), &mut work.action) {
            call.link = Some(self.start_program(number));
        }
        let (context, is_ask) = (&self.env.context, matches!(work.action, Action::Ask { .. }));
        let draft = is_ask.then(|| context.drafts.begin(self.job.row.id.clone(), self.job.asked()));
        let sending = send(context.setup.borrow().clone(), lane, work.action, permit, draft).map(Progress::Sent);
        self.activities.entry(step.clone()).and_modify(|activity| activity.spawn(sending));
    }

    fn settle(&mut self, mut attempt: Attempt, mut sent: Sent) {
        let context = &self.env.context;
        if let Sent::Asked(answer, usage) = &mut sent {
            let reserved = self.job.reserved_for(&attempt.step);
            *usage = charge(context.settings().price(&attempt.lane), reserved, *usage, answer.as_ref().err());
        }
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
        attempt.probe |= self.program.as_ref().is_some_and(|it| it.met_stall) && attempt.step == StepId::run();
        let failed_program = self.program.as_mut().filter(|_| attempt.step == StepId::run() && sent.fault().is_some());
        let unpaid = failed_program.and_then(|program| program.unpaid.take());
        match sent {
            Sent::Asked(answer, usage) => {
                self.job.settle_ask(&attempt, answer, usage, context.now(), &mut *context.rng())
            }
            Sent::Called(outcome) => self.job.settle_call(&attempt, outcome, context.now(), &mut *context.rng()),
        }
        unpaid.into_iter().for_each(|unpaid| self.hold_back_program(unpaid));
        self.make_room(true);
    }
}
