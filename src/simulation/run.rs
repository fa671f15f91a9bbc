//! One scenario from start to audit, with a new daemon after each crash.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rienda_actors::Engine;
use rienda_actors::fleet::Membership;
use rienda_actors::store::{Filter, Store};
use rienda_actors::time::HOUR;
use rienda_actors::world::{Setup, World};
use tokio::time::{sleep, timeout};

use super::audit::audit;
use super::hosts::LEASE;
use super::operator::Operator;
use super::outside::{Outside, Port, Seen};
use super::store::{Boundary, Flaky};
use super::workload::Workload;
use crate::store::Sqlite;

/// After the faults stop. Lanes are probed every ten minutes, and the clock may have been set back.
const TIME_TO_RECOVER: Duration = Duration::from_secs(12 * HOUR.as_secs());

/// One seed in this many has several hosts, whose beats make it that much slower to run.
const FLEET_EVERY: u64 = 20;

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
        let hosts = if seed % FLEET_EVERY == FLEET_EVERY - 1 { rng.random_range(2..=3) } else { 1 };
        Self { workload: Workload::draw(hosts, &mut rng), rng, trouble, trouble_lasts, crash_at: None }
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
    let daemons = select_all((0..outside.workload.hosts).map(|machine| Box::pin(keep_a_daemon_up(&operator, machine))));
    let has_recovered = tokio::join!(calming, timeout(trouble_lasts + TIME_TO_RECOVER, daemons)).1.is_ok();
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
        crashes: state.machines.iter().map(|machine| machine.run).sum(),
    })
}

/// Ends its engine however it is left.
struct Daemon(Engine);

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill();
    }
}

/// The operator works on the first machine, whose daemon alone returns.
async fn keep_a_daemon_up(operator: &Operator, machine: usize) {
    let (outside, settings) = (&operator.outside, operator.outside.workload.settings());
    loop {
        let port = Port { outside: outside.clone(), machine, run: outside.state().machines[machine].run };
        let crashed = outside.state().machines[machine].crashed.clone();
        let store = Arc::new(Flaky { port: port.clone(), store: operator.store.clone() });
        let membership = (outside.workload.hosts > 1).then(|| membership(&store));
        let world = World { store, clock: Arc::new(port.clone()), observer: Arc::new(()), membership, guest: None };
        let setup = Setup { settings: settings.clone(), models: Arc::new(port.clone()), tools: Arc::new(port) };
        let rng = StdRng::from_rng(&mut outside.state().rng);
        let daemon = Daemon(Engine::start(world, setup, rng).await.unwrap());
        tokio::select! {
            biased;
            () = crashed.notified() => drop(daemon),
            () = operator.work(&daemon.0), if machine == 0 => return,
        }
        outside.pause_up_to(3000).await;
    }
}

fn membership(store: &Arc<Flaky>) -> Membership {
    let Port { machine, run, outside } = &store.port;
    let name = |run: usize| format!("{run:04}-{machine}");
    // A container that is replaced does not know what ran before it.
    let predecessor = run.checked_sub(1).filter(|_| outside.state().rng.random_bool(0.5)).map(name);
    let (about, duties) = (Default::default(), Arc::new(Default::default));
    Membership { fleet: store.clone(), host: name(*run), predecessor, lease: LEASE, about, duties }
}
