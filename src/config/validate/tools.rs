//! The rules of tools and MCP servers, and of the names that refer to them.

use std::collections::BTreeSet;

use rienda_actors::job::MOST_DEPTH;
use rienda_actors::lane::Limits;
use rienda_actors::settings::Effect;
use rienda_actors::template::{JsonTemplate, Template};
use rienda_actors::time::Period;

use super::Check;
use crate::config::file::{Mcp, Outcomes, Sign, Switch, Tool};
use crate::config::problem::Place;
use crate::config::secret::{SecretTemplate, has_reference};
use crate::text::pattern;

const TOOL_NAMES: &[&str] = &["args", "job"];

impl Check<'_> {
    fn tool_limits(&mut self, place: &Place, limits: Limits) {
        let in_tokens = limits.tpm.or(limits.input_tpm).or(limits.output_tpm).or(limits.tpd);
        self.require(
            in_tokens.is_none(),
            place.at("limits"),
            "a tool uses no tokens; it takes rpm, rpd and concurrency",
        );
    }

    pub(super) fn tool(&mut self, place: &Place, _: &str, tool: &Tool) {
        let http = [
            ("url", tool.url.is_some()),
            ("method", tool.method.is_some()),
            ("headers", !tool.headers.is_empty()),
            ("body", tool.body.is_some()),
            ("sign", tool.sign.is_some()),
        ];
        let command = [("command", tool.command.is_some()), ("env", !tool.env.is_empty())];
        self.one_of(
            place,
            &[
                &http,
                &command,
                &[("task", tool.task.is_some()), ("input", tool.input.is_some()), ("detach", tool.detach)],
            ],
        );
        tool.task.iter().for_each(|task| self.task_as_tool(place, tool, task));
        self.approval_timeout(place, tool.approval, tool.approval_timeout);
        self.lane(place, tool.timeout, tool.ramp, tool.breaker);
        self.tool_limits(place, tool.limits);
        self.header_names(place, &tool.headers);
        self.effect_keys(place, Some(tool.effect), tool.check.as_deref(), tool.key.as_ref());
        self.undoes(place, &tool.undoes);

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
        for sign in [&outcomes.done, &outcomes.not_run, &outcomes.refused, &outcomes.unknown].into_iter().flatten() {
            let place = place.at("outcomes");
            match sign {
                Sign::When(condition) => self.reads(place, condition.reads(), &["result", "status"]),
                Sign::Code(code) => {
                    self.require(seen.insert(code), place.clone(), format!("{code} has two outcomes; keep one"));
                    self.require(range.contains(code), place, format!("this tool can never end with {code}"));
                }
            }
        }
    }

    fn task_as_tool(&mut self, place: &Place, tool: &Tool, task: &str) {
        self.known(place.at("task"), "task", task, self.file.task_names());
        let why = format!(
            "every job of `{task}` calls `{task}` again, and children nest at most {MOST_DEPTH} deep; give that step a `when`"
        );
        self.reads(place.at("input"), tool.input.iter().flat_map(JsonTemplate::reads).collect(), TOOL_NAMES);
        self.require(!self.always_leads_to(task, task), place.at("task"), why);
        let Outcomes { done, not_run, refused, unknown } = &tool.outcomes;
        let for_sending = [
            ("timeout", tool.timeout != Tool::usual_timeout()),
            ("check", tool.check.is_some()),
            ("outcomes", [done, not_run, refused, unknown].iter().any(|signs| !signs.is_empty())),
            ("limits", tool.limits != Limits::default()),
            ("ramp", !matches!(tool.ramp, Switch::Unset)),
            ("breaker", !matches!(tool.breaker, Switch::Unset)),
            ("retry", tool.retry != Default::default()),
        ];
        for (key, is_set) in for_sending {
            self.require(
                !is_set,
                place.at(key),
                format!("a tool with `task` sends nothing, so it takes no `{key}`; the task's own settings apply"),
            );
        }
    }

    fn approval_timeout(&mut self, place: &Place, needs_approval: bool, timeout: Option<Period>) {
        if let Some(timeout) = timeout {
            self.positive(place.at("approval_timeout"), timeout);
            self.require(
                needs_approval,
                place.at("approval_timeout"),
                "`approval_timeout` goes only with approval = true",
            );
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
    pub(super) fn no_secrets(&mut self, place: &Place, command: &[impl AsRef<str>]) {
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

    pub(super) fn mcp(&mut self, place: &Place, name: &str, server: &Mcp) {
        let stdio =
            [("command", server.command.as_ref().is_some_and(|it| !it.is_empty())), ("env", !server.env.is_empty())];
        self.one_of(place, &[&stdio, &[("url", server.url.is_some()), ("headers", !server.headers.is_empty())]]);
        self.require(!self.file.tools.contains_key(name), place.clone(), "a tool has this name too; rename one");
        let message = "set either `effect` or `trust_hints`; single tools can differ under `tools`";
        self.require(!(server.trust_hints && server.effect.is_some()), place.at("trust_hints"), message);
        self.lane(place, server.timeout, server.ramp, server.breaker);
        self.tool_limits(place, server.limits);
        self.no_secrets(&place.at("command"), server.command.as_deref().unwrap_or_default());
        self.url(place.at("url"), server.url.as_ref());
        self.header_names(place, &server.headers);
        let any_asks = server.approval || server.tools.values().any(|tool| tool.approval == Some(true));
        self.approval_timeout(place, any_asks, server.approval_timeout);
        for (name, tool) in &server.tools {
            self.approval_timeout(
                &place.at("tools").at(name),
                tool.approval.unwrap_or(server.approval),
                tool.approval_timeout,
            );
            self.effect_keys(&place.at("tools").at(name), tool.effect, tool.check.as_deref(), tool.key.as_ref());
            self.undoes(&place.at("tools").at(name), &tool.undoes);
        }
    }

    fn undoes(&mut self, place: &Place, tools: &[String]) {
        for (index, tool) in tools.iter().enumerate() {
            self.tool_name(place.at("undoes").at(index), tool, false);
        }
    }

    /// A tool, or with `many` also all of an MCP server's.
    pub(super) fn tool_name(&mut self, place: Place, name: &str, many: bool) {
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
    pub(super) fn unattended(&mut self, place: Place, name: &str) {
        self.tool_name(place.clone(), name, false);
        let asks = match name.split_once('.').and_then(|(server, tool)| Some((self.file.mcp.get(server)?, tool))) {
            Some((server, tool)) => server.tools.get(tool).and_then(|tool| tool.approval).unwrap_or(server.approval),
            None => self.file.tools.get(name).is_some_and(|tool| tool.approval),
        };
        self.require(!asks, place, format!("`{name}` needs approval, which a check or a hook cannot wait for"));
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
