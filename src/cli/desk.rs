//! Reaches the desk: the daemon's through its socket, or with no daemon one of the command's own.

use reqwest::Method;
use rienda_actors::job::{Command, JobId, Sender};
use rienda_actors::store::{Counts, Filter};
use rienda_actors::time::Period;
use tokio::sync::OnceCell;

use super::client::Client;
use super::exit::{Exit, Result};
use super::{Context, log};
use crate::config::Config;
use crate::desk::batches::{BatchPage, BatchStatus};
use crate::desk::view::{Changed, Erased, Erasure, ForMany, Job, Page, Remembered, Signal, Signalled, ThreadName};
use crate::desk::{self, Desk, LARGEST_PAGE, Outlook, Purpose, Standalone};
use crate::observe::costs::{By, Costs};
use crate::observe::report::TrafficReport;
use crate::server::view::Status;
use crate::text::count;

pub struct DeskClient<'a> {
    context: &'a Context,
    client: Client,
    purpose: Purpose,
    /// Opened by the first request that reaches no daemon.
    own: OnceCell<Standalone>,
}

impl Context {
    /// Does the work, and then says what waits for a daemon, if there was none.
    pub async fn at_desk<T>(&self, purpose: Purpose, work: impl AsyncFnOnce(&DeskClient) -> Result<T>) -> Result<T> {
        let desk = DeskClient::new(self, purpose)?;
        let mut outcome = work(&desk).await;
        if let Some(own) = desk.own.into_inner() {
            match (own.close().await, &mut outcome) {
                // This error goes on to say how to start a daemon, which a note would only repeat.
                (Ok(Outlook { cut_off: jobs @ 1.., is_restored: false, .. }), Err(Exit::NoDaemon(why))) => {
                    *why += &format!(", {}", so_cut_off(jobs))
                }
                // A refused command has changed nothing, and these notes would only bury its error.
                (Ok(outlook), Err(Exit::Refused(_) | Exit::Usage(_))) if !outlook.is_missing => {}
                (Ok(outlook), _) => remarks(&outlook, purpose, self).into_iter().flatten().for_each(log::note),
                (Err(error), _) => tracing::warn!(%error, "cannot see what waits for a daemon"),
            }
        }
        outcome
    }
}

impl<'a> DeskClient<'a> {
    pub fn new(context: &'a Context, purpose: Purpose) -> Result<Self> {
        Ok(Self { context, client: context.client()?, purpose, own: OnceCell::new() })
    }

    pub async fn job_with_journal(&self, id: &JobId) -> Result<Job> {
        self.ask(async |it| it.get(&["jobs", id.as_str()], &()).await, async |it| it.job_with_journal(id).await).await
    }

    pub fn pages(&self, filter: Filter) -> Pages<'_> {
        Pages { desk: self, filter, after: 0 }
    }

    pub async fn batch(&self, name: &str) -> Result<BatchStatus> {
        self.ask(async |it| it.get(&["batches", name], &()).await, async |it| it.batch(name).await).await
    }

    pub async fn batches(&self, before: Option<i64>) -> Result<BatchPage> {
        let query = [("before", before), ("limit", Some(LARGEST_PAGE.into()))];
        self.ask(async |it| it.get(&["batches"], &query).await, async |it| it.batches(before, LARGEST_PAGE).await).await
    }

    pub async fn counts(&self) -> Result<Counts> {
        self.ask(async |it| Ok(it.get::<Status>(&["status"], &()).await?.jobs), async |it| it.counts().await).await
    }

    pub async fn report(&self, since: Period) -> Result<TrafficReport> {
        self.ask(async |it| it.get(&["report"], &[("since", since)]).await, async |it| it.report(since.0).await).await
    }

    pub async fn costs(&self, since: Period, by: By) -> Result<Costs> {
        let query = [("since", since.to_string()), ("by", by.to_string())];
        self.ask(async |it| it.get(&["costs"], &query).await, async |it| it.costs(since.0, by).await).await
    }

    pub async fn command(&self, id: &JobId, command: &Command) -> Result<Job> {
        let remote = async |client: &Client| client.post(&["jobs", id.as_str(), "commands"], command).await;
        self.ask(remote, async |it| it.command(id, command, &Sender::CLI).await).await
    }

    pub async fn command_many(&self, request: &ForMany) -> Result<Changed> {
        self.ask(
            async |it| it.post(&["commands"], request).await,
            async |it| it.command_many(request, &Sender::CLI).await,
        )
        .await
    }

    pub async fn erase(&self, erasure: &Erasure) -> Result<Erased> {
        self.ask(async |it| it.post(&["erase"], erasure).await, async |it| it.erase(erasure).await).await
    }

    pub async fn signal(&self, signal: &Signal) -> Result<Signalled> {
        let sent = self.ask(async |it| it.post(&["signals"], signal).await, async |it| it.signal(signal).await).await?;
        if self.own.get().is_some_and(|own| !own.has_store()) {
            return Err(Exit::NoDaemon("no daemon is up, and there is no store to keep the signal in".into()));
        }
        Ok(sent)
    }

    pub async fn thread(&self, thread: &ThreadName) -> Result<Vec<Remembered>> {
        self.ask(async |it| it.get(&["thread"], thread).await, async |it| it.thread(thread).await).await
    }

    pub async fn reset_thread(&self, thread: &ThreadName) -> Result {
        let remote = async |client: &Client| client.post::<ThreadName>(&["thread", "reset"], thread).await.map(drop);
        self.ask(remote, async |it| it.reset_thread(thread).await).await
    }

    /// A request is repeated only if it reached no daemon, so none is made twice.
    async fn ask<T>(
        &self,
        remote: impl AsyncFn(&Client) -> Result<T>,
        local: impl AsyncFnOnce(&Desk) -> desk::Result<T>,
    ) -> Result<T> {
        loop {
            if let Some(own) = self.own.get() {
                return Ok(own.attend(local).await?);
            }
            let absence = match remote(&self.client).await {
                Err(Exit::NoDaemon(absence)) => absence,
                answer => return answer,
            };
            if let Err(Some(exit)) = self.own.get_or_try_init(|| self.open(absence)).await {
                return Err(exit);
            }
        }
    }

    /// `Err(None)` if a daemon has come up meanwhile.
    async fn open(&self, absence: String) -> std::result::Result<Standalone, Option<Exit>> {
        let config = Config::load(&self.context.config_path).map_err(Exit::from)?;
        let closed = |error| Exit::NoDaemon(format!("{absence}, and the store cannot be used without one: {error:#}"));
        Standalone::open(&config, self.purpose).await.map_err(closed)?.ok_or(None)
    }
}

/// Reads a list of jobs without holding it all.
pub struct Pages<'a> {
    desk: &'a DeskClient<'a>,
    filter: Filter,
    after: i64,
}

impl Pages<'_> {
    pub async fn next(&mut self) -> Result<Option<Vec<Job>>> {
        let remote = async |client: &Client| {
            let request = client.request(Method::GET, &["jobs"]).query(&self.filter);
            client.json(request.query(&[("after", self.after), ("limit", LARGEST_PAGE.into())])).await
        };
        let page: Page =
            self.desk.ask(remote, async |it| it.page(&self.filter, self.after, LARGEST_PAGE).await).await?;
        self.after = page.next.unwrap_or(self.after);
        Ok(page.next.map(|_| page.jobs))
    }
}

fn so_cut_off(jobs: u64) -> String {
    format!("so what reads `running` was cut off: {}", count(jobs, "job"))
}

fn remarks(outlook: &Outlook, purpose: Purpose, context: &Context) -> Vec<Option<String>> {
    let serve = format!("`{} serve`", context.command_prefix());
    let Outlook { is_missing, is_restored, cut_off, ready, has_relief, unsent_alerts } = *outlook;
    let waiting = |number, noun, what: &str| (number > 0).then(|| format!("{what} {}.", count(number, noun)));
    match purpose {
        _ if is_missing => vec![Some("Nothing is stored for this config yet.".into())],
        Purpose::Read if is_restored => vec![Some(format!(
            "This database is a backup. {serve}, or a command that settles jobs, first holds the unfinished ones as `restored`."
        ))],
        Purpose::Read => {
            vec![(cut_off > 0).then(|| format!("No daemon is up, {}. {serve} resumes that.", so_cut_off(cut_off)))]
        }
        Purpose::Settle if has_relief => {
            vec![Some("No daemon is up on this host. The other hosts run the jobs.".into())]
        }
        Purpose::Settle => vec![
            waiting(ready, "job", &format!("No daemon is up, so nothing has run. {serve} goes on with")),
            waiting(unsent_alerts, "alert", "The next daemon delivers"),
        ],
    }
}
