//! Guesses a request's tokens from its size, and learns from what providers report.

use crate::usage::Usage;

const BYTES_PER_TOKEN: f64 = 4.0;
/// The guess for an answer, until one has been seen.
const FIRST_OUTPUT: f64 = 512.0;

/// What is known of a request before it is sent. A tool call has size zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub bytes: u64,
    pub max_tokens: Option<u32>,
}

impl Size {
    /// The input tokens of ordinary text of this size.
    pub fn plain_tokens(self) -> u64 {
        (self.bytes as f64 / BYTES_PER_TOKEN) as u64
    }
}

/// Running averages over recent requests.
#[derive(Clone, Copy, Debug)]
struct Averages {
    bytes: f64,
    input: f64,
    output: f64,
}

#[derive(Debug, Default)]
pub struct Estimator {
    averages: Option<Averages>,
    /// The estimate for the latest request.
    pub typical: Usage,
}

impl Estimator {
    pub fn estimate(&self, size: Size) -> Usage {
        if size.bytes == 0 {
            return Usage::default();
        }
        let per_byte = self.averages.map_or(1.0 / BYTES_PER_TOKEN, |seen| (seen.input / seen.bytes).clamp(0.01, 1.0));
        let output = self.averages.map_or(FIRST_OUTPUT, |seen| seen.output);
        Usage {
            input_tokens: (size.bytes as f64 * per_byte).ceil() as u64,
            output_tokens: output.min(size.max_tokens.map_or(f64::MAX, f64::from)).ceil().max(1.0) as u64,
            ..Usage::default()
        }
    }

    /// The tokens of a usual request, and at least one.
    pub fn mean(&self) -> f64 {
        self.averages.map_or(self.typical.total() as f64, |seen| seen.input + seen.output).max(1.0)
    }

    pub fn learn(&mut self, size: Size, used: Usage) {
        let (input, output) = (used.input_tokens as f64, used.output_tokens as f64);
        let new = Averages { bytes: size.bytes.max(1) as f64, input, output };
        let old = self.averages.unwrap_or(new);
        let blend = |old: f64, new: f64| old + (new - old) * 0.1;
        self.averages = Some(Averages {
            bytes: blend(old.bytes, new.bytes),
            input: blend(old.input, new.input),
            output: blend(old.output, new.output),
        });
    }
}
