//! An `.xlsx`. Text is stored as text there, so none of it can run.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use jiff::civil::DateTime;
use rienda_actors::json::Json;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, Worksheet, XlsxError};

use super::shown;

/// Excel's limit, less the header.
pub const MOST_ROWS: u64 = (1 << 20) - 1;
/// In UTF-16 units.
const LONGEST_TEXT: usize = 32_767;
const CUT_MARK: &str = " [cut: too long for a cell]";
/// A spreadsheet would round a number with more digits.
const MOST_DIGITS: usize = 15;
/// In characters.
const WIDTHS: (usize, usize) = (8, 50);

/// Returns how many texts were cut. With `has_dates`, ISO dates in the text are written as dates.
pub fn write(
    to: &File,
    titles: &[String],
    rows: impl Iterator<Item = io::Result<Vec<Json>>>,
    has_dates: bool,
    scratch: &Path,
) -> io::Result<u64> {
    let write = || {
        let mut book = Workbook::new();
        let sheet = book.set_tempdir(scratch)?.add_worksheet_with_constant_memory()?;
        let dates = has_dates.then(|| ["yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"].map(|it| Format::new().set_num_format(it)));
        let mut cells = Cells { sheet, dates, widths: vec![0; titles.len()], cut: 0 };
        for (column, title) in (0..).zip(titles) {
            let title = cells.fitted(column, title.clone());
            cells.sheet.write_string_with_format(0, column, title, &Format::new().set_bold())?;
        }
        for (row, values) in (1..).zip(rows) {
            (0..).zip(values?).try_for_each(|(column, value)| cells.write(row, column, &value))?;
        }
        for (column, width) in (0..).zip(cells.widths) {
            cells.sheet.set_column_width(column, width.clamp(WIDTHS.0, WIDTHS.1) as f64 + 2.0)?;
        }
        cells.sheet.set_freeze_panes(1, 0)?;
        let (cut, mut to) = (cells.cut, BufWriter::new(to));
        book.save_to_writer(&mut to)?;
        Ok::<_, XlsxError>(to.flush().map(|()| cut)?)
    };
    write().map_err(io::Error::other)
}

struct Cells<'a> {
    sheet: &'a mut Worksheet,
    /// For a date, and for one with a time.
    dates: Option<[Format; 2]>,
    /// The width of each column's longest text.
    widths: Vec<usize>,
    cut: u64,
}

impl Cells<'_> {
    fn write(&mut self, row: u32, column: u16, value: &Json) -> Result<(), XlsxError> {
        let text = self.fitted(column, if value.is_null() { String::new() } else { shown(value) });
        let (raw, sheet) = (value.as_str(), &mut *self.sheet);
        let written = if let Ok(flag) = raw.parse::<bool>() {
            sheet.write_boolean(row, column, flag)
        } else if let Some(number) = number_in(raw) {
            sheet.write_number(row, column, number)
        } else if let Some((formats, date)) = self.dates.as_ref().and_then(|it| Some((it, date_in(&text)?))) {
            sheet.write_datetime_with_format(row, column, date, &formats[usize::from(text.contains('T'))])
        } else {
            sheet.write_string(row, column, text)
        };
        written.map(drop)
    }

    fn fitted(&mut self, column: u16, mut text: String) -> String {
        let width = &mut self.widths[usize::from(column)];
        *width = text.chars().take(WIDTHS.1).count().max(*width);
        if text.len() > LONGEST_TEXT && text.encode_utf16().count() > LONGEST_TEXT {
            let mut units = CUT_MARK.len();
            let past = text.char_indices().find(|(_, letter)| {
                units += letter.len_utf16();
                units > LONGEST_TEXT
            });
            text.replace_range(past.map_or(0, |(at, _)| at).., CUT_MARK);
            self.cut += 1;
        }
        text
    }
}

/// A long id stays text. A fraction's last digits do not matter.
fn number_in(json: &str) -> Option<f64> {
    let whole_digits = json.trim_start_matches('-').bytes().take_while(u8::is_ascii_digit).count();
    json.parse().ok().filter(|number: &f64| number.is_finite() && whole_digits <= MOST_DIGITS)
}

/// Takes text for a date only in the exact form that reading a workbook gives its dates.
fn date_in(text: &str) -> Option<ExcelDateTime> {
    let moment: DateTime = text.parse().ok()?;
    let is_as_read = text == moment.date().to_string() || text == moment.to_string();
    ExcelDateTime::parse_from_str(text).ok().filter(|_| is_as_read)
}
