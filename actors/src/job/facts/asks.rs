//! What is known of an agent's turns.

use std::sync::Arc;

use super::tries::Tries;
use crate::conversation::{Answer, Usage};
use crate::fault::Fault;
use crate::lane::LaneId;
use crate::money::Money;

/// One turn of an agent.
#[derive(Debug, Default)]
pub struct Ask {
    /// Not a map: a `BTreeMap` allocates for eleven entries at once, and most turns ask one model.
    tries: Vec<(LaneId, Tries)>,
    pub answered: Option<Answered>,
    /// A model has refused the request as too long, and it has not been cut since.
    pub refusal: Option<Box<(LaneId, Fault)>>,
    pub is_cut: bool,
    /// The money set aside for the request that is in flight.
    pub(super) reserved: Option<Money>,
}

impl Ask {
    pub fn tries(&self, model: &LaneId) -> Option<&Tries> {
        self.tries.iter().find(|(asked, _)| asked == model).map(|(_, tries)| tries)
    }

    pub(super) fn tries_mut(&mut self, model: &LaneId) -> &mut Tries {
        let place = self.tries.iter().position(|(asked, _)| asked == model).unwrap_or_else(|| {
            self.tries.reserve_exact(1);
            self.tries.push((model.clone(), Tries::default()));
            self.tries.len() - 1
        });
        &mut self.tries[place].1
    }

    pub(super) fn forget_tries(&mut self) {
        self.tries.clear();
    }

    pub(super) fn answered(answered: Answered) -> Self {
        Self { answered: Some(answered), ..Self::default() }
    }
}

#[derive(Debug)]
pub struct Answered {
    pub answer: Arc<Answer>,
    pub model: LaneId,
    pub usage: Usage,
    /// Its place in the journal.
    pub place: u32,
    /// The conversation before this answer is unchanged, so its signed reasoning is still valid.
    pub signed: bool,
}
