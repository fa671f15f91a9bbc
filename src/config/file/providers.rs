//! `[providers.NAME]`.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use jiff::tz::TimeZone;
use rienda_actors::lane::{BreakerPolicy, Limits, RampPolicy};
use rienda_actors::money::Money;
use rienda_actors::retry::Retry;
use rienda_actors::time::Period;
use serde::Deserialize;

use super::{Allowance, Named, Switch, Zone, seconds};
use crate::config::secret::SecretText;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::VariantArray, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    Openai,
    OpenaiResponses,
    Anthropic,
    Gemini,
    Simulated,
}

impl Api {
    /// The `params` that the vendor's own server refuses, unless `api_version` is set.
    pub fn refused_params(self) -> &'static [&'static str] {
        // Version 2023-06-01 takes them.
        if self == Self::Anthropic { &["temperature", "top_p", "top_k"] } else { &[] }
    }
}

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    /// The format that it speaks. `openai` is Chat Completions, and `simulated` runs inside the daemon.
    pub api: Api,
    /// As that API's official SDK takes it. The default is the vendor's.
    pub base_url: Option<SecretText>,
    /// Such as `${OPENAI_API_KEY}`. Leave it out for a server that needs none.
    pub api_key: Option<SecretText>,
    /// Azure's `api-version`, Anthropic's `anthropic-version`, or the version in Gemini's path.
    pub api_version: Option<String>,
    /// Sent with every request.
    #[serde(default)]
    pub headers: Named<SecretText>,
    /// Whether jobs ask for their answers as streams. The default is true.
    pub stream: Option<bool>,
    /// Whether model requests share connections, where the server offers HTTP/2. The default is true.
    pub http2: Option<bool>,
    /// The longest gap, before an answer or inside it. The default is `timeout` if that is set, and else 5m.
    pub silence: Option<Period>,
    /// For one whole request. The default is 30m.
    timeout: Option<Period>,
    /// How long a call through the gateway may wait for its lane and its retries.
    #[serde(default = "seconds::<120>")]
    pub max_wait: Period,
    /// How often its batches are asked after, for agents with `tier = "batch"`.
    #[serde(default = "seconds::<30>")]
    pub poll: Period,
    /// For `openai`: the name under which `max_tokens` is sent. The default depends on the host.
    pub max_tokens_field: Option<String>,
    /// For each model. They are also learnt from response headers and 429s.
    #[serde(default)]
    pub limits: Limits,
    /// Daily limits reset at midnight there. With none they refill evenly; Google's default is Pacific.
    pub day_timezone: Option<Zone>,
    /// A file of prices in LiteLLM's format. No price is built in.
    pub prices: Option<PathBuf>,
    /// The most that may be spent on it, by jobs and the gateway together.
    pub budget: Option<Allowance>,
    /// Limits and prices for single models.
    #[serde(default)]
    pub models: Named<Model>,
    /// Models that share one set of limits.
    #[serde(default)]
    pub pools: Named<Pool>,
    /// How the rate grows after a start or a pause, or `false`.
    #[serde(default)]
    pub ramp: Switch<RampPolicy>,
    /// When to stop sending to it for a while, or `false`.
    #[serde(default)]
    pub breaker: Switch<BreakerPolicy>,
    /// Laid over `[retry]`.
    #[serde(default)]
    pub retry: Retry,
    /// For `simulated`: how it behaves.
    pub simulate: Option<Simulate>,
}

impl Provider {
    pub fn timeout(&self) -> Period {
        self.timeout.unwrap_or(seconds::<1800>())
    }

    pub fn silence(&self) -> Period {
        self.silence.or(self.timeout).unwrap_or(seconds::<300>()).min(self.timeout())
    }

    pub fn is_xai(&self) -> bool {
        self.base_url.as_ref().and_then(SecretText::literal).is_some_and(|url| url.contains("api.x.ai"))
    }

    /// Where its day begins, if it has one. Google's does, on either of its APIs.
    pub fn day_zone(&self) -> Option<TimeZone> {
        let url = self.base_url.as_ref().and_then(SecretText::literal).unwrap_or_default();
        let is_google = self.api == Api::Gemini || url.contains(".googleapis.com");
        let usual = || is_google.then(|| TimeZone::get("America/Los_Angeles").ok())?;
        self.day_timezone.as_ref().map(|zone| zone.0.clone()).or_else(usual)
    }
}

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Model {
    /// Laid over the provider's.
    pub limits: Option<Limits>,
    /// For a million tokens. It replaces what the price file says.
    pub price: Option<ModelPrice>,
    /// Its entry in the price file, if that has another name.
    pub priced_as: Option<String>,
    /// Under a budget, what is reserved for a request with files. The default is the price file's.
    pub max_input_tokens: Option<NonZeroU64>,
    /// Under a budget, what is reserved for a request that sets no limit. The default is the price file's.
    pub max_output_tokens: Option<NonZeroU64>,
}

#[derive(Clone, Copy, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelPrice {
    /// For a million input tokens.
    pub input: Money,
    /// For a million output tokens, reasoning included.
    pub output: Money,
    /// For input that is read from the cache. The default is `input`.
    pub cached_input: Option<Money>,
    /// For input that is written there. The default is `input`.
    pub cache_write: Option<Money>,
    /// The part of these that a request in a vendor's batch pays. The default is 0.5.
    pub batch_factor: Option<f64>,
}

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    /// Their names, without the provider's.
    pub models: Vec<String>,
    /// For all of them together, laid over the provider's.
    #[serde(default)]
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Simulate {
    /// Requests a minute, above which it answers 429.
    pub rpm: NonZeroU32,
    /// The share of requests that fail, from 0 to 1.
    pub failure_rate: f64,
    /// How long an answer takes, on average.
    pub latency: Period,
    /// For its random choices.
    pub seed: u64,
}

impl Default for Simulate {
    fn default() -> Self {
        let latency = Period(std::time::Duration::from_millis(200));
        Self { rpm: const { NonZeroU32::new(600).unwrap() }, failure_rate: 0.05, latency, seed: 1 }
    }
}
