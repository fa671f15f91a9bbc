//! `submit --file` and `run --file`.

use std::io::{IsTerminal, Seek};
use std::path::Path;

use reqwest::Method;
use rienda_actors::price::Tier;
use rienda_actors::store::{Filter, Group};

use super::source::{Source, name_of};
use super::{Mode, tell_of_thread, upload};
use crate::cli::args::Work;
use crate::cli::client::Client;
use crate::cli::drift::Drift;
use crate::cli::exit::Result;
use crate::cli::hosting::HostingClient;
use crate::cli::out::Out;
use crate::cli::render::{self, Columns, Printer, Style};
use crate::cli::results::Results;
use crate::cli::{Context, inspect, log};
use crate::desk::Purpose;
use crate::desk::batches::BatchStatus;
use crate::intake::batch::About;
use crate::server::view::{Batch, BatchName, InUse, SubmitBatch};
use crate::text::{count, shell_word};

/// More results than this scroll a warning out of sight.
const SCREEN_ROWS: u64 = 20;

pub async fn submit(context: &Context, daemon: &mut HostingClient, work: &Work, path: &Path, mode: Mode) -> Result {
    let out = work.out.as_deref().map(|out| Out::check(out, Some(path))).transpose()?;
    let batch = store(context, daemon, work, path, mode, out.as_ref().and_then(Out::most_rows)).await?;
    let (name, rows) = (&batch.batch, batch.sampled.unwrap_or(batch.rows));
    let about = About { table: batch.table.clone(), outputs: batch.output_columns.clone(), ..About::default() };
    let draft = out.map(|out| out.begin(about)).transpose()?;
    let style = |stored: &[InUse]| match work.csv {
        true => Style::Csv(Columns::new(&batch, stored)),
        false => context.style(if work.out.is_some() { Style::Nothing } else { Style::Result }),
    };
    if rows == 0 {
        log::note(format!("{} has no rows, so there is nothing to run.", name_of(path)));
        return Printer::new(style(&[])).flush().and(draft.map_or(Ok(()), |draft| draft.finish()));
    }
    tell_what_was_stored(&batch, work, mode);
    let group = Group::Batch(name.clone());
    daemon.own = Some(group.clone());
    let mut drift = Drift::find(context, daemon, work, (batch.created < rows).then(|| group.clone())).await?;
    if batch.created == rows {
        drift.find_twin(context, daemon, work, name).await?;
    }
    drift.warn();
    if mode == Mode::Queue {
        let filter = Filter { batch: Some(name.clone()), ..Filter::default() };
        context.at_desk(Purpose::Read, async |desk| inspect::list(context, desk, &filter).await).await?;
        batch.sampled.iter().for_each(|_| tell_how_to_go_on());
        return Ok(());
    }

    tell_of_thread(daemon, work, |first| first.batch.as_ref() == Some(name)).await?;
    let results =
        Results::new(context, style(&drift.stored), Some(rows)).writing(draft).follow(daemon, [group]).await?;
    if rows > SCREEN_ROWS && work.out.is_none() && std::io::stdout().is_terminal() {
        drift.warn();
    }
    // An interrupted command fails, so it may well be repeated, and that must not run the rows anew.
    let is_over = results.all_finished() && batch.sampled.is_none() && !daemon.is_interrupted();
    if is_over {
        let batch = BatchName { batch: name.clone() };
        daemon.resuming(async |client| client.post::<BatchName>(&["batches", "close"], &batch).await).await?;
    }
    let flag = format!("--batch {}", shell_word(name));
    let outcome = results.conclude(Some(flag.clone()));
    if batch.sampled.is_some() {
        let sample: BatchStatus = daemon.resuming(async |client| client.get(&["batches", name], &()).await).await?;
        sample.forecast.iter().for_each(|forecast| log::note(render::forecast(batch.rows, forecast)));
        tell_how_to_go_on();
    }
    // Only the batch's name leads back to results that were paid for. With `--json`, each job shows it already.
    if is_over && work.batch.is_none() && work.key_field.is_none() && !context.json {
        log::note(format!("To print these rows again, repeat this command with {flag}; without it they run anew."));
    }
    outcome
}

async fn store(
    context: &Context,
    daemon: &mut HostingClient,
    work: &Work,
    path: &Path,
    mode: Mode,
    most_rows: Option<u64>,
) -> Result<Batch> {
    let source = Source::open(context, work, path)?;
    let encoding = work.encoding.filter(|_| source.is_sent_as_it_is()).map(|encoding| encoding.name().to_owned());
    let file = upload::body(daemon, work, source).await?;
    let Work { task, batch, key_field, thread, priority, model, every_row, .. } = work.clone();
    let Work { max_cost, max_dead, sample, reuse, redo, tier, .. } = *work;
    // Any workbook has been read here already.
    let (file_name, sheet, run_at, wait) = (Some(name_of(path)), None, work.run_at(), mode != Mode::Queue);
    let query = SubmitBatch {
        task,
        file_name,
        batch,
        key_field,
        thread,
        priority,
        model,
        encoding,
        every_row,
        run_at,
        wait,
        max_cost,
        max_dead,
        sheet,
        sample,
        reuse,
        redo,
        tier,
        most_rows,
    };
    let upload = async |client: &Client| {
        let mut file = file.try_clone()?;
        file.rewind()?;
        client
            .json(client.request(Method::POST, &["batches"]).query(&query).body(tokio::fs::File::from_std(file)))
            .await
    };
    // The same rows attach to their batch, so a `run` may safely send them again, unless that would redo them.
    if mode == Mode::Run && redo.is_none() { daemon.resuming(upload).await } else { daemon.once(upload).await }
}

fn tell_what_was_stored(batch: &Batch, work: &Work, mode: Mode) {
    let (name, created) = (&batch.batch, batch.created);
    let (queued, known) = (count(created, "job"), batch.sampled.unwrap_or(batch.rows) - created);
    match (created, known) {
        (0, _) => log::note(format!("These rows are already stored, as batch {name}; no new job was made.")),
        (_, 0) if mode != Mode::Queue => {}
        (_, 0) => log::note(format!("Queued {queued} as batch {name}.")),
        _ if work.key_field.is_some() && work.redo.is_none() => {
            log::note(format!("Queued {queued} as batch {name}; {} had a known key.", count(known, "row")))
        }
        _ => log::note(format!("Queued {queued} in batch {name}, beside {} from before.", count(known, "row"))),
    }
    batch.begins.iter().filter(|_| created > 0).for_each(|at| log::note(format!("The new jobs sleep until {at}.")));
    if batch.tier == Tier::Batch && mode != Mode::Queue && created > 0 {
        log::note(
            "The vendor's Batch API may take a day for each turn. You can stop this, and the same command collects later.",
        );
    }
}

/// Prints this command as it was typed, less the flags that were for the sample.
fn tell_how_to_go_on() {
    const DROPPED: [&str; 2] = ["--sample", "--redo"];
    let (mut typed, mut words) =
        (std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()), Vec::new());
    while let Some(word) = typed.next() {
        match word.split_once('=') {
            Some((flag, _)) if DROPPED.contains(&flag) => {}
            None if DROPPED.contains(&&*word) => drop(typed.next()),
            _ => words.push(shell_word(&word)),
        }
    }
    log::note(format!("To run the rest: rienda {}", words.join(" ")));
}
