//! A tool's own `outcomes`, which go before the usual reading of its status or exit code.

use std::cell::LazyCell;

use rienda_actors::fault::{Class, Fault};
use rienda_actors::json::Json;
use rienda_actors::template::Scope;
use rienda_actors::world::Outcome;
use serde_json::json;

use super::{OutcomeKind, result};
use crate::config::file::{Outcomes, Sign};

/// What an endpoint or a command has answered.
pub struct Answered<'a> {
    /// The HTTP status, or the exit code.
    pub code: u16,
    pub usual: OutcomeKind,
    /// The body or stdout, with no secret in it.
    pub text: &'a str,
    pub is_whole: bool,
}

impl Answered<'_> {
    pub fn outcome(&self, outcomes: &Outcomes, fault: impl FnOnce() -> Fault) -> Outcome {
        let done = || result(self.text, self.is_whole);
        match self.verdict(outcomes) {
            Ok(verdict) => verdict.outcome(done, fault),
            Err(why) => {
                let message = format!("`outcomes` cannot judge the answer: {why}; it was: {}", fault().message);
                OutcomeKind::Unknown.outcome(done, || Fault::new(Class::Server, message))
            }
        }
    }

    /// Conditions are tried before codes. `refused` is tried last, since users give it the broadest condition.
    fn verdict(&self, Outcomes { done, not_run, refused, unknown }: &Outcomes) -> Result<OutcomeKind, String> {
        let lists = [
            (unknown, OutcomeKind::Unknown),
            (done, OutcomeKind::Done),
            (not_run, OutcomeKind::NotRun),
            (refused, OutcomeKind::Refused),
        ];
        let signs = || lists.iter().flat_map(|(signs, verdict)| signs.iter().map(move |sign| (sign, *verdict)));
        let by_code = signs().find(|(sign, _)| matches!(sign, Sign::Code(code) if *code == self.code));
        let by_code = by_code.map_or(self.usual, |(_, verdict)| verdict);

        let names =
            LazyCell::new(|| Scope::new(&json!({"status": self.code})).with("result", &Json::read_or_text(self.text)));
        for (sign, verdict) in signs() {
            let Sign::When(condition) = sign else { continue };
            // A 500 that also says `"ok": false` must not pass for a refusal.
            if by_code != OutcomeKind::Done && !condition.reads().contains("status") {
                continue;
            }
            if !self.is_whole {
                return Err("it was cut off".into());
            }
            if condition.holds(&names)? {
                return Ok(verdict);
            }
        }
        Ok(by_code)
    }
}
