//! One job from start to end, on a real engine with a paused clock and a store in memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rienda_actors::Engine;
use rienda_actors::fault::Reason;
use rienda_actors::job::{Command, Entry, JobId, Record, State, Summary};
use rienda_actors::settings::Settings;
use rienda_actors::store::NewJob;
use rienda_actors::time::{MINUTE, Timestamp, between};
use rienda_actors::world::{Clock, Setup, World};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::made_up::MadeUp;
use super::providers::StandIns;
use super::tools::{Account, Ledger};
use super::trouble::Trouble;
use crate::config::Config;
use crate::models::{Providers, StandIn};
use crate::store::Sqlite;

/// Google's day ends 31 minutes later, just after the drill's daily quota is back.
const START: Timestamp = Timestamp::constant(1_768_462_140, 0);
/// From a crash to the next daemon.
const DOWNTIME: Duration = Duration::from_secs(2);

pub struct Rehearsal<'a> {
    pub task: &'a str,
    config: &'a Config,
    settings: Arc<Settings>,
    made_up: Arc<MadeUp>,
}

/// What came of a rehearsal.
pub struct Seen {
    pub summary: Summary,
    pub journal: Vec<Record>,
    pub calls: BTreeMap<String, Account>,
    pub took: Duration,
}

struct PausedClock(Instant);

impl Clock for PausedClock {
    fn now(&self) -> Timestamp {
        START + self.0.elapsed()
    }
}

impl<'a> Rehearsal<'a> {
    pub fn new(config: &'a Config, settings: &Settings, task: &'a str, made_up: MadeUp) -> Self {
        Self { task, config, settings: Arc::new(settings.clone()), made_up: Arc::new(made_up) }
    }

    /// Every run has the same job id, and so the same call ids. It stops after `patience`, finished or not.
    pub fn run(&self, trouble: Option<&Trouble>, patience: Duration) -> anyhow::Result<Seen> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        runtime
            .block_on(self.perform(trouble.cloned(), patience))
            .with_context(|| format!("cannot drill `{}`", self.task))
    }

    async fn perform(&self, trouble: Option<Trouble>, patience: Duration) -> anyhow::Result<Seen> {
        let (of_model, of_tool) = match trouble {
            Some(Trouble::Model { request, kind }) => (Some((request, kind)), None),
            Some(Trouble::Tool { call, kind }) => (None, Some((call, kind))),
            None => (None, None),
        };
        let (crash, settings, made_up) = (Arc::new(Notify::new()), self.settings.clone(), self.made_up.clone());
        let stand_in: Arc<dyn StandIn> = Arc::new(StandIns::new(of_model, crash.clone()));
        let ledger =
            Arc::new(Ledger { settings, made_up, trouble: of_tool, crash: crash.clone(), calls: Default::default() });
        let models = Arc::new(Providers::standing_in(&self.config.file.providers, &stand_in));
        let setup = Setup { settings: self.settings.clone(), models, tools: ledger.clone() };
        let clock = Arc::new(PausedClock(Instant::now()));
        let world = World {
            store: Arc::new(Sqlite::in_memory()?),
            clock,
            observer: Arc::new(()),
            membership: None,
            guest: None,
        };
        let start = || Engine::start(world.clone(), setup.clone(), StdRng::seed_from_u64(0));

        let mut engine = start().await?;
        let id = self.submit(&engine).await?;
        loop {
            tokio::select! {
                biased;
                () = crash.notified() => {}
                seen = attend(&engine, &id, &ledger, patience) => return seen,
            }
            engine.kill();
            engine.ended().await;
            sleep(DOWNTIME).await;
            engine = start().await?;
        }
    }

    async fn submit(&self, engine: &Engine) -> anyhow::Result<JobId> {
        let id = JobId::new(START, &mut StdRng::seed_from_u64(0));
        let job =
            NewJob { id: id.clone(), key: None, thread: Some("drill".into()), input: self.made_up.input().to_string() };
        engine
            .submit(self.task, &self.made_up.definition, Default::default(), None, std::iter::once(Ok(job)))
            .await??;
        Ok(id)
    }
}

/// Plays an operator who approves every call and tells the truth about each doubt, until the job ends.
async fn attend(engine: &Engine, id: &JobId, ledger: &Ledger, patience: Duration) -> anyhow::Result<Seen> {
    let mut events = engine.events();
    loop {
        let stored = engine.store().load(id).await?.context("its job is gone")?;
        let (summary, took) = (stored.row.summary, between(START, engine.now()));
        let journal = stored.journal.iter().map(|entry| serde_json::from_str(entry).map(|entry: Entry| entry.record));
        let journal: Vec<_> = journal.collect::<Result<_, _>>()?;
        if summary.state.is_finished() || took > patience {
            return Ok(Seen { summary, journal, calls: ledger.calls.lock().await.clone(), took });
        }
        if summary.state == State::Held {
            engine.command(id, &settle(&journal, ledger).await.context("it is held for no call")?).await?;
        }
        // Which event it is, or that none came, makes no difference: the store is read again.
        drop(timeout(MINUTE, events.recv()).await);
        events = events.resubscribe();
    }
}

async fn settle(journal: &[Record], ledger: &Ledger) -> Option<Command> {
    let hold = rienda_actors::job::open_holds(journal).pop()?;
    let id = &hold.call?.id;
    let call = Some(id.clone());
    Some(match (hold.reason, ledger.result(id).await) {
        (Reason::Approval, _) => Command::Approve { call },
        (_, None) => Command::NotRun { call },
        (_, result) => Command::Ran { call, result: result.map(Into::into) },
    })
}
