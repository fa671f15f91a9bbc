//! The rules of a workflow's steps, and of the order among them.

use std::collections::BTreeSet;

use rienda_actors::definition::{Graph, Step, Workflow};
use rienda_actors::template::{JsonTemplate, Template};
use rienda_actors::time::{self, Period, TimeZone};

use super::Check;
use crate::config::problem::{Place, Problem};

const MOST_STEPS: usize = 200;
/// Limited because each decision of the workflow looks at every item that is running.
const MOST_AT_ONCE: u16 = 256;
const MOST_ROUNDS: u16 = 1000;

/// What a template can read beside `input` and `job`.
#[derive(Clone, Default)]
pub(super) struct Sight<'a> {
    pub steps: &'a [Step],
    /// The indexes of the steps that are over by then.
    pub over: BTreeSet<usize>,
    pub names: Vec<&'static str>,
    /// The `when` of the step that it belongs to.
    pub guard: Option<&'a Template>,
}

impl<'a> Sight<'a> {
    pub fn of_all(steps: &'a [Step]) -> Self {
        Self { steps, over: (0..steps.len()).collect(), ..Self::default() }
    }

    pub fn with(mut self, name: &'static str, is_there: bool) -> Self {
        self.names.extend(is_there.then_some(name));
        self
    }
}

impl Check<'_> {
    pub(super) fn workflow(&mut self, place: &Place, name: &str, workflow: &Workflow) {
        let (steps, graph) = (&workflow.steps, Graph::new(&workflow.steps));
        self.require(!self.file.agents.contains_key(name), place.clone(), "an agent has this name too; rename one");
        let count = format!("a workflow has 1 to {MOST_STEPS} steps");
        self.require((1..=MOST_STEPS).contains(&steps.len()), place.clone(), count);
        for (index, step) in steps.iter().enumerate().take(MOST_STEPS) {
            let (place, over) = (place.at("steps").at(index), graph.before(index));
            self.step_name(place.at("name"), step, &steps[..index]);
            self.step_kind(&place, step);
            for (at, earlier) in step.after.iter().flatten().enumerate() {
                self.known(place.at("after").at(at), "step", earlier, steps.iter().map(|step| &step.name));
            }
            // Every cycle has a step that comes after itself or after a later step, and is reported there.
            if over.contains(&index)
                && graph.after[index].iter().any(|next| *next >= index && graph.before(*next).contains(&index))
            {
                let circle = over.iter().filter(|other| graph.before(**other).contains(&index));
                let names: Vec<_> = circle.map(|other| format!("`{}`", steps[*other].name)).collect();
                let why = format!(
                    "this makes a circle of {}, none of which could begin; a step without `after` follows the one above it",
                    names.join(", ")
                );
                self.require(false, place.at("after"), why);
            }
            self.step_templates(&place, index, Sight { steps, over, names: Vec::new(), guard: step.when.as_ref() });
        }
        self.templates(
            place.at("output"),
            workflow.output.iter().flat_map(JsonTemplate::leaves),
            &Sight::of_all(steps),
        );
        self.hooks(place, [&workflow.on_done, &workflow.on_dead, &workflow.on_held], steps);
    }

    fn step_name(&mut self, place: Place, step: &Step, above: &[Step]) {
        self.name(&place, &step.name);
        let is_free = above.iter().all(|other| other.name != step.name) && !self.file.mcp.contains_key(&step.name);
        self.require(is_free, place.clone(), "an earlier step or an MCP server has this name; choose another");
        let is_hook = step.name.starts_with("on_dead") || step.name.starts_with("on_held");
        self.require(!is_hook, place, "the hooks have this name; choose another");
    }

    fn step_kind(&mut self, place: &Place, step: &Step) {
        let tool = [("tool", step.tool.is_some()), ("args", step.args.is_some())];
        let agent = [("agent", step.agent.is_some()), ("input", step.input.is_some())];
        let signal = [("wait_for", step.wait_for.is_some()), ("timeout", step.timeout.is_some())];
        self.one_of(
            place,
            &[&tool, &agent, &[("sleep", step.sleep.is_some())], &[("until", step.until.is_some())], &signal],
        );
        step.tool.iter().for_each(|tool| self.tool_name(place.at("tool"), tool, false));
        step.agent.iter().for_each(|agent| self.known(place.at("agent"), "agent", agent, self.file.agents.keys()));
        step.undo.iter().for_each(|undo| self.tool_name(place.at("undo").at("tool"), &undo.tool, false));

        let has_list = step.undo.as_ref().is_some_and(|undo| undo.each.is_some());
        self.require(
            !has_list,
            place.at("undo").at("each"),
            "an undo takes no `each`; it runs once for each item of its step",
        );
        let endless = "a wait for a signal needs a `timeout`, such as \"3d\", so that no job waits for ever";
        self.require(step.wait_for.is_none() || step.timeout.is_some(), place.at("wait_for"), endless);
        let sends_nothing = step.tool.is_none() && step.agent.is_none();
        self.require(
            !sends_nothing || step.retry == Default::default(),
            place.at("retry"),
            "a wait has nothing to retry",
        );
        let literal = |template: &Option<Template>| {
            template.as_ref().filter(|it| it.is_literal()).map(|it| it.source().to_owned())
        };
        let periods = [("sleep", &step.sleep), ("timeout", &step.timeout)]
            .map(|(key, it)| (key, literal(it).and_then(|it| it.parse::<Period>().err())));
        let until = ("until", literal(&step.until).and_then(|it| time::read(&it, &TimeZone::UTC).err()));
        for (key, why) in periods.into_iter().chain([until]) {
            why.into_iter().for_each(|why| self.require(false, place.at(key), why));
        }

        if let Some(items) = step.concurrency {
            self.require(step.each.is_some(), place.at("concurrency"), "`concurrency` goes only with `each`");
            self.require(
                items.get() <= MOST_AT_ONCE,
                place.at("concurrency"),
                format!("this is at most {MOST_AT_ONCE}"),
            );
        }
        let is_list = |each: &JsonTemplate| {
            serde_json::json!(each)
                .as_str()
                .map_or(serde_json::json!(each).is_array(), |text| text.starts_with("{{") && text.ends_with("}}"))
        };
        let no_list = "this is a list, or one expression in braces that comes to a list, such as \"{{ input.pages }}\"";
        self.require(step.each.as_ref().is_none_or(is_list), place.at("each"), no_list);
        let rounds = step.repeat.as_ref().map_or(0, |repeat| repeat.max.get());
        self.require(rounds <= MOST_ROUNDS, place.at("repeat").at("max"), format!("this is at most {MOST_ROUNDS}"));
        let until = step.repeat.as_ref().map(|repeat| (place.at("repeat").at("until"), &repeat.until));
        for (place, condition) in step.when.iter().map(|when| (place.at("when"), when)).chain(until) {
            let is_decided = !condition.is_literal() || condition.decide(&Default::default()).is_ok();
            self.require(is_decided, place, "this is the same text for every job; write an expression in {{ }}");
        }
    }

    fn step_templates(&mut self, place: &Place, index: usize, sight: Sight) {
        let step = &sight.steps[index];
        self.templates(place.at("each"), step.each.iter().flat_map(JsonTemplate::leaves), &sight);
        let sight = sight.with("item", step.each.is_some());
        self.templates(place.at("when"), step.when.clone(), &Sight { guard: None, ..sight.clone() });
        let sight = sight.with("previous", step.repeat.is_some());
        let key = if step.args.is_some() { "args" } else { "input" };
        self.templates(place.at(key), step.given().into_iter().flat_map(JsonTemplate::leaves), &sight);
        for (key, template) in step.pause() {
            self.templates(place.at(if key == "signal" { "wait_for" } else { key }), [template.clone()], &sight);
        }
        let mut sight = sight.with("result", true);
        self.templates(place.at("repeat").at("until"), step.repeat.iter().map(|it| it.until.clone()), &sight);
        sight.over.insert(index);
        self.templates(place.at("undo").at("args"), step.undo.iter().flat_map(|undo| undo.args.leaves()), &sight);
    }

    pub(super) fn templates(&mut self, place: Place, templates: impl IntoIterator<Item = Template>, sight: &Sight) {
        let mut reads = BTreeSet::new();
        for template in templates {
            for read in template.reads() {
                if reads.insert(read.clone())
                    && let Some(path) = read.strip_prefix("steps.")
                {
                    self.read_of_step(&place, &template, path, sight);
                }
            }
        }
        self.reads(place, reads, &[&["input", "steps", "job"], &*sight.names].concat());
    }

    fn read_of_step(&mut self, place: &Place, template: &Template, path: &str, sight: &Sight) {
        let (name, field) = path.split_once('.').map_or((path, None), |(name, field)| (name, Some(field)));
        let over = sight.over.iter().map(|place| &sight.steps[*place]);
        let Some(step) = over.clone().find(|step| step.name == name) else {
            if sight.steps.iter().any(|step| step.name == name) {
                let why = format!(
                    "there is no earlier step `{name}`: it may not have run yet, unless this step names it in `after`"
                );
                return self.require(false, place.clone(), why);
            }
            return self.known(place.clone(), "earlier step", name, over.map(|step| &step.name));
        };
        let why = match step {
            Step { when: Some(when), .. } if sight.guard != Some(when) && !step.chooses_items() => {
                "its `when` is false"
            }
            Step { wait_for: Some(_), each: None, .. } => "no signal comes in time",
            _ => return,
        };
        let whole = format!("steps.{name}");
        let asks = |template: &Template| template.reads().contains(&whole);
        if field.is_some()
            && !sight.guard.is_some_and(asks)
            && !asks(template)
            && !template.is_prepared_to_miss(&format!("steps.{path}"))
        {
            let why = format!(
                "`{whole}` is null when {why}, and reading a field of it then fails. Ask first, as in when = \"{{{{ {whole} is not none }}}}\""
            );
            self.problems.push(Problem::warning(place.clone(), why));
        }
    }

    /// Whether every job of the task `from` makes one of `to`, directly or through other workflows.
    pub(super) fn always_leads_to(&self, from: &str, to: &str) -> bool {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(workflow) = next.pop().map(|task| self.file.workflows.get(task)) {
            let steps = workflow
                .iter()
                .flat_map(|workflow| &workflow.steps)
                .filter(|it| it.when.is_none() && it.each.is_none());
            let hooks = workflow
                .iter()
                .flat_map(|workflow| &workflow.on_done.0)
                .filter(|hook| hook.each.is_none())
                .map(|hook| &hook.tool);
            let tasks = steps
                .filter_map(|step| step.tool.as_ref())
                .chain(hooks)
                .filter_map(|tool| self.file.tools.get(tool)?.task.as_deref());
            next.extend(tasks.filter(|task| seen.insert(*task)));
        }
        seen.contains(to)
    }
}
