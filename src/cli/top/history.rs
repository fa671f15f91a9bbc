//! What the last minute of statuses adds up to.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rienda_actors::job::State;
use rienda_actors::lane::LaneStatus;
use rienda_actors::time::{Timestamp, between, seconds};

use crate::server::view::Status;

const KEPT: usize = 60;
/// The least time between samples. A key press refreshes sooner, which would squeeze the time axis.
const SPACING: Duration = Duration::from_millis(900);
/// How many of the latest samples set the pace.
const PACE_OVER: usize = 30;

#[derive(Default)]
pub struct History(VecDeque<Sample>);

struct Sample {
    at: Timestamp,
    backlog: u64,
    finished: u64,
    rpm: BTreeMap<String, f64>,
}

pub fn lane_name(lane: &LaneStatus) -> String {
    format!("{}/{}", lane.provider, lane.model)
}

impl History {
    pub fn add(&mut self, status: &Status, at: Timestamp) {
        if self.0.back().is_some_and(|last| at >= last.at && between(last.at, at) < SPACING) {
            return;
        }
        let jobs =
            |is_meant: fn(State) -> bool| status.jobs.iter().filter(|(it, _)| is_meant(**it)).map(|it| it.1).sum();
        self.0.push_back(Sample {
            at,
            backlog: jobs(|state| matches!(state, State::Queued | State::Running)),
            finished: jobs(State::is_finished),
            rpm: status.lanes.iter().chain(&status.tools).map(|lane| (lane_name(lane), lane.rpm)).collect(),
        });
        if self.0.len() > KEPT {
            self.0.pop_front();
        }
    }

    /// Oldest first.
    pub fn rpm(&self, lane: &LaneStatus) -> Vec<f64> {
        let name = lane_name(lane);
        self.0.iter().map(|sample| sample.rpm.get(&name).copied().unwrap_or(0.0)).collect()
    }

    /// Jobs that are queued or running, oldest first.
    pub fn backlog(&self) -> Vec<f64> {
        self.0.iter().map(|sample| sample.backlog as f64).collect()
    }

    /// Jobs finished a second, while there were any to finish. `None` before that has been seen.
    pub fn pace(&self) -> Option<f64> {
        let steps = self.0.iter().zip(self.0.iter().skip(1)).rev().take(PACE_OVER);
        let (jobs, time) =
            steps.filter(|(before, _)| before.backlog > 0).fold((0, 0.0), |(jobs, time), (before, after)| {
                // Retention and retries take jobs out of the count.
                (
                    jobs + after.finished.saturating_sub(before.finished),
                    time + between(before.at, after.at).as_secs_f64(),
                )
            });
        (time > 0.0).then(|| jobs as f64 / time)
    }

    /// How long the backlog would take at the present pace, with no new jobs.
    pub fn time_to_drain(&self) -> Option<Duration> {
        Some(seconds(self.0.back()?.backlog as f64 / self.pace().filter(|pace| *pace > 0.0)?))
    }
}
