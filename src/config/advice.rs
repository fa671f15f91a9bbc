//! Warnings about a config that is valid and unwise.

use rienda_actors::definition::{Agent, Definition};
use rienda_actors::retry::Retry;
use rienda_actors::settings::{Effect, Settings};
use rienda_actors::time::Period;

use super::Config;
use super::problem::{Place, Problem};

const MOST_ATTEMPTS: u32 = 6;

pub fn advise(config: &Config, settings: &Settings) -> Vec<Problem> {
    // A config that was loaded has no errors left.
    let mut problems = super::validate::validate(&config.file, &config.prices.lists);
    problems.extend(attempts(config));
    problems.extend(grace(config));
    problems.extend(missing_commands(config));
    for (name, definition) in &settings.tasks {
        let table = if config.file.agents.contains_key(name) { "agents" } else { "workflows" };
        problems.extend(deadline(config, settings, definition, Place::of(table).at(name)));
        problems.extend(standing_keys(settings, definition, Place::of(table).at(name)));
    }
    problems.extend(ungathered(config, settings));
    problems.extend(max_tokens(config, settings));
    problems.extend(refused_params(config));
    problems.extend(prices_for_one_token(config));
    problems
}

fn attempts(config: &Config) -> Vec<Problem> {
    let file = &config.file;
    let at = |table, name: &String, retry: Retry| (Place::of(table).at(name).at("retry"), retry);
    let steps = file.workflows.iter().flat_map(|(name, workflow)| {
        let place = Place::of("workflows").at(name).at("steps");
        workflow.steps.iter().enumerate().map(move |(index, step)| (place.at(index).at("retry"), step.retry))
    });
    let policies = [(Place::of("retry"), file.retry)]
        .into_iter()
        .chain(file.providers.iter().map(|(name, it)| at("providers", name, it.retry)))
        .chain(file.tools.iter().map(|(name, it)| at("tools", name, it.retry)))
        .chain(file.mcp.iter().map(|(name, it)| at("mcp", name, it.retry)))
        .chain(file.programs.iter().map(|(name, it)| at("programs", name, it.retry)))
        .chain(steps);
    let message =
        format!("more than {MOST_ATTEMPTS} attempts mostly add load; behind an open breaker, jobs wait for free");
    let too_many = policies.filter(|(_, retry)| retry.attempts() > MOST_ATTEMPTS);
    too_many.map(|(place, _)| Problem::warning(place.at("attempts"), &message)).collect()
}

/// Checks only commands that are given by a path, since the daemon's `PATH` may differ from this one.
fn missing_commands(config: &Config) -> impl Iterator<Item = Problem> {
    let file = &config.file;
    let tools =
        file.tools.iter().filter_map(|(name, it)| Some(("tools", name, it.command.as_ref()?.first()?.source())));
    let servers = file.mcp.iter().filter_map(|(name, it)| Some(("mcp", name, &**it.command.as_ref()?.first()?)));
    let programs = file.programs.iter().filter_map(|(name, it)| Some(("programs", name, &**it.command.first()?)));
    let can_run = |path: &str| nix::unistd::access(&config.folder().join(path), nix::unistd::AccessFlags::X_OK).is_ok();
    tools.chain(servers).chain(programs).filter(move |(.., path)| path.contains('/') && !can_run(path)).map(
        |(table, name, _)| {
            Problem::warning(
                Place::of(table).at(name).at("command").at(0),
                "there is no executable file here; paths start at the config's folder",
            )
        },
    )
}

fn grace(config: &Config) -> Option<Problem> {
    let (grace, (name, timeout)) = (config.file.daemon.shutdown_grace?, config.slowest_effect()?);
    let message =
        format!("`{name}` may take {timeout}, so a stop could leave its call in doubt; raise this above that");
    (grace <= timeout).then(|| Problem::warning(Place::of("daemon").at("shutdown_grace"), message))
}

fn deadline(config: &Config, settings: &Settings, definition: &Definition, place: Place) -> Option<Problem> {
    let deadline = definition.task.deadline()?;
    let models = definition.all_agents().flat_map(|agent| agent.models());
    let models =
        models.filter_map(|model| Some((config.file.providers.get(model.provider())?.silence(), model.to_string())));
    let tools = definition
        .tool_names()
        .into_iter()
        .filter_map(|name| Some((Period(settings.tool(&name).filter(|it| it.task.is_none())?.timeout), name)));
    let (timeout, name) = models.chain(tools).max()?;
    let message = format!("one request to `{name}` may take {timeout}, and use up the deadline; lower its `timeout`");
    (timeout >= deadline).then(|| Problem::warning(place.at("deadline"), message))
}

/// An agent step whose undo is not said to take back any of the keyed calls that the agent may make.
fn standing_keys(settings: &Settings, definition: &Definition, place: Place) -> impl Iterator<Item = Problem> {
    definition.task.steps().iter().enumerate().filter_map(move |(index, step)| {
        let (agent, undo) = (definition.agents.get(step.agent.as_ref()?)?, &step.undo.as_ref()?.tool);
        let (keyed, _) = settings.tools.iter().find(|(tool, policy)| policy.key.is_some() && agent.offers(tool))?;
        let message = format!(
            "after this undo `{keyed}` keeps its key, so `dead retry` will not call it again. If `{undo}` takes it \
             back, give that tool undoes = [\"{keyed}\"]"
        );
        let is_unsaid = settings.tool(undo)?.undoes.is_empty();
        is_unsaid.then(|| Problem::warning(place.at("steps").at(index).at("undo"), message))
    })
}

fn ungathered(config: &Config, settings: &Settings) -> impl Iterator<Item = Problem> {
    config.file.webhooks.iter().filter(|(_, hook)| hook.gather.is_some()).filter_map(|(name, hook)| {
        let (task, definition) = settings.tasks.get_key_value(hook.run.as_ref()?)?;
        let templates = definition.all_agents().flat_map(Agent::prompts).chain(definition.task.templates());
        let is_read =
            templates.flat_map(|template| template.reads()).any(|read| read == "job" || read.starts_with("job.inputs"));
        let message = format!("nothing in `{task}` reads `job.inputs`, so it would see only the last of the messages");
        let is_blind = !is_read && !config.file.programs.contains_key(task);
        is_blind.then(|| Problem::warning(Place::of("webhooks").at(name).at("gather"), message))
    })
}

fn max_tokens(config: &Config, settings: &Settings) -> impl Iterator<Item = Problem> {
    config.file.agents.iter().filter_map(|(name, agent)| {
        let limits = agent.models().map(|model| (settings.lane(&settings.pooled(model)).limits, model));
        let lowest = limits
            .filter_map(|(it, model)| Some(([it.tpm, it.output_tpm, it.tpd].into_iter().flatten().min()?, model)));
        let (limit, model) = lowest.min()?;
        let message =
            format!("this is more than the whole token limit of `{model}` ({limit}), so it may refuse every request");
        let is_over = u64::from(agent.max_tokens?.get()) > limit.get();
        is_over.then(|| Problem::warning(Place::of("agents").at(name).at("max_tokens"), message))
    })
}

/// Warns only for the vendor's own server, since servers that imitate it may accept these `params`.
fn refused_params(config: &Config) -> impl Iterator<Item = Problem> {
    config.file.agents.iter().flat_map(|(name, agent)| {
        let provider = config.file.providers.get(agent.model.first().provider());
        let as_usual = provider.filter(|it| it.base_url.is_none() && it.api_version.is_none());
        let refused = as_usual.into_iter().flat_map(|it| it.api.refused_params());
        refused.filter(|param| agent.params.contains_key(**param)).map(move |param| {
            let message = format!("this API refuses `{param}`; remove it, or give the provider an older `api_version`");
            Problem::warning(Place::of("agents").at(name).at("params").at(param), message)
        })
    })
}

/// Warns of a price that seems to be for one token and not a million, which would make budgets a million times too
/// loose.
fn prices_for_one_token(config: &Config) -> impl Iterator<Item = Problem> {
    let models = config.file.providers.iter().flat_map(|(name, it)| it.models.iter().map(move |model| (name, model)));
    models.filter_map(|(provider, (name, model))| {
        let dearest = model.price.map(|price| f64::from(price.input.max(price.output)))?;
        let place = Place::of("providers").at(provider).at("models").at(name).at("price");
        (dearest > 0.0 && dearest < 0.001)
            .then(|| Problem::warning(place, "this looks like the price of one token; write that of a million"))
    })
}

impl Config {
    /// The tool or MCP server with an effect that may take longest.
    pub(super) fn slowest_effect(&self) -> Option<(&String, Period)> {
        let tools = self.file.tools.iter().filter(|(_, tool)| tool.effect != Effect::None && tool.task.is_none());
        let servers = self.file.mcp.iter().map(|(name, server)| (name, server.timeout));
        tools.map(|(name, tool)| (name, tool.timeout)).chain(servers).max_by_key(|(_, timeout)| *timeout)
    }
}
