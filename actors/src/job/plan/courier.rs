//! A [courier](crate::job::courier)'s one call.

use super::call::{Purpose, Use};
use super::{Planned, Planner, Stop, stop};
use crate::fault::Reason;
use crate::job::need::Need;
use crate::json::Json;
use crate::retry::{Backoff, Retry};
use crate::step::StepId;
use crate::time::{DAY, Period};

impl Planner<'_> {
    pub(super) fn run_errand(&self, tool: &str) -> Planned<Json> {
        let (facts, step) = (&self.job.facts, StepId::delivery());
        let retry = Retry {
            persists_until: Some(facts.retried_at.unwrap_or(self.job.row.created_at) + DAY),
            backoff: Some(Backoff::Exponential),
            base: Some(Period::secs(1)),
            max: Some(Period::secs(300)),
            ..Retry::default()
        };
        let used = Use { retry, ..Use::new(&step, tool, Purpose::Step) };
        if facts.calls.get(&step).is_none() {
            let errand = self.job.errand().ok_or_else(|| Stop::Fail(Reason::Invalid, "its input is no hook".into()))?;
            let call_id = errand.call_id.unwrap_or_else(|| self.job.row.id.call_id(&step, facts.generation));
            return self.plan(&used, tool, errand.args, call_id, None);
        }
        match self.call(used, || Ok(Json::default())).map_err(|stopped| *stopped) {
            Ok(answer) => answer.or_else(|why| stop(Stop::Fail(Reason::Tool, format!("{tool} refused: {why}")))),
            // A courier fails instead of being held, since waiting for a person would delay the hooks behind it.
            Err(Stop::Wait(needs)) => match needs.first() {
                Some((_, Need::Person(hold))) => stop(Stop::Fail(hold.reason, hold.message.clone())),
                _ => stop(Stop::Wait(needs)),
            },
            Err(other) => stop(other),
        }
    }
}
