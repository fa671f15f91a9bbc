//! One scenario from start to audit, with a new daemon after each crash.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use jiff::SignedDuration;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rienda_actors::alert::AlertKind;
use rienda_actors::store::Store;
use rienda_actors::time::{HOUR, MINUTE};
use tokio::time::{sleep, timeout};

use super::audit::{Evidence, audit};
use super::daemon::keep_up;
use super::operator::Operator;
use super::outside::{Outside, Seen};
use super::store::{Boundary, all_jobs};
use super::throttle::Throttle;
use super::vendor::Terms;
use super::workload::Workload;
use crate::store::Sqlite;

/// After the faults stop. Lanes are probed every ten minutes, and the clock may have been set back.
const TIME_TO_RECOVER: Duration = Duration::from_secs(12 * HOUR.as_secs());

/// One seed in this many has several hosts, whose beats make it that much slower to run.
const FLEET_EVERY: u64 = 20;

/// One seed in this many has no graphs, and more jobs that contend for threads and keys.
const PLAIN_EVERY: u64 = 3;

/// One seed in this many sends its agents' requests in vendors' batches.
const BATCHED_EVERY: u64 = 7;

pub struct Scenario {
    workload: Workload,
    rng: StdRng,
    trouble: f64,
    trouble_lasts: Duration,
    crash_at: Option<Boundary>,
    /// What the clock skips after five minutes, which is quicker than to live through it.
    pub skips: Duration,
}

impl Scenario {
    pub fn chaos(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let (trouble, trouble_lasts) = (rng.random_range(0.1..2.0), Duration::from_secs(rng.random_range(5..120)));
        let hosts = if seed % FLEET_EVERY == FLEET_EVERY - 1 { rng.random_range(2..=3) } else { 1 };
        let draw = if seed.is_multiple_of(PLAIN_EVERY) { Workload::draw } else { Workload::draw_with_graphs };
        let workload = draw(hosts, &mut rng);
        let workload = if rng.random_bool(0.35) { workload.with_budgets(&mut rng) } else { workload };
        let workload = if seed % BATCHED_EVERY == 3 { workload.batched(Terms::draw(&mut rng)) } else { workload };
        Self { workload, rng, trouble, trouble_lasts, crash_at: None, skips: Duration::ZERO }
    }

    /// Nothing goes wrong but the one crash.
    pub fn calm(workload: Workload, crash_at: Option<Boundary>) -> Self {
        Self {
            workload,
            rng: StdRng::seed_from_u64(0),
            trouble: 0.0,
            trouble_lasts: Duration::ZERO,
            crash_at,
            skips: Duration::ZERO,
        }
    }
}

#[derive(Debug)]
pub struct Story {
    /// Of everything that was seen and journalled.
    pub digest: String,
    /// The tools that had an effect, in order, without the hooks and the optional step: in doubt, those are passed over.
    pub effects: Vec<String>,
    pub failed_hooks: usize,
    /// The requests that vendors took in batches.
    pub batched: usize,
    pub commits: usize,
    pub crashes: usize,
    pub throttle: Option<Throttle>,
}

pub fn run(scenario: Scenario) -> Result<Story, String> {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(play(scenario))
}

async fn play(Scenario { workload, rng, trouble, trouble_lasts, crash_at, skips }: Scenario) -> Result<Story, String> {
    let (outside, store) = (Outside::new(workload, rng, trouble, crash_at), Arc::new(Sqlite::in_memory().unwrap()));
    let operator = Operator { outside: outside.clone(), store: store.clone(), accepted: Default::default() };
    let calming = async {
        sleep(trouble_lasts).await;
        outside.state().trouble = 0.0;
    };
    let skipping = outside.clone();
    tokio::spawn(async move {
        sleep(MINUTE * 5).await;
        skipping.state().clock_error += SignedDuration::try_from(skips).unwrap();
    });
    let daemons = select_all((0..outside.workload.hosts).map(|machine| Box::pin(keep_up(&operator, machine))));
    let patience = trouble_lasts + outside.workload.outage.end + TIME_TO_RECOVER;
    let has_recovered = tokio::join!(calming, timeout(patience, daemons)).1.is_ok();
    // Whatever is still on its way lands.
    sleep(Duration::from_secs(5)).await;

    let stored = all_jobs(&store).await;
    let alerts: Vec<_> = store.unsent_alerts().await.unwrap().into_iter().map(|unsent| unsent.alert).collect();
    let state = outside.state();
    let mut jobs = [&state.swept[..], &stored].concat();
    jobs.sort_by_cached_key(|job| state.number_of_stored(job));
    // A job that is submitted again after its sweep comes back under its id, with no journal.
    jobs.dedup_by_key(|job| job.row.id.clone());
    let evidence = Evidence { workload: &outside.workload, outside: &state, jobs: &jobs, alerts: &alerts };
    audit(&evidence, &operator.accepted.lock(), has_recovered)?;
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
        failed_hooks: alerts.iter().filter(|alert| alert.kind == AlertKind::HookFailed).count(),
        batched: state.seen.iter().filter(|seen| matches!(seen, Seen::Batched { .. })).count(),
        commits: state.commits,
        crashes: state.machines.iter().map(|machine| machine.run).sum(),
        throttle: state.throttle.clone(),
    })
}
