//! A program: first whatever its last start left open, then the start itself, and the calls that it asks for.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::json;

use super::call::{Purpose, Use, describe};
use super::{Planned, Planner, Stop, hold, stop, wait};
use crate::fault::Reason;
use crate::job::facts::{Call, Phase};
use crate::job::need::{Need, Needs};
use crate::job::record::{NewEffect, Record};
use crate::job::replay::{ProgramCall, Replay};
use crate::json::{self, Json};
use crate::pause;
use crate::program::{self, CallResult};
use crate::settings::Effect;
use crate::step::StepId;

/// How long a new effect waits for the recorded ones, which a parallel part of the program may be
/// about to repeat.
const CATCH_UP: Duration = Duration::from_secs(3);

/// A program that sleeps for less than this is left running.
const NAP: Duration = Duration::from_secs(10);
/// How long an idle program stays up for a model's answer. Stopping it sooner would pay for that answer twice.
const LAST_ANSWER: Duration = Duration::from_secs(120);

impl Planner<'_> {
    pub(super) fn program(&self) -> Planned<Json> {
        let (facts, run) = (&self.job.facts, StepId::run());
        let start = facts.calls.get(&run);
        if start.is_some_and(Call::is_in_flight) {
            let Err(stopped) = self.serve(&run, &self.job.replay);
            return Err(stopped);
        }
        let has_ended = start.is_some_and(|start| start.result().is_some());
        let awaits_approval = |call: &Call| {
            let needs_it = self.settings.tool(&call.tool).is_some_and(|policy| policy.approval);
            needs_it && !call.approved && call.phase == Phase::Ready && !has_ended
        };
        let is_in_the_way = |call: &Call| match call.wait() {
            Some(_) => facts.flow.is_suspended,
            None => call.is_unsettled() || awaits_approval(call),
        };
        let left_open = facts.calls.of_program().filter(|(_, call)| is_in_the_way(call));
        // The program gets these calls' results when it repeats them.
        self.together(left_open.map(|(step, call)| self.program_call(step, &call.tool, &call.args)))?;

        // Nothing of a program is undone, so there is no need to know how far it got.
        self.check_not_cancelled()?;
        if let Some(message) = &facts.diverged {
            return hold(&run, Reason::Diverged, message.clone());
        }
        self.check_affordable(&run)?;
        let tool = program::tool_name(&self.job.row.task);
        match self.call(Use::new(&run, &tool, Purpose::Step), || Ok(json!({}).into())).map_err(|stopped| *stopped) {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(why)) => stop(Stop::Fail(Reason::Invalid, format!("the program refused its input: {why}"))),
            Err(Stop::Fail(_, why)) => stop(Stop::Fail(Reason::Crash, why)),
            Err(other) => stop(other),
        }
    }

    /// Plans a running program's calls. The program is stopped once it needs a person or only waits, so that the wait
    /// costs nothing.
    fn serve(&self, run: &StepId, replay: &Replay) -> Planned<Infallible> {
        let stop_it = || stop(Stop::Record(Record::Interrupted { step: run.clone() }));
        if self.job.facts.cancel_asked || self.job.facts.diverged.is_some() {
            return stop_it();
        }
        let mut needs: Needs = vec![(run.clone(), Need::Outcome)];
        for (step, asked) in &replay.unanswered {
            match self.answer(step, asked, replay).map_err(|stopped| *stopped) {
                Ok(result) => needs.push((step.clone(), Need::Reply(result))),
                Err(Stop::Record(record)) => return stop(Stop::Record(record)),
                Err(Stop::Wait(more)) if !more.iter().any(|(_, need)| matches!(need, Need::Person(_))) => {
                    needs.extend(more)
                }
                Err(_) => return stop_it(),
            }
        }
        if self.is_idle(&needs[1..]) {
            let quiet_until = replay.last_request + if replay.unanswered_requests > 0 { LAST_ANSWER } else { CATCH_UP };
            if self.now >= quiet_until {
                return stop(Stop::Record(Record::Suspended));
            }
            needs.push((run.pause(), Need::Time(quiet_until, None)));
        }
        stop(Stop::Wait(needs))
    }

    /// Whether a program's calls are all long waits, and it may be started again when one is over.
    fn is_idle(&self, needs: &[(StepId, Need)]) -> bool {
        let is_long = |(_, need): &(StepId, Need)| match need {
            Need::Time(until, Some(Reason::Sleep)) => *until > self.now + NAP,
            other => matches!(other, Need::Post(_)),
        };
        let may_restart = self.job.effect_of(&program::tool_name(&self.job.row.task), self.settings) != Effect::Once;
        may_restart && !needs.is_empty() && needs.iter().all(is_long)
    }

    fn answer(&self, step: &StepId, asked: &ProgramCall, replay: &Replay) -> Planned<CallResult> {
        if ![program::ONCE, pause::TOOL].contains(&&*asked.tool)
            && let Err(why) = self.job.definition.check_program_call(&asked.tool)
        {
            return Ok(Err(why));
        }
        self.check_not_diverging(step, asked, replay)?;
        self.program_call(step, &asked.tool, &asked.args)
    }

    /// To a program, a call that failed is one that was refused.
    fn program_call(&self, step: &StepId, tool: &str, args: &Json) -> Planned<CallResult> {
        match self.call(Use::new(step, tool, Purpose::Model), || Ok(args.clone())).map_err(|stopped| *stopped) {
            Err(Stop::Fail(_, why)) => Ok(Err(why)),
            other => other.map_err(Box::new),
        }
    }

    /// A new effect must not come while recorded ones have not come up again, unless a person has allowed it.
    fn check_not_diverging(&self, step: &StepId, asked: &ProgramCall, replay: &Replay) -> Planned<()> {
        let (facts, id) = (&self.job.facts, &self.job.row.id);
        let Some(left_out) = replay.unrepeated.first().and_then(|step| facts.calls.get(step)) else { return Ok(()) };
        let call_id = id.call_id(step, facts.generation);
        if self.job.effect_of(&asked.tool, self.settings) == Effect::None
            || facts.calls.get(step).is_some_and(|call| call.doubt || call.phase != Phase::Ready)
            || facts.shown_call.as_ref().is_some_and(|shown| shown.call_id == call_id)
        {
            return Ok(());
        }
        if self.now < replay.last_request + CATCH_UP {
            return wait(step, Need::Time(replay.last_request + CATCH_UP, None));
        }
        let message = format!(
            "the program asked for {} {} without first repeating {}, which it had done before. Run \
             `rienda release {id} --call {call_id}` to let it have that one effect too, or `rienda cancel {id}`",
            asked.tool,
            json::clip(asked.args.as_str(), 300),
            describe(left_out),
        );
        let asked = Some(NewEffect { call_id, tool: asked.tool.clone(), args: asked.args.clone() });
        stop(Stop::Record(Record::Diverged { message, missing: replay.unrepeated.iter().cloned().collect(), asked }))
    }
}
