//! A program: first whatever its last start left open, then the start itself.

use serde_json::{Value, json};

use super::call::{Purpose, Use};
use super::{Planned, Planner, Stop, stop};
use crate::fault::Reason;
use crate::job::facts::{Phase, RUN};
use crate::job::record::{Hold, Record};
use crate::job::{Next, Wish};
use crate::program::{self, CallResult};

/// What comes next for one call of a running program.
pub enum Served {
    Answer(CallResult),
    Next(Next),
    /// It needs a person. The program is stopped, so that the wait costs nothing.
    Hold,
}

impl Planner<'_> {
    pub(super) fn program(&self) -> Planned<Value> {
        let facts = &self.job.facts;
        let has_ended = facts.calls.get(RUN).is_some_and(|run| matches!(run.phase, Phase::Done { .. }));
        for (step, call) in facts.program_calls() {
            let is_open = call.phase == Phase::Ready && !has_ended;
            let waits_for_approval =
                is_open && !call.approved && self.settings.tool(&call.tool).is_some_and(|it| it.approval);
            if call.doubt || waits_for_approval {
                match self.call(Use::new(step, &call.tool, Purpose::Model), || Ok(Value::Null)) {
                    Err(stopped) if !matches!(*stopped, Stop::Fail(..)) => return Err(stopped),
                    // The program is told when it asks again.
                    _ => {}
                }
            }
        }
        // Nothing of a program is undone, so there is no need to know how far it got.
        self.check_not_cancelled()?;
        if let Some(message) = &facts.diverged {
            return stop(Stop::Hold(Hold { step: RUN.into(), reason: Reason::Diverged, message: message.clone() }));
        }
        let tool = program::tool_name(&self.job.row.task);
        match self.call(Use::new(RUN, &tool, Purpose::Step), || Ok(json!({}))).map_err(|stopped| *stopped) {
            Ok(Ok(output)) => Ok((*output).clone()),
            Ok(Err(why)) => stop(Stop::Fail(Reason::Invalid, format!("the program refused its input: {why}"))),
            Err(Stop::Fail(_, why)) => stop(Stop::Fail(Reason::Crash, why)),
            Err(other) => stop(other),
        }
    }

    /// `Err` is a decision, after which this is asked again.
    pub fn serve(&self, wish: &Wish) -> Result<Served, Box<Record>> {
        let Wish { step, tool, args } = wish;
        if tool != program::ONCE && !self.job.definition.program_may_call(tool) {
            return Ok(Served::Answer(Err(format!("`{tool}` is not among this program's `tools`"))));
        }
        Ok(match self.call(Use::new(step, tool, Purpose::Model), || Ok(args.clone())).map_err(|stopped| *stopped) {
            Ok(answer) => Served::Answer(answer),
            Err(Stop::Record(record)) => return Err(Box::new(record)),
            Err(Stop::Next(next)) => Served::Next(next),
            Err(Stop::Fail(_, why)) => Served::Answer(Err(why)),
            Err(Stop::Hold(_) | Stop::Abort(_) | Stop::Done(_)) => Served::Hold,
        })
    }
}
