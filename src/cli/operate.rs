//! Commands that change jobs, providers or the daemon.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use reqwest::Method;
use rienda_actors::job::{Command, JobId, State};
use rienda_actors::lane::{LaneId, LaneStatus};
use rienda_actors::store::{Filter, Group};
use serde_json::json;

use super::args::{Among, Chosen, Provider, Resolve};
use super::desk::DeskClient;
use super::exit::{Exit, Result};
use super::hosting::HostingClient;
use super::render::{self, Printer, Style};
use super::results::Results;
use super::{Context, log};
use crate::desk::Purpose;
use crate::desk::view::ForMany;
use crate::text::{count, shell_word};

/// Cancels that are sent together share the store's commits.
const CANCELS_AT_ONCE: usize = 64;

pub async fn command(context: &Context, desk: &DeskClient<'_>, id: &JobId, command: Command) -> Result {
    Printer::new(context.style(Style::Line)).finish_with(&desk.command(id, &command).await?)
}

pub async fn cancel(context: &Context, desk: &DeskClient<'_>, chosen: Chosen) -> Result {
    let ids = if chosen.ids.is_empty() { unfinished(desk, chosen.among.into()).await? } else { chosen.ids };
    if ids.is_empty() {
        log::note("No such jobs are unfinished.");
    }
    let cancel = async |id: JobId| desk.command(&id, &Command::Cancel).await;
    let mut answers = futures_util::stream::iter(ids).map(cancel).buffered(CANCELS_AT_ONCE);
    let (mut printer, mut states, mut outcome) = (Printer::new(context.style(Style::Line)), BTreeSet::new(), Ok(()));
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(job) => {
                states.insert(job.state);
                printer.print(&job).and_then(|()| printer.flush())?;
            }
            Err(refusal @ Exit::Refused(_)) => {
                log::note(refusal.to_string());
                outcome = Err(Exit::NotDone);
            }
            Err(error) => return Err(error),
        }
    }
    if states.contains(&State::Held) {
        log::note("A held job is cancelled once its hold is settled.");
    }
    if states.contains(&State::Queued) || states.contains(&State::Running) {
        log::note("A job that has begun is cancelled once its calls have settled and its steps are undone.");
    }
    outcome
}

/// The newest first, so that cancelling a job does not let the next of its thread start.
async fn unfinished(desk: &DeskClient<'_>, filter: Filter) -> Result<Vec<JobId>> {
    let (mut pages, mut ids) = (desk.pages(filter), Vec::new());
    while let Some(jobs) = pages.next().await? {
        ids.extend(jobs.into_iter().filter(|job| !job.state.is_finished()).map(|job| job.id));
    }
    ids.reverse();
    Ok(ids)
}

pub async fn resolve(context: &Context, desk: &DeskClient<'_>, resolve: Resolve) -> Result {
    let call = resolve.call.call;
    let verdict = match resolve {
        Resolve { ran: true, result, .. } => Command::Ran { call, result },
        Resolve { not_run: true, .. } => Command::NotRun { call },
        _ => Command::Fail { call },
    };
    command(context, desk, &resolve.call.id, verdict).await
}

/// Returns the jobs that were changed, and the last refusal if any was not.
async fn for_many(desk: &DeskClient<'_>, chosen: Chosen, command: Command) -> Result<(Vec<JobId>, Result)> {
    if chosen.ids.is_empty() {
        return Ok((desk.command_many(&ForMany { filter: chosen.among.into(), command }).await?.jobs, Ok(())));
    }
    let (mut changed, mut outcome) = (Vec::new(), Ok(()));
    for id in chosen.ids {
        match desk.command(&id, &command).await {
            Ok(job) => changed.push(job.id),
            Err(refusal @ Exit::Refused(_)) => {
                log::note(refusal.to_string());
                outcome = Err(Exit::NotDone);
            }
            Err(error) => return Err(error),
        }
    }
    Ok((changed, outcome))
}

fn report(context: &Context, verb: &str, jobs: &[JobId]) -> Result {
    context.print(&json!({verb: jobs.len(), "jobs": jobs}), || format!("{} {verb}.", count(jobs.len() as u64, "job")))
}

pub async fn discard(context: &Context, desk: &DeskClient<'_>, chosen: Chosen) -> Result {
    let (jobs, outcome) = for_many(desk, chosen, Command::Discard).await?;
    report(context, "discarded", &jobs).and(outcome)
}

pub async fn release(context: &Context, desk: &DeskClient<'_>, chosen: Chosen, call: Option<String>) -> Result {
    let (jobs, outcome) = for_many(desk, chosen, Command::Release { call }).await?;
    report(context, "released", &jobs).and(outcome)
}

pub async fn retry(context: &Context, desk: &DeskClient<'_>, chosen: Chosen, model: Option<LaneId>) -> Result {
    let (jobs, outcome) = for_many(desk, chosen, Command::Retry { model }).await?;
    report(context, "retried", &jobs).and(outcome)
}

pub async fn retry_and_wait(context: &Context, chosen: Chosen, model: Option<LaneId>) -> Result {
    let mut daemon = HostingClient::new(context, true)?;
    let again = chosen.ids.is_empty().then(|| flags(&chosen.among));
    let outcome = async {
        // A hosted daemon runs the jobs that are changed through it, so it must be up first.
        daemon.once(async |client| client.send(client.request(Method::GET, &["status"])).await).await?;
        let retry = async |desk: &DeskClient<'_>| for_many(desk, chosen, Command::Retry { model }).await;
        let (jobs, outcome) = context.at_desk(Purpose::Settle, retry).await?;
        if jobs.is_empty() {
            return report(context, "retried", &jobs).and(outcome);
        }
        let results = Results::new(context, context.style(Style::Result), Some(jobs.len() as u64));
        results.follow(&mut daemon, jobs.into_iter().map(Group::Job)).await?.conclude(again).and(outcome)
    };
    let outcome = outcome.await;
    daemon.close(outcome).await
}

/// The same choice of jobs, for a command that is offered for pasting.
fn flags(Among { reason, task, thread, batch, client }: &Among) -> String {
    let given = [
        ("reason", &reason.map(|it| it.to_string())),
        ("task", task),
        ("thread", thread),
        ("batch", batch),
        ("client", client),
    ];
    let flags = given.iter().filter_map(|(flag, value)| Some(format!("--{flag} {}", shell_word(value.as_ref()?))));
    flags.reduce(|all, next| format!("{all} {next}")).unwrap_or("--all".into())
}

pub async fn provider(context: &Context, action: Provider) -> Result {
    let (name, action, done) = match &action {
        Provider::Pause { name } => (name, "pause", "paused"),
        Provider::Resume { name } => {
            (name, "resume", "resumed. It stops again if the cause remains, so look at `rienda status` in a moment")
        }
    };
    let lanes: Vec<LaneStatus> = context.client()?.post(&["providers", name, action], &()).await?;
    let told = || format!("Provider {name} is {done}.\n{}", render::lanes(&lanes));
    context.print(&json!({"provider": name, "paused": action == "pause", "lanes": lanes}), told)
}
