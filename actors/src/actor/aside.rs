//! A job that cannot be read is held, with its journal and keys as they are, until a person mends or drops it.

use crate::alert::{Alert, AlertKind};
use crate::fault::Reason;
use crate::format::{Feature, Format};
use crate::frozen::Unthawed;
use crate::job::{Entry, Queue, Record, State, Summary};
use crate::store::{Row, Stored, Write};
use crate::time::Timestamp;

/// Why a job cannot be read. It is no crash: running it again would change nothing, and giving it up
/// would undo nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(pub String);

impl From<Unthawed> for Unreadable {
    fn from(unthawed: Unthawed) -> Self {
        Self(unthawed.to_string())
    }
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self(format!("its input, its journal or its thread's history cannot be read: {error}"))
    }
}

impl Unreadable {
    /// What can be told from the row alone.
    pub fn check(Stored { row, .. }: &Stored) -> Result<(), Self> {
        match &row.damage {
            _ if row.format > Format::NEWEST => Err(Self::newer(row)),
            Some(damage) => Err(Self(damage.clone())),
            None => Ok(()),
        }
    }

    pub fn newer(row: &Row) -> Self {
        Self(format!("it has format {}, which takes a newer Rienda", row.format))
    }

    pub fn with_remedy(&self, row: &Row) -> String {
        let id = &row.id;
        format!(
            "{self}. Once that is mended: `rienda release {id}`. To drop it and undo nothing: `rienda dead discard {id}`"
        )
    }

    pub fn set_aside(&self, row: &Row, format: Format) -> Write {
        let (message, is_named) = (self.with_remedy(row), format.allows(Feature::Unreadable));
        let kind = if is_named { AlertKind::Unreadable } else { AlertKind::InDoubt };
        let alert = Alert::new(kind, format!("Job {} of {} is held: {message}", row.id, row.task));
        let mut summary = placed(row, State::Held, Some(message));
        (summary.reason, summary.detail.is_set_aside) = (is_named.then_some(Reason::Unreadable), true);
        let alerts = vec![Alert { job: Some(row.id.to_string()), task: Some(row.task.clone()), ..alert }];
        Write { alerts, ..Write::of_summary(row, summary) }
    }

    pub fn discard(&self, row: &Row, now: Timestamp) -> (Write, Entry) {
        let message = Some(format!("discarded, with nothing undone: {self}"));
        let summary = Summary { finished_at: Some(now), ..placed(row, State::Cancelled, message.clone()) };
        let entry = Entry::new(now, Record::Finished { state: State::Cancelled, reason: None, message });
        (Write { entries: vec![crate::json::encode(&entry)], ..Write::of_summary(row, summary) }, entry)
    }
}

/// Queues a job that was set aside. Its actor finds out from the journal where it belongs.
pub fn take_up(row: &Row) -> Write {
    Write::of_summary(row, Summary { queue: Some(Queue::immediate()), ..placed(row, State::Queued, None) })
}

fn placed(row: &Row, state: State, message: Option<String>) -> Summary {
    let mut summary =
        Summary { state, reason: None, queue: None, wake_at: None, finished_at: None, ..row.summary.clone() };
    (summary.detail.message, summary.detail.is_set_aside) = (message, false);
    summary
}
