//! What a whole file will cost and how long it will take, to judge by its sample.

use std::collections::BTreeMap;

use rienda_actors::conversation::Usage;
use rienda_actors::job::{Entry, Record, State};
use rienda_actors::lane::{LaneId, LaneStatus, RampPolicy};
use rienda_actors::money::Money;
use rienda_actors::settings::Settings;
use rienda_actors::store::Group;
use rienda_actors::time::between;
use serde::{Deserialize, Serialize};

use super::batches::BatchStatus;
use super::{Desk, Result};

/// The most journals that are read of a sample.
const MOST_JOBS: usize = 200;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    /// The cost of all rows. It is null if a price is unknown.
    pub cost: Option<Money>,
    /// For the rows that have not run. It is null where a vendor's Batch API sets the pace.
    pub seconds: Option<u64>,
    /// What sets the pace, unless that is only how long one row takes.
    pub limit: Option<String>,
}

/// What the sample's jobs have asked of each lane, together.
#[derive(Default)]
struct Trial {
    jobs: u32,
    cost: Option<Money>,
    loads: BTreeMap<LaneId, Load>,
    is_batched: bool,
}

#[derive(Default)]
struct Load {
    requests: f64,
    input_tokens: f64,
    output_tokens: f64,
    /// Time in flight, without the waits for a permit.
    seconds: f64,
}

impl Trial {
    fn add(&mut self, journal: impl Iterator<Item = Entry>, cost: Option<Money>, settings: &Settings) {
        self.cost = if self.jobs == 0 { cost } else { self.cost.zip(cost).map(|(so_far, more)| so_far + more) };
        self.jobs += 1;
        let (mut lanes, mut sent) = (BTreeMap::new(), BTreeMap::new());
        for Entry { at, record, .. } in journal {
            let mut end = |step, usage: Usage| {
                if let Some((lane, since)) = lanes.get(&step).cloned().zip(sent.remove(&step)) {
                    self.loads.entry(lane).or_default().add(usage, between(since, at).as_secs_f64());
                }
            };
            match record {
                Record::Answered { step, usage, .. } => end(step, usage),
                Record::Returned { step, .. } | Record::Failed { step, .. } => end(step, Usage::default()),
                Record::Planned { step, tool, .. } => drop(lanes.insert(step, LaneId::of_tool(&tool))),
                Record::Sent { step, .. } => drop(sent.insert(step, at)),
                Record::Asked { step, model, .. } => {
                    lanes.insert(step.clone(), settings.pooled(&model));
                    sent.insert(step, at);
                }
                Record::Batched { .. } => self.is_batched = true,
                _ => {}
            }
        }
    }

    fn forecast(&self, rows: u64, rest: u64, lanes: &[LaneStatus], settings: &Settings) -> Forecast {
        let times = |rows: u64| rows as f64 / f64::from(self.jobs);
        let busy: f64 = self.loads.values().map(|load| load.seconds).sum();
        let mut bounds = vec![
            (busy * times(1), None),
            (busy * times(rest) / settings.max_running as f64, Some("`max_running`".into())),
        ];
        for (id, load) in &self.loads {
            let lane = lanes.iter().find(|lane| (&*lane.provider, &*lane.model) == (id.provider(), id.model()));
            let limits = lane.iter().flat_map(|lane| &lane.limits);
            bounds.extend(limits.map(|it| {
                (load.seconds_under(&it.name, it.limit, times(rest)), Some(format!("the `{}` of {id}", it.name)))
            }));
            let ramp = settings.lane(id).ramp.map(|ramp| ramping(ramp, load.requests * times(rest)));
            bounds.extend(ramp.map(|seconds| (seconds, Some(format!("the ramp of {id}")))));
        }
        let (seconds, limit) =
            bounds.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| !self.is_batched).unzip();
        Forecast {
            cost: self.cost.map(|cost| Money::from_ticks((cost.ticks() as f64 * times(rows)).round() as i64)),
            seconds: seconds.map(|seconds| seconds.ceil() as u64),
            limit: limit.flatten(),
        }
    }
}

impl Load {
    fn add(&mut self, usage: Usage, seconds: f64) {
        self.requests += 1.0;
        self.input_tokens += usage.input_tokens as f64;
        self.output_tokens += usage.output_tokens as f64;
        self.seconds += seconds;
    }

    /// How long `times` this load takes under one limit. A daily limit costs time only once it is used up.
    fn seconds_under(&self, name: &str, limit: f64, times: f64) -> f64 {
        let (periods, tokens) = (|amount: f64| amount * times / limit, self.input_tokens + self.output_tokens);
        match name {
            "rpm" => periods(self.requests) * 60.0,
            "tpm" => periods(tokens) * 60.0,
            "input_tpm" => periods(self.input_tokens) * 60.0,
            "output_tpm" => periods(self.output_tokens) * 60.0,
            "rpd" => periods(self.requests).floor() * 86_400.0,
            "tpd" => periods(tokens).floor() * 86_400.0,
            "concurrency" => periods(self.seconds),
            _ => 0.0,
        }
    }
}

/// How long a rate that keeps doubling takes for so many requests.
fn ramping(ramp: RampPolicy, requests: f64) -> f64 {
    let (period, rate) = (ramp.double_every.0.as_secs_f64(), f64::from(ramp.start_rpm.get()) / 60.0);
    period * (1.0 + requests * std::f64::consts::LN_2 / (rate * period)).log2()
}

impl Desk {
    /// `None` unless the batch is a sample whose jobs have finished, and one of them has run to its end.
    pub async fn forecast(&self, batch: &BatchStatus, lanes: &[LaneStatus]) -> Result<Option<Forecast>> {
        let has_finished = batch.jobs.iter().all(|(state, jobs)| state.is_finished() || *jobs == 0);
        let Some(rows) = batch.about.rows.filter(|_| batch.is_sample && has_finished) else { return Ok(None) };
        let (store, settings, mut trial) = (self.keeper.store(), self.keeper.settings(), Trial::default());
        for job in store.list(&Group::Batch(batch.name.clone()).filter(), 0, MOST_JOBS).await? {
            let summary = &job.row.summary;
            if summary.state == State::Done
                && summary.detail.reused_from.is_none()
                && let Some(stored) = store.load(&job.row.id).await?
            {
                let journal = stored.journal.iter().filter_map(|entry| serde_json::from_str(entry).ok());
                trial.add(journal, summary.detail.cost(), &settings);
            }
        }
        let rest = rows.saturating_sub(batch.jobs.values().sum());
        Ok((trial.jobs > 0).then(|| trial.forecast(rows, rest, lanes, &settings)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Two jobs, each with one request of two seconds and 1,000 tokens.
    fn forecast(limits: &[(&str, f64)]) -> Forecast {
        let (settings, mut trial) = (Settings { max_running: 100, ..Settings::default() }, Trial::default());
        let answer = json!({"text": "", "calls": [], "api": "openai", "raw": null});
        let journal = [
            json!({"at": "2026-01-01T00:00:10Z", "kind": "asked", "step": "turn-1", "model": "p/m", "instead_of": null}),
            json!({"at": "2026-01-01T00:00:12Z", "kind": "answered", "step": "turn-1", "model": "p/m", "answer": answer,
                   "usage": {"input_tokens": 900, "output_tokens": 100}}),
        ];
        for cost in ["0.01", "0.03"] {
            let entries = journal.iter().map(|entry| serde_json::from_str(&entry.to_string()).unwrap());
            trial.add(entries, cost.parse().ok(), &settings);
        }
        let limits: Vec<_> =
            limits.iter().map(|(name, limit)| json!({"name": name, "limit": limit, "source": "config"})).collect();
        let lane = json!({"provider": "p", "model": "m", "state": "ready", "in_flight": 0, "waiting": 0, "rpm": 0, "limits": limits});
        trial.forecast(1002, 1000, &[serde_json::from_value(lane).unwrap()], &settings)
    }

    #[test]
    fn the_tightest_limit_sets_the_pace() {
        assert_eq!(
            forecast(&[]),
            Forecast { cost: "20.04".parse().ok(), seconds: Some(20), limit: Some("`max_running`".into()) }
        );
        let pace = |limits| Some(forecast(limits)).and_then(|it| it.seconds.zip(it.limit)).unwrap();
        assert_eq!(pace(&[("rpm", 500.0), ("tpm", 100_000.0), ("rpd", 5000.0)]), (600, "the `tpm` of p/m".into()));
        assert_eq!(pace(&[("rpm", 500.0), ("concurrency", 2.0)]), (1000, "the `concurrency` of p/m".into()));
        assert_eq!(pace(&[("rpd", 400.0)]).0, 2 * 86_400);
    }
}
