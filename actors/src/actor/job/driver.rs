//! Gives each outstanding step of a job an activity, and parks the job when none has anything to do.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::FutureExt;
use ractor::ActorRef;
use tokio::sync::watch;

use super::activity::{Activity, Progress, Stage};
use super::program::Running;
use super::{JobActor, Message};
use crate::actor::aside::Unreadable;
use crate::actor::context::persist;
use crate::actor::dispatch::Invitation;
use crate::actor::{Alarm, Owned, supervisor, tell};
use crate::budget::Expense;
use crate::job::{Job, JobId, Need, Needs, Nudge, Place, Queue, StepId, WaitOn};
use crate::lane::{LaneId, SHORT_WAIT};
use crate::store::Stored;
use crate::time::{Timestamp, between};

/// How long a shutdown waits for a request that is safe to send again.
const LAST_CALL: Duration = Duration::from_secs(5);
/// The least that a step which was turned away waits, however much news there is.
const BREATHER: Duration = Duration::from_millis(100);
/// The supervisor hears of growth in steps of this many bytes, so a small job costs it no message.
const GROWTH: usize = 16 << 10;
/// How long a job stays in memory for its next child, per record of its journal. To park and load it for every
/// child would make the cost of a wide step grow with the square of its width.
const STAY_PER_RECORD: Duration = Duration::from_micros(200);
/// A job with no more records than this is parked at once.
const LONG_JOURNAL: usize = 200;

/// Why the driver breaks off what it was doing.
pub enum Flow {
    /// The job has changed, so the needs in hand are out of date.
    Replan,
    /// The job is parked, finished, or no longer this actor's.
    Leave,
    Crash(String),
    Unreadable(Unreadable),
}

pub type Driven<T = ()> = Result<T, Flow>;

pub struct Driver {
    pub(super) env: JobActor,
    pub(super) myself: ActorRef<Message>,
    pub(super) job: Job,
    pub(super) claim: i64,
    /// The queue that the job was started from, until `make_room` lets that queue's next job start.
    pub(super) invited_from: Option<Queue>,
    /// Which of that queue's equal lanes it was started for.
    pub(super) seat: Option<LaneId>,
    /// The providers whose budgets a step has just found used up, while it tries its others.
    pub(super) barred: Vec<(StepId, Expense)>,
    pub(super) activities: BTreeMap<StepId, Box<Activity>>,
    last_number: u64,
    pub(super) program: Option<Box<Running>>,
    /// For the first step that sleeps, or the job's deadline.
    pub(super) alarm: Alarm,
    /// Ticks when a lane, a key or money may have become free. The task waits for the next tick.
    news: (watch::Receiver<()>, Option<Owned>),
    /// Its last intent took so long to commit that it was taken back.
    pub(super) has_withdrawn: bool,
    pub(super) may_have_mail: bool,
    pub(super) nudged: BTreeSet<(JobId, Nudge)>,
    winding_down: bool,
    /// The bytes that it has gained since the supervisor last heard.
    growth: usize,
}

impl Driver {
    pub async fn load(
        env: JobActor,
        myself: ActorRef<Message>,
        stored: Stored,
        Invitation { queue, seat, .. }: Invitation,
        winding_down: bool,
    ) -> Driven<Self> {
        Unreadable::check(&stored).map_err(unreadable)?;
        let definition = persist(|| env.context.definition(&stored.row.definition)).await.map_err(unreadable)?;
        Ok(Self {
            claim: stored.row.claim,
            growth: 0,
            job: Job::load(stored, definition).map_err(unreadable)?,
            news: (env.context.news.subscribe(), None),
            env,
            myself,
            invited_from: Some(queue),
            seat,
            barred: Vec::new(),
            activities: BTreeMap::new(),
            last_number: 0,
            program: None,
            alarm: Alarm::default(),
            has_withdrawn: false,
            may_have_mail: true,
            nudged: BTreeSet::new(),
            winding_down,
        })
    }

    /// Follows the plan until every step must wait. It runs after every message.
    pub async fn drive(&mut self) -> Driven {
        loop {
            match self.follow_plan().await {
                Err(Flow::Replan) => {}
                other => return other,
            }
        }
    }

    async fn follow_plan(&mut self) -> Driven {
        self.read_mail().await?;
        let now = self.env.context.now();
        self.job.recover(|step| self.activities.get(step).is_some_and(|activity| activity.is_sending()), now);
        self.job.windows = self.env.context.windows.lock().of(&self.job.row.task, now);
        let needs = self.job.poll(&self.env.context.settings(), now);
        self.end_unneeded(&needs).await?;
        let mut waits = Vec::new();
        for (step, need) in needs {
            waits.extend(self.meet(step, need).await?);
        }
        self.rest(Place::Parked(waits)).await
    }

    async fn end_unneeded(&mut self, needs: &Needs) -> Driven {
        let needs: BTreeMap<_, _> = needs.iter().map(|(step, need)| (step, need)).collect();
        let is_needed = |step: &StepId, activity: &Activity| needs.get(step).is_some_and(|need| activity.serves(need));
        // The reason for stopping a program or a request must be durable before it is stopped.
        if self.activities.iter().any(|(step, activity)| activity.is_sending() && !is_needed(step, activity)) {
            self.flush().await?;
        }
        self.activities.retain(|step, activity| is_needed(step, activity));
        self.forget_ended_program();
        Ok(())
    }

    /// Returns what the step waits for, unless something is under way for it.
    async fn meet(&mut self, step: StepId, need: Need) -> Driven<Option<WaitOn>> {
        match need {
            Need::Outcome => Ok(None),
            Need::Reply(result) => self.reply(&step, result).await.map(|()| None),
            // A running program gets what it needs to finish.
            need if self.winding_down && self.program.is_none() => {
                self.activities.remove(&step);
                Ok(Some(need.into()))
            }
            Need::Send(_) | Need::Spawn(_) if let Some(on) = self.toll(&step).await => {
                self.activities.remove(&step);
                Ok(Some(on))
            }
            Need::Send(work) => self.pursue(step, *work).await,
            Need::Spawn(spawn) => self.spawn(step, *spawn).await,
            Need::Post(awaiting) => self.await_post(step, awaiting).await,
            Need::Backlog => self.look_for_couriers().await,
            Need::Recall { prompt, attached, past } => {
                let (past, journals) = self.env.context.recall(past).await;
                let before = self.job.recalled_bytes();
                self.job
                    .recall(step, (prompt, attached), &past, journals, self.env.context.now())
                    .map_err(unreadable)?;
                self.grow(self.job.recalled_bytes() - before);
                Err(Flow::Replan)
            }
            need @ (Need::Time(..) | Need::Person(_)) => Ok(Some(need.into())),
        }
    }

    /// Parks the job, or else sees to it that whatever it waits for will wake it.
    async fn rest(&mut self, place: Place) -> Driven {
        let now = self.env.context.now();
        let wake = place.wake().into_iter().chain(self.stays_until(&place).filter(|at| *at > now)).min();
        let is_busy = self.activities.values().any(|activity| !activity.is_turned_away());
        if !is_busy && (self.winding_down || wake.is_none_or(|at| between(now, at) > SHORT_WAIT)) {
            return self.park(&place).await;
        }
        if !self.activities.values().any(|activity| matches!(activity.stage, Stage::Asking { lingers: true })) {
            self.flush().await?;
        }
        if !is_busy {
            self.make_room(false);
        }
        if let Some(at) = wake.into_iter().chain(self.job.deadline().filter(|at| *at > now)).min() {
            let myself = self.myself.clone();
            self.alarm.set(at, self.env.context.now(), move || tell(&myself, Message::Alarm));
        }
        if self.news.1.is_none() && self.activities.values().any(|activity| activity.is_turned_away()) {
            let (mut news, myself) = (self.news.0.clone(), self.myself.clone());
            self.news.1 = Some(Owned::spawn(async move {
                tokio::time::sleep(BREATHER).await;
                news.changed().map(|_| tell(&myself, Message::News)).await;
            }));
        }
        Ok(())
    }

    fn stays_until(&self, place: &Place) -> Option<Timestamp> {
        let records =
            Some(self.job.records()).filter(|records| *records > LONG_JOURNAL && place.posts().next().is_some())?;
        Some(self.job.ready_since() + STAY_PER_RECORD.saturating_mul(records as u32).min(SHORT_WAIT))
    }

    pub fn on_news(&mut self) {
        self.news.0.mark_unchanged();
        self.news.1 = None;
        self.activities.retain(|_, activity| !activity.is_turned_away());
    }

    pub fn on_wind_down(&mut self) {
        self.winding_down = true;
        for activity in self.activities.values_mut() {
            if let Stage::Sending { droppable: true, .. } = activity.stage {
                activity.spawn(tokio::time::sleep(LAST_CALL).map(|()| Progress::TimeUp));
            }
        }
    }

    /// Starts a new activity for the step, which ends the one before.
    pub(super) fn begin(&mut self, step: StepId, stage: Stage) -> &mut Activity {
        self.last_number += 1;
        let activity = Box::new(Activity::new(step.clone(), self.last_number, stage, self.myself.clone()));
        self.activities.entry(step).insert_entry(activity).into_mut()
    }

    pub(super) fn grow(&mut self, bytes: usize) {
        self.growth += bytes;
        if self.growth >= GROWTH {
            let grew = supervisor::Message::Grew(self.myself.get_id(), std::mem::take(&mut self.growth));
            tell(&self.env.supervisor, grew);
        }
    }

    /// Lets the next job of its queue start. A suspect must first get past the step that it crashed at.
    pub(super) fn make_room(&mut self, has_settled: bool) {
        if self.invited_from.take_if(|queue| has_settled || !queue.is_suspects()).is_some() {
            tell(&self.env.supervisor, supervisor::Message::Admitted(self.myself.get_id()));
        }
    }
}

pub fn unreadable(why: impl Into<Unreadable>) -> Flow {
    Flow::Unreadable(why.into())
}
