//! What is known of a job's requests in vendors' batches. Each is a wait in the store, by which a shipper finds it.

use super::Facts;
use crate::step::StepId;
use crate::store::{WaitChange, WaitState};
use crate::vendor::Berth;

impl Facts {
    pub fn is_line(&self, turn: &str) -> bool {
        self.lines.contains_key(turn)
    }

    pub(super) fn enter_line(&mut self, turn: &StepId, mark: Option<&String>) {
        let Some(model) = self.asking.get(turn).cloned() else { return };
        self.leave_line(turn);
        let berth = Berth { model, mark: mark.cloned() };
        self.calls.wait_changes.push(WaitChange { name: turn.to_string(), to: WaitState::Open(berth.topic()) });
        self.lines.insert(turn.clone(), berth);
    }

    pub(super) fn leave_line(&mut self, turn: &StepId) {
        if self.lines.remove(turn).is_some() {
            self.calls.wait_changes.push(WaitChange { name: turn.to_string(), to: WaitState::Closed });
        }
    }

    /// Leaves the facts as if those turns had never been asked.
    pub fn forget_lines(&mut self) {
        for turn in std::mem::take(&mut self.lines).keys() {
            self.asking.remove(turn);
            self.asks.get_mut(turn).into_iter().for_each(|ask| ask.forget_tries());
        }
    }
}
