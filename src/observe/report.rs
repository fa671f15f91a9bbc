//! Sums stored tallies into the report. Its fields are the JSON that `report --json` prints.

use std::collections::BTreeMap;
use std::time::Duration;

use rienda_actors::money::Money;
use rienda_actors::store::Tally;
use rienda_actors::time::{Timestamp, between};
use serde::{Deserialize, Serialize};

use super::labels::{FailureKind, Lane, Name};
pub use super::tallies::LAST_ATTEMPT;
use super::tallies::{CHART_PERIOD, Series, floor};

const MOST_BARS: u32 = 30;
/// A bar covers this many of the chart's periods: 5 or 15 minutes, 1, 3 or 6 hours, or 1, 7 or 30 days.
const BAR_WIDTHS: [u32; 8] = [1, 3, 12, 36, 72, 288, 7 * 288, 30 * 288];

#[derive(Debug, Serialize, Deserialize)]
pub struct TrafficReport {
    pub since: Timestamp,
    pub until: Timestamp,
    pub lanes: Vec<LaneFigures>,
    pub tasks: Vec<TaskFigures>,
    pub chart: Chart,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LaneFigures {
    #[serde(flatten)]
    pub lane: Lane,
    pub requests: u64,
    pub failed: u64,
    /// Requests that this model took in place of another.
    pub fallbacks: u64,
    pub waited_ms: u64,
    /// Of answered requests, rounded up.
    pub latency_ms: Option<Latency>,
    /// The most frequent first.
    pub failures: Vec<FailureFigures>,
    pub attempts: Vec<AttemptFigures>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub p50: u64,
    pub p95: u64,
    pub p99: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FailureFigures {
    #[serde(flatten)]
    pub failure: FailureKind,
    pub requests: u64,
    /// Over the responses that asked for a wait.
    pub mean_wait_asked_ms: Option<u64>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AttemptFigures {
    pub attempt: u32,
    pub requests: u64,
    pub answered: u64,
    pub waited_ms: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TaskFigures {
    /// `None` for calls through the gateway that belong to no job.
    pub task: Option<Name>,
    pub done: u64,
    /// By reason.
    pub dead: BTreeMap<Name, u64>,
    pub cancelled: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

/// From the first request on, with no gaps.
#[derive(Debug, Serialize, Deserialize)]
pub struct Chart {
    pub period_s: u64,
    pub bars: Vec<Bar>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bar {
    pub at: Timestamp,
    pub requests: u64,
    pub failed: u64,
    /// Jobs.
    #[serde(default)]
    pub done: u64,
    #[serde(default)]
    pub dead: u64,
    /// Of the requests whose price is known.
    #[serde(default)]
    pub cost: Money,
}

impl TrafficReport {
    pub fn new(since: Timestamp, until: Timestamp, tallies: &[Tally]) -> Self {
        let mut sums = Sums::default();
        for tally in tallies {
            match serde_json::from_str(&tally.series) {
                Ok(series) => sums.add(tally.period, series, tally.amount.unsigned_abs()),
                Err(error) => tracing::debug!(%error, "the report passes over a figure of a later version"),
            }
        }
        Self {
            since,
            until,
            lanes: sums.lanes.into_iter().map(|(lane, sums)| sums.figures(lane)).collect(),
            tasks: sums.tasks.into_iter().map(|(task, figures)| TaskFigures { task, ..figures }).collect(),
            chart: Chart::new(&sums.bars, until),
        }
    }
}

#[derive(Default)]
struct Sums {
    lanes: BTreeMap<Lane, LaneSums>,
    tasks: BTreeMap<Option<Name>, TaskFigures>,
    bars: BTreeMap<Timestamp, Bar>,
}

#[derive(Default)]
struct LaneSums {
    attempts: BTreeMap<u32, AttemptFigures>,
    /// Answers by the bound of their latency.
    took: BTreeMap<u64, u64>,
    failures: BTreeMap<FailureKind, FailureSums>,
    fallbacks: u64,
}

#[derive(Default)]
struct FailureSums {
    requests: u64,
    waits: u64,
    waits_ms: u64,
}

impl Sums {
    fn add(&mut self, period: Timestamp, series: Series, amount: u64) {
        let Self { lanes, tasks, bars } = self;
        *match series {
            Series::Sent(lane, attempt) => &mut at(&mut at(lanes, lane).attempts, attempt).requests,
            Series::Answered(lane, attempt) => &mut at(&mut at(lanes, lane).attempts, attempt).answered,
            Series::WaitedMs(lane, attempt) => &mut at(&mut at(lanes, lane).attempts, attempt).waited_ms,
            Series::Took(lane, bound) => at(&mut at(lanes, lane).took, bound),
            Series::Fallbacks(lane) => &mut at(lanes, lane).fallbacks,
            Series::Failed(lane, failure) => &mut at(&mut at(lanes, lane).failures, failure).requests,
            Series::WaitsAsked(lane, failure) => &mut at(&mut at(lanes, lane).failures, failure).waits,
            Series::WaitsAskedMs(lane, failure) => &mut at(&mut at(lanes, lane).failures, failure).waits_ms,
            Series::InputTokens(task) => &mut at(tasks, task).input_tokens,
            Series::OutputTokens(task) => &mut at(tasks, task).output_tokens,
            Series::Done(task) => &mut at(tasks, Some(task)).done,
            Series::Cancelled(task) => &mut at(tasks, Some(task)).cancelled,
            Series::Dead(task, reason) => at(&mut at(tasks, Some(task)).dead, reason),
            Series::ChartSent => &mut at(bars, period).requests,
            Series::ChartFailed => &mut at(bars, period).failed,
            Series::ChartDone => &mut at(bars, period).done,
            Series::ChartDead => &mut at(bars, period).dead,
            Series::ChartCost => return at(bars, period).cost += Money::from_ticks(amount),
        } += amount;
    }
}

fn at<K: Ord, V: Default>(map: &mut BTreeMap<K, V>, key: K) -> &mut V {
    map.entry(key).or_default()
}

impl LaneSums {
    fn figures(self, lane: Lane) -> LaneFigures {
        let failure = |(failure, sums): (_, FailureSums)| FailureFigures {
            failure,
            requests: sums.requests,
            mean_wait_asked_ms: sums.waits_ms.checked_div(sums.waits),
        };
        let mut failures: Vec<_> = self.failures.into_iter().map(failure).collect();
        failures.sort_by_key(|it| std::cmp::Reverse(it.requests));
        let attempts: Vec<_> =
            self.attempts.into_iter().map(|(attempt, it)| AttemptFigures { attempt, ..it }).collect();
        LaneFigures {
            lane,
            requests: attempts.iter().map(|it| it.requests).sum(),
            failed: failures.iter().map(|it| it.requests).sum(),
            fallbacks: self.fallbacks,
            waited_ms: attempts.iter().map(|it| it.waited_ms).sum(),
            latency_ms: Latency::new(&self.took),
            failures,
            attempts,
        }
    }
}

impl Latency {
    fn new(took: &BTreeMap<u64, u64>) -> Option<Self> {
        let answers: u64 = took.values().sum();
        let percentile = |percent: u64| {
            let mut seen = 0;
            took.iter().find_map(|(bound, within)| {
                seen += within;
                (seen * 100 >= answers * percent).then_some(*bound)
            })
        };
        Some(Self { p50: percentile(50)?, p95: percentile(95)?, p99: percentile(99)? })
    }
}

impl Chart {
    fn new(periods: &BTreeMap<Timestamp, Bar>, until: Timestamp) -> Self {
        let first = periods.keys().next().copied();
        let span = first.map_or(Duration::ZERO, |first| between(first, until));
        let [.., widest] = BAR_WIDTHS;
        let width = BAR_WIDTHS.into_iter().find(|width| span <= CHART_PERIOD * *width * (MOST_BARS - 1));
        let step = CHART_PERIOD * width.unwrap_or(widest);
        let starts = std::iter::successors(first.map(|first| floor(first, step)), |start| Some(*start + step));
        let bar = |at: Timestamp| {
            let within = || periods.range(at..at + step).map(|(_, bar)| bar);
            let sum = |of: fn(&Bar) -> u64| within().map(of).sum();
            let (requests, failed) = (sum(|it| it.requests), sum(|it| it.failed));
            Bar {
                at,
                requests,
                failed,
                done: sum(|it| it.done),
                dead: sum(|it| it.dead),
                cost: within().map(|it| it.cost).sum(),
            }
        };
        Self { period_s: step.as_secs(), bars: starts.take_while(|start| *start <= until).map(bar).collect() }
    }
}
