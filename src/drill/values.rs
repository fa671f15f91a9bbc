//! Finds an input, items and results with which a task's templates can be filled in, and its conditions hold.

use rienda_actors::definition::{Agent, Definition, Step};
use rienda_actors::json::Json;
use rienda_actors::settings::Settings;
use rienda_actors::template::{JsonTemplate, Scope, Template};
use rienda_actors::time::{self, Period, TimeZone};
use serde_json::{Map, Value, json};

/// The length of a made-up list. With two, a failure at the second item has the first to undo.
const ITEMS: usize = 2;

/// A tree with `input`, and under `results` and `items` one of each for every step. Each made-up text is its own
/// dotted name in that tree, which shows where a value that was handed on came from.
#[derive(Clone)]
pub struct Values(Value);

/// Where a template stands, which decides what its names mean.
#[derive(Clone, Copy, Default)]
struct Site<'a> {
    steps: &'a [Step],
    own: Option<&'a Step>,
}

pub fn make_up(
    definition: &Definition,
    settings: &Settings,
    output: fn(&Agent) -> Value,
    favoured: Option<&Step>,
) -> Values {
    let (task, steps) = (&definition.task, definition.task.steps());
    let agent_of = |step: &Step| definition.agents.get(step.agent.as_ref()?);
    let (whole, at) = (Site { steps, own: None }, |step| Site { steps, own: Some(step) });
    let mut values = Values(json!({}));
    for step in steps {
        let signal = step.wait_for.as_ref().map(|_| true.into());
        values.0["results"][&step.name] = agent_of(step).map(output).or(signal).unwrap_or_default();
    }
    for step in steps {
        step.each.iter().for_each(|_| values.plant(&format!("items.{}", step.name)));
        let undo = step.undo.iter().flat_map(|undo| undo.args.leaves());
        step.templates().chain(undo).for_each(|template| values.satisfy(&template, at(step)));
    }
    let prompts = definition.all_agents().flat_map(Agent::prompts);
    let keys = definition.tool_names().into_iter().filter_map(|tool| key(&tool, settings).cloned());
    task.templates().chain(prompts).chain(keys).for_each(|template| values.satisfy(&template, whole));

    for step in steps {
        let prompts = agent_of(step).into_iter().flat_map(Agent::prompts);
        values.hand_on(at(step), prompts.chain(step.tool.as_ref().and_then(|tool| key(tool, settings)).cloned()));
        step.pause().for_each(|(key, template)| values.time_wait(key, template, at(step)));
    }
    // Where conditions clash, the last one to be made true wins. So the favoured step goes last, with the steps above
    // it.
    let filled = values.clone();
    let favoured = favoured.iter().flat_map(|it| steps.split_inclusive(|step| step.name == it.name).next()).flatten();
    for step in steps.iter().rev().chain(favoured) {
        let until = step.repeat.iter().map(|repeat| &repeat.until);
        until.chain(&step.when).for_each(|condition| values.make_true(condition, at(step), &filled));
    }
    steps.iter().rev().for_each(|step| values.fill_list(at(step)));
    values.plant("input");
    values
}

/// Adds to a call's arguments what its tool's key reads.
pub fn fit_to_key(args: Value, tool: &str, settings: &Settings) -> Value {
    let mut values = Values(json!({"args": args}));
    key(tool, settings).into_iter().for_each(|key| values.satisfy(key, Site::default()));
    values.0["args"].take()
}

fn key<'a>(tool: &str, settings: &'a Settings) -> Option<&'a Template> {
    settings.tool(tool)?.key.as_ref()
}

fn words(template: &Template) -> impl Iterator<Item = &str> {
    template.source().split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The values to try where a string does not satisfy the template.
fn shapes(template: &Template) -> [Value; 4] {
    // The fields of a list's items are not among the names that it reads, so every word is taken for one.
    let record: Value = words(template).map(|word| (word.to_owned(), json!(1))).collect::<Map<_, _>>().into();
    [json!(1), json!([record]), json!([]), record]
}

/// The template's quoted strings, and each number in it along with its neighbours.
fn literals(template: &Template) -> impl Iterator<Item = Value> {
    let texts = template.source().split(['\'', '"']).skip(1).step_by(2).map(Value::from);
    let numbers = words(template).filter_map(|word| word.parse::<i32>().ok().map(i64::from));
    texts.chain(numbers.flat_map(|number| [number, number + 1, number - 1].map(Value::from)))
}

impl Site<'_> {
    /// The places in the tree that a template reads.
    fn places(self, template: &Template) -> Vec<String> {
        let place = |read: String| {
            let read = read.strip_prefix("job.").filter(|it| it.split('.').next() == Some("input")).unwrap_or(&read);
            let (name, rest) = read.split_at(read.find('.').unwrap_or(read.len()));
            match name {
                "job" => None,
                "steps" => (!rest.is_empty()).then(|| format!("results{rest}")),
                "result" | "previous" => Some(format!("results.{}{rest}", self.own?.name)),
                "item" => Some(format!("items.{}{rest}", self.own?.name)),
                _ => Some(read.to_owned()),
            }
        };
        template.reads().into_iter().filter_map(place).collect()
    }
}

impl Values {
    pub fn input(&self) -> &Value {
        &self.0["input"]
    }

    pub fn set_input(&mut self, input: Value) {
        self.0["input"] = input;
    }

    /// The step's result, or that of one item or round if it has those.
    pub fn result(&self, step: &Step) -> Value {
        self.0["results"][&step.name].clone()
    }

    fn scope(&self, site: Site) -> Scope {
        let mut names = self.0.clone();
        let whole =
            |step: &Step| if step.each.is_some() { json!(vec![self.result(step); ITEMS]) } else { self.result(step) };
        names["steps"] = site.steps.iter().map(|step| (step.name.clone(), whole(step))).collect::<Map<_, _>>().into();
        if let Some(step) = site.own {
            names["item"] = self.0["items"][&step.name].clone();
            (names["result"], names["previous"]) = (self.result(step), self.result(step));
        }
        names["job"] = json!({"input": self.input(), "inputs": [self.input()]});
        for field in ["id", "task", "key", "thread", "reason", "message", "output", "link"] {
            names["job"][field] = "drill".into();
        }
        Scope::new(&names)
    }

    fn satisfy(&mut self, template: &Template, site: Site) {
        site.places(template).iter().for_each(|place| self.plant(place));
        // A template that reads `item`, `result` or `previous` is satisfied at its own step, and skipped elsewhere.
        let is_at_home = |read: &String| !matches!(read.split('.').next(), Some("item" | "result" | "previous"));
        if site.own.is_some() || template.reads().iter().all(is_at_home) {
            self.search(template, site, &shapes(template), |scope| template.value(scope).is_ok());
        }
    }

    /// Another condition may have replaced a value that had the fields which templates read, so it begins from `filled`.
    fn make_true(&mut self, condition: &Template, site: Site, filled: &Self) {
        let holds = |scope: &Scope| condition.decide(scope) == Ok(true);
        if holds(&self.scope(site)) {
            return;
        }
        let (mut anew, mut filled) = (self.clone(), filled.clone());
        site.places(condition).iter().for_each(|place| *anew.place(place) = filled.place(place).clone());
        let plain = [json!(true), json!(false)].into_iter().chain(literals(condition));
        let candidates: Vec<_> = plain.chain(shapes(condition)).chain([Value::Null]).collect();
        anew.search(condition, site, &candidates, holds);
        if holds(&anew.scope(site)) {
            *self = anew;
        }
    }

    fn time_wait(&mut self, key: &str, template: &Template, site: Site) {
        let is_valid = |text: String| match key {
            "signal" => true,
            "until" => time::read(&text, &TimeZone::UTC).is_ok(),
            _ => text.parse::<Period>().is_ok(),
        };
        let candidates = [json!("1m"), json!(1), json!("2026-01-16T09:00:00Z"), json!("2026-01-16"), json!("09:00")];
        self.search(template, site, &candidates, |scope| template.text(scope).is_ok_and(is_valid));
    }

    /// An agent or a tool's key may look inside what its step hands on.
    fn hand_on(&mut self, site: Site, readers: impl Iterator<Item = Template>) {
        let Some(step) = site.own else { return };
        let given = step.given().and_then(|given| given.render(&self.scope(site)).ok()).as_ref().map(Json::to_value);
        let handed = given.unwrap_or_else(|| self.0["items"][&step.name].clone());
        let own = format!("items.{}", step.name);
        for read in readers.flat_map(|it| it.reads()).filter(|read| !read.starts_with("job.")) {
            let (mut value, mut rest) = (&handed, read.split('.').skip(1).peekable());
            if step.given().is_none() && step.each.is_some() {
                self.plant(&rest.fold(own.clone(), |path, field| format!("{path}.{field}")));
                continue;
            }
            while let Some(field) = rest.next_if(|_| value.is_object()) {
                value = &value[field];
            }
            if let Some(source) = value.as_str().filter(|_| rest.peek().is_some()) {
                self.plant(&rest.fold(source.to_owned(), |path, field| format!("{path}.{field}")));
            }
        }
    }

    /// Puts the step's item where its `each` takes its list from.
    fn fill_list(&mut self, site: Site) {
        let Some((step, each)) = site.own.and_then(|step| Some((step, step.each.as_ref()?))) else { return };
        let item = self.0["items"][&step.name].clone();
        // The result of another step with `each` is a list already.
        let candidates = [json!(vec![&item; ITEMS]), item.clone()];
        let has_item =
            |each: &JsonTemplate, scope: &Scope| each.render(scope).is_ok_and(|list| list.to_value()[0] == item);
        each.leaves().iter().for_each(|leaf| self.search(leaf, site, &candidates, |scope| has_item(each, scope)));
    }

    /// Changes as few as it can of the places that the template reads, until `fits` holds. If it never does, nothing
    /// changes.
    fn search(&mut self, template: &Template, site: Site, candidates: &[Value], fits: impl Fn(&Scope) -> bool) {
        const MOST_TRIES: usize = 2000;
        let places = site.places(template);
        let with = |values: &Self, places: &[String], value: &Value| {
            let mut values = values.clone();
            places.iter().for_each(|place| *values.place(place) = value.clone());
            values
        };
        let each_candidate =
            |values: Self, places: Vec<String>| candidates.iter().map(move |it| with(&values, &places, it));
        let one = |at: usize| each_candidate(self.clone(), vec![places[at].clone()]);
        let two = |at: usize| {
            let others = places[at + 1..].to_vec();
            one(at).flat_map(move |it| {
                others.clone().into_iter().flat_map(move |other| each_candidate(it.clone(), vec![other]))
            })
        };
        let all = each_candidate(self.clone(), places.clone());
        let changed = (0..places.len()).flat_map(one).chain(all).chain((0..places.len()).flat_map(two));
        let fitting = [self.clone()].into_iter().chain(changed).take(MOST_TRIES).find(|it| fits(&it.scope(site)));
        if let Some(fitting) = fitting {
            *self = fitting;
        }
    }

    fn plant(&mut self, path: &str) {
        let value = self.place(path);
        if value.is_null() {
            *value = path.into();
        }
    }

    /// The value at a dotted name. Whatever is on the way there becomes an object.
    fn place(&mut self, path: &str) -> &mut Value {
        path.split('.').fold(&mut self.0, |value, field| {
            if !value.is_object() {
                *value = json!({});
            }
            &mut value[field]
        })
    }
}
