//! What is known of a job's hooks.

use super::{Facts, Phase};
use crate::id::JobId;
use crate::step::{Occasion, StepId};
use crate::summary::OpenHook;

#[derive(Debug, Default)]
pub struct Hooks {
    /// The hooks that are planned and that the job is still trying, in order.
    pub due: Vec<StepId>,
    /// The hooks that the job stopped trying without delivering them.
    pub open: Vec<OpenHook>,
    /// An `on_done` hook is planned, so the job can no longer end as anything but done.
    pub is_concluding: bool,
}

impl Hooks {
    pub(super) fn plan(&mut self, step: &StepId) {
        let Some((occasion, _)) = step.as_hook() else { return };
        self.is_concluding |= occasion == Occasion::Done;
        if !self.due.contains(step) {
            self.due.push(step.clone());
        }
    }

    pub(super) fn close(&mut self, step: &StepId) {
        self.due.retain(|due| due != step);
        self.open.retain(|open| open.step != *step);
    }

    pub fn left_open(&self, step: &StepId) -> Option<&OpenHook> {
        self.open.iter().find(|open| open.step == *step)
    }
}

impl Facts {
    pub(super) fn leave_hook(&mut self, step: &StepId, courier: Option<&JobId>, error: Option<&String>) {
        if courier.is_some() {
            // A refusal stays on record, since the courier must not use its call id again.
            let pass_on =
                |phase| if let Phase::Refused(_) = phase { phase } else { Phase::Failed("it was passed on".into()) };
            self.calls.change(step, |call| {
                let phase = pass_on(std::mem::take(&mut call.phase));
                call.settle(phase);
            });
        }
        self.hooks.plan(step);
        self.hooks.close(step);
        let call_id = self.calls.get(step).map(|call| call.id.clone());
        self.hooks.open.push(OpenHook {
            step: step.clone(),
            call_id,
            courier: courier.cloned(),
            error: error.cloned(),
        });
    }
}
