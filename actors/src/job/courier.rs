//! A hook that is still owed, as a job of its own. So it delays nothing, and is listed, retried, resolved and
//! cancelled like any other.
//!
//! The couriers of one thread share a thread of their own, which keeps their order.

use serde::{Deserialize, Serialize};

use super::Job;
use super::facts::Phase;
use crate::definition::{Definition, Task, ToolUse};
use crate::id::JobId;
use crate::json::{self, Json};
use crate::step::StepId;
use crate::store::{Child, Filter, Frozen, Row};
use crate::time::Timestamp;
use crate::world::JobFacts;

/// Ends the task and thread names of couriers. No name in a config has a dot, so nothing clashes.
const SUFFIX: &str = ".hook";

/// A courier's input. This is a stored format.
#[derive(Serialize, Deserialize)]
pub struct Errand {
    pub args: Json,
    /// The id of the earlier sends. `None` after a refusal, since the receiver might replay that for the same id.
    pub call_id: Option<String>,
    /// The tool's templates read the job that owes the hook.
    pub job: JobFacts,
}

pub fn is_courier(task: &str) -> bool {
    task.ends_with(SUFFIX)
}

fn thread_of_couriers(row: &Row) -> String {
    format!("{}{SUFFIX}", row.thread.as_deref().unwrap_or(row.id.as_str()))
}

impl Job {
    pub(super) fn errand(&self) -> Option<Errand> {
        matches!(self.definition.task, Task::Courier(_)).then(|| self.input.parse().ok())?
    }

    /// The hook at this step, as the job's definition has it.
    pub(super) fn hook_at(&self, step: &StepId) -> Option<&ToolUse> {
        if let Task::Courier(hook) = &self.definition.task {
            return Some(hook);
        }
        step.as_hook().and_then(|(occasion, index)| self.definition.task.hooks_on(occasion).get(index))
    }

    pub(super) fn courier(&self, step: &StepId, id: &JobId, at: Timestamp) -> Option<Child> {
        let call = self.facts.calls.get(step)?;
        let written = self.hook_at(step).map(|hook| hook.args.clone()).unwrap_or_default();
        let definition = Definition {
            task: Task::Courier(Box::new(ToolUse { tool: call.tool.clone(), args: written, each: None })),
            tools: self
                .definition
                .tools
                .get(&call.tool)
                .map(|spec| (call.tool.clone(), spec.clone()))
                .into_iter()
                .collect(),
            agents: Default::default(),
            unlisted: Default::default(),
            chosen_model: None,
            chosen_tier: None,
        };
        let call_id = (!matches!(call.phase, Phase::Refused(_))).then(|| call.id.clone());
        Some(Child {
            id: id.clone(),
            task: format!("{}{SUFFIX}", self.row.task),
            definition: Frozen::new(&definition),
            thread: Some(thread_of_couriers(&self.row)),
            input: json::encode(&Errand { args: call.args.clone(), call_id, job: self.about() }),
            queue: definition.first_queue(),
            wake_at: None,
            at,
        })
    }

    /// Whether the job's hooks must queue behind unfinished couriers. `None` until the store has been asked.
    pub(super) fn has_hook_backlog(&self) -> Option<bool> {
        let has_own = self.facts.hooks.open.iter().any(|hook| hook.courier.is_some());
        if has_own { Some(true) } else { self.hook_backlog.or(self.row.thread.is_none().then_some(false)) }
    }

    /// Finds the unfinished couriers of the job's thread.
    pub fn hook_backlog_filter(&self) -> Filter {
        Filter { thread: Some(thread_of_couriers(&self.row)), is_unfinished: true, ..Filter::default() }
    }
}
