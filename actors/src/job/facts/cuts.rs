//! What each agent's requests leave out.

use super::Facts;
use crate::cut::Cut;
use crate::step::StepId;

impl Facts {
    pub(super) fn cut(&mut self, turn: &StepId, left_out: &Cut) {
        let (agent, ask) =
            (StepId::from(turn.parent().unwrap_or_default()), self.asks.entry(turn.clone()).or_default());
        (ask.refusal, ask.is_cut) = (None, true);
        self.spoil(&agent, left_out);
        self.revisions.insert(agent.clone(), self.records);
        self.cuts.entry(agent).or_default().add(left_out);
    }

    /// Lets every agent send all again, since a retry may be on a larger model.
    pub(super) fn forget_cuts(&mut self) {
        for (agent, cut) in std::mem::take(&mut self.cuts) {
            self.spoil(&agent, &cut);
        }
    }

    fn spoil(&mut self, agent: &StepId, cut: &Cut) {
        cut.first_spoiled().into_iter().for_each(|first| self.void_signatures_from(agent, first));
    }

    pub(super) fn void_signatures_from(&mut self, agent: &StepId, mut turn: u32) {
        while let Some(answered) = self.asks.get_mut(&agent.turn(turn)).and_then(|ask| ask.answered.as_mut()) {
            answered.signed = false;
            turn += 1;
        }
    }
}
