//! What people read. Users' and models' text passes through [`crate::text`] on its way to a terminal.

mod batches;
mod family;
mod graph;
mod jobs;
mod status;
mod story;
mod table;

use rienda_actors::store::Counts;

pub use self::batches::{batches, forecast, shipments};
pub use self::family::{Descendant, MOST_DESCENDANTS, open_hook, remembered};
pub use self::graph::graph;
pub use self::jobs::{Printer, Style};
pub use self::status::{lanes, status, stored_status, table};
pub use self::story::{event, story};
pub use self::table::Columns;

/// JSON on one line. Escaping covers the controls that JSON allows raw and terminals obey.
pub fn json(value: &impl serde::Serialize) -> String {
    let line = rienda_actors::json::encode(value);
    if !line.contains(char::is_control) {
        return line;
    }
    line.chars().map(|c| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

/// "18 done, 2 dead"
pub fn tally(counts: &Counts) -> String {
    counts
        .iter()
        .filter(|(_, jobs)| **jobs > 0)
        .map(|(state, jobs)| format!("{jobs} {state}"))
        .collect::<Vec<_>>()
        .join(", ")
}
