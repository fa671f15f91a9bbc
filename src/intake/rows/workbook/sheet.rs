//! Makes a table of a sheet's cells.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Peekable;

use csv::{ByteRecord, StringRecord};
use serde_json::Value;

use super::cell::{Cell, Placed, Span};
use super::{Cells, broken};
use crate::intake::LARGEST_INPUT;
use crate::intake::rows::table::{self, Heading, MOST_TITLE_ROWS, Record, filled};
use crate::intake::rows::{Header, Place, Reading, Sink};

/// The limit of Excel and LibreOffice.
pub const MOST_COLUMNS: u32 = 16_384;
/// Counted from the first column to each row's last value.
pub const MOST_CELLS: u64 = 100_000_000;

pub fn too_many_cells(row: u32) -> String {
    place(row).says(format!(
        "a sheet has at most {MOST_COLUMNS} columns and {MOST_CELLS} cells; clear what lies far from the table, or split it"
    ))
}

pub fn too_large(row: u32) -> String {
    place(row).says(format!("the row is larger than {}", crate::text::size(LARGEST_INPUT as u64)))
}

fn place(row: u32) -> Place {
    Place::Row(row.saturating_add(1))
}

pub fn read(cells: Cells, reads_whole_rows: bool, reading: Reading, sink: Sink) -> Result<Option<Header>, String> {
    let mut rows = Rows { cells: cells.peekable(), merged: BTreeMap::new(), last_row: None, count: 0 };
    let mut rows = std::iter::from_fn(|| rows.next_row().transpose()).fuse();
    let head: Vec<_> = rows.by_ref().take(MOST_TITLE_ROWS + 2).collect::<Result<_, _>>()?;
    let margin = head.iter().filter_map(|row| row.cells.iter().position(|cell| !cell.is_blank())).min().unwrap_or(0);
    let Some(heading) = heading(&head, margin, reading.needed) else { return Ok(None) };
    let record = |row: SheetRow| Entry { texts: row.texts(margin), row, reads_whole_rows, reading };
    table::read(head.into_iter().map(Ok).chain(rows).map(|row| row.map(record)), &heading, reading, sink)
}

fn heading(head: &[SheetRow], margin: usize, needed: &BTreeSet<String>) -> Option<Heading> {
    let mut rows: Vec<ByteRecord> = head.iter().map(|row| row.texts(margin).into()).collect();
    let width = rows.iter().map(ByteRecord::len).max()?;
    rows.iter_mut().for_each(|row| row.extend(std::iter::repeat_n("", width - row.len())));
    let is_lone = |index: usize| width > 1 && rows.get(index).is_some_and(|row| filled(row) == 1 && !row[0].is_empty());
    // Of a header in several tiers, the lowest names the columns.
    let is_upper_tier = |index: usize| head.get(index + 1).is_some_and(|below| below.is_merged_upward);
    let is_title = |index: usize| head[index].is_banner || is_lone(index) || is_upper_tier(index);
    let mut heading = Heading::find(&rows, needed, is_title)?;
    if needed.is_empty()
        && is_lone(0)
        && heading.index > 0
        && (is_lone(heading.index + 1) || heading.index + 1 == rows.len())
    {
        heading.doubt = Some("this is either a title or the header of one column; remove it, or name every column");
    }
    Some(heading)
}

/// A row that has a value of its own.
struct SheetRow {
    index: u32,
    /// From the first column to the last that is filled.
    cells: Vec<Cell>,
    is_merged_upward: bool,
    /// Its one value is merged across columns.
    is_banner: bool,
}

impl SheetRow {
    /// Without the empty columns to the left of the table.
    fn texts(&self, margin: usize) -> StringRecord {
        self.cells[margin.min(self.cells.len() - 1)..].iter().map(Cell::text).collect()
    }
}

struct Rows<'a> {
    cells: Peekable<Cells<'a>>,
    /// The merged cells that reach the present row, by their first column.
    merged: BTreeMap<u32, Placed>,
    last_row: Option<u32>,
    count: u64,
}

impl Rows<'_> {
    fn next_row(&mut self) -> Result<Option<SheetRow>, String> {
        while let Some(first) = self.cells.next().transpose()? {
            let index = first.row;
            if self.last_row.replace(index) > Some(index) {
                return Err(place(index).says(broken("its rows are out of order")));
            }
            if let Some(row) = self.gather(first)? {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// A cell that is merged downward gives its value to each of its rows, in its first column.
    fn gather(&mut self, first: Placed) -> Result<Option<SheetRow>, String> {
        let (index, mut next) = (first.row, Some(first));
        self.merged.retain(|_, merged| index - merged.row < merged.span.rows);
        let (mut cells, mut bytes, mut values, mut is_wide) = (Vec::new(), 0, 0, false);
        let mut put = |Placed { column, cell, .. }| {
            bytes += if let Cell::Text(text) = &cell { text.len() } else { 0 };
            if column >= MOST_COLUMNS || bytes > LARGEST_INPUT {
                return Err(if column >= MOST_COLUMNS { too_many_cells(index) } else { too_large(index) });
            }
            cells.resize(cells.len().max(column as usize + 1), Cell::Empty);
            cells[column as usize] = cell;
            Ok(())
        };
        while let Some(placed) = next {
            // LibreOffice keeps the values of cells that a merge hides, which must be ignored.
            let nearest = self.merged.range(..=placed.column).next_back();
            let is_hidden = nearest.is_some_and(|(left, merged)| placed.column - left < merged.span.columns);
            if !is_hidden && !placed.cell.is_blank() {
                (values, is_wide) = (values + 1, placed.span.columns > 1);
                self.merged.extend((placed.span != Span::SINGLE).then(|| (placed.column, placed.clone())));
                put(placed)?;
            }
            next = self.cells.next_if(|next| next.as_ref().is_ok_and(|next| next.row == index)).transpose()?;
        }
        if values == 0 {
            return Ok(None);
        }
        let mut from_above = self.merged.values().filter(|merged| merged.row < index).peekable();
        let is_merged_upward = from_above.peek().is_some();
        from_above.cloned().try_for_each(put)?;
        self.count += cells.len() as u64;
        if self.count > MOST_CELLS {
            return Err(too_many_cells(index));
        }
        Ok(Some(SheetRow { index, cells, is_merged_upward, is_banner: values == 1 && is_wide && !is_merged_upward }))
    }
}

struct Entry<'a> {
    row: SheetRow,
    texts: StringRecord,
    reads_whole_rows: bool,
    reading: Reading<'a>,
}

impl Entry<'_> {
    /// Refuses a cell that has no value to give.
    fn check(&self, column: usize) -> Result<(), String> {
        let name = || format!("{}{}", letters(column), u64::from(self.row.index) + 1);
        match &self.row.cells[column] {
            Cell::Uncalculated => Err(format!(
                "{} is a formula that was saved without its result; open the workbook in a spreadsheet program, \
                 recalculate it and save it",
                name()
            )),
            Cell::Error(error) if !self.reading.every_row => {
                Err(format!("{} has the error {error}; mend it, or add --every-row to pass it on as text", name()))
            }
            _ => Ok(()),
        }
    }
}

impl Record for Entry<'_> {
    fn place(&self) -> Place {
        place(self.row.index)
    }

    fn texts(&self) -> &StringRecord {
        &self.texts
    }

    /// A name may be broken over lines to fit its column.
    fn names(&self) -> Result<Vec<String>, String> {
        (0..self.row.cells.len()).try_for_each(|column| self.check(column))?;
        Ok(self
            .row
            .cells
            .iter()
            .map(|cell| cell.text().trim().lines().map(str::trim).collect::<Vec<_>>().join(" "))
            .collect())
    }

    fn value(&self, header: &Header) -> Result<Value, String> {
        let is_read = |column: &usize| self.reads_whole_rows || self.reading.needed.contains(header.name(*column));
        (0..self.row.cells.len()).filter(is_read).try_for_each(|column| self.check(column))?;
        Ok(header.row(self.row.cells.iter().map(Cell::value)))
    }

    fn aside(&self, header: &Header) -> Option<&'static str> {
        let mut filled = self.row.cells.iter().enumerate().filter(|(_, cell)| !cell.is_blank());
        if self.texts.iter().all(str::is_empty) && self.row.cells.contains(&Cell::Uncalculated) {
            Some("a row of formulas with no results")
        } else if filled.all(|(column, _)| header.name(column).is_empty()) {
            Some("a note beside the table")
        } else {
            (self.row.is_banner && header.names().nth(1).is_some()).then_some("a heading across the table")
        }
    }
}

/// `A` for 0, and `AA` for 26.
fn letters(column: usize) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    if column < 26 { last.into() } else { format!("{}{last}", letters(column / 26 - 1)) }
}
