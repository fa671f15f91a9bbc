//! Reads a stream of server-sent events on its way through, for its usage, its errors and its end.

use rienda_actors::json;
use serde_json::Value;

use super::wire::Milestone;
use super::{Api, LARGEST_ANSWER, failure};

#[derive(Default)]
pub struct Scanner {
    /// The line that has not ended yet.
    line: Vec<u8>,
    /// The lines of data of the event that has not ended yet.
    data: Vec<u8>,
    /// A body that holds the usage as a whole answer would. Anthropic reports its input first and its output last.
    pub usage: Value,
    /// Something of the answer has come.
    pub has_begun: bool,
    /// SDKs take a stream that is cut off for a whole one.
    pub has_end_marker: bool,
    /// Its very last event has come. Usage can follow a finish reason.
    pub is_over: bool,
    /// The first event that holds an error.
    pub error: Option<Value>,
}

impl Scanner {
    pub fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            // An event past the limit still goes to the client, and is only not understood here.
            if self.line.len() + self.data.len() < LARGEST_ANSWER {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    /// For the end of the stream, which may lack its last blank line.
    pub fn finish(&mut self) {
        self.end_line();
        self.end_line();
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
        } else if line.trim_ascii().is_empty() && !self.data.is_empty() {
            let data = std::mem::take(&mut self.data);
            self.read(data.trim_ascii());
        }
    }

    fn read(&mut self, data: &[u8]) {
        let event = json::read(data).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(data)));
        for path in Api::real().flat_map(|api| api.wire().vendor().streamed_usage) {
            let field = path.rsplit('/').next().unwrap_or_default();
            let figures = event.pointer(path).and_then(Value::as_object).into_iter().flatten();
            for (name, figure) in figures.filter(|(_, figure)| figure.is_number()) {
                self.usage[field][name] = figure.clone();
            }
        }
        let milestone = Api::real().find_map(|api| api.wire().milestone(&event));
        self.has_begun |= milestone != Some(Milestone::Opened);
        self.has_end_marker |= matches!(milestone, Some(Milestone::Finished | Milestone::Closed));
        self.is_over |= milestone == Some(Milestone::Closed);
        if self.error.is_none() && failure::is_in(&event) {
            self.error = Some(event);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Scanner;

    fn scanned(stream: &str, chunk: usize) -> Scanner {
        let mut scanner = Scanner::default();
        stream.as_bytes().chunks(chunk).for_each(|bytes| scanner.feed(bytes));
        scanner.finish();
        scanner
    }

    #[test]
    fn usage_adds_up_across_events_however_the_bytes_are_cut() {
        let stream = concat!(
            "event: message_start\r\ndata: {\"message\":{\"usage\":{\"input_tokens\":9,\"output_tokens\":1}}}\r\n\r\n",
            ": ping\n\ndata: {\"usage\":\ndata: {\"input_tokens\":null,\"output_tokens\":40}}\n\n",
            "data: {\"type\":\"message_stop\"}"
        );
        for chunk in 1..stream.len() {
            let scanner = scanned(stream, chunk);
            assert_eq!(scanner.usage["usage"], json!({"input_tokens": 9, "output_tokens": 40}));
            assert!(scanner.has_end_marker && scanner.error.is_none());
        }
    }

    #[test]
    fn a_stream_that_stops_early_has_no_end_marker() {
        let scanner = scanned("data: {\"choices\":[{\"delta\":{},\"finish_reason\":null}]}\n\n", 7);
        assert!(scanner.has_begun && !scanner.has_end_marker);
    }

    #[test]
    fn an_error_counts_even_after_a_finish_reason() {
        let stream = "data: {\"choices\":[{\"finish_reason\":\"stop\"}]}\n\ndata: {\"error\":{\"code\":503}}\n\ndata: [DONE]\n\n";
        assert_eq!(scanned(stream, 5).error, Some(json!({"error": {"code": 503}})));
    }
}
