//! A machine's daemon: it starts, reloads, sweeps, and crashes or is stopped, again and again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rienda_actors::Engine;
use rienda_actors::clock::JUMP;
use rienda_actors::fleet::{ALONE, Membership};
use rienda_actors::job::State;
use rienda_actors::store::{Filter, Store};
use rienda_actors::time::MINUTE;
use rienda_actors::vendor::manifest_name;
use rienda_actors::world::{Setup, World};
use tokio::time::{Instant, sleep, timeout};

use super::hosts::LEASE;
use super::operator::Operator;
use super::outside::{Port, Seen};
use super::store::Flaky;

const SHUTDOWN_GRACE: Duration = Duration::from_secs(30);

/// Ends its engine however it is left.
struct Daemon {
    engine: Engine,
    store: Arc<Flaky>,
    host: String,
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.engine.kill();
    }
}

/// The operator works on the first machine, whose daemon alone returns.
pub async fn keep_up(operator: &Operator, machine: usize) {
    let outside = &operator.outside;
    loop {
        let port = Port { outside: outside.clone(), machine, run: outside.state().machines[machine].run };
        let crashed = outside.state().machines[machine].crashed.clone();
        let daemon = Daemon::start(Arc::new(Flaky { port, store: operator.store.clone() })).await;
        tokio::select! {
            biased;
            () = crashed.notified() => {}
            () = operator.work(&daemon.engine), if machine == 0 => return,
            () = daemon.reload() => {}
            () = daemon.sweep() => {}
            () = daemon.stop_some_time() => {}
        }
        drop(daemon);
        outside.pause_up_to(3000).await;
    }
}

impl Daemon {
    async fn start(store: Arc<Flaky>) -> Self {
        let port = &store.port;
        let membership = (port.outside.workload.hosts > 1).then(|| membership(&store));
        let host = membership.as_ref().map_or(ALONE.to_owned(), |it| it.host.clone());
        let (clock, observer) = (Arc::new(port.clone()), Arc::new(()));
        let world = World { store: store.clone(), clock, observer, membership, guest: None };
        let rng = StdRng::from_rng(&mut port.outside.state().rng);
        Self { engine: Engine::start(world, read_config(port), rng).await.unwrap(), store, host }
    }

    /// Never returns. Each host hears of an edit in its own time.
    async fn reload(&self) {
        let (port, outside) = (&self.store.port, &self.store.port.outside);
        loop {
            let in_force = outside.state().in_force[port.machine];
            outside.config.subscribe().wait_for(|edition| *edition != in_force).await.unwrap();
            outside.pause_up_to(500).await;
            port.when_awake().await;
            self.engine.reconfigure(read_config(port)).await;
        }
    }

    /// Never returns. One that fails is left to the next.
    async fn sweep(&self) {
        let outside = &self.store.port.outside;
        loop {
            drop(self.engine.sweep(outside.workload.keep).await);
            let rest = (outside.began.elapsed() / 10).clamp(MINUTE, JUMP / 2);
            if outside.state().trouble > 0.0 { outside.pause_up_to(8000).await } else { sleep(rest).await }
        }
    }

    /// As at SIGTERM.
    async fn stop_some_time(&self) {
        let (port, outside) = (&self.store.port, &self.store.port.outside);
        while !outside.state().happens(0.05) {
            if outside.state().trouble == 0.0 {
                std::future::pending().await
            }
            outside.pause_up_to(5000).await;
        }
        if timeout(SHUTDOWN_GRACE, self.engine.wind_down()).await.is_ok() {
            let running = Filter { state: Some(State::Running), ..Filter::default() };
            let running = self.store.store.list(&running, 0, usize::MAX).await.unwrap();
            let left = running.into_iter().filter(|job| job.row.host == self.host);
            outside.state().seen.extend(left.map(|job| Seen::LeftRunning { job: job.row.id }));
        }
        self.engine.kill();
        self.engine.ended().await;
        drop(timeout(Duration::from_secs(2), self.engine.leave()).await);
        port.crash();
    }
}

fn read_config(port: &Port) -> Setup {
    let (edition, mut state) = (*port.outside.config.borrow(), port.outside.state());
    let replaced = std::mem::replace(&mut state.in_force[port.machine], edition);
    state.replaced.push((Instant::now(), replaced));
    let settings = port.outside.workload.settings(edition);
    Setup { settings, models: Arc::new(port.clone()), tools: Arc::new(port.clone()) }
}

fn membership(store: &Arc<Flaky>) -> Membership {
    let Port { machine, run, outside } = &store.port;
    let name = |run: usize| format!("{run:04}-{machine}");
    // A container that is replaced does not know what ran before it.
    let predecessor = run.checked_sub(1).filter(|_| outside.state().rng.random_bool(0.5)).map(name);
    let shipping = BTreeSet::from_iter(outside.workload.vendor.iter().flat_map(|_| ["p", "q"].map(manifest_name)));
    let (about, duties) = (Default::default(), Arc::new(move || shipping.clone()));
    Membership { fleet: store.clone(), host: name(*run), predecessor, lease: LEASE, about, duties }
}
