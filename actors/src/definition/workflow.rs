//! A workflow's steps, and which of them wait for which.

use std::collections::BTreeSet;
use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Hooks, ToolUse};
use crate::json::Json;
use crate::money::Budget;
use crate::retry::Retry;
use crate::step::StepId;
use crate::template::{JsonTemplate, Scope, Template};
use crate::time::Period;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workflow {
    /// What it does, for the console and for assistants that choose among tasks.
    #[serde(default, skip_serializing)]
    pub description: Option<String>,
    /// Each follows the one above it, unless it has `after`.
    pub steps: Vec<Step>,
    /// The most that it may spend. Like a limit, it is always taken from the present config.
    #[serde(default, skip_serializing)]
    pub budget: Option<Budget>,
    /// JSON whose strings are templates. The default is the result of the last step that was not skipped.
    pub output: Option<JsonTemplate>,
    /// From submission. No new request starts after it.
    pub deadline: Option<Period>,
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

/// Has one of `tool`, `agent`, `sleep`, `until` and `wait_for`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// Later templates read its result as `steps.NAME`.
    pub name: String,
    /// The tool that it calls.
    pub tool: Option<String>,
    /// With `tool`: JSON whose strings are templates over `input`, `job` and `steps`.
    pub args: Option<JsonTemplate>,
    /// The agent that it runs.
    pub agent: Option<String>,
    /// With `agent`: JSON whose strings are templates. The default is the `item`, or else the job's input.
    pub input: Option<JsonTemplate>,
    /// What to call if a later step fails, or the job is cancelled. Its templates also read `result`.
    pub undo: Option<ToolUse>,
    /// If it fails, the workflow goes on without it.
    #[serde(default)]
    pub optional: bool,
    /// For the step and its undo. It is laid over every other `retry`.
    #[serde(default)]
    pub retry: Retry,
    /// The steps that it waits for. The default is the one above it.
    pub after: Option<Vec<String>>,
    /// A template that comes to true or false. If it is false, the step is skipped.
    pub when: Option<Template>,
    /// A list, or a template that comes to one. The step runs once for each `item`, and its result is a list.
    pub each: Option<JsonTemplate>,
    /// With `each`: items at once. The default is 8.
    pub concurrency: Option<NonZeroU16>,
    /// Runs the step again until a condition holds. Its templates read the round before as `previous`.
    pub repeat: Option<Repeat>,
    /// How long it waits, such as `2h`. It may be a template.
    pub sleep: Option<Template>,
    /// The time that it waits for, such as `2030-01-31 09:00`. It may be a template.
    pub until: Option<Template>,
    /// The name of the signal that it waits for, as a template. Its result is the signal's data.
    pub wait_for: Option<Template>,
    /// With `wait_for`: how long it waits before its result is null. It may be a template.
    pub timeout: Option<Template>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Repeat {
    /// A template that comes to true or false, and also reads the round's `result`.
    pub until: Template,
    /// The step fails after this many rounds.
    pub max: NonZeroU16,
    /// The pause between two rounds.
    pub every: Option<Period>,
}

impl Step {
    pub fn id(&self) -> StepId {
        StepId::from(&*self.name)
    }

    /// What the step is given: its `args` or its `input`.
    pub fn given(&self) -> Option<&JsonTemplate> {
        self.args.as_ref().or(self.input.as_ref())
    }

    pub fn concurrency(&self) -> usize {
        self.concurrency.map_or(8, |items| items.get().into())
    }

    /// The keys that make it a wait, under their names in a [`Pause`](crate::pause::Pause).
    pub fn pause(&self) -> impl Iterator<Item = (&'static str, &Template)> {
        let keys =
            [("sleep", &self.sleep), ("until", &self.until), ("signal", &self.wait_for), ("timeout", &self.timeout)];
        keys.into_iter().filter_map(|(name, template)| Some((name, template.as_ref()?)))
    }

    pub fn pause_args(&self, scope: &Scope) -> Result<Json, String> {
        let fields = self.pause().map(|(name, template)| Ok((name, Json::of(&template.text(scope)?))));
        fields.collect::<Result<Vec<_>, _>>().map(Json::object)
    }

    /// All of the step's templates, except those of its undo.
    pub fn templates(&self) -> impl Iterator<Item = Template> {
        let plain =
            self.pause().map(|(_, template)| template).chain(&self.when).chain(self.repeat.iter().map(|it| &it.until));
        self.given().into_iter().chain(&self.each).flat_map(JsonTemplate::leaves).chain(plain.cloned())
    }

    /// Whether the step has `each` and a `when` that reads `item`, which is then decided for each item.
    pub fn chooses_items(&self) -> bool {
        let reads_item = |when: &Template| when.reads().iter().any(|name| name.split('.').next() == Some("item"));
        self.each.is_some() && self.when.as_ref().is_some_and(reads_item)
    }

    /// Whether both steps journal their work under the same step ids, so that one can take over from the other.
    pub fn is_shaped_like(&self, other: &Self) -> bool {
        let shape = |it: &Self| [it.tool.is_some(), it.agent.is_some(), it.each.is_some(), it.repeat.is_some()];
        self.name == other.name && shape(self) == shape(other)
    }
}

/// Steps are known by their places in the workflow.
#[derive(Debug, Default)]
pub struct Graph {
    /// What each step waits for. A name that is no step is left out.
    pub after: Vec<Vec<usize>>,
    /// Each step comes after all that it waits for. Steps in a cycle, or waiting for one, are missing.
    pub order: Vec<usize>,
}

impl Graph {
    pub fn new(steps: &[Step]) -> Self {
        let place_of = |name: &String| steps.iter().position(|step| step.name == *name);
        let awaited = |(place, step): (usize, &Step)| match &step.after {
            Some(names) => names.iter().filter_map(place_of).collect(),
            None => Vec::from_iter(place.checked_sub(1)),
        };
        let after: Vec<_> = steps.iter().enumerate().map(awaited).collect();
        let (mut order, mut is_placed) = (Vec::new(), vec![false; steps.len()]);
        while let Some(next) = (0..steps.len()).find(|it| !is_placed[*it] && after[*it].iter().all(|it| is_placed[*it]))
        {
            is_placed[next] = true;
            order.push(next);
        }
        Self { after, order }
    }

    /// All the steps that are over before this one begins. That includes itself only if it is in a cycle.
    pub fn before(&self, place: usize) -> BTreeSet<usize> {
        let (mut found, mut next) = (BTreeSet::new(), vec![place]);
        while let Some(step) = next.pop() {
            next.extend(self.after[step].iter().filter(|earlier| found.insert(**earlier)));
        }
        found
    }
}
