//! Reads the rows of a file as people and spreadsheets save them.

mod delimited;
mod header;
mod json;
mod lines;
pub mod prepared;
mod strays;
mod table;
#[cfg(test)]
mod tests;
pub mod workbook;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{Cursor, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use rienda_actors::json::Json;
use serde::{Deserialize, Serialize};

pub use self::header::Header;

/// How much of the start of a file is looked at to tell its layout.
const HEAD: u64 = 256 << 10;
const NOT_UTF8: &str = "it is not UTF-8; save the file as UTF-8, or name its encoding, \
    as with --encoding windows-1252 for the plain CSV of a Western Excel";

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

/// How to read a file.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub format: Format,
    /// Used unless the file has a byte order mark. `None` is UTF-8.
    pub encoding: Option<&'static Encoding>,
    /// The fields that will be read from each row, which find a table's header and spell its names.
    pub needed: &'a BTreeSet<String>,
    /// Keep even the rows that look like totals, a footer or the header again.
    pub every_row: bool,
}

/// Where a person finds a row.
#[derive(Clone, Serialize, Deserialize, strum::Display)]
pub enum Place {
    #[strum(to_string = "line {0}")]
    Line(u64),
    /// Of a sheet.
    #[strum(to_string = "row {0}")]
    Row(u32),
    /// Within a folder.
    #[strum(to_string = "{0}")]
    File(String),
}

impl Place {
    pub fn says(&self, what: impl Display) -> String {
        format!("{self}: {what}")
    }
}

pub struct Row<'a> {
    pub place: Place,
    pub value: Json,
    /// `None` for JSON.
    pub header: Option<&'a Header>,
}

/// Takes one row. An error from it ends the reading.
pub type Sink<'a> = &'a mut dyn FnMut(Row) -> Result<(), String>;

/// Returns a table's header. An error begins with its place.
pub fn read(file: impl Read, reading: Reading, sink: Sink) -> Result<Option<Header>, String> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    // Bytes that are not UTF-8 pass as they are, to be refused at their line and not replaced.
    let named = reading.encoding.filter(|it| *it != encoding_rs::UTF_8);
    decoder.encoding(named).utf8_passthru(named.is_none());
    let (mut text, mut head) = (decoder.bom_override(true).strip_bom(true).build(file), Vec::new());
    text.by_ref().take(HEAD).read_to_end(&mut head).map_err(|error| at(1, error))?;
    if let Some(rest) = head.strip_prefix(prepared::MARK) {
        return prepared::read(rest.chain(text), reading.needed, sink);
    }
    if head.contains(&0) {
        return Err(at(
            1,
            "this is not a text file; save it as CSV UTF-8 or JSONL, or if it is UTF-16 add --encoding utf-16",
        ));
    }
    let text = Cursor::new(&head).chain(text);
    match (reading.format, head.trim_ascii_start().first()) {
        (Format::Json, _) | (Format::Unknown, Some(b'{' | b'[')) => json::read(text, &head, sink).map(|()| None),
        _ => delimited::read(text, &head, reading, sink),
    }
}

pub fn encoding(label: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        "no such encoding; some are windows-1252, windows-1251, macintosh, shift_jis, gbk and utf-16".into()
    })
}

/// The same for `Order ID`, `order-id` and `order_id`.
pub fn plain(name: &str) -> String {
    name.to_lowercase().replace([' ', '_', '-', '\u{a0}', '\n', '\r'], "")
}

fn at(line: u64, what: impl Display) -> String {
    Place::Line(line).says(what)
}
