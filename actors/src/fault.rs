//! Why a request failed, and why a job waits or died.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

/// What a failure means for the job and its lane, whatever status it came under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Class {
    RateLimit,
    Overloaded,
    Server,
    Timeout,
    Network,
    DailyQuota,
    Quota,
    Auth,
    Invalid,
    /// A class that only a later release knows.
    #[serde(other)]
    Other,
}

impl Class {
    /// Sending the same request again cannot help.
    pub fn is_permanent(self) -> bool {
        matches!(self, Self::Quota | Self::Auth | Self::Invalid)
    }
}

/// What a provider said of a request that did not fit its model's context.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TooLong {
    /// The most input tokens that it would have taken.
    pub limit: Option<u32>,
    /// The input tokens that it counted.
    pub tokens: Option<u32>,
}

/// How the message begins in each fault of a command or program. Nothing else that is stored tells these from a
/// server's faults, so the words must stay.
pub mod process {
    pub const UNSTARTED: &str = "cannot start";
    pub const EXITED: &str = "exit status";
    pub const SIGNALLED: &str = "ended by";
    pub const OVERDUE: &str = "still running after";
    pub const UNCLAIMED: &str = "whoever asked for it has gone";
    pub const ABANDONED: &str = "the program ended before its command had";

    pub(super) const ALL: [&str; 6] = [UNSTARTED, EXITED, SIGNALLED, OVERDUE, UNCLAIMED, ABANDONED];
}

/// One failed request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub class: Class,
    pub status: Option<u16>,
    pub code: Option<String>,
    pub message: String,
    pub request_id: Option<String>,
    /// The wait that the response asked for, in seconds.
    pub wait_s: Option<f64>,
    /// No request on this lane can succeed, for a fault of its set-up such as a model that does not exist.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lane_wide: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub too_long: Option<TooLong>,
    /// The provider works, but what the model wrote is of no use. Not stored: it only matters for settling the attempt.
    #[serde(skip)]
    pub bad_sample: bool,
    /// The next request will be put another way, so this one spends no attempt. Not stored.
    #[serde(skip)]
    pub is_remedied: bool,
    /// The request never left this host. Not stored.
    #[serde(skip)]
    pub is_unsent: bool,
    /// The request shared a connection with another, whose failure the lane has already been told of.
    #[serde(skip)]
    pub is_echo: bool,
}

impl Fault {
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        let (message, lane_wide, bad_sample, is_remedied) = (message.into(), false, false, false);
        Self {
            class,
            status: None,
            code: None,
            message,
            request_id: None,
            wait_s: None,
            too_long: None,
            lane_wide,
            bad_sample,
            is_remedied,
            is_unsent: false,
            is_echo: false,
        }
    }

    pub fn unsent(message: impl Into<String>) -> Self {
        Self { is_unsent: true, ..Self::new(Class::Network, message) }
    }

    /// A model request that was refused or never sent costs nothing. Any other may have been billed.
    pub fn is_free(&self) -> bool {
        match self.status {
            Some(408 | 499) => false,
            Some(300..500) => true,
            Some(status) => status >= 500 && self.class == Class::Overloaded,
            None => self.is_unsent || self.class == Class::Invalid,
        }
    }

    pub fn with_code(self, code: impl Into<String>) -> Self {
        Self { code: Some(code.into()), ..self }
    }

    pub fn wait(&self) -> Option<Duration> {
        self.wait_s.map(crate::time::seconds).filter(|wait| !wait.is_zero())
    }

    /// Whether the fault is this request's own, and says nothing of its lane.
    pub fn is_own(&self) -> bool {
        self.bad_sample || (self.class == Class::Invalid && !self.lane_wide)
    }

    /// Whether it is a command or a program that failed.
    pub fn is_of_process(&self) -> bool {
        self.status.is_none() && process::ALL.iter().any(|opening| self.message.starts_with(opening))
    }

    /// The class, unless it would mislead a person: a process's fault is filed under a server or a network that it
    /// does not have.
    pub fn shown_class(&self) -> Option<Class> {
        Some(self.class).filter(|class| !(matches!(class, Class::Server | Class::Network) && self.is_of_process()))
    }

    /// Every request will fail this way until a person acts.
    pub fn halts(&self) -> bool {
        self.lane_wide || matches!(self.class, Class::Quota | Class::Auth)
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.status, &self.code) {
            (Some(status), Some(code)) => write!(f, "{status} {code}: ")?,
            (Some(status), None) => write!(f, "{status}: ")?,
            (None, _) => {}
        }
        f.write_str(&self.message)
    }
}

/// Why a job waits, is held or died.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr, VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    RateLimit,
    Overloaded,
    Server,
    Timeout,
    Network,
    DailyQuota,
    Quota,
    Auth,
    Invalid,
    Paused,
    InDoubt,
    Approval,
    Tool,
    Budget,
    Crash,
    UndoFailed,
    Restored,
    Diverged,
    /// The job is set aside, since what is stored of it cannot be read.
    Unreadable,
    Sleep,
    Signal,
    Child,
    VendorBatch,
    /// A reason that only a later release knows.
    #[serde(other)]
    Other,
}

impl Reason {
    /// For what a user typed, where a word that is not known is a mistake.
    pub fn deserialize_known<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        let known = |word: String| word.parse().map_err(|_| D::Error::unknown_variant(&word, Self::VARIANTS));
        Option::deserialize(deserializer)?.map(known).transpose()
    }
}

impl From<Class> for Reason {
    fn from(class: Class) -> Self {
        match class {
            Class::RateLimit => Self::RateLimit,
            Class::Overloaded => Self::Overloaded,
            Class::Server => Self::Server,
            Class::Timeout => Self::Timeout,
            Class::Network => Self::Network,
            Class::DailyQuota => Self::DailyQuota,
            Class::Quota => Self::Quota,
            Class::Auth => Self::Auth,
            Class::Invalid => Self::Invalid,
            Class::Other => Self::Other,
        }
    }
}
