//! The config file's tables, as they are written. Editors show the doc comments of the keys, by way of
//! the JSON Schema.

mod clients;
mod intake;
mod providers;
mod tools;
mod values;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use rienda_actors::budget::Budgets;
use rienda_actors::definition::{Agent, Workflow};
use rienda_actors::money::Budget;
use rienda_actors::retry::Retry;
use rienda_actors::time::Period;
use serde::Deserialize;

pub use self::clients::*;
pub use self::intake::*;
pub use self::providers::*;
pub use self::tools::*;
pub use self::values::*;
use super::secret::SecretText;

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
    /// Tasks of steps, which are undone if one fails.
    pub workflows: Named<Workflow>,
    /// Tasks that are a process of your own.
    pub programs: Named<Program>,
    /// Teams and applications, each with its own token, rights and budget.
    pub clients: Named<Client>,
    /// Jobs from other platforms, each at `POST /hooks/NAME`.
    pub webhooks: Named<Webhook>,
    /// Jobs on a timetable.
    pub schedules: Named<Schedule>,
    /// Where to tell a person of halts, and of held and dead jobs.
    pub alerts: Option<Alerts>,
    /// Where to send OpenTelemetry spans.
    pub traces: Option<Traces>,
}

impl File {
    pub fn task_names(&self) -> impl Iterator<Item = &String> + Clone {
        self.agents.keys().chain(self.workflows.keys()).chain(self.programs.keys())
    }

    pub fn description_of(&self, task: &str) -> Option<&String> {
        let agent = self.agents.get(task).map(|it| &it.description);
        let workflow = self.workflows.get(task).map(|it| &it.description);
        agent.or(workflow).or(self.programs.get(task).map(|it| &it.description))?.as_ref()
    }

    /// Each with its table and its name there.
    pub fn each_budget(&self) -> impl Iterator<Item = (&'static str, &String, Budget)> {
        let providers = self.providers.iter().map(|(name, it)| ("providers", name, it.budget.map(Budget::from)));
        providers
            .chain(self.clients.iter().map(|(name, it)| ("clients", name, it.budget.map(Budget::from))))
            .chain(self.agents.iter().map(|(name, it)| ("agents", name, it.budget)))
            .chain(self.workflows.iter().map(|(name, it)| ("workflows", name, it.budget)))
            .chain(self.programs.iter().map(|(name, it)| ("programs", name, it.budget)))
            .filter_map(|(table, name, budget)| Some((table, name, budget?)))
    }

    pub fn budgets(&self) -> Budgets {
        let mut budgets = Budgets::default();
        for (table, name, budget) in self.each_budget() {
            let owners = match table {
                "providers" => &mut budgets.providers,
                "clients" => &mut budgets.clients,
                _ => &mut budgets.tasks,
            };
            owners.insert(name.clone(), budget);
        }
        budgets
    }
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
    /// No more jobs start while the inputs and journals of the active ones come to this many MB.
    pub max_running_mb: NonZeroUsize,
    /// How long a stop waits for calls. The default covers the longest timeout of a tool with an effect.
    pub shutdown_grace: Option<Period>,
    /// How long done and cancelled jobs stay.
    pub keep: Period,
    /// An IP address and port for webhooks, the HTTP API, the gateway and metrics.
    pub listen: Option<SocketAddr>,
    /// The URL under which browsers reach that port, for the links that Rienda makes.
    pub public_url: Option<PublicUrl>,
    /// The bearer token for that port. Without one, only webhooks and `/healthz` are open.
    pub token: Option<SecretText>,
    /// The URL of a PostgreSQL database, which several hosts can share.
    pub database: Option<SecretText>,
    /// With `database`, how long a silent host keeps its jobs.
    pub lease: Period,
    /// For times that name no zone, and for the days and months of budgets, such as `Europe/Madrid`. The default is UTC.
    pub timezone: Option<Zone>,
}

impl Default for Daemon {
    fn default() -> Self {
        Self {
            state_dir: "state".into(),
            socket_group: None,
            max_running: const { NonZeroUsize::new(1000).unwrap() },
            max_running_mb: const { NonZeroUsize::new(512).unwrap() },
            shutdown_grace: None,
            keep: Period::secs(30 * 86_400),
            listen: None,
            public_url: None,
            token: None,
            database: None,
            lease: Period::secs(15),
            timezone: None,
        }
    }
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

#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Traces {
    /// An OTLP/HTTP collector. `/v1/traces` is added to a URL with no path.
    pub url: SecretText,
    /// Sent with every export.
    #[serde(default)]
    pub headers: Named<SecretText>,
    /// The name that spans appear under. The default is `rienda`.
    pub service_name: Option<String>,
}
