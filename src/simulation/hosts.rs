//! The machines that daemons run on, which crash and freeze, and the table in which they meet.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rienda_actors::fleet::{Fleet, HostId, Lease, Roll};
use rienda_actors::job::State;
use rienda_actors::store::{Filter, Result, Store};
use rienda_actors::time::Timestamp;
use tokio::sync::{Mutex, Notify, mpsc};
use tokio::time::Instant;

use super::store::Flaky;

pub const LEASE: Duration = Duration::from_secs(5);

pub struct Machine {
    /// The run of its daemon that is alive. Those before it can do nothing more.
    pub run: usize,
    pub crashed: Arc<Notify>,
    /// Until then nothing of it reaches the outside, and nothing reaches it.
    pub frozen_until: Instant,
    /// Its requests to the provider that has limits. A crash or a freeze begins a new count.
    pub in_flight: Arc<()>,
    pub provider_tasks: BTreeSet<String>,
    post: mpsc::UnboundedSender<Option<String>>,
    letters: Arc<Mutex<mpsc::UnboundedReceiver<Option<String>>>>,
}

impl Machine {
    pub fn new(run: usize) -> Self {
        let (post, letters) = mpsc::unbounded_channel();
        let (crashed, in_flight, provider_tasks) = Default::default();
        Self {
            run,
            crashed,
            frozen_until: Instant::now(),
            in_flight,
            provider_tasks,
            post,
            letters: Arc::new(letters.into()),
        }
    }
}

pub type Leases = BTreeMap<HostId, Lease>;

impl Flaky {
    /// The store's clock is nobody else's, and is never set.
    fn store_time(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + self.port.outside.began.elapsed()
    }

    async fn roll(&self) -> Result<Roll> {
        let running =
            self.store.list(&Filter { state: Some(State::Running), ..Filter::default() }, 0, usize::MAX).await?;
        let (at, state) = (self.store_time(), self.port.outside.state());
        let has_lapsed = |host: &HostId| state.leases.get(host).is_none_or(|lease| lease.until <= at);
        let lapsed: BTreeSet<_> = running.into_iter().map(|job| job.row.host).filter(has_lapsed).collect();
        let hosts = state.leases.values().filter(|lease| lease.until + LEASE > at).cloned().collect();
        Ok(Roll { at, hosts, lapsed: lapsed.into_iter().collect() })
    }
}

#[async_trait]
impl Fleet for Flaky {
    async fn beat(&self, host: &str, lasts: Duration, report: String) -> Result<Roll> {
        let renewing = async {
            let lease = Lease { host: host.into(), until: self.store_time() + lasts, report };
            self.port.outside.state().leases.insert(host.into(), lease);
            Ok(())
        };
        self.pass(renewing).await?;
        self.pass(self.roll()).await
    }

    async fn say(&self, message: String) -> Result<()> {
        let posting = async {
            let mut state = self.port.outside.state();
            for machine in 0..state.machines.len() {
                let letter = (!state.happens(0.1)).then(|| message.clone());
                state.machines[machine].post.send(letter).unwrap();
            }
            Ok(())
        };
        self.pass(posting).await
    }

    async fn hear(&self) -> Option<String> {
        self.port.when_awake().await;
        let letters = self.port.outside.state().machines[self.port.machine].letters.clone();
        let letter = letters.lock().await.recv().await.flatten();
        self.port.when_awake().await;
        letter
    }
}
