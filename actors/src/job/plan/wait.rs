//! The calls that send nothing: those that make a child job, and those that wait for a time or a signal.

use super::call::{Purpose, Use};
use super::{Planned, Planner, Stop, stop, wait};
use crate::clock::is_ahead;
use crate::fault::Reason;
use crate::id::JobId;
use crate::job::facts::{Call, Wait};
use crate::job::need::{Awaiting, Need, Nudge, Spawn};
use crate::job::record::{Kinship, Record};
use crate::pause::Pause;
use crate::settings::ToolPolicy;
use crate::step::{Role, StepId};
use crate::store::{Child, Frozen};
use crate::time;

/// The most levels of children below the job that was submitted.
pub const MOST_DEPTH: usize = 8;
/// The limit on a child's input, the same as for a submitted job.
const LARGEST_INPUT: usize = 8 << 20;

impl Planner<'_> {
    pub(super) fn begin_pause<T>(&self, step: &StepId, call: &Call) -> Planned<T> {
        let pause = call.args.parse::<Pause>().map_err(|error| error.to_string());
        let step = step.clone();
        stop(Stop::Record(
            match pause.and_then(|pause| Ok((pause.end(self.now, &self.settings.zone)?, pause.signal))) {
                Ok((until, signal)) => Record::Awaited { step, until, signal },
                Err(why) => Record::Rejected { step, why },
            },
        ))
    }

    pub(super) fn spawn<T>(&self, used: &Use, call: &Call, task: &str, policy: &ToolPolicy) -> Planned<T> {
        let (step, dead) = (used.step.clone(), self.job.facts.flow.dead_children.get(used.step));
        let intent = |child, how| Record::Spawned { step: step.clone(), child, task: task.to_owned(), how };
        let spawn = match dead.filter(|(_, args)| *args == call.args) {
            Some((child, _)) => Spawn { intent: intent(child.clone(), Kinship::Resumed), child: None },
            None => {
                let child = self
                    .child(call, task, policy)
                    .map_err(|why| Stop::Record(Record::Rejected { step: step.clone(), why }))?;
                // A hook must not keep its job waiting.
                let how = if policy.detach || step.role() == Role::Hook { Kinship::Detached } else { Kinship::Awaited };
                Spawn { intent: intent(child.id.clone(), how), child: Some(child) }
            }
        };
        wait(&step, self.put_off(&spawn.intent).unwrap_or_else(|| Need::Spawn(Box::new(spawn))))
    }

    fn child(&self, call: &Call, task: &str, policy: &ToolPolicy) -> Result<Child, String> {
        let definition = self.settings.tasks.get(task).ok_or_else(|| format!("there is no task `{task}`"))?;
        if self.job.row.ancestors.len() >= MOST_DEPTH {
            return Err(format!("child jobs are nested at most {MOST_DEPTH} deep"));
        }
        let input = policy.input.as_ref().map(|input| input.render(&self.job.about().scope().with("args", &call.args)));
        let input = input
            .unwrap_or(Ok(call.args.clone()))
            .map_err(|why| format!("the tool's `input` cannot be made: {why}"))?;
        if input.as_str().len() > LARGEST_INPUT {
            return Err(format!("a job's input is at most {} MiB", LARGEST_INPUT >> 20));
        }
        definition.input_check().check(&input).map_err(|why| format!("bad arguments: {why}, for the task `{task}`"))?;
        let parent = &self.job.definition;
        let definition = definition.with_choices(parent.chosen_model.as_ref(), parent.chosen_tier);
        Ok(Child {
            id: JobId::of_child(self.now, &call.id),
            task: task.to_owned(),
            definition: Frozen::new(&definition),
            thread: None,
            input: input.to_string(),
            queue: definition.first_queue(),
            wake_at: definition.task.deadline().map(|deadline| self.now + deadline.0),
            at: self.now,
        })
    }

    /// Only the driver ends a wait for a signal, since it must first look whether one has come.
    pub(super) fn keep_waiting<T>(&self, used: &Use, call: &Call) -> Planned<T> {
        let step = used.step;
        let Some(Wait::Pause { since, until, signal }) = call.wait() else {
            return wait(step, self.await_child(call, matches!(used.purpose, Purpose::Model | Purpose::Step)));
        };
        match signal {
            _ if is_ahead(*since, self.now) => self.begin_pause(step, call),
            None if *until <= self.now => stop(Stop::Record(Record::Elapsed { step: step.clone() })),
            None => wait(step, Need::Time(*until, Some(Reason::Sleep))),
            Some(signal) => {
                let message =
                    format!("it waits for the signal `{signal}` until {}", time::show(*until, &self.settings.zone));
                wait(
                    step,
                    Need::Post(Box::new(Awaiting {
                        reason: Reason::Signal,
                        message,
                        until: Some(*until),
                        nudge: None,
                    })),
                )
            }
        }
    }

    /// A cancel is passed on to a child that does the job's work (`is_forward`), and not to one that undoes.
    pub(super) fn await_child(&self, call: &Call, is_forward: bool) -> Need {
        let nudge = match call.wait() {
            _ if is_forward && self.job.facts.cancel_asked => Some(Nudge::Cancel),
            Some(Wait::Child { is_resumed: true }) => Some(Nudge::Resume),
            _ => None,
        };
        let message = format!("it waits for its child {}", call.child.as_ref().map_or("", JobId::as_str));
        Need::Post(Box::new(Awaiting {
            reason: Reason::Child,
            message,
            until: None,
            nudge: call.child.clone().zip(nudge),
        }))
    }
}
