//! A batch's results as CSV.

use std::borrow::Cow;

use rienda_actors::json::Json;

use crate::desk::view::Job;
use crate::intake::batch::output_columns;
use crate::intake::rows::plain;
use crate::server::view::{Batch, InUse};
use crate::sheet::shown;
use crate::text::printable;

/// The input's columns, then the output's, then how the job ended.
pub struct Columns {
    inputs: Vec<String>,
    outputs: Vec<String>,
    /// Whether there is one more column, for outputs that do not fit the others.
    has_whole: bool,
}

impl Columns {
    /// Rows that were `stored` earlier follow the output schema that their task had then.
    pub fn new(batch: &Batch, stored: &[InUse]) -> Self {
        let mut schemas: Vec<_> = stored.iter().map(|it| output_columns(&it.definition)).collect();
        if stored.is_empty() {
            schemas.push(batch.output_columns.clone());
        }
        let (has_whole, mut outputs) = (schemas.iter().any(Vec::is_empty), Vec::new());
        for name in schemas.into_iter().flatten() {
            if !outputs.contains(&name) {
                outputs.push(name);
            }
        }
        Self { inputs: batch.columns.clone(), outputs, has_whole }
    }

    pub fn header(&self) -> Vec<u8> {
        let mut header = if self.inputs.is_empty() { vec!["input".to_owned()] } else { self.inputs.clone() };
        let outputs = self.outputs.iter().map(String::as_str).chain(self.has_whole.then_some("output"));
        for mut name in outputs.chain(["state", "error", "job"]).map(String::from) {
            while header.contains(&name) {
                name.insert_str(0, "rienda_");
            }
            header.push(name);
        }
        csv_row(header)
    }

    pub fn row(&self, job: &Job, why: &str) -> Vec<u8> {
        let Job { input, output, .. } = job;
        let (given, made) = (input.fields(), output.fields());
        let named =
            |fields: &[(Cow<str>, Json)], name: &str| Some(fields.iter().find(|(own, _)| own == name)?.1.clone());
        // An earlier prompt may have spelt the column in another way.
        let respelt = |name: &String| {
            let mut others = given.iter().filter(|(other, _)| !self.inputs.iter().any(|column| column == other));
            others.find(|(other, _)| plain(other) == plain(name)).map(|(_, value)| value.clone())
        };
        let inputs = self.inputs.iter().map(|name| named(&given, name).or_else(|| respelt(name)));
        let outputs = self.outputs.iter().map(|name| named(&made, name));
        let whole = self.has_whole.then(|| Some(output.clone()).filter(|_| !self.fits(output)));
        let values = inputs.chain(self.inputs.is_empty().then(|| Some(input.clone()))).chain(outputs).chain(whole);
        let cells = values.map(|value| value.filter(|it| !it.is_null()).map(|it| shown(&it)).unwrap_or_default());
        csv_row(cells.chain([job.state.to_string(), why.to_owned(), job.id.to_string()]))
    }

    /// Whether the row lacks some of this output.
    pub fn leaves_out(&self, output: &Json) -> bool {
        !self.has_whole && !output.is_null() && !self.fits(output)
    }

    fn fits(&self, output: &Json) -> bool {
        let has_column = |(name, _): &(Cow<str>, _)| self.outputs.iter().any(|column| column == name);
        !self.outputs.is_empty() && output.is_object() && output.fields().iter().all(has_column)
    }
}

fn csv_row(cells: impl IntoIterator<Item = String>) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
    writer.write_record(cells.into_iter().map(|cell| defused(&cell))).expect("writing to memory");
    writer.into_inner().expect("writing to memory")
}

/// A spreadsheet runs a cell that begins like a formula, and shows it as text after an apostrophe.
fn defused(cell: &str) -> String {
    let cell = printable(&cell.replace("\r\n", "\n"));
    let is_number = cell.parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula =
        cell.starts_with('\t') || cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula && !is_number { format!("'{cell}") } else { cell }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_is_a_formula_and_numbers_stay_numbers() {
        let row = csv_row(["=1+1", " @x", "-2+3", "-2.5", "007", "a,\"b\""].map(String::from));
        assert_eq!(String::from_utf8(row).unwrap(), "'=1+1,' @x,'-2+3,-2.5,007,\"a,\"\"b\"\"\"\n");
    }

    #[test]
    fn an_added_column_never_takes_the_name_of_an_inputs() {
        let columns = Columns { inputs: vec!["state".into()], outputs: Vec::new(), has_whole: true };
        assert_eq!(columns.header(), b"state,output,rienda_state,error,job\n");
    }
}
