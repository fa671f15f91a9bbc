//! The rules of agents and programs, and of any task's hooks.

use rienda_actors::definition::{Agent, Hooks, Step, ToolUse};
use rienda_actors::lane::LaneId;
use rienda_actors::price::Tier;
use rienda_actors::settings::Effect;
use rienda_actors::template::{JsonTemplate, Template};

use super::Check;
use super::workflows::Sight;
use crate::config::file::{Api, Program};
use crate::config::problem::Place;

const AGENT_NAMES: &[&str] = &["input", "job"];

impl Check<'_> {
    pub(super) fn hooks(&mut self, place: &Place, hooks: [&Hooks; 3], steps: &[Step]) {
        for (place, hook) in placed_hooks(place, hooks) {
            self.unattended(place.at("tool"), &hook.tool);
            self.templates(place.at("each"), hook.each.iter().flat_map(JsonTemplate::leaves), &Sight::of_all(steps));
            self.templates(
                place.at("args"),
                hook.args.leaves(),
                &Sight::of_all(steps).with("item", hook.each.is_some()),
            );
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
            let is_simulated = self.file.providers.get(model.provider()).is_some_and(|it| it.api == Api::Simulated);
            let why =
                format!("the provider `{}` has no Batch API; remove `tier`, or name a real one", model.provider());
            self.require(agent.tier != Tier::Batch || !is_simulated, place.clone(), why);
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
        self.hooks(place, [&agent.on_done, &agent.on_dead, &agent.on_held], &[]);
    }

    pub(super) fn program(&mut self, place: &Place, name: &str, program: &Program) {
        let is_free = !self.file.agents.contains_key(name) && !self.file.workflows.contains_key(name);
        self.require(is_free, place.clone(), "an agent or a workflow has this name too; rename one");
        self.require(!program.command.is_empty(), place.at("command"), "a command begins with the program to run");
        self.no_secrets(&place.at("command"), &program.command);
        self.positive(place.at("timeout"), program.timeout);
        for (index, tool) in program.tools.iter().enumerate() {
            self.tool_name(place.at("tools").at(index), tool, true);
            let awaits = self.file.tools.get(tool).is_some_and(|tool| tool.task.is_some() && !tool.detach);
            let why = "a program is stopped while it waits for a child, and then replayed; give it effect = \"idempotent\", or detach the child";
            self.require(!awaits || program.effect != Effect::Once, place.at("tools").at(index), why);
        }
        for (index, provider) in program.providers.iter().flatten().enumerate() {
            self.known(place.at("providers").at(index), "provider", provider, self.file.providers.keys());
        }
        self.hooks(place, [&program.on_done, &program.on_dead, &program.on_held], &[]);
    }
}

/// `hooks` are a task's `on_done`, `on_dead` and `on_held`.
pub(super) fn placed_hooks<'a>(task: &Place, hooks: [&'a Hooks; 3]) -> Vec<(Place, &'a ToolUse)> {
    let placed = |(key, Hooks(list)): (&str, &'a Hooks)| {
        let place = task.at(key);
        list.iter()
            .enumerate()
            .map(move |(index, hook)| (if list.len() > 1 { place.at(index) } else { place.clone() }, hook))
    };
    ["on_done", "on_dead", "on_held"].into_iter().zip(hooks).flat_map(placed).collect()
}
