//! The policies in force now. Unlike a [`Definition`], they apply to jobs that are already stored.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::tz::TimeZone;

use crate::budget::Budgets;
use crate::client::CLIENTS;
pub use crate::definition::Effect;
use crate::definition::{Definition, Task, all_tools_of};
use crate::lane::{LaneId, LanePolicy, TOOLS};
use crate::price::{Price, PriceList};
use crate::retry::Retry;
use crate::template::{JsonTemplate, Template};

#[derive(Clone, Debug, Default)]
pub struct ToolPolicy {
    /// `None` leaves it to the hint of an MCP server.
    pub effect: Option<Effect>,
    pub timeout: Duration,
    pub check: Option<String>,
    pub key: Option<Template>,
    /// The tools whose calls it takes back, when it is the undo of an agent step.
    pub undoes: Vec<String>,
    pub approval: bool,
    pub approval_timeout: Option<Duration>,
    /// A call makes a job of this task.
    pub task: Option<String>,
    /// The child's input, in place of the call's arguments.
    pub input: Option<JsonTemplate>,
    /// The call does not wait for the child.
    pub detach: bool,
    /// `None` leaves it to the effect.
    pub parallel: Option<bool>,
    pub retry: Retry,
}

#[derive(Clone, Debug, Default)]
pub struct ProviderPolicy {
    /// For every lane that `lanes` does not name.
    pub lane: LanePolicy,
    pub lanes: BTreeMap<String, LanePolicy>,
    /// The shared lane of each model that is in a pool.
    pub pools: BTreeMap<String, String>,
    pub prices: PriceList,
    /// The time between two polls of its vendor batches. `None` if its format has no Batch API.
    pub poll: Option<Duration>,
    pub retry: Retry,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub max_running: usize,
    pub max_running_bytes: usize,
    /// Tools have their lanes under the provider [`TOOLS`].
    pub providers: BTreeMap<String, ProviderPolicy>,
    /// By full name; `server.*` covers the rest of an MCP server's tools.
    pub tools: BTreeMap<String, ToolPolicy>,
    /// The providers that each program may use, by the lane on which it is started.
    pub programs: BTreeMap<LaneId, Vec<String>>,
    pub tasks: BTreeMap<String, Arc<Definition>>,
    pub budgets: Budgets,
    /// The zone of times that name none, and in which a budget's day begins.
    pub zone: TimeZone,
    /// With no slash at its end. Without one, no decision has a link.
    pub public_url: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let (providers, tools, programs, tasks, budgets) = Default::default();
        Self {
            max_running: 0,
            max_running_bytes: 0,
            providers,
            tools,
            programs,
            tasks,
            budgets,
            zone: TimeZone::UTC,
            public_url: None,
        }
    }
}

impl Settings {
    /// The lane that serves a model: its pool's, or its own.
    pub fn pooled(&self, lane: &LaneId) -> LaneId {
        match self.providers.get(lane.provider()).and_then(|provider| provider.pools.get(lane.model())) {
            Some(pool) => LaneId::new(lane.provider(), pool),
            None => lane.clone(),
        }
    }

    pub fn lane(&self, lane: &LaneId) -> LanePolicy {
        let known = match self.providers.get(lane.provider()) {
            Some(tools) if lane.provider() == TOOLS => tools.lanes.get(lane.model()),
            Some(provider) => Some(provider.lanes.get(lane.model()).unwrap_or(&provider.lane)),
            None => None,
        };
        // Jobs outlive edits of the config, and wait for what they need to be put back.
        known.cloned().unwrap_or_else(|| LanePolicy {
            disabled: Some(format!("`{lane}` is no longer in the config")),
            ..LanePolicy::default()
        })
    }

    /// Why a job of this definition could not run under these settings.
    pub fn unusable(&self, definition: &Definition) -> Option<String> {
        let why = |lane: &LaneId| self.lane(&self.pooled(lane)).disabled;
        let mut agents = definition.all_agents().filter(|agent| agent.models().all(|model| why(model).is_some()));
        let model = agents.find_map(|agent| {
            let model = agent.model.first();
            Some(format!("the provider `{}` is disabled: {}", model.provider(), why(model)?))
        });
        let tool = |name: &String| Some(format!("the tool `{name}` is disabled: {}", why(&LaneId::of_tool(name))?));
        let own = || {
            let Task::Program(program) = &definition.task else { return None };
            let lane = LaneId::of_tool(&crate::program::tool_name(&program.name));
            Some(format!("the program is disabled: {}", why(&lane)?))
        };
        model.or_else(own).or_else(|| definition.tool_names().iter().find_map(tool))
    }

    pub fn prices(&self, provider: &str) -> &PriceList {
        static NONE: LazyLock<PriceList> = LazyLock::new(PriceList::default);
        self.providers.get(provider).map_or(&NONE, |provider| &provider.prices)
    }

    pub fn price(&self, model: &LaneId) -> Option<&Price> {
        self.prices(model.provider()).get(model.model()).map(Arc::as_ref)
    }

    /// Whether any request can be under a budget. With no prices, not even a batch can have been given one.
    pub fn counts_money(&self) -> bool {
        let has_prices = |it: &ProviderPolicy| !it.prices.own.is_empty() || !it.prices.book.is_empty();
        !self.budgets.is_empty() || self.providers.values().any(has_prices)
    }

    /// The lane that a client's model requests pass first, if it has `limits`.
    pub fn client_lane(&self, client: Option<&str>) -> Option<LaneId> {
        client
            .filter(|client| self.providers.get(CLIENTS).is_some_and(|it| it.lanes.contains_key(*client)))
            .map(crate::client::lane)
    }

    pub fn model_retry(&self, model: &LaneId) -> Retry {
        self.providers.get(model.provider()).map(|provider| provider.retry).unwrap_or_default()
    }

    pub fn tool(&self, name: &str) -> Option<&ToolPolicy> {
        self.tools.get(name).or_else(|| self.tools.get(&all_tools_of(name.split_once('.')?.0)))
    }
}
