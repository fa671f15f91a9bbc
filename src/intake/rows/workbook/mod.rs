//! Workbooks. Each format gives a sheet's cells in order, and `sheet` makes a table of them.

mod cell;
mod ods;
mod sheet;
#[cfg(test)]
mod tests;
mod xls;
mod xlsx;

use std::fmt::Display;
use std::io::{self, Read, Seek, SeekFrom};

use zip::ZipArchive;

use self::cell::Placed;
use super::{Header, Reading, Sink};
use crate::text::size;

const ZIP: &[u8] = b"PK\x03\x04";
/// Holds an `.xls`, or an `.xlsx` that has a password.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";
pub const LARGEST_UNPACKED: u64 = 1 << 30;
const LOCKED: &str = "it is locked with a password; save a copy that has none";

pub fn is_workbook(head: &[u8]) -> bool {
    head.starts_with(ZIP) || head.starts_with(COMPOUND_FILE)
}

/// What to take from a workbook.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub sheet: Option<&'a str>,
    /// Whether the task may read more of a row than the fields that it names.
    pub reads_whole_rows: bool,
    /// In bytes, unpacked. Most of that may be held in memory.
    pub largest: u64,
}

struct Sheet {
    name: String,
    is_hidden: bool,
    is_empty: bool,
}

/// Row by row, and from left to right.
type Cells<'a> = Box<dyn Iterator<Item = Result<Placed, String>> + 'a>;

trait Book {
    fn sheets(&mut self) -> Result<Vec<Sheet>, String>;

    fn cells(&mut self, sheet: &str) -> Result<Cells<'_>, String>;
}

/// Returns the sheet's header.
pub fn read(
    file: impl Read + Seek,
    selection: Selection,
    reading: Reading,
    sink: Sink,
) -> Result<Option<Header>, String> {
    let mut book = open(file, selection.largest)?;
    let Some(name) = choose(book.sheets()?, selection.sheet)? else { return Ok(None) };
    sheet::read(book.cells(&name)?, selection.reads_whole_rows, reading, sink)
}

/// The bytes tell the format, since programs export one under the name of another.
fn open<'a>(mut file: impl Read + Seek + 'a, largest: u64) -> Result<Box<dyn Book + 'a>, String> {
    let mut head = [0; 4];
    file.read_exact(&mut head).map_err(broken)?;
    if head == COMPOUND_FILE {
        let is_too_large = file.seek(SeekFrom::End(0)).map_err(broken)? > largest;
        return if is_too_large { Err(too_large(largest)) } else { Ok(Box::new(xls::open(file)?)) };
    }
    let mut package = ZipArchive::new(file).map_err(broken)?;
    check_parts(&mut package, largest)?;
    let has = |part: &str| package.index_for_name(part).is_some();
    if has("META-INF/manifest.xml") {
        Ok(Box::new(ods::Ods::open(package)?))
    } else if has("[Content_Types].xml") && !["xl/workbook.bin", "word/document.xml"].into_iter().any(has) {
        Ok(Box::new(xlsx::Xlsx::open(package)?))
    } else {
        Err("it is no .xlsx, .xls or .ods workbook; save it as one, or unpack it if it is an archive".into())
    }
}

/// Unpacks each part and discards it, to test its checksum and that it is no larger than it claims.
fn check_parts(package: &mut ZipArchive<impl Read + Seek>, largest: u64) -> Result<(), String> {
    let mut claimed = 0u64;
    for index in 0..package.len() {
        let part = package.by_index_raw(index).map_err(broken)?;
        if part.encrypted() {
            return Err(LOCKED.into());
        }
        claimed = claimed.saturating_add(part.size());
    }
    if claimed > largest {
        return Err(too_large(largest));
    }
    (0..package.len()).try_for_each(|index| {
        let part = package.by_index(index).map_err(broken)?;
        let claimed = part.size();
        let unpacked = io::copy(&mut part.take(claimed + 1), &mut io::sink()).map_err(broken)?;
        if unpacked > claimed { Err(broken("a part is larger than it claims")) } else { Ok(()) }
    })
}

fn too_large(largest: u64) -> String {
    format!("it unpacks to more than {}; split it, or save the sheet as CSV", size(largest))
}

/// Whether a small part of the package has any of these texts in it.
fn mentions(package: &mut ZipArchive<impl Read + Seek>, part: &str, texts: &[&str]) -> Result<bool, String> {
    let Some(index) = package.index_for_name(part) else { return Ok(false) };
    let mut bytes = Vec::new();
    package.by_index(index).map_err(broken)?.take(16 << 20).read_to_end(&mut bytes).map_err(broken)?;
    let xml = String::from_utf8_lossy(&bytes);
    Ok(texts.iter().any(|text| xml.contains(text)))
}

/// `None` if every sheet is empty.
fn choose(sheets: Vec<Sheet>, wanted: Option<&str>) -> Result<Option<String>, String> {
    let listed = |sheets: &[Sheet]| {
        let names: Vec<_> = sheets.iter().map(|sheet| format!("`{}`", sheet.name)).collect();
        rienda_actors::json::clip(&names.join(", "), 400)
    };
    if let Some(wanted) = wanted {
        let is_alike = |sheet: &&Sheet| sheet.name.trim().to_lowercase() == wanted.trim().to_lowercase();
        let found = sheets.iter().find(|sheet| sheet.name == wanted).or_else(|| sheets.iter().find(is_alike));
        let missing = || format!("it has no sheet `{wanted}`; its sheets are {}", listed(&sheets));
        return found.map(|sheet| Some(sheet.name.clone())).ok_or_else(missing);
    }
    let (hidden, shown): (Vec<_>, Vec<_>) = sheets.into_iter().filter(|it| !it.is_empty).partition(|it| it.is_hidden);
    match (&shown[..], &hidden[..]) {
        ([only], _) => Ok(Some(only.name.clone())),
        ([], []) => Ok(None),
        ([], _) => Err(format!("only hidden sheets are filled ({}); choose one with --sheet NAME", listed(&hidden))),
        _ => Err(format!("it has several sheets ({}); choose one with --sheet NAME", listed(&shown))),
    }
}

pub fn broken(cause: impl Display) -> String {
    let cause = rienda_actors::json::clip(&cause.to_string(), 200);
    format!("the workbook is damaged or incomplete ({cause}); fetch it again, or open it and save a copy")
}
