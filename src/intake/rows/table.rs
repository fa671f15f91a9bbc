//! CSV and TSV. Every value stays text, so `007` keeps its zeros.

use std::collections::BTreeSet;
use std::io::Read;

use csv::{ByteRecord, StringRecord};

use super::lines::Lines;
use super::strays::Strays;
use super::{Format, HEAD, Header, NOT_UTF8, Reading, Row, Sink, at, plain};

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

pub fn read(text: impl Read, head: &[u8], reading: Reading, sink: Sink) -> Result<Option<Header>, String> {
    let Reading { format, needed, every_row, .. } = reading;
    let layouts = SEPARATORS.into_iter().filter_map(|separator| Layout::guess(head, separator, format, needed));
    let Some(layout) = layouts.max_by_key(|layout| layout.fit) else {
        let is_blank = head.len() < HEAD as usize;
        return if is_blank {
            Ok(None)
        } else {
            Err(at(1, "the file begins with nothing but blank lines; remove them"))
        };
    };
    // With its last line ended too, every row is counted alike.
    let lines = Lines::new(text.chain(&b"\n"[..]), layout.separator, layout.is_spaced);
    let mut parser = parser(lines, layout.separator);
    let mut rows = std::iter::from_fn(|| next_row(&mut parser).transpose())
        .filter(|row| !row.as_ref().is_ok_and(|(_, cells)| filled(cells) == 0))
        .map(|row| {
            let (line, cells) = row?;
            layout.doubt.map_or(Ok(()), |doubt| Err(at(line, doubt)))?;
            Ok::<_, String>((line, StringRecord::from_byte_record(cells).map_err(|_| at(line, NOT_UTF8))?))
        })
        .peekable();
    rows.by_ref().take(layout.header).try_for_each(|title| title.map(drop))?;
    let Some((line, cells)) = rows.next().transpose()? else { return Ok(None) };
    let header =
        Header::new(cells.iter().map(|name| name.trim().to_owned()).collect(), needed).map_err(|why| at(line, why))?;
    // Or a file of one row and no header would pass for an empty one.
    if let Some(field) = needed.first().filter(|_| rows.peek().is_none() && layout.fit.0 == 0) {
        return Err(at(line, format!("this is the only row, and it is not a header that names `{field}`")));
    }
    let mut strays = (!every_row).then(|| Strays::new(&cells));
    while let Some((line, cells)) = rows.next().transpose()? {
        let value = header.row(&cells).map_err(|why| at(line, why))?;
        strays.iter_mut().try_for_each(|it| it.check(&cells, rows.peek().is_none())).map_err(|why| at(line, why))?;
        sink(Row { line, value: value.into(), header: Some(&header) }).map_err(|why| at(line, why))?;
    }
    Ok(Some(header))
}

/// The next row, and the line that it begins on.
fn next_row(parser: &mut csv::Reader<impl Read>) -> Result<Option<(u64, ByteRecord)>, String> {
    let (mut row, before) = (ByteRecord::new(), parser.position().line());
    let is_row = parser.read_byte_record(&mut row).map_err(|error| error.to_string())?;
    // Counted back from its end, since the parser's own position is from before any blank lines.
    let lines_within = row.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
    Ok(is_row.then(|| (parser.position().line().saturating_sub(lines_within + 1).max(before), row)))
}
