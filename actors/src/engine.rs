//! The handle through which the rest of the program works the actor tree.

use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorRef};
use rand::rngs::StdRng;
use tokio::sync::{broadcast, oneshot, watch};

use crate::actor::commands::{self, CommandError};
use crate::actor::context::Context;
use crate::actor::lanes::{Lanes, Permit};
use crate::actor::peers::{Notice, Peers};
pub use crate::actor::supervisor::Gates;
use crate::actor::supervisor::{self, Supervisor};
use crate::actor::tab::Till;
use crate::actor::{gather, provider, retention, tell};
use crate::budget::Payer;
use crate::clock::Movement;
use crate::definition::Definition;
use crate::event::Event;
use crate::fleet::HostStatus;
use crate::format::{Feature, Format};
use crate::job::{Command, JobId, Sender};
use crate::lane::{Denial, LaneId, LaneStatus, Request};
use crate::live::Watcher;
use crate::money::Money;
use crate::settings::Settings;
use crate::store::{
    self, Accepted, Clash, Delay, Frozen, Group, NewBatch, NewJob, Note, Post, Posted, Store, Submission,
};
use crate::time::Timestamp;
use crate::vendor::{self, Shipment};
use crate::world::{Observed, Setup, World};

/// What a submitter chooses for all of a submission's jobs.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub priority: i32,
    pub delay: Option<Delay>,
    pub client: Option<String>,
    /// A batch's budget.
    pub max_cost: Option<Money>,
}

#[derive(Clone)]
pub struct Engine {
    context: Arc<Context>,
    supervisor: ActorRef<supervisor::Message>,
    lanes: Lanes,
}

impl Engine {
    /// Resumes whatever the store holds. Engines that use one store at once must each have a membership.
    pub async fn start(mut world: World, setup: Setup, rng: StdRng) -> Result<Self, ractor::SpawnErr> {
        let (peers, unsent) = world.membership.take().map(Peers::new).unzip();
        let context = Arc::new(Context::new(world, peers.map(Arc::new), setup, rng));
        let (supervisor, _) = Actor::spawn(None, Supervisor { context: context.clone() }, unsent).await?;
        Ok(Self { context, lanes: Lanes::new(supervisor.clone()), supervisor })
    }

    pub fn store(&self) -> &dyn Store {
        &*self.context.store
    }

    pub fn now(&self) -> Timestamp {
        self.context.now()
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.context.settings()
    }

    pub fn new_id(&self) -> JobId {
        JobId::new(self.now(), &mut *self.context.rng())
    }

    /// The events of this host.
    pub fn events(&self) -> broadcast::Receiver<Arc<Event>> {
        self.context.events.subscribe()
    }

    /// The events of all hosts. The others begin to send theirs after a beat or two, which costs them work.
    pub fn all_events(&self) -> broadcast::Receiver<Arc<Event>> {
        self.context.peers.as_ref().map_or(&self.context.events, |peers| &peers.events).subscribe()
    }

    /// Follows one job's text. It is live only while this host runs the job.
    pub fn watch(&self, job: JobId) -> Watcher {
        self.context.drafts.watch(job)
    }

    /// Empty unless the store is shared.
    pub fn hosts(&self) -> Vec<HostStatus> {
        self.context.peers.iter().flat_map(|peers| peers.census().hosts()).collect()
    }

    /// The newest format that every living host reads.
    pub fn format(&self) -> Format {
        self.context.format()
    }

    /// Notes the time in the store, and mends what a clock that was ahead has left there. It must be
    /// called far more often than every [`JUMP`](crate::clock::JUMP), or the gap looks like a jump of the clock.
    pub async fn read_clock(&self) -> store::Result<Timestamp> {
        let (believed, movement) = retention::read_clock(&self.context).await?;
        if movement != Movement::Steady {
            tell(&self.supervisor, supervisor::Message::NewWork);
        }
        Ok(believed)
    }

    /// Removes the jobs that finished more than `keep` ago, and keys and tallies that are older still.
    pub async fn sweep(&self, keep: Duration) -> store::Result<()> {
        retention::sweep(self.store(), keep, self.read_clock().await?).await
    }

    /// Whether one of the [`duties`](crate::fleet::Membership::duties) falls to this host just now.
    pub fn leads(&self, duty: &str) -> bool {
        self.context.leads(duty)
    }

    /// Changes whenever an alert may have been stored.
    pub fn alerts(&self) -> watch::Receiver<()> {
        self.context.alerted.subscribe()
    }

    /// Like the store's `swap_note`, and also wakes the delivery of alerts.
    pub async fn swap_note(&self, note: Note) -> store::Result<bool> {
        self.context.swap_note(note).await
    }

    /// Once this returns `Ok(Ok(_))`, the jobs are durable.
    pub async fn submit(
        &self,
        task: &str,
        definition: &Definition,
        Terms { priority, delay, client, max_cost }: Terms,
        batch: Option<NewBatch>,
        jobs: impl Iterator<Item = store::Result<NewJob>> + Send + 'static,
    ) -> store::Result<Result<Accepted, Clash>> {
        let at = self.now();
        let mut queue = definition.first_queue();
        if self.format().allows(Feature::Clients) {
            queue = queue.within(client.as_deref(), batch.as_ref().map(|batch| batch.name.as_str()));
        }
        let (owner, is_batch) = (client.clone(), batch.is_some());
        let jobs = jobs.map(move |job| job.map(|job| job.of(owner.as_deref())));
        let submission = Submission {
            client,
            max_cost,
            task: task.to_owned(),
            definition: Frozen::new(definition),
            priority,
            queue,
            wake_at: definition.task.deadline().map(|deadline| at + deadline.0),
            delay,
            at,
            batch,
            jobs: Box::new(jobs),
        };
        self.to_the_end(|engine| async move {
            let outcome = engine.store().submit(submission).await?.map_err(Clash::in_plain_words);
            if is_batch {
                engine.reconsider();
            }
            if let Ok(Accepted { batch, jobs, .. }) = outcome.clone() {
                for group in batch.map(Group::Batch).into_iter().chain(jobs.into_iter().map(Group::Job)) {
                    engine.invite(&group).await?;
                }
            }
            Ok(outcome)
        })
        .await
    }

    /// Lets a guest engine run these jobs, and those that they are behind just now. Any other engine runs all jobs.
    pub async fn invite(&self, group: &Group) -> store::Result<()> {
        let Some(guest) = &self.context.guest else { return Ok(()) };
        let invited = self.store().invite(guest, group).await;
        if !matches!(invited, Ok(0)) {
            tell(&self.supervisor, supervisor::Message::NewWork);
        }
        invited.map(drop)
    }

    /// The largest groups of queued jobs that a guest leaves alone.
    pub async fn left_alone(&self, limit: usize) -> store::Result<Vec<(Group, u64)>> {
        let Some(guest) = &self.context.guest else { return Ok(Vec::new()) };
        self.store().uninvited(guest, limit).await
    }

    pub async fn command(&self, id: &JobId, command: &Command, by: &Sender) -> Result<(), CommandError> {
        let (id, command, by) = (id.clone(), command.clone(), by.clone());
        self.to_the_end(|engine| async move {
            let outcome = commands::write(&engine.context, &engine.lanes, &id, &command, Some(&by)).await;
            engine.context.changed(&id);
            outcome?;
            Ok(engine.invite(&Group::Job(id)).await?)
        })
        .await
    }

    /// Once this returns `Ok`, the post is durable, unless it was dropped.
    pub async fn post(&self, post: Post) -> store::Result<Posted> {
        self.to_the_end(|engine| async move { engine.context.post(post).await }).await
    }

    /// Adds a message to the job of its thread that still waits for more, and has that wait until the thread has
    /// been `quiet`. `None` if the message needs a job of its own.
    pub async fn gather(&self, task: &str, message: &NewJob, quiet: Duration) -> store::Result<Option<JobId>> {
        gather::gather(&self.context, task, message, quiet).await
    }

    /// Tells every host that a job may have become ready.
    pub fn look_for_work(&self) {
        tell(&self.supervisor, supervisor::Message::NewWork);
        self.context.notify(Notice::NewWork);
    }

    /// Runs a write and then wakes the supervisor, even if the caller stops waiting, and even after
    /// an error, since the write may have been committed all the same.
    async fn to_the_end<F>(&self, write: impl FnOnce(Self) -> F) -> F::Output
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (writing, engine) = (write(self.clone()), self.clone());
        let task = tokio::spawn(async move {
            let outcome = writing.await;
            engine.look_for_work();
            outcome
        });
        match task.await {
            Ok(outcome) => outcome,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Err(_runtime_is_ending) => std::future::pending().await,
        }
    }

    /// A place in a lane's line, for a request that belongs to no job. The caller bounds the wait.
    pub async fn permit(&self, client: Option<&str>, lane: &LaneId, request: Request) -> Result<Permit, Denial> {
        self.lanes.permit(self.settings().client_lane(client), std::slice::from_ref(lane), request).await.1
    }

    /// The budgets of a request that belongs to no job.
    pub async fn till(&self, payer: Arc<Payer>, provider: &str) -> store::Result<Till> {
        Till::new(self.context.clone(), payer, provider).await
    }

    fn reconsider(&self) {
        self.context.batches.clear();
        self.context.treasury.reconsider();
        tell(&self.supervisor, supervisor::Message::Reconsider);
    }

    /// Logs and counts a request that no job's actor sent.
    pub fn observe(&self, request: &Observed) {
        self.context.observe(request);
    }

    /// Starts no more jobs, and returns once none is active. `false` goes back to starting them.
    pub async fn drain(&self, draining: bool) {
        self.ask(|reply| supervisor::Message::Drain(draining, reply)).await;
    }

    /// Resuming also lifts a halt, and closes the breaker.
    pub async fn set_paused(&self, provider: &str, paused: bool) {
        self.lanes.ask(provider, |reply| provider::Message::Pause(paused, reply)).await;
    }

    pub async fn lanes(&self) -> Vec<LaneStatus> {
        self.ask_providers(provider::Message::Status).await.into_iter().flatten().collect()
    }

    /// The batches at every provider's vendor, and the requests that wait for one.
    pub async fn shipments(&self) -> store::Result<Vec<Shipment>> {
        let mut shipments = Vec::new();
        for (name, _) in self.settings().providers.iter().filter(|(_, provider)| provider.poll.is_some()) {
            shipments.extend(vendor::manifest(self.store(), name).await?.1);
        }
        Ok(shipments)
    }

    /// `None` if the supervisor has ended.
    pub async fn gates(&self) -> Option<Gates> {
        self.ask(supervisor::Message::Gates).await
    }

    /// Takes up a new config. Lanes keep what they have learnt, and jobs their definitions.
    pub async fn reconfigure(&self, setup: Setup) {
        self.context.setup.send_replace(setup);
        self.reconsider();
        for name in self.settings().providers.keys() {
            self.ask(|reply| supervisor::Message::Provider(name.clone(), reply)).await;
        }
        for provider in self.ask(supervisor::Message::Providers).await.unwrap_or_default() {
            tell(&provider, provider::Message::Reconfigure);
        }
        tell(&self.supervisor, supervisor::Message::NewWork);
    }

    /// Stops dispatch, and returns once every effect in flight has settled and every job is parked.
    pub async fn wind_down(&self) {
        let shippers = async { *self.context.is_shipping.write().await = false };
        tokio::join!(self.ask(supervisor::Message::WindDown), shippers);
        self.ask_providers(provider::Message::Flush).await;
    }

    /// Ends every actor at once, as a crash would.
    pub fn kill(&self) {
        self.supervisor.kill();
    }

    /// Gives up the lease of an engine that has ended, so that other hosts need not wait it out.
    pub async fn leave(&self) -> store::Result<()> {
        let Some(peers) = &self.context.peers else { return Ok(()) };
        peers.membership.retire(&peers.membership.host).await
    }

    /// Returns when the supervisor has ended, which nothing but a bug or [`kill`](Self::kill) causes.
    pub async fn ended(&self) {
        // With no timeout there is no error.
        self.supervisor.wait(None).await.unwrap_or_default();
    }

    async fn ask<T>(&self, message: impl FnOnce(oneshot::Sender<T>) -> supervisor::Message) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        tell(&self.supervisor, message(reply));
        answer.await.ok()
    }

    async fn ask_providers<T>(&self, message: fn(oneshot::Sender<T>) -> provider::Message) -> Vec<T> {
        let mut answers = Vec::new();
        for provider in self.ask(supervisor::Message::Providers).await.unwrap_or_default() {
            let (reply, answer) = oneshot::channel();
            tell(&provider, message(reply));
            answers.extend(answer.await.ok());
        }
        answers
    }
}
