//! What an operator can do from `top`, and the question that comes before it.

use rienda_actors::fault::Reason;
use rienda_actors::job::{Command, JobId, State, open_holds};
use rienda_actors::json::clip;
use rienda_actors::lane::{LaneState, LaneStatus};

use crate::desk::view::Job;

/// How much of a call's arguments a question shows. The job's story has them whole.
const GLIMPSE: usize = 240;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Approve,
    Reject,
    Ran,
    NotRun,
    Fail,
    Retry,
    Release,
    Pause,
    Resume,
}

/// The request is fixed when the question is asked, so that a yes means what was on the screen.
#[derive(Debug)]
pub struct Action {
    pub question: String,
    pub request: Request,
    /// What to say once the daemon has taken it.
    pub done: String,
}

#[derive(Debug)]
pub enum Request {
    Job(JobId, Command),
    Pause(String),
    Resume(String),
}

impl Verb {
    /// Its key, and the words for it.
    pub fn binding(self) -> (char, &'static str) {
        match self {
            Self::Approve => ('a', "approve"),
            Self::Reject => ('x', "reject"),
            Self::Ran => ('1', "it ran"),
            Self::NotRun => ('2', "did not run"),
            Self::Fail => ('3', "fail it"),
            Self::Retry => ('r', "retry"),
            Self::Release => ('r', "release"),
            Self::Pause => ('p', "pause"),
            Self::Resume => ('r', "resume"),
        }
    }

    pub fn for_job(job: &Job) -> &'static [Self] {
        match (job.state, job.reason) {
            (State::Held, Some(Reason::Approval)) => &[Self::Approve, Self::Reject],
            (State::Held, Some(Reason::InDoubt)) => &[Self::Ran, Self::NotRun, Self::Fail],
            (State::Held, Some(Reason::Restored | Reason::Diverged | Reason::Unreadable)) => &[Self::Release],
            (State::Dead, _) => &[Self::Retry],
            _ => &[],
        }
    }

    pub fn for_lane(lane: &LaneStatus) -> &'static [Self] {
        match lane.state {
            LaneState::Disabled => &[],
            LaneState::Paused => &[Self::Resume],
            LaneState::Ready | LaneState::Limited => &[Self::Pause],
            _ => &[Self::Pause, Self::Resume],
        }
    }

    /// `None` if it does not apply to the job as it is now. The job must have its journal.
    pub fn on_job(self, job: &Job) -> Option<Action> {
        let (id, call) = (&job.id, held_call(job));
        let call_id = || call.as_ref().map(|(id, _)| Some(id.clone()));
        let (command, question, done) = match self {
            _ if !Self::for_job(job).contains(&self) => return None,
            Self::Approve => (Command::Approve { call: call_id()? }, "Approve this call? It will be sent.", "approved"),
            Self::Reject => (Command::Reject { call: call_id()?, why: None }, "Reject this call?", "rejected"),
            Self::Ran => {
                (Command::Ran { call: call_id()?, result: None }, "Did this call run? The job goes on.", "resolved")
            }
            Self::NotRun => (
                Command::NotRun { call: call_id()? },
                "Send this call again? If it did run, its effect happens twice.",
                "resolved",
            ),
            Self::Fail => (Command::Fail { call: call_id()? }, "Fail this step, and not send it again?", "resolved"),
            Self::Retry => (
                Command::Retry { model: None },
                "Retry this job? It resumes at the step that failed, and runs undone steps again.",
                "retried",
            ),
            Self::Release => (
                Command::Release { call: call_id().flatten() },
                "Let this job go on? It may repeat an effect that it has had.",
                "released",
            ),
            Self::Pause | Self::Resume => return None,
        };
        let subject =
            call.map_or_else(|| format!("job {id} ({})", job.task), |(id, call)| format!("{call}\ncall id {id}"));
        let (question, done) = (format!("{question}\n\n{subject}"), format!("Job {id} is {done}."));
        Some(Action { question, request: Request::Job(id.clone(), command), done })
    }

    pub fn on_lane(self, lane: &LaneStatus) -> Option<Action> {
        let provider = lane.provider.clone();
        let whom = if lane.is_tool() { "all tools".into() } else { format!("every model of {provider}") };
        let (question, request, done) = match self {
            Self::Pause => {
                (format!("Pause {whom}? Jobs wait, or use their fallback."), Request::Pause(provider), "Paused")
            }
            Self::Resume => (format!("Resume {whom}? This also lifts a halt."), Request::Resume(provider), "Resumed"),
            _ => return None,
        };
        Some(Action { question, request, done: format!("{done} {whom}.") })
    }
}

/// The id of the call that holds the job, and the call in words.
fn held_call(job: &Job) -> Option<(String, String)> {
    let journal = job.journal.as_ref().filter(|_| job.state == State::Held)?;
    let call = open_holds(journal.iter().map(|entry| &entry.record))
        .into_iter()
        .find(|hold| Some(hold.reason) == job.reason)?
        .call?;
    Some((call.id, format!("{} {}", call.tool, clip(call.args.as_str(), GLIMPSE))))
}
