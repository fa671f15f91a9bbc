//! A config and some jobs, drawn from a seed.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rienda_actors::lane::TOOLS;
use rienda_actors::settings::Settings;
use rienda_actors::time::{DAY, HOUR, MINUTE};
use serde_json::{Value, json};

use super::budgets::{Budgets, MAX_TOKENS};
use super::graph::{self, COLLECTOR, GRAPHS, Graph};
use super::throttle::Throttle;
use super::vendor::{POLL, Terms};
use crate::config::{Config, Disabled};

/// The workflow's steps that have an undo, in order. Each is undone by the tool `un` + its name.
pub const UNDOABLE: [&str; 3] = ["create", "reserve", "book"];
const IDEMPOTENT: [&str; 4] = ["reserve", "unreserve", "upsert", "put"];
pub const TOOL_TIMEOUT_MS: u64 = 2000;
/// Longer than any run lasts.
pub const LONG_KEEP: Duration = Duration::from_secs(30 * DAY.as_secs());

pub struct Workload {
    pub jobs: Vec<Job>,
    pub graphs: Vec<Graph>,
    pub budgets: Option<Budgets>,
    /// When the platform that `reply` goes to is down.
    pub outage: Range<Duration>,
    /// The longest pause before each is submitted.
    pub arrival_ms: u64,
    /// More than one share the store, as they would on PostgreSQL.
    pub hosts: usize,
    pub first_edition: Edition,
    pub attempts: u32,
    pub keep: Duration,
    /// How wrong the clock is at times. A clock that was a year behind and then a year ahead would pass for two years.
    pub wrong_years: i64,
    /// That of the provider `p`.
    pub throttle: Option<Throttle>,
    /// With these, `helper` is at the batch tier.
    pub vendor: Option<Terms>,
    ramp: &'static str,
    max_running: u32,
    has_checks: bool,
    needs_approval: bool,
    has_fallback: bool,
    has_deadline: bool,
    /// Whether the calls of one answer run together.
    is_parallel: bool,
    /// Whether that platform honours call ids.
    is_reply_idempotent: bool,
}

/// What the operator edits in the config.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Edition {
    pub rpm: u32,
    pub concurrency: u32,
    /// Whether `book` has a key, which is the seat.
    pub has_key: bool,
    pub missing_tool: Option<&'static str>,
    pub are_budgets_raised: bool,
}

impl Edition {
    fn draw(rng: &mut StdRng) -> Self {
        let (rpm, concurrency) = (*[30, 120, 6000].choose(rng).unwrap(), rng.random_range(1..=4));
        Self { rpm, concurrency, has_key: rng.random_bool(0.7), ..Self::default() }
    }

    pub fn edited(self, workload: &Workload, rng: &mut StdRng) -> Self {
        let tools = match workload.graphs[..] {
            [] => ["book", "book", "book", "unbook", "reserve", "charge", "mail", "find"],
            _ => ["act", "unact", "put", "reply", "await_leaf", "share", "mail", "find"],
        };
        match rng.random_range(0..4) {
            0 => Self { has_key: self.has_key, missing_tool: self.missing_tool, ..Self::draw(rng) },
            1 => Self { has_key: true, ..self },
            _ => Self { missing_tool: self.missing_tool.xor(tools.choose(rng).copied()), ..self },
        }
    }
}

#[derive(Clone, Default)]
pub struct Job {
    pub task: &'static str,
    pub thread: Option<String>,
    pub priority: i32,
    /// Several jobs may book one seat, which is a business key.
    pub seat: u32,
    pub is_declined: bool,
    /// It crashes its actor at every model request.
    pub is_poison: bool,
    pub delay: Option<Duration>,
}

impl Job {
    pub fn input(&self, number: usize) -> Value {
        json!({"n": number, "seat": self.seat})
    }
}

impl Workload {
    pub fn draw(hosts: usize, rng: &mut StdRng) -> Self {
        let job = |rng: &mut StdRng| Job {
            task: ["helper", "order", "order", "script"].choose(rng).unwrap(),
            thread: rng.random_bool(0.4).then(|| format!("t{}", rng.random_range(0..2))),
            priority: rng.random_range(0..2),
            seat: rng.random_range(0..3),
            is_declined: rng.random_bool(0.3),
            is_poison: rng.random_bool(0.03),
            delay: None,
        };
        Self {
            jobs: (0..rng.random_range(1..=10)).map(|_| job(rng)).collect(),
            graphs: Vec::new(),
            budgets: None,
            outage: Range::default(),
            is_reply_idempotent: false,
            hosts,
            arrival_ms: 1500,
            first_edition: Edition::draw(rng),
            keep: *[Duration::from_secs(1), LONG_KEEP].choose(rng).unwrap(),
            wrong_years: *[-1, 1, 1].choose(rng).unwrap(),
            throttle: rng.random_bool(0.3).then(|| Throttle::new(2, 100, None)),
            vendor: None,
            ramp: "true",
            attempts: rng.random_range(1..=4),
            max_running: *[1, 3, 100].choose(rng).unwrap(),
            has_checks: rng.random(),
            needs_approval: rng.random_bool(0.3),
            has_fallback: rng.random(),
            has_deadline: rng.random_bool(0.2),
            is_parallel: rng.random(),
        }
    }

    /// Fewer jobs, since each makes more.
    pub fn draw_with_graphs(hosts: usize, rng: &mut StdRng) -> Self {
        let mut drawn = Self::draw(hosts, rng);
        drawn.jobs.truncate(rng.random_range(1..=5));
        for job in &mut drawn.jobs {
            job.task = ["trunk", "trunk", "trunk", "trunk", "branch", "leaf", "boss", job.task].choose(rng).unwrap();
            job.delay = rng.random_bool(0.15).then(|| Duration::from_secs(rng.random_range(0..40)));
        }
        drawn.jobs.push(Job { task: COLLECTOR, ..Job::default() });
        // Hosts beat all the while, which makes a long wait slow.
        let (longest_wait, down_for) = match rng.random_range(0..40) {
            _ if hosts > 1 => (30, *[Duration::ZERO, MINUTE].choose(rng).unwrap()),
            0 => (3600, HOUR * rng.random_range(20..50)),
            1..12 => (600, MINUTE * rng.random_range(1..30)),
            _ => (90, Duration::ZERO),
        };
        let down_from = Duration::from_secs(rng.random_range(0..20));
        let graphs = (0..GRAPHS.len()).map(|place| Graph::draw(place, longest_wait, rng));
        Self {
            graphs: graphs.chain([Graph::collector()]).collect(),
            outage: down_from..down_from + down_for,
            is_reply_idempotent: rng.random(),
            // A clock that has been wrong for a day is believed.
            wrong_years: if down_for > HOUR { 0 } else { drawn.wrong_years },
            ..drawn
        }
    }

    /// On the provider `p`, and on the task of one of its jobs.
    pub fn with_budgets(self, rng: &mut StdRng) -> Self {
        let tasks: Vec<_> =
            self.jobs.iter().map(|job| job.task).filter(|it| !["script", COLLECTOR].contains(it)).collect();
        let budgets = Some(Budgets::draw(tasks.choose(rng).unwrap_or(&"helper"), rng));
        // Another year has other budgets.
        Self { budgets, wrong_years: 0, ..self }
    }

    /// Three messages of one chat, which are answered while the platform is down.
    pub fn chat_during_outage(down_for: Duration) -> Self {
        Self {
            jobs: vec![Job { task: "leaf", thread: Some("chat".into()), ..Job::default() }; 3],
            graphs: GRAPHS.map(Graph::of_one_call).into(),
            outage: Duration::ZERO..down_for,
            ..Self::single("leaf", false, false)
        }
    }

    pub fn single(task: &'static str, is_declined: bool, has_checks: bool) -> Self {
        let jobs = vec![Job { task, is_declined, ..Job::default() }];
        let (needs_approval, has_fallback, has_deadline) = (false, false, false);
        Self {
            jobs,
            graphs: Vec::new(),
            budgets: None,
            outage: Range::default(),
            is_reply_idempotent: false,
            hosts: 1,
            arrival_ms: 1500,
            first_edition: Edition { rpm: 6000, concurrency: 1, has_key: true, ..Edition::default() },
            keep: LONG_KEEP,
            wrong_years: 0,
            throttle: None,
            vendor: None,
            ramp: "true",
            attempts: 4,
            max_running: 1,
            has_checks,
            needs_approval,
            has_fallback,
            has_deadline,
            is_parallel: false,
        }
    }

    pub fn in_parallel(self) -> Self {
        Self { is_parallel: true, ..self }
    }

    pub fn twice(self) -> Self {
        Self { jobs: [&self.jobs[..], &self.jobs].concat(), ..self }
    }

    pub fn batched(self, terms: Terms) -> Self {
        Self { vendor: Some(terms), ..self }
    }

    /// Half a minute of single requests at `rate` a second, all at once, with one stray refusal at full speed.
    pub fn rush(rate: usize) -> Self {
        let single = Self::single("chat", false, false);
        Self {
            jobs: vec![single.jobs[0].clone(); rate * 30],
            arrival_ms: 0,
            first_edition: Edition { rpm: rate as u32 * 60, concurrency: 100, ..single.first_edition },
            throttle: Some(Throttle::new(6, rate + 2, Some(rate * 6))),
            ramp: r#"{ start_rpm = 180, double_every = "2s" }"#,
            max_running: 100,
            ..single
        }
    }

    /// Scales the chance of a fault at each call to the store, which hosts that beat make far more of.
    pub fn chatter(&self) -> f64 {
        if self.hosts > 1 { 0.1 } else { 1.0 }
    }

    pub fn graph(&self, task: &str) -> Option<&Graph> {
        self.graphs.iter().find(|graph| graph.name == task)
    }

    pub fn idempotent_tools(&self) -> Vec<&'static str> {
        IDEMPOTENT.into_iter().chain(self.is_reply_idempotent.then_some("reply")).collect()
    }

    pub fn settings(
        &self,
        Edition { rpm, concurrency, has_key, missing_tool, are_budgets_raised }: Edition,
    ) -> Arc<Settings> {
        let Self { ramp, attempts, max_running, needs_approval, .. } = self;
        let only_if = |holds: bool, line: &'static str| if holds { line } else { "" };
        let api = match self.vendor {
            Some(_) => format!("api = 'openai'\nbase_url = 'http://unused'\npoll = '{POLL}'"),
            None => "api = 'simulated'".into(),
        };
        let mut config = format!(
            r#"daemon.max_running = {max_running}
            retry.attempts = {attempts}
            tools.find = {{ url = "http://unused", effect = "none" }}
            agents.chat = {{ model = "p/m", prompt = "{{{{ input.n }}}}", max_tokens = {MAX_TOKENS} }}
            programs.script = {{ command = ["unused"], effect = "idempotent", tools = ["mail", "upsert", "charge"] }}
            [providers.p]
            {api}
            ramp = {ramp}
            limits = {{ rpm = {rpm}, concurrency = {concurrency} }}
            [providers.q]
            {api}
            ramp = false
            [agents.helper]
            max_tokens = {MAX_TOKENS}
            model = "p/m"
            prompt = "{{{{ input.n | default(job.id) }}}}"
            tools = ["mail", "upsert"]
            history = 2
            {}
            {}
            [workflows.order]
            on_dead.tool = "apologise"
            on_held.tool = "page"
            {}
            steps = [
                {{ name = "create", tool = "create", undo = {{ tool = "uncreate", args.receipt = "{{{{ steps.create.receipt }}}}" }} }},
                {{ name = "reserve", tool = "reserve", undo.tool = "unreserve" }},
                {{ name = "notify", tool = "notify", optional = true }},
                {{ name = "draft", agent = "helper" }},
                {{ name = "book", tool = "book", args.seat = "{{{{ input.seat }}}}", undo.tool = "unbook" }},
                {{ name = "charge", tool = "charge" }},
            ]
            "#,
            only_if(self.vendor.is_some(), r#"tier = "batch""#),
            only_if(self.has_fallback, r#"fallback = ["q/m"]"#),
            only_if(self.has_deadline, r#"deadline = "45s""#),
        );
        let once = ["create", "uncreate", "notify", "book", "unbook", "charge", "mail", "apologise", "page"];
        let of_graphs = ["act", "unact", "grant", "reply"].iter().filter(|_| !self.graphs.is_empty());
        for tool in once.iter().chain(&IDEMPOTENT).chain(of_graphs) {
            config += &format!(
                "[tools.{tool}]\nurl = \"http://unused\"\ntimeout = \"{TOOL_TIMEOUT_MS}ms\"\n{}\n{}\n{}\n{}\n{}\n{}\n",
                only_if(self.idempotent_tools().contains(tool), r#"effect = "idempotent""#),
                only_if(self.has_checks, r#"check = "find""#),
                only_if(*tool == "book" && has_key, r#"key = "{{ args.seat }}""#),
                only_if(["charge", "mail", "upsert"].contains(tool) && *needs_approval, "approval = true"),
                only_if(*tool == "grant", "approval = true\napproval_timeout = '10s'"),
                only_if(self.is_parallel, "parallel = true"),
            );
        }
        if !self.graphs.is_empty() {
            config.extend(self.graphs.iter().map(Graph::config).chain([graph::delegation()]));
        }
        config.extend(self.budgets.iter().map(|budgets| budgets.config(are_budgets_raised)));
        let config = Config::parse("simulation.toml".as_ref(), config).unwrap_or_else(|error| panic!("{error}"));
        let mut settings = config.settings(&Disabled { providers: Default::default(), tools: Default::default() });
        // A real config would lose the tasks that name it too. They stay, so that jobs can still come.
        if let Some(tool) = missing_tool {
            settings.tools.remove(tool);
            settings.providers.get_mut(TOOLS).unwrap().lanes.remove(tool);
        }
        Arc::new(settings)
    }
}
