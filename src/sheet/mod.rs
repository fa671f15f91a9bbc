//! A batch's results as a file: the user's own columns, then the output's, then how each row ended.

mod columns;
mod delimited;
#[cfg(test)]
mod tests;
mod workbook;

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use rienda_actors::json::encode;
use serde::Deserialize;

use self::columns::Columns;
pub use self::columns::shown;
pub use self::workbook::MOST_ROWS;
use crate::desk::view::Job;
use crate::intake::batch::About;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Format {
    Xlsx,
    Csv,
    Jsonl,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Jsonl => "application/jsonl",
        }
    }
}

/// The columns are known only after the last row, so rows wait in a file until then.
pub struct Sheet {
    format: Format,
    columns: Columns,
    about: About,
    scratch: PathBuf,
    waiting: BufWriter<File>,
    rows: u64,
}

pub struct Written {
    pub rows: u64,
    /// Texts that were too long for a cell.
    pub cut: u64,
}

impl Sheet {
    pub fn new(format: Format, about: About, scratch: &Path) -> io::Result<Self> {
        let (columns, waiting) = (Columns::new(&about), BufWriter::new(tempfile::tempfile_in(scratch)?));
        Ok(Self { format, columns, about, scratch: scratch.to_owned(), waiting, rows: 0 })
    }

    pub fn push(&mut self, job: &Job) -> io::Result<()> {
        self.rows += 1;
        match self.format {
            Format::Xlsx if self.rows > MOST_ROWS => {
                Err(io::Error::other(format!("a workbook holds {MOST_ROWS} rows; write them as .csv")))
            }
            Format::Xlsx | Format::Csv => writeln!(self.waiting, "{}", encode(&self.columns.take(job))),
            Format::Jsonl => writeln!(self.waiting, "{}", encode(job)),
        }
    }

    /// It blocks.
    pub fn finish(self, mut to: &File) -> io::Result<Written> {
        let Self { format, columns, about, scratch, waiting, rows } = self;
        let mut waiting = BufReader::new(waiting.into_inner()?);
        waiting.rewind()?;
        if format == Format::Jsonl {
            return io::copy(&mut waiting, &mut to).map(|_| Written { rows, cut: 0 });
        }
        let cells = waiting.lines().map(|line| Ok(columns.cells(serde_json::from_str(&line?)?)));
        let (titles, separator) = (columns.titles(), about.table.as_ref().map(|table| table.separator));
        let cut = match format {
            // A workbook's dates became ISO text on their way in. In any other file they were text already.
            Format::Xlsx => workbook::write(to, &titles, cells, separator == Some(None), &scratch)?,
            _ => delimited::write(to, &titles, cells, separator.flatten().unwrap_or(',')).map(|()| 0)?,
        };
        Ok(Written { rows, cut })
    }
}
