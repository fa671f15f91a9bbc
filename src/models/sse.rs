//! Splits a provider's bytes into server-sent events.
//!
//! A standard parser would drop Gemini's errors, which are bare JSON over several lines, and a last event that
//! lacks its blank line.

use std::mem::take;

use rienda_actors::json::{self, Json};
use serde_json::{Value, json};

use super::LARGEST_ANSWER;

/// The buffer capacity that is kept from one line to the next.
const USUAL_LINE: usize = 512;

pub struct Event {
    /// A string, if the data is no JSON.
    pub value: Value,
    data: Vec<u8>,
}

impl Event {
    fn new(data: Vec<u8>, is_error: bool) -> Self {
        let value = json::read(&data).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(data.trim_ascii())));
        let is_unmarked = is_error && !super::failure::is_in(&value);
        Self { value: if is_unmarked { json!({"type": "error", "error": value}) } else { value }, data }
    }

    /// It was meant as JSON and cannot be read, so whatever it held of the answer is lost.
    pub fn is_garbled(&self) -> bool {
        self.value.as_str().is_some_and(|text| text.contains('{')) || json::too_deep(&self.value)
    }

    /// What is at a JSON pointer, with the digits of its numbers.
    pub fn exact(&self, pointer: &str) -> Json {
        Json::read(&self.data).ok().and_then(|all| all.pointer(pointer)).unwrap_or_default()
    }

    /// The same for the items of a list.
    pub fn items(&self, pointer: &str) -> Vec<Json> {
        self.exact(pointer).items().collect()
    }
}

#[derive(Default)]
pub struct Splitter {
    /// The line that has not ended yet.
    line: Vec<u8>,
    after_return: bool,
    /// The data of the event that has not ended yet.
    data: Vec<u8>,
    is_error: bool,
    /// Lines of JSON that belong to no field.
    bare: Vec<u8>,
    /// An event was longer than [`LARGEST_ANSWER`], and the rest of it was skipped.
    pub has_overflowed: bool,
}

impl Splitter {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            let was_after_return = std::mem::replace(&mut self.after_return, piece.ends_with(b"\r"));
            if was_after_return && piece == b"\n" {
                continue;
            }
            if self.line.len() + self.data.len() + self.bare.len() < LARGEST_ANSWER {
                self.line.extend_from_slice(piece);
            } else {
                self.has_overflowed = true;
            }
            if piece.ends_with(b"\n") || piece.ends_with(b"\r") {
                self.end_line(&mut events);
            }
        }
        events
    }

    pub fn finish(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        self.end_line(&mut events);
        self.end_event(&mut events);
        events
    }

    fn end_line(&mut self, events: &mut Vec<Event>) {
        let mut whole = take(&mut self.line);
        let line = whole.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&whole);
        let colon = line.iter().position(|byte| *byte == b':').unwrap_or(0);
        match line.split_at(colon) {
            _ if line.trim_ascii().is_empty() => self.end_event(events),
            (b"data", rest) => self.data.extend_from_slice(&rest[1..]),
            (b"event", rest) => self.is_error = rest[1..].trim_ascii() == b"error",
            // llama.cpp has sent errors in a field of this name.
            (b"error", rest) => events.push(Event::new(rest[1..].to_vec(), true)),
            _ if !self.bare.is_empty() || line.starts_with(b"{") || line.starts_with(b"[") => {
                self.bare.extend_from_slice(line);
            }
            _ => {}
        }
        whole.clear();
        whole.shrink_to(USUAL_LINE);
        self.line = whole;
    }

    fn end_event(&mut self, events: &mut Vec<Event>) {
        let both = [(take(&mut self.data), take(&mut self.is_error)), (take(&mut self.bare), false)];
        let held = both.into_iter().filter(|(data, _)| !data.trim_ascii().is_empty());
        events.extend(held.map(|(data, is_error)| Event::new(data, is_error)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_however_their_lines_end_and_their_bytes_are_cut() {
        let stream = "\u{feff}data:{\"a\":\ndata: \"ñ\"}\n\n: ping\n\nid: 1\nretry\nevent: error\ndata: busy\n\n\
                      {\n  \"error\": {\n    \"code\": 503\n  }\n}\n\ndata:\n\ndata: [DONE]";
        let busy = json!({"type": "error", "error": "busy"});
        let expected = [json!({"a": "ñ"}), busy, json!({"error": {"code": 503}}), json!("[DONE]")];
        for stream in ["\n", "\r\n", "\r"].map(|ending| stream.replace('\n', ending)) {
            for size in 1..stream.len() {
                let mut splitter = Splitter::default();
                let mut events: Vec<_> = stream.as_bytes().chunks(size).flat_map(|it| splitter.feed(it)).collect();
                events.extend(splitter.finish());
                assert_eq!(events.into_iter().map(|event| event.value).collect::<Vec<_>>(), expected, "{stream:?}");
            }
        }
    }
}
