//! A call that may or may not have run. The tool's `check` is asked, or else a person.

use serde::Deserialize;

use super::call::{Purpose, Use, describe};
use super::{Planned, Planner, Stop, hold, stop, wait};
use crate::clock::is_ahead;
use crate::fault::Reason;
use crate::job::facts::Call;
use crate::job::need::Need;
use crate::job::record::{Record, Verdict};
use crate::json::Json;
use crate::program;
use crate::settings::ToolPolicy;
use crate::step::StepId;

impl Planner<'_> {
    pub(super) fn settle_doubt<T>(&self, used: &Use, call: &Call, policy: &ToolPolicy) -> Planned<T> {
        let mut why = call.tries.last_fault.as_ref().map_or("it was cut off in flight".into(), ToString::to_string);
        if let Some(check) = &policy.check {
            match self.ask_check(used.step, call, check, policy).map_err(|stopped| *stopped) {
                Ok(Verdict::NotRun) if call.may_yet_run => {
                    why = "its check says that it has not, but its host fell silent and may still send it; make sure \
                           that host has stopped"
                        .into()
                }
                Ok(Verdict::NotRun) if call.doubted_at.is_some_and(|at| is_ahead(at, self.now)) => {
                    why = "its check says that it has not, but the clock was set back since, so it may have been asked \
                           while the call was still on its way"
                        .into()
                }
                Ok(verdict) => {
                    let is_spent = used.retry.over(policy.retry).is_spent(call.tries.spent, self.now);
                    let verdict = if verdict == Verdict::NotRun && is_spent { Verdict::Fail } else { verdict };
                    return stop(Stop::Record(Record::Resolved { step: used.step.clone(), verdict, by_check: true }));
                }
                Err(Stop::Fail(_, message)) => why = format!("{why}; and its check: {message}"),
                Err(other) => return stop(other),
            }
        }
        let (call_id, id) = (&call.id, &self.job.row.id);
        let message = match program::is_start(&call.tool) {
            true => format!(
                "the program did not finish ({why}), and may have had effects of its own. Run `rienda resolve {id}` \
                 with --not-run to start it again with replay, or with --ran or --fail"
            ),
            false => format!(
                "{} may or may not have run ({why}). Look for call id {call_id} at the other end, then run \
                 `rienda resolve {id} --call {call_id}` with --ran, --not-run or --fail",
                describe(call)
            ),
        };
        hold(used.step, Reason::InDoubt, message)
    }

    fn ask_check(&self, step: &StepId, call: &Call, check: &str, policy: &ToolPolicy) -> Planned<Verdict> {
        #[derive(Deserialize)]
        struct Finding {
            ran: bool,
            #[serde(default)]
            result: Json,
        }
        // Asked any sooner, it might say no while the call is still on its way to having its effect.
        // The intent's time is not enough to go by, since its commit may have taken long.
        let began = call.tries.last_sent.filter(|at| !is_ahead(*at, self.now)).or(call.doubted_at);
        let after = |at: Option<_>, wait| at.filter(|at| !is_ahead(*at, self.now)).map(|at| at + wait);
        let settled_at = after(began, policy.timeout * 2).max(after(call.doubted_at, policy.timeout));
        if let Some(until) = settled_at.filter(|until| *until > self.now) {
            return wait(step, Need::Time(until, Some(Reason::InDoubt)));
        }
        let args = || Ok(Json::object([("call_id", Json::of(&call.id)), ("args", call.args.clone())]));
        let answer = self.call(Use::new(&step.check(call.tries.sent), check, Purpose::Check), args)?;
        let finding = answer.and_then(|answer| {
            answer.parse::<Finding>().map_err(|_| r#"the answer is not {"ran": true or false}"#.to_owned())
        });
        match finding {
            Ok(Finding { ran: true, result }) => Ok(Verdict::Ran(result)),
            Ok(Finding { ran: false, .. }) => Ok(Verdict::NotRun),
            Err(why) => stop(Stop::Fail(Reason::Tool, format!("{check} failed: {why}"))),
        }
    }
}
