//! What a task does with the cells of a row.

use std::collections::BTreeSet;

use rienda_actors::definition::{Agent, Definition, Task};
use rienda_actors::json::Json;
use rienda_actors::template::{JsonTemplate, Scope, Template};

use crate::config::file::File;

pub struct Uses {
    /// Every template whose `input` is the row.
    templates: Vec<Template>,
    /// The templates that compute with values, and so are tried on each row.
    computing: Vec<Template>,
    /// The input that a step makes for its agent, with those of the agent's prompts that are tried on each row.
    passed_on: Vec<(JsonTemplate, Vec<Template>)>,
    /// The `attach` of each agent whose input is the row.
    attached: Vec<JsonTemplate>,
    /// The row goes as it is to a program, or to an agent with no prompt.
    is_handed_over: bool,
}

impl Uses {
    pub fn of(definition: &Definition) -> Self {
        let computing =
            |templates: &[Template]| templates.iter().filter(|it| it.computes()).cloned().collect::<Vec<_>>();
        let task = &definition.task;
        // The agents whose input is the row.
        let mut readers: Vec<&Agent> = if let Task::Agent(agent) = task { vec![agent] } else { Vec::new() };
        let (mut templates, mut passed_on) = (Vec::new(), Vec::new());
        for step in task.steps() {
            let agent = step.agent.as_ref().and_then(|name| definition.agents.get(name));
            match step.given() {
                Some(given) => {
                    passed_on.push((given.clone(), computing(&agent.map(Agent::prompts).unwrap_or_default())));
                }
                None => readers.extend(agent.filter(|_| step.each.is_none())),
            }
        }
        templates.extend(readers.iter().flat_map(|agent| agent.prompts()));
        passed_on.retain(|(_, prompts)| !prompts.is_empty());
        templates.extend(task.templates());
        let attached = readers.iter().filter_map(|agent| agent.attach.clone()).collect();
        let is_handed_over = matches!(task, Task::Program(_)) || readers.iter().any(|agent| agent.prompt.is_none());
        Self { computing: computing(&templates), templates, passed_on, attached, is_handed_over }
    }

    /// Adds the templates of the task's tools, which can read the job too.
    pub fn with_tools(mut self, definition: &Definition, config: &File) -> Self {
        for name in definition.tool_names() {
            let own = config.tools.get(&name).into_iter().flat_map(|tool| tool.templates()).flat_map(|(_, it)| it);
            let server = name.split_once('.').and_then(|(server, _)| config.mcp.get(server));
            self.templates.extend(
                own.chain(server.into_iter().flat_map(|it| it.tools.values().flat_map(|tool| tool.key.clone()))),
            );
        }
        self
    }

    /// Whether the task may read more of a row than its `fields`.
    pub fn reads_whole_rows(&self) -> bool {
        let is_whole = |name: &str| matches!(name, "input" | "job" | "job.input") || name.starts_with("job.inputs");
        self.is_handed_over || self.templates.iter().flat_map(Template::reads).any(|name| is_whole(&name))
    }

    pub fn reads_key(&self) -> bool {
        self.is_handed_over
            || self.templates.iter().flat_map(Template::reads).any(|name| matches!(&*name, "job" | "job.key"))
    }

    /// The fields that the task reads by name.
    pub fn fields(&self) -> BTreeSet<String> {
        let field = |name: String| {
            let path = name.strip_prefix("job.").unwrap_or(&name).strip_prefix("input.")?;
            path.split('.').next().map(str::to_owned)
        };
        self.templates.iter().flat_map(Template::reads).filter_map(field).collect()
    }

    /// Tries the templates on a row, to find a cell that one of them would misread.
    pub fn try_on(&self, row: &Json) -> Result<(), String> {
        if self.computing.is_empty() && self.passed_on.is_empty() && self.attached.is_empty() {
            return Ok(());
        }
        let scope = |input: &Json| Scope::default().with("input", input).with_table("job", [("input", row.clone())]);
        let own = scope(row);
        self.computing.iter().try_for_each(|template| template.try_on_cells(&own))?;
        self.attached.iter().try_for_each(|attach| check_attached(&attach.render_what_is_known(&own)))?;
        self.passed_on.iter().try_for_each(|(given, prompts)| {
            let passed = scope(&given.render_what_is_known(&own));
            prompts.iter().try_for_each(|prompt| prompt.try_on_cells(&passed))
        })
    }
}

fn check_attached(value: &Json) -> Result<(), String> {
    match std::iter::once(value.clone()).chain(value.items()).find(|item| item.string().is_some()) {
        Some(text) => Err(format!(
            "`attach` comes to the text {}, which is no file; name its column with --attach COLUMN",
            rienda_actors::json::clip(text.as_str(), 80)
        )),
        None => Ok(()),
    }
}
