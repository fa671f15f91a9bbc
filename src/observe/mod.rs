//! Metrics, the report's figures and traces, all made from what the actors tell their [`Observer`].
//!
//! The actors' side only adds to numbers in memory and to a bounded queue. [`Observatory::keep`] does the I/O.

pub mod costs;
mod labels;
mod metrics;
pub mod report;
mod spans;
mod tallies;
#[cfg(test)]
mod tests;
mod traces;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rienda_actors::Engine;
use rienda_actors::clock::is_ahead;
use rienda_actors::store::{Row, Store, StoreError};
use rienda_actors::time::Timestamp;
use rienda_actors::world::{Observed, Observer};
use tokio::sync::watch;

use self::labels::Labels;
use self::metrics::Metrics;
use self::report::TrafficReport;
use self::tallies::Ledger;
use self::traces::Tracer;
use crate::config::Config;

/// How long figures and spans gather before they are written together.
const GATHERING: Duration = Duration::from_secs(1);
/// How long a stop waits for the store and the collector.
const LAST_CHANCE: Duration = Duration::from_secs(3);

pub struct Observatory {
    store: Arc<dyn Store>,
    labels: Mutex<Labels>,
    metrics: Metrics,
    ledger: Arc<Ledger>,
    tracer: Tracer,
}

impl Observatory {
    pub fn new(config: &Config, store: Arc<dyn Store>) -> Self {
        let metrics = Metrics::default();
        let tracer = Tracer::new(config, metrics.dropped_spans.clone());
        Self { store, labels: Mutex::default(), metrics, ledger: Arc::default(), tracer }
    }

    /// Never returns, and sleeps for as long as nothing happens.
    pub async fn keep(&self, reloads: watch::Receiver<Arc<impl AsRef<Config>>>) {
        tokio::join!(self.ledger.keep(&self.store), self.tracer.keep(reloads));
    }

    /// For a process that is about to end.
    pub async fn flush(&self) {
        let both = async { tokio::join!(self.ledger.flush(&self.store), self.tracer.flush()) };
        if tokio::time::timeout(LAST_CHANCE, both).await.is_err() {
            tracing::warn!("the last spans or the report's last figures were not written in time, and are lost");
        }
    }

    /// In Prometheus's text format.
    pub async fn metrics(&self, engine: &Engine, started_at: Timestamp) -> Result<String, StoreError> {
        let (jobs, lanes) = (self.store.counts(None).await?, engine.lanes().await);
        let lanes: Vec<_> =
            lanes.iter().map(|it| (self.labels.lock().lane(&it.provider, &it.model, false), it)).collect();
        Ok(self.metrics.render(started_at, &jobs, &lanes, &costs::budgets(engine).await?))
    }

    pub async fn report(&self, last: Duration, now: Timestamp) -> Result<TrafficReport, StoreError> {
        self.ledger.flush(&self.store).await;
        let since = tallies::floor(now - last, tallies::PERIOD);
        let mut tallies = self.store.tallies(since).await?;
        tallies.retain(|tally| !is_ahead(tally.period, now));
        let adding = tokio::task::spawn_blocking(move || TrafficReport::new(since, now, &tallies));
        adding.await.map_err(|error| StoreError(format!("the report was not made: {error}")))
    }
}

impl Observer for Observatory {
    fn request(&self, request: &Observed) {
        let labelled = self.labels.lock().request(request);
        self.metrics.request(request, &labelled);
        self.ledger.request(request, &labelled);
        self.tracer.record(|spans| spans.request(request, &labelled));
    }

    fn finished(&self, job: &Row) {
        let task = self.labels.lock().task(&job.task);
        self.metrics.finished(job, &task);
        self.ledger.finished(job, task);
        self.tracer.record(|spans| spans.job(job));
    }
}
