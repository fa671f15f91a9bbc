//! From the file's tables to the policies that the actors follow.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;

use jiff::tz::TimeZone;
use rienda_actors::client::CLIENTS;
use rienda_actors::definition::{Definition, Program, Task, ToolSpec, all_tools_of};
use rienda_actors::lane::{LaneId, LanePolicy, Limits, TOOLS};
use rienda_actors::schema::Schema;
use rienda_actors::settings::{Effect, ProviderPolicy, Settings, ToolPolicy};

use rienda_actors::program;

use super::Config;
use super::file::{Api, File, Mcp, McpTool, Provider, Tool};

/// Why each provider, and each lane of a tool, cannot be used.
pub struct Disabled {
    pub providers: BTreeMap<String, String>,
    pub tools: BTreeMap<String, String>,
}

pub fn settings(config: &Config, disabled: &Disabled) -> Settings {
    let file = &config.file;
    let programs = file
        .programs
        .iter()
        .map(|(name, it)| (LaneId::of_tool(&program::tool_name(name)), config.providers_of(it, disabled)));
    let providers = file.providers.iter().map(|(name, it)| {
        let prices = config.prices.lists.get(name).cloned().unwrap_or_default();
        (name.clone(), ProviderPolicy { prices, ..provider(file, it, disabled.providers.get(name)) })
    });
    let zone = file.daemon.timezone.as_ref().map_or(TimeZone::UTC, |zone| zone.0.clone());
    Settings {
        max_running: file.daemon.max_running.get(),
        max_running_bytes: file.daemon.max_running_mb.get().saturating_mul(1 << 20),
        providers: providers
            .chain([(TOOLS.to_owned(), tool_lanes(file, disabled))])
            .chain(client_lanes(file, &zone))
            .collect(),
        tools: tools(file),
        programs: programs.filter(|(_, providers)| !providers.is_empty()).collect(),
        tasks: tasks(file),
        budgets: file.budgets(),
        zone,
        public_url: file.daemon.public_url.as_ref().map(|url| url.0.as_str().trim_end_matches('/').to_owned()),
    }
}

fn provider(file: &File, provider: &Provider, disabled: Option<&String>) -> ProviderPolicy {
    let lane = |limits: Limits| LanePolicy {
        limits: limits.over(provider.limits),
        ramp: provider.ramp.or_on(),
        breaker: provider.breaker.or_on(),
        day_zone: provider.day_zone(),
        disabled: disabled.cloned(),
    };
    let models = provider.models.iter().filter_map(|(name, model)| Some((name.clone(), lane(model.limits?))));
    let pools = provider.pools.iter().map(|(name, pool)| (name.clone(), lane(pool.limits)));
    let members =
        provider.pools.iter().flat_map(|(name, pool)| pool.models.iter().map(move |it| (it.clone(), name.clone())));
    ProviderPolicy {
        lane: lane(Limits::default()),
        lanes: models.chain(pools).collect(),
        pools: members.collect(),
        retry: provider.retry.over(file.retry),
        poll: (provider.api != Api::Simulated).then_some(provider.poll.0),
        ..ProviderPolicy::default()
    }
}

fn tool_lanes(file: &File, disabled: &Disabled) -> ProviderPolicy {
    let tools = file.tools.iter().map(|(name, it)| (name, it.limits, it.ramp, it.breaker));
    let servers = file.mcp.iter().map(|(name, it)| (name, it.limits, it.ramp, it.breaker));
    let lanes = tools.chain(servers).map(|(name, limits, ramp, breaker)| {
        let disabled = disabled.tools.get(name).cloned();
        (name.clone(), LanePolicy { limits, ramp: ramp.or_off(), breaker: breaker.or_on(), day_zone: None, disabled })
    });
    // Programs have no breaker, since one job's program that keeps failing says nothing of the next job's.
    let programs = file.programs.iter().map(|(name, it)| {
        let limits = Limits { concurrency: it.concurrency.or(NonZeroU64::new(8)), ..Limits::default() };
        let name = program::tool_name(name);
        (name.clone(), LanePolicy { limits, disabled: disabled.tools.get(&name).cloned(), ..LanePolicy::default() })
    });
    let lanes = lanes.chain(programs).chain([(program::ONCE.to_owned(), LanePolicy::default())]);
    ProviderPolicy { lanes: lanes.collect(), retry: file.retry, ..ProviderPolicy::default() }
}

fn client_lanes(file: &File, zone: &TimeZone) -> Option<(String, ProviderPolicy)> {
    let lane = |limits| LanePolicy { limits, day_zone: Some(zone.clone()), ..LanePolicy::default() };
    let lanes: BTreeMap<_, _> =
        file.clients.iter().filter_map(|(name, it)| Some((name.clone(), lane(it.limits?)))).collect();
    (!lanes.is_empty()).then(|| (CLIENTS.to_owned(), ProviderPolicy { lanes, ..ProviderPolicy::default() }))
}

fn tools(file: &File) -> BTreeMap<String, ToolPolicy> {
    let mut tools = BTreeMap::new();
    for (name, tool) in &file.tools {
        let policy = ToolPolicy {
            effect: Some(tool.effect),
            timeout: tool.timeout.0,
            check: tool.check.clone(),
            key: tool.key.clone(),
            undoes: tool.undoes.clone(),
            approval: tool.approval,
            approval_timeout: tool.approval_timeout.map(|it| it.0),
            task: tool.task.clone(),
            input: tool.input.clone(),
            detach: tool.detach,
            parallel: tool.parallel,
            retry: tool.retry.over(file.retry),
        };
        tools.insert(name.clone(), policy);
    }
    for (name, it) in &file.programs {
        // Whatever an idempotent program does goes through the journal, so starting it has no effect itself.
        let effect = Some(if it.effect == Effect::Once { Effect::Once } else { Effect::None });
        let start =
            ToolPolicy { effect, timeout: it.timeout.0, retry: it.retry.over(file.retry), ..ToolPolicy::default() };
        let once = ToolPolicy { effect: Some(Effect::Once), retry: file.retry, ..ToolPolicy::default() };
        tools.extend([(program::tool_name(name), start), (program::ONCE.to_owned(), once)]);
    }
    let mcp_tool = |server: &Mcp, tool: &McpTool| ToolPolicy {
        effect: tool.effect.or(server.effect).or((!server.trust_hints).then_some(Effect::Once)),
        timeout: server.timeout.0,
        check: tool.check.clone(),
        key: tool.key.clone(),
        undoes: tool.undoes.clone(),
        approval: tool.approval.unwrap_or(server.approval),
        approval_timeout: tool.approval_timeout.or(server.approval_timeout).map(|it| it.0),
        parallel: tool.parallel.or(server.parallel),
        retry: tool.retry.over(server.retry).over(file.retry),
        ..ToolPolicy::default()
    };
    for (name, server) in &file.mcp {
        tools.insert(all_tools_of(name), mcp_tool(server, &McpTool::default()));
        tools.extend(server.tools.iter().map(|(own, tool)| (format!("{name}.{own}"), mcp_tool(server, tool))));
    }
    tools
}

fn task(file: &File, name: &str) -> Option<Task> {
    let program = file.programs.get(name).map(|it| {
        let [on_done, on_dead, on_held] = [&it.on_done, &it.on_dead, &it.on_held].map(Clone::clone);
        Task::Program(Box::new(Program { name: name.to_owned(), tools: it.tools.clone(), on_done, on_dead, on_held }))
    });
    let workflow = || file.workflows.get(name).map(|it| Task::Workflow(Box::new(it.clone())));
    program.or_else(workflow).or_else(|| file.agents.get(name).map(|it| Task::Agent(Box::new(it.clone()))))
}

/// A tool that runs a task and declares no parameters gets one for each field that is read of its input.
fn parameters(file: &File, tool: &Tool) -> Option<Schema> {
    let task = task(file, tool.task.as_ref().filter(|_| tool.parameters == Schema::any_object())?)?;
    let field = |read: String| Some(read.strip_prefix("args.")?.split('.').next()?.to_owned());
    let fields = match &tool.input {
        Some(input) => input.reads().into_iter().filter_map(field).collect(),
        None => Definition::new(task, &file.agents, &BTreeMap::new()).input_check().fields(),
    };
    let properties: BTreeMap<_, _> = fields.iter().map(|field| (field, serde_json::json!({}))).collect();
    serde_json::json!({"type": "object", "properties": properties}).try_into().ok()
}

fn tasks(file: &File) -> BTreeMap<String, Arc<Definition>> {
    let spec = |tool: &Tool| {
        let parameters = parameters(file, tool).unwrap_or_else(|| tool.parameters.clone());
        ToolSpec { description: tool.description.clone(), parameters, hint: None }
    };
    let specs = file.tools.iter().map(|(name, tool)| (name.clone(), spec(tool))).collect();
    let define =
        |name: &String| Some((name.clone(), Arc::new(Definition::new(task(file, name)?, &file.agents, &specs))));
    file.task_names().filter_map(define).collect()
}
