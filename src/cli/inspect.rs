//! Commands that only look.

use futures_util::StreamExt;
use reqwest::Method;
use rienda_actors::job::{JobId, State};
use rienda_actors::json::Json;
use rienda_actors::store::{Filter, Group};

use super::client::{self, Client};
use super::exit::{Exit, Result};
use super::link::Link;
use super::render::{self, Printer, Style};
use super::results::Results;
use super::{Context, log};
use crate::server::view::{Job, Page, Status};

pub async fn status(context: &Context) -> Result {
    let status: Status = context.client()?.get(&["status"], &()).await?;
    context.print(&status, || render::status(&status))
}

/// Reads a list of jobs without holding it all.
pub struct Pages<'a> {
    client: &'a Client,
    filter: Filter,
    after: i64,
}

impl<'a> Pages<'a> {
    pub fn new(client: &'a Client, filter: Filter) -> Self {
        Self { client, filter, after: 0 }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Job>>> {
        let request = self.client.request(Method::GET, &["jobs"]).query(&self.filter);
        let page: Page = self.client.json(request.query(&[("after", self.after), ("limit", 1000)])).await?;
        self.after = page.next.unwrap_or(self.after);
        Ok(page.next.map(|_| page.jobs))
    }
}

/// Returns how many there were.
pub async fn list(context: &Context, filter: &Filter) -> Result<usize> {
    let (client, mut printer) = (context.client()?, Printer::new(context.style(Style::Line)));
    let (mut pages, mut listed) = (Pages::new(&client, filter.clone()), 0);
    while let Some(jobs) = pages.next().await? {
        jobs.iter().try_for_each(|job| printer.print(job))?;
        listed += jobs.len();
        printer.flush()?;
    }
    Ok(listed)
}

pub async fn jobs(context: &Context, filter: Filter) -> Result {
    match list(context, &filter).await? {
        _ if context.json => {}
        0 => log::note("No such jobs."),
        _ if filter.state == Some(State::Dead) => {
            log::note("Once the cause is mended: rienda dead retry with ids, --reason, --batch or --all")
        }
        _ => {}
    }
    Ok(())
}

pub async fn dead(context: &Context, ids: &[JobId]) -> Result {
    let (client, mut outcome) = (context.client()?, Ok(()));
    for id in ids {
        let job: Job = client.get(&["jobs", id.as_str()], &()).await?;
        if job.state == State::Dead {
            Printer::new(context.style(Style::Line)).finish_with(&Job { journal: None, ..job })?;
        } else {
            log::note(format!("error: job {id} is {}, not dead; see `rienda show {id}`", job.state));
            outcome = Err(Exit::NotDone);
        }
    }
    outcome
}

pub async fn show(context: &Context, id: &JobId) -> Result {
    let job: Job = context.client()?.get(&["jobs", id.as_str()], &()).await?;
    context.print(&job, || render::story(&job))
}

pub async fn wait(context: &Context, id: JobId) -> Result {
    let mut link = Link::new(context, false)?;
    link.client.get::<Status>(&["status"], &()).await?;
    Results::new(context, context.style(Style::Output), None).follow(&mut link, [Group::Job(id)]).await?.conclude(None)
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
