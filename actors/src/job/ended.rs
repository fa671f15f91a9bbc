//! Jobs that are stored with their end, and never run.

use super::record::{Entry, Record};
use crate::fault::Reason;
use crate::json::encode;
use crate::step::StepId;
use crate::store::{Ended, Row};
use crate::summary::{Detail, State};
use crate::time::Timestamp;

impl Ended {
    /// Ends with the output of the job `done`. The output is journalled too, since that keeps its files stored.
    pub fn reusing(done: Row, at: Timestamp) -> Self {
        let Detail { output, model, .. } = done.summary.detail;
        let taken = Record::Borrowed { step: StepId::default(), from: done.id.to_string(), result: output.clone() };
        let detail = Detail { output, model, reused_from: Some(done.id), ..Detail::default() };
        Self::new(State::Done, None, detail, Some(taken), at)
    }

    pub fn invalid(why: String, at: Timestamp) -> Self {
        Self::new(State::Dead, Some(Reason::Invalid), Detail { message: Some(why), ..Detail::default() }, None, at)
    }

    fn new(state: State, reason: Option<Reason>, detail: Detail, cause: Option<Record>, at: Timestamp) -> Self {
        let records = cause.into_iter().chain([Record::Finished { state, reason, message: detail.message.clone() }]);
        let journal = records.map(|record| encode(&Entry { at, record, by: None })).collect();
        Self { state, reason, at, detail: encode(&detail), journal }
    }
}
