//! Reads a stream of server-sent events on its way through, for its usage, its errors and its end.

use serde_json::Value;

use super::sse::{Event, Splitter};
use super::wire::Milestone;
use super::{Api, failure};

#[derive(Default)]
pub struct Scanner {
    splitter: Splitter,
    /// A body that holds the usage as a whole answer would. Anthropic reports its input first and its output last.
    pub usage: Value,
    /// Something of the answer has come.
    pub has_begun: bool,
    /// Whether the answer's end was seen. SDKs would take a stream that is cut off for a whole one.
    pub has_end_marker: bool,
    /// Its very last event has come. Usage can follow a finish reason.
    pub is_over: bool,
    /// The first event that holds an error.
    pub error: Option<Value>,
}

impl Scanner {
    /// Returns the events that these bytes complete.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Event> {
        let events = self.splitter.feed(bytes);
        self.scan(events)
    }

    /// For the end of the stream, which may lack its last blank line.
    pub fn finish(&mut self) -> Vec<Event> {
        let events = self.splitter.finish();
        self.scan(events)
    }

    /// An event was too long to be read.
    pub fn has_overflowed(&self) -> bool {
        self.splitter.has_overflowed
    }

    fn scan(&mut self, mut events: Vec<Event>) -> Vec<Event> {
        events.retain(|event| {
            let counts = !self.is_over;
            if counts {
                self.read(&event.value);
            }
            counts
        });
        events
    }

    fn read(&mut self, event: &Value) {
        for path in Api::real().flat_map(|api| api.wire().vendor().streamed_usage) {
            let field = path.rsplit('/').next().unwrap_or_default();
            // `Value::pointer` would allocate for each name, in every event.
            let figures = path.split('/').skip(1).fold(event, |at, name| &at[name]).as_object().into_iter().flatten();
            for (name, figure) in figures.filter(|(_, figure)| !figure.is_null()) {
                self.usage[field][name] = figure.clone();
            }
        }
        let milestone = Api::real().find_map(|api| api.wire().milestone(event));
        self.has_begun |= milestone != Some(Milestone::Opened);
        self.has_end_marker |= matches!(milestone, Some(Milestone::Finished | Milestone::Closed));
        self.is_over |= milestone == Some(Milestone::Closed);
        if self.error.is_none() && failure::is_in(event) {
            self.error = Some(event.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Scanner;

    fn scanned(stream: &str, chunk: usize) -> Scanner {
        let mut scanner = Scanner::default();
        stream.as_bytes().chunks(chunk).for_each(|bytes| drop(scanner.feed(bytes)));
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
