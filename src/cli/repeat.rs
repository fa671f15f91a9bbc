//! What typing a command again does to the jobs that it left unfinished.

use super::Context;
use super::args::Work;

#[derive(Clone, Copy, PartialEq)]
pub enum Repeat {
    ResumesFile,
    ResumesKey,
    MakesAnotherJob,
}

impl Repeat {
    pub fn of(work: &Work) -> Self {
        match (&work.file, &work.key) {
            (Some(_), _) => Self::ResumesFile,
            (None, Some(_)) => Self::ResumesKey,
            (None, None) => Self::MakesAnotherJob,
        }
    }
}

/// The ways to resume a command's jobs, as the end of a sentence. `repeat` is `None` if it submitted none.
pub fn ways_to_resume(context: &Context, repeat: Option<Repeat>) -> String {
    let more = match repeat {
        Some(Repeat::ResumesFile) => ", or the same `run --file`, less any --redo.",
        Some(Repeat::ResumesKey) => ", or the same `run`, which finds its job by --key.",
        Some(Repeat::MakesAnotherJob) => ". With no --key, typing this `run` again makes a second job.",
        None => ".",
    };
    format!("`{} serve`{more}", context.command_prefix())
}
