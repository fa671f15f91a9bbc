//! One job from start to end, on a real engine with a paused clock and a store in memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rienda_actors::Engine;
use rienda_actors::alert::AlertKind;
use rienda_actors::fault::Reason;
use rienda_actors::job::{Command, Entry, JobId, Record, State, Summary};
use rienda_actors::store::{NewJob, Post, Posted, Stored, Topic};
use rienda_actors::time::{MINUTE, Timestamp, between};
use rienda_actors::world::{Clock, Setup, World};
use tokio::sync::{Notify, watch};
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
    made_up: Arc<MadeUp>,
}

/// What came of a rehearsal.
pub struct Seen {
    pub summary: Summary,
    pub journal: Vec<Record>,
    pub calls: BTreeMap<String, Account>,
    /// A hook failed, in the job or in a courier.
    pub has_lost_hook: bool,
    pub took: Duration,
}

struct PausedClock {
    began: Instant,
    /// Time that was jumped over. An engine wakes each minute, so a sleep of weeks is skipped and not sat out.
    skipped: watch::Sender<Duration>,
}

impl Clock for PausedClock {
    fn now(&self) -> Timestamp {
        START + self.began.elapsed() + *self.skipped.borrow()
    }
}

impl<'a> Rehearsal<'a> {
    pub fn new(config: &'a Config, task: &'a str, made_up: MadeUp) -> Self {
        Self { task, config, made_up: Arc::new(made_up) }
    }

    /// Every run has the same job id, and so the same call ids. It stops `patience` after its last wait,
    /// finished or not.
    pub fn run(&self, trouble: Option<&Trouble>, patience: Duration) -> anyhow::Result<Seen> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        runtime
            .block_on(self.perform(trouble.cloned(), patience))
            .with_context(|| format!("cannot drill `{}`", self.task))
    }

    async fn perform(&self, trouble: Option<Trouble>, patience: Duration) -> anyhow::Result<Seen> {
        let (of_model, of_tool) = match trouble.clone() {
            Some(Trouble::Model { request, kind }) => (Some((request, kind)), None),
            Some(Trouble::Tool { call, kind }) => (None, Some((call, kind))),
            Some(Trouble::NoSignal { .. }) | None => (None, None),
        };
        let (crash, store, made_up) = (Arc::new(Notify::new()), Arc::new(Sqlite::in_memory()?), self.made_up.clone());
        let id = JobId::new(START, &mut StdRng::seed_from_u64(0));
        let stand_in: Arc<dyn StandIn> = Arc::new(StandIns::new(of_model, crash.clone()));
        let ledger = Arc::new(Ledger {
            store: store.clone(),
            job: id.clone(),
            made_up,
            trouble: of_tool,
            crash: crash.clone(),
            calls: Default::default(),
        });
        let models = Arc::new(Providers::standing_in(&self.config.file.providers, &stand_in));
        let setup = Setup { settings: self.made_up.settings.clone(), models, tools: ledger.clone() };
        let clock = Arc::new(PausedClock { began: Instant::now(), skipped: Default::default() });
        let world = World { store, clock: clock.clone(), observer: Arc::new(()), membership: None, guest: None };
        let start = || Engine::start(world.clone(), setup.clone(), StdRng::seed_from_u64(0));

        let mut engine = start().await?;
        self.submit(&engine, id).await?;
        loop {
            tokio::select! {
                biased;
                () = crash.notified() => {}
                seen = attend(&engine, &clock, &ledger, trouble.as_ref(), patience) => return seen,
            }
            engine.kill();
            engine.ended().await;
            sleep(DOWNTIME).await;
            engine = start().await?;
        }
    }

    async fn submit(&self, engine: &Engine, id: JobId) -> anyhow::Result<()> {
        let job = NewJob { thread: Some("drill".into()), ..NewJob::new(id, self.made_up.input().to_string()) };
        engine
            .submit(self.task, &self.made_up.definition, Default::default(), None, std::iter::once(Ok(job)))
            .await??;
        Ok(())
    }
}

pub fn journal(job: &Stored) -> serde_json::Result<Vec<Record>> {
    job.journal.iter().map(|entry| serde_json::from_str(entry).map(|entry: Entry| entry.record)).collect()
}

/// Plays an operator who approves every call, sends every signal and tells the truth about each doubt, until the job
/// has ended, and its children and couriers too.
async fn attend(
    engine: &Engine,
    clock: &PausedClock,
    ledger: &Ledger,
    trouble: Option<&Trouble>,
    patience: Duration,
) -> anyhow::Result<Seen> {
    let (mut events, store, id) = (engine.events(), engine.store(), &ledger.job);
    loop {
        let stored = store.load(id).await?.context("its job is gone")?;
        let (journal, summary, now) = (journal(&stored)?, stored.row.summary, engine.now());
        let ends: Vec<_> = journal.iter().filter_map(|record| end_of_wait(record, &journal)).collect();
        let counts = store.counts(None).await?;
        let unfinished: u64 = counts.iter().filter(|(state, _)| !state.is_finished()).map(|(_, jobs)| jobs).sum();
        if unfinished == 0 || now > ends.iter().copied().fold(START, Timestamp::max) + patience {
            let has_lost_hook = store.unsent_alerts().await?.iter().any(|it| it.alert.kind == AlertKind::HookFailed);
            let (calls, took) = (ledger.calls.lock().await.clone(), between(START, summary.finished_at.unwrap_or(now)));
            return Ok(Seen { summary, journal, calls, has_lost_hook, took });
        }
        if summary.state == State::Held {
            engine
                .command(
                    id,
                    &settle(&journal, ledger).await.context("it is held for no call")?,
                    &rienda_actors::job::Sender::CLI,
                )
                .await?;
        }
        let mut is_idle = summary.state == State::Queued && summary.queue.is_none() && unfinished == 1;
        for signal in journal.iter().filter_map(|record| signal_for(record, ledger, trouble, now)) {
            is_idle &= engine.post(signal).await? == Posted::Repeated;
        }
        if let Some(end) = summary.wake_at.filter(|at| is_idle && ends.contains(at)) {
            let most_of_it = between(engine.now(), end).saturating_sub(MINUTE * 2);
            clock.skipped.send_modify(|skipped| *skipped += most_of_it);
        }
        // Which event it is, or that none came, makes no difference: the store is read again.
        drop(timeout(MINUTE, events.recv()).await);
        events = events.resubscribe();
    }
}

/// When this wait times out, unless it gets its signal.
fn end_of_wait(record: &Record, journal: &[Record]) -> Option<Timestamp> {
    let Record::Awaited { step, until, .. } = record else { return None };
    let has_signal = journal.iter().any(|later| matches!(later, Record::Returned { step: it, .. } if it == step));
    (!has_signal).then_some(*until)
}

/// The signal that this wait needs. It has a key, so sending it again is harmless.
fn signal_for(record: &Record, ledger: &Ledger, trouble: Option<&Trouble>, at: Timestamp) -> Option<Post> {
    let Record::Awaited { step, signal: Some(name), .. } = record else { return None };
    let is_withheld = matches!(trouble, Some(Trouble::NoSignal { step: struck }) if struck == step);
    let data = Some(ledger.made_up.result(step)).filter(|data| !data.is_null() && !is_withheld)?.to_string();
    Some(Post { topic: Topic::signal(None, name), key: Some(step.to_string()), data, at, is_kept: true })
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
