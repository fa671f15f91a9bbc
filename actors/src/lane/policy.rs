//! A lane's name and its configured rules.

use std::num::NonZeroU32;
use std::num::NonZeroU64;
use std::sync::Arc;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::Period;

/// The provider that the lanes of tools belong to.
pub const TOOLS: &str = "tools";

/// `provider/model`. The model's name may hold slashes of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct LaneId(Arc<str>);

impl LaneId {
    pub fn new(provider: &str, model: &str) -> Self {
        Self(format!("{provider}/{model}").into())
    }

    /// All the tools of an MCP server share its lane.
    pub fn of_tool(tool: &str) -> Self {
        Self::new(TOOLS, tool.split_once('.').map_or(tool, |(server, _)| server))
    }

    /// Stands for all the lanes of a provider.
    pub fn whole(provider: &str) -> Self {
        Self::new(provider, "")
    }

    pub fn provider(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(provider, _)| provider)
    }

    pub fn model(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, model)| model)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::str::FromStr for LaneId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = text.split_once('/').is_some_and(|(provider, model)| !provider.is_empty() && !model.is_empty());
        if named && text.len() <= 256 && !text.contains(|c: char| c.is_whitespace() || c.is_control()) {
            Ok(Self(text.into()))
        } else {
            Err(format!("`{}` is not a model; write it as PROVIDER/MODEL", crate::json::clip(text, 80)))
        }
    }
}

impl TryFrom<String> for LaneId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl std::fmt::Display for LaneId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// Requests a minute.
    pub rpm: Option<NonZeroU64>,
    /// Tokens a minute, input and output together.
    pub tpm: Option<NonZeroU64>,
    /// Input tokens a minute.
    pub input_tpm: Option<NonZeroU64>,
    /// Output tokens a minute.
    pub output_tpm: Option<NonZeroU64>,
    /// Requests a day.
    pub rpd: Option<NonZeroU64>,
    /// Tokens a day.
    pub tpd: Option<NonZeroU64>,
    /// Requests in flight at once.
    pub concurrency: Option<NonZeroU64>,
}

impl Limits {
    pub fn over(self, below: Self) -> Self {
        Self {
            rpm: self.rpm.or(below.rpm),
            tpm: self.tpm.or(below.tpm),
            input_tpm: self.input_tpm.or(below.input_tpm),
            output_tpm: self.output_tpm.or(below.output_tpm),
            rpd: self.rpd.or(below.rpd),
            tpd: self.tpd.or(below.tpd),
            concurrency: self.concurrency.or(below.concurrency),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RampPolicy {
    /// Requests a minute to begin with.
    pub start_rpm: NonZeroU32,
    /// Tokens a minute to begin with. The default is 1,000 for each of `start_rpm`.
    pub start_tpm: Option<NonZeroU64>,
    /// How long the rate takes to double.
    pub double_every: Period,
}

impl RampPolicy {
    pub(super) fn start_tpm(self) -> u64 {
        self.start_tpm.map_or(u64::from(self.start_rpm.get()) * 1000, NonZeroU64::get)
    }
}

impl Default for RampPolicy {
    fn default() -> Self {
        Self { start_rpm: const { NonZeroU32::new(120).unwrap() }, start_tpm: None, double_every: Period::secs(10) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BreakerPolicy {
    /// It opens after this many failures in a row.
    pub failures: NonZeroU32,
    /// It opens when this share of the last 20 requests has failed.
    pub error_rate: f64,
    /// How long it stays open before the first probe.
    pub cooldown: Period,
}

impl Default for BreakerPolicy {
    fn default() -> Self {
        Self { failures: const { NonZeroU32::new(5).unwrap() }, error_rate: 0.5, cooldown: Period::secs(30) }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LanePolicy {
    pub limits: Limits,
    pub ramp: Option<RampPolicy>,
    pub breaker: Option<BreakerPolicy>,
    /// Daily limits reset at midnight in this zone. With none, they refill evenly through the day.
    pub day_zone: Option<TimeZone>,
    /// Why the lane can send nothing under this config, such as a key that is not set.
    pub disabled: Option<String>,
}
