//! `[clients.NAME]`, and the budget that a client or a provider can have.

use rienda_actors::lane::Limits;
use rienda_actors::money::{Budget, Money};
use serde::Deserialize;

use crate::config::secret::SecretText;

/// In a list of names, it stands for all.
pub const ALL: &str = "*";

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Client {
    /// Its bearer token on `listen`, and its API key for the gateway. One that only webhooks or schedules name needs none.
    pub token: Option<SecretText>,
    /// The tasks that it may run, or `"*"`. The default is none.
    #[serde(default)]
    pub tasks: Names,
    /// The providers that it may use through the gateway or choose with `model`, or `"*"`. The default is none.
    #[serde(default)]
    pub providers: Names,
    /// The most that its jobs and its requests through the gateway may spend.
    pub budget: Option<Allowance>,
    /// For all of its model requests together.
    pub limits: Option<Limits>,
    /// It sees every job, and may use the operator's routes.
    #[serde(default)]
    pub operator: bool,
}

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "write a list of names in square brackets, or \"*\" for all")]
pub enum Names {
    One(String),
    List(Vec<String>),
}

impl Default for Names {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

impl Names {
    pub fn listed(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::List(names) => names,
        }
    }

    pub fn covers(&self, name: &str) -> bool {
        self.listed().iter().any(|listed| listed == name || listed == ALL)
    }
}

/// The most that may be spent, at the configured prices. Past it, jobs wait.
#[derive(Clone, Copy, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allowance {
    /// For a day in `[daemon] timezone`.
    pub day: Option<Money>,
    /// For a calendar month there.
    pub month: Option<Money>,
}

impl From<Allowance> for Budget {
    fn from(Allowance { day, month }: Allowance) -> Self {
        Self { day, month, ..Self::default() }
    }
}
