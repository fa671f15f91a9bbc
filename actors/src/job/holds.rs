//! What a journal says is waiting for a person.

use super::facts::Facts;
use super::record::{Hold, NewEffect, Record};
use crate::fault::Reason;
use crate::json::Json;
use crate::time::Timestamp;

#[derive(Clone, Debug)]
pub struct OpenHold {
    pub reason: Reason,
    /// `None` if it is about the whole job.
    pub call: Option<HeldCall>,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct HeldCall {
    pub id: String,
    pub tool: String,
    pub args: Json,
}

/// Oldest first.
pub fn open_holds<'a>(journal: impl IntoIterator<Item = &'a Record>) -> Vec<OpenHold> {
    let mut facts = Facts::default();
    journal.into_iter().for_each(|record| facts.apply(record, Timestamp::UNIX_EPOCH));
    facts.holds.iter().map(|(_, hold)| OpenHold { reason: hold.reason, call: facts.held_call(hold) }).collect()
}

impl Facts {
    pub(super) fn held_call(&self, hold: &Hold) -> Option<HeldCall> {
        if hold.reason == Reason::Diverged {
            return self.shown_call.clone().map(|NewEffect { call_id, tool, args }| HeldCall {
                id: call_id,
                tool,
                args,
            });
        }
        let call = self.calls.get(&hold.step)?;
        Some(HeldCall { id: call.id.clone(), tool: call.tool.clone(), args: call.args.clone() })
    }
}
