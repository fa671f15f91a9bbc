//! A thread's history. A journal only says where it was found, and each actor of the job reads it there again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::record::Record;
use super::{Job, fold};
use crate::conversation::Exchange;
use crate::format::Feature;
use crate::json;
use crate::step::StepId;
use crate::store::Past;
use crate::time::Timestamp;

/// The last exchanges of the thread's jobs that were done by some time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Earlier {
    pub through: Timestamp,
    /// How many were asked for.
    pub limit: usize,
    /// How many were found.
    pub exchanges: usize,
    /// It shows whether they are still the same, since retention may have taken some.
    pub digest: String,
}

/// How an agent in a thread began.
#[derive(Debug)]
pub struct Opening {
    pub prompt: String,
    /// Its history in the first format.
    pub copied: Vec<Exchange>,
    pub earlier: Option<Earlier>,
}

/// Those that this actor has read, by their digest.
#[derive(Default)]
pub struct Histories(BTreeMap<String, Vec<Exchange>>);

impl Job {
    /// Of the histories that it holds beside its journal.
    pub fn recalled_bytes(&self) -> usize {
        self.histories.0.values().flatten().map(|exchange| exchange.prompt.len() + exchange.answer.len()).sum()
    }

    /// The history of the agent at this step, or else what must be read for it.
    pub(super) fn history(&self, step: &StepId, limit: usize) -> Result<&[Exchange], Past> {
        let Some(thread) = &self.row.thread else { return Ok(&[]) };
        let past = |through, jobs| Past { thread: thread.clone(), through, jobs };
        match self.facts.recalled.get(step) {
            None => Err(past(Timestamp::MAX, limit)),
            Some(Opening { copied, earlier: None, .. }) => Ok(copied),
            Some(Opening { earlier: Some(Earlier { through, limit, digest, .. }), .. }) => {
                self.histories.0.get(digest).map(Vec::as_slice).ok_or_else(|| past(*through, *limit))
            }
        }
    }

    /// Takes in the journals of `past`. It records nothing if they hold the history that the agent had before.
    pub fn recall(
        &mut self,
        step: StepId,
        prompt: String,
        past: &Past,
        journals: Vec<Vec<String>>,
        now: Timestamp,
    ) -> serde_json::Result<()> {
        let (mut history, mut last_end) = (Vec::new(), None);
        for journal in journals {
            let facts = fold(journal.iter().filter(|entry| bears_on_history(entry)))?;
            history.extend(facts.exchanges());
            last_end = last_end.max(facts.end.map(|end| end.at));
        }
        history.drain(..history.len().saturating_sub(past.jobs));

        let is_referred = !history.is_empty() && self.row.format.allows(Feature::ReferredHistory);
        let earlier = last_end.filter(|_| is_referred).map(|through| {
            let (exchanges, digest) = (history.len(), json::hash(json::encode(&history)));
            self.histories.0.insert(digest.clone(), std::mem::take(&mut history));
            Earlier { through, limit: past.jobs, exchanges, digest }
        });
        if self.history(&step, past.jobs).is_err() {
            self.record(Record::Recalled { step, prompt, history, earlier }, now);
        }
        Ok(())
    }
}

/// Tools' results are most of a journal, and need not be built. What is damaged passes, for the fold to report.
fn bears_on_history(entry: &str) -> bool {
    #[derive(Deserialize)]
    struct Head<'a> {
        kind: &'a str,
    }
    let kind = serde_json::from_str(entry).map(|head: Head| head.kind);
    matches!(kind, Ok("recalled" | "answered" | "rewound" | "finished") | Err(_))
}
