//! CSV and TSV. Every value stays text, so `007` keeps its zeros.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::{self, Read};

use csv::{ByteRecord, StringRecord};
use serde_json::{Map, Value};

use super::{Sink, at};
use crate::intake::LARGEST_INPUT;

/// Later ones win a tie, since they are less likely to be part of a value.
const SEPARATORS: [u8; 4] = *b"|,;\t";
/// How many rows may stand above the header.
const MOST_TITLE_ROWS: usize = 20;
/// Read after the file. The parser takes an unclosed quote to run to the end without complaint, and
/// then this row goes missing.
const END: &[u8] = b"\0end";

fn parser<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

fn filled(row: &ByteRecord) -> usize {
    row.iter().filter(|cell| !cell.trim_ascii().is_empty()).count()
}

/// The same for `Order ID`, `order-id` and `order_id`.
fn plain(name: &str) -> String {
    name.to_lowercase().replace([' ', '_', '-', '\u{a0}'], "")
}

/// One way to read the start of the file.
struct Layout {
    separator: u8,
    /// Among the rows that are not blank.
    header: usize,
    /// Needed fields in the header, whether it has several columns, and rows that are as wide as it.
    fit: (usize, bool, usize),
    /// The row above may be the header of a single column, and nothing says which it is.
    is_ambiguous: bool,
}

impl Layout {
    fn guess(head: &[u8], separator: u8, needed: &BTreeSet<String>) -> Self {
        let rows = parser(head, separator).into_byte_records().map_while(Result::ok);
        let rows: Vec<_> = rows.filter(|row| filled(row) > 0).take(200).collect();
        let names_in = |row: &ByteRecord| {
            let names: Vec<_> = row.iter().map(|cell| plain(&String::from_utf8_lossy(cell))).collect();
            needed.iter().filter(|field| names.contains(&plain(field))).count()
        };
        let as_wide = |row: &ByteRecord| rows.iter().filter(|other| other.len() == row.len()).count();
        let usual_width = rows.iter().max_by_key(|row| (as_wide(row), row.len())).map_or(1, ByteRecord::len);
        // A title has one cell, or is prose that happens to hold the separator.
        let is_title = |row: &ByteRecord| match filled(row) {
            1 => usual_width > 1 && !row[0].is_empty(),
            _ => row.len() != usual_width && is_prose(row),
        };
        let candidates = rows.iter().enumerate().take(MOST_TITLE_ROWS).rev();
        let Some((header, row)) = candidates.max_by_key(|(_, row)| (names_in(row), !is_title(row))) else {
            return Self { separator, header: 0, fit: (0, false, 0), is_ambiguous: false };
        };
        let is_ambiguous = names_in(row) == 0 && header > 0 && rows[0].len() == 1 && row.len() > 1 && is_prose(row);
        Self { separator, header, fit: (names_in(row), row.len() > 1, as_wide(row)), is_ambiguous }
    }
}

/// A space follows every separator.
fn is_prose(row: &ByteRecord) -> bool {
    row.iter().skip(1).all(|cell| cell.starts_with(b" "))
}

/// Ends every line with `\n`, which is all that the parser counts, and refuses a row that never ends.
struct Lines<'a, R> {
    text: R,
    after_return: bool,
    row_bytes: &'a Cell<usize>,
}

impl<R: Read> Read for Lines<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes.get() > LARGEST_INPUT {
            let limit = crate::text::size(LARGEST_INPUT as u64);
            return Err(io::Error::other(format!("the row is larger than {limit}, or a quote in it is never closed")));
        }
        let (length, mut kept) = (self.text.read(buffer)?, 0);
        for index in 0..length {
            let byte = buffer[index];
            if !(std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n') {
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += 1;
            }
        }
        self.row_bytes.update(|read| read + length);
        if kept == 0 && length > 0 { self.read(buffer) } else { Ok(kept) }
    }
}

pub fn read(text: impl Read, head: &[u8], needed: &BTreeSet<String>, sink: Sink) -> Result<(), String> {
    let layouts = SEPARATORS.map(|separator| Layout::guess(head, separator, needed));
    let Some(layout) = layouts.into_iter().max_by_key(|layout| layout.fit) else { return Ok(()) };
    if layout.is_ambiguous {
        return Err(at(
            1,
            "this is either a title or the header of one column; remove the title, or put the values in quotes",
        ));
    }
    let (row_bytes, ending) = (Cell::new(0), [b"\n", END, b"\n"].concat());
    let mut parser =
        parser(Lines { text, after_return: false, row_bytes: &row_bytes }.chain(&*ending), layout.separator);
    let (mut header, mut index) = (None, 0);
    let mut row = next_row(&mut parser)?;
    while let Some((line, cells)) = row.take().filter(|(_, cells)| cells.as_slice() != END) {
        row_bytes.set(0);
        row = next_row(&mut parser)?;
        if row.is_none() {
            return Err(at(line, "a quote is never closed; write a quote inside a value as two"));
        }
        if filled(&cells) == 0 {
            continue;
        }
        index += 1;
        let cells = StringRecord::from_byte_record(cells)
            .map_err(|_| at(line, "it is not UTF-8; save the file as CSV UTF-8"))?;
        match &header {
            _ if index <= layout.header => {}
            None => header = Some(Header::new(&cells, needed).map_err(|why| at(line, why))?),
            Some(header) => header.row(&cells).and_then(&mut *sink).map_err(|why| at(line, why))?,
        }
    }
    Ok(())
}

/// The next row, and the line that it begins on.
fn next_row(parser: &mut csv::Reader<impl Read>) -> Result<Option<(u64, ByteRecord)>, String> {
    let (mut row, before) = (ByteRecord::new(), parser.position().line());
    let is_row = parser.read_byte_record(&mut row).map_err(|error| at(before, error))?;
    // Counted back from its end, since the parser's own position is from before any blank lines.
    let lines_within = row.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
    Ok(is_row.then(|| (parser.position().line().saturating_sub(lines_within + 1).max(before), row)))
}

struct Header {
    /// Empty for a column with no name.
    names: Vec<String>,
    /// It was typed as `a, b`, so the values are too.
    is_spaced: bool,
}

impl Header {
    fn new(cells: &StringRecord, needed: &BTreeSet<String>) -> Result<Self, String> {
        let written: Vec<_> = cells.iter().map(str::trim).collect();
        let (mut names, mut seen) = (Vec::new(), BTreeSet::new());
        for name in &written {
            let meant = needed.iter().find(|field| plain(field) == plain(name) && !written.contains(&field.as_str()));
            let name = meant.map_or(*name, String::as_str);
            if !name.is_empty() && !seen.insert(name) {
                return Err(format!("two columns are named `{name}`; rename one"));
            }
            names.push(name.to_owned());
        }
        Ok(Self { names, is_spaced: cells.len() > 1 && is_prose(cells.as_byte_record()) })
    }

    fn row(&self, cells: &StringRecord) -> Result<Value, String> {
        let width = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if cells.len() < width || cells.iter().skip(self.names.len()).any(|cell| !cell.trim().is_empty()) {
            let found = crate::text::count(cells.len() as u64, "cell");
            return Err(format!(
                "it has {found} and the header has {width}; a value that holds the separator needs quotes"
            ));
        }
        let mut row = Map::new();
        for (index, (name, cell)) in self.names.iter().zip(cells).enumerate() {
            let cell = if self.is_spaced { cell.trim() } else { cell };
            match name.as_str() {
                "" if cell.trim().is_empty() => None,
                "" => row.insert(format!("column_{}", index + 1), cell.into()),
                name => row.insert(name.to_owned(), cell.into()),
            };
        }
        Ok(row.into())
    }
}
