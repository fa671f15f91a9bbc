//! `signal` and `thread`.

use std::io::Write;

use super::args::OneThread;
use super::exit::Result;
use super::{Context, log, render};
use crate::desk::Purpose;
use crate::desk::view::{Signal, Signalled, ThreadName};

impl From<OneThread> for ThreadName {
    fn from(OneThread { name, client }: OneThread) -> Self {
        Self { name, client }
    }
}

pub async fn send(context: &Context, signal: Signal) -> Result {
    let sending = async |desk: &super::DeskClient| {
        let sent = desk.signal(&signal).await?;
        context.print(&sent, || match &sent {
            Signalled { is_repeat: true, .. } => {
                "A signal of this name already had this key, so nothing was sent.".into()
            }
            Signalled { job: Some(job), .. } => format!("Job {job} was waiting for it."),
            Signalled { name, .. } => format!("No job is waiting for `{name}`, so it is kept for the next that does."),
        })
    };
    context.at_desk(Purpose::Settle, sending).await
}

pub async fn show_thread(context: &Context, thread: ThreadName) -> Result {
    let jobs = context.at_desk(Purpose::Read, async |desk| desk.thread(&thread).await).await?;
    if jobs.is_empty() && !context.json {
        log::note("No job of this thread has finished, or none since it was reset.");
    }
    for job in &jobs {
        context.print(job, || render::remembered(job))?;
        write!(std::io::stdout(), "{}", if context.json { "" } else { "\n" })?;
    }
    Ok(())
}

pub async fn reset_thread(context: &Context, thread: ThreadName) -> Result {
    context.at_desk(Purpose::Settle, async |desk| desk.reset_thread(&thread).await).await?;
    context.print(&thread, || format!("The next job of {} begins with no history.", thread.name))
}
