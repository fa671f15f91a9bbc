//! Carries out what a job's plan asks for.

use std::future::Future;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use ractor::ActorRef;
use tokio::time::{Instant, sleep, timeout};

use super::send::{Sent, send};
use super::{JobActor, Message};
use crate::actor::context::persist;
use crate::actor::lanes::Permit;
use crate::actor::{Owned, supervisor, tell};
use crate::job::{Action, Attempt, Job, Next, Place, Queue, Record, State, Work};
use crate::lane::{Denial, LaneId, Request, SHORT_WAIT, Size};
use crate::settings::Effect;
use crate::store::{KeyOwner, Stored, Written};
use crate::time::between;
use crate::world::Observed;

/// How long an outcome waits for the next permit, to share a commit with the next intent.
const COMMIT_LINGER: Duration = Duration::from_millis(2);
/// Permits that outwaited a store outage would otherwise all be spent in the same instant.
const PERMIT_LIFE: Duration = Duration::from_secs(1);
/// How long a shutdown waits for a request that is safe to send again.
const LAST_CALL: Duration = Duration::from_secs(5);

/// Why the driver stops.
pub enum Flow {
    /// The job is parked, finished, or no longer this actor's.
    Leave,
    Crash(String),
}

type Step<T = ()> = Result<T, Flow>;

pub enum Progress {
    /// No permit came at once.
    Waiting,
    Verdict(LaneId, Result<Permit, Denial>),
    Sent(Sent),
    /// A sleep ended, or a request that can be dropped ran out of time.
    TimeUp,
    Panicked(String),
}

#[derive(Default)]
enum Activity {
    #[default]
    Idle,
    Sleeping,
    Asking(Box<Work>),
    /// The intent is durable and its permit went stale, so a new one is being fetched.
    Renewing(Box<Work>),
    /// `droppable` if giving up on it leaves no doubt.
    Sending {
        attempt: Attempt,
        droppable: bool,
    },
}

enum Saved {
    Yes,
    /// The job changed, and has been read again.
    No,
    KeyTaken(KeyOwner),
}

pub struct Driver {
    env: JobActor,
    myself: ActorRef<Message>,
    job: Job,
    claim: i64,
    /// The queue that it was started from, until it makes room there.
    invited_from: Option<Queue>,
    activity: Activity,
    tasks: Vec<Owned>,
    task_number: u64,
    winding_down: bool,
}

impl Driver {
    pub async fn load(
        env: JobActor,
        myself: ActorRef<Message>,
        stored: Stored,
        queue: Queue,
        winding_down: bool,
    ) -> Step<Self> {
        let definition = persist(|| env.context.definition(&stored.row.definition)).await.map_err(Flow::Crash)?;
        let (claim, job) = (stored.row.claim, Job::load(stored, definition).map_err(unreadable)?);
        let (invited_from, activity) = (Some(queue), Activity::Idle);
        Ok(Self { env, myself, job, claim, invited_from, activity, tasks: Vec::new(), task_number: 0, winding_down })
    }

    /// Drops whatever it was doing, and goes on until it must wait.
    pub async fn advance(&mut self) -> Step {
        self.begin(Activity::Idle);
        loop {
            let now = self.env.context.now();
            match self.job.advance(&self.env.context.settings(), now) {
                next if self.winding_down => self.park(Place::from(&next)).await?,
                Next::Perform(work) => {
                    self.ask_permit(&work, work.lanes.clone());
                    self.activity = Activity::Asking(work);
                    return Ok(());
                }
                Next::Recall { step, prompt, thread, exchanges } => {
                    let journals = persist(|| self.env.context.store.recall(&thread, exchanges)).await;
                    let history = crate::job::history(&journals, exchanges).map_err(unreadable)?;
                    self.job.record(Record::Recalled { step, prompt, history }, now);
                }
                Next::Sleep { until, .. } if between(now, until) <= SHORT_WAIT => {
                    if let Saved::Yes = self.flush().await? {
                        self.make_room(false);
                        self.begin(Activity::Sleeping);
                        self.time_up_in(between(self.env.context.now(), until));
                        return Ok(());
                    }
                }
                next => self.park(Place::from(&next)).await?,
            }
        }
    }

    pub async fn on_changed(&mut self) -> Step {
        self.reload().await?;
        match self.activity {
            Activity::Sending { droppable, .. } if !(droppable && self.job.is_cancel_asked()) => Ok(()),
            Activity::Renewing(_) => Ok(()),
            _ => self.advance().await,
        }
    }

    pub async fn on_wind_down(&mut self) -> Step {
        self.winding_down = true;
        match self.activity {
            Activity::Sending { droppable: true, .. } => self.time_up_in(LAST_CALL),
            Activity::Sending { .. } | Activity::Renewing(_) => {}
            _ => self.advance().await?,
        }
        Ok(())
    }

    pub async fn on_progress(&mut self, task_number: u64, progress: Progress) -> Step {
        if task_number != self.task_number {
            return Ok(());
        }
        match (progress, std::mem::take(&mut self.activity)) {
            (Progress::Panicked(message), _) => return Err(Flow::Crash(message)),
            (Progress::Waiting, activity) => {
                self.activity = activity;
                if let Saved::Yes = self.flush().await? {
                    return Ok(());
                }
            }
            (Progress::Verdict(lane, Ok(permit)), Activity::Asking(work)) => {
                return self.intend(work, lane, permit).await;
            }
            (Progress::Verdict(lane, Err(denial)), Activity::Asking(work)) => {
                self.on_denial(&work, lane, denial).await?
            }
            (Progress::Verdict(lane, Ok(permit)), Activity::Renewing(work)) => {
                self.send(*work, lane, permit);
                return Ok(());
            }
            (Progress::Verdict(_, Err(_)), Activity::Renewing(work)) => {
                self.job.record(Record::Withdrawn { step: work.step }, self.env.context.now());
            }
            (Progress::Sent(sent), Activity::Sending { attempt, .. }) => self.settle(&attempt, sent),
            _ => {}
        }
        self.advance().await
    }

    fn ask_permit(&mut self, work: &Work, route: Vec<LaneId>) {
        let size = match &work.action {
            Action::Ask { conversation, .. } => {
                Size { bytes: conversation.size(), max_tokens: conversation.max_tokens }
            }
            Action::Call { .. } => Size::default(),
        };
        // Sending a job back to the queue that it was just called from would go round in circles.
        let invited = self.invited_from.as_ref() == Some(&Queue::of(&work.lanes)) || self.job.has_open_intent();
        let request = Request { size, priority: self.job.row.priority, progress: self.job.progress(), invited };
        let (lanes, myself, number) = (self.env.lanes.clone(), self.myself.clone(), self.task_number);
        self.spawn(async move {
            let mut asking = std::pin::pin!(lanes.permit(&route, request));
            let (lane, verdict) = match timeout(COMMIT_LINGER, &mut asking).await {
                Ok(answer) => answer,
                Err(_) => {
                    tell(&myself, Message::Progress(number, Box::new(Progress::Waiting)));
                    asking.await
                }
            };
            Progress::Verdict(lane, verdict)
        });
        if !self.job.has_open_intent() {
            self.watch_deadline();
        }
    }

    async fn on_denial(&mut self, work: &Work, lane: LaneId, denial: Denial) -> Step {
        let reason = match denial {
            Denial::Busy => None,
            Denial::Stalled(stall) => Some(stall.reason),
            Denial::NeverFits(fault) => {
                self.job.record(work.intent(&lane), self.env.context.now());
                let attempt = self.attempt(work, lane, false);
                self.settle(&attempt, Sent::Asked(Err(fault), None));
                return Ok(());
            }
        };
        self.park(Place::Queued(Queue::of(&work.lanes), reason)).await
    }

    /// Makes the intent durable, and only then sends.
    async fn intend(&mut self, work: Box<Work>, lane: LaneId, permit: Permit) -> Step {
        let granted = Instant::now();
        self.begin(Activity::Idle);
        self.make_room(false);
        // A write that loses its key is refused whole, so it must hold nothing but the intent.
        let mut saved = if self.job.has_key(&work.step) { self.flush().await? } else { Saved::Yes };
        if let Saved::Yes = saved {
            self.job.record(work.intent(&lane), self.env.context.now());
            saved = self.save(Place::Running).await?;
        }
        match saved {
            Saved::Yes if granted.elapsed() <= PERMIT_LIFE => self.send(*work, lane, permit),
            Saved::Yes => {
                self.ask_permit(&work, vec![lane]);
                self.activity = Activity::Renewing(work);
            }
            Saved::No => return self.advance().await,
            Saved::KeyTaken(owner) => {
                drop(permit);
                self.reload().await?;
                if self.job.meet_key_owner(&work.step, owner, self.env.context.now()) {
                    self.park(Place::Behind(work.step)).await?;
                }
                return self.advance().await;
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

    fn send(&mut self, work: Work, lane: LaneId, permit: Permit) {
        let droppable = matches!(work.action, Action::Ask { .. } | Action::Call { effect: Effect::None, .. });
        let attempt = self.attempt(&work, lane.clone(), permit.grant.probe);
        self.begin(Activity::Sending { attempt, droppable });
        let setup = self.env.context.setup.borrow().clone();
        self.spawn(send(setup, lane, work.action, permit).map(Progress::Sent));
        if droppable {
            self.watch_deadline();
        }
    }

    fn settle(&mut self, attempt: &Attempt, sent: Sent) {
        let context = &self.env.context;
        context.observe(&Observed {
            job: Some((&self.job.row, &attempt.step)),
            lane: &attempt.lane,
            attempt: self.job.attempt_number(attempt),
            is_fallback: attempt.is_fallback,
            waited: attempt.waited,
            sent_at: attempt.sent_at,
            took: between(attempt.sent_at, context.now()),
            fault: sent.fault(),
            usage: sent.usage(),
        });
        match sent {
            Sent::Asked(answer, usage) => {
                self.job.settle_ask(attempt, answer, usage, context.now(), &mut *context.rng())
            }
            Sent::Called(outcome) => self.job.settle_call(attempt, outcome, context.now(), &mut *context.rng()),
        }
        self.make_room(true);
    }

    /// Lets the next job of its queue start. A suspect must first get past the step that it crashed at.
    fn make_room(&mut self, has_settled: bool) {
        if self.invited_from.take_if(|queue| has_settled || !queue.is_suspects()).is_some() {
            tell(&self.env.supervisor, supervisor::Message::Admitted(self.myself.get_id()));
        }
    }

    /// Leaves, unless the job turns out to have changed.
    async fn park(&mut self, place: Place) -> Step {
        self.begin(Activity::Idle);
        match self.save(place).await? {
            Saved::Yes => Err(Flow::Leave),
            _ => Ok(()),
        }
    }

    async fn flush(&mut self) -> Step<Saved> {
        if self.job.unsaved().is_empty() { Ok(Saved::Yes) } else { self.save(Place::Running).await }
    }

    async fn save(&mut self, place: Place) -> Step<Saved> {
        let context = &self.env.context;
        let write = self.job.write(&place, context.now());
        match persist(|| context.store.write(write.clone())).await {
            Written::Committed => {
                let entries = self.job.saved(write.summary);
                context.publish(&self.job.row, entries);
                if !write.keys.is_empty() {
                    tell(&self.env.supervisor, supervisor::Message::Stir);
                }
                Ok(Saved::Yes)
            }
            Written::KeyTaken(owner) => Ok(Saved::KeyTaken(owner)),
            Written::Stale => {
                Ok(if self.reload().await? && matches!(place, Place::Running) { Saved::Yes } else { Saved::No })
            }
        }
    }

    /// Returns whether what it had not saved was in the store after all.
    async fn reload(&mut self) -> Step<bool> {
        let context = &self.env.context;
        let stored = persist(|| context.store.load(&self.job.row.id)).await.ok_or(Flow::Leave)?;
        let definition = persist(|| context.definition(&stored.row.definition)).await.map_err(Flow::Crash)?;
        let mine = self.job.unsaved().to_vec();
        let landed = self.job.rebase(stored, definition).map_err(unreadable)?;
        if landed {
            context.publish(&self.job.row, mine);
            tell(&self.env.supervisor, supervisor::Message::Stir);
        }
        let is_mine = self.job.row.claim == self.claim && self.job.row.summary.state == State::Running;
        if is_mine { Ok(landed) } else { Err(Flow::Leave) }
    }

    /// Ends the tasks of the last activity.
    fn begin(&mut self, activity: Activity) {
        self.tasks.clear();
        self.task_number += 1;
        self.activity = activity;
    }

    fn watch_deadline(&mut self) {
        let now = self.env.context.now();
        if let Some(deadline) = self.job.deadline().filter(|deadline| *deadline > now) {
            self.time_up_in(between(now, deadline));
        }
    }

    fn time_up_in(&mut self, wait: Duration) {
        self.spawn(sleep(wait).map(|()| Progress::TimeUp));
    }

    /// ractor does not supervise tasks, so a panic in one is passed to the actor.
    fn spawn(&mut self, task: impl Future<Output = Progress> + Send + 'static) {
        let (myself, number) = (self.myself.clone(), self.task_number);
        self.tasks.push(Owned::spawn(AssertUnwindSafe(task).catch_unwind().map(move |ended| {
            let progress = ended.unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                Progress::Panicked(text.unwrap_or("a panic with no message").to_owned())
            });
            tell(&myself, Message::Progress(number, Box::new(progress)));
        })));
    }
}

fn unreadable(error: serde_json::Error) -> Flow {
    Flow::Crash(format!("its journal cannot be read: {error}"))
}
