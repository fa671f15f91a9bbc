//! OpenDocument, read as it unpacks. Calamine would hold every cell of every sheet, with each repeat written out,
//! and it gives neither merged cells nor the text that a number is shown as.

use std::collections::{BTreeMap, HashSet};
use std::io::{BufRead, BufReader, Read, Seek};
use std::str::FromStr;

use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::cell::{Cell, Placed, Span};
use super::sheet::{MOST_CELLS, MOST_COLUMNS, too_large, too_many_cells};
use super::{Book, Cells, LOCKED, Sheet, broken, mentions};
use crate::intake::LARGEST_INPUT;

pub struct Ods<F>(ZipArchive<F>);

impl<F: Read + Seek> Ods<F> {
    pub fn open(mut package: ZipArchive<F>) -> Result<Self, String> {
        if mentions(&mut package, "META-INF/manifest.xml", &["encryption-data"])? {
            return Err(LOCKED.into());
        }
        if !mentions(&mut package, "mimetype", &["opendocument.spreadsheet"])? {
            return Err("it is an OpenDocument file, but no spreadsheet".into());
        }
        Ok(Self(package))
    }

    fn content(&mut self) -> Result<Content<impl BufRead + '_>, String> {
        let mut styles = Styles::default();
        // `styles.xml` has no sheet, but it has the named styles and most number formats.
        if self.0.index_for_name("styles.xml").is_some() {
            let mut part = self.part("styles.xml", styles)?;
            part.next_sheet()?;
            styles = part.styles;
        }
        self.part("content.xml", styles)
    }

    fn part(&mut self, name: &'static str, styles: Styles) -> Result<Content<impl BufRead + '_>, String> {
        let mut xml = quick_xml::Reader::from_reader(BufReader::new(self.0.by_name(name).map_err(broken)?));
        xml.config_mut().expand_empty_elements = true;
        Ok(Content { xml, styles, row: 0, cells: 0 })
    }
}

impl<F: Read + Seek> Book for Ods<F> {
    fn sheets(&mut self) -> Result<Vec<Sheet>, String> {
        let (mut content, mut sheets) = (self.content()?, Vec::new());
        while let Some(sheet) = content.next_sheet()? {
            sheets.push(Sheet { is_empty: content.next_rows()?.is_none(), ..sheet });
        }
        Ok(sheets)
    }

    fn cells(&mut self, sheet: &str) -> Result<Cells<'_>, String> {
        let mut content = self.content()?;
        while content.next_sheet()?.is_some_and(|found| found.name != sheet) {}
        Ok(Box::new(std::iter::from_fn(move || content.next_rows().transpose()).flat_map(|rows| -> Cells {
            match rows {
                Ok(rows) => Box::new(rows.written_out().map(Ok)),
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        })))
    }
}

/// Equal neighbours are stored once, with a count.
struct Repeated {
    rows: u32,
    /// Each with the number of columns that it fills.
    cells: Vec<(Placed, u32)>,
}

impl Repeated {
    fn written_out(self) -> impl Iterator<Item = Placed> {
        (0..self.rows).flat_map(move |down| {
            self.cells.clone().into_iter().flat_map(move |(first, columns)| {
                (0..columns).map(move |right| Placed {
                    row: first.row + down,
                    column: first.column + right,
                    ..first.clone()
                })
            })
        })
    }
}

#[derive(Default)]
struct Styles {
    /// The styles that hide a sheet.
    hidden: HashSet<String>,
    /// Number formats that pad with zeros, and the cell styles that use one.
    padded: HashSet<String>,
    /// Whether cells with no style are padded, by the column that each run ends before.
    columns: BTreeMap<u32, bool>,
}

struct Content<R> {
    xml: quick_xml::Reader<R>,
    styles: Styles,
    /// In this sheet, the next row and the filled cells so far.
    row: u32,
    cells: u64,
}

impl<R: BufRead> Content<R> {
    /// Styles come before the sheets that use them.
    fn next_sheet(&mut self) -> Result<Option<Sheet>, String> {
        let (mut buffer, mut style, mut is_number_format) = (Vec::new(), String::new(), false);
        loop {
            buffer.clear();
            let element = match self.xml.read_event_into(&mut buffer).map_err(broken)? {
                Event::Start(element) => element,
                Event::Eof => return Ok(None),
                _ => continue,
            };
            let Styles { hidden, padded, columns } = &mut self.styles;
            match element.name().as_ref() {
                "table:table" => {
                    let [name, style] = attributes(&element, ["table:name", "table:style-name"])?;
                    columns.clear();
                    (self.row, self.cells) = (0, 0);
                    return Ok(Some(Sheet { name, is_hidden: hidden.contains(&style), is_empty: false }));
                }
                "style:table-properties" if attributes(&element, ["table:display"])? == ["false"] => {
                    hidden.insert(style.clone());
                }
                "number:number" if is_number_format => {
                    let [digits] = attributes(&element, ["number:min-integer-digits"])?;
                    padded.extend((count(&digits)? > 1).then(|| style.clone()));
                }
                kind if kind.ends_with("style") => {
                    let [name, format, parent] =
                        attributes(&element, ["style:name", "style:data-style-name", "style:parent-style-name"])?;
                    if padded.contains(if format.is_empty() { &parent } else { &format }) {
                        padded.insert(name.clone());
                    }
                    (style, is_number_format) = (name, kind == "number:number-style");
                }
                _ => {}
            }
        }
    }

    /// The next rows that are not empty. `None` at the end of the sheet.
    fn next_rows(&mut self) -> Result<Option<Repeated>, String> {
        let (mut buffer, mut found, mut column) = (Vec::new(), Repeated { rows: 1, cells: Vec::new() }, 0u32);
        loop {
            buffer.clear();
            match self.xml.read_event_into(&mut buffer).map_err(broken)? {
                Event::Start(element) => match element.name().as_ref() {
                    "table:table-column" => self.note_columns(&element)?,
                    "table:table-row" => {
                        (found.rows, column) = (count(&attributes(&element, ["table:number-rows-repeated"])?[0])?, 0);
                    }
                    "table:table-cell" | "table:covered-table-cell" => {
                        let (placed, columns) = self.cell(&element, column)?;
                        column = column.saturating_add(columns);
                        if placed.cell != Cell::Empty {
                            self.cells = self.cells.saturating_add(u64::from(found.rows) * u64::from(columns));
                            let is_outside = column > MOST_COLUMNS || self.row.checked_add(found.rows).is_none();
                            if is_outside || self.cells > MOST_CELLS {
                                return Err(too_many_cells(self.row));
                            }
                            found.cells.push((placed, columns));
                        }
                    }
                    _ => {}
                },
                Event::End(element) if element.name().as_ref() == "table:table-row" => {
                    self.row = self.row.saturating_add(found.rows);
                    if !found.cells.is_empty() {
                        return Ok(Some(found));
                    }
                }
                Event::End(element) if element.name().as_ref() == "table:table" => return Ok(None),
                Event::Eof => return Err(broken("it ends within a sheet")),
                _ => {}
            }
        }
    }

    fn note_columns(&mut self, element: &BytesStart) -> Result<(), String> {
        let [repeats, style] = attributes(element, ["table:number-columns-repeated", "table:default-cell-style-name"])?;
        let Styles { padded, columns, .. } = &mut self.styles;
        let first = columns.last_key_value().map_or(0, |(end, _)| *end);
        columns.insert(first.saturating_add(count(&repeats)?), padded.contains(&style));
        Ok(())
    }

    /// The cell, and how many columns repeat it.
    fn cell(&mut self, element: &BytesStart, column: u32) -> Result<(Placed, u32), String> {
        let [repeats, rows, columns, style, formula, kind, own_kind, number, date, time, flag] = attributes(
            element,
            [
                "table:number-columns-repeated",
                "table:number-rows-spanned",
                "table:number-columns-spanned",
                "table:style-name",
                "table:formula",
                "office:value-type",
                "calcext:value-type",
                "office:value",
                "office:date-value",
                "office:time-value",
                "office:boolean-value",
            ],
        )?;
        let is_padded = match &*style {
            "" => self.styles.columns.range(column.saturating_add(1)..).next().is_some_and(|(_, is)| *is),
            style => self.styles.padded.contains(style),
        };
        let shown = self.shown()?;
        let cell = match (&*kind, shown) {
            (_, shown) if kind == "error" || own_kind == "error" => Cell::Error(shown.unwrap_or_default()),
            // LibreOffice turns Excel's booleans into these formulas.
            _ if matches!(&*formula, "of:=TRUE()" | "of:=FALSE()") => Cell::Flag(formula == "of:=TRUE()"),
            ("float", Some(shown)) if is_padded => Cell::Text(shown),
            ("float" | "percentage" | "currency", _) if !number.is_empty() => Cell::number(parse(&number)?),
            ("date", _) => Cell::iso_date(&date),
            ("time", _) => time.parse().map_or(Cell::Text(time), Cell::time),
            ("boolean", _) => Cell::Flag(flag.eq_ignore_ascii_case("true")),
            (_, Some(shown)) => Cell::Text(shown),
            ("string", None) => Cell::Text(attributes(element, ["office:string-value"])?.concat()),
            _ if !formula.is_empty() => Cell::Uncalculated,
            _ => Cell::Empty,
        };
        let span = Span { rows: count(&rows)?, columns: count(&columns)? };
        Ok((Placed { row: self.row, column, cell, span }, count(&repeats)?))
    }

    /// Reads to the end of a cell, and returns its paragraphs. Those of a comment or a drawing are not its own.
    fn shown(&mut self) -> Result<Option<String>, String> {
        let (mut buffer, mut skipped, mut shown, mut depth) = (Vec::new(), Vec::new(), None::<String>, 0);
        loop {
            buffer.clear();
            match (self.xml.read_event_into(&mut buffer).map_err(broken)?, &mut shown) {
                (Event::Start(element), _) if !element.name().as_ref().starts_with("text:") => {
                    self.xml.read_to_end_into(element.name(), &mut skipped).map_err(broken)?;
                }
                (Event::Start(_), None) => (shown, depth) = (Some(String::new()), 1),
                (Event::Start(element), Some(text)) => {
                    depth += 1;
                    match element.name().as_ref() {
                        "text:p" | "text:line-break" => text.push('\n'),
                        "text:tab" => text.push('\t'),
                        "text:s" => {
                            let spaces = count(&attributes(&element, ["text:c"])?[0])? as usize;
                            text.extend(std::iter::repeat_n(' ', spaces.min(LARGEST_INPUT)));
                        }
                        _ => {}
                    }
                }
                (Event::Text(piece), Some(text)) if depth > 0 => text.push_str(&piece.xml10_content()),
                (Event::CData(piece), Some(text)) => text.push_str(&piece.xml10_content()),
                (Event::GeneralRef(name), Some(text)) => {
                    text.push_str(&unescape(&format!("&{};", name.xml10_content())).map_err(broken)?);
                }
                (Event::End(_), _) if depth == 0 => return Ok(shown),
                (Event::End(_), _) => depth -= 1,
                (Event::Eof, _) => return Err(broken("it ends within a cell")),
                _ => {}
            }
            if shown.as_ref().is_some_and(|text| text.len() > LARGEST_INPUT) {
                return Err(too_large(self.row));
            }
        }
    }
}

/// Each is empty if the element lacks it.
fn attributes<const N: usize>(element: &BytesStart, names: [&str; N]) -> Result<[String; N], String> {
    let mut values = [const { String::new() }; N];
    for attribute in element.attributes().with_checks(false) {
        let attribute = attribute.map_err(broken)?;
        if let Some(index) = names.iter().position(|name| *name == attribute.key.as_ref()) {
            values[index] = unescape(&attribute.value).map_err(broken)?.into_owned();
        }
    }
    Ok(values)
}

/// A count that is not stated is 1.
fn count(text: &str) -> Result<u32, String> {
    if text.is_empty() { Ok(1) } else { parse(text) }
}

fn parse<N: FromStr>(text: &str) -> Result<N, String> {
    text.trim().parse().map_err(|_| broken(format!("`{text}` stands where a number belongs")))
}
