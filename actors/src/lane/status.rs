//! What a lane says of itself, to the supervisor and to people.

use serde::{Deserialize, Serialize};

use crate::fault::Reason;
use crate::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LaneState {
    Ready,
    /// Sits out the wait after a 429.
    Limited,
    /// The breaker is open.
    Open,
    /// The breaker lets one probe through.
    HalfOpen,
    /// Out of quota for the day.
    Sleeping,
    Halted,
    /// By an operator.
    Paused,
    /// By the config.
    Disabled,
}

/// What a stall's message tells a person to do, for callers that add advice of their own. This is a public format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    ProviderResume,
    /// To retry a batch's dead rows, or to allow it more.
    MaxDead,
    #[serde(other)]
    Other,
}

/// Why a lane grants nothing for now.
#[derive(Clone, Debug, PartialEq)]
pub struct Stall {
    pub state: LaneState,
    pub reason: Reason,
    /// The cause, and what to do about it.
    pub message: String,
    pub remedy: Remedy,
    pub until: Option<Timestamp>,
    /// Long enough that a job with a fallback should use it.
    pub diverts: bool,
    /// The time from which the stall is not worth a caller's wait.
    pub hopeless_from: Option<Timestamp>,
}

impl Stall {
    /// A stall that only a person ends.
    pub fn indefinite(state: LaneState, reason: Reason, message: String) -> Self {
        Self {
            state,
            reason,
            message,
            remedy: Remedy::Other,
            until: None,
            diverts: true,
            hopeless_from: Some(Timestamp::MIN),
        }
    }

    pub fn paused(what: impl std::fmt::Display, provider: &str) -> Self {
        let message = format!("{what} is paused. To go on: rienda provider resume {provider}");
        Self { remedy: Remedy::ProviderResume, ..Self::indefinite(LaneState::Paused, Reason::Paused, message) }
    }
}

/// What the supervisor needs to know to dispatch for a lane.
#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    /// How many jobs should be on their way to a first permit.
    pub room: usize,
    pub failing: bool,
    pub stall: Option<Stall>,
}

impl Default for Gate {
    /// A lane that has announced no gate yet is sent one job, which makes it announce one.
    fn default() -> Self {
        Self { room: 1, failing: false, stall: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    Config,
    Headers,
    /// What other clients leave of the limit in the headers.
    Shared,
    /// Found from 429s.
    Refusals,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitStatus {
    pub name: String,
    pub limit: f64,
    pub source: Source,
    /// For limits per day.
    pub used: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaneStatus {
    pub provider: String,
    pub model: String,
    pub state: LaneState,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub until: Option<Timestamp>,
    pub probe_at: Option<Timestamp>,
    /// The last request failed, though the lane goes on.
    pub last_failure: Option<String>,
    /// The limit that the next request waits for: its name, or `ramp`.
    pub waits_for: Option<String>,
    pub in_flight: u64,
    pub waiting: usize,
    /// Requests per minute sent over the last few seconds.
    pub rpm: f64,
    /// What the ramp allows, while that is less than the limits do.
    pub ramp_rpm: Option<f64>,
    pub limits: Vec<LimitStatus>,
}
