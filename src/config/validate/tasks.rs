//! The rules of agents, workflows and programs.

use rienda_actors::definition::{Agent, Step, ToolUse, Workflow};
use rienda_actors::lane::LaneId;
use rienda_actors::template::{JsonTemplate, Template};

use super::Check;
use crate::config::file::{Api, Program};
use crate::config::problem::Place;

const MOST_STEPS: usize = 200;
const AGENT_NAMES: &[&str] = &["input", "job"];

impl Check<'_> {
    fn hooks(&mut self, place: &Place, hooks: [&Option<ToolUse>; 2], steps: &[Step]) {
        for (key, hook) in ["on_dead", "on_held"].into_iter().zip(hooks) {
            if let Some(hook) = hook {
                self.unattended(place.at(key).at("tool"), &hook.tool);
                self.step_template(place.at(key).at("args"), &hook.args, steps);
            }
        }
    }

    fn model(&mut self, place: Place, model: &LaneId) {
        self.known(place, "provider", model.provider(), self.file.providers.keys());
    }

    pub(super) fn agent(&mut self, place: &Place, _: &str, agent: &Agent) {
        let equals = (0..agent.model.all().len()).map(|index| place.at("model").at(index));
        let places = equals.chain((0..).map(|index| place.at("fallback").at(index)));
        for (index, (model, place)) in agent.models().zip(places).enumerate() {
            self.model(place.clone(), model);
            let is_new = agent.models().take(index).all(|earlier| earlier != model);
            self.require(is_new, place, format!("`{model}` is already tried before this"));
        }
        for (index, tool) in agent.tools.iter().enumerate() {
            self.tool_name(place.at("tools").at(index), tool, true);
        }
        for (key, template) in [("system", &agent.system), ("prompt", &agent.prompt)] {
            self.reads(place.at(key), template.iter().flat_map(Template::reads).collect(), AGENT_NAMES);
        }
        self.reads(place.at("attach"), agent.attach.iter().flat_map(|it| it.reads()).collect(), AGENT_NAMES);
        for key in ["model", "messages", "input", "contents", "stream"] {
            self.require(
                !agent.params.contains_key(key),
                place.at("params").at(key),
                format!("Rienda sets `{key}` itself"),
            );
        }
        let has_a_schema = agent.structured != Some(true) || agent.output_schema.is_some();
        self.require(has_a_schema, place.at("structured"), "there is no `output_schema` to enforce; add one");
        self.hooks(place, [&agent.on_dead, &agent.on_held], &[]);
    }

    pub(super) fn workflow(&mut self, place: &Place, name: &str, workflow: &Workflow) {
        let steps = &workflow.steps;
        self.require(!self.file.agents.contains_key(name), place.clone(), "an agent has this name too; rename one");
        self.require(
            (1..=MOST_STEPS).contains(&steps.len()),
            place.clone(),
            format!("a workflow has 1 to {MOST_STEPS} steps"),
        );
        for (index, step) in steps.iter().enumerate() {
            self.step(&place.at("steps").at(index), step, &steps[..=index]);
        }
        self.hooks(place, [&workflow.on_dead, &workflow.on_held], steps);
    }

    /// `so_far` ends with the step itself.
    fn step(&mut self, place: &Place, step: &Step, so_far: &[Step]) {
        let earlier = &so_far[..so_far.len() - 1];
        self.name(&place.at("name"), &step.name);
        let is_free = earlier.iter().all(|other| other.name != step.name) && !self.file.mcp.contains_key(&step.name);
        self.require(is_free, place.at("name"), "an earlier step or an MCP server has this name; choose another");
        let is_hook = step.name.starts_with("on_dead") || step.name.starts_with("on_held");
        self.require(!is_hook, place.at("name"), "the hooks have this name; choose another");
        let tool = [("tool", step.tool.is_some()), ("args", step.args.is_some())];
        self.either(place, [&tool, &[("agent", step.agent.is_some()), ("input", step.input.is_some())]]);
        if let Some(tool) = &step.tool {
            self.tool_name(place.at("tool"), tool, false);
        }
        if let Some(agent) = &step.agent {
            self.known(place.at("agent"), "agent", agent, self.file.agents.keys());
        }
        if let Some(given) = step.given() {
            self.step_template(place.at(if step.args.is_some() { "args" } else { "input" }), given, earlier);
        }
        if let Some(undo) = &step.undo {
            self.tool_name(place.at("undo").at("tool"), &undo.tool, false);
            self.step_template(place.at("undo").at("args"), &undo.args, so_far);
        }
    }

    fn step_template(&mut self, place: Place, template: &JsonTemplate, finished: &[Step]) {
        let reads = template.reads();
        for step in reads.iter().filter_map(|name| name.strip_prefix("steps.")?.split('.').next()) {
            self.known(place.clone(), "earlier step", step, finished.iter().map(|step| &step.name));
        }
        self.reads(place, reads, &["input", "steps", "job"]);
    }

    pub(super) fn program(&mut self, place: &Place, name: &str, program: &Program) {
        let is_free = !self.file.agents.contains_key(name) && !self.file.workflows.contains_key(name);
        self.require(is_free, place.clone(), "an agent or a workflow has this name too; rename one");
        self.require(!program.command.is_empty(), place.at("command"), "a command begins with the program to run");
        self.no_secrets(&place.at("command"), &program.command);
        self.positive(place.at("timeout"), program.timeout);
        for (index, tool) in program.tools.iter().enumerate() {
            self.tool_name(place.at("tools").at(index), tool, true);
        }
        for (index, provider) in program.providers.iter().flatten().enumerate() {
            let place = place.at("providers").at(index);
            self.known(place.clone(), "provider", provider, self.file.providers.keys());
            let is_simulated = self.file.providers.get(provider).is_some_and(|it| it.api == Api::Simulated);
            self.require(!is_simulated, place, "the gateway cannot serve a simulated provider; name a real one");
        }
        self.hooks(place, [&program.on_dead, &program.on_held], &[]);
    }
}
