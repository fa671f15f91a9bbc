//! CSV and TSV. Every value stays text, so `007` keeps its zeros.

use std::collections::BTreeSet;
use std::io::Read;

use csv::{ByteRecord, StringRecord};
use serde_json::{Map, Value};

use super::lines::Lines;
use super::{Format, Sink, at, plain};

/// Later ones win a tie, since they are less likely to be part of a value.
const SEPARATORS: [u8; 4] = *b"|,;\t";
/// How many rows may stand above the header.
const MOST_TITLE_ROWS: usize = 20;

fn parser<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

fn filled(row: &ByteRecord) -> usize {
    row.iter().filter(|cell| !is_blank(cell)).count()
}

fn is_blank(cell: &[u8]) -> bool {
    cell.trim_ascii().is_empty()
}

/// One way to read the start of the file.
struct Layout {
    separator: u8,
    /// Among the rows that are not blank.
    header: usize,
    /// Needed fields in the header, whether it has several columns, and rows that are as wide as it.
    fit: (usize, bool, usize),
    /// It was typed as `a, b`, so the values are too.
    is_spaced: bool,
    /// Why this may not be the header. A wrong guess would drop rows, or run the header as one.
    doubt: Option<&'static str>,
}

impl Layout {
    fn guess(head: &[u8], separator: u8, format: Format, needed: &BTreeSet<String>) -> Option<Self> {
        let rows = parser(head, separator).into_byte_records().map_while(Result::ok);
        let rows: Vec<_> = rows.filter(|row| filled(row) > 0).take(200).collect();
        let names_in = |row: &ByteRecord| {
            let names: Vec<_> = row.iter().map(|cell| plain(&String::from_utf8_lossy(cell))).collect();
            needed.iter().filter(|field| names.contains(&plain(field))).count()
        };
        let as_wide = |row: &ByteRecord| rows.iter().filter(|other| other.len() == row.len()).count();
        let usual_width = rows.iter().max_by_key(|row| (as_wide(row), row.len()))?.len();
        let is_title = |row: &ByteRecord| filled(row) == 1 && usual_width > 1 && !row[0].is_empty();
        let candidates = rows.iter().enumerate().take(MOST_TITLE_ROWS + 1).rev();
        let (header, row) = candidates.max_by_key(|(_, row)| (names_in(row), !is_title(row)))?;
        Some(Self {
            separator,
            header,
            fit: (names_in(row), row.len() > 1, as_wide(row)),
            is_spaced: row.len() > 1 && row.iter().skip(1).all(|cell| cell.starts_with(b" ")),
            doubt: doubt(&rows[..header], row, rows.get(header + 1), format).filter(|_| needed.is_empty()),
        })
    }
}

/// For a task that names no field, so that only the shape of the rows tells which is the header.
fn doubt(
    above: &[ByteRecord],
    header: &ByteRecord,
    below: Option<&ByteRecord>,
    format: Format,
) -> Option<&'static str> {
    // A spreadsheet pads a title to the width of the table, and exports an index with no name.
    let is_bare = |row: &ByteRecord| row.len() == 1 && !row[0].starts_with(b"sep=") && !row[0].starts_with(b"# ");
    let mut columns = header.iter().zip(below.into_iter().flatten()).skip(1);
    if above.iter().any(is_bare) {
        Some("this is either a title or the header of one column; remove the title, or put the values in quotes")
    } else if columns.any(|(name, value)| is_blank(name) && !is_blank(value)) {
        Some("this is either a title or a header that leaves a column unnamed; remove it, or name every column")
    } else if header.len() == 1 && format == Format::Unknown {
        Some("this is either a header or the first row; name the file .csv or .jsonl, or write rows as JSON objects")
    } else {
        None
    }
}

pub fn read(text: impl Read, head: &[u8], format: Format, needed: &BTreeSet<String>, sink: Sink) -> Result<(), String> {
    let layouts = SEPARATORS.into_iter().filter_map(|separator| Layout::guess(head, separator, format, needed));
    let Some(layout) = layouts.max_by_key(|layout| layout.fit) else { return Ok(()) };
    // With its last line ended too, every row is counted alike.
    let lines = Lines::new(text.chain(&b"\n"[..]), layout.separator, layout.is_spaced);
    let (mut parser, mut header, mut index) = (parser(lines, layout.separator), None, 0);
    while let Some((line, cells)) = next_row(&mut parser)? {
        if filled(&cells) == 0 {
            continue;
        }
        if let Some(doubt) = layout.doubt {
            return Err(at(line, doubt));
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
    let is_row = parser.read_byte_record(&mut row).map_err(|error| error.to_string())?;
    // Counted back from its end, since the parser's own position is from before any blank lines.
    let lines_within = row.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
    Ok(is_row.then(|| (parser.position().line().saturating_sub(lines_within + 1).max(before), row)))
}

struct Header {
    /// Empty for a column with no name.
    names: Vec<String>,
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
        Ok(Self { names })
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
            match name.as_str() {
                "" if cell.trim().is_empty() => None,
                "" => row.insert(format!("column_{}", index + 1), cell.into()),
                name => row.insert(name.to_owned(), cell.into()),
            };
        }
        Ok(row.into())
    }
}
