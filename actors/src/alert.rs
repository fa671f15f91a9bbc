//! What a person is told.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AlertKind {
    Quota,
    DailyQuota,
    Auth,
    RateLimit,
    BreakerOpen,
    DeadLetter,
    InDoubt,
    Approval,
    UndoFailed,
    ScheduleFailed,
    Unreadable,
    HookFailed,
    Budget,
    /// Sent directly, and never stored.
    StoreDown,
    /// A kind that only a later release knows.
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub kind: AlertKind,
    /// What happened, and what to type next.
    pub text: String,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub job: Option<String>,
    pub task: Option<String>,
    /// The step of that job about which a person is to decide.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// Which budget, and how much of it is spent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<String>,
}

impl Alert {
    pub fn new(kind: AlertKind, text: String) -> Self {
        Self { kind, text, provider: None, model: None, job: None, task: None, step: None, budget: None }
    }

    /// Alerts on one topic that come close together go out as one, with a count. Each decision has its own.
    pub fn topic(&self) -> String {
        match &self.step {
            Some(step) => crate::json::encode(&(self.kind, &self.job, step)),
            None => crate::json::encode(&(
                self.kind,
                &self.provider,
                &self.model,
                self.budget.as_ref().or(self.task.as_ref()),
            )),
        }
    }
}
