//! What a job does next, as a pure function of its facts, its definition and the settings.
//!
//! A plan reads as the straight-line program that the job is: a step that the journal has settled returns
//! its result, and one that it has not stops the plan with `?`. Resuming is therefore the same code as
//! running. Steps that go [`together`](Planner::together) each add what they need, and a [`Memo`] keeps the
//! plan from going over what is settled, so that a decision costs only as much as is outstanding.

mod agent;
mod ask;
mod call;
mod courier;
mod done;
mod doubt;
mod fit;
mod hooks;
mod key;
mod program;
mod step;
mod undo;
mod wait;
mod workflow;

use serde_json::json;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use self::agent::{Dialogue, Run};
use self::call::{Purpose, Use};
use self::undo::Undoing;
pub use self::wait::MOST_DEPTH;
use self::workflow::Flow;
use super::Job;
use super::need::{Need, Needs};
use super::record::{Abort, Hold, Record};
use crate::definition::{Occasion, Task, all_tools_of};
use crate::fault::Reason;
use crate::json::Json;
use crate::settings::Settings;
use crate::step::{Role, StepId};
use crate::summary::State;
use crate::template::Scope;
use crate::time::Timestamp;

/// How long a job that needs a newer format waits to be claimed again. Only a claim raises a job's format.
const FORMAT_PAUSE: Duration = Duration::from_secs(10);

/// Why a plan got no further.
#[derive(Debug)]
enum Stop {
    /// A decision, after which the plan runs again.
    Record(Record),
    Done(Json),
    Wait(Needs),
    /// Something has failed, but these calls must settle first. Nothing else may go on meanwhile.
    Settling(Needs),
    /// This step failed. That ends the job unless the step is optional.
    Fail(Reason, String),
    /// The whole job must end.
    Abort(Abort),
}

type Planned<T> = Result<T, Box<Stop>>;

fn stop<T>(stop: Stop) -> Planned<T> {
    Err(Box::new(stop))
}

fn wait<T>(step: &StepId, need: Need) -> Planned<T> {
    stop(Stop::Wait(vec![(step.clone(), need)]))
}

fn hold<T>(step: &StepId, reason: Reason, message: String) -> Planned<T> {
    wait(step, Need::Person(Hold { step: step.clone(), reason, message, until: None }))
}

/// A cache of how far the plan has got. An empty memo would work all of it out again.
#[derive(Default)]
pub struct Memo {
    flow: Option<Box<Flow>>,
    /// Used when the job's task is an agent.
    dialogue: Dialogue,
    undoing: Option<Box<Undoing>>,
}

impl Memo {
    /// Forgets what this record may change. No other kind of record reopens a settled step.
    pub fn note(&mut self, record: &Record) {
        match record {
            Record::Retried { .. } | Record::Rewound { .. } => *self = Self::default(),
            Record::Resolved { .. } => self.undoing = None,
            _ => {}
        }
    }
}

pub struct Planner<'a> {
    pub job: &'a Job,
    pub settings: &'a Settings,
    pub now: Timestamp,
}

/// The three ways in which planning ends.
pub enum Decision {
    Record(Record),
    Done(Json),
    Wait(Needs),
}

impl Planner<'_> {
    pub fn decide(&self, memo: &mut Memo) -> Decision {
        if self.job.facts.end.is_some() {
            return Decision::Wait(Vec::new());
        }
        let Err(stopped) = self.run(memo);
        let ending = match *stopped {
            Stop::Wait(needs) | Stop::Settling(needs) => return self.outstanding(needs),
            Stop::Record(record @ (Record::Finished { .. } | Record::Rewound { .. })) => Decision::Record(record),
            Stop::Record(record) => match self.put_off(&record) {
                Some(need) => return self.outstanding(vec![(StepId::default(), need)]),
                None => return Decision::Record(record),
            },
            Stop::Done(output) => Decision::Done(output),
            Stop::Fail(reason, message) => Decision::Record(Record::Aborted(Abort { reason: Some(reason), message })),
            Stop::Abort(abort) => Decision::Record(Record::Aborted(abort)),
        };
        let facts = &self.job.facts;
        let is_busy = facts.in_flight().next().is_some() || facts.waiting().any(|(_, call)| call.is_unsettled());
        if is_busy { self.outstanding(Vec::new()) } else { ending }
    }

    /// A wait to take instead of writing a record that the job's format does not yet allow.
    fn put_off(&self, record: &Record) -> Option<Need> {
        let is_withheld = record.feature().is_some_and(|feature| !self.job.row.format.allows(feature));
        is_withheld.then(|| Need::Time(self.now + FORMAT_PAUSE, Some(Reason::Paused)))
    }

    /// Completes the plan's needs with those of its hooks, and with the requests and children that it has left behind.
    fn outstanding(&self, mut needs: Needs) -> Decision {
        match self.announce_holds(&needs) {
            Ok(hooks) => needs.extend(hooks),
            Err(record) => return Decision::Record(*record),
        }
        let wanted: BTreeSet<_> = needs.iter().map(|(step, _)| step.clone()).collect();
        for step in self.job.facts.in_flight().filter(|step| !wanted.contains(*step)) {
            if !self.job.facts.calls.get(step).is_some_and(|call| call.is_unsettled()) {
                return Decision::Record(Record::Interrupted { step: step.clone() });
            }
            needs.push((step.clone(), Need::Outcome));
        }
        let children = self.job.facts.waiting().filter(|(step, call)| call.child.is_some() && !wanted.contains(*step));
        needs.extend(children.map(|(step, call)| (step.clone(), self.await_child(call, step.role() == Role::Work))));
        Decision::Wait(needs)
    }

    fn run(&self, memo: &mut Memo) -> Planned<Infallible> {
        let facts = &self.job.facts;
        self.let_hooks_finish()?;
        self.check_not_restored()?;
        if let Some(abort) = &facts.abort {
            return self.wind_up(abort, memo);
        }
        if let Some(at) = self.job.row.run_at.filter(|at| *at > self.now && !facts.has_begun) {
            self.check_not_cancelled()?;
            return wait(&StepId::default(), Need::Time(at, Some(Reason::Sleep)));
        }
        self.list_tools()?;
        let output = match &self.job.definition.task {
            Task::Agent(agent) => {
                let (step, input) = (&StepId::default(), &|| Ok(self.job.input.clone()));
                self.agent(&Run { step, agent, retry: Default::default(), input }, &mut memo.dialogue)?
            }
            Task::Workflow(workflow) => self.workflow(workflow, &mut memo.flow)?,
            Task::Program(_) => self.program()?,
            Task::Courier(hook) => self.run_errand(&hook.tool)?,
        };
        if !facts.hooks.is_concluding {
            self.check_not_cancelled()?;
        }
        self.owe(Occasion::Done, 1, || vec![("output", output.clone())])?;
        self.deliver_hooks()?;
        stop(Stop::Done(output))
    }

    /// Runs parts that need not wait for each other. Once one fails, none of the others begins.
    fn together<T>(&self, parts: impl Iterator<Item = Planned<T>>) -> Planned<Vec<T>> {
        let (mut results, mut needs, mut failure, mut is_settling) = (Vec::new(), Needs::new(), None, false);
        for part in parts {
            match part.map_err(|stopped| *stopped) {
                Ok(result) => results.push(result),
                Err(Stop::Wait(more)) => needs.extend(more),
                Err(Stop::Settling(more)) => {
                    needs.extend(more);
                    is_settling = true;
                }
                Err(Stop::Record(record)) => return stop(Stop::Record(record)),
                Err(other) => failure = failure.or(Some(other)),
            }
        }
        match failure.or(is_settling.then(|| Stop::Settling(Needs::new()))) {
            Some(failure) => stop(self.once_settled(needs, failure)),
            None if needs.is_empty() => Ok(results),
            None => stop(Stop::Wait(needs)),
        }
    }

    /// Puts off an ending while any of these needs is for finding out whether an effect happened.
    fn once_settled(&self, mut needs: Needs, ending: Stop) -> Stop {
        needs.retain(|(step, _)| self.job.facts.is_settling(step));
        if needs.is_empty() { ending } else { Stop::Settling(needs) }
    }

    fn check_not_restored(&self) -> Planned<()> {
        let (facts, id) = (&self.job.facts, &self.job.row.id);
        if !facts.restored {
            return Ok(());
        }
        if facts.cancel_asked {
            let message = "cancelled with nothing undone, since it may have been finished or undone after the backup";
            let message = Some(message.into());
            return stop(Stop::Record(Record::Finished { state: State::Cancelled, reason: None, message }));
        }
        let message = format!(
            "it was unfinished in a backup that was put back, and may have gone on since. Check its effects, then \
             run `rienda release {id}`, or `rienda cancel {id}`, which undoes nothing"
        );
        hold(&StepId::default(), Reason::Restored, message)
    }

    /// Asks each MCP server for its tools. The answer goes into the definition, which ends the loop.
    fn list_tools(&self) -> Planned<()> {
        for server in &self.job.definition.unlisted {
            let step = StepId::listing(server, self.job.facts.round + 1);
            let listed = self.call(Use::new(&step, &all_tools_of(server), Purpose::Step), || Ok(json!({}).into()))?;
            let listed =
                listed.map_err(|why| Stop::Fail(Reason::Tool, format!("cannot list the tools of {server}: {why}")))?;
            self.job
                .definition
                .check_listing(server, &listed.parse::<Vec<_>>().unwrap_or_default())
                .map_err(|why| Stop::Fail(Reason::Tool, why))?;
        }
        Ok(())
    }

    /// Checked before every new request, except those of undos, hooks and checks.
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
    fn scope(&self, input: &Json) -> Scope {
        self.job.about().scope().with("input", input)
    }
}
