//! The supervisor: it starts jobs as their lanes have room, and deals with every actor that dies.
//!
//! It never waits for the store in a handler, so it answers while the store is down. Nothing here
//! polls: a claim follows a change in the store, room on a lane, or the alarm for the next sleeper.
//! On a shared store one follows each beat too, which makes up for any notice that was lost.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::aside::Unreadable;
use super::context::Context;
pub use super::dispatch::Gates;
use super::dispatch::{Dispatch, Invitation};
use super::job::{self, JobActor};
use super::lanes::Lanes;
use super::peers::{Census, Notice};
use super::provider::{self, Provider};
use super::recovery::{self, Loss};
use super::treasury::{self, Review};
use super::{Alarm, Owned, answer, heartbeat, shipper, suspects, tell};
use crate::fleet::{HostId, HostReport};
use crate::job::{JobId, Queue};
use crate::lane::{Gate, LaneId};
use crate::store::{Claim, Claimed, Stored};

/// The pause between a failed claim and the next.
const STORE_PAUSE: Duration = Duration::from_millis(250);
/// When to look again for the jobs of a failed claim: one that timed out may still reach a shared store.
const SECOND_LOOK: Duration = Duration::from_secs(60);

pub enum Message {
    /// Jobs were added or changed in the store.
    NewWork,
    /// Someone else wrote to this job while it was running.
    Changed(JobId),
    /// A wait of this job may have a post.
    Mail(JobId),
    Gate(LaneId, Gate),
    Review(Review),
    /// The limit of a budget may have changed.
    Reconsider,
    /// This job's actor had its first permit, so the next from its queue may start.
    Admitted(ActorId),
    /// This job's actor holds so many more bytes.
    Grew(ActorId, usize),
    /// `None` if the claim failed.
    Claimed(Option<Claimed>),
    Recovered,
    /// The job of an actor that crashed is back in the store.
    Requeued(ActorId),
    Alarm,
    /// Starts the provider's actor if it is not running.
    Provider(String, oneshot::Sender<ActorRef<provider::Message>>),
    Providers(oneshot::Sender<Vec<ActorRef<provider::Message>>>),
    Gates(oneshot::Sender<Gates>),
    /// Asks for the supervisor's part of this host's next report.
    Report(oneshot::Sender<HostReport>),
    /// The lease was renewed, and these hosts have lost theirs.
    Beat(Arc<Census>, Vec<HostId>),
    /// Another host wrote to this provider's ledger.
    ProviderChanged(String),
    /// Notices from other hosts may have been missed.
    CatchUp,
    /// A program has asked for this model.
    Uses {
        program: LaneId,
        model: LaneId,
    },
    /// Starts or ends a drain. `true` is answered once no job is active.
    Drain(bool, oneshot::Sender<()>),
    /// Answered once no job is active.
    WindDown(oneshot::Sender<()>),
}

pub struct Supervisor {
    pub context: Arc<Context>,
}

struct Active {
    claim: recovery::Claim,
    actor: ActorRef<job::Message>,
    invitation: Invitation,
    /// It has not yet had a permit.
    is_invited: bool,
    bytes: usize,
    /// For a suspect that runs alone, the timer after which other jobs may start again.
    _solitude: Option<Owned>,
    requeuing: Option<Owned>,
}

pub struct State {
    lanes: Lanes,
    providers: BTreeMap<String, ActorRef<provider::Message>>,
    /// Kept here so that it outlives a provider's actor that crashes.
    permits_out: BTreeMap<String, provider::PermitsOut>,
    active: BTreeMap<ActorId, Active>,
    /// The latest actor of each active job.
    actor_of: HashMap<JobId, ActorId>,
    dispatch: Dispatch,
    /// The one claim or recovery that is under way.
    claiming: Option<Owned>,
    /// When to look for jobs that a failed claim took all the same, soonest last.
    looks_due: Vec<Instant>,
    lapsed: Vec<HostId>,
    _pulse: Option<Owned>,
    _treasury: Owned,
    _shippers: Option<Owned>,
    has_new_work: bool,
    alarm: Alarm,
    winding_down: bool,
    when_idle: Vec<oneshot::Sender<()>>,
}

impl Actor for Supervisor {
    type Msg = Message;
    type State = State;
    type Arguments = Option<mpsc::Receiver<Notice>>;

    async fn pre_start(&self, myself: ActorRef<Message>, unsent: Self::Arguments) -> Result<State, ActorProcessingErr> {
        self.context.supervisor.get_or_init(|| myself.clone());
        let heartbeat = self.context.peers.clone().zip(unsent);
        let heartbeat = heartbeat.map(|(peers, unsent)| Owned::spawn(heartbeat::keep(peers, unsent, myself.clone())));
        let reader = myself.clone();
        let _treasury =
            Owned::spawn(treasury::keep(self.context.clone(), move |it| tell(&reader, Message::Review(it))));
        let (context, lanes) = (self.context.clone(), Lanes::new(myself.clone()));
        let for_recovery = lanes.clone();
        let recovery = Owned::spawn(async move {
            recovery::after_restart(&context).await;
            super::commands::hold_restored(&context, &for_recovery).await;
            tell(&myself, Message::Recovered);
        });
        Ok(State {
            lanes,
            providers: BTreeMap::new(),
            permits_out: BTreeMap::new(),
            active: BTreeMap::new(),
            actor_of: HashMap::new(),
            dispatch: Dispatch::default(),
            claiming: Some(recovery),
            looks_due: Vec::new(),
            lapsed: Vec::new(),
            _pulse: heartbeat,
            _treasury,
            _shippers: None,
            has_new_work: true,
            alarm: Alarm::default(),
            winding_down: false,
            when_idle: Vec::new(),
        })
    }

    async fn post_start(&self, myself: ActorRef<Message>, state: &mut State) -> Result<(), ActorProcessingErr> {
        for name in self.context.settings().providers.keys() {
            self.provider(&myself, state, name).await?;
        }
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        if matches!(message, Message::NewWork | Message::Gate(..) | Message::Beat(..)) {
            self.context.news.send_replace(());
        }
        match message {
            Message::NewWork => state.has_new_work = true,
            Message::Changed(id) => state.pass_on(&id, job::Message::Changed),
            Message::Mail(id) => {
                state.pass_on(&id, job::Message::Mail);
                state.has_new_work = true;
            }
            Message::Gate(lane, gate) => state.dispatch.set_gate(lane, gate),
            Message::Review(review) if self.context.treasury.is_current(&review) => {
                state.dispatch.set_purses(review.gates)
            }
            Message::Review(_) => {}
            Message::Reconsider => state.dispatch.set_purses(BTreeMap::new()),
            Message::Admitted(actor) => state.admit(actor),
            Message::Grew(actor, bytes) => state.grow(actor, bytes),
            Message::Claimed(claimed) => self.on_claimed(&myself, state, claimed).await?,
            Message::Recovered => {
                (state.claiming, state.has_new_work) = (None, true);
                // Shippers start only now, or they would send the requests of a restored backup.
                let ship = || Owned::spawn(shipper::keep(self.context.clone(), state.lanes.clone()));
                state._shippers.get_or_insert_with(ship);
            }
            Message::Requeued(actor) => state.remove(actor),
            Message::Alarm => {
                state.alarm.rang();
                state.has_new_work = true;
            }
            Message::Provider(name, reply) => answer(reply, self.provider(&myself, state, &name).await?),
            Message::Providers(reply) => answer(reply, state.providers.values().cloned().collect()),
            Message::Gates(reply) => answer(reply, state.dispatch.present_gates()),
            Message::Report(reply) => {
                let (running, draining) = (state.active.len(), state.dispatch.gates.draining || state.winding_down);
                answer(reply, HostReport { running, draining, ..HostReport::default() });
            }
            Message::Beat(census, lapsed) => {
                // Restart crashed provider actors: their old bids keep shares from other hosts until they bid anew.
                for name in state.permits_out.keys().cloned().collect::<Vec<_>>() {
                    self.provider(&myself, state, &name).await?;
                }
                state.providers.values().for_each(|provider| tell(provider, provider::Message::Beat(census.clone())));
                (state.lapsed, state.has_new_work) = (lapsed, true);
                state.dispatch.gates.has_relief = census.has_relief();
                self.context.alerted.send_replace(());
            }
            Message::ProviderChanged(name) => {
                state.providers.get(&name).into_iter().for_each(|provider| tell(provider, provider::Message::Refresh));
            }
            Message::CatchUp => state.active.values().for_each(|active| tell(&active.actor, job::Message::Changed)),
            Message::Uses { program, model } => state.dispatch.note_use(program, model),
            Message::Drain(draining, reply) => {
                (state.dispatch.gates.draining, state.has_new_work) = (draining, true);
                state.when_idle.push(reply);
                if !draining && !state.winding_down {
                    state.when_idle.drain(..).for_each(|reply| answer(reply, ()));
                }
            }
            Message::WindDown(reply) => {
                state.winding_down = true;
                state.when_idle.push(reply);
                state.active.values().for_each(|active| tell(&active.actor, job::Message::WindDown));
            }
        }
        self.dispatch(&myself, state);
        Ok(())
    }

    /// The default would stop the supervisor, and so the daemon, whenever any child ends.
    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match event {
            SupervisionEvent::ActorTerminated(actor, ..) => state.remove(actor.get_id()),
            SupervisionEvent::ActorFailed(actor, error) => self.on_crash(&myself, state, actor.get_id(), error),
            _ => return Ok(()),
        }
        self.dispatch(&myself, state);
        Ok(())
    }
}

impl Supervisor {
    async fn provider(
        &self,
        myself: &ActorRef<Message>,
        state: &mut State,
        name: &str,
    ) -> Result<ActorRef<provider::Message>, ActorProcessingErr> {
        if let Some(running) = state.providers.get(name) {
            return Ok(running.clone());
        }
        let permits_out = state.permits_out.entry(name.to_owned()).or_default().clone();
        let provider =
            Provider { name: name.to_owned(), permits_out, context: self.context.clone(), supervisor: myself.clone() };
        let (actor, _) = Actor::spawn_linked(None, provider, (), myself.get_cell()).await?;
        state.providers.insert(name.to_owned(), actor.clone());
        Ok(actor)
    }

    fn on_crash(&self, myself: &ActorRef<Message>, state: &mut State, actor: ActorId, error: ActorProcessingErr) {
        if let Some(active) = state.active.get_mut(&actor) {
            let loss = match error.downcast::<Unreadable>() {
                Ok(unreadable) => Loss::Unreadable(*unreadable),
                Err(error) => {
                    tracing::error!(job = %active.claim.0, %error, "a job's actor crashed");
                    Loss::Actor(error.to_string())
                }
            };
            let (context, claim, myself) = (self.context.clone(), active.claim.clone(), myself.clone());
            active.requeuing = Some(Owned::spawn(async move {
                recovery::requeue(&context, claim, loss).await;
                tell(&myself, Message::Requeued(actor));
            }));
            return;
        }
        // With its gates forgotten, the next job for this provider is dispatched and starts a new actor.
        for (name, _) in state.providers.extract_if(.., |_, provider| provider.get_id() == actor) {
            tracing::error!(provider = name, %error, "a provider's actor crashed");
            state.dispatch.forget_provider(&name);
        }
    }

    fn dispatch(&self, myself: &ActorRef<Message>, state: &mut State) {
        if state.claiming.is_some() {
            return;
        }
        if self.recover(myself, state) {
            return;
        }
        if state.active.is_empty() {
            state.when_idle.drain(..).for_each(|reply| answer(reply, ()));
        }
        if state.winding_down || self.context.term().is_none() {
            return;
        }
        let settings = self.context.settings();
        let limit = settings.max_running.saturating_sub(state.active.len());
        if limit == 0 || !(state.has_new_work || state.dispatch.has_work(&settings)) {
            return;
        }
        state.has_new_work = false;
        let (context, myself) = (self.context.clone(), myself.clone());
        let (host, only, wants) =
            (context.host().to_owned(), context.runnable(), state.dispatch.wants(&settings, limit));
        let claim = Claim {
            host,
            only,
            guest: context.guest.clone(),
            format: context.format(),
            now: context.now(),
            wants,
            limit,
        };
        state.claiming = Some(Owned::spawn(async move {
            let Ok(claimed) = context.store.claim(claim).await else {
                tokio::time::sleep(STORE_PAUSE).await;
                return tell(&myself, Message::Claimed(None));
            };
            for hash in &claimed.passed_over {
                // Once the definition is cached, the next claim includes it.
                if context.definition(hash).await.is_ok() && context.runnable().is_some_and(|it| it.contains(hash)) {
                    tell(&myself, Message::NewWork);
                }
            }
            tell(&myself, Message::Claimed(Some(claimed)));
        }));
    }

    /// Starts to requeue running jobs that have no actor, if there may be any. It never runs beside a
    /// claim, whose jobs have no actor yet either, and would be requeued too.
    fn recover(&self, myself: &ActorRef<Message>, state: &mut State) -> bool {
        let is_look_due = state.looks_due.pop_if(|due| *due <= Instant::now()).is_some();
        if !is_look_due && state.lapsed.is_empty() {
            return false;
        }
        let active = is_look_due.then(|| state.active.values().map(|active| active.claim.clone()).collect());
        let (context, myself, lapsed) = (self.context.clone(), myself.clone(), std::mem::take(&mut state.lapsed));
        state.claiming = Some(Owned::spawn(async move {
            if let Some(active) = active {
                recovery::after_lost_claim(&context, &active).await;
            }
            for host in lapsed.iter().filter(|host| *host != context.host()) {
                recovery::after_lapse(&context, host).await;
            }
            tell(&myself, Message::Recovered);
        }));
        true
    }

    async fn on_claimed(
        &self,
        myself: &ActorRef<Message>,
        state: &mut State,
        claimed: Option<Claimed>,
    ) -> Result<(), ActorProcessingErr> {
        state.claiming = None;
        let Some(claimed) = claimed else {
            // The failed claim may have been committed all the same.
            state.looks_due = vec![Instant::now() + SECOND_LOOK, Instant::now()];
            return Ok(());
        };
        if state.dispatch.set_backlog(claimed.backlog) {
            self.context.notify(Notice::NewWork);
        }
        self.context.treasury.attend(state.dispatch.waiting_for_money());
        if let Some(at) = claimed.next_wake {
            let myself = myself.clone();
            state.alarm.set(at, self.context.now(), move || tell(&myself, Message::Alarm));
        }
        for (queue, stored) in claimed.jobs {
            self.start(myself, state, queue, stored).await?;
        }
        Ok(())
    }

    async fn start(
        &self,
        myself: &ActorRef<Message>,
        state: &mut State,
        queue: Queue,
        stored: Stored,
    ) -> Result<(), ActorProcessingErr> {
        let (claim, bytes) = ((stored.row.id.clone(), stored.row.claim), stored.bytes());
        let job = JobActor { context: self.context.clone(), lanes: state.lanes.clone(), supervisor: myself.clone() };
        let (actor, _) = Actor::spawn_linked(None, job, (), myself.get_cell()).await?;
        let _solitude = (queue == Queue::alone()).then(|| {
            let (lasts, myself, actor) =
                (suspects::solitude(stored.row.summary.detail.crashes), myself.clone(), actor.get_id());
            Owned::spawn(tokio::time::sleep(lasts).map(move |()| tell(&myself, Message::Admitted(actor))))
        });
        let (invitation, wind_down) = (state.dispatch.invite(queue, &self.context.settings()), state.winding_down);
        tell(&actor, job::Message::Start { stored: Box::new(stored), invitation: invitation.clone(), wind_down });
        state.actor_of.insert(claim.0.clone(), actor.get_id());
        state.dispatch.holdings.add(&invitation.queue, bytes);
        let active = Active { claim, actor, invitation, is_invited: true, bytes, _solitude, requeuing: None };
        state.active.insert(active.actor.get_id(), active);
        Ok(())
    }
}

impl State {
    fn pass_on(&self, job: &JobId, message: job::Message) {
        if let Some(active) = self.actor_of.get(job).and_then(|actor| self.active.get(actor)) {
            tell(&active.actor, message);
        }
    }

    fn admit(&mut self, actor: ActorId) {
        if let Some(active) = self.active.get_mut(&actor).filter(|active| active.is_invited) {
            active.is_invited = false;
            self.dispatch.admit(&active.invitation);
        }
    }

    fn grow(&mut self, actor: ActorId, bytes: usize) {
        if let Some(active) = self.active.get_mut(&actor) {
            active.bytes += bytes;
            self.dispatch.holdings.add(&active.invitation.queue, bytes);
        }
    }

    /// Forgets an actor and looks for work: its last write may have parked its job, or freed a thread or a key.
    fn remove(&mut self, actor: ActorId) {
        self.admit(actor);
        if let Some(Active { claim: (id, _), invitation, bytes, .. }) = self.active.remove(&actor) {
            self.dispatch.holdings.release(&invitation.queue, bytes);
            if self.actor_of.get(&id) == Some(&actor) {
                self.actor_of.remove(&id);
            }
        }
        self.has_new_work = true;
    }
}
