//! Prints jobs one after another, without holding them all.

use std::io::Write;

use rienda_actors::job::State;
use rienda_actors::json::{clip, text};
use serde_json::{Map, Value};

use crate::cli::exit::Result;
use crate::cli::log;
use crate::server::view::Job;
use crate::text::{one_line, printable};

const LABEL: usize = 40;

pub enum Style {
    Json,
    /// For a list: what it is, and where it stands.
    Line,
    /// For a batch: which row it is, and its whole output, on one line.
    Result,
    /// For a single job: its output and nothing else.
    Output,
    /// The input's columns, the output or its properties, then how it ended.
    Csv {
        inputs: Vec<String>,
        outputs: Vec<String>,
    },
}

pub struct Printer {
    style: Style,
    unwritten: Vec<u8>,
}

impl Printer {
    pub fn new(style: Style) -> Self {
        let unwritten =
            if let Style::Csv { inputs, outputs } = &style { csv_row(csv_header(inputs, outputs)) } else { Vec::new() };
        Self { style, unwritten }
    }

    pub fn print(&mut self, job: &Job) -> Result {
        let (id, state) =
            (&job.id, job.reason.map_or(job.state.to_string(), |reason| format!("{} ({reason})", job.state)));
        let why = job.message.as_deref().filter(|_| job.state != State::Done);
        let out = &mut self.unwritten;
        match &self.style {
            Style::Json => writeln!(out, "{}", super::json(job))?,
            Style::Line => {
                let (age, input) = (job.created_at.strftime("%m-%d %H:%M:%SZ"), clip(&text(&job.input), 60));
                let why = why
                    .filter(|_| job.state != State::Queued)
                    .map(|why| format!("\n    {}", one_line(&clip(why, 600))));
                writeln!(out, "{id}  {age}  {}  {state}  {}{}", job.task, one_line(&input), why.unwrap_or_default())?;
            }
            Style::Result => {
                let why = why.filter(|_| job.state != State::Queued).unwrap_or_default();
                let result = if job.state == State::Done { text(&job.output) } else { why.into() };
                writeln!(out, "{id}  {state}  {}  => {}", one_line(&label(job)), one_line(&result))?;
            }
            Style::Output if job.state == State::Done => writeln!(out, "{}", printable(&text(&job.output)))?,
            Style::Output => {}
            Style::Csv { inputs, outputs } => {
                let ending = [job.state.to_string(), why.unwrap_or_default().to_owned(), id.to_string()];
                out.extend(csv_row(
                    cells(&job.input, inputs).into_iter().chain(cells(&job.output, outputs)).chain(ending),
                ));
            }
        }
        if self.unwritten.len() > 64 << 10 { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result {
        if !self.unwritten.is_empty() {
            log::above_progress(|| std::io::stdout().write_all(&std::mem::take(&mut self.unwritten)))?;
        }
        Ok(())
    }

    pub fn finish_with(mut self, job: &Job) -> Result {
        self.print(job).and_then(|()| self.flush())
    }
}

/// What tells a row from the others: its key, or else its first values. Field names are the same in all.
fn label(job: &Job) -> String {
    let values = |row: &Map<_, _>| row.values().take(LABEL).map(|it| clip(&text(it), LABEL)).collect::<Vec<_>>();
    let label = job
        .key
        .clone()
        .or_else(|| job.input.as_object().filter(|row| !row.is_empty()).map(|row| values(row).join(", ")));
    clip(&label.map_or_else(|| text(&job.input), Into::into), LABEL)
}

fn csv_header(inputs: &[String], outputs: &[String]) -> Vec<String> {
    let or_whole =
        |columns: &[String], whole: &str| if columns.is_empty() { vec![whole.to_owned()] } else { columns.to_vec() };
    let mut header = or_whole(inputs, "input");
    for mut name in or_whole(outputs, "output").into_iter().chain(["state", "error", "job"].map(String::from)) {
        while header.contains(&name) {
            name.insert_str(0, "rienda_");
        }
        header.push(name);
    }
    header
}

/// One cell for each column, or with no columns one for the whole value.
fn cells(value: &Value, columns: &[String]) -> Vec<String> {
    let cell = |value: &Value| if value.is_null() { String::new() } else { text(value).into_owned() };
    if columns.is_empty() { vec![cell(value)] } else { columns.iter().map(|column| cell(&value[column])).collect() }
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
        assert_eq!(csv_header(&["state".into()], &[]), ["state", "output", "rienda_state", "error", "job"]);
    }
}
