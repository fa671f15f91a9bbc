//! One scenario from start to audit, with a new daemon after each crash.

use std::sync::Arc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rienda_actors::Engine;
use rienda_actors::store::{Filter, Store};
use rienda_actors::time::HOUR;
use rienda_actors::world::{Setup, World};
use tokio::time::{sleep, timeout};

use super::audit::audit;
use super::operator::Operator;
use super::outside::{Outside, Port, Seen};
use super::store::{Boundary, Flaky};
use super::workload::Workload;
use crate::store::Sqlite;

/// After the faults stop. Lanes are probed every ten minutes, and the clock may have been set back.
const TIME_TO_RECOVER: Duration = Duration::from_secs(12 * HOUR.as_secs());

pub struct Scenario {
    workload: Workload,
    rng: StdRng,
    trouble: f64,
    trouble_lasts: Duration,
    crash_at: Option<Boundary>,
}

impl Scenario {
    pub fn chaos(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let (trouble, trouble_lasts) = (rng.random_range(0.1..2.0), Duration::from_secs(rng.random_range(5..120)));
        Self { workload: Workload::draw(&mut rng), rng, trouble, trouble_lasts, crash_at: None }
    }

    /// Nothing goes wrong but the one crash.
    pub fn calm(workload: Workload, crash_at: Option<Boundary>) -> Self {
        Self { workload, rng: StdRng::seed_from_u64(0), trouble: 0.0, trouble_lasts: Duration::ZERO, crash_at }
    }
}

#[derive(Debug)]
pub struct Story {
    /// Of everything that was seen and journalled.
    pub digest: String,
    /// The tools that had an effect, in order, without the hooks and the optional step: in doubt, those are passed over.
    pub effects: Vec<String>,
    pub commits: usize,
    pub crashes: usize,
}

pub fn run(scenario: Scenario) -> Result<Story, String> {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(play(scenario))
}

async fn play(Scenario { workload, rng, trouble, trouble_lasts, crash_at }: Scenario) -> Result<Story, String> {
    let (outside, store) = (Outside::new(workload, rng, trouble, crash_at), Arc::new(Sqlite::in_memory().unwrap()));
    let operator = Operator { outside: outside.clone(), store: store.clone(), accepted: Default::default() };
    let calming = async {
        sleep(trouble_lasts).await;
        outside.state().trouble = 0.0;
    };
    let has_recovered =
        tokio::join!(calming, timeout(trouble_lasts + TIME_TO_RECOVER, keep_a_daemon_up(&operator))).1.is_ok();
    // Whatever is still on its way lands.
    sleep(Duration::from_secs(5)).await;

    let mut jobs = Vec::new();
    for listed in store.list(&Filter::default(), 0, usize::MAX).await.unwrap() {
        jobs.extend(store.load(&listed.row.id).await.unwrap());
    }
    let state = outside.state();
    audit(&outside.workload, &state.seen, &operator.accepted.lock().unwrap(), &jobs, has_recovered)?;
    let effects = state
        .seen
        .iter()
        .filter_map(|seen| if let Seen::Effect { tool, .. } = seen { Some(tool.clone()) } else { None });
    Ok(Story {
        digest: rienda_actors::json::hash(format!(
            "{:?} {:?}",
            state.seen,
            jobs.iter().map(|job| &job.journal).collect::<Vec<_>>()
        )),
        effects: effects.filter(|tool| tool != "page" && tool != "notify" && tool != "apologise").collect(),
        commits: state.commits,
        crashes: state.daemon,
    })
}

async fn keep_a_daemon_up(operator: &Operator) {
    let (outside, settings) = (&operator.outside, operator.outside.workload.settings());
    loop {
        let port = Port { outside: outside.clone(), daemon: outside.state().daemon };
        let store = Arc::new(Flaky { port: port.clone(), store: operator.store.clone() });
        let world = World { store, clock: Arc::new(port.clone()), observer: Arc::new(()) };
        let setup = Setup { settings: settings.clone(), models: Arc::new(port.clone()), tools: Arc::new(port) };
        let rng = StdRng::from_rng(&mut outside.state().rng);
        let engine = Engine::start(world, setup, rng).await.unwrap();
        let is_over = tokio::select! {
            biased;
            () = outside.crashed.notified() => false,
            () = operator.work(&engine) => true,
        };
        engine.kill();
        if is_over {
            return;
        }
        outside.pause_up_to(3000).await;
    }
}
