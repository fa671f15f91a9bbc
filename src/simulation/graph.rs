//! Workflows drawn from a seed: what the config says of them, and what they must come to.

use std::collections::BTreeSet;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::budgets::MAX_TOKENS;

/// Each runs only those after it as children.
pub const GRAPHS: [&str; 3] = ["trunk", "branch", "leaf"];
/// The task that takes every signal which is left at the end.
pub const COLLECTOR: &str = "collector";
pub const SIGNALS: [&str; 2] = ["red", "green"];
/// Under each name.
pub const MOST_SIGNALS: u32 = 6;
/// A `repeat` that needs more fails, and is finished by a retry.
const MAX_ROUNDS: u32 = 2;

pub struct Graph {
    pub name: &'static str,
    pub steps: Vec<Step>,
    /// How long the lists of `on_done`, `on_dead` and `on_held` are.
    pub hooks: [usize; 3],
    has_deadline: bool,
}

#[derive(Default)]
pub struct Step {
    pub name: String,
    pub kind: Kind,
    after: Vec<usize>,
    pub when: When,
    /// Its items are the numbers from 1 to this.
    pub items: Option<u32>,
    concurrency: u32,
    /// After how many its `repeat.until` holds.
    rounds: Option<u32>,
    rests_between_rounds: bool,
    pub is_optional: bool,
    pub has_undo: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    Call(&'static str),
    Agent(&'static str),
    Child(&'static str),
    Detached(&'static str),
    /// The last graph, once for each seat.
    #[default]
    Keyed,
    Sleep(u32),
    Signal(&'static str, u32),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum When {
    #[default]
    Always,
    SeatIsNot(u64),
    ItemIsNot(u32),
    HasResult(usize),
}

impl Graph {
    /// No wait is longer than `longest_wait` seconds.
    pub fn draw(place: usize, longest_wait: u32, rng: &mut StdRng) -> Self {
        let steps =
            (0..rng.random_range(1..=5 - place)).map(|at| Step::draw(at, &GRAPHS[place + 1..], longest_wait, rng));
        Self {
            name: GRAPHS[place],
            steps: steps.collect(),
            hooks: [(); 3].map(|()| rng.random_range(0..=2)),
            has_deadline: rng.random_bool(0.15),
        }
    }

    pub fn collector() -> Self {
        let step = |name: &'static str| Step {
            name: name.into(),
            kind: Kind::Signal(name, 1),
            items: Some(MOST_SIGNALS),
            concurrency: MOST_SIGNALS,
            ..Step::default()
        };
        Self { name: COLLECTOR, steps: SIGNALS.map(step).into(), hooks: [0; 3], has_deadline: false }
    }

    /// With no step that waits, and an `on_done` list.
    pub fn of_one_call(name: &'static str) -> Self {
        let step = Step { name: "s0".into(), kind: Kind::Call("act"), ..Step::default() };
        Self { name, steps: vec![step], hooks: [2, 0, 0], has_deadline: false }
    }

    /// All that must be over before this step begins.
    pub fn before(&self, step: &Step) -> BTreeSet<usize> {
        step.after.iter().flat_map(|&earlier| self.before(&self.steps[earlier]).into_iter().chain([earlier])).collect()
    }

    pub fn config(&self) -> String {
        let Self { name, steps, .. } = self;
        let mut config = format!("[workflows.{name}]\noutput.round = \"{{{{ input.round | default(1) }}}}\"\n");
        for Step { name, .. } in steps {
            config += &format!("output.{name} = \"{{{{ steps.{name} }}}}\"\n");
        }
        for (occasion, hooks) in ["on_done", "on_dead", "on_held"].into_iter().zip(self.hooks).filter(|it| it.1 > 0) {
            config += &format!("{occasion} = [{}]\n", r#"{ tool = "reply" },"#.repeat(hooks));
        }
        if self.has_deadline {
            config += "deadline = \"45s\"\n";
        }
        config
            + &steps.iter().map(|step| format!("[[workflows.{name}.steps]]\n{}\n", step.config())).collect::<String>()
    }
}

impl Step {
    fn draw(place: usize, children: &[&'static str], longest_wait: u32, rng: &mut StdRng) -> Self {
        let seconds = *[1, 1, 8, longest_wait].choose(rng).unwrap();
        let kind = match (rng.random_range(0..20), children.choose(rng)) {
            (0..4, Some(child)) => Kind::Child(child),
            (4, Some(child)) => Kind::Detached(child),
            (5..7, Some(_)) => Kind::Keyed,
            (7, Some(_)) => Kind::Agent("boss"),
            (8, _) => Kind::Agent("helper"),
            (9..11, _) => Kind::Sleep(seconds),
            (11..14, _) => Kind::Signal(SIGNALS.choose(rng).unwrap(), seconds),
            _ => Kind::Call(["act", "act", "act", "put", "grant"].choose(rng).unwrap()),
        };
        let after: Vec<_> = (0..place).filter(|_| rng.random_bool(0.45)).collect();
        let items = rng.random_bool(0.3).then(|| rng.random_range(0..=3));
        let when = match (rng.random_range(0..10), items, after.first()) {
            (0, ..) => When::SeatIsNot(rng.random_range(0..3)),
            (1..3, Some(_), _) => When::ItemIsNot(rng.random_range(1..=2)),
            (3, _, Some(&earlier)) => When::HasResult(earlier),
            _ => When::Always,
        };
        let may_repeat = matches!(kind, Kind::Call(_)) || (matches!(kind, Kind::Child(_)) && items.is_none());
        Self {
            name: format!("s{place}"),
            kind,
            after,
            when,
            items,
            concurrency: rng.random_range(1..=3),
            rounds: (may_repeat && rng.random_bool(0.25)).then(|| rng.random_range(1..=MAX_ROUNDS + 1)),
            rests_between_rounds: rng.random(),
            is_optional: rng.random_bool(0.25),
            has_undo: !matches!(kind, Kind::Sleep(_) | Kind::Signal(..)) && rng.random_bool(0.6),
        }
    }

    /// The ids of the rounds of one item, or of the step if it has no items. None if its `when` is surely false.
    pub fn course(&self, item: Option<u32>, seat: u64) -> Vec<String> {
        let id = item.map_or(self.name.clone(), |item| format!("{}.item-{item}", self.name));
        match self.rounds {
            _ if self.when == When::SeatIsNot(seat) || item.is_some_and(|it| self.when == When::ItemIsNot(it)) => {
                vec![]
            }
            Some(rounds) => (1..=rounds).map(|round| format!("{id}.round-{round}")).collect(),
            None => vec![id],
        }
    }

    /// The id of each call, wait or run of an agent that the step may have.
    pub fn pieces(&self, seat: u64) -> Vec<String> {
        let each = |items| (1..=items).flat_map(|item| self.course(Some(item), seat)).collect();
        self.items.map_or_else(|| self.course(None, seat), each)
    }

    fn config(&self) -> String {
        let round = if self.rounds.is_some() { "{{ previous.round + 1 if previous else 1 }}" } else { "{{ 1 }}" };
        // The templates work out the id of their own piece, which shows what they were given.
        let at = self.name.clone()
            + &self.items.map_or(String::new(), |_| ".item-{{ item }}".into())
            + &self.rounds.map_or(String::new(), |_| format!(".round-{round}"));
        let call = |tool: &str| {
            format!(
                r#"tool = "{tool}"{}args = {{ at = "{at}", round = "{round}", seat = "{{{{ input.seat }}}}" }}"#,
                '\n'
            )
        };
        let does = match self.kind {
            Kind::Call(tool) => call(tool),
            Kind::Agent(agent) => format!("agent = '{agent}'\ninput = '{{{{ input }}}}'"),
            Kind::Child(task) => call(&format!("await_{task}")),
            Kind::Detached(task) => call(&format!("detach_{task}")),
            Kind::Keyed => "tool = 'share'\nargs.seat = '{{ input.seat }}'".into(),
            Kind::Sleep(seconds) => format!("sleep = '{seconds}s'"),
            Kind::Signal(name, seconds) => format!("wait_for = '{name}'\ntimeout = '{seconds}s'"),
        };
        let when = match self.when {
            When::Always => None,
            When::SeatIsNot(seat) => Some(format!("input.seat != {seat}")),
            When::ItemIsNot(item) => Some(format!("item != {item}")),
            When::HasResult(earlier) => Some(format!("steps.s{earlier} is not none")),
        };
        let after: Vec<_> = self.after.iter().map(|earlier| format!("s{earlier}")).collect();
        let lines = [
            Some(format!("name = '{}'\n{does}\nafter = {after:?}\noptional = {}", self.name, self.is_optional)),
            when.map(|when| format!("when = '{{{{ {when} }}}}'")),
            self.items
                .map(|items| format!("each = {:?}\nconcurrency = {}", Vec::from_iter(1..=items), self.concurrency)),
            self.rounds
                .map(|last| format!("repeat.until = '{{{{ result.round >= {last} }}}}'\nrepeat.max = {MAX_ROUNDS}")),
            self.rounds.filter(|_| self.rests_between_rounds).map(|_| "repeat.every = '3s'".into()),
            self.has_undo
                .then(|| format!("undo = {{ tool = 'unact', args = {{ at = '{at}', of = '{{{{ result }}}}' }} }}")),
        ];
        lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }
}

/// The tools that make children, and the agent that calls them.
pub fn delegation() -> String {
    let [_, below @ .., leaf] = GRAPHS;
    let tools = |task| {
        format!("[tools.await_{task}]\ntask = '{task}'\n[tools.detach_{task}]\ntask = '{task}'\ndetach = true\n")
    };
    below.into_iter().chain([leaf]).map(tools).collect::<String>()
        + &format!(
            "[tools.share]\ntask = '{leaf}'\nkey = '{{{{ args.seat }}}}'\n\
             [agents.boss]\nmodel = 'p/m'\nmax_tokens = {MAX_TOKENS}\nprompt = '{{{{ input.n | default(job.id) }}}}'\n\
             tools = ['mail', 'upsert', 'await_{leaf}', 'detach_{leaf}', 'share']\n"
        )
}
