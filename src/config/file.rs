//! The config file's tables, as they are written. Editors show the doc comments of the keys, by way of
//! the JSON Schema.

use std::borrow::Cow;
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
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::secret::{SecretTemplate, SecretText};
use crate::intake::{Cron, Platform};
use crate::models::Api;

pub type Named<T> = BTreeMap<String, T>;

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Rienda's config")]
pub struct File {
    /// The process that stores and runs jobs.
    pub daemon: Daemon,
    /// How failed requests are repeated, unless a provider, tool, program or step says otherwise.
    pub retry: Retry,
    /// Model APIs.
    pub providers: Named<Provider>,
    /// HTTP endpoints and commands that jobs can call.
    pub tools: Named<Tool>,
    /// MCP servers, whose tools are named `SERVER.TOOL`.
    pub mcp: Named<Mcp>,
    /// Tasks in which a model answers, and may call tools.
    pub agents: Named<Agent>,
    /// Tasks of steps in a line, which are undone if one fails.
    pub workflows: Named<Workflow>,
    /// Tasks that are a process of your own.
    pub programs: Named<Program>,
    /// Jobs from other platforms, each at `POST /hooks/NAME`.
    pub webhooks: Named<Webhook>,
    /// Jobs on a timetable.
    pub schedules: Named<Schedule>,
    /// Where to tell a person of halts, and of held and dead jobs.
    pub alerts: Option<Alerts>,
    /// Where to send OpenTelemetry spans.
    pub traces: Option<crate::observe::Traces>,
}

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Daemon {
    /// Holds the database, the control socket and the lock.
    pub state_dir: PathBuf,
    /// A group that may use the socket too, but not the database.
    pub socket_group: Option<String>,
    /// Jobs that are active at once.
    pub max_running: NonZeroUsize,
    /// How long a stop waits for calls. The default covers the longest timeout of a tool with an effect.
    pub shutdown_grace: Option<Period>,
    /// How long done and cancelled jobs stay.
    pub keep: Period,
    /// An IP address and port for webhooks, the HTTP API, the gateway and metrics.
    pub listen: Option<SocketAddr>,
    /// The bearer token for that port. Without one, only webhooks and `/healthz` are open.
    pub token: Option<SecretText>,
    /// The URL of a PostgreSQL database, which several hosts can share.
    pub database: Option<SecretText>,
    /// With `database`, how long a silent host keeps its jobs.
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
    /// For one whole request.
    #[serde(default = "seconds::<60>")]
    pub timeout: Period,
    /// How long a call through the gateway may wait for its lane and its retries.
    #[serde(default = "seconds::<120>")]
    pub max_wait: Period,
    /// For `openai`: the name under which `max_tokens` is sent. The default depends on the host.
    pub max_tokens_field: Option<String>,
    /// For each model. They are also learnt from response headers and 429s.
    #[serde(default)]
    pub limits: Limits,
    /// Daily limits reset at midnight there. With none they refill evenly; Google's default is Pacific.
    pub day_timezone: Option<Zone>,
    /// Limits for single models.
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

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Model {
    /// Laid over the provider's.
    pub limits: Limits,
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

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// What a model is told.
    #[serde(default)]
    pub description: String,
    /// A JSON Schema. Arguments that do not fit are refused before the call.
    #[serde(default = "Schema::any_object")]
    pub parameters: Schema,
    /// An HTTP endpoint, as a template over `args` and `job`. Set this or `command`.
    pub url: Option<SecretTemplate>,
    /// With `url`: POST, which is the default, GET, PUT, PATCH or DELETE.
    pub method: Option<Method>,
    /// With `url`. The values are templates.
    #[serde(default)]
    pub headers: Named<SecretTemplate>,
    /// With `url`: JSON whose strings are templates. The default is the arguments.
    pub body: Option<JsonTemplate>,
    /// A program, then its arguments as templates. It gets the call's arguments on stdin, as JSON.
    pub command: Option<Vec<Template>>,
    /// With `command`: added to its environment.
    #[serde(default)]
    pub env: Named<SecretText>,
    /// What sending a call a second time would do.
    #[serde(default)]
    pub effect: Effect,
    /// For one call.
    #[serde(default = "seconds::<30>")]
    pub timeout: Period,
    /// A tool that says whether a call ran.
    pub check: Option<String>,
    /// A template. There is one effect for each value, across all jobs.
    pub key: Option<Template>,
    /// Each call waits for a person.
    #[serde(default)]
    pub approval: bool,
    /// Moves HTTP statuses, or exit codes, from their usual outcome.
    #[serde(default)]
    pub outcomes: Outcomes,
    /// `rpm`, `rpd` and `concurrency`.
    #[serde(default)]
    pub limits: Limits,
    /// How the rate grows after a start or a pause, or `false`. It is off unless it is set.
    #[serde(default)]
    pub ramp: Switch<RampPolicy>,
    /// When to stop sending to it for a while, or `false`.
    #[serde(default)]
    pub breaker: Switch<BreakerPolicy>,
    /// Laid over `[retry]`.
    #[serde(default)]
    pub retry: Retry,
}

/// HTTP statuses, or exit codes, that are moved from their usual outcome.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Outcomes {
    /// The call succeeded.
    pub done: Vec<u16>,
    /// It certainly had no effect, and is sent again.
    pub not_run: Vec<u16>,
    /// The tool said no.
    pub refused: Vec<u16>,
    /// It may have had its effect.
    pub unknown: Vec<u16>,
}

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mcp {
    /// A server on stdio: the program and its arguments. Set this or `url`.
    pub command: Option<Vec<String>>,
    /// With `command`: added to its environment.
    #[serde(default)]
    pub env: Named<SecretText>,
    /// A server on streamable HTTP.
    pub url: Option<SecretText>,
    /// With `url`: sent with every request.
    #[serde(default)]
    pub headers: Named<SecretText>,
    /// For all of its tools. The default is `once`.
    pub effect: Option<Effect>,
    /// In place of `effect`: believe the server's read-only and idempotent hints.
    #[serde(default)]
    pub trust_hints: bool,
    /// For one call, with the server's start if that is needed.
    #[serde(default = "seconds::<30>")]
    pub timeout: Period,
    /// Each call of any of its tools waits for a person.
    #[serde(default)]
    pub approval: bool,
    /// Settings for single tools.
    #[serde(default)]
    pub tools: Named<McpTool>,
    /// `rpm`, `rpd` and `concurrency`, for all of its tools together.
    #[serde(default)]
    pub limits: Limits,
    /// How the rate grows after a start or a pause, or `false`. It is off unless it is set.
    #[serde(default)]
    pub ramp: Switch<RampPolicy>,
    /// When to stop sending to it for a while, or `false`.
    #[serde(default)]
    pub breaker: Switch<BreakerPolicy>,
    /// Laid over `[retry]`.
    #[serde(default)]
    pub retry: Retry,
}

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpTool {
    /// What sending a call a second time would do.
    pub effect: Option<Effect>,
    /// A tool that says whether a call ran.
    pub check: Option<String>,
    /// A template. There is one effect for each value, across all jobs.
    pub key: Option<Template>,
    /// Each call waits for a person.
    pub approval: Option<bool>,
    /// Laid over the server's.
    pub retry: Retry,
}

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Program {
    /// The program and its arguments. It gets the job's input on stdin, and its stdout is the output.
    pub command: Vec<String>,
    /// Added to its environment.
    #[serde(default)]
    pub env: Named<SecretText>,
    /// Unless this is `once`, it is started again unasked after it was cut off.
    #[serde(default)]
    pub effect: Effect,
    /// Copies that run at once. The default is 8.
    pub concurrency: Option<NonZeroU64>,
    /// For one start.
    #[serde(default = "seconds::<3600>")]
    pub timeout: Period,
    /// What `rienda call` may call.
    #[serde(default)]
    pub tools: Vec<String>,
    /// Those that it may reach through the gateway. The default is all that are usable and not simulated.
    pub providers: Option<Vec<String>>,
    /// Laid over `[retry]`.
    #[serde(default)]
    pub retry: Retry,
    /// A tool to call when a job dies.
    pub on_dead: Option<ToolUse>,
    /// A tool to call when a job begins to wait for a person.
    pub on_held: Option<ToolUse>,
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// The platform that sends it.
    pub verify: Platform,
    /// What deliveries are verified with.
    pub secret: SecretText,
    /// Also accepted, while a secret is being changed.
    pub old_secret: Option<SecretText>,
    /// For WhatsApp's handshake.
    pub verify_token: Option<SecretText>,
    /// The task.
    pub run: String,
    /// A template over `input` and `headers`: whether an event becomes a job. Each platform has a default.
    pub when: Option<Template>,
    /// A template for the job's key. Each platform has a default.
    pub key: Option<Template>,
    /// A template for the job's thread. For a chat, the default is its conversation.
    pub thread: Option<Template>,
    /// Higher goes first. The default is 10 for a chat, and otherwise 0.
    pub priority: Option<i32>,
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// When it runs, such as `30 2 * * *`.
    pub cron: Cron,
    /// Such as `Europe/Madrid`. The default is UTC.
    pub timezone: Option<Zone>,
    /// The task.
    pub run: String,
    /// One job's input.
    pub input: Option<Value>,
    /// In place of `input`: a file with one job for each row.
    pub file: Option<PathBuf>,
    /// With `file`: the field of each row that is its key.
    pub key_field: Option<String>,
    /// The longest delay that is added to a run.
    pub jitter: Option<Period>,
    /// What to do if the last run has not finished. The default is `skip`.
    #[serde(default)]
    pub overlap: Overlap,
    /// What to do about runs that fell due while no daemon was up. The default is `once`.
    #[serde(default)]
    pub missed: Missed,
    /// Higher goes first.
    #[serde(default)]
    pub priority: i32,
}

/// What a schedule does when its last run has not finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    #[default]
    Skip,
    Queue,
    Allow,
}

/// What a schedule does about runs that fell due while no daemon was up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Missed {
    #[default]
    Once,
    Skip,
    All,
}

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Alerts {
    /// Gets each alert as a JSON POST. Set this or `command`.
    pub url: Option<SecretText>,
    /// With `url`: sent with every alert.
    #[serde(default)]
    pub headers: Named<SecretText>,
    /// A program and its arguments. It gets each alert on stdin, as JSON.
    pub command: Option<Vec<String>>,
    /// With `command`: added to its environment.
    #[serde(default)]
    pub env: Named<SecretText>,
}

fn seconds<const N: u64>() -> Period {
    Period::secs(N)
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Zone(pub TimeZone);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let unknown = |_| format!("`{name}` is not a time zone; write one like Europe/Madrid or UTC");
        TimeZone::get(&name).map(Self).map_err(unknown)
    }
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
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

impl<T: JsonSchema> JsonSchema for Switch<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}Switch", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> schemars::Schema {
        let mut table = T::json_schema(generator);
        table.insert("type".into(), ["object", "boolean"].into());
        table
    }
}
