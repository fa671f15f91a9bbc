//! The format of Excel 97 to 2003, which can only be read whole.

use std::io::{Read, Seek, SeekFrom};

use calamine::{Reader, SheetType, SheetVisible, Xls, XlsError, XlsOptions, Xlsx, XlsxError};

use super::cell::{Cell, Merges};
use super::{Book, Cells, LOCKED, Sheet, broken};
use crate::text::size;

const LARGEST_FILE: u64 = 256 << 20;
/// Counted over all sheets. A sheet takes memory for every cell between its first and its last.
const MOST_CELLS: usize = 10_000_000;

pub fn open<F: Read + Seek>(mut file: F) -> Result<Xls<F>, String> {
    if let Err(XlsxError::Password) = Xlsx::new(&mut file) {
        return Err(LOCKED.into());
    }
    if file.seek(SeekFrom::End(0)).map_err(broken)? > LARGEST_FILE {
        return Err(format!("an .xls is at most {}; save it as .xlsx", size(LARGEST_FILE)));
    }
    let mut options = XlsOptions::default();
    options.max_cells = MOST_CELLS;
    Xls::new_with_options(file, options).map_err(|error| match error {
        XlsError::Password => LOCKED.into(),
        XlsError::CellLimitExceeded { .. } => format!("an .xls spans at most {MOST_CELLS} cells; save it as .xlsx"),
        error => broken(error),
    })
}

impl<F: Read + Seek> Book for Xls<F> {
    fn sheets(&mut self) -> Result<Vec<Sheet>, String> {
        let listed = self.sheets_metadata().to_vec().into_iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let describe = |calamine::Sheet { name, visible, .. }| {
            let is_empty = self.worksheet_range(&name).map_err(broken)?.used_cells().next().is_none();
            Ok(Sheet { name, is_hidden: visible != SheetVisible::Visible, is_empty })
        };
        listed.map(describe).collect()
    }

    fn cells(&mut self, sheet: &str) -> Result<Cells<'_>, String> {
        let merges = Merges::new(self.merge_cells_by_sheet_name(sheet).map_err(broken)?);
        let (range, counts_from_1904) = (self.worksheet_range(sheet).map_err(broken)?, self.has_1904_epoch());
        let Some(((top, left), (bottom, right))) = range.start().zip(range.end()) else {
            return Ok(Box::new(std::iter::empty()));
        };
        let places = (top..=bottom).flat_map(move |row| (left..=right).map(move |column| (row, column)));
        Ok(Box::new(places.map(move |at| {
            Ok(merges.place(at, Cell::from_excel(range.get_value(at).cloned().unwrap_or_default(), counts_from_1904)))
        })))
    }
}
