//! Commands that only look.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Method;
use rienda_actors::job::{JobId, State};
use rienda_actors::json::Json;
use rienda_actors::store::Filter;
use rienda_actors::time::Period;
use serde_json::json;

use super::client;
use super::desk::DeskClient;
use super::exit::{Exit, Result};
use super::hosting::HostingClient;
use super::render::{self, Descendant, MOST_DESCENDANTS, Printer, Style};
use super::{Context, live, log};
use crate::desk::Purpose;
use crate::desk::view::Job;
use crate::server::view::Status;

/// Scripts ask `status` whether a daemon is up, and must not wait long for a database that is down.
const COUNTING_TIME: Duration = Duration::from_secs(5);

pub async fn status(context: &Context) -> Result {
    let absence = match context.client()?.get::<Status>(&["status"], &()).await {
        Err(Exit::NoDaemon(absence)) => absence,
        status => return status.and_then(|status| context.print(&status, || render::status(&status))),
    };
    let counting = context.at_desk(Purpose::Read, async |desk| {
        let jobs = desk.counts().await?;
        context.print(&json!({"jobs": jobs}), || render::stored_status(&jobs))?;
        Err::<Infallible, _>(Exit::NoDaemon(absence.clone()))
    });
    match tokio::time::timeout(COUNTING_TIME, counting).await {
        Ok(Err(explained @ Exit::NoDaemon(_))) => return Err(explained),
        Ok(Err(other)) => log::note(other.to_string()),
        Err(_) => log::note("The database does not answer, so the jobs are not counted."),
    }
    Err(Exit::NoDaemon(absence))
}

/// Returns how many there were.
pub async fn list(context: &Context, desk: &DeskClient<'_>, filter: &Filter) -> Result<usize> {
    let mut printer = Printer::new(context.style(Style::Line));
    let (mut pages, mut listed) = (desk.pages(filter.clone()), 0);
    while let Some(jobs) = pages.next().await? {
        jobs.iter().try_for_each(|job| printer.print(job))?;
        listed += jobs.len();
        printer.flush()?;
    }
    Ok(listed)
}

pub async fn jobs(context: &Context, desk: &DeskClient<'_>, filter: Filter) -> Result {
    match list(context, desk, &filter).await? {
        _ if context.json => {}
        0 => log::note("No such jobs."),
        _ if filter.state == Some(State::Dead) => {
            log::note("Once the cause is mended: rienda dead retry with ids, --reason, --batch or --all")
        }
        _ => {}
    }
    Ok(())
}

pub async fn dead(context: &Context, desk: &DeskClient<'_>, ids: &[JobId]) -> Result {
    let mut outcome = Ok(());
    for id in ids {
        let job = desk.job_with_journal(id).await?;
        if job.state == State::Dead {
            Printer::new(context.style(Style::Line)).finish_with(&Job { journal: None, ..job })?;
        } else {
            log::note(format!("error: job {id} is {}, not dead; see `rienda show {id}`", job.state));
            outcome = Err(Exit::NotDone);
        }
    }
    outcome
}

pub async fn show(context: &Context, desk: &DeskClient<'_>, id: &JobId) -> Result {
    let job = desk.job_with_journal(id).await?;
    let family = if context.json { Vec::new() } else { descendants(desk, &job).await? };
    context.print(&job, || render::story(&job, &family))
}

/// The job's first descendants, each listed after its parent.
async fn descendants(desk: &DeskClient<'_>, job: &Job) -> Result<Vec<Descendant>> {
    let (mut next, mut found) = (Descendant::below(job, 1), Vec::new());
    next.reverse();
    while let Some(mut child) = next.pop() {
        child.job = match desk.job_with_journal(&child.id).await {
            Err(Exit::Refused(_)) => None,
            job => Some(job?),
        };
        if let Some(job) = &mut child.job {
            next.extend(Descendant::below(job, child.depth + 1).into_iter().rev());
            job.journal = None;
        }
        found.push(child);
        if found.len() == MOST_DESCENDANTS {
            break;
        }
    }
    Ok(found)
}

pub async fn wait(context: &Context, id: JobId, stream: bool, max_wait: Option<Period>) -> Result {
    let mut daemon = HostingClient::new(context, false)?;
    daemon.max_wait = max_wait;
    daemon.client.get::<Status>(&["status"], &()).await?;
    live::await_job(context, &mut daemon, id, stream).await
}

pub async fn events(context: &Context, query: [(&str, Option<String>); 3]) -> Result {
    let client = context.client()?;
    let mut lines = client.lines(client.request(Method::GET, &["events"]).query(&query)).await?;
    while let Some(Ok(line)) = lines.next().await {
        if let Some(data) = line.strip_prefix("data: ") {
            let event: Json = client::parse(data.as_bytes())?;
            context.print(&event, || render::event(&event))?;
        }
    }
    Err(Exit::NoDaemon("the daemon has stopped".into()))
}
