//! The clock, the models and the tools of one run of the daemon, and how that run crashes or freezes.

use std::sync::Arc;

use async_trait::async_trait;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rienda_actors::conversation::Conversation;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::lane::LaneId;
use rienda_actors::live::Draft;
use rienda_actors::time::Timestamp;
use rienda_actors::vendor::BatchApi;
use rienda_actors::world::{Clock, Models, Outcome, Reply, ToolCall, Tools};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{Outside, START, Seen, receipt};
use crate::simulation::hosts::{LEASE, Machine};
use crate::simulation::program;
use crate::simulation::store::Boundary;
use crate::simulation::vendor::Vendor;
use crate::simulation::workload::TOOL_TIMEOUT_MS;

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
            return program::run(self, job).await;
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

/// Without the panic hook, which would print each one.
fn panic_quietly() -> ! {
    std::panic::resume_unwind(Box::new("a planted panic"))
}
