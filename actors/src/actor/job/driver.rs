//! Asks a job's plan what comes next, and keeps the job in step with the store.

use std::collections::BTreeMap;
use std::time::Duration;

use ractor::ActorRef;

use super::program::Running;
use super::strand::{Activity, Strand, Who};
use super::{JobActor, Message};
use crate::actor::aside::Unreadable;
use crate::actor::context::persist;
use crate::actor::{supervisor, tell};
use crate::job::{Job, Next, Place, Queue, Record, State};
use crate::lane::SHORT_WAIT;
use crate::store::{KeyOwner, Stored, Written};
use crate::time::between;

/// How long a shutdown waits for a request that is safe to send again.
const LAST_CALL: Duration = Duration::from_secs(5);

/// Why the driver stops.
pub enum Flow {
    /// The job is parked, finished, or no longer this actor's.
    Leave,
    Crash(String),
    Unreadable(Unreadable),
}

pub type Step<T = ()> = Result<T, Flow>;

pub enum Saved {
    Yes,
    /// The job changed, and has been read again.
    No,
    KeyTaken(KeyOwner),
}

pub struct Driver {
    pub(super) env: JobActor,
    pub(super) myself: ActorRef<Message>,
    pub(super) job: Job,
    claim: i64,
    /// The queue that it was started from, until it makes room there.
    pub(super) invited_from: Option<Queue>,
    /// The main strand is missing while it waits for the calls of a program that has ended.
    pub(super) strands: BTreeMap<Who, Box<Strand>>,
    last_number: u64,
    pub(super) program: Option<Box<Running>>,
    /// Its last intent took so long to commit that it was taken back.
    pub(super) has_withdrawn: bool,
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
        Unreadable::check(&stored).map_err(unreadable)?;
        let definition = persist(|| env.context.definition(&stored.row.definition)).await.map_err(unreadable)?;
        let (claim, job) = (stored.row.claim, Job::load(stored, definition).map_err(unreadable)?);
        let (invited_from, strands) = (Some(queue), BTreeMap::new());
        Ok(Self {
            env,
            myself,
            job,
            claim,
            invited_from,
            strands,
            last_number: 0,
            program: None,
            has_withdrawn: false,
            winding_down,
        })
    }

    /// Goes on until every strand must wait. It follows every message.
    pub async fn drive(&mut self) -> Step {
        loop {
            self.forget_ended_program();
            let idle = self.strands.iter().find(|(_, strand)| matches!(strand.activity, Activity::Idle));
            match idle.map(|(who, _)| who.clone()) {
                Some(Who::Call(step)) => self.serve_call(step).await?,
                // Calls that a program left in flight settle before the job goes on.
                Some(Who::Main) if self.strands.len() > 1 => drop(self.strands.remove(&Who::Main)),
                None if self.strands.contains_key(&Who::Main) => return Ok(()),
                None if !self.strands.is_empty() => return self.flush_outcomes().await,
                Some(Who::Main) | None => self.plan().await?,
            }
        }
    }

    async fn plan(&mut self) -> Step {
        let now = self.env.context.now();
        match self.job.advance(&self.env.context.settings(), now) {
            next if self.winding_down => self.park(Place::from(&next)).await?,
            // Only the supervisor knows whether the lanes that a program will need are stalled.
            Next::Perform(work) if work.starts_program() && !self.is_invited(&work) => {
                self.park(Place::Queued(Queue::of(&work.lanes), None)).await?
            }
            Next::Perform(work) => self.ask_permit(Who::Main, work),
            Next::Recall { step, prompt, thread, exchanges } => {
                let journals = persist(|| self.env.context.store.recall(&thread, exchanges)).await;
                let history = crate::job::history(&journals, exchanges).map_err(unreadable)?;
                self.job.record(Record::Recalled { step, prompt, history }, now);
            }
            Next::Sleep { until, .. } if between(now, until) <= SHORT_WAIT => {
                self.sleep(Who::Main, between(now, until)).await?
            }
            next => self.park(Place::from(&next)).await?,
        }
        Ok(())
    }

    pub async fn on_changed(&mut self) -> Step {
        self.reload().await.map(drop)
    }

    pub fn on_wind_down(&mut self) {
        self.winding_down = true;
        let Some(main) = self.strands.get_mut(&Who::Main) else { return };
        match main.activity {
            Activity::Sending { droppable: true, .. } => main.time_up_in(LAST_CALL),
            Activity::Sending { .. } => {}
            _ => self.rest(Who::Main),
        }
    }

    /// Ends whatever the strand was doing.
    pub(super) fn begin(&mut self, who: Who, activity: Activity) -> &mut Strand {
        self.last_number += 1;
        let strand = Box::new(Strand::new(self.last_number, activity, self.myself.clone()));
        self.strands.entry(who).insert_entry(strand).into_mut()
    }

    pub(super) fn rest(&mut self, who: Who) {
        self.begin(who, Activity::Idle);
    }

    pub(super) async fn sleep(&mut self, who: Who, wait: Duration) -> Step {
        if let Saved::Yes = self.flush().await? {
            self.make_room(false);
            self.begin(who, Activity::Sleeping).time_up_in(wait);
        }
        Ok(())
    }

    /// Lets the next job of its queue start. A suspect must first get past the step that it crashed at.
    pub(super) fn make_room(&mut self, has_settled: bool) {
        if self.invited_from.take_if(|queue| has_settled || !queue.is_suspects()).is_some() {
            tell(&self.env.supervisor, supervisor::Message::Admitted(self.myself.get_id()));
        }
    }

    /// Leaves, unless the job turns out to have changed.
    pub(super) async fn park(&mut self, place: Place) -> Step {
        match self.save(place).await? {
            Saved::Yes => Err(Flow::Leave),
            _ => Ok(()),
        }
    }

    pub(super) async fn flush(&mut self) -> Step<Saved> {
        if self.job.unsaved().is_empty() { Ok(Saved::Yes) } else { self.save(Place::Running).await }
    }

    /// Outcomes survive a reload, so they are simply written again.
    pub(super) async fn flush_outcomes(&mut self) -> Step {
        while !matches!(self.flush().await?, Saved::Yes) {}
        Ok(())
    }

    pub(super) async fn save(&mut self, place: Place) -> Step<Saved> {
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
    pub(super) async fn reload(&mut self) -> Step<bool> {
        let context = &self.env.context;
        let stored = persist(|| context.store.load(&self.job.row.id)).await.ok_or(Flow::Leave)?;
        let definition = persist(|| context.definition(&stored.row.definition)).await.map_err(unreadable)?;
        let mine = self.job.unsaved().to_vec();
        let landed = self.job.rebase(stored, definition).map_err(unreadable)?;
        if landed {
            context.publish(&self.job.row, mine);
            tell(&self.env.supervisor, supervisor::Message::Stir);
        }
        if self.job.row.claim != self.claim || self.job.row.summary.state != State::Running {
            return Err(Flow::Leave);
        }
        // What was planned and not yet sent rests on facts that are out of date.
        let is_cancelled = self.job.is_cancel_asked() && !self.job.is_winding_up();
        let is_void = |who: &Who, activity: &Activity| match activity {
            Activity::Sending { droppable, .. } => {
                is_cancelled && *who == Who::Main && (*droppable || self.program.is_some())
            }
            _ => true,
        };
        let void: Vec<_> =
            self.strands.iter().filter(|(who, it)| is_void(who, &it.activity)).map(|(who, _)| who.clone()).collect();
        void.into_iter().for_each(|who| self.rest(who));
        Ok(landed)
    }
}

fn unreadable(why: impl Into<Unreadable>) -> Flow {
    Flow::Unreadable(why.into())
}
