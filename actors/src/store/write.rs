//! The one way in which a job changes.

use serde::{Deserialize, Serialize};

use super::{Bookings, Frozen, Links, Row};
use crate::alert::Alert;
use crate::id::JobId;
use crate::summary::Summary;

#[derive(Clone, Debug)]
pub struct Write {
    pub job: JobId,
    pub version: i64,
    /// Appended to the journal.
    pub entries: Vec<String>,
    pub summary: Summary,
    pub definition: Option<Frozen>,
    pub keys: Vec<KeyChange>,
    /// The job stays out of its queue for as long as this key is claimed and has no result.
    pub behind: Option<EffectKey>,
    pub alerts: Vec<Alert>,
    pub links: Links,
    pub bookings: Bookings,
}

impl Write {
    /// A write that changes only the summary, and so needs no journal to have been read.
    pub fn of_summary(row: &Row, summary: Summary) -> Self {
        let (entries, keys, alerts) = Default::default();
        Self {
            job: row.id.clone(),
            version: row.version,
            entries,
            links: Links::of_move(row, &summary),
            bookings: Bookings::default(),
            summary,
            definition: None,
            keys,
            behind: None,
            alerts,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EffectKey {
    pub tool: String,
    pub key: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeyChange {
    pub key: EffectKey,
    pub call_id: String,
    pub to: KeyState,
}

#[derive(Clone, Debug, PartialEq)]
pub enum KeyState {
    Claimed { args_digest: String },
    Settled { result: String },
    Free,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Written {
    Committed,
    /// The job has changed since it was read. Nothing was written.
    Stale,
    /// Another call has the key. Nothing was written.
    KeyTaken(KeyOwner),
    /// An account lacks room for the draw. Nothing was written.
    Short,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeyOwner {
    pub call_id: String,
    /// Empty once the owner's job is erased. Any arguments then count as the same.
    pub args_digest: String,
    pub result: Option<String>,
}
