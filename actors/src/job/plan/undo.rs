//! The end of a job that goes no further: its finished work is undone, latest first.

use std::convert::Infallible;

use super::call::{Purpose, Use, describe};
use super::done::{Done, Piece};
use super::{Memo, Planned, Planner, Stop, stop};
use crate::definition::Occasion;
use crate::fault::Reason;
use crate::job::facts::{Call, Phase};
use crate::job::record::{Abort, Record};
use crate::json::Json;
use crate::step::StepId;
use crate::summary::State;

/// The most steps that a message lists. The journal has them all.
const MOST_NAMED: usize = 20;

pub struct Undoing {
    /// Its `pieces` are those that are still to be undone.
    done: Done,
    undone: Vec<StepId>,
    /// Optional steps that were passed over and may have run.
    doubtful: Vec<StepId>,
    /// The undos that failed, each described for the person who must do it by hand.
    left: Vec<String>,
}

impl Planner<'_> {
    pub(super) fn wind_up(&self, abort: &Abort, memo: &mut Memo) -> Planned<Infallible> {
        let facts = &self.job.facts;
        let undoing = memo.undoing.get_or_insert_with(|| {
            Box::new(Undoing { done: self.done_so_far(), undone: Vec::new(), doubtful: Vec::new(), left: Vec::new() })
        });
        while let Some(piece) = undoing.done.pieces.pop() {
            self.undo(&piece, undoing).inspect_err(|_| undoing.done.pieces.push(piece))?;
        }
        let list = |what: &str, steps: &[StepId]| {
            if steps.is_empty() { String::new() } else { format!(". {what}: {}", some_of(steps, ", ")) }
        };
        let told = abort.message.trim_end_matches('.').to_owned()
            + &list("Undone", &undoing.undone)
            + &list("In doubt, and so not undone", &undoing.doubtful);
        let (state, reason, message) = match abort.reason {
            _ if !undoing.left.is_empty() => {
                let (left, id) = (some_of(&undoing.left, "; "), &self.job.row.id);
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
            self.owe(Occasion::Dead, facts.round + 1, || {
                vec![("reason", Json::of(&reason)), ("message", Json::of(&message))]
            })?;
        }
        self.deliver_hooks()?;
        stop(Stop::Record(Record::Finished { state, reason, message: Some(message) }))
    }

    fn undo(&self, piece: &Piece, undoing: &mut Undoing) -> Planned<()> {
        let (facts, id, step) = (&self.job.facts, piece.id.clone(), &self.job.definition.task.steps()[piece.step]);
        if facts.calls.within(&id).any(|(inner, call)| call.doubt && (*inner == id || call.by_model)) {
            undoing.doubtful.push(id);
            return Ok(());
        }
        let has_effect = match facts.calls.get(&id) {
            Some(call) => Call::owns_effect(call),
            None => piece.result.is_some() && !facts.skipped.contains(&id),
        };
        // An undo that has begun is seen through, even if a later definition has none.
        let (undo, begun) = (id.undo(), facts.calls.get(&id.undo()));
        let tool = begun.map(|call| &call.tool).or(step.undo.as_ref().map(|undo| &undo.tool));
        let Some(tool) = tool.filter(|_| has_effect) else { return Ok(()) };
        let args = || {
            step.undo.as_ref().map_or(Ok(Json::default()), |undo| undo.args.render(&piece.scope(&undoing.done.scope)))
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

fn some_of(all: &[impl std::borrow::Borrow<str>], between: &str) -> String {
    let (named, more) = all.split_at(all.len().min(MOST_NAMED));
    named.join(between) + &if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) }
}
