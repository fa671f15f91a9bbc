//! A workflow's steps in order.

use super::agent::{Dialogue, Run};
use super::call::{Purpose, Use};
use super::{Memo, Planned, Planner, Stop, stop};
use crate::definition::{Agent, Step, Workflow};
use crate::fault::Reason;
use crate::job::need::Need;
use crate::job::record::Record;
use crate::json::Json;
use crate::step::StepId;
use crate::template::{JsonTemplate, Scope};

/// Steps that are over, in order. One that was skipped has no result, and templates read it as null.
#[derive(Default)]
pub struct Results(Vec<(StepId, Option<Json>)>);

impl Results {
    pub fn has_result(&self, step: &str) -> bool {
        self.0.iter().any(|(over, result)| **over == *step && result.is_some())
    }
}

impl Planner<'_> {
    /// Returns the result of the last step that was not skipped.
    pub(super) fn workflow(&self, workflow: &Workflow, memo: &mut Memo) -> Planned<Json> {
        while let Some(step) = workflow.steps.get(memo.results.0.len()) {
            let id = StepId::from(&*step.name);
            let result = match self.job.facts.skipped.contains(&id) {
                true => None,
                false => Some(self.step(&id, step, memo).map_err(|stopped| self.at_step(&id, step, *stopped))?),
            };
            memo.results.0.push((id, result));
            memo.dialogue = Dialogue::default();
        }
        Ok(memo.results.0.iter().rev().find_map(|(_, result)| result.clone()).unwrap_or_default())
    }

    fn step(&self, id: &StepId, step: &Step, memo: &mut Memo) -> Planned<Json> {
        let render = |template: &JsonTemplate| template.render(&self.scope_after(&memo.results));
        if let Some(agent) = self.agent_of(step) {
            let input = || step.input.as_ref().map_or(Ok(self.job.input.clone()), render);
            return self.agent(&Run { step: id, agent, retry: step.retry, input: &input }, &mut memo.dialogue);
        }
        let tool = step.tool.as_deref().unwrap_or_default();
        let used = Use { retry: step.retry, ..Use::new(id, tool, Purpose::Step) };
        let answer = self.call(used, || render(&step.args.clone().unwrap_or_default()))?;
        answer.or_else(|why| stop(Stop::Fail(Reason::Tool, format!("{tool} refused: {why}"))))
    }

    /// What it means for the workflow that a step stopped so.
    fn at_step(&self, id: &StepId, step: &Step, stopped: Stop) -> Stop {
        let skip = |in_doubt, why| Stop::Record(Record::Skipped { step: id.clone(), in_doubt, why });
        match stopped {
            Stop::Fail(_, why) if step.optional => skip(false, why),
            Stop::Fail(reason, why) => Stop::Fail(reason, format!("step {id}: {why}")),
            Stop::Wait(mut needs) if step.optional => {
                let is_doubt = |need: &Need| matches!(need, Need::Person(hold) if hold.reason == Reason::InDoubt);
                let doubts: Vec<_> = needs.extract_if(.., |(_, need)| is_doubt(need)).collect();
                match doubts.into_iter().next() {
                    Some((_, Need::Person(hold))) => self.once_settled(needs, skip(true, hold.message)),
                    _ => Stop::Wait(needs),
                }
            }
            other => other,
        }
    }

    fn agent_of(&self, step: &Step) -> Option<&Agent> {
        self.job.definition.agents.get(step.agent.as_ref()?)
    }

    pub(super) fn scope_after(&self, results: &Results) -> Scope {
        let steps = results.0.iter().map(|(step, result)| (&**step, result.clone().unwrap_or_default()));
        self.scope(&self.job.input).with_table("steps", steps)
    }

    /// Of every step that has a result, even one that a person gave it after it was passed over.
    pub(super) fn results_so_far(&self) -> Results {
        let facts = &self.job.facts;
        let over = self.job.definition.task.steps().iter().filter_map(|step| {
            let id = StepId::from(&*step.name);
            let result = match self.agent_of(step) {
                Some(agent) => self.agent_output(&id, agent),
                None => facts.calls.get(&id).and_then(|call| call.result().cloned()),
            };
            (result.is_some() || facts.skipped.contains(&id)).then_some((id, result))
        });
        Results(over.collect())
    }
}
