//! A job's requests in vendors' batches.

use super::Job;
use super::need::Awaiting;
use crate::fault::Reason;
use crate::step::StepId;
use crate::vendor::Berth;

impl Job {
    pub fn line(&self, turn: &str) -> Option<&Berth> {
        self.facts.lines.get(turn)
    }

    pub fn lines_at(&self, berth: &Berth) -> Vec<StepId> {
        self.facts.lines.iter().filter(|(_, own)| *own == berth).map(|(turn, _)| turn.clone()).collect()
    }

    /// Makes the plan ask for the batched requests again, so a shipper can rebuild them and they need not be stored.
    /// Such a job must never be written.
    pub fn with_lines_unasked(mut self) -> Self {
        self.facts.forget_lines();
        self
    }
}

impl Berth {
    pub(super) fn awaiting(&self) -> Awaiting {
        let Self { model, mark } = self;
        let message = match mark {
            None => format!("its request waits for the next batch of {model}"),
            Some(mark) => format!("its request is in the batch {mark} of {model}; see `rienda status`"),
        };
        Awaiting { reason: Reason::VendorBatch, message, until: None, nudge: None }
    }
}
