//! What CSV and sheets have in common: titles, then a header, then rows, some of which are no jobs.

use std::collections::BTreeSet;

use csv::{ByteRecord, StringRecord};
use serde_json::Value;

use super::strays::{self, Strays};
use super::{Header, Place, Reading, Row, Sink, plain};

/// How many rows may stand above the header.
pub const MOST_TITLE_ROWS: usize = 20;

/// A row that is not blank.
pub trait Record {
    fn place(&self) -> Place;

    /// The cells, of which there is at least one.
    fn texts(&self) -> &StringRecord;

    /// The cells, if this is the header.
    fn names(&self) -> Result<Vec<String>, String>;

    fn value(&self, header: &Header) -> Result<Value, String>;

    /// What kind of row this is, if its layout shows that it is not data.
    fn aside(&self, _: &Header) -> Option<&'static str> {
        None
    }
}

/// Which row is taken for the header.
pub struct Heading {
    /// Among the rows that are not blank.
    pub index: usize,
    /// How many of the needed fields it names.
    pub named: usize,
    /// Why this may not be the header. A wrong guess would drop rows, or run the header as one.
    pub doubt: Option<&'static str>,
    pub separator: Option<char>,
}

impl Heading {
    /// The first of the rows that name most of the needed fields, and by preference no title.
    pub fn find(rows: &[ByteRecord], needed: &BTreeSet<String>, is_title: impl Fn(usize) -> bool) -> Option<Self> {
        let names_in = |row: &ByteRecord| {
            let names: Vec<_> = row.iter().map(|cell| plain(&String::from_utf8_lossy(cell))).collect();
            needed.iter().filter(|field| names.contains(&plain(field))).count()
        };
        let candidates = rows.iter().enumerate().take(MOST_TITLE_ROWS + 1).rev();
        let (index, row) = candidates.max_by_key(|(index, row)| (names_in(row), !is_title(*index)))?;
        // The first column is skipped, since an index is often exported there with no name.
        let mut columns = row.iter().zip(rows.get(index + 1).into_iter().flatten()).skip(1);
        let doubt = (needed.is_empty() && columns.any(|(name, value)| is_blank(name) && !is_blank(value))).then_some(
            "this is either a title or a header that leaves a column unnamed; remove it, or name every column",
        );
        Some(Self { index, named: names_in(row), doubt, separator: None })
    }
}

pub fn filled(row: &ByteRecord) -> usize {
    row.iter().filter(|cell| !is_blank(cell)).count()
}

fn is_blank(cell: &[u8]) -> bool {
    cell.trim_ascii().is_empty()
}

pub fn read<R: Record>(
    records: impl Iterator<Item = Result<R, String>>,
    heading: &Heading,
    Reading { needed, every_row, .. }: Reading,
    sink: Sink,
) -> Result<Option<Header>, String> {
    let mut records = records.peekable();
    if let (Some(doubt), Some(Ok(first))) = (heading.doubt, records.peek()) {
        return Err(first.place().says(doubt));
    }
    records.by_ref().take(heading.index).try_for_each(|title| title.map(drop))?;
    let Some(names) = records.next().transpose()? else { return Ok(None) };
    let mut header =
        names.names().and_then(|names| Header::new(names, needed)).map_err(|why| names.place().says(why))?;
    header.separator = heading.separator;
    // Without this, a file of one row and no header would pass for an empty one.
    if let Some(field) = needed.first().filter(|_| records.peek().is_none() && heading.named == 0) {
        return Err(names.place().says(format!("this is the only row, and it is not a header that names `{field}`")));
    }
    let mut strays = (!every_row).then(|| Strays::new(names.texts()));
    while let Some(record) = records.next().transpose()? {
        let mut deliver = || {
            if let Some(strays) = &mut strays {
                record.aside(&header).map_or(Ok(()), |what| Err(strays::refusal(what, record.texts())))?;
                strays.check(record.texts(), records.peek().is_none())?;
            }
            sink(Row { place: record.place(), value: record.value(&header)?.into(), header: Some(&header) })
        };
        deliver().map_err(|why| record.place().says(why))?;
    }
    Ok(Some(header))
}
