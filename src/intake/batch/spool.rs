//! Where checked rows wait to be stored.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use rienda_actors::json;
use rienda_actors::store::{NewJob, Result};
use serde::{Deserialize, Serialize};

use super::scratch_failed;
use crate::intake::rows::Place;

#[derive(Serialize, Deserialize)]
pub struct Spooled {
    /// In the user's file.
    pub place: Place,
    pub job: NewJob,
}

pub struct Spool(BufWriter<File>);

impl Spool {
    pub fn new(folder: &Path) -> Result<Self> {
        Ok(Self(BufWriter::new(tempfile::tempfile_in(folder).map_err(scratch_failed)?)))
    }

    pub fn push(&mut self, row: &Spooled) -> Result<()> {
        writeln!(self.0, "{}", json::encode(row)).map_err(scratch_failed)
    }

    /// All, or those at the positions of a sample.
    pub fn jobs(&mut self, sample: Option<BTreeSet<u64>>) -> Result<impl Iterator<Item = Result<NewJob>> + use<>> {
        let rows = (1..).zip(self.read()?).filter(move |(at, _)| sample.as_ref().is_none_or(|it| it.contains(at)));
        Ok(rows.map(|(position, row)| Ok(NewJob { position: position.try_into().ok(), ..row?.job })))
    }

    /// From the first row. Readings share one position, so each must end before the next begins.
    pub fn read(&mut self) -> Result<impl Iterator<Item = Result<Spooled>> + use<>> {
        let file = self.0.rewind().and_then(|()| self.0.get_ref().try_clone()).map_err(scratch_failed)?;
        Ok(BufReader::new(file)
            .lines()
            .map(|line| serde_json::from_str(&line.map_err(scratch_failed)?).map_err(scratch_failed)))
    }
}
