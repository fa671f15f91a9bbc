//! Excel's format. Cells are read as they unpack, and only the texts that they share stay in memory.

use std::io::{Read, Seek};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Style};
use ssfmt::{FormatOptions, NumberFormat};
use zip::ZipArchive;

use super::cell::{Cell, Merges};
use super::{Book, Cells, Sheet, broken, mentions};
use crate::text::pattern;

pub struct Xlsx<F> {
    book: calamine::Xlsx<F>,
    /// A library wrote the file, and left its formulas to be calculated by the next program that opens it.
    awaits_calculation: bool,
}

impl<F: Read + Seek> Xlsx<F> {
    pub fn open(mut package: ZipArchive<F>) -> Result<Self, String> {
        let awaits_calculation =
            mentions(&mut package, "xl/workbook.xml", &[r#"fullCalcOnLoad="1""#, r#"fullCalcOnLoad="true""#])?;
        Ok(Self { book: calamine::Xlsx::new(package.into_inner()).map_err(broken)?, awaits_calculation })
    }

    fn is_empty(&mut self, sheet: &str) -> Result<bool, String> {
        let mut reader = self.book.worksheet_cells_reader(sheet).map_err(broken)?;
        while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(broken)? {
            if cell.value != DataRef::Empty || cell.formula.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Where formulas lack a result, in order. It takes a pass of its own, as no reader gives formula and style.
    fn uncalculated(&mut self, sheet: &str) -> Result<Vec<(u32, u32)>, String> {
        let (mut reader, mut places) = (self.book.worksheet_cells_reader(sheet).map_err(broken)?, Vec::new());
        while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(broken)? {
            let lacks_result = match cell.value {
                DataRef::Empty => true,
                // XlsxWriter, and so pandas, stores 0 as the result of every formula.
                DataRef::Float(number) => self.awaits_calculation && number == 0.0,
                DataRef::DateTime(serial) => self.awaits_calculation && serial.as_f64() == 0.0,
                _ => false,
            };
            places.extend((lacks_result && cell.formula.is_some()).then_some(cell.pos));
        }
        places.sort_unstable();
        Ok(places)
    }
}

impl<F: Read + Seek> Book for Xlsx<F> {
    fn sheets(&mut self) -> Result<Vec<Sheet>, String> {
        let listed = self.book.sheets_metadata().to_vec().into_iter().filter(|it| it.typ == SheetType::WorkSheet);
        let describe = |calamine::Sheet { name, visible, .. }| {
            Ok(Sheet { is_empty: self.is_empty(&name)?, is_hidden: visible != SheetVisible::Visible, name })
        };
        listed.map(describe).collect()
    }

    fn cells(&mut self, sheet: &str) -> Result<Cells<'_>, String> {
        let merges = Merges::new(self.book.merge_cells_by_sheet_name(sheet).map_err(broken)?);
        let (uncalculated, counts_from_1904) = (self.uncalculated(sheet)?, self.book.has_1904_epoch());
        let mut reader = self.book.worksheet_cells_reader(sheet).map_err(broken)?;
        let (codes, options) = (code_formats(reader.styles()), FormatOptions::default());
        let found = std::iter::from_fn(move || reader.next_cell_with_style_id().map_err(broken).transpose());
        Ok(Box::new(found.map(move |found| {
            let (cell, style) = found?;
            let at = cell.get_position();
            let cell = match (cell.get_value(), codes.get(style)) {
                _ if uncalculated.binary_search(&at).is_ok() => Cell::Uncalculated,
                (DataRef::Float(number), Some(Some(code))) => Cell::Text(code.format(*number, &options)),
                (data, _) => Cell::from_excel(data.clone().into(), counts_from_1904),
            };
            Ok(merges.place(at, cell))
        })))
    }
}

/// Each style's format, if it pads with zeros. That marks a code, such as a postcode, and no quantity.
fn code_formats(styles: &[Style]) -> Vec<Option<NumberFormat>> {
    let literals = pattern(r#""[^"]*"|\[[^\]]*\]|[\\_*]."#);
    let pads = |format: &&str| {
        let digits = literals.replace_all(format, "");
        let whole_part = digits.split([';', '.', 'E', 'e', '/']).next().unwrap_or_default();
        whole_part.matches('0').count() > 1 && !digits.contains('%')
    };
    let formats = styles.iter().map(|style| style.number_format.as_ref().map(|format| format.format_code.as_str()));
    formats.map(|format| NumberFormat::parse(format.filter(pads)?).ok()).collect()
}
