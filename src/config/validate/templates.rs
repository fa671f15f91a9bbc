//! Templates that compile, and would fail for every job that reached them.

use rienda_actors::definition::{Agent, Hooks, Step};
use rienda_actors::template::{JsonTemplate, Template};
use serde_json::Value;

use crate::config::file::File;
use crate::config::problem::{Place, Problem};
use crate::text::did_you_mean;

/// Keywords with which a schema can describe fields that its `properties` do not list.
const WIDENING: [&str; 7] = ["$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties", "dependentSchemas"];

/// Errors, and warnings about what may yet work.
pub fn problems(file: &File) -> Vec<Problem> {
    let mut survey = Survey { file, problems: Vec::new() };
    for (name, agent) in &file.agents {
        let place = Place::of("agents").at(name);
        survey.calls(place.at("system"), &agent.system);
        survey.calls(place.at("prompt"), &agent.prompt);
        survey.calls(place.at("attach"), &agent.attach.as_ref().map(JsonTemplate::leaves).unwrap_or_default());
        survey.hooks(&place, [&agent.on_done, &agent.on_dead, &agent.on_held], &[]);
    }
    for (name, workflow) in &file.workflows {
        let place = Place::of("workflows").at(name);
        for (index, step) in workflow.steps.iter().enumerate() {
            survey.step(&place.at("steps").at(index), step, &workflow.steps);
        }
        workflow
            .output
            .iter()
            .for_each(|output| survey.reads_of_steps(place.at("output"), output.leaves(), &workflow.steps));
        survey.hooks(&place, [&workflow.on_done, &workflow.on_dead, &workflow.on_held], &workflow.steps);
    }
    for (name, program) in &file.programs {
        survey.hooks(&Place::of("programs").at(name), [&program.on_done, &program.on_dead, &program.on_held], &[]);
    }
    for (name, tool) in &file.tools {
        for (key, templates) in tool.templates() {
            survey.calls(Place::of("tools").at(name).at(key), &templates);
        }
    }
    for (name, server) in &file.mcp {
        for (tool, it) in &server.tools {
            survey.calls(Place::of("mcp").at(name).at("tools").at(tool).at("key"), &it.key);
        }
    }
    for (name, hook) in &file.webhooks {
        for (key, template) in
            [("when", &hook.when), ("key", &hook.key), ("thread", &hook.thread), ("signal", &hook.signal)]
        {
            survey.calls(Place::of("webhooks").at(name).at(key), template);
        }
    }
    survey.problems
}

struct Survey<'a> {
    file: &'a File,
    problems: Vec<Problem>,
}

/// A field that its source does not promise.
struct Lack {
    why: String,
    /// The field cannot be there, or is plainly a typo for one that is.
    is_certain: bool,
}

impl Survey<'_> {
    fn calls<'t>(&mut self, place: Place, templates: impl IntoIterator<Item = &'t Template>) {
        let unknown = templates.into_iter().flat_map(Template::unknown_calls);
        self.problems.extend(unknown.map(|why| Problem::error(place.clone(), why)));
    }

    fn hooks(&mut self, place: &Place, hooks: [&Hooks; 3], steps: &[Step]) {
        for (place, hook) in super::tasks::placed_hooks(place, hooks) {
            self.reads_of_steps(place.at("args"), hook.args.leaves(), steps);
            if hook.reads_link() && self.file.tools.get(&hook.tool).is_some_and(|tool| tool.task.is_some()) {
                let why = "a job's input is stored, so it cannot hold `job.link`; name the tool that sends the message";
                self.problems.push(Problem::error(place.at("tool"), why));
            }
            self.reads_of_steps(place.at("each"), hook.each.iter().flat_map(JsonTemplate::leaves), steps);
        }
    }

    fn step(&mut self, place: &Place, step: &Step, steps: &[Step]) {
        let key = if step.args.is_some() { "args" } else { "input" };
        step.given().into_iter().for_each(|given| self.reads_of_steps(place.at(key), given.leaves(), steps));
        step.each.iter().for_each(|each| self.reads_of_steps(place.at("each"), each.leaves(), steps));
        step.repeat
            .iter()
            .for_each(|it| self.reads_of_steps(place.at("repeat").at("until"), [it.until.clone()], steps));
        let plain = [
            ("when", &step.when),
            ("sleep", &step.sleep),
            ("until", &step.until),
            ("wait_for", &step.wait_for),
            ("timeout", &step.timeout),
        ];
        plain.into_iter().for_each(|(key, template)| self.reads_of_steps(place.at(key), template.clone(), steps));
        step.undo.iter().for_each(|undo| self.reads_of_steps(place.at("undo").at("args"), undo.args.leaves(), steps));
        let (Some(name), Some(Value::Object(given))) =
            (&step.agent, step.input.as_ref().map(|it| serde_json::json!(it)))
        else {
            return;
        };
        for prompt in self.file.agents.get(name).into_iter().flat_map(|agent| agent.prompts()) {
            for read in prompt.reads() {
                let field = read.strip_prefix("input.").and_then(|path| path.split('.').next());
                if let Some(field) =
                    field.filter(|it| !given.contains_key(*it) && !prompt.is_prepared_to_miss(&format!("input.{it}")))
                {
                    let why = format!("the agent `{name}` reads `input.{field}`, which this does not give it");
                    // An agent that several steps share may read the field only in a branch that this step never takes.
                    self.report(place.at("input"), Lack { why, is_certain: !prompt.source().contains("if ") });
                }
            }
        }
    }

    fn reads_of_steps(&mut self, place: Place, templates: impl IntoIterator<Item = Template>, steps: &[Step]) {
        for leaf in templates {
            self.calls(place.clone(), [&leaf]);
            for parts in leaf.paths() {
                let ["steps", name, path @ ..] = &*Vec::from_iter(parts.iter().map(String::as_str)) else { continue };
                let read = parts.join(".");
                let step = steps.iter().find(|step| step.name == *name);
                let agent = step.and_then(|step| self.file.agents.get(step.agent.as_ref()?));
                // The result of a step with `each` is a list of what its agent answers.
                let path =
                    if step.is_some_and(|step| step.each.is_some()) { path.get(1..).unwrap_or_default() } else { path };
                if let Some(Lack { why, is_certain }) = agent.and_then(|agent| lack(agent, path)) {
                    let is_certain = is_certain && !leaf.is_prepared_to_miss(&read);
                    self.report(place.clone(), Lack { why: format!("`{read}`: {why}"), is_certain });
                }
            }
        }
    }

    fn report(&mut self, place: Place, Lack { why, is_certain }: Lack) {
        self.problems.push(if is_certain { Problem::error(place, why) } else { Problem::warning(place, why) });
    }
}

fn lack(agent: &Agent, path: &[&str]) -> Option<Lack> {
    let Some(mut schema) = agent.output_schema.as_ref().map(|schema| schema.as_json()) else {
        let why = "that step's answer is text, which has no fields; give its agent an `output_schema`".into();
        return path
            .first()
            .is_some_and(|field| field.parse::<i64>().is_err())
            .then_some(Lack { why, is_certain: true });
    };
    for field in path {
        if let Some(inner) = schema["properties"].get(field) {
            schema = inner;
            continue;
        }
        // A string can be indexed too, and the items of a list are not always alike.
        if field.parse::<i64>().is_ok() {
            schema = schema.get("items").filter(|_| schema.get("prefixItems").is_none())?;
            continue;
        }
        if let Some(kind) = schema["type"].as_str().filter(|kind| *kind != "object") {
            return Some(Lack {
                why: format!("that step's `output_schema` has a value of type {kind} there, with no `{field}`"),
                is_certain: true,
            });
        }
        let (properties, others) = (schema["properties"].as_object()?, schema.get("additionalProperties"));
        let is_required = schema["required"].as_array().is_some_and(|names| names.iter().any(|name| name == field));
        if is_required
            || others.is_some_and(|it| *it != false)
            || WIDENING.iter().any(|word| schema.get(word).is_some())
        {
            return None;
        }
        let hint = did_you_mean(field, properties.keys().map(String::as_str));
        let is_slip = properties.keys().any(|name| {
            strsim::damerau_levenshtein(&name.to_lowercase(), &field.to_lowercase()) <= (field.len() / 4).max(1)
        });
        return Some(Lack {
            why: format!("that step's `output_schema` has no `{field}`; {hint}"),
            is_certain: others.is_some() || is_slip,
        });
    }
    None
}
