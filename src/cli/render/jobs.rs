//! Prints jobs one after another, without holding them all.

use std::io::Write;

use rienda_actors::job::State;
use rienda_actors::json::clip;

use super::Columns;
use crate::cli::exit::Result;
use crate::cli::log;
use crate::desk::view::Job;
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
    /// For a job whose output has been shown as it came.
    Nothing,
    Csv(Columns),
}

pub struct Printer {
    style: Style,
    unwritten: Vec<u8>,
    /// Jobs with output for which the table has no column.
    pub cut_short: u64,
}

impl Printer {
    pub fn new(style: Style) -> Self {
        let unwritten = if let Style::Csv(columns) = &style { columns.header() } else { Vec::new() };
        Self { style, unwritten, cut_short: 0 }
    }

    pub fn print(&mut self, job: &Job) -> Result {
        let (id, state) =
            (&job.id, job.reason.map_or(job.state.to_string(), |reason| format!("{} ({reason})", job.state)));
        let why = job.message.as_deref().filter(|_| job.state != State::Done);
        let out = &mut self.unwritten;
        match &self.style {
            Style::Json => writeln!(out, "{}", super::json(job))?,
            Style::Line => {
                let (age, input) = (job.created_at.strftime("%m-%d %H:%M:%SZ"), clip(&job.input.text(), 60));
                let why = why
                    .filter(|_| job.state != State::Queued)
                    .map(|why| format!("\n    {}", one_line(&clip(why, 600))));
                let cost = job.notable_cost().map(|cost| format!("  cost {cost}")).unwrap_or_default();
                let (task, input, why) = (&job.task, one_line(&input), why.unwrap_or_default());
                writeln!(out, "{id}  {age}  {task}  {state}{cost}  {input}{why}")?;
            }
            Style::Result => {
                let why = why.filter(|_| job.state != State::Queued).unwrap_or_default();
                let result = if job.state == State::Done { job.output.text() } else { why.into() };
                writeln!(out, "{id}  {state}  {}  => {}", one_line(&label(job)), one_line(&result))?;
            }
            Style::Output if job.state == State::Done => writeln!(out, "{}", printable(&job.output.text()))?,
            Style::Output | Style::Nothing => {}
            Style::Csv(columns) => {
                out.extend(columns.row(job, why.unwrap_or_default()));
                self.cut_short += u64::from(columns.leaves_out(&job.output));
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
    let values = || {
        job.input.fields().iter().take(LABEL).map(|(_, it)| clip(&crate::sheet::shown(it), LABEL)).collect::<Vec<_>>()
    };
    let label = job.key.clone().or_else(|| values().into_iter().reduce(|all, next| format!("{all}, {next}")));
    clip(&label.map_or_else(|| job.input.text(), Into::into), LABEL)
}
