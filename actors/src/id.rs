//! The ids of hosts, of jobs and of their tool calls.

use std::sync::Arc;

use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

/// Names one run of a daemon. An older run's sorts first.
pub type HostId = String;

/// Twenty characters: the millisecond, which keeps an index of ids compact, then 55 random bits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(Arc<str>);

impl JobId {
    pub fn new(now: Timestamp, rng: &mut impl Rng) -> Self {
        Self::of(now, rng.next_u64())
    }

    /// The id of the child that a call makes. The call id has the parent's random bits, so planning needs no rng.
    pub fn of_child(now: Timestamp, call_id: &str) -> Self {
        Self::of(now, u64::from_str_radix(&crate::json::hash(call_id)[..16], 16).unwrap_or_default())
    }

    fn of(now: Timestamp, random: u64) -> Self {
        const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
        let bits = u128::from(now.as_millisecond().unsigned_abs()) << 55 | u128::from(random >> 9);
        let digit = |place: u32| char::from(DIGITS[(bits >> (place * 5)) as usize % 32]);
        Self((0..20).rev().map(digit).collect::<String>().into())
    }

    /// The same for every send of one call. A step that `dead retry` runs anew is in a later `generation`.
    pub fn call_id(&self, step: &str, generation: u32) -> String {
        format!("{self}-{}", &crate::json::hash(format!("{generation} {step}"))[..12])
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for JobId {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl std::fmt::Display for JobId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
