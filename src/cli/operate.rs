//! Commands that change jobs, providers or the daemon.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use reqwest::Method;
use rienda_actors::job::{Command, JobId, State};
use rienda_actors::lane::{LaneId, LaneStatus};
use rienda_actors::store::{Filter, Group};
use serde_json::json;

use super::args::{Among, Chosen, Provider, Resolve};
use super::client::Client;
use super::exit::{Exit, Result};
use super::inspect::Pages;
use super::link::Link;
use super::render::{self, Printer, Style};
use super::results::Results;
use super::{Context, log};
use crate::server::view::{Changed, ForMany, Job};
use crate::text::{count, shell_word};

/// They share commits.
const CANCELS_AT_ONCE: usize = 64;

pub async fn command(context: &Context, id: &JobId, command: Command) -> Result {
    let job: Job = context.client()?.post(&["jobs", id.as_str(), "commands"], &command).await?;
    Printer::new(context.style(Style::Line)).finish_with(&job)
}

/// It hosts a daemon if none is up, since `serve` would run the jobs before they could be cancelled.
pub async fn cancel(context: &Context, chosen: Chosen) -> Result {
    let mut link = Link::new(context, true)?;
    let outcome = cancel_through(context, &mut link, chosen).await;
    link.close().await;
    outcome
}

async fn cancel_through(context: &Context, link: &mut Link, chosen: Chosen) -> Result {
    link.once(async |client| client.send(client.request(Method::GET, &["jobs"]).query(&[("limit", 1)])).await).await?;
    let (client, mut settling) = (&link.client.clone(), Vec::new());
    let ids = if chosen.ids.is_empty() { unfinished(client, chosen.among.into()).await? } else { chosen.ids };
    if ids.is_empty() {
        log::note("No such jobs are unfinished.");
    }
    let cancel = async |id: JobId| client.post::<Job>(&["jobs", id.as_str(), "cancel"], &()).await;
    let mut answers = futures_util::stream::iter(ids).map(cancel).buffered(CANCELS_AT_ONCE);
    let (mut printer, mut states, mut outcome) = (Printer::new(context.style(Style::Line)), BTreeSet::new(), Ok(()));
    while let Some(answer) = answers.next().await {
        match answer {
            // Nobody else would see its undos through.
            Ok(job) if link.is_hosting() && matches!(job.state, State::Queued | State::Running) => {
                settling.push(Group::Job(job.id))
            }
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
    if !Results::new(context, context.style(Style::Line), None).follow(link, settling).await?.all_finished() {
        log::note(format!("Some are not undone yet, and go on under `{} serve`.", context.command_prefix()));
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
async fn unfinished(client: &Client, filter: Filter) -> Result<Vec<JobId>> {
    let (mut pages, mut ids) = (Pages::new(client, filter), Vec::new());
    while let Some(jobs) = pages.next().await? {
        ids.extend(jobs.into_iter().filter(|job| !job.state.is_finished()).map(|job| job.id));
    }
    ids.reverse();
    Ok(ids)
}

pub async fn resolve(context: &Context, resolve: Resolve) -> Result {
    let call = resolve.call.call;
    let verdict = match resolve {
        Resolve { ran: true, result, .. } => Command::Ran { call, result },
        Resolve { not_run: true, .. } => Command::NotRun { call },
        _ => Command::Fail { call },
    };
    command(context, &resolve.call.id, verdict).await
}

/// Returns the jobs that were changed, and the last refusal if any was not.
async fn for_many(link: &mut Link, chosen: Chosen, command: Command) -> Result<(Vec<JobId>, Result)> {
    if chosen.ids.is_empty() {
        let request = ForMany { filter: chosen.among.into(), command };
        return Ok((
            link.once(async |client| client.post::<Changed>(&["commands"], &request).await).await?.jobs,
            Ok(()),
        ));
    }
    let (mut changed, mut outcome) = (Vec::new(), Ok(()));
    for id in chosen.ids {
        match link.once(async |client| client.post::<Job>(&["jobs", id.as_str(), "commands"], &command).await).await {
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

pub async fn discard(context: &Context, chosen: Chosen) -> Result {
    let (jobs, outcome) = for_many(&mut Link::new(context, false)?, chosen, Command::Discard).await?;
    report(context, "discarded", &jobs).and(outcome)
}

pub async fn release(context: &Context, chosen: Chosen, call: Option<String>) -> Result {
    let (jobs, outcome) = for_many(&mut Link::new(context, false)?, chosen, Command::Release { call }).await?;
    report(context, "released", &jobs).and(outcome)
}

pub async fn retry(context: &Context, chosen: Chosen, model: Option<LaneId>, wait: bool) -> Result {
    let mut link = Link::new(context, wait)?;
    let again = chosen.ids.is_empty().then(|| flags(&chosen.among));
    let outcome = async {
        let (jobs, outcome) = for_many(&mut link, chosen, Command::Retry { model }).await?;
        if !wait || jobs.is_empty() {
            return report(context, "retried", &jobs).and(outcome);
        }
        let results = Results::new(context, context.style(Style::Result), Some(jobs.len() as u64));
        results.follow(&mut link, jobs.into_iter().map(Group::Job)).await?.conclude(again).and(outcome)
    };
    let outcome = outcome.await;
    link.close().await;
    outcome
}

/// The same choice of jobs, for a command that is offered for pasting.
fn flags(Among { reason, task, thread, batch }: &Among) -> String {
    let given = [("reason", &reason.map(|it| it.to_string())), ("task", task), ("thread", thread), ("batch", batch)];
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
