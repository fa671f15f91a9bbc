//! What is known of an agent's turns.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::tries::Tries;
use crate::conversation::{Answer, Usage};
use crate::lane::LaneId;

/// One turn of an agent.
#[derive(Debug, Default)]
pub struct Ask {
    /// Boxed, since a map takes room for eleven at once, and most turns have one.
    pub(super) tries: BTreeMap<LaneId, Box<Tries>>,
    pub answered: Option<Answered>,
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
