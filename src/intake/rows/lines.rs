//! Checks the text before the CSV parser sees it, since that silently joins rows at a stray quote.

use std::io::{self, Read};

use super::at;
use crate::intake::LARGEST_INPUT;

const ADVICE: &str = "put the whole value in quotes, and write each quote inside it as two";

#[derive(Clone, Copy, PartialEq)]
enum Place {
    CellStart,
    Bare,
    Quoted,
    /// The quote ends the value, unless another follows.
    AfterQuote,
    /// In spaces after a quoted value.
    Closed,
}

/// Ends every line with `\n`, which is all that the parser counts. An error begins with its line.
pub struct Lines<R> {
    text: R,
    separator: u8,
    /// Drops the spaces after a separator, which would hide an opening quote.
    is_spaced: bool,
    place: Place,
    after_return: bool,
    line: u64,
    row_line: u64,
    row_bytes: usize,
}

impl<R> Lines<R> {
    pub fn new(text: R, separator: u8, is_spaced: bool) -> Self {
        let place = Place::CellStart;
        Self { text, separator, is_spaced, place, after_return: false, line: 1, row_line: 1, row_bytes: 0 }
    }

    fn refuse<T>(&self, why: impl std::fmt::Display) -> io::Result<T> {
        Err(io::Error::other(at(self.row_line, why)))
    }

    /// What the parser gets in place of this byte.
    fn pass(&mut self, byte: u8) -> io::Result<Option<u8>> {
        let byte = match (std::mem::replace(&mut self.after_return, byte == b'\r'), byte) {
            (true, b'\n') => return Ok(None),
            (_, b'\r') => b'\n',
            (_, byte) => byte,
        };
        self.row_bytes += 1;
        if self.row_bytes > LARGEST_INPUT {
            let limit = crate::text::size(LARGEST_INPUT as u64);
            return self.refuse(format!("the row is larger than {limit}, or a quote in it is never closed"));
        }
        self.place = match (self.place, byte) {
            (Place::Quoted, b'"') => Place::AfterQuote,
            (Place::Quoted, _) | (Place::CellStart | Place::AfterQuote, b'"') => Place::Quoted,
            _ if byte == self.separator || byte == b'\n' => Place::CellStart,
            (Place::CellStart, b' ') if self.is_spaced => return Ok(None),
            (Place::AfterQuote | Place::Closed, b' ') => Place::Closed,
            (Place::AfterQuote | Place::Closed, _) => {
                return self.refuse(format!("text follows a closing quote; {ADVICE}"));
            }
            _ => Place::Bare,
        };
        self.line += u64::from(byte == b'\n');
        if byte == b'\n' && self.place == Place::CellStart {
            (self.row_line, self.row_bytes) = (self.line, 0);
        }
        Ok((self.place != Place::Closed).then_some(byte))
    }
}

impl<R: Read> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (length, mut kept) = (self.text.read(buffer).or_else(|error| self.refuse(error))?, 0);
            if length == 0 && self.place == Place::Quoted {
                return self.refuse(format!("a quote is never closed; {ADVICE}"));
            }
            for index in 0..length {
                if let Some(byte) = self.pass(buffer[index])? {
                    buffer[kept] = byte;
                    kept += 1;
                }
            }
            if kept > 0 || length == 0 {
                return Ok(kept);
            }
        }
    }
}
