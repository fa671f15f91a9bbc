//! `submit` and `run`.

mod attachments;
mod file;
mod folder;
mod input;
mod source;
mod upload;

use rienda_actors::fault::Reason;
use rienda_actors::store::Group;

pub use self::input::Input;
use super::args::Work;
use super::drift::Drift;
use super::exit::{Exit, Result};
use super::hosting::HostingClient;
use super::render::{Printer, Style};
use super::repeat::Repeat;
use super::{Context, live, log};
use crate::desk::view::{Job, Page};
use crate::server::view::Submit;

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
    if work.out.is_some() && mode == Mode::Queue {
        return Err(Exit::Usage(
            "--out needs `run` or --wait; later, `rienda jobs --batch NAME --out FILE` does the same".into(),
        ));
    }
    if work.stream && mode == Mode::Queue {
        return Err(Exit::Usage("--stream waits for the job, so it needs `run` or --wait".into()));
    }
    if work.max_wait.is_some() && mode == Mode::Queue {
        return Err(Exit::Usage("--max-wait bounds a wait, so it needs `run` or --wait".into()));
    }
    let mut daemon = HostingClient::new(context, mode == Mode::Run)?;
    (daemon.max_wait, daemon.repeat) = (work.max_wait, Some(Repeat::of(&work)));
    let outcome = match &work.file {
        Some(path) => file::submit(context, &mut daemon, &work, path, mode).await,
        None => submit_one(context, &mut daemon, &work, mode).await,
    };
    daemon.close(outcome).await
}

async fn submit_one(context: &Context, daemon: &mut HostingClient, work: &Work, mode: Mode) -> Result {
    let Work { task, input, key, thread, priority, model, tier, .. } = work.clone();
    let submit = Submit { task, input: input::read(input)?, key, thread, priority, model, tier, run_at: work.run_at() };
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

/// A thread keeps its order, so a hosted daemon must also run the jobs that are ahead in it. This tells the user.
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
