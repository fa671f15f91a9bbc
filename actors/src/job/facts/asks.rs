//! What is known of an agent's turns.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::tries::Tries;
use crate::conversation::{Answer, Usage};
use crate::fault::Fault;
use crate::lane::LaneId;

/// One turn of an agent.
#[derive(Debug, Default)]
pub struct Ask {
    /// Boxed, since a map takes room for eleven at once, and most turns have one.
    pub(super) tries: BTreeMap<LaneId, Box<Tries>>,
    pub answered: Option<Answered>,
    /// A model has found it too long, and it has not been cut since.
    pub refusal: Option<Box<(LaneId, Fault)>>,
    pub is_cut: bool,
}

impl Ask {
    pub fn tries(&self, model: &LaneId) -> Option<&Tries> {
        self.tries.get(model).map(Box::as_ref)
    }
}

#[derive(Debug)]
pub struct Answered {
    pub answer: Arc<Answer>,
    pub model: LaneId,
    pub usage: Usage,
    /// The prefix that its reasoning is bound to still stands.
    pub signed: bool,
}
