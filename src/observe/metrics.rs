//! What Prometheus scrapes: counters since the daemon started, and gauges that are read at the scrape.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use regex_lite::Regex;
use rienda_actors::lane::{LaneState, LaneStatus};
use rienda_actors::money::Money;
use rienda_actors::store::{Counts, Row};
use rienda_actors::time::{Timestamp, between};
use rienda_actors::world::Observed;
use strum::VariantArray;

use super::costs::BudgetStatus;
use super::labels::{Labelled, Lane};

const REQUEST_SECONDS: [f64; 11] = [0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0];
const WAIT_SECONDS: [f64; 10] = [0.1, 1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0, 21_600.0, 86_400.0];

type Pairs = Vec<(&'static str, String)>;
type Counters = Family<Pairs, Counter>;
type Histograms = Family<Pairs, Histogram>;

pub struct Metrics {
    requests: Counters,
    retries: Counters,
    fallbacks: Counters,
    tokens: Counters,
    cost: Family<Pairs, Counter<f64, AtomicU64>>,
    latency: Histograms,
    waits: Histograms,
    finished: Counters,
    lifetimes: Histograms,
    pub dropped_spans: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            retries: Family::default(),
            fallbacks: Family::default(),
            tokens: Family::default(),
            cost: Family::default(),
            latency: Family::new_with_constructor(|| Histogram::new(REQUEST_SECONDS)),
            waits: Family::new_with_constructor(|| Histogram::new(WAIT_SECONDS)),
            finished: Family::default(),
            lifetimes: Family::new_with_constructor(|| Histogram::new(WAIT_SECONDS)),
            dropped_spans: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn request(&self, request: &Observed, Labelled { lane, failure, .. }: &Labelled) {
        let outcome = [
            ("outcome", failure.as_ref().map_or("ok", |it| &it.class).to_owned()),
            ("status", or_empty(failure.as_ref().and_then(|it| it.status))),
            ("code", or_empty(failure.as_ref().and_then(|it| it.code.as_ref()))),
        ];
        self.requests.get_or_create(&on(lane, outcome)).inc();
        let plain = on(lane, []);
        // Adding zero makes the series exist, without which Prometheus misses its first rise.
        self.retries.get_or_create(&plain).inc_by((request.attempt > 1).into());
        self.fallbacks.get_or_create(&plain).inc_by(request.is_fallback.into());
        self.latency.get_or_create(&plain).observe(request.took.as_secs_f64());
        self.waits.get_or_create(&plain).observe(request.waited.as_secs_f64());
        if let Some(usage) = request.usage {
            for (direction, tokens) in [("input", usage.input_tokens), ("output", usage.output_tokens)] {
                self.tokens.get_or_create(&on(lane, [("direction", direction.into())])).inc_by(tokens);
            }
            usage.cost.into_iter().for_each(|cost| _ = self.cost.get_or_create(&plain).inc_by(cost.into()));
        }
    }

    pub fn finished(&self, job: &Row, task: &str) {
        let (task, summary) = (("task", task.to_owned()), &job.summary);
        let end = vec![task.clone(), ("state", summary.state.to_string()), ("reason", or_empty(summary.reason))];
        self.finished.get_or_create(&end).inc();
        if let Some(at) = summary.finished_at {
            self.lifetimes.get_or_create(&vec![task]).observe(between(job.created_at, at).as_secs_f64());
        }
    }

    pub fn render(
        &self,
        started_at: Timestamp,
        jobs: &Counts,
        lanes: &[(Lane, &LaneStatus)],
        budgets: &[BudgetStatus],
    ) -> String {
        let registry = &mut Registry::with_prefix("rienda");
        for (name, help, counters) in [
            ("requests", "Requests to models and tools, by outcome", &self.requests),
            ("retries", "Requests that were not a step's first attempt", &self.retries),
            ("fallbacks", "Requests that this model took in place of another", &self.fallbacks),
            ("tokens", "Tokens used", &self.tokens),
            ("jobs_finished", "Jobs that became done, dead or cancelled", &self.finished),
        ] {
            registry.register(name, help, counters.clone());
        }
        for (name, help, histograms) in [
            ("request_duration_seconds", "From sending a request to its outcome", &self.latency),
            ("request_wait_seconds", "Time in the queue, the lane or backoff before a request", &self.waits),
            ("job_duration_seconds", "From a job's submission to its end", &self.lifetimes),
        ] {
            registry.register(name, help, histograms.clone());
        }
        registry.register("cost", "What requests cost, where that is known", self.cost.clone());
        registry.register("spans_dropped", "Spans that did not reach the collector", self.dropped_spans.clone());

        let version = vec![("version", env!("CARGO_PKG_VERSION").into())];
        gauge(registry, "start_time_seconds", "When the daemon started", [(version, started_at.as_second() as f64)]);
        let jobs = jobs.iter().map(|(state, jobs)| (vec![("state", state.to_string())], *jobs as f64));
        gauge(registry, "jobs", "Stored jobs in each state", jobs);
        lane_gauges(registry, lanes);
        budget_gauges(registry, budgets);

        let mut text = String::new();
        encode_registry(&mut text, registry).expect("a string takes any text");
        classic(&text)
    }
}

fn lane_gauges(registry: &mut Registry, lanes: &[(Lane, &LaneStatus)]) {
    let states = lanes.iter().flat_map(|(lane, status)| {
        let is_in = |state: &LaneState| (on(lane, [("state", state.to_string())]), f64::from(*state == status.state));
        LaneState::VARIANTS.iter().map(is_in)
    });
    gauge(registry, "lane_state", "1 for the state that the lane is in, else 0", states);
    let limits = lanes
        .iter()
        .flat_map(|(lane, status)| status.limits.iter().map(|it| (on(lane, [("limit", it.name.clone())]), it.limit)));
    gauge(registry, "lane_limit", "A limit that the lane obeys", limits);
    let used = lanes.iter().flat_map(|(lane, status)| {
        status.limits.iter().filter_map(|it| Some((on(lane, [("limit", it.name.clone())]), it.used?)))
    });
    gauge(registry, "lane_limit_used", "How much of a daily limit is used", used);

    let mut each = |name, help, read: fn(&LaneStatus) -> Option<f64>| {
        gauge(registry, name, help, lanes.iter().filter_map(|(lane, status)| Some((on(lane, []), read(status)?))));
    };
    each("lane_in_flight", "Requests that await their answer", |it| Some(it.in_flight as f64));
    each("lane_waiting", "Requests that await a permit", |it| Some(it.waiting as f64));
    each("lane_rpm", "Requests per minute sent just now", |it| Some(it.rpm));
    each("lane_ramp_rpm", "What the ramp allows, while that is less than the limits do", |it| it.ramp_rpm);
}

fn budget_gauges(registry: &mut Registry, budgets: &[BudgetStatus]) {
    let labels = |it: &BudgetStatus| {
        vec![("owner", it.owner.clone()), ("name", it.name.clone()), ("period", it.period.to_string())]
    };
    let mut each = |name, help, read: fn(&BudgetStatus) -> Money| {
        gauge(registry, name, help, budgets.iter().map(|it| (labels(it), read(it).into())));
    };
    each("budget_limit", "A budget for a day or a month", |it| it.limit);
    each("budget_spent", "What is spent of it in this period", |it| it.spent);
    each("budget_reserved", "What is set aside of it for requests in flight", |it| it.reserved);
}

/// Readings with the same labels add up, as those of the lanes called `other` do.
fn gauge(registry: &mut Registry, name: &str, help: &str, readings: impl IntoIterator<Item = (Pairs, f64)>) {
    let family = Family::<Pairs, Gauge<f64, AtomicU64>>::default();
    for (labels, reading) in readings {
        family.get_or_create(&labels).inc_by(reading);
    }
    registry.register(name, help, family);
}

fn on<const N: usize>(lane: &Lane, more: [(&'static str, String); N]) -> Pairs {
    [("provider", lane.provider.to_string()), ("model", lane.model.to_string())].into_iter().chain(more).collect()
}

/// To Prometheus, an empty label is no label.
fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}

/// The library writes OpenMetrics, which describes a counter without its `_total`. The classic format,
/// which every scraper and `promtool` read, differs only in that.
fn classic(open_metrics: &str) -> String {
    static COUNTER: LazyLock<Regex> =
        LazyLock::new(|| crate::text::pattern(r"(?m)^# HELP (\w+) (.*)\n# TYPE \w+ counter$"));
    COUNTER.replace_all(open_metrics, "# HELP ${1}_total $2\n# TYPE ${1}_total counter").into_owned()
}
