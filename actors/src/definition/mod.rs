//! What a job keeps from the config it was submitted under: prompts, tool schemas and steps.
//!
//! Providers sign earlier turns together with the prompts and tools before them, so none of this
//! may change under a running job. Everything that may is in [`crate::settings`].

mod agent;
mod fields;
mod hooks;
mod input;
mod listing;
mod workflow;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::agent::Agent;
pub use self::fields::{Field, FieldKind};
pub use self::hooks::Hooks;
pub use self::input::InputCheck;
use self::listing::covers;
pub use self::listing::{all_tools_of, whole_server};
pub use self::workflow::{Graph, Repeat, Step, Workflow};
use crate::lane::LaneId;
use crate::price::Tier;
use crate::program;
use crate::schema::Schema;
pub use crate::step::Occasion;
use crate::step::StepId;
use crate::summary::Queue;
use crate::template::{JsonTemplate, Template};
use crate::time::Period;

/// Has no command or limits: like a tool's, they are taken from the present config.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub name: String,
    pub tools: Vec<String>,
    #[serde(default)]
    pub on_done: Hooks,
    #[serde(default)]
    pub on_dead: Hooks,
    #[serde(default)]
    pub on_held: Hooks,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolUse {
    /// The tool's name.
    pub tool: String,
    /// JSON whose strings are templates over `input`, `job` and `steps`.
    #[serde(default)]
    pub args: JsonTemplate,
    /// For a hook: a list, or a template that comes to one. The tool is called for each `item`, in order.
    pub each: Option<JsonTemplate>,
}

/// What sending a call a second time would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Effect {
    /// Nothing: the tool only reads.
    None,
    /// Nothing more, as long as the call id is the same.
    Idempotent,
    /// It would happen again.
    #[default]
    Once,
}

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub description: String,
    pub parameters: Schema,
    /// What an MCP server says of the tool's effect.
    pub hint: Option<Effect>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Agent(Box<Agent>),
    Workflow(Box<Workflow>),
    Program(Box<Program>),
    /// It goes on trying a hook that another job still owes. No config has one.
    Courier(Box<ToolUse>),
}

impl Task {
    pub fn steps(&self) -> &[Step] {
        match self {
            Self::Agent(_) | Self::Program(_) | Self::Courier(_) => &[],
            Self::Workflow(workflow) => &workflow.steps,
        }
    }

    pub fn deadline(&self) -> Option<Period> {
        match self {
            Self::Agent(agent) => agent.deadline,
            Self::Workflow(workflow) => workflow.deadline,
            Self::Program(_) | Self::Courier(_) => None,
        }
    }

    /// Each list of hooks, with its occasion.
    pub fn hooks(&self) -> [(Occasion, &[ToolUse]); 3] {
        static NONE: Hooks = Hooks(Vec::new());
        let [done, dead, held] = match self {
            Self::Agent(it) => [&it.on_done, &it.on_dead, &it.on_held],
            Self::Workflow(it) => [&it.on_done, &it.on_dead, &it.on_held],
            Self::Program(it) => [&it.on_done, &it.on_dead, &it.on_held],
            Self::Courier(_) => [&NONE; 3],
        };
        [(Occasion::Done, &done.0), (Occasion::Dead, &dead.0), (Occasion::Held, &held.0)]
    }

    pub fn hooks_on(&self, occasion: Occasion) -> &[ToolUse] {
        self.hooks().into_iter().find(|(on, _)| *on == occasion).map_or(&[], |(_, hooks)| hooks)
    }

    /// Its undos and hooks.
    fn side_calls(&self) -> impl Iterator<Item = &ToolUse> {
        let undos = self.steps().iter().filter_map(|step| step.undo.as_ref());
        let own = if let Self::Courier(hook) = self { Some(&**hook) } else { None };
        undos.chain(self.hooks().into_iter().flat_map(|(_, hooks)| hooks)).chain(own)
    }

    /// All of the task's templates, except an agent's own prompts.
    pub fn templates(&self) -> impl Iterator<Item = Template> {
        let output = if let Self::Workflow(workflow) = self { workflow.output.as_ref() } else { None };
        let whole = self
            .side_calls()
            .flat_map(|call| call.each.iter().chain([&call.args]))
            .chain(output)
            .flat_map(JsonTemplate::leaves);
        self.steps().iter().flat_map(Step::templates).chain(whole)
    }
}

/// A task with everything that it names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub task: Task,
    /// The agents that a workflow's steps run.
    pub agents: BTreeMap<String, Agent>,
    pub tools: BTreeMap<String, ToolSpec>,
    /// MCP servers whose tools are still to be listed. A job lists them first.
    pub unlisted: BTreeSet<String>,
    /// The model chosen at submission in place of the agents' own.
    pub chosen_model: Option<LaneId>,
    /// The tier chosen at submission in place of the agents' own.
    pub chosen_tier: Option<Tier>,
}

impl Definition {
    pub fn new(task: Task, agents: &BTreeMap<String, Agent>, tools: &BTreeMap<String, ToolSpec>) -> Self {
        let named = task.steps().iter().filter_map(|step| agents.get_key_value(step.agent.as_ref()?));
        let agents = named.map(|(name, agent)| (name.clone(), agent.clone())).collect();
        let mut definition = Self {
            task,
            agents,
            tools: BTreeMap::new(),
            unlisted: BTreeSet::new(),
            chosen_model: None,
            chosen_tier: None,
        };
        for name in definition.tool_names() {
            if let Some((server, _)) = name.split_once('.') {
                definition.unlisted.insert(server.to_owned());
            } else if let Some(spec) = tools.get(&name) {
                definition.tools.insert(name, spec.clone());
            }
        }
        definition
    }

    pub fn with_model(mut self, model: LaneId) -> Self {
        for agent in self.all_agents_mut() {
            agent.fallback.retain(|fallback| *fallback != model);
            agent.model = model.clone().into();
        }
        Self { chosen_model: Some(model), ..self }
    }

    pub fn with_tier(mut self, tier: Tier) -> Self {
        self.all_agents_mut().for_each(|agent| agent.tier = tier);
        Self { chosen_tier: Some(tier), ..self }
    }

    /// With what a submitter has chosen in place of the agents' own.
    pub fn with_choices(self: &Arc<Self>, model: Option<&LaneId>, tier: Option<Tier>) -> Arc<Self> {
        if model.is_none() && tier.is_none() {
            return self.clone();
        }
        Arc::new(
            tier.into_iter().fold(model.cloned().into_iter().fold((**self).clone(), Self::with_model), Self::with_tier),
        )
    }

    /// Whether both would do the same with the same input. The tier is ignored, and so are the tools of MCP
    /// servers, which each job lists for itself.
    pub fn does_the_same_as(&self, other: &Self) -> bool {
        let essence = |it: &Self| {
            let Self { task, agents, mut tools, .. } = it.clone().with_tier(Tier::Standard);
            tools.retain(|name, _| !name.contains('.'));
            crate::json::encode(&(task, agents, tools))
        };
        essence(self) == essence(other)
    }

    /// The tools that its models, or its program, may call.
    fn offered_tools(&self) -> impl Iterator<Item = &String> {
        let own = if let Task::Program(program) = &self.task { &program.tools[..] } else { &[] };
        self.all_agents().flat_map(|agent| &agent.tools).chain(own)
    }

    pub fn all_agents(&self) -> impl Iterator<Item = &Agent> {
        let own = match &self.task {
            Task::Agent(agent) => Some(&**agent),
            _ => None,
        };
        own.into_iter().chain(self.agents.values())
    }

    fn all_agents_mut(&mut self) -> impl Iterator<Item = &mut Agent> {
        let own = if let Task::Agent(agent) = &mut self.task { Some(&mut **agent) } else { None };
        own.into_iter().chain(self.agents.values_mut())
    }

    /// Every tool that it names. `server.*` stands for all of an MCP server's.
    pub fn tool_names(&self) -> BTreeSet<String> {
        let steps = self.task.steps().iter().filter_map(|step| step.tool.as_ref());
        self.offered_tools().chain(steps).chain(self.task.side_calls().map(|call| &call.tool)).cloned().collect()
    }

    /// Whether the program may call this tool, or else why not.
    pub fn check_program_call(&self, tool: &str) -> Result<(), String> {
        let allowed = if let Task::Program(program) = &self.task { &program.tools[..] } else { &[] };
        match allowed {
            _ if covers(allowed, tool) => Ok(()),
            [] => Err(format!("`{tool}` is not among this program's `tools`, of which it has none")),
            _ => Err(format!("`{tool}` is not among this program's `tools`, which are {}", allowed.join(", "))),
        }
    }

    /// The one step with which a workflow begins, if it is certain to be the first to run.
    fn first_step(&self) -> Option<&Step> {
        let (first, rest) = self.task.steps().split_first()?;
        let is_root = |step: &Step| step.after.as_ref().is_some_and(Vec::is_empty);
        let is_certain = first.when.is_none() && (first.after.is_none() || is_root(first));
        Some(first).filter(|_| is_certain && !rest.iter().any(is_root))
    }

    /// Where a new job waits for what it needs first.
    pub fn first_queue(&self) -> Queue {
        let first = self.first_step();
        let agent = match &self.task {
            Task::Agent(agent) => Some(&**agent),
            Task::Program(program) => return Queue::only(&LaneId::of_tool(&program::tool_name(&program.name))),
            Task::Courier(hook) => return Queue::only(&LaneId::of_tool(&hook.tool)),
            Task::Workflow(_) => first.and_then(|step| self.agents.get(step.agent.as_ref()?)),
        };
        match agent {
            Some(agent) if agent.tier == Tier::Batch => Queue::for_vendor_batch(),
            Some(agent) => Queue::among(&Vec::from_iter(agent.models().cloned()), agent.model.all().len()),
            None => Queue::of(first.and_then(|step| step.tool.as_deref()).map(LaneId::of_tool).as_slice()),
        }
    }

    /// Whether any template reads what this call of a workflow's step returned.
    pub fn reads_result_of(&self, call: &StepId) -> bool {
        let Some(step) = self.task.steps().iter().find(|step| call.is_run_of(&step.name)) else { return false };
        let undo = step.undo.iter().flat_map(|undo| undo.args.reads());
        step.repeat.is_some()
            || undo.into_iter().any(|name| name.split('.').next() == Some("result"))
            || self.task.templates().flat_map(|template| template.reads()).any(|name| reads_step(&name, &step.name))
    }

    /// Whether models see the same words and tools ahead of their own turns.
    pub fn has_same_prefix(&self, other: &Self) -> bool {
        let prefix = |definition: &Self| {
            let agents =
                definition.all_agents().map(|it| json!([it.system, it.prompt, it.attach, it.tools, it.output_schema]));
            let inputs = definition.task.steps().iter().filter_map(|step| Some(json!(step.input.as_ref()?)));
            // As text, since the order of a table's keys shows in a prompt.
            agents.chain(inputs).map(|it| it.to_string()).collect::<Vec<_>>()
        };
        let mut tools = self.tools.iter().filter(|(name, _)| self.all_agents().any(|agent| agent.offers(name)));
        prefix(self) == prefix(other) && tools.all(|(name, spec)| other.tools.get(name) == Some(spec))
    }
}

/// Whether a dotted name may reach the result of `step`.
fn reads_step(name: &str, step: &str) -> bool {
    let mut path = name.split('.');
    path.next() == Some("steps") && path.next().is_none_or(|read| read == step)
}
