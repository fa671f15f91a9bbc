//! A task as it is drilled: with made-up inputs, arguments and results, and with stand-ins for its children.

use std::collections::BTreeMap;
use std::sync::Arc;

use rienda_actors::definition::{Agent, Definition, Step, Task, ToolSpec};
use rienda_actors::job::StepId;
use rienda_actors::lane::{LanePolicy, TOOLS};
use rienda_actors::price::Tier;
use rienda_actors::schema::Schema;
use rienda_actors::settings::{Effect, Settings, ToolPolicy};
use serde_json::{Value, json};

use super::values::{self, Values};
use crate::models::simulated::example;

/// What a model says when no schema binds it.
pub const SAID: &str = "This is a drill.";
/// The task and the one tool of every child, since the real task has a drill of its own. No config can have this name.
pub const CHILD: &str = ":child";
/// Stands for whatever an MCP server offers beyond the tools that the config names.
const UNNAMED_TOOL: &str = "any_other_tool";

pub struct MadeUp {
    /// The task with its schemas [`loosened`].
    pub definition: Definition,
    pub settings: Arc<Settings>,
    values: Values,
}

impl MadeUp {
    /// Where the conditions of steps exclude each other, the values make that of `favoured` true.
    pub fn new(definition: &Definition, settings: &Settings, input: Option<&Value>, favoured: Option<&Step>) -> Self {
        let mut values = values::make_up(definition, settings, output, favoured);
        if let Some(input) = input {
            values.set_input(input.clone());
        }
        // The drill's simulated providers have no Batch API.
        let (steps, mut definition) = (definition.task.steps(), definition.clone().with_tier(Tier::Standard));
        for (name, tool) in &mut definition.tools {
            tool.parameters = loosened(arguments(name, &tool.parameters, settings));
        }
        let say = |agent: &mut Agent, said: Value| agent.output_schema = (said != SAID).then(|| loosened(said));
        if let Task::Agent(agent) = &mut definition.task {
            let said = output(agent);
            say(agent, said);
        }
        for (name, agent) in &mut definition.agents {
            let step = steps.iter().find(|step| step.agent.as_ref() == Some(name));
            say(agent, step.map(|step| values.result(step)).unwrap_or_default());
        }
        Self { definition, settings: Arc::new(with_stand_in_children(settings)), values }
    }

    pub fn input(&self) -> &Value {
        self.values.input()
    }

    pub fn step_of(&self, call: &StepId) -> Option<&Step> {
        self.definition.task.steps().iter().find(|step| call.is_run_of(&step.name))
    }

    /// The made-up result of a call, or for a wait the signal's data.
    pub fn result(&self, call: &StepId) -> Value {
        self.step_of(call).map_or("done".into(), |step| self.values.result(step))
    }

    /// An MCP server's tools, as far as the config knows them.
    pub fn listing(&self, server: &str) -> Value {
        let settings = &self.settings;
        let known = self.definition.tool_names().into_iter().chain(settings.tools.keys().cloned());
        let tools = known.filter(|name| name.split_once('.').is_some_and(|(of, _)| of == server)).map(|name| {
            let name = name.replace('*', UNNAMED_TOOL);
            let parameters = loosened(arguments(&name, &Schema::any_object(), settings));
            (name, ToolSpec { description: String::new(), parameters, hint: None })
        });
        json!(tools.collect::<BTreeMap<_, _>>())
    }
}

/// A schema that takes anything and carries one sample. No made-up value fits every `pattern`, and a
/// call that its schema turned away would go undrilled.
fn loosened(sample: Value) -> Schema {
    Schema::try_from(json!({"examples": [sample]})).expect("any value may be an example")
}

pub fn sample_in(loosened: &Schema) -> &Value {
    &loosened.as_json()["examples"][0]
}

fn arguments(tool: &str, parameters: &Schema, settings: &Settings) -> Value {
    values::fit_to_key(example(parameters.as_json(), "", "drill"), tool, settings)
}

fn output(agent: &Agent) -> Value {
    agent.output_schema.as_ref().map_or(SAID.into(), |schema| example(schema.as_json(), "", "drill"))
}

fn with_stand_in_children(settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    for policy in settings.tools.values_mut() {
        (policy.task, policy.input) = (policy.task.as_ref().map(|_| CHILD.to_owned()), None);
    }
    settings.tools.insert(CHILD.into(), ToolPolicy { effect: Some(Effect::Idempotent), ..ToolPolicy::default() });
    settings.providers.entry(TOOLS.into()).or_default().lanes.insert(CHILD.into(), LanePolicy::default());
    let steps = json!({"steps": [{"name": "work", "tool": CHILD}]});
    let task = Task::Workflow(serde_json::from_value(steps).expect("it is a workflow"));
    let spec = ToolSpec { description: String::new(), parameters: Schema::any_object(), hint: None };
    let child = Definition::new(task, &BTreeMap::new(), &[(CHILD.to_owned(), spec)].into());
    settings.tasks.insert(CHILD.into(), Arc::new(child));
    settings
}
