//! Finds what a well-formed config can still get wrong, all of it at once.

mod money;
mod tasks;
mod templates;
mod tools;
mod workflows;

use std::collections::BTreeSet;

use rienda_actors::lane::{BreakerPolicy, RampPolicy, TOOLS};
use rienda_actors::price::PriceList;
use rienda_actors::template::Template;
use rienda_actors::time::Period;

use super::file::{Api, File, Named, Provider, Switch};
use super::problem::{Place, Problem};
use super::secret::SecretText;
use crate::text::did_you_mean;

pub fn validate(file: &File, prices: &Named<PriceList>) -> Vec<Problem> {
    let mut check = Check { file, problems: Vec::new() };
    check.each("providers", &file.providers, Check::provider);
    check.each("tools", &file.tools, Check::tool);
    check.each("mcp", &file.mcp, Check::mcp);
    check.each("agents", &file.agents, Check::agent);
    check.each("workflows", &file.workflows, Check::workflow);
    check.each("programs", &file.programs, Check::program);
    check.each("clients", &file.clients, Check::client);
    check.budgets(prices);
    check.ways_in();
    check.problems.extend(templates::problems(file));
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

    /// Requires exactly one of `kinds`. Each is a key, followed by the keys that go only with it.
    fn one_of(&mut self, place: &Place, kinds: &[&[(&str, bool)]]) {
        let (set, unset): (Vec<&[_]>, Vec<_>) = kinds.iter().partition(|keys| keys[0].1);
        let names =
            Vec::from_iter(if set.is_empty() { &unset } else { &set }.iter().map(|keys| format!("`{}`", keys[0].0)));
        let why = match &names[..] {
            [a, b] => format!("set either {a} or {b}, and not both"),
            all => format!("set exactly one of {}", all.join(", ")),
        };
        self.require(set.len() == 1, place.clone(), why);
        for keys in unset.iter().filter(|_| set.len() == 1) {
            for (key, is_set) in &keys[1..] {
                self.require(!is_set, place.at(key), format!("`{key}` goes only with `{}`", keys[0].0));
            }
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
        if let Some(Err(why)) = url.and_then(SecretText::literal).map(super::file::parse_url) {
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
        self.lane(place, provider.timeout(), provider.ramp, provider.breaker);
        provider.silence.iter().for_each(|silence| self.positive(place.at("silence"), *silence));
        self.positive(place.at("poll"), provider.poll);
        for (name, factor) in provider.models.iter().filter_map(|(name, it)| Some((name, it.price?.batch_factor?))) {
            self.share(place.at("models").at(name).at("price").at("batch_factor"), factor, 0.0);
        }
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
        let limited = provider.models.iter().filter(|(_, model)| model.limits.is_some());
        let mut placed: BTreeSet<_> = limited.map(|(name, _)| name).collect();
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

    fn task(&mut self, place: &Place, name: &str) {
        self.known(place.at("run"), "task", name, self.file.task_names());
    }

    fn ways_in(&mut self) {
        let file = self.file;
        let why = "`lease` must be at least 2s, or a short hiccup would move this host's jobs";
        self.require(file.daemon.lease.0.as_secs() >= 2, Place::of("daemon").at("lease"), why);
        self.each("webhooks", &file.webhooks, |check, place, _, hook| {
            check.acts_as(place, hook.client.as_ref());
            hook.run.iter().for_each(|task| check.task(place, task));
            check.require(hook.run.is_some() || hook.signal.is_some(), place.clone(), "set `run`, `signal` or both");
            let for_jobs = [
                ("gather", hook.gather.is_some()),
                ("thread", hook.thread.is_some()),
                ("priority", hook.priority.is_some()),
            ];
            for (key, is_set) in for_jobs {
                check.require(!is_set || hook.run.is_some(), place.at(key), format!("`{key}` goes only with `run`"));
            }
            hook.gather.iter().for_each(|gather| check.positive(place.at("gather"), *gather));
            check.reads(
                place.at("signal"),
                hook.signal.iter().flat_map(Template::reads).collect(),
                &["input", "headers"],
            );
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
            check.acts_as(place, schedule.client.as_ref());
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
        self.one_of(&place, &[&[("url", alerts.url.is_some()), ("headers", !alerts.headers.is_empty())], &command]);
        self.no_secrets(&place.at("command"), alerts.command.as_deref().unwrap_or_default());
        self.url(place.at("url"), alerts.url.as_ref());
        self.header_names(&place, &alerts.headers);
    }
}
