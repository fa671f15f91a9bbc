//! Telling whoever asked that their job is held or dead.

use super::call::{Purpose, Use};
use super::{Planned, Planner, Stop, stop};
use crate::definition::ToolUse;
use crate::fault::Reason;
use crate::job::need::{Need, Needs};
use crate::job::record::Record;
use crate::json::Json;
use crate::step::{Role, StepId};

impl Planner<'_> {
    /// Records each new hold among the needs, and returns what the hooks for them need.
    pub(super) fn announce_holds(&self, needs: &Needs) -> Result<Needs, Box<Record>> {
        let (facts, mut hooks) = (&self.job.facts, Needs::new());
        // Whoever asked for a restored job may long have had their answer.
        let hook = self.job.definition.task.on_held().filter(|_| !facts.restored);
        for (_, need) in needs {
            let Need::Person(hold) = need else { continue };
            let known = facts.holds.iter().find(|(_, open)| (&open.step, open.reason) == (&hold.step, hold.reason));
            let (number, _) = known.ok_or_else(|| Record::Held(hold.clone()))?;
            match self.hook(&StepId::on_held(*number), hook, hold.reason, &hold.message).map_err(|stopped| *stopped) {
                Err(Stop::Record(record)) => return Err(record.into()),
                Err(Stop::Wait(more)) => hooks.extend(more),
                _ => {}
            }
        }
        Ok(hooks)
    }

    /// A hook that fails, or stays in doubt, changes nothing for the job.
    pub(super) fn hook(&self, step: &StepId, hook: Option<&ToolUse>, reason: Reason, message: &str) -> Planned<()> {
        let Some(hook) = hook else { return Ok(()) };
        let args = || {
            let job = self
                .job
                .about()
                .fields()
                .into_iter()
                .chain([("reason", Json::of(&reason)), ("message", Json::of(message))]);
            hook.args.render(&self.scope_after(&self.results_so_far()).with_table("job", job))
        };
        match self.call(Use::new(step, &hook.tool, Purpose::Aside), args).map_err(|stopped| *stopped) {
            Err(Stop::Wait(needs)) if needs.iter().any(|(_, need)| matches!(need, Need::Person(_))) => Ok(()),
            Err(stopped @ (Stop::Wait(_) | Stop::Record(_))) => stop(stopped),
            _ => Ok(()),
        }
    }

    /// What follows a hold must not overtake the word that there is one.
    pub(super) fn let_hooks_finish(&self) -> Planned<()> {
        let facts = &self.job.facts;
        if !facts.holds.is_empty() || facts.in_flight().any(|step| step.role() != Role::Hook) {
            return Ok(());
        }
        let hooks: Needs = facts.in_flight().map(|step| (step.clone(), Need::Outcome)).collect();
        if hooks.is_empty() { Ok(()) } else { stop(Stop::Wait(hooks)) }
    }
}
