//! Finds what a well-formed config can still get wrong, all of it at once.

use std::collections::BTreeSet;

use rienda_actors::definition::{Agent, Step, ToolUse, Workflow};
use rienda_actors::lane::{BreakerPolicy, LaneId, Limits, RampPolicy, TOOLS};
use rienda_actors::settings::Effect;
use rienda_actors::template::{JsonTemplate, Template};
use rienda_actors::time::Period;

use super::file::{File, Mcp, Named, Program, Provider, Switch, Tool};
use super::problem::{Place, Problem};
use super::secret::{SecretTemplate, SecretText, has_reference};
use crate::models::Api;
use crate::text::{did_you_mean, pattern};

const MOST_STEPS: usize = 200;
const TOOL_NAMES: &[&str] = &["args", "job"];
const AGENT_NAMES: &[&str] = &["input", "job"];

pub fn validate(file: &File) -> Vec<Problem> {
    let mut check = Check { file, problems: Vec::new() };
    check.each("providers", &file.providers, Check::provider);
    check.each("tools", &file.tools, Check::tool);
    check.each("mcp", &file.mcp, Check::mcp);
    check.each("agents", &file.agents, Check::agent);
    check.each("workflows", &file.workflows, Check::workflow);
    check.each("programs", &file.programs, Check::program);
    check.ways_in();
    check.alerts();
    if let Some(traces) = &file.traces {
        check.url(Place::of("traces").at("url"), Some(&traces.url));
        check.header_names(&Place::of("traces"), &traces.headers);
    }
    check.problems
}

struct Check<'a> {
    file: &'a File,
    problems: Vec<Problem>,
}

impl Check<'_> {
    fn require(&mut self, holds: bool, place: Place, otherwise: impl Into<String>) {
        if !holds {
            self.problems.push(Problem::error(place, otherwise));
        }
    }

    fn each<T>(&mut self, table: &str, entries: &Named<T>, check: impl Fn(&mut Self, &Place, &str, &T)) {
        for (name, entry) in entries {
            let place = Place::of(table).at(name);
            self.name(&place, name);
            check(self, &place, name, entry);
        }
    }

    fn name(&mut self, place: &Place, name: &str) {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        self.require(
            is_plain && (1..=64).contains(&name.len()),
            place.clone(),
            "a name is 1 to 64 letters, digits, `_` or `-`",
        );
    }

    fn known<'k>(&mut self, place: Place, what: &str, name: &str, known: impl Iterator<Item = &'k String> + Clone) {
        let hint = did_you_mean(name, known.clone().map(String::as_str));
        self.require(known.into_iter().any(|it| it == name), place, format!("there is no {what} `{name}`; {hint}"));
    }

    /// Exactly one of two keys, each of which comes with keys of its own.
    fn either(&mut self, place: &Place, [first, second]: [&[(&str, bool)]; 2]) {
        let ((a, has_a), (b, has_b)) = (first[0], second[0]);
        self.require(has_a != has_b, place.clone(), format!("set either `{a}` or `{b}`, and not both"));
        let (unused, owner) = if has_a { (second, b) } else { (first, a) };
        for (key, is_set) in unused.iter().skip(1) {
            self.require(!is_set || has_a == has_b, place.at(key), format!("`{key}` goes only with `{owner}`"));
        }
    }

    fn share(&mut self, place: Place, share: f64, least: f64) {
        self.require((least..=1.0).contains(&share), place, format!("this is a share, from {least} to 1"));
    }

    fn positive(&mut self, place: Place, period: Period) {
        self.require(!period.0.is_zero(), place, "this must be longer than zero");
    }

    fn lane(&mut self, place: &Place, timeout: Period, ramp: Switch<RampPolicy>, breaker: Switch<BreakerPolicy>) {
        self.positive(place.at("timeout"), timeout);
        if let Some(ramp) = ramp.or_off() {
            self.positive(place.at("ramp").at("double_every"), ramp.double_every);
        }
        if let Some(breaker) = breaker.or_off() {
            self.share(place.at("breaker").at("error_rate"), breaker.error_rate, 0.05);
            self.positive(place.at("breaker").at("cooldown"), breaker.cooldown);
        }
    }

    fn url(&mut self, place: Place, url: Option<&SecretText>) {
        if let Some(Err(why)) = url.and_then(SecretText::literal).map(crate::http::parse_url) {
            self.require(false, place, why);
        }
    }

    fn header_names<T>(&mut self, place: &Place, headers: &Named<T>) {
        for name in headers.keys() {
            let is_valid = reqwest::header::HeaderName::try_from(name).is_ok();
            self.require(is_valid, place.at("headers").at(name), format!("`{name}` cannot be the name of a header"));
        }
    }

    fn reads(&mut self, place: Place, reads: BTreeSet<String>, known: &[&str]) {
        for root in reads.iter().filter_map(|name| name.split('.').next()).collect::<BTreeSet<_>>() {
            let hint = did_you_mean(root, known.iter().copied());
            self.require(known.contains(&root), place.clone(), format!("this template cannot read `{root}`; {hint}"));
        }
    }

    fn provider(&mut self, place: &Place, name: &str, provider: &Provider) {
        self.require(name != TOOLS, place.clone(), "the name `tools` is taken by the lanes of tools; choose another");
        self.lane(place, provider.timeout, provider.ramp, provider.breaker);
        self.url(place.at("base_url"), provider.base_url.as_ref());
        self.header_names(place, &provider.headers);
        let is_simulated = provider.api == Api::Simulated;
        if let Some(simulate) = provider.simulate {
            self.require(is_simulated, place.at("simulate"), "`simulate` goes only with api = \"simulated\"");
            self.share(place.at("simulate").at("failure_rate"), simulate.failure_rate, 0.0);
        }
        self.require(
            !is_simulated || provider.base_url.is_none(),
            place.at("base_url"),
            "a simulated provider has no URL",
        );
        let is_chat = provider.api == Api::Openai;
        let message = "`max_tokens_field` goes only with api = \"openai\"";
        self.require(is_chat || provider.max_tokens_field.is_none(), place.at("max_tokens_field"), message);
        let mut placed: BTreeSet<_> = provider.models.keys().collect();
        for (pool, members) in &provider.pools {
            for (index, model) in members.models.iter().enumerate() {
                let place = place.at("pools").at(pool).at("models").at(index);
                self.require(
                    placed.insert(model),
                    place,
                    format!("`{model}` already has limits of its own or another pool"),
                );
            }
        }
    }

    fn tool_limits(&mut self, place: &Place, limits: Limits) {
        let in_tokens = limits.tpm.or(limits.input_tpm).or(limits.output_tpm).or(limits.tpd);
        self.require(
            in_tokens.is_none(),
            place.at("limits"),
            "a tool uses no tokens; it takes rpm, rpd and concurrency",
        );
    }

    fn tool(&mut self, place: &Place, _: &str, tool: &Tool) {
        let http = [
            ("url", tool.url.is_some()),
            ("method", tool.method.is_some()),
            ("headers", !tool.headers.is_empty()),
            ("body", tool.body.is_some()),
        ];
        self.either(place, [&http, &[("command", tool.command.is_some()), ("env", !tool.env.is_empty())]]);
        self.lane(place, tool.timeout, tool.ramp, tool.breaker);
        self.tool_limits(place, tool.limits);
        self.header_names(place, &tool.headers);
        self.effect_keys(place, Some(tool.effect), tool.check.as_deref(), tool.key.as_ref());

        let reads = |template: &SecretTemplate| template.templates().flat_map(Template::reads).collect();
        if let Some(url) = &tool.url {
            self.reads(place.at("url"), reads(url), TOOL_NAMES);
            let start = url.templates().next().map_or("", Template::source).to_lowercase();
            let is_http = start.is_empty() || start.starts_with("http://") || start.starts_with("https://");
            self.require(is_http, place.at("url"), "a URL begins with http://, https:// or a ${NAME} that holds them");
        }
        for (name, value) in &tool.headers {
            self.reads(place.at("headers").at(name), reads(value), TOOL_NAMES);
        }
        self.reads(place.at("body"), tool.body.iter().flat_map(JsonTemplate::reads).collect(), TOOL_NAMES);
        let has_secret = tool.body.iter().flat_map(JsonTemplate::leaves).any(|leaf| has_reference(leaf.source()));
        let message = "a ${NAME} in a body would be sent as it is written; pass secrets in `url` or `headers`";
        self.require(!has_secret, place.at("body"), message);
        if let Some(command) = &tool.command {
            self.command(&place.at("command"), command);
        }

        let outcomes = &tool.outcomes;
        let (mut seen, range) = (BTreeSet::new(), if tool.url.is_some() { 200..=599 } else { 0..=255 });
        for code in [&outcomes.done, &outcomes.not_run, &outcomes.refused, &outcomes.unknown].into_iter().flatten() {
            self.require(seen.insert(code), place.at("outcomes"), format!("{code} has two outcomes; keep one"));
            self.require(range.contains(code), place.at("outcomes"), format!("this tool can never end with {code}"));
        }
    }

    fn command(&mut self, place: &Place, command: &[Template]) {
        let is_fixed = command.first().is_some_and(Template::is_literal);
        self.require(is_fixed, place.clone(), "a command begins with the program to run, which cannot be a template");
        let words: Vec<_> = command.iter().map(Template::source).collect();
        for (index, word) in command.iter().enumerate() {
            self.reads(place.at(index), word.reads(), TOOL_NAMES);
            let is_code = is_script(&words[..index]);
            let message = "a model's text would be run as code here; pass it as a later argument, and read \"$1\"";
            self.require(word.is_literal() || !is_code, place.at(index), message);
        }
        self.no_secrets(place, &words);
    }

    /// A `${NAME}` in a command is not looked up, so the program would get those very characters.
    fn no_secrets(&mut self, place: &Place, command: &[impl AsRef<str>]) {
        for (index, word) in command.iter().enumerate() {
            let is_secret = pattern(r"^(--?[\w-]+=)?\$\{\w+\}$").is_match(word.as_ref());
            self.require(!is_secret, place.at(index), "other users can read a command line; pass secrets in `env`");
        }
    }

    fn effect_keys(&mut self, place: &Place, effect: Option<Effect>, check: Option<&str>, key: Option<&Template>) {
        self.reads(place.at("key"), key.iter().flat_map(|key| key.reads()).collect(), TOOL_NAMES);
        if let Some(check) = check {
            self.unattended(place.at("check"), check);
            let message = "a tool with no effect is never in doubt, so it needs no `check`";
            self.require(effect != Some(Effect::None), place.at("check"), message);
        }
    }

    fn mcp(&mut self, place: &Place, name: &str, server: &Mcp) {
        let stdio =
            [("command", server.command.as_ref().is_some_and(|it| !it.is_empty())), ("env", !server.env.is_empty())];
        self.either(place, [&stdio, &[("url", server.url.is_some()), ("headers", !server.headers.is_empty())]]);
        self.require(!self.file.tools.contains_key(name), place.clone(), "a tool has this name too; rename one");
        let message = "set either `effect` or `trust_hints`; single tools can differ under `tools`";
        self.require(!(server.trust_hints && server.effect.is_some()), place.at("trust_hints"), message);
        self.lane(place, server.timeout, server.ramp, server.breaker);
        self.tool_limits(place, server.limits);
        self.no_secrets(&place.at("command"), server.command.as_deref().unwrap_or_default());
        self.url(place.at("url"), server.url.as_ref());
        self.header_names(place, &server.headers);
        for (name, tool) in &server.tools {
            self.effect_keys(&place.at("tools").at(name), tool.effect, tool.check.as_deref(), tool.key.as_ref());
        }
    }

    /// A tool, or with `many` also all of an MCP server's.
    fn tool_name(&mut self, place: Place, name: &str, many: bool) {
        match name.split_once('.') {
            Some((server, tool)) => {
                self.known(place.clone(), "MCP server", server, self.file.mcp.keys());
                let is_named = !tool.is_empty() && (!tool.contains('*') || (many && tool == "*"));
                self.require(is_named, place, format!("name one tool here, as in `{server}.read_file`"));
            }
            None => self.known(place, "tool", name, self.file.tools.keys()),
        }
    }

    /// A tool that is called while the job is already waiting for a person.
    fn unattended(&mut self, place: Place, name: &str) {
        self.tool_name(place.clone(), name, false);
        let asks = match name.split_once('.').and_then(|(server, tool)| Some((self.file.mcp.get(server)?, tool))) {
            Some((server, tool)) => server.tools.get(tool).and_then(|tool| tool.approval).unwrap_or(server.approval),
            None => self.file.tools.get(name).is_some_and(|tool| tool.approval),
        };
        self.require(!asks, place, format!("`{name}` needs approval, which a check or a hook cannot wait for"));
    }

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

    fn agent(&mut self, place: &Place, _: &str, agent: &Agent) {
        self.model(place.at("model"), &agent.model);
        for (index, model) in agent.fallback.iter().enumerate() {
            self.model(place.at("fallback").at(index), model);
            let is_new = agent.models().take(index + 1).all(|earlier| earlier != model);
            self.require(is_new, place.at("fallback").at(index), format!("`{model}` is already tried before this"));
        }
        for (index, tool) in agent.tools.iter().enumerate() {
            self.tool_name(place.at("tools").at(index), tool, true);
        }
        for (key, template) in [("system", &agent.system), ("prompt", &agent.prompt)] {
            self.reads(place.at(key), template.iter().flat_map(Template::reads).collect(), AGENT_NAMES);
        }
        for key in ["model", "messages", "input", "contents", "stream"] {
            self.require(
                !agent.params.contains_key(key),
                place.at("params").at(key),
                format!("Rienda sets `{key}` itself"),
            );
        }
        self.hooks(place, [&agent.on_dead, &agent.on_held], &[]);
    }

    fn workflow(&mut self, place: &Place, name: &str, workflow: &Workflow) {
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

    fn program(&mut self, place: &Place, name: &str, program: &Program) {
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

    fn task(&mut self, place: &Place, name: &str) {
        self.known(
            place.at("run"),
            "task",
            name,
            self.file.agents.keys().chain(self.file.workflows.keys()).chain(self.file.programs.keys()),
        );
    }

    fn ways_in(&mut self) {
        let file = self.file;
        let why = "`lease` must be at least 2s, or a short hiccup would move this host's jobs";
        self.require(file.daemon.lease.0.as_secs() >= 2, Place::of("daemon").at("lease"), why);
        self.each("webhooks", &file.webhooks, |check, place, _, hook| {
            check.task(place, &hook.run);
            check.require(file.daemon.listen.is_some(), place.clone(), "a webhook needs `listen` under [daemon]");
            let fits = hook.verify_token.is_none() || hook.verify.has_verify_token();
            check.require(fits, place.at("verify_token"), "only WhatsApp has a `verify_token`");
            for (key, template) in [("when", &hook.when), ("key", &hook.key), ("thread", &hook.thread)] {
                check.reads(place.at(key), template.iter().flat_map(Template::reads).collect(), &["input", "headers"]);
                let message = "this is the same for every event; write an expression in {{ }}";
                check.require(
                    key == "thread" || !template.as_ref().is_some_and(Template::is_literal),
                    place.at(key),
                    message,
                );
            }
        });
        self.each("schedules", &file.schedules, |check, place, _, schedule| {
            check.task(place, &schedule.run);
            let has_file = schedule.file.is_some();
            check.require(
                !(has_file && schedule.input.is_some()),
                place.clone(),
                "set either `input` or `file`, and not both",
            );
            check.require(
                has_file || schedule.key_field.is_none(),
                place.at("key_field"),
                "`key_field` goes only with `file`",
            );
        });
    }

    fn alerts(&mut self) {
        let (Some(alerts), place) = (&self.file.alerts, Place::of("alerts")) else { return };
        let command =
            [("command", alerts.command.as_ref().is_some_and(|it| !it.is_empty())), ("env", !alerts.env.is_empty())];
        self.either(&place, [&[("url", alerts.url.is_some()), ("headers", !alerts.headers.is_empty())], &command]);
        self.no_secrets(&place.at("command"), alerts.command.as_deref().unwrap_or_default());
        self.url(place.at("url"), alerts.url.as_ref());
        self.header_names(&place, &alerts.headers);
    }
}

/// Whether the word that follows these is the script of a shell or another interpreter.
fn is_script(before: &[&str]) -> bool {
    let program = pattern(r"(^|/)((ba|da|z|k|a|fi)?sh|python[\d.]*|node|perl|ruby|php)$");
    let flag = pattern(r"^(-[a-z]*[cer]|--eval)$");
    let Some((last, earlier)) = before.split_last() else { return false };
    // After the name of a script file, such flags are the script's own.
    let interpreter = earlier.iter().rev().find(|word| !word.starts_with('-') && **word != "pipefail");
    flag.is_match(last) && interpreter.is_some_and(|word| program.is_match(word))
}
