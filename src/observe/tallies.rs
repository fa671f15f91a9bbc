//! The report's figures: added up in memory, and added to the store's soon after.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rienda_actors::job::State;
use rienda_actors::json::encode;
use rienda_actors::store::{Row, Store, Tally};
use rienda_actors::time::{HOUR, Timestamp};
use rienda_actors::world::Observed;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::GATHERING;
use super::labels::{FailureKind, Labelled, Lane, Name};

pub const PERIOD: Duration = HOUR;
/// The chart has only a few series, so it can afford more rows of each.
pub const CHART_PERIOD: Duration = Duration::from_secs(300);
/// Later attempts are counted with this one.
pub const LAST_ATTEMPT: u32 = 10;

/// What a tally counts. This is a stored format: add to it, and change nothing that is here.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Series {
    /// Requests, by the number of their attempt, which the next two have as well.
    Sent(Lane, u32),
    Answered(Lane, u32),
    WaitedMs(Lane, u32),
    /// Answers that took up to this many milliseconds, and more than the bound before.
    Took(Lane, u64),
    Fallbacks(Lane),
    Failed(Lane, FailureKind),
    /// Failures whose response asked for a wait, and the sum of those waits.
    WaitsAsked(Lane, FailureKind),
    WaitsAskedMs(Lane, FailureKind),
    /// By task.
    InputTokens(Option<Name>),
    OutputTokens(Option<Name>),
    Done(Name),
    Cancelled(Name),
    /// By task and reason.
    Dead(Name, Name),
    ChartSent,
    ChartFailed,
    /// Jobs.
    ChartDone,
    ChartDead,
    /// In ticks of money.
    ChartCost,
}

impl Series {
    fn period(&self) -> Duration {
        use Series::*;
        if matches!(self, ChartSent | ChartFailed | ChartDone | ChartDead | ChartCost) { CHART_PERIOD } else { PERIOD }
    }

    /// The most that one amount may add. An absurd count of tokens from a provider must not overflow the store's sums.
    fn most(&self) -> u64 {
        if *self == Self::ChartCost { 1 << 44 } else { u32::MAX.into() }
    }
}

#[derive(Default)]
pub struct Ledger {
    unsaved: Mutex<HashMap<(Timestamp, Series), u64>>,
    changed: Notify,
    /// Held while figures are neither here nor in the store, so that a report waits for them.
    saving: tokio::sync::Mutex<()>,
}

impl Ledger {
    pub fn request(&self, request: &Observed, Labelled { lane, task, failure }: &Labelled) {
        let (lane, attempt) = (|| lane.clone(), request.attempt.min(LAST_ATTEMPT));
        let usage = request.usage.unwrap_or_default();
        let mut amounts = vec![
            (Series::Sent(lane(), attempt), 1),
            (Series::WaitedMs(lane(), attempt), millis(request.waited)),
            (Series::Fallbacks(lane()), request.is_fallback.into()),
            (Series::InputTokens(task.clone()), usage.input_tokens),
            (Series::OutputTokens(task.clone()), usage.output_tokens),
            (Series::ChartSent, 1),
            (Series::ChartCost, usage.cost.map_or(0, |cost| cost.ticks().unsigned_abs())),
        ];
        match failure {
            None => amounts.extend([
                (Series::Answered(lane(), attempt), 1),
                (Series::Took(lane(), latency_bound(millis(request.took))), 1),
            ]),
            Some(failure) => {
                let asked = request.fault.and_then(|fault| fault.wait());
                amounts.extend([
                    (Series::Failed(lane(), failure.clone()), 1),
                    (Series::WaitsAsked(lane(), failure.clone()), asked.is_some().into()),
                    (Series::WaitsAskedMs(lane(), failure.clone()), asked.map_or(0, millis)),
                    (Series::ChartFailed, 1),
                ]);
            }
        }
        self.add(request.sent_at + request.took, amounts);
    }

    pub fn finished(&self, job: &Row, task: Name) {
        let series = match job.summary.state {
            State::Done => Series::Done(task),
            State::Dead => Series::Dead(task, job.summary.reason.map_or("unknown", <&str>::from).into()),
            _ => Series::Cancelled(task),
        };
        let if_it_is = |state| u64::from(job.summary.state == state);
        let amounts =
            [(series, 1), (Series::ChartDone, if_it_is(State::Done)), (Series::ChartDead, if_it_is(State::Dead))];
        self.add(job.summary.finished_at.unwrap_or(job.created_at), amounts);
    }

    fn add(&self, at: Timestamp, amounts: impl IntoIterator<Item = (Series, u64)>) {
        let mut unsaved = self.unsaved.lock();
        if unsaved.is_empty() {
            self.changed.notify_one();
        }
        for (series, amount) in amounts.into_iter().filter(|(_, amount)| *amount > 0) {
            let amount = amount.min(series.most());
            *unsaved.entry((floor(at, series.period()), series)).or_default() += amount;
        }
    }

    pub fn take(&self) -> Vec<Tally> {
        let unsaved = std::mem::take(&mut *self.unsaved.lock());
        let tally =
            |((period, series), sum): (_, u64)| Tally { period, series: encode(&series), amount: sum.cast_signed() };
        unsaved.into_iter().map(tally).collect()
    }

    /// Never returns.
    pub async fn keep(self: &Arc<Self>, store: &Arc<dyn Store>) {
        loop {
            self.changed.notified().await;
            tokio::time::sleep(GATHERING).await;
            self.flush(store).await;
        }
    }

    /// The write goes on if the caller stops waiting. One that fails is not repeated, since it may
    /// have been applied.
    pub async fn flush(self: &Arc<Self>, store: &Arc<dyn Store>) {
        let (ledger, store) = (self.clone(), store.clone());
        let saving = tokio::spawn(async move {
            let _turn = ledger.saving.lock().await;
            let tallies = ledger.take();
            if tallies.is_empty() { Ok(()) } else { store.add_tallies(tallies).await }
        });
        if let Err(error) = async { anyhow::Ok(saving.await??) }.await {
            tracing::warn!(%error, "cannot store the report's latest figures, so it may count too few");
        }
    }
}

/// The start of the period that holds `at`.
pub fn floor(at: Timestamp, period: Duration) -> Timestamp {
    let second = at.as_second();
    Timestamp::from_second(second - second.rem_euclid(period.as_secs().cast_signed())).unwrap_or(at)
}

/// Rounds up to 10, 15, 20, 30, 50, 70, 100, 150 and so on.
fn latency_bound(millis: u64) -> u64 {
    let mut bounds = (0..10).flat_map(|power| [10, 15, 20, 30, 50, 70].map(|step| step * 10u64.pow(power)));
    bounds.find(|bound| millis <= *bound).unwrap_or(u64::MAX)
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
