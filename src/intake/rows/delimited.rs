//! CSV and TSV. Every value stays text, so `007` keeps its zeros.

use std::collections::BTreeSet;
use std::io::Read;

use csv::{ByteRecord, StringRecord};
use serde_json::Value;

use super::lines::Lines;
use super::table::{self, Heading, Record, filled};
use super::{Format, HEAD, Header, NOT_UTF8, Place, Reading, Sink, at};

/// Later separators win a tie, since they are less likely to be part of a value.
const SEPARATORS: [u8; 4] = *b"|,;\t";

fn parser<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

struct Line {
    number: u64,
    cells: StringRecord,
}

impl Record for Line {
    fn place(&self) -> Place {
        Place::Line(self.number)
    }

    fn texts(&self) -> &StringRecord {
        &self.cells
    }

    fn names(&self) -> Result<Vec<String>, String> {
        Ok(self.cells.iter().map(|name| name.trim().to_owned()).collect())
    }

    fn value(&self, header: &Header) -> Result<Value, String> {
        let (found, width) = (self.cells.len(), header.written().len());
        if self.cells.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
            return Err(format!(
                "it has {found} cells and the header has {width}; a value that holds the separator needs quotes"
            ));
        }
        Ok(header.row(self.cells.iter().map(Value::from)))
    }
}

/// One way to read the start of the file.
struct Layout {
    separator: u8,
    heading: Heading,
    /// How well this layout fits: needed fields in the header, whether it has several columns, and rows as wide as it.
    fit: (usize, bool, usize),
    /// The header has a space after each separator, as in `a, b`, so the values are taken to have one too.
    is_spaced: bool,
}

impl Layout {
    fn guess(head: &[u8], separator: u8, format: Format, needed: &BTreeSet<String>) -> Option<Self> {
        let rows = parser(head, separator).into_byte_records().map_while(Result::ok);
        let rows: Vec<_> = rows.filter(|row| filled(row) > 0).take(200).collect();
        let as_wide = |row: &ByteRecord| rows.iter().filter(|other| other.len() == row.len()).count();
        let usual_width = rows.iter().max_by_key(|row| (as_wide(row), row.len()))?.len();
        let is_title = |row: &ByteRecord| filled(row) == 1 && usual_width > 1 && !row[0].is_empty();
        let mut heading = Heading::find(&rows, needed, |index| is_title(&rows[index]))?;
        let (above, row) = (&rows[..heading.index], &rows[heading.index]);
        // One column has no separator to be found.
        heading.separator = Some(if row.len() > 1 { separator.into() } else { ',' });
        if needed.is_empty() {
            heading.doubt = doubt(above, row, format).or(heading.doubt);
        }
        Some(Self {
            separator,
            fit: (heading.named, row.len() > 1, as_wide(row)),
            is_spaced: row.len() > 1 && row.iter().skip(1).all(|cell| cell.starts_with(b" ")),
            heading,
        })
    }
}

/// Why this row may not be the header, for a task that names no field, so that only the rows' shape can tell.
fn doubt(above: &[ByteRecord], header: &ByteRecord, format: Format) -> Option<&'static str> {
    // A spreadsheet would pad a title to the table's width, so a row of one cell is ambiguous.
    let is_bare = |row: &ByteRecord| row.len() == 1 && !row[0].starts_with(b"sep=") && !row[0].starts_with(b"# ");
    if above.iter().any(is_bare) {
        Some("this is either a title or the header of one column; remove the title, or put the values in quotes")
    } else if header.len() == 1 && format == Format::Unknown {
        Some("this is either a header or the first row; name the file .csv or .jsonl, or write rows as JSON objects")
    } else {
        None
    }
}

pub fn read(text: impl Read, head: &[u8], reading: Reading, sink: Sink) -> Result<Option<Header>, String> {
    let Reading { format, needed, .. } = reading;
    let layouts = SEPARATORS.into_iter().filter_map(|separator| Layout::guess(head, separator, format, needed));
    let Some(layout) = layouts.max_by_key(|layout| layout.fit) else {
        let is_blank = head.len() < HEAD as usize;
        return if is_blank {
            Ok(None)
        } else {
            Err(at(1, "the file begins with nothing but blank lines; remove them"))
        };
    };
    // A newline is appended, so that the last row's line is counted like the others.
    let lines = Lines::new(text.chain(&b"\n"[..]), layout.separator, layout.is_spaced);
    let mut parser = parser(lines, layout.separator);
    let rows = std::iter::from_fn(|| next_row(&mut parser).transpose())
        .filter(|row| !row.as_ref().is_ok_and(|(_, cells)| filled(cells) == 0))
        .map(|row| {
            let (number, cells) = row?;
            Ok(Line { number, cells: StringRecord::from_byte_record(cells).map_err(|_| at(number, NOT_UTF8))? })
        });
    table::read(rows, &layout.heading, reading, sink)
}

/// The next row, and the line that it begins on.
fn next_row(parser: &mut csv::Reader<impl Read>) -> Result<Option<(u64, ByteRecord)>, String> {
    let (mut row, before) = (ByteRecord::new(), parser.position().line());
    let is_row = parser.read_byte_record(&mut row).map_err(|error| error.to_string())?;
    // The line is counted back from the row's end, since the parser's own position is from before any blank lines.
    let lines_within = row.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
    Ok(is_row.then(|| (parser.position().line().saturating_sub(lines_within + 1).max(before), row)))
}
