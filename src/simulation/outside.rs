//! The models, the tools and the clock: what goes wrong in them, and a record of all that they saw.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use jiff::SignedDuration;
use parking_lot::{Mutex, MutexGuard};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rienda_actors::conversation::{Conversation, Usage};
use rienda_actors::fault::{Class, Fault};
use rienda_actors::job::{Entry, JobId};
use rienda_actors::json::Json;
use rienda_actors::lane::LaneId;
use rienda_actors::live::Draft;
use rienda_actors::store::Stored;
use rienda_actors::time::{DAY, Timestamp};
use rienda_actors::vendor::BatchApi;
use rienda_actors::world::{Clock, Models, Outcome, Reply, ToolCall, Tools};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::budgets;
use super::hosts::{LEASE, Leases, Machine};
use super::signals::Signal;
use super::store::Boundary;
use super::throttle::Throttle;
use super::vendor::{Batch, Vendor};
use super::workload::{Edition, TOOL_TIMEOUT_MS, Workload};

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

/// Without the panic hook, which would print each one.
fn panic_quietly() -> ! {
    std::panic::resume_unwind(Box::new("a planted panic"))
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

/// The outside as one run of the daemon reaches it.
#[derive(Clone)]
pub struct Port {
    pub outside: Arc<Outside>,
    pub machine: usize,
    pub run: usize,
}

impl Port {
    pub fn is_alive(&self) -> bool {
        self.outside.state().machines[self.machine].run == self.run
    }

    /// Never returns to a daemon that has crashed.
    pub async fn when_awake(&self) {
        loop {
            if !self.is_alive() {
                std::future::pending().await
            }
            let frozen_until = self.outside.state().machines[self.machine].frozen_until;
            if frozen_until <= Instant::now() {
                return;
            }
            sleep_until(frozen_until).await;
        }
    }

    pub fn crash(&self) {
        let mut state = self.outside.state();
        std::mem::replace(&mut state.machines[self.machine], Machine::new(self.run + 1)).crashed.notify_one();
        state.seen.push(Seen::Upset);
    }

    pub async fn crash_if(&self, boundary: Boundary) {
        if self.outside.state().crash_at.take_if(|planned| *planned == boundary).is_some() {
            self.crash();
            self.when_awake().await;
        }
    }

    /// Counts as a commit, so that a crash can be planned on either side of it.
    pub async fn at_boundary<T>(&self, change: impl Future<Output = T>) -> T {
        let commit = self.outside.state().commits;
        self.crash_if(Boundary::Before(commit)).await;
        let outcome = change.await;
        self.outside.state().commits += 1;
        self.crash_if(Boundary::After(commit)).await;
        outcome
    }

    /// By this chance, where there are other hosts to take over, and often for longer than the lease.
    pub fn maybe_freeze(&self, chance: f64) {
        let mut state = self.outside.state();
        if self.outside.workload.hosts > 1 && state.happens(chance) {
            let until = Instant::now() + LEASE.mul_f64(state.rng.random_range(0.1..4.0));
            let machine = &mut state.machines[self.machine];
            (machine.frozen_until, machine.in_flight) = (until, Arc::default());
            state.seen.push(Seen::Upset);
        }
    }

    /// What a daemon does between its last look at its lease and the wire.
    pub async fn set_out(&self) {
        if !self.is_alive() {
            std::future::pending().await
        }
        self.maybe_freeze(0.03);
    }
}

impl Clock for Port {
    fn now(&self) -> Timestamp {
        let (is_alive, mut state) = (self.is_alive(), self.outside.state());
        let providers = &state.machines[self.machine].provider_tasks;
        let is_provider = tokio::task::try_id().is_some_and(|task| providers.contains(&task.to_string()));
        if is_alive && is_provider && state.happens(0.002 * self.outside.workload.chatter()) {
            state.seen.push(Seen::Upset);
            drop(state);
            panic_quietly();
        }
        START + self.outside.began.elapsed() + state.clock_error + state.gross_clock_error
    }
}

#[async_trait]
impl Models for Port {
    async fn ask(&self, model: &LaneId, conversation: Conversation, draft: Draft) -> Reply {
        self.set_out().await;
        let outside = &*self.outside;
        let job = outside.state().asker(&conversation);
        let counted = {
            let (mut state, is_limited) = (outside.state(), model.provider() == "p");
            let counted = is_limited.then(|| state.machines[self.machine].in_flight.clone());
            let in_flight = state.machines.iter().map(|it| Arc::strong_count(&it.in_flight) as u32 - 1).sum();
            let (provider, at) = (model.provider().to_owned(), outside.began.elapsed());
            let (rpm, concurrency) = (state.highest(|it| it.rpm), state.highest(|it| it.concurrency));
            state.seen.push(Seen::Asked { job, provider, at, in_flight, rpm, concurrency });
            if is_limited && state.throttle.as_mut().is_some_and(|throttle| !throttle.admits(at)) {
                return Err(Fault {
                    wait_s: Some(1.0),
                    status: Some(429),
                    ..Fault::new(Class::RateLimit, "slow down")
                })
                .into();
            }
            counted
        };
        let day = outside.day();
        let (fault, usage) = outside.state().serve(job, model.provider(), day);
        let reply = self.stream(model, conversation, usage, draft).await;
        // The provider is done with it, even if the host is frozen and has yet to read the answer.
        drop(counted);
        self.when_awake().await;
        if outside.workload.jobs.get(job).is_some_and(|job| job.is_poison) || outside.state().happens(0.02) {
            panic_quietly();
        }
        fault.map_or(reply, |fault| Err(fault).into())
    }

    fn batch_api(&self, _: &str) -> Option<Arc<dyn BatchApi>> {
        Some(Arc::new(Vendor { port: self.clone(), terms: self.outside.workload.vendor? }))
    }
}

#[async_trait]
impl Tools for Port {
    async fn call(&self, mut call: ToolCall) -> Outcome {
        self.set_out().await;
        if let Some(job) = call.link.take() {
            return super::program::run(self, job).await;
        }
        let (outside, job, fault) =
            (self.outside.clone(), self.outside.state().caller(&call), |class| Fault::new(class, "planted"));
        outside.state().seen.push(Seen::Called { job, tool: call.tool.clone() });
        let frozen = Arc::<str>::from(&*call.id);
        outside.state().frozen_calls.push(Arc::downgrade(&frozen));
        self.when_awake().await;
        drop(frozen);
        let outcome = {
            let mut state = outside.state();
            match () {
                () if call.tool == "charge" && outside.workload.jobs[job].is_declined => {
                    Some(Outcome::Refused(fault(Class::Invalid)))
                }
                () if call.tool == "reply" && outside.workload.outage.contains(&outside.began.elapsed()) => {
                    Some(Outcome::NotRun(fault(Class::Network)))
                }
                () if state.happens(0.04) => Some(Outcome::Refused(fault(Class::Invalid))),
                () if state.happens(0.08) => {
                    Some(Outcome::NotRun(fault(*[Class::Network, Class::RateLimit].choose(&mut state.rng).unwrap())))
                }
                () if state.happens(0.06) => Some(Outcome::Unknown(fault(Class::Server))),
                () if call.tool == "find" => {
                    let asked = call.args.get("call_id").unwrap();
                    let asked = &*asked.text();
                    let result = receipt(asked, &call.args.get("args").unwrap());
                    Some(Outcome::Done(json!({"ran": state.has_had_effect(asked), "result": result}).into()))
                }
                () => None,
            }
        };
        if let Some(outcome) = outcome {
            outside.pause_up_to(100).await;
            return outcome;
        }

        // The effect lands whether or not anyone still waits for it.
        let (id, receipt) = (call.id.clone(), receipt(&call.id, &call.args));
        outside.state().landing.push(call);
        let landing = tokio::spawn(async move {
            outside.pause_up_to(TOOL_TIMEOUT_MS).await;
            outside.state().land(|call| call.id == id);
        });
        if self.outside.state().happens(0.08) {
            return Outcome::Unknown(fault(Class::Network));
        }
        landing.await.unwrap();
        self.when_awake().await;
        if self.outside.state().happens(0.02) {
            panic_quietly();
        }
        if self.outside.state().happens(0.06) {
            Outcome::Unknown(fault(Class::Timeout))
        } else {
            Outcome::Done(receipt.into())
        }
    }
}
