//! Works on the store while this host has no actors: it obeys commands, and runs no job.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use rand::rngs::StdRng;
use tokio::sync::{Mutex, mpsc};
use tokio::time::Instant;

use super::commands::{self, CommandError, Redrive};
use super::context::Context;
use super::dispatch::{Dispatch, Gates};
use super::ledger::{self, Ledger, Saved};
use super::peers::{Census, Notice, Peers};
use super::{heartbeat, recovery};
use crate::conversation::Conversation;
use crate::fault::{Class, Fault};
use crate::job::{Command, JobId, Sender};
use crate::lane::LaneId;
use crate::live::Draft;
use crate::settings::Settings;
use crate::store::{self, Post, Posted, Store};
use crate::time::Timestamp;
use crate::world::{Models, Outcome, Reply, Setup, ToolCall, Tools, World};

pub struct Clerk {
    context: Arc<Context>,
    gates: Gates,
    /// Notices for the other hosts, if the store is shared.
    unsent: Option<Mutex<mpsc::Receiver<Notice>>>,
    /// The lanes already redriven. Once is enough, however many of a lane's jobs are retried.
    redriven: Mutex<BTreeSet<LaneId>>,
}

impl Clerk {
    /// Opening writes nothing. On a shared store, pass a [`visitor`](crate::fleet::Membership::visitor)'s membership.
    pub async fn open(mut world: World, settings: Arc<Settings>, rng: StdRng) -> store::Result<Self> {
        let (peers, unsent) = world.membership.take().map(Peers::new).unzip();
        let setup = Setup { settings, models: Arc::new(Unplugged), tools: Arc::new(Unplugged) };
        let context = Arc::new(Context::new(world, peers.map(Arc::new), setup, rng));
        let gates = stored_gates(&context).await?;
        Ok(Self { context, gates, unsent: unsent.map(Mutex::new), redriven: Mutex::default() })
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

    /// The gates as an engine that started now would find them.
    pub fn gates(&self) -> Gates {
        self.gates.clone()
    }

    /// Whether another host takes jobs, as of [`recover`](Self::recover).
    pub fn has_relief(&self) -> bool {
        self.context.peers.as_ref().is_some_and(|peers| peers.census().has_relief())
    }

    /// Does what an engine does before its first job, and must come before any command. The caller must know
    /// that this host's last engine has ended. Like an engine, it waits for a store that is down.
    pub async fn recover(&self) -> store::Result<()> {
        self.take_census().await?;
        recovery::after_restart(&self.context).await;
        commands::hold_restored(&self.context, self).await;
        self.tell_hosts().await;
        // Again, since the first census may have counted this host's last engine as alive.
        self.take_census().await
    }

    pub async fn command(&self, id: &JobId, command: &Command, by: &Sender) -> Result<(), CommandError> {
        let outcome = commands::write(&self.context, self, id, command, Some(by)).await;
        self.context.notify(Notice::Changed(id.clone()));
        self.tell_hosts().await;
        outcome
    }

    pub async fn post(&self, post: Post) -> store::Result<Posted> {
        let posted = self.context.post(post).await;
        self.tell_hosts().await;
        posted
    }

    async fn take_census(&self) -> store::Result<()> {
        let Some(peers) = &self.context.peers else { return Ok(()) };
        let census = Census::new(&peers.membership.host, peers.membership.roll().await?, false);
        peers.renew(Instant::now(), Arc::new(census));
        Ok(())
    }

    async fn tell_hosts(&self) {
        let Some((peers, unsent)) = self.context.peers.as_ref().zip(self.unsent.as_ref()) else { return };
        let mut unsent = unsent.lock().await;
        let mut notices: Vec<_> = std::iter::from_fn(|| unsent.try_recv().ok()).collect();
        if notices.is_empty() {
            return;
        }
        notices.push(Notice::NewWork);
        if let Err(error) = heartbeat::say(peers, &mut notices).await {
            tracing::warn!(%error, "the other hosts were not told; a running job learns of this at its next write");
        }
    }
}

impl Redrive for Clerk {
    async fn redrive(&self, lane: LaneId) {
        let (lane, mut redriven) = (self.settings().pooled(&lane), self.redriven.lock().await);
        if redriven.insert(lane.clone()) {
            Ledger::open(self.context.clone(), lane.provider().to_owned()).await.redrive(lane).await;
        }
    }
}

async fn stored_gates(context: &Context) -> store::Result<Gates> {
    let (settings, mut dispatch) = (context.settings(), Dispatch::default());
    for provider in settings.providers.keys() {
        let saved = Saved::read(provider, context.store.note(&ledger::note_name(provider)).await?.as_deref());
        let gate = |id: LaneId| {
            let mut lane = saved.lane::<()>(&id, &settings, context.now());
            // Polling lifts a block whose time is up.
            lane.poll(context.now());
            (id, lane.gate())
        };
        let gates: Vec<_> = saved.known_lanes(provider, &settings).into_iter().map(gate).collect();
        dispatch.set_gate(LaneId::whole(provider), saved.whole_gate(provider, gates.iter().map(|(_, it)| Some(it))));
        gates.into_iter().for_each(|(id, gate)| dispatch.set_gate(id, gate));
    }
    Ok(dispatch.present_gates())
}

/// A clerk has no secrets, and no way to send anything.
struct Unplugged;

impl Unplugged {
    fn fault() -> Fault {
        Fault::new(Class::Invalid, "nothing is sent without a daemon")
    }
}

#[async_trait]
impl Models for Unplugged {
    async fn ask(&self, _: &LaneId, _: Conversation, _: Draft) -> Reply {
        Err(Self::fault()).into()
    }
}

#[async_trait]
impl Tools for Unplugged {
    async fn call(&self, _: ToolCall) -> Outcome {
        Outcome::NotRun(Self::fault())
    }
}
