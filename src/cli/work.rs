//! `submit` and `run`.

mod attachments;
mod folder;
mod input;
mod source;
mod upload;

use std::io::{IsTerminal, Seek};
use std::path::Path;

use reqwest::Method;
use rienda_actors::fault::Reason;
use rienda_actors::store::{Filter, Group};

pub use self::input::Input;
use self::source::Source;
use super::args::Work;
use super::client::Client;
use super::drift::Drift;
use super::exit::{Exit, Result};
use super::hosting::HostingClient;
use super::render::{Columns, Printer, Style};
use super::results::Results;
use super::{Context, inspect, live, log};
use crate::desk::Purpose;
use crate::desk::view::{Job, Page};
use crate::server::view::{Batch, BatchName, InUse, Submit, SubmitBatch};
use crate::text::{count, shell_word};

/// More results than this scroll a warning out of sight.
const SCREEN_ROWS: u64 = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Queue,
    Wait,
    /// Wait, and host the daemon if need be.
    Run,
}

pub async fn submit(context: &Context, work: Work, mode: Mode) -> Result {
    if work.csv && (mode == Mode::Queue || context.json) {
        return Err(Exit::Usage("--csv prints results, so it needs `run` or --wait, and cannot go with --json".into()));
    }
    if work.stream && mode == Mode::Queue {
        return Err(Exit::Usage("--stream waits for the job, so it needs `run` or --wait".into()));
    }
    if work.max_wait.is_some() && mode == Mode::Queue {
        return Err(Exit::Usage("--max-wait bounds a wait, so it needs `run` or --wait".into()));
    }
    let mut daemon = HostingClient::new(context, mode == Mode::Run)?;
    daemon.max_wait = work.max_wait;
    let outcome = match &work.file {
        Some(path) => submit_file(context, &mut daemon, &work, path, mode).await,
        None => submit_one(context, &mut daemon, &work, mode).await,
    };
    daemon.close().await;
    outcome
}

async fn submit_one(context: &Context, daemon: &mut HostingClient, work: &Work, mode: Mode) -> Result {
    let Work { task, input, key, thread, priority, model, .. } = work.clone();
    let submit = Submit { task, input: input::read(input)?, key, thread, priority, model, run_at: work.run_at() };
    input::check_size(&submit)?;
    let job: Job = daemon.once(async |client| client.post(&["jobs"], &submit).await).await?;
    let group = Group::Job(job.id.clone());
    daemon.own = Some(group.clone());
    match job.message.as_ref().filter(|_| job.run_at.is_some() && job.reason == Some(Reason::Sleep)) {
        Some(message) => log::note(format!("Job {}: {message}.", job.id)),
        None if work.at.is_some() && job.run_at.is_none() => {
            log::note("That time has passed, so the job does not wait.")
        }
        None => {}
    }
    Drift::find(context, daemon, work, work.key.is_some().then(|| group.clone())).await?.warn();
    tell_of_thread(daemon, work, |first| first.id == job.id).await?;
    if mode == Mode::Queue {
        return Printer::new(context.style(Style::Line)).finish_with(&job);
    }
    live::await_job(context, daemon, job.id, work.stream).await
}

async fn submit_file(context: &Context, daemon: &mut HostingClient, work: &Work, path: &Path, mode: Mode) -> Result {
    let source = Source::open(context, work, path)?;
    let (file_name, encoding) = (source.name.clone(), work.encoding.filter(|_| source.is_sent_as_it_is()));
    let file = upload::body(daemon, work, source).await?;
    let query = SubmitBatch {
        task: work.task.clone(),
        file_name: Some(file_name),
        batch: work.batch.clone(),
        key_field: work.key_field.clone(),
        max_cost: work.max_cost,
        thread: work.thread.clone(),
        priority: work.priority,
        model: work.model.clone(),
        encoding: encoding.map(|encoding| encoding.name().to_owned()),
        every_row: work.every_row,
        run_at: work.run_at(),
        wait: mode != Mode::Queue,
    };
    let upload = async |client: &Client| {
        let mut file = file.try_clone()?;
        file.rewind()?;
        client
            .json::<Batch>(
                client.request(Method::POST, &["batches"]).query(&query).body(tokio::fs::File::from_std(file)),
            )
            .await
    };
    // The same rows attach to their batch, so a `run` may safely send them again.
    let batch = if mode == Mode::Run { daemon.resuming(upload).await? } else { daemon.once(upload).await? };
    let (name, known) = (batch.batch.clone(), batch.rows - batch.created);
    let style = |stored: &[InUse]| match work.csv {
        true => Style::Csv(Columns::new(&batch, stored)),
        false => context.style(Style::Result),
    };
    if batch.rows == 0 {
        log::note(format!("{} has no rows, so there is nothing to run.", query.file_name.unwrap_or_default()));
        return Printer::new(style(&[])).flush();
    }
    match (batch.created, known) {
        (0, _) => log::note(format!("These rows are already stored, as batch {name}; no new job was made.")),
        (_, 0) if mode != Mode::Queue => {}
        (_, 0) => log::note(format!("Queued {} as batch {name}.", count(batch.created, "job"))),
        _ => log::note(format!(
            "Queued {} as batch {name}; {} had a known key.",
            count(batch.created, "job"),
            count(known, "row")
        )),
    }
    batch
        .begins
        .iter()
        .filter(|_| batch.created > 0)
        .for_each(|at| log::note(format!("The new jobs sleep until {at}.")));
    let group = Group::Batch(name.clone());
    daemon.own = Some(group.clone());
    let mut drift = Drift::find(context, daemon, work, (known > 0).then(|| group.clone())).await?;
    if known == 0 {
        drift.find_twin(context, daemon, work, &name).await?;
    }
    drift.warn();
    if mode == Mode::Queue {
        let filter = Filter { batch: Some(name), ..Filter::default() };
        return context
            .at_desk(Purpose::Read, async |desk| inspect::list(context, desk, &filter).await.map(drop))
            .await;
    }

    tell_of_thread(daemon, work, |first| first.batch.as_ref() == Some(&name)).await?;
    let results = Results::new(context, style(&drift.stored), Some(batch.rows)).follow(daemon, [group]).await?;
    if batch.rows > SCREEN_ROWS && std::io::stdout().is_terminal() {
        drift.warn();
    }
    let is_finished = results.all_finished();
    if is_finished {
        let batch = BatchName { batch: name.clone() };
        daemon.resuming(async |client| client.post::<BatchName>(&["batches", "close"], &batch).await).await?;
    }
    let flag = format!("--batch {}", shell_word(&name));
    let outcome = results.conclude(Some(flag.clone()));
    // Only this name leads back to results that were paid for. JSON has it in each job.
    if is_finished && work.batch.is_none() && work.key_field.is_none() && !context.json {
        log::note(format!("To print these rows again, repeat this command with {flag}; without it they run anew."));
    }
    outcome
}

/// A thread keeps its order, so a hosted daemon cannot leave alone the jobs that are ahead in it.
async fn tell_of_thread(daemon: &mut HostingClient, work: &Work, is_own: impl Fn(&Job) -> bool) -> Result {
    let Some(thread) = work.thread.as_ref().filter(|_| daemon.is_hosting()) else { return Ok(()) };
    for state in ["running", "queued"] {
        let query = [("thread", thread.as_str()), ("state", state), ("limit", "1")];
        let Page { jobs, .. } = daemon.resuming(async |client| client.get(&["jobs"], &query).await).await?;
        if let Some(first) = jobs.first().filter(|first| !is_own(first)) {
            log::note(format!("The thread has unfinished jobs from before, such as {}. They run first.", first.id));
            break;
        }
    }
    Ok(())
}
