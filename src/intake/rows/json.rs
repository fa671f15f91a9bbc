//! JSON values one after another, as in JSONL, or one array of them.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use rienda_actors::json::{Json, Mended};
use serde::Deserializer as _;
use serde::de::{self, SeqAccess, Visitor};
use serde_json::Deserializer;

use super::{NOT_UTF8, Place, Row, Sink, at};
use crate::intake::LARGEST_INPUT;

/// Where the row that is being read began. The parser knows only where it gave up, which for a row
/// that is cut off is some later line.
#[derive(Default)]
struct Position {
    newlines: Cell<u64>,
    row_line: Cell<Option<u64>>,
    row_bytes: Cell<usize>,
}

impl Position {
    fn line(&self) -> u64 {
        self.row_line.get().unwrap_or(self.newlines.get() + 1)
    }

    fn deliver(&self, value: Json, sink: Sink) -> Result<(), String> {
        sink(Row { place: Place::Line(self.line()), value, header: None }).map_err(|why| at(self.line(), why))?;
        self.row_line.set(None);
        self.row_bytes.set(0);
        Ok(())
    }

    fn explain(&self, error: &serde_json::Error) -> String {
        let text = error.to_string();
        let cause = match text.split(" at line ").next().unwrap_or_default() {
            cause if error.is_io() => return at(self.line(), cause),
            _ if error.is_eof() => "the row is cut off",
            "invalid unicode code point" => NOT_UTF8,
            cause => cause,
        };
        let found_at =
            if error.line() as u64 == self.line() { format!(" at column {}", error.column()) } else { String::new() };
        at(self.line(), format!("not valid JSON{found_at}: {cause}"))
    }
}

/// The parser reads one byte at a time, so this sees exactly how far it is.
struct Tracked<'a, R>(R, &'a Position);

impl<R: Read> Read for Tracked<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (length, position) = (self.0.read(buffer)?, self.1);
        for byte in &buffer[..length] {
            match byte {
                b'\n' => position.newlines.update(|lines| lines + 1),
                b' ' | b'\t' | b'\r' | b',' | b'[' => {}
                _ => position.row_line.set(Some(position.line())),
            }
        }
        position.row_bytes.update(|bytes| bytes + length);
        if position.row_bytes.get() > LARGEST_INPUT {
            return Err(io::Error::other(format!(
                "the row is larger than {}",
                crate::text::size(LARGEST_INPUT as u64)
            )));
        }
        Ok(length)
    }
}

pub fn read(text: impl Read, head: &[u8], sink: Sink) -> Result<(), String> {
    let position = Position::default();
    let mut parser = Deserializer::from_reader(Tracked(Mended::new(BufReader::new(text)), &position));
    if !is_one_array(head) {
        return parser
            .into_iter()
            .try_for_each(|row| position.deliver(row.map_err(|error| position.explain(&error))?, sink));
    }
    let mut refusal = None;
    let read = parser.deserialize_seq(Elements { position: &position, sink, refusal: &mut refusal });
    read.and_then(|()| parser.end()).map_err(|error| refusal.unwrap_or_else(|| position.explain(&error)))
}

/// Whether the file is one array, and not lines that each hold an array.
fn is_one_array(head: &[u8]) -> bool {
    let mut values = Deserializer::from_slice(head).into_iter::<de::IgnoredAny>();
    head.trim_ascii_start().starts_with(b"[") && !matches!((values.next(), values.next()), (Some(Ok(_)), Some(_)))
}

struct Elements<'a, 's> {
    position: &'a Position,
    sink: Sink<'s>,
    refusal: &'a mut Option<String>,
}

impl<'de> Visitor<'de> for Elements<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        while let Some(row) = elements.next_element()? {
            self.position.deliver(row, self.sink).map_err(|why| de::Error::custom(self.refusal.insert(why)))?;
        }
        Ok(())
    }
}
