//! `erase`.

use clap::ArgGroup;
use rienda_actors::job::JobId;

use super::desk::DeskClient;
use super::exit::{Exit, Result};
use super::{Context, log};
use crate::desk::view::Erasure;
use crate::text::count;

/// The most unfinished jobs that the message names.
const MOST_NAMED: usize = 10;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("which").required(true).multiple(true).args(["ids", "thread", "batch", "client", "scrub"])))]
pub struct Args {
    /// These jobs, each by its id or at least 5 characters of its end or its beginning
    #[arg(value_name = "ID", conflicts_with_all = ["thread", "batch", "client"])]
    pub ids: Vec<JobId>,
    /// The jobs of this thread
    #[arg(long, value_name = "NAME")]
    thread: Option<String>,
    /// The rows of this batch
    #[arg(long, value_name = "NAME", conflicts_with_all = ["thread", "client"])]
    batch: Option<String>,
    /// All the jobs, files and signals of this client, or only its thread that --thread names
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Do not write a large SQLite file anew, which holds up all other writes; pieces may then stay in it
    #[arg(long)]
    no_scrub: bool,
    /// Erase no job, and only write the SQLite file anew
    #[arg(long, conflicts_with_all = ["ids", "thread", "batch", "client", "no_scrub"])]
    scrub: bool,
}

pub async fn run(context: &Context, desk: &DeskClient<'_>, args: Args) -> Result {
    let Args { ids, thread, batch, client, no_scrub, scrub } = args;
    let may_be_a_clients = thread.is_some() && client.is_none();
    let erased = desk.erase(&Erasure { jobs: ids, thread, batch, client, scrub: Some(!no_scrub) }).await?;
    if scrub {
        return context.print(&erased, || "If the store is SQLite, its file has been written anew.".into());
    }
    context.print(&erased, || format!("{} erased.", count(erased.erased, "job")))?;
    if !erased.unfinished.is_empty() {
        let named = Vec::from_iter(erased.unfinished.iter().take(MOST_NAMED).map(JobId::as_str)).join(" ");
        let more = if erased.unfinished.len() > MOST_NAMED { " and more" } else { "" };
        log::note(format!(
            "These are not finished, and were left with their parents and children: {named}{more}\n\
             Let them end, or use `{} cancel`, and then erase again.",
            context.command_prefix()
        ));
        return Err(Exit::NotDone);
    }
    match erased.erased {
        0 if may_be_a_clients => log::note("No job of this thread is stored. A client's thread takes --client too."),
        0 => log::note("No such job is stored."),
        _ if context.json => {}
        _ if no_scrub => {
            log::note(format!("To leave no piece of them on the disk: {} erase --scrub", context.command_prefix()))
        }
        _ => log::note(
            "Backups, logs, and what providers and tools were sent are beyond this command; see docs/erasure.md.",
        ),
    }
    Ok(())
}
