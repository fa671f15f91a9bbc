//! Made-up inputs, arguments and results that satisfy a task's templates.

use std::collections::BTreeMap;

use rienda_actors::definition::{Agent, Definition, Step, Task, ToolSpec};
use rienda_actors::schema::Schema;
use rienda_actors::settings::Settings;
use rienda_actors::template::{JsonTemplate, Scope, Template};
use rienda_actors::world::ToolCall;
use serde_json::{Map, Value, json};

use crate::models::simulated::example;

/// What a model says when no schema binds it.
pub const SAID: &str = "This is a drill.";
/// Stands for whatever an MCP server offers beyond the tools that the config names.
const UNNAMED_TOOL: &str = "any_other_tool";

pub struct MadeUp {
    /// The task with its schemas [`loosened`].
    pub definition: Definition,
    /// `input`, and under `steps` each step's result.
    names: Value,
}

impl MadeUp {
    pub fn new(definition: &Definition, settings: &Settings, input: Option<&Value>) -> Self {
        let mut names = make_up(definition, settings);
        if let Some(input) = input {
            names["input"] = input.clone();
        }
        let mut definition = definition.clone();
        for (name, tool) in &mut definition.tools {
            tool.parameters = loosened(arguments(name, &tool.parameters, settings));
        }
        let own = if let Task::Agent(agent) = &mut definition.task { Some(&mut **agent) } else { None };
        for agent in own.into_iter().chain(definition.agents.values_mut()) {
            agent.output_schema = agent.output_schema.is_some().then(|| loosened(output(agent)));
        }
        Self { definition, names }
    }

    pub fn input(&self) -> &Value {
        &self.names["input"]
    }

    pub fn step_of(&self, call: &ToolCall) -> Option<&Step> {
        self.definition.task.steps().iter().find(|step| call.job.id.call_id(&step.name, 0) == call.id)
    }

    pub fn result(&self, call: &ToolCall) -> Value {
        self.step_of(call).map_or("done".into(), |step| self.names["steps"][&step.name].clone())
    }

    /// An MCP server's tools, as far as the config knows them.
    pub fn listing(&self, server: &str, settings: &Settings) -> Value {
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

fn key<'a>(tool: &str, settings: &'a Settings) -> Option<&'a Template> {
    settings.tool(tool)?.key.as_ref()
}

fn arguments(tool: &str, parameters: &Schema, settings: &Settings) -> Value {
    let mut names = json!({"args": example(parameters.as_json(), "", "drill")});
    key(tool, settings).into_iter().for_each(|key| satisfy(&mut names, key));
    names["args"].take()
}

fn output(agent: &Agent) -> Value {
    agent.output_schema.as_ref().map_or(SAID.into(), |schema| example(schema.as_json(), "", "drill"))
}

fn make_up(definition: &Definition, settings: &Settings) -> Value {
    let (task, steps) = (&definition.task, definition.task.steps());
    let agent_of = |step: &Step| definition.agents.get(step.agent.as_ref()?);
    let results = steps.iter().map(|step| (step.name.clone(), agent_of(step).map_or(Value::Null, output)));
    let mut names = json!({"input": null, "steps": results.collect::<Map<_, _>>()});

    let aside = task.side_calls();
    let given = steps.iter().filter_map(Step::given).chain(aside.map(|call| &call.args));
    let own = definition.all_agents().flat_map(Agent::prompts);
    let keys = definition.tool_names().into_iter().filter_map(|tool| key(&tool, settings).cloned());
    for template in given.flat_map(JsonTemplate::leaves).chain(own).chain(keys) {
        satisfy(&mut names, &template);
    }

    // A step hands values on, and its agent or its tool's key may look inside them. Each made-up text
    // is its own dotted name, which shows where such a value came from.
    for step in steps {
        let Some(Ok(handed)) = step.given().map(|given| given.render(&scope(&names)).map(|it| it.to_value())) else {
            continue;
        };
        let readers = agent_of(step).into_iter().flat_map(Agent::prompts);
        for read in
            readers.chain(step.tool.as_ref().and_then(|tool| key(tool, settings)).cloned()).flat_map(|it| it.reads())
        {
            let (mut value, mut rest) = (&handed, read.split('.').skip(1).peekable());
            while let Some(field) = rest.next_if(|_| value.is_object()) {
                value = &value[field];
            }
            if let Some(source) = value.as_str().filter(|_| rest.peek().is_some() && !read.starts_with("job.")) {
                plant(&mut names, &rest.fold(source.to_owned(), |path, field| format!("{path}.{field}")));
            }
        }
    }
    plant(&mut names, "input");
    names
}

/// Adds what the template reads. Where text will not do, it tries a number, lists and a record.
fn satisfy(names: &mut Value, template: &Template) {
    let reads = template.reads().into_iter().map(|read| read.replacen("job.input", "input", 1));
    let reads: Vec<_> = reads.filter(|read| !read.starts_with("job")).collect();
    reads.iter().for_each(|read| plant(names, read));
    let fits = |names: &Value| template.value(&scope(names)).is_ok();
    if fits(names) {
        return;
    }
    // The fields of a list's items are not among the names that it reads, so every word is taken for one.
    let words = template.source().split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let record: Value = words.map(|word| (word.to_owned(), json!(1))).collect::<Map<_, _>>().into();
    let shapes = [json!(1), json!([record]), json!([]), record];
    let choices = reads.chunks(1).chain([&reads[..]]);
    let mut tries = choices.flat_map(|reads| shapes.iter().map(move |shape| (reads, shape))).map(|(reads, shape)| {
        let mut names = names.clone();
        reads.iter().for_each(|read| *place(&mut names, read) = shape.clone());
        names
    });
    if let Some(fitting) = tries.find(fits) {
        *names = fitting;
    }
}

fn scope(names: &Value) -> Scope {
    let mut names = names.clone();
    let text = ["id", "task", "key", "thread", "reason", "message"].map(|field| (field.to_owned(), "drill".into()));
    names["job"] = text.into_iter().chain([("input".to_owned(), names["input"].clone())]).collect::<Map<_, _>>().into();
    Scope::new(&names)
}

fn plant(names: &mut Value, path: &str) {
    let value = place(names, path);
    if value.is_null() {
        *value = path.into();
    }
}

/// The value at a dotted name. Whatever is on the way there becomes an object.
fn place<'a>(names: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(names, |value, field| {
        if !value.is_object() {
            *value = json!({});
        }
        &mut value[field]
    })
}
