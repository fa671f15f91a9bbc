//! Ends the jobs that are to run anew, so that no row ever has two that can act.

use std::time::Duration;

use futures_util::future::join_all;
use rienda_actors::job::{Command, Sender, State};
use rienda_actors::store::{Filter, Group, Redo, Result};
use rienda_actors::{CommandError, Engine};
use tokio::time::{Instant, sleep};

const PAGE: usize = 256;
/// How long calls in flight get to settle, and finished steps to be undone. A row that takes longer keeps its job.
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn end_jobs(engine: &Engine, batch: &str, (redo, by): &(Redo, Sender)) -> Result<()> {
    if *redo != Redo::Dead {
        command_all(engine, batch, |state| !state.is_finished(), Command::Cancel, by).await?;
        engine.invite(&Group::Batch(batch.to_owned())).await?;
        let began = Instant::now();
        while began.elapsed() < PATIENCE && is_working(engine, batch).await? {
            sleep(Duration::from_millis(100)).await;
        }
    }
    if *redo != Redo::Unfinished {
        command_all(engine, batch, |state| state == State::Dead, Command::Discard, by).await?;
    }
    Ok(())
}

async fn is_working(engine: &Engine, batch: &str) -> Result<bool> {
    let counts = engine.store().counts(Some(batch)).await?;
    Ok(counts.iter().any(|(state, jobs)| matches!(state, State::Queued | State::Running) && *jobs > 0))
}

async fn command_all(
    engine: &Engine,
    batch: &str,
    applies: fn(State) -> bool,
    command: Command,
    by: &Sender,
) -> Result<()> {
    let (filter, mut after) = (Filter { batch: Some(batch.to_owned()), ..Filter::default() }, 0);
    while let page @ [.., last] = &*engine.store().list(&filter, after, PAGE).await? {
        after = last.cursor;
        let chosen = page.iter().filter(|job| applies(job.row.summary.state));
        for outcome in join_all(chosen.map(|job| engine.command(&job.row.id, &command, by))).await {
            match outcome {
                Err(CommandError::Store(error)) => return Err(error),
                // The job has ended meanwhile, or needs a person.
                Err(error) => tracing::info!(batch, %error, "a row was left as it is"),
                Ok(()) => {}
            }
        }
    }
    Ok(())
}
