//! A workflow's steps in order, and their undos in reverse.

use serde_json::{Map, Value};

use super::call::{Purpose, Use, describe};
use super::{Planned, Planner, Stop, stop};
use crate::definition::{Step, Workflow};
use crate::fault::Reason;
use crate::job::facts::{Call, Phase, undo_step};
use crate::job::record::Record;
use crate::template::{JsonTemplate, Scope};

#[derive(Default)]
pub struct Undoing {
    pub undone: Vec<String>,
    /// Optional steps that were passed over and may have run.
    pub doubtful: Vec<String>,
    /// What a person must see to.
    pub left: Vec<String>,
}

impl Planner<'_> {
    /// Returns the result of the last step that was not skipped.
    pub(super) fn workflow(&self, workflow: &Workflow) -> Planned<Value> {
        let (mut results, mut last) = (Map::new(), Value::Null);
        for step in &workflow.steps {
            if self.job.facts.skipped.contains(&step.name) {
                results.insert(step.name.clone(), Value::Null);
                continue;
            }
            last = self.step(step, &results).map_err(|stopped| {
                let skip = |in_doubt, why| Stop::Record(Record::Skipped { step: step.name.clone(), in_doubt, why });
                match *stopped {
                    Stop::Fail(_, why) if step.optional => skip(false, why),
                    Stop::Hold(hold) if step.optional && hold.reason == Reason::InDoubt => skip(true, hold.message),
                    Stop::Fail(reason, why) => Stop::Fail(reason, format!("step {}: {why}", step.name)),
                    other => other,
                }
            })?;
            results.insert(step.name.clone(), last.clone());
        }
        Ok(last)
    }

    fn step(&self, step: &Step, earlier: &Map<String, Value>) -> Planned<Value> {
        let render = |template: &JsonTemplate| self.render(template, earlier.clone().into());
        if let Some(agent) = step.agent.as_ref().and_then(|agent| self.job.definition.agents.get(agent)) {
            let input = step.input.as_ref().map(render).transpose();
            let input = input.map_err(|why| Stop::Fail(Reason::Invalid, format!("its input cannot be made: {why}")))?;
            return self.agent(&step.name, agent, input.as_ref().unwrap_or(&self.job.input), step.retry);
        }
        let tool = step.tool.as_deref().unwrap_or_default();
        let used = Use { retry: step.retry, ..Use::new(&step.name, tool, Purpose::Step) };
        match self.call(used, || render(&step.args.clone().unwrap_or_default()))? {
            Ok(result) => Ok((*result).clone()),
            Err(why) => stop(Stop::Fail(Reason::Tool, format!("{tool} refused: {why}"))),
        }
    }

    fn render(&self, template: &JsonTemplate, results: Value) -> Result<Value, String> {
        let mut names = self.names(&self.job.input);
        names["steps"] = results;
        template.render(&Scope::new(&names))
    }

    /// The result of each step that has one, by name. A skipped step has null.
    pub(super) fn results(&self, steps: &[Step]) -> Value {
        let mut results = Map::new();
        for step in steps {
            let skipped = self.job.facts.skipped.contains(&step.name).then_some(Value::Null);
            if let Some(result) = self.step(step, &results).ok().or(skipped) {
                results.insert(step.name.clone(), result);
            }
        }
        results.into()
    }

    pub(super) fn undo_all(&self) -> Planned<Undoing> {
        let (steps, facts) = (self.job.definition.task.steps(), &self.job.facts);
        let results = self.results(steps);
        let mut undoing = Undoing::default();
        for step in steps.iter().rev() {
            let has_effect = match facts.calls.get(&step.name) {
                Some(call) => Call::owns_effect(call),
                None => results.get(&step.name).is_some() && !facts.skipped.contains(&step.name),
            };
            undoing.doubtful.extend(facts.calls.get(&step.name).filter(|call| call.doubt).map(|_| step.name.clone()));
            let name = undo_step(&step.name);
            // An undo that has begun is seen through, even if a later definition has none.
            let begun = facts.calls.get(&name);
            let Some(tool) = begun.map(|call| &call.tool).or(step.undo.as_ref().map(|undo| &undo.tool)) else {
                continue;
            };
            if !has_effect {
                continue;
            }
            let args = || step.undo.as_ref().map_or(Ok(Value::Null), |undo| self.render(&undo.args, results.clone()));
            let why = match self
                .call(Use { retry: step.retry, ..Use::new(&name, tool, Purpose::Aside) }, args)
                .map_err(|it| *it)
            {
                Ok(Ok(_)) => {
                    undoing.undone.push(step.name.clone());
                    continue;
                }
                Ok(Err(why)) | Err(Stop::Fail(_, why)) => why,
                Err(other) => return stop(other),
            };
            let call = begun.filter(|call| call.phase != Phase::Ready).map_or(tool.clone(), describe);
            undoing.left.push(format!("step {} needs {call} ({why})", step.name));
        }
        Ok(undoing)
    }
}
