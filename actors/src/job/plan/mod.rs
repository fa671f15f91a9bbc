//! What a job does next, as a pure function of its facts, its definition and the settings.
//!
//! A plan reads as the straight-line program that the job is. It runs from the top every time: a
//! step that the journal has settled returns its result, and the first that it has not stops the
//! plan with `?`. Resuming is therefore the same code as running.

mod agent;
mod call;
mod key;
mod program;
mod workflow;

use serde_json::{Value, json};

pub use self::call::describe;
use self::call::{Purpose, Use};
pub use self::program::Served;
use super::record::{Abort, Hold, Record};
use super::summary::State;
use super::{Job, Next};
use crate::definition::{Task, ToolUse};
use crate::fault::Reason;
use crate::settings::Settings;
use crate::template::Scope;
use crate::time::Timestamp;

/// Why a plan got no further.
#[derive(Debug)]
pub enum Stop {
    /// A decision, after which the plan runs again.
    Record(Record),
    Done(Value),
    /// The outside must act, or time must pass.
    Next(Next),
    Hold(Hold),
    /// This step failed. That ends the job unless the step is optional.
    Fail(Reason, String),
    /// The whole job must end.
    Abort(Abort),
}

type Planned<T> = Result<T, Box<Stop>>;

fn stop<T>(stop: Stop) -> Planned<T> {
    Err(Box::new(stop))
}

pub struct Planner<'a> {
    pub job: &'a Job,
    pub settings: &'a Settings,
    pub now: Timestamp,
}

/// The three ways in which planning ends.
pub enum Decision {
    Record(Record),
    Done(Value),
    Next(Next),
}

impl Planner<'_> {
    pub fn decide(&self) -> Decision {
        let Err(mut stopped) = self.run();
        loop {
            return match *stopped {
                Stop::Record(record) => Decision::Record(record),
                Stop::Done(output) => Decision::Done(output),
                Stop::Next(next) => Decision::Next(next),
                Stop::Fail(reason, message) => {
                    Decision::Record(Record::Aborted(Abort { reason: Some(reason), message }))
                }
                Stop::Abort(abort) => Decision::Record(Record::Aborted(abort)),
                Stop::Hold(hold) => {
                    let Err(then) = self.hold(hold);
                    stopped = then;
                    continue;
                }
            };
        }
    }

    fn run(&self) -> Planned<std::convert::Infallible> {
        let facts = &self.job.facts;
        if facts.end.is_some() {
            return stop(Stop::Next(Next::Rest));
        }
        // Planning happens only while this process has nothing in flight for the job.
        if let Some(step) = facts.in_flight() {
            return stop(Stop::Record(Record::Interrupted { step: step.clone() }));
        }
        if facts.restored && facts.cancel_asked {
            let message = Some(
                "cancelled with nothing undone, since it may have been finished or undone after the backup".into(),
            );
            return stop(Stop::Record(Record::Finished { state: State::Cancelled, reason: None, message }));
        }
        if facts.restored {
            let id = &self.job.row.id;
            let message = format!(
                "it was unfinished in a backup that was put back, and may have gone on since. Check its effects, then \
                 run `rienda release {id}`, or `rienda cancel {id}`, which undoes nothing"
            );
            return stop(Stop::Hold(Hold { step: String::new(), reason: Reason::Restored, message }));
        }
        if let Some(abort) = &facts.abort {
            return self.wind_up(abort);
        }
        self.list_tools()?;
        let output = match &self.job.definition.task {
            Task::Agent(agent) => self.agent("", agent, &self.job.input, Default::default())?,
            Task::Workflow(workflow) => self.workflow(workflow)?,
            Task::Program(_) => self.program()?,
        };
        self.check_not_cancelled()?;
        stop(Stop::Done(output))
    }

    fn wind_up(&self, abort: &Abort) -> Planned<std::convert::Infallible> {
        let undoing = self.undo_all()?;
        let list = |what: &str, steps: &[String]| {
            if steps.is_empty() { String::new() } else { format!(". {what}: {}", steps.join(", ")) }
        };
        let told = abort.message.trim_end_matches('.').to_owned()
            + &list("Undone", &undoing.undone)
            + &list("In doubt, and so not undone", &undoing.doubtful);
        let (state, reason, message) = match abort.reason {
            _ if !undoing.left.is_empty() => {
                let (left, id) = (undoing.left.join("; "), &self.job.row.id);
                let message = format!(
                    "{told}. Not undone: {left}. Undo that by hand and run `rienda dead discard {id}`, or fix the tool"
                );
                (State::Dead, Some(Reason::UndoFailed), message)
            }
            _ if self.job.facts.rewinding => return stop(Stop::Record(Record::Rewound { undone: undoing.undone })),
            Some(reason) => (State::Dead, Some(reason), told),
            None => (State::Cancelled, None, told),
        };
        if let Some(reason) = reason {
            let step = format!("on_dead-{}", self.job.facts.round + 1);
            self.hook(&step, self.job.definition.task.on_dead(), reason, &message)?;
        }
        stop(Stop::Record(Record::Finished { state, reason, message: Some(message) }))
    }

    fn hold(&self, hold: Hold) -> Planned<std::convert::Infallible> {
        let facts = &self.job.facts;
        if facts.hold.as_ref().is_none_or(|held| (&held.step, held.reason) != (&hold.step, hold.reason)) {
            return stop(Stop::Record(Record::Held(hold)));
        }
        let step = format!("on_held-{}", facts.holds);
        // Whoever asked may long have had their answer.
        let hook = self.job.definition.task.on_held().filter(|_| !facts.restored);
        self.hook(&step, hook, hold.reason, &hold.message)?;
        stop(Stop::Next(Next::Rest))
    }

    /// Tells whoever asked. A hook that fails, or stays in doubt, changes nothing for the job.
    fn hook(&self, step: &str, hook: Option<&ToolUse>, reason: Reason, message: &str) -> Planned<()> {
        let Some(hook) = hook else { return Ok(()) };
        let args = || {
            let mut names = self.names(&self.job.input);
            names["job"]["reason"] = json!(reason);
            names["job"]["message"] = json!(message);
            names["steps"] = self.results(self.job.definition.task.steps());
            hook.args.render(&Scope::new(&names))
        };
        match self.call(Use::new(step, &hook.tool, Purpose::Aside), args) {
            Err(stopped) if !matches!(*stopped, Stop::Fail(..) | Stop::Hold(_)) => Err(stopped),
            _ => Ok(()),
        }
    }

    /// Asks each MCP server for its tools. The answer goes into the definition, which ends the loop.
    fn list_tools(&self) -> Planned<()> {
        for server in &self.job.definition.unlisted {
            let step = format!("{server}.tools-{}", self.job.facts.round + 1);
            let listed = self.call(Use::new(&step, &format!("{server}.*"), Purpose::Step), || Ok(json!({})))?;
            let listed =
                listed.map_err(|why| Stop::Fail(Reason::Tool, format!("cannot list the tools of {server}: {why}")))?;
            self.job.definition.check_listing(server, &listed).map_err(|why| Stop::Fail(Reason::Tool, why))?;
        }
        Ok(())
    }

    /// Stands before every new request on the way forward.
    fn check_may_go_on(&self) -> Planned<()> {
        self.check_not_cancelled()?;
        let abort = |reason, message: &str| stop(Stop::Abort(Abort { reason: Some(reason), message: message.into() }));
        if self.job.facts.crashes.is_fatal() {
            return abort(Reason::Crash, "it crashed three times at the same step; the log has the cause");
        }
        if self.job.deadline().is_some_and(|deadline| self.now >= deadline) {
            return abort(Reason::Budget, "its `deadline` passed before it finished");
        }
        Ok(())
    }

    fn check_not_cancelled(&self) -> Planned<()> {
        match self.job.facts.cancel_asked {
            true => stop(Stop::Abort(Abort { reason: None, message: "cancelled on request".into() })),
            false => Ok(()),
        }
    }

    /// What every template of a task can read.
    fn names(&self, input: &Value) -> Value {
        json!({"input": input, "job": self.job.about()})
    }

    fn sleep_until<T>(&self, until: Timestamp, reason: Option<Reason>) -> Planned<T> {
        stop(Stop::Next(Next::Sleep { until, reason }))
    }
}
