//! CSV that Excel opens with a double click.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::LazyLock;

use regex_lite::Regex;
use rienda_actors::json::Json;

use super::shown;
use crate::text::pattern;

/// Without it, Excel takes the file to be in the system's old code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub fn write(
    mut to: impl Write,
    titles: &[String],
    rows: impl Iterator<Item = io::Result<Vec<Json>>>,
    separator: char,
) -> io::Result<()> {
    to.write_all(BYTE_ORDER_MARK.as_bytes())?;
    let mut writer = csv::WriterBuilder::new().delimiter(separator.try_into().unwrap_or(b',')).from_writer(to);
    let mut write = |cells: &[String]| writer.write_record(cells.iter().map(|cell| defused(cell).into_owned()));
    write(titles)?;
    for row in rows {
        write(&Vec::from_iter(row?.iter().map(|cell| if cell.is_null() { String::new() } else { shown(cell) })))?;
    }
    writer.flush()
}

/// A spreadsheet runs a cell that begins like a formula, and shows it as text after an apostrophe.
pub fn defused(cell: &str) -> Cow<'_, str> {
    // A signed amount in any country's spelling, or a dash that stands for nothing.
    static HARMLESS: LazyLock<Regex> =
        LazyLock::new(|| pattern("^(-+|[-+][$€£¥]? ?[0-9.,][0-9.,' \u{a0}\u{202f}]*([eE][-+]?[0-9]+)?[%$€£¥]?)$"));
    let start = cell.trim();
    let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) && !HARMLESS.is_match(start);
    if is_formula { format!("'{cell}").into() } else { cell.into() }
}
