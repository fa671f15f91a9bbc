//! `submit` and `run`.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use reqwest::Method;
use rienda_actors::store::{Filter, Group};
use serde_json::Value;

use super::args::Work;
use super::client::Client;
use super::exit::{Exit, Result};
use super::link::Link;
use super::render::{Printer, Style};
use super::results::Results;
use super::{Context, inspect, log};
use crate::intake::batch::LARGEST_FILE;
use crate::server::view::{Batch, BatchName, Job, Submit, SubmitBatch};
use crate::text::{count, shell_word};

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
    let mut link = Link::new(context, mode == Mode::Run)?;
    let outcome = match &work.file {
        Some(path) => submit_file(context, &mut link, &work, path, mode).await,
        None => submit_one(context, &mut link, work, mode).await,
    };
    link.close().await;
    outcome
}

async fn submit_one(context: &Context, link: &mut Link, work: Work, mode: Mode) -> Result {
    let Work { task, input, key, thread, priority, model, .. } = work;
    let submit = Submit { task, input: input.unwrap_or(Value::Null), key, thread, priority, model };
    let job: Job = link.once(async |client| client.post(&["jobs"], &submit).await).await?;
    if mode == Mode::Queue {
        return Printer::new(context.style(Style::Line)).finish_with(&job);
    }
    Results::new(context, context.style(Style::Output), None).follow(link, [Group::Job(job.id)]).await?.conclude(None)
}

async fn submit_file(context: &Context, link: &mut Link, work: &Work, path: &Path, mode: Mode) -> Result {
    let (file, file_name) = open(path)?;
    let query = SubmitBatch {
        task: work.task.clone(),
        file_name: Some(file_name),
        batch: work.batch.clone(),
        key_field: work.key_field.clone(),
        thread: work.thread.clone(),
        priority: work.priority,
        model: work.model.clone(),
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
    let batch = if mode == Mode::Run { link.resuming(upload).await? } else { link.once(upload).await? };
    let (name, known) = (batch.batch.clone(), batch.rows - batch.created);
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
    if mode == Mode::Queue {
        return inspect::list(context, &Filter { batch: Some(name), ..Filter::default() }).await.map(drop);
    }

    let style = if work.csv {
        Style::Csv { inputs: batch.columns, outputs: batch.output_columns }
    } else {
        context.style(Style::Result)
    };
    let results = Results::new(context, style, Some(batch.rows)).follow(link, [Group::Batch(name.clone())]).await?;
    let is_finished = results.all_finished();
    if is_finished {
        let batch = BatchName { batch: name.clone() };
        link.resuming(async |client| client.post::<BatchName>(&["batches", "close"], &batch).await).await?;
    }
    let flag = format!("--batch {}", shell_word(&name));
    let outcome = results.conclude(Some(flag.clone()));
    // Only this name leads back to results that were paid for. JSON has it in each job.
    if is_finished && work.batch.is_none() && work.key_field.is_none() && !context.json {
        log::note(format!("To print these rows again, repeat this command with {flag}; without it they run anew."));
    }
    outcome
}

/// A file that can be read more than once, and its name for messages.
fn open(path: &Path) -> Result<(File, String)> {
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { "stdin".into() } else { path.display().to_string() };
    let unreadable = |error: std::io::Error| Exit::Usage(format!("cannot read {name}: {error}"));
    let mut file = if is_stdin { None } else { Some(File::open(path).map_err(unreadable)?) };
    let file = match file.take_if(|file| file.metadata().is_ok_and(|it| it.is_file())) {
        Some(file) => file,
        None => {
            let pipe: Box<dyn Read> = file.map_or(Box::new(std::io::stdin()), |file| Box::new(file));
            let mut copy = tempfile::tempfile().map_err(unreadable)?;
            std::io::copy(&mut pipe.take(LARGEST_FILE + 1), &mut copy).map_err(unreadable)?;
            copy
        }
    };
    if file.metadata().map_err(unreadable)?.len() > LARGEST_FILE {
        return Err(Exit::Usage(format!("{name} is larger than {}; split it", crate::text::size(LARGEST_FILE))));
    }
    Ok((file, name))
}
