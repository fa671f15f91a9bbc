//! The end of a job that goes no further: its steps are undone, latest first.

use std::convert::Infallible;

use super::call::{Purpose, Use, describe};
use super::workflow::Results;
use super::{Memo, Planned, Planner, Stop, stop};
use crate::definition::Step;
use crate::fault::Reason;
use crate::job::facts::{Call, Phase};
use crate::job::record::{Abort, Record};
use crate::json::Json;
use crate::step::StepId;
use crate::summary::State;

#[derive(Default)]
pub struct Undoing {
    results: Results,
    /// How many steps have been seen to, from the last.
    seen: usize,
    undone: Vec<StepId>,
    /// Optional steps that were passed over and may have run.
    doubtful: Vec<StepId>,
    /// What a person must see to.
    left: Vec<String>,
}

impl Planner<'_> {
    pub(super) fn wind_up(&self, abort: &Abort, memo: &mut Memo) -> Planned<Infallible> {
        let (facts, task) = (&self.job.facts, &self.job.definition.task);
        let undoing =
            memo.undoing.get_or_insert_with(|| Undoing { results: self.results_so_far(), ..Undoing::default() });
        while let Some(step) = task.steps().iter().nth_back(undoing.seen) {
            self.undo(step, undoing)?;
            undoing.seen += 1;
        }
        let list = |what: &str, steps: &[StepId]| {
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
            _ if facts.rewinding => return stop(Stop::Record(Record::Rewound { undone: undoing.undone.clone() })),
            Some(reason) => (State::Dead, Some(reason), told),
            None => (State::Cancelled, None, told),
        };
        if let Some(reason) = reason {
            self.hook(&StepId::on_dead(facts.round + 1), task.on_dead(), reason, &message)?;
        }
        stop(Stop::Record(Record::Finished { state, reason, message: Some(message) }))
    }

    fn undo(&self, step: &Step, undoing: &mut Undoing) -> Planned<()> {
        let (facts, id) = (&self.job.facts, StepId::from(&*step.name));
        if facts.calls.within(&id).any(|(inner, call)| call.doubt && (*inner == id || call.by_model)) {
            undoing.doubtful.push(id);
            return Ok(());
        }
        let has_effect = match facts.calls.get(&id) {
            Some(call) => Call::owns_effect(call),
            None => undoing.results.has_result(&id) && !facts.skipped.contains(&id),
        };
        // An undo that has begun is seen through, even if a later definition has none.
        let (undo, begun) = (id.undo(), facts.calls.get(&id.undo()));
        let tool = begun.map(|call| &call.tool).or(step.undo.as_ref().map(|undo| &undo.tool));
        let Some(tool) = tool.filter(|_| has_effect) else { return Ok(()) };
        let args = || {
            step.undo.as_ref().map_or(Ok(Json::default()), |undo| undo.args.render(&self.scope_after(&undoing.results)))
        };
        match self.call(Use { retry: step.retry, ..Use::new(&undo, tool, Purpose::Aside) }, args).map_err(|it| *it) {
            Ok(Ok(_)) => undoing.undone.push(id),
            Ok(Err(why)) | Err(Stop::Fail(_, why)) => {
                let call = begun.filter(|call| call.phase != Phase::Ready).map_or(tool.clone(), describe);
                undoing.left.push(format!("step {id} needs {call} ({why})"));
            }
            Err(other) => return stop(other),
        }
        Ok(())
    }
}
