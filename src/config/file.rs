//! The config file's tables, as they are written. `docs/config.md` describes each key.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use jiff::tz::TimeZone;
use rienda_actors::definition::{Agent, ToolUse, Workflow};
use rienda_actors::lane::{BreakerPolicy, Limits, RampPolicy};
use rienda_actors::retry::Retry;
use rienda_actors::schema::Schema;
use rienda_actors::settings::Effect;
use rienda_actors::template::{JsonTemplate, Template};
use rienda_actors::time::Period;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::secret::{SecretTemplate, SecretText};
use crate::intake::{Cron, Platform};
use crate::models::Api;

pub type Named<T> = BTreeMap<String, T>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub daemon: Daemon,
    pub retry: Retry,
    pub providers: Named<Provider>,
    pub tools: Named<Tool>,
    pub mcp: Named<Mcp>,
    pub agents: Named<Agent>,
    pub workflows: Named<Workflow>,
    pub programs: Named<Program>,
    pub webhooks: Named<Webhook>,
    pub schedules: Named<Schedule>,
    pub alerts: Option<Alerts>,
    pub traces: Option<crate::observe::Traces>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Daemon {
    pub state_dir: PathBuf,
    pub socket_group: Option<String>,
    pub max_running: NonZeroUsize,
    pub shutdown_grace: Option<Period>,
    pub keep: Period,
    pub listen: Option<SocketAddr>,
    pub token: Option<SecretText>,
    pub database: Option<SecretText>,
    pub lease: Period,
}

impl Default for Daemon {
    fn default() -> Self {
        Self {
            state_dir: "state".into(),
            socket_group: None,
            max_running: const { NonZeroUsize::new(1000).unwrap() },
            shutdown_grace: None,
            keep: Period::secs(30 * 86_400),
            listen: None,
            token: None,
            database: None,
            lease: Period::secs(15),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub api: Api,
    pub base_url: Option<SecretText>,
    pub api_key: Option<SecretText>,
    pub api_version: Option<String>,
    #[serde(default)]
    pub headers: Named<SecretText>,
    #[serde(default = "seconds::<60>")]
    pub timeout: Period,
    #[serde(default = "seconds::<120>")]
    pub max_wait: Period,
    pub max_tokens_field: Option<String>,
    #[serde(default)]
    pub limits: Limits,
    pub day_timezone: Option<Zone>,
    #[serde(default)]
    pub models: Named<Model>,
    #[serde(default)]
    pub pools: Named<Pool>,
    #[serde(default)]
    pub ramp: Switch<RampPolicy>,
    #[serde(default)]
    pub breaker: Switch<BreakerPolicy>,
    #[serde(default)]
    pub retry: Retry,
    pub simulate: Option<Simulate>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub limits: Limits,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    pub models: Vec<String>,
    #[serde(default)]
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Simulate {
    pub rpm: NonZeroU32,
    pub failure_rate: f64,
    pub latency: Period,
    pub seed: u64,
}

impl Default for Simulate {
    fn default() -> Self {
        let latency = Period(std::time::Duration::from_millis(200));
        Self { rpm: const { NonZeroU32::new(600).unwrap() }, failure_rate: 0.05, latency, seed: 1 }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    #[serde(default)]
    pub description: String,
    #[serde(default = "Schema::any_object")]
    pub parameters: Schema,
    pub url: Option<SecretTemplate>,
    pub method: Option<Method>,
    #[serde(default)]
    pub headers: Named<SecretTemplate>,
    pub body: Option<JsonTemplate>,
    pub command: Option<Vec<Template>>,
    #[serde(default)]
    pub env: Named<SecretText>,
    #[serde(default)]
    pub effect: Effect,
    #[serde(default = "seconds::<30>")]
    pub timeout: Period,
    pub check: Option<String>,
    pub key: Option<Template>,
    #[serde(default)]
    pub approval: bool,
    #[serde(default)]
    pub outcomes: Outcomes,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub ramp: Switch<RampPolicy>,
    #[serde(default)]
    pub breaker: Switch<BreakerPolicy>,
    #[serde(default)]
    pub retry: Retry,
}

/// HTTP statuses, or exit codes, that are moved from their usual outcome.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Outcomes {
    pub done: Vec<u16>,
    pub not_run: Vec<u16>,
    pub refused: Vec<u16>,
    pub unknown: Vec<u16>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mcp {
    pub command: Option<Vec<String>>,
    #[serde(default)]
    pub env: Named<SecretText>,
    pub url: Option<SecretText>,
    #[serde(default)]
    pub headers: Named<SecretText>,
    pub effect: Option<Effect>,
    #[serde(default)]
    pub trust_hints: bool,
    #[serde(default = "seconds::<30>")]
    pub timeout: Period,
    #[serde(default)]
    pub approval: bool,
    #[serde(default)]
    pub tools: Named<McpTool>,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub ramp: Switch<RampPolicy>,
    #[serde(default)]
    pub breaker: Switch<BreakerPolicy>,
    #[serde(default)]
    pub retry: Retry,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpTool {
    pub effect: Option<Effect>,
    pub check: Option<String>,
    pub key: Option<Template>,
    pub approval: Option<bool>,
    pub retry: Retry,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Program {
    pub command: Vec<String>,
    #[serde(default)]
    pub env: Named<SecretText>,
    #[serde(default)]
    pub effect: Effect,
    pub concurrency: Option<NonZeroU64>,
    #[serde(default = "seconds::<3600>")]
    pub timeout: Period,
    #[serde(default)]
    pub tools: Vec<String>,
    pub providers: Option<Vec<String>>,
    #[serde(default)]
    pub retry: Retry,
    pub on_dead: Option<ToolUse>,
    pub on_held: Option<ToolUse>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub verify: Platform,
    pub secret: SecretText,
    pub old_secret: Option<SecretText>,
    pub verify_token: Option<SecretText>,
    pub run: String,
    pub when: Option<Template>,
    pub key: Option<Template>,
    pub thread: Option<Template>,
    pub priority: Option<i32>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub cron: Cron,
    pub timezone: Option<Zone>,
    pub run: String,
    pub input: Option<Value>,
    pub file: Option<PathBuf>,
    pub key_field: Option<String>,
    pub jitter: Option<Period>,
    #[serde(default)]
    pub overlap: Overlap,
    #[serde(default)]
    pub missed: Missed,
    #[serde(default)]
    pub priority: i32,
}

/// What a schedule does when its last run has not finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    #[default]
    Skip,
    Queue,
    Allow,
}

/// What a schedule does about runs that fell due while no daemon was up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Missed {
    #[default]
    Once,
    Skip,
    All,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alerts {
    pub url: Option<SecretText>,
    #[serde(default)]
    pub headers: Named<SecretText>,
    pub command: Option<Vec<String>>,
    #[serde(default)]
    pub env: Named<SecretText>,
}

fn seconds<const N: u64>() -> Period {
    Period::secs(N)
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Zone(pub TimeZone);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let unknown = |_| format!("`{name}` is not a time zone; write one like Europe/Madrid or UTC");
        TimeZone::get(&name).map(Self).map_err(unknown)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Method(pub reqwest::Method);

impl TryFrom<String> for Method {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        use reqwest::Method as M;
        let known = [M::GET, M::POST, M::PUT, M::PATCH, M::DELETE]
            .into_iter()
            .find(|it| it.as_str().eq_ignore_ascii_case(&name));
        known.map(Self).ok_or_else(|| format!("`{name}` is not GET, POST, PUT, PATCH or DELETE"))
    }
}

/// A table, `true` for its defaults, or `false`.
#[derive(Clone, Copy, Debug, Default)]
pub enum Switch<T> {
    #[default]
    Unset,
    Off,
    On(T),
}

impl<T: Default> Switch<T> {
    pub fn or_on(self) -> Option<T> {
        if let Self::Unset = self { Some(T::default()) } else { self.or_off() }
    }

    pub fn or_off(self) -> Option<T> {
        if let Self::On(value) = self { Some(value) } else { None }
    }
}

/// By hand, since an untagged enum would lose the place and the cause of an error in the table.
impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for Switch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + Default> Visitor<'de> for Either<T> {
            type Value = Switch<T>;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a table, true or false")
            }

            fn visit_bool<E: de::Error>(self, on: bool) -> Result<Self::Value, E> {
                Ok(if on { Switch::On(T::default()) } else { Switch::Off })
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(table)).map(Switch::On)
            }
        }

        deserializer.deserialize_any(Either(PhantomData))
    }
}
