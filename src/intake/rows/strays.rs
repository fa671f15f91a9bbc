//! Finds the rows of a table that are not data: totals, footers and repeated headers.

use csv::StringRecord;

use super::plain;

/// What spreadsheets write before their totals, in lower case and letters alone.
const LABELS: &str = "total totals subtotal grandtotal sum totalgeneral totalgénéral totalgeral totales totale totaal \
    suma soma somme summe gesamt gesamtergebnis ergebnis razem итого 合計 合计 总计 합계";

const UNITS: [&str; 16] =
    ["", "$", "€", "£", "%", "usd", "eur", "gbp", "kg", "lb", "km", "cm", "mm", "ms", "pcs", "°c"];

pub struct Strays {
    /// The header's names, in their plain form and sorted.
    header: Vec<String>,
    /// Each column's sum so far, and how many figures other than zero went into it.
    sums: Vec<(f64, u64)>,
    /// Whether every row so far begins with an id. `None` before the first row.
    begins_with_ids: Option<bool>,
}

impl Strays {
    pub fn new(header: &StringRecord) -> Self {
        Self { header: names(header), sums: vec![(0.0, 0); header.len()], begins_with_ids: None }
    }

    pub fn check(&mut self, row: &StringRecord, is_last: bool) -> Result<(), String> {
        let what = if self.is_header(row) {
            "the header again"
        } else if self.is_totals(row, is_last) {
            "a row of totals"
        } else if self.is_units(row) {
            "a row of units"
        } else if row.len() == 1 && self.is_note(&row[0]) {
            "a note, or a row with another separator"
        } else {
            let is_id = row[0].contains(|c: char| c.is_ascii_digit()) && !row[0].trim().contains(' ');
            *self.begins_with_ids.get_or_insert(true) &= is_id;
            for ((sum, terms), cell) in self.sums.iter_mut().zip(row) {
                if let Some(figure) = figure(cell).filter(|figure| *figure != 0.0) {
                    (*sum, *terms) = (*sum + figure, *terms + 1);
                }
            }
            return Ok(());
        };
        Err(refusal(what, row))
    }

    fn is_header(&self, row: &StringRecord) -> bool {
        let first = row.iter().map(name).find(|name| !name.is_empty());
        first.is_some_and(|first| self.header.contains(&first)) && names(row) == self.header
    }

    /// A label alone is not enough, since a firm or a word in a list may be called Total.
    fn is_totals(&self, row: &StringRecord, is_last: bool) -> bool {
        let cells = || row.iter().map(str::trim).filter(|cell| !cell.is_empty());
        let Some(first) = cells().next().filter(|_| self.header.len() > 1) else { return false };
        let begins_with_figure = |cell: &str| cell.split(' ').next().and_then(figure).or(figure(cell)).is_some();
        if !cells().skip(1).all(begins_with_figure) {
            return false;
        }
        let is_sum = |((sum, terms), cell): (&(f64, u64), &str)| {
            *terms > 1 && figure(cell).is_some_and(|figure| (figure - sum).abs() < 0.011)
        };
        let adds_up = self.sums.iter().zip(row).any(is_sum);
        let is_label = |text: &str| {
            let letters = text.to_lowercase().replace(|c: char| !c.is_alphabetic(), "");
            LABELS.split(' ').any(|label| label == letters)
        };
        let (is_labelled, has_gaps) =
            (is_label(first.split('(').next().unwrap_or(first)), cells().count() < self.header.len());
        let is_unlabelled = row[0].trim().is_empty() && figure(first).is_some();
        (is_labelled && (is_last || has_gaps || adds_up))
            || (adds_up && first.split(' ').any(is_label))
            || (adds_up && is_last && is_unlabelled)
    }

    /// Whether a row with only this cell is a note, and not data whose other cells are empty.
    fn is_note(&self, cell: &str) -> bool {
        let width = self.header.len();
        let has_other_separator = [',', ';', '\t', '|'].iter().any(|separator| cell.split(*separator).count() == width);
        let is_no_id = self.begins_with_ids == Some(true) && (cell.trim().contains(' ') || has_other_separator);
        width > 1
            && (is_no_id || cell.starts_with("# ") || !cell.contains(|c: char| c.is_alphanumeric() || !c.is_ascii()))
    }

    fn is_units(&self, row: &StringRecord) -> bool {
        let is_unit = |cell: &str| UNITS.contains(&&*cell.trim().trim_matches(['(', ')', '[', ']']).to_lowercase());
        self.begins_with_ids.is_none() && self.header.len() > 1 && row.iter().all(is_unit)
    }
}

pub fn refusal(what: &str, row: &StringRecord) -> String {
    let cells: Vec<_> = row.iter().skip_while(|cell| cell.is_empty()).collect();
    let start = rienda_actors::json::clip(&cells.join(", "), 60);
    let start = if cells.is_empty() { start } else { format!(" ({start})") };
    format!("this looks like {what}{start}; remove it, or add --every-row to run it as a job")
}

/// Joining files with `cat` leaves a byte order mark in each later header, where it also hides an opening quote.
fn name(cell: &str) -> String {
    plain(cell.trim_matches(['\u{feff}', '"']).trim())
}

fn names(row: &StringRecord) -> Vec<String> {
    let mut names: Vec<_> = row.iter().map(name).filter(|name| !name.is_empty()).collect();
    names.sort();
    names
}

/// Good enough to notice a sum: the last mark begins the decimals, unless three digits follow it.
fn figure(cell: &str) -> Option<f64> {
    if cell.contains(char::is_alphabetic) {
        return None;
    }
    let digits = |text: &str| text.replace(|c: char| !c.is_ascii_digit() && c != '-', "");
    let parts = cell.rsplit_once(['.', ',']).filter(|(_, decimals)| digits(decimals).len() != 3);
    let (whole, decimals) = parts.unwrap_or((cell, ""));
    format!("{}.{}", digits(whole), digits(decimals)).parse().ok()
}
