//! Reads the rows of a file as people and spreadsheets save them.

mod json;
mod lines;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io::{Cursor, Read};

use serde_json::Value;

/// How much of the start of a file is looked at to tell its layout.
const HEAD: u64 = 256 << 10;

/// What the name of a file says of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Json,
    Table,
    Unknown,
}

impl Format {
    pub fn of(file_name: &str) -> Self {
        match file_name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).as_deref() {
            Some("json" | "jsonl" | "ndjson") => Self::Json,
            Some("csv" | "tsv") => Self::Table,
            _ => Self::Unknown,
        }
    }
}

/// Takes one row. Its refusal ends the reading.
pub type Sink<'a> = &'a mut dyn FnMut(Value) -> Result<(), String>;

/// `needed` are the fields that will be read from each row, which help to find a table's header.
/// An error begins with its line.
pub fn read(file: impl Read, format: Format, needed: &BTreeSet<String>, sink: Sink) -> Result<(), String> {
    let (mut text, mut head) = (crate::text::decode(file), Vec::new());
    text.by_ref().take(HEAD).read_to_end(&mut head).map_err(|error| at(1, error))?;
    if head.starts_with(b"PK\x03\x04") || head.starts_with(b"\xd0\xcf\x11\xe0") || head.contains(&0) {
        return Err(at(1, "this is not a text file; save it as CSV UTF-8 or JSONL"));
    }
    let text = Cursor::new(&head).chain(text);
    match (format, head.trim_ascii_start().first()) {
        (Format::Json, _) | (Format::Unknown, Some(b'{' | b'[')) => json::read(text, &head, sink),
        _ => table::read(text, &head, format, needed, sink),
    }
}

/// The same for `Order ID`, `order-id` and `order_id`.
pub fn plain(name: &str) -> String {
    name.to_lowercase().replace([' ', '_', '-', '\u{a0}'], "")
}

fn at(line: u64, what: impl std::fmt::Display) -> String {
    format!("line {line}: {what}")
}
