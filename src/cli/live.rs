//! Waits for one job, and with `--stream` prints its text as it comes.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use futures_util::StreamExt;
use reqwest::Method;
use rienda_actors::job::{JobId, StepId};
use rienda_actors::json::Json;
use rienda_actors::live::News;
use rienda_actors::store::Group;
use rienda_actors::time::Period;
use serde::Serialize;

use super::client::{self, Client};
use super::exit::{Exit, Result};
use super::hosting::HostingClient;
use super::render::{self, Style};
use super::results::Results;
use super::{Context, log};
use crate::desk::view::Job;
use crate::server::view::{Follow, Frame};
use crate::text::printable;

pub async fn await_job(context: &Context, daemon: &mut HostingClient, id: JobId, stream: bool) -> Result {
    let style = if stream { show(context, daemon, &id).await? } else { Style::Output };
    Results::new(context, context.style(style), None).follow(daemon, [Group::Job(id)]).await?.conclude(None)
}

/// Returns when the job has come to rest or is stuck, with the style in which its result is still to be printed.
async fn show(context: &Context, daemon: &mut HostingClient, id: &JobId) -> Result<Style> {
    let mut screen = Screen { is_json: context.json, ..Screen::default() };
    let follow = Follow { group: Group::Job(id.clone()), after: 0, max_wait: daemon.max_wait, with_spent: false };
    let watching = daemon.resuming(async |client| {
        tokio::select! {
            job = screen.watch(client, id) => job.map(Some),
            stuck = until_stuck(client, &follow) => stuck.map(|()| None),
        }
    });
    let job = watching.await;
    // The job is stuck and `max_wait` has been spent already, so do not wait that long again.
    if let Ok(None) = job {
        daemon.max_wait = Some(Period::secs(0));
    }
    screen.end_line()?;
    let is_shown = job?.is_some_and(|job| screen.ends_with(&job.output));
    Ok(if is_shown { Style::Nothing } else { Style::Output })
}

async fn until_stuck(client: &Client, follow: &Follow) -> Result {
    let mut lines = client.lines(client.request(Method::POST, &["follow"]).json(follow)).await?;
    while let Some(line) = lines.next().await {
        if matches!(client::parse(line?.as_bytes())?, Frame::End { stuck, .. } if !stuck.is_empty()) {
            return Ok(());
        }
    }
    std::future::pending().await
}

/// What has been printed. It is kept across a restart of the daemon, whose new stream repeats all the text so far.
#[derive(Default)]
struct Screen {
    is_json: bool,
    texts: BTreeMap<StepId, String>,
    calls: BTreeSet<StepId>,
    /// The step whose text was printed last.
    last: Option<StepId>,
    is_in_line: bool,
}

impl Screen {
    async fn watch(&mut self, client: &Client, id: &JobId) -> Result<Job> {
        let mut lines = client.lines(client.request(Method::GET, &["jobs", id.as_str(), "stream"])).await?;
        let (mut name, mut heard) = (String::new(), BTreeMap::new());
        while let Some(line) = lines.next().await {
            match line?.split_once(": ") {
                Some(("event", next)) => name = next.to_owned(),
                Some(("data", job)) if name == "end" => return client::parse(job.as_bytes()),
                Some(("data", news)) => self.take(client::parse(news.as_bytes())?, &mut heard)?,
                _ => {}
            }
        }
        Err(Exit::Disconnected("its answer broke off".into()))
    }

    /// `heard` is how much of each step's text this stream has told.
    fn take(&mut self, news: News, heard: &mut BTreeMap<StepId, usize>) -> Result {
        match news {
            News::Text { text, step } => {
                let (all, at) = (self.texts.entry(step.clone()).or_default(), heard.entry(step.clone()).or_default());
                let (same, known) = all.split_at(std::mem::replace(at, *at + text.len()));
                let text = match text.strip_prefix(known) {
                    _ if known.starts_with(&text) => return Ok(()),
                    Some(fresh) => fresh.to_owned(),
                    None => {
                        let anew = [same, &text].concat();
                        self.print(News::Restart { step: step.clone() })?;
                        anew
                    }
                };
                self.print(News::Text { text, step })
            }
            News::Restart { ref step } => {
                heard.remove(step);
                self.print(news)
            }
            News::Tool { ref step, .. } if self.calls.insert(step.clone()) => self.print(news),
            News::Tool { .. } => Ok(()),
        }
    }

    fn print(&mut self, news: News) -> Result {
        match &news {
            News::Text { text, step } => self.texts.entry(step.clone()).or_default().push_str(text),
            News::Restart { step } => drop(self.texts.remove(step)),
            News::Tool { .. } => {}
        }
        match news {
            _ if self.is_json => {
                #[derive(Serialize)]
                struct Line<'a> {
                    event: &'a str,
                    #[serde(flatten)]
                    news: &'a News,
                }
                write(&(render::json(&Line { event: (&news).into(), news: &news }) + "\n"))
            }
            News::Text { text, step } => {
                if self.last.replace(step.clone()) != Some(step) {
                    self.end_line()?;
                }
                self.is_in_line = !text.ends_with('\n');
                write(&printable(&text))
            }
            News::Restart { .. } => self.note("That answer broke off, and does not count."),
            News::Tool { tool, .. } => self.note(&format!("Calling {tool}.")),
        }
    }

    fn note(&mut self, note: &str) -> Result {
        self.end_line().map(|()| log::note(note))
    }

    fn end_line(&mut self) -> Result {
        if std::mem::take(&mut self.is_in_line) { write("\n") } else { Ok(()) }
    }

    fn ends_with(&self, output: &Json) -> bool {
        let last = self.last.as_ref().and_then(|step| self.texts.get(step));
        last.is_some_and(|text| text.trim() == output.text().trim() || Json::read(text).is_ok_and(|it| it == *output))
    }
}

fn write(text: &str) -> Result {
    let mut stdout = std::io::stdout();
    Ok(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())?)
}
