//! Rows that the command line has read already, on their way to the daemon.
//!
//! The daemon opens no user's path, and a large workbook takes memory that it should not risk. So the command line reads
//! those, and sends a mark and then one entry a line.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Write};

use rienda_actors::json::{self, Json};
use serde::{Deserialize, Serialize};

use super::{Header, Place, Row, Sink, at};
use crate::intake::LARGEST_INPUT;

/// The NUL makes a daemon that does not know this format refuse it as binary.
pub(super) const MARK: &[u8] = b"\0rienda rows 1\n";
/// Room for a row of the largest size, and its place.
const LONGEST_ENTRY: u64 = 2 * LARGEST_INPUT as u64;

#[derive(Serialize, Deserialize)]
enum Entry {
    /// A table's names as they were written, ahead of its rows.
    Header(Vec<String>, Option<char>),
    Row(Place, Json),
}

pub struct Writer<W> {
    out: W,
    has_header: bool,
    pub bytes: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(MARK)?;
        Ok(Self { out, has_header: false, bytes: MARK.len() as u64 })
    }

    pub fn push(&mut self, Row { place, value, header }: Row) -> io::Result<()> {
        self.begin(header)?;
        self.write(&Entry::Row(place, value))
    }

    /// A table with no rows has a header too.
    pub fn finish(mut self, header: Option<&Header>) -> io::Result<()> {
        self.begin(header)?;
        self.out.flush()
    }

    fn begin(&mut self, header: Option<&Header>) -> io::Result<()> {
        match header {
            Some(header) if !std::mem::replace(&mut self.has_header, true) => {
                self.write(&Entry::Header(header.written().to_vec(), header.separator))
            }
            _ => Ok(()),
        }
    }

    fn write(&mut self, entry: &Entry) -> io::Result<()> {
        let line = json::encode(entry) + "\n";
        self.bytes += line.len() as u64;
        self.out.write_all(line.as_bytes())
    }
}

pub(super) fn read(entries: impl Read, needed: &BTreeSet<String>, sink: Sink) -> Result<Option<Header>, String> {
    let (mut entries, mut header, mut line) = (BufReader::new(entries), None, Vec::new());
    for number in 2.. {
        line.clear();
        if entries.by_ref().take(LONGEST_ENTRY).read_until(b'\n', &mut line).map_err(|error| at(number, error))? == 0 {
            break;
        }
        match serde_json::from_slice(&line).map_err(|error| at(number, error))? {
            Entry::Header(written, separator) => {
                header.insert(Header::new(written, needed).map_err(|why| at(number, why))?).separator = separator
            }
            Entry::Row(place, value) => {
                sink(Row { place: place.clone(), value, header: header.as_ref() }).map_err(|why| place.says(why))?
            }
        }
    }
    Ok(header)
}
