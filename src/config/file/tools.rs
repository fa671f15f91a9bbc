//! What a job can set going: `[tools.NAME]`, `[mcp.NAME]` and `[programs.NAME]`.

use std::num::NonZeroU64;

use rienda_actors::condition::Condition;
use rienda_actors::definition::Hooks;
use rienda_actors::lane::{BreakerPolicy, Limits, RampPolicy};
use rienda_actors::money::Budget;
use rienda_actors::retry::Retry;
use rienda_actors::schema::Schema;
use rienda_actors::settings::Effect;
use rienda_actors::template::{JsonTemplate, Template};
use rienda_actors::time::Period;
use serde::Deserialize;
use serde_json::Value;

use super::{Method, Named, Pattern, Switch, seconds};
use crate::config::secret::{SecretTemplate, SecretText};

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// What a model is told.
    #[serde(default)]
    pub description: String,
    /// A JSON Schema. Arguments that do not fit are refused before the call.
    #[serde(default = "Schema::any_object")]
    pub parameters: Schema,
    /// An HTTP endpoint, as a template over `args` and `job`. Set this, `command` or `task`.
    pub url: Option<SecretTemplate>,
    /// With `url`: POST, which is the default, GET, PUT, PATCH or DELETE.
    pub method: Option<Method>,
    /// With `url`. The values are templates.
    #[serde(default)]
    pub headers: Named<SecretTemplate>,
    /// With `url`: JSON whose strings are templates. The default is the arguments. It is sent as a form
    /// if `headers` gives that content type.
    pub body: Option<JsonTemplate>,
    /// With `url`: a secret such as `whsec_...`, with which each request is signed as Standard Webhooks has it.
    pub sign: Option<SecretText>,
    /// A program, then its arguments as templates. It gets the call's arguments on stdin, as JSON.
    pub command: Option<Vec<Template>>,
    /// With `command`: added to its environment.
    #[serde(default)]
    pub env: Named<SecretText>,
    /// A call makes a child job of this task, whose input is the arguments and whose output is the result.
    pub task: Option<String>,
    /// With `task`: the child's input, as JSON whose strings are templates over `args` and `job`.
    pub input: Option<JsonTemplate>,
    /// With `task`: the call answers at once with the child's id, and the child lives on alone.
    #[serde(default)]
    pub detach: bool,
    /// What sending a call a second time would do.
    #[serde(default)]
    pub effect: Effect,
    /// For one call.
    #[serde(default = "Tool::usual_timeout")]
    pub timeout: Period,
    /// A tool that says whether a call ran.
    pub check: Option<String>,
    /// A template. There is one effect for each value, across all jobs.
    pub key: Option<Template>,
    /// As the undo of an agent step, it takes back that agent's calls of these tools, and so frees their keys.
    #[serde(default)]
    pub undoes: Vec<String>,
    /// Each call waits for a person.
    #[serde(default)]
    pub approval: bool,
    /// With `approval`: after this long, the call counts as rejected.
    pub approval_timeout: Option<Period>,
    /// Its calls may run beside others of the same answer. The default is true if its effect is `none`, or it has `task`.
    pub parallel: Option<bool>,
    /// Moves answers from their usual outcome, by HTTP status, exit code or what they hold.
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

impl Tool {
    pub fn usual_timeout() -> Period {
        Period::secs(30)
    }

    /// All that can read `job`, by their keys.
    pub fn templates(&self) -> [(&'static str, Vec<Template>); 6] {
        let leaves = |json: &Option<JsonTemplate>| json.as_ref().map(JsonTemplate::leaves).unwrap_or_default();
        [
            ("url", self.url.iter().flat_map(|url| url.templates()).cloned().collect()),
            ("headers", self.headers.values().flat_map(|value| value.templates()).cloned().collect()),
            ("body", leaves(&self.body)),
            ("input", leaves(&self.input)),
            ("command", self.command.clone().unwrap_or_default()),
            ("key", Vec::from_iter(self.key.clone())),
        ]
    }
}

/// Answers that are moved from their usual outcome.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Outcomes {
    /// The call succeeded.
    pub done: Vec<Sign>,
    /// It certainly had no effect, and is sent again.
    pub not_run: Vec<Sign>,
    /// The tool said no.
    pub refused: Vec<Sign>,
    /// It may have had its effect.
    pub unknown: Vec<Sign>,
}

/// An HTTP status or an exit code, or a condition over `result` and `status`.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, untagged)]
pub enum Sign {
    Code(u16),
    When(#[schemars(with = "String")] Condition),
}

impl TryFrom<Value> for Sign {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        match (written.as_u64().map(u16::try_from), written) {
            (Some(Ok(code)), _) => Ok(Self::Code(code)),
            (_, Value::String(source)) => source.try_into().map(Self::When),
            _ => Err(r#"write a status such as 409, or a condition such as "{{ result.ok == false }}""#.into()),
        }
    }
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
    /// Believe that a tool which answers with an error has had no effect.
    #[serde(default)]
    pub trust_errors: bool,
    /// For one call, with the server's start if that is needed.
    #[serde(default = "seconds::<30>")]
    pub timeout: Period,
    /// Each call of any of its tools waits for a person.
    #[serde(default)]
    pub approval: bool,
    /// After this long, a call that waits for a person counts as rejected.
    pub approval_timeout: Option<Period>,
    /// Its tools' calls may run beside others of the same answer. The default is true where the effect is `none`.
    pub parallel: Option<bool>,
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
    /// As the undo of an agent step, it takes back that agent's calls of these tools, and so frees their keys.
    pub undoes: Vec<String>,
    /// Each call waits for a person.
    pub approval: Option<bool>,
    /// After this long, a call that waits for a person counts as rejected.
    pub approval_timeout: Option<Period>,
    /// Its calls may run beside others of the same answer.
    pub parallel: Option<bool>,
    /// Laid over the server's.
    pub retry: Retry,
}

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Program {
    /// What it does, for the console and for assistants that choose among tasks.
    pub description: Option<String>,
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
    /// The most that its requests through the gateway may spend.
    pub budget: Option<Budget>,
    /// Laid over `[retry]`.
    #[serde(default)]
    pub retry: Retry,
    /// Regular expressions for what else differs from start to start in its model requests, beside times and UUIDs.
    #[serde(default)]
    pub replay_ignore: Vec<Pattern>,
    /// A tool to call when a job is done, or a list of them.
    #[serde(default)]
    pub on_done: Hooks,
    /// The same, for when a job dies.
    #[serde(default)]
    pub on_dead: Hooks,
    /// The same, for when a job begins to wait for a person.
    #[serde(default)]
    pub on_held: Hooks,
}
