//! What a task does with the cells of a row.

use std::collections::BTreeSet;

use rienda_actors::definition::{Agent, Definition, Task};
use rienda_actors::json::Json;
use rienda_actors::template::{JsonTemplate, Scope, Template};

pub struct Uses {
    /// Every template whose `input` is the row.
    templates: Vec<Template>,
    /// Those of them that are worth a trial.
    computing: Vec<Template>,
    /// The input that a step makes for its agent, and the agent's prompts that are worth one.
    passed_on: Vec<(JsonTemplate, Vec<Template>)>,
}

impl Uses {
    pub fn of(definition: &Definition) -> Self {
        let prompts = |agent: &Agent| agent.system.iter().chain(&agent.prompt).cloned().collect::<Vec<_>>();
        let computing =
            |templates: &[Template]| templates.iter().filter(|it| it.computes()).cloned().collect::<Vec<_>>();
        let task = &definition.task;
        let mut templates = if let Task::Agent(agent) = task { prompts(agent) } else { Vec::new() };
        let mut passed_on = Vec::new();
        for step in task.steps() {
            let agent = step.agent.as_ref().and_then(|name| definition.agents.get(name));
            let prompts = agent.map(prompts).unwrap_or_default();
            match step.given() {
                Some(given) => {
                    templates.extend(given.leaves());
                    passed_on.push((given.clone(), computing(&prompts)));
                }
                None => templates.extend(prompts),
            }
        }
        passed_on.retain(|(_, prompts)| !prompts.is_empty());
        let undos = task.steps().iter().filter_map(|step| step.undo.as_ref());
        templates.extend(undos.chain(task.on_dead()).chain(task.on_held()).flat_map(|call| call.args.leaves()));
        Self { computing: computing(&templates), templates, passed_on }
    }

    /// The fields that it reads by name.
    pub fn fields(&self) -> BTreeSet<String> {
        let field = |name: String| {
            let path = name.strip_prefix("job.").unwrap_or(&name).strip_prefix("input.")?;
            path.split('.').next().map(str::to_owned)
        };
        self.templates.iter().flat_map(Template::reads).filter_map(field).collect()
    }

    /// Finds a cell that a template would take for what it is not.
    pub fn try_on(&self, row: &Json) -> Result<(), String> {
        if self.computing.is_empty() && self.passed_on.is_empty() {
            return Ok(());
        }
        let scope = |input: &Json| Scope::default().with("input", input).with_table("job", [("input", row.clone())]);
        let own = scope(row);
        self.computing.iter().try_for_each(|template| template.try_on_cells(&own))?;
        self.passed_on.iter().try_for_each(|(given, prompts)| {
            let passed = scope(&given.render_what_is_known(&own));
            prompts.iter().try_for_each(|prompt| prompt.try_on_cells(&passed))
        })
    }
}
