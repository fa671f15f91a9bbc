//! Where jobs come from: `[webhooks.NAME]` and `[schedules.NAME]`.

use std::path::PathBuf;

use rienda_actors::template::Template;
use rienda_actors::time::Period;
use serde::Deserialize;
use serde_json::Value;

use super::{Cron, Zone};
use crate::config::secret::SecretText;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    Slack,
    Telegram,
    Whatsapp,
    Github,
    Stripe,
    Standard,
}

impl Platform {
    pub fn has_verify_token(self) -> bool {
        self == Self::Whatsapp
    }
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
    /// The task. Set this, `signal` or both.
    pub run: Option<String>,
    /// A template for the name of a signal, whose data is the event. With `run`, it is sent only if a job waits for it.
    pub signal: Option<Template>,
    /// With `run`: a thread's messages that come this close together make one job.
    pub gather: Option<Period>,
    /// The client whose jobs and signals these are.
    pub client: Option<String>,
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
    /// The client whose jobs these are.
    pub client: Option<String>,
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
