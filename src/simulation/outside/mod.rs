//! The models, the tools and the clock: what goes wrong in them, and a record of all that they saw.

mod port;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::SignedDuration;
use parking_lot::{Mutex, MutexGuard};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rienda_actors::conversation::Usage;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::job::{Entry, JobId};
use rienda_actors::json::Json;
use rienda_actors::store::Stored;
use rienda_actors::time::{DAY, Timestamp};
use rienda_actors::world::ToolCall;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

pub use self::port::Port;
use super::budgets;
use super::hosts::{LEASE, Leases, Machine};
use super::signals::Signal;
use super::store::Boundary;
use super::throttle::Throttle;
use super::vendor::Batch;
use super::workload::{Edition, Workload};

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// In the order in which it happened.
#[derive(Clone, Debug)]
pub enum Seen {
    /// `in_flight` counts those of all living daemons to the same provider, this one included. The limits
    /// are the highest that a host may be going by.
    Asked {
        job: usize,
        provider: String,
        at: Duration,
        in_flight: u32,
        rpm: u32,
        concurrency: u32,
    },
    /// In millionths. `is_raised` if any host had read the higher budgets.
    Billed {
        job: usize,
        provider: String,
        cost: u64,
        day: i64,
        is_raised: bool,
    },
    /// A vendor took it in a batch.
    Batched {
        job: usize,
        line: String,
        is_answered: bool,
    },
    Called {
        job: usize,
        tool: String,
    },
    Effect {
        job: usize,
        tool: String,
        call_id: String,
        args: Arc<Value>,
    },
    /// A lane lost its memory, or its sense of time.
    Upset,
    /// It was committed to the job's journal.
    Wrote {
        job: usize,
        entry: Arc<Entry>,
    },
    /// Its sender was told that it is stored.
    Signalled {
        number: usize,
        name: &'static str,
        at: Timestamp,
    },
    Finished {
        job: usize,
    },
    Cancelled {
        job: usize,
    },
    /// It meant to book under a config with no key, so nothing guards its seat.
    Unkeyed {
        job: usize,
    },
    /// A stop that had all the time it needed did not put it back.
    LeftRunning {
        job: JobId,
    },
}

pub struct State {
    pub rng: StdRng,
    /// Scales the chance of every fault. Zero once the faults have stopped.
    pub trouble: f64,
    pub seen: Vec<Seen>,
    /// How many jobs are to be submitted, and those that other jobs have made.
    pub submitted: usize,
    pub children: Vec<JobId>,
    /// The job that last planned each call id.
    pub planners: BTreeMap<String, usize>,
    pub signals: Vec<Signal>,
    idempotent_tools: Vec<&'static str>,
    /// Calls that were sent, and whose effects are still on their way.
    landing: Vec<ToolCall>,
    /// The ids of calls that a frozen machine will send when it wakes.
    frozen_calls: Vec<Weak<str>>,
    pub machines: Vec<Machine>,
    pub leases: Leases,
    /// The config that each machine read last, and those that were replaced, with when.
    pub in_force: Vec<Edition>,
    pub replaced: Vec<(Instant, Edition)>,
    pub throttle: Option<Throttle>,
    pub batches: Vec<Batch>,
    /// The jobs that a sweep has removed, as they last were.
    pub swept: Vec<Stored>,
    pub clock_error: SignedDuration,
    /// On top of that, for a while.
    pub gross_clock_error: SignedDuration,
    pub store_down_until: Instant,
    pub commits: usize,
    pub crash_at: Option<Boundary>,
}

pub struct Outside {
    pub workload: Workload,
    pub began: Instant,
    pub config: watch::Sender<Edition>,
    state: Mutex<State>,
}

impl State {
    pub fn happens(&mut self, chance: f64) -> bool {
        self.trouble > 0.0 && self.rng.random_bool((chance * self.trouble).min(1.0))
    }

    /// Permits and shares outlast the config that they were given under, for a while.
    fn highest(&self, limit: fn(&Edition) -> u32) -> u32 {
        let recent = self.replaced.iter().filter(|(at, _)| at.elapsed() < LEASE * 4).map(|(_, edition)| edition);
        self.in_force.iter().chain(recent).map(limit).max().unwrap()
    }

    /// Bills a request unless it is refused. Returns how it is to fail, and what it uses.
    fn serve(&mut self, job: usize, provider: &str, day: i64) -> (Option<Fault>, Usage) {
        use Class::*;
        let refusals = [(RateLimit, 429), (RateLimit, 429), (Overloaded, 529), (DailyQuota, 429), (Quota, 402)];
        let refusals = refusals.into_iter().chain([(Auth, 401), (Invalid, 400)]).map(|(it, status)| (it, Some(status)));
        let losses = [(Server, Some(500)), (Server, Some(500)), (Timeout, None), (Network, None)];
        let failure = refusals.chain(losses).choose(&mut self.rng).filter(|_| self.happens(0.25));
        let usage = budgets::draw_usage(&mut self.rng);
        if failure.is_none_or(|failure| losses.contains(&failure)) {
            self.bill(job, provider, budgets::cost(provider, usage), day);
        }
        let wait_s = *[None, None, Some(1.0), Some(45.0), Some(90_000.0)].choose(&mut self.rng).unwrap();
        (failure.map(|(class, status)| Fault { wait_s, status, ..Fault::new(class, "planted") }), usage)
    }

    pub fn bill(&mut self, job: usize, provider: &str, cost: u64, day: i64) {
        let is_raised = self.in_force.iter().any(|edition| edition.are_budgets_raised);
        self.seen.push(Seen::Billed { job, provider: provider.to_owned(), cost, day, is_raised });
    }

    pub fn has_had_effect(&self, call: &str) -> bool {
        self.seen.iter().any(|seen| matches!(seen, Seen::Effect { call_id, .. } if call_id == call))
    }

    pub fn is_landing(&self, call_id: &str) -> bool {
        let mut frozen = self.frozen_calls.iter().filter_map(Weak::upgrade);
        self.landing.iter().any(|call| call.id == call_id) || frozen.any(|id| *id == *call_id)
    }

    /// Gives the chosen calls that are on their way their effects.
    pub fn land(&mut self, chosen: impl Fn(&ToolCall) -> bool) {
        for call in self.landing.extract_if(.., |call| chosen(call)).collect::<Vec<_>>() {
            if !(self.idempotent_tools.contains(&&*call.tool) && self.has_had_effect(&call.id)) {
                self.seen.push(Seen::Effect {
                    job: self.caller(&call),
                    tool: call.tool,
                    call_id: call.id,
                    args: Arc::new(call.args.to_value()),
                });
            }
        }
    }
}

/// What a call returns.
pub fn receipt(call_id: &str, args: &Json) -> Value {
    json!({"receipt": call_id, "round": args.get("round")})
}

impl Outside {
    pub fn new(workload: Workload, rng: StdRng, trouble: f64, crash_at: Option<Boundary>) -> Arc<Self> {
        let state = State {
            rng,
            trouble,
            seen: Vec::new(),
            submitted: workload.jobs.len(),
            children: Vec::new(),
            planners: BTreeMap::new(),
            signals: Vec::new(),
            idempotent_tools: workload.idempotent_tools(),
            landing: Vec::new(),
            frozen_calls: Vec::new(),
            machines: (0..workload.hosts).map(|_| Machine::new(0)).collect(),
            leases: Leases::new(),
            in_force: vec![workload.first_edition; workload.hosts],
            replaced: Vec::new(),
            throttle: workload.throttle.clone(),
            batches: Vec::new(),
            swept: Vec::new(),
            clock_error: SignedDuration::ZERO,
            gross_clock_error: SignedDuration::ZERO,
            store_down_until: Instant::now(),
            commits: 0,
            crash_at,
        };
        let config = watch::Sender::new(workload.first_edition);
        Arc::new(Self { workload, config, began: Instant::now(), state: Mutex::new(state) })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// With no gross error.
    pub fn plausible_time(&self) -> Timestamp {
        START + self.began.elapsed() + self.state().clock_error
    }

    pub fn day(&self) -> i64 {
        self.plausible_time().as_second() / DAY.as_secs() as i64
    }

    pub async fn pause_up_to(&self, millis: u64) {
        let pause = self.state().rng.random_range(0..=millis);
        sleep(Duration::from_millis(pause)).await;
    }
}
