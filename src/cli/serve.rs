//! `serve` and `check`: the commands that read the whole config.

use serde_json::json;

use super::exit::{Exit, Result};
use super::{Context, log, render};
use crate::daemon::{Daemon, Instruction, Role, Signals, systemd};
use crate::host::Loaded;
use crate::state::{Folder, socket_path};
use crate::text::{count, did_you_mean};

pub async fn serve(context: &Context) -> Result {
    let mut signals = Signals::register()?;
    let loaded = Loaded::read(&context.config_path)?;
    let state_dir = loaded.config.state_dir();
    let taken = || format!("another daemon is using {}; `rienda status` shows it", state_dir.display());
    let folder = tokio::select! {
        biased;
        folder = Folder::take(&state_dir) => folder?.ok_or_else(|| Exit::Refused(taken()))?,
        () = async { while signals.next().await != Instruction::Stop {} } => return Ok(()),
    };
    loaded.disabled.iter().for_each(|note| tracing::warn!("{note}"));
    let mut daemon = Daemon::start(loaded, folder, Role::Service).await?;
    tracing::info!(socket = %socket_path(&state_dir).display(), listen = daemon.host.listen.map(tracing::field::display), "ready");

    loop {
        systemd::ready();
        let signal = tokio::select! {
            signal = signals.next() => signal,
            error = daemon.failed() => return Err(error.into()),
        };
        if signal == Instruction::Stop {
            break;
        }
        systemd::reloading();
        if let Err(error) = daemon.host.reload().await {
            tracing::error!(why = %error, "the config was not reloaded, and nothing has changed");
        }
    }
    systemd::stopping();
    tracing::info!("stopping once the calls in flight have settled; a second signal stops at once");
    daemon.stop().await;
    tracing::info!("stopped");
    Ok(())
}

pub fn graph(context: &Context, task: Option<String>) -> Result {
    let settings = Loaded::read(&context.config_path)?.setup.settings;
    if let Some(task) = task.as_ref().filter(|task| !settings.tasks.contains_key(*task)) {
        return Err(Exit::Usage(format!(
            "there is no task `{task}`; {}",
            did_you_mean(task, settings.tasks.keys().map(String::as_str))
        )));
    }
    let chart =
        render::graph(&settings, settings.tasks.keys().filter(|name| task.as_ref().is_none_or(|task| task == *name)));
    context.print(&json!({"mermaid": chart}), || chart.clone())
}

pub fn check(context: &Context) -> Result {
    let Loaded { config, setup, disabled, shortfall, .. } = Loaded::read(&context.config_path)?;
    let warnings: Vec<_> = config.advice(&setup.settings).iter().map(|problem| config.render(problem)).collect();
    warnings.iter().for_each(|warning| log::note(format!("{warning}\n")));
    disabled.iter().chain(&shortfall).for_each(|note| log::note(format!("note: {note}")));
    let prices = config.chosen_prices(&setup.settings);
    prices.iter().for_each(|(model, entry)| log::note(format!("note: {model} is priced as `{entry}`")));
    let (file, tasks) = (&config.file, setup.settings.tasks.keys().collect::<Vec<_>>());
    let parts = [
        (tasks.len(), "task"),
        (file.providers.len(), "provider"),
        (file.tools.len(), "tool"),
        (file.mcp.len(), "MCP server"),
        (file.webhooks.len(), "webhook"),
        (file.schedules.len(), "schedule"),
    ];
    let parts = parts
        .iter()
        .filter(|(number, noun)| *number > 0 || *noun == "task")
        .map(|(number, noun)| count(*number as u64, noun));
    let told = || format!("{} is valid: {}.", config.path.display(), parts.collect::<Vec<_>>().join(", "));
    context.print(
        &json!({"valid": true, "tasks": tasks, "warnings": warnings, "disabled": disabled, "prices": prices}),
        told,
    )
}
