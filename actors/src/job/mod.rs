//! A job is a fold over its journal.
//!
//! [`facts`] folds the [`record`]s, [`plan`] decides what comes next, [`settle`] and [`command`]
//! turn outcomes and operators' wishes into more records, and [`save`] makes them one write.

mod command;
mod facts;
mod id;
mod plan;
mod record;
mod replay;
mod save;
mod settle;
mod summary;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::Value;

pub use self::command::Command;
use self::facts::Facts;
pub(crate) use self::facts::RUN;
pub use self::id::JobId;
pub(crate) use self::plan::Served;
use self::plan::{Decision, Planner};
pub use self::record::{Abort, Entry, HeldCall, Hold, Record, Then, Verdict, last_hold};
pub(crate) use self::replay::{Replay, Wish};
pub(crate) use self::save::{Place, alert};
pub(crate) use self::settle::Attempt;
pub use self::summary::{Crashes, Detail, Failure, Queue, State, Summary};
use crate::conversation::{Conversation, Exchange};
use crate::definition::Definition;
use crate::fault::Reason;
use crate::lane::LaneId;
use crate::retry::Retry;
use crate::settings::{Effect, Settings};
use crate::store::{KeyChange, Row, Stored};
use crate::time::Timestamp;
use crate::world::{JobFacts, ToolCall};

/// What a job needs from outside itself.
#[derive(Debug)]
pub(crate) enum Next {
    Perform(Box<Work>),
    /// The last exchanges of its thread.
    Recall {
        step: String,
        prompt: String,
        thread: String,
        exchanges: usize,
    },
    Sleep {
        until: Timestamp,
        reason: Option<Reason>,
    },
    /// Nothing: it is held or finished.
    Rest,
}

/// A request to send.
#[derive(Debug)]
pub(crate) struct Work {
    pub step: String,
    /// Any one will do, and the first is best.
    pub lanes: Vec<LaneId>,
    pub retry: Retry,
    pub action: Action,
    pub ready_since: Timestamp,
}

#[derive(Debug)]
pub(crate) enum Action {
    Ask { conversation: Conversation, first_choice: LaneId },
    Call { call: ToolCall, effect: Effect },
}

impl Work {
    pub fn starts_program(&self) -> bool {
        matches!(&self.action, Action::Call { call, .. } if crate::program::is_start(&call.tool))
    }

    /// The record that must be durable before it is sent on `lane`.
    pub fn intent(&self, lane: &LaneId) -> Record {
        let step = self.step.clone();
        match &self.action {
            Action::Ask { first_choice, .. } => Record::Asked {
                step,
                model: lane.clone(),
                instead_of: Some(first_choice.clone()).filter(|it| it != lane),
            },
            Action::Call { effect, .. } => Record::Sent { step, effect: *effect },
        }
    }
}

pub(crate) struct Job {
    pub row: Row,
    pub input: Arc<Value>,
    definition: Arc<Definition>,
    facts: Facts,
    output: Value,
    /// How many entries the store has.
    saved: usize,
    unsaved: Vec<Entry>,
    saved_keys: Vec<KeyChange>,
    redefined: bool,
}

impl Job {
    pub fn load(stored: Stored, definition: Arc<Definition>) -> serde_json::Result<Self> {
        let mut job = Self {
            output: stored.row.summary.detail.output.clone(),
            row: stored.row,
            input: Arc::new(serde_json::from_str(&stored.input)?),
            definition,
            facts: fold(&stored.journal)?,
            saved: stored.journal.len(),
            unsaved: Vec::new(),
            saved_keys: Vec::new(),
            redefined: false,
        };
        job.saved_keys = job.keys();
        Ok(job)
    }

    /// Catches up with a write by someone else, such as an operator's cancel. Unsaved outcomes are
    /// kept; unsaved decisions are dropped, to be made again in the light of that write.
    ///
    /// Returns true if the unsaved entries were in the store after all, as when a commit succeeded
    /// and its answer was lost.
    pub fn rebase(&mut self, stored: Stored, definition: Arc<Definition>) -> serde_json::Result<bool> {
        let mine: Vec<_> = self.unsaved.iter().map(crate::json::encode).collect();
        let landed = !mine.is_empty() && stored.journal.get(self.saved..).is_some_and(|new| new.starts_with(&mine));
        let old = std::mem::replace(self, Self::load(stored, definition)?);
        if !landed {
            if old.redefined {
                self.redefine(old.definition);
            }
            old.unsaved
                .into_iter()
                .filter(|entry| entry.record.is_outcome() || matches!(entry.record, Record::Withdrawn { .. }))
                .for_each(|it| self.record(it.record, it.at));
        }
        Ok(landed)
    }

    pub fn record(&mut self, record: Record, at: Timestamp) {
        let entry = Entry { at, record };
        self.facts.apply(&entry);
        self.unsaved.push(entry);
    }

    /// Makes every decision that needs nothing from outside. No request of the job may be in flight.
    pub fn advance(&mut self, settings: &Settings, now: Timestamp) -> Next {
        loop {
            match (Planner { job: self, settings, now }).decide() {
                Decision::Record(record) => self.record(record, now),
                Decision::Done(output) => {
                    self.output = output;
                    self.record(Record::Finished { state: State::Done, reason: None, message: None }, now);
                }
                Decision::Next(next) => return next,
            }
        }
    }

    /// The same for one call of a running program, whose other calls may be in flight.
    pub fn serve(&mut self, wish: &Wish, settings: &Settings, now: Timestamp) -> Served {
        loop {
            match (Planner { job: self, settings, now }).serve(wish) {
                Ok(served) => return served,
                Err(record) => self.record(*record, now),
            }
        }
    }

    fn effect_of(&self, tool: &str, settings: &Settings) -> Effect {
        let hint = self.definition.tools.get(tool).and_then(|spec| spec.hint);
        settings.tool(tool).and_then(|policy| policy.effect).or(hint).unwrap_or_default()
    }

    pub fn records(&self) -> usize {
        self.saved + self.unsaved.len()
    }

    /// It is undoing, or telling whoever asked.
    pub fn is_winding_up(&self) -> bool {
        self.facts.abort.is_some()
    }

    fn redefine(&mut self, definition: Arc<Definition>) {
        (self.definition, self.redefined) = (definition, true);
    }

    pub fn unsaved(&self) -> &[Entry] {
        &self.unsaved
    }

    pub fn has_key(&self, step: &str) -> bool {
        self.facts.calls.get(step).is_some_and(|call| call.key.is_some())
    }

    pub fn is_cancel_asked(&self) -> bool {
        self.facts.cancel_asked
    }

    /// Which request of its step this is, counting those that cost an attempt.
    pub fn attempt_number(&self, attempt: &Attempt) -> u32 {
        let asked = self.facts.asks.get(&attempt.step).and_then(|ask| ask.tries(&attempt.lane));
        let tries = asked.or(self.facts.calls.get(&attempt.step).map(|call| &call.tries));
        tries.map_or(0, |tries| tries.spent) + 1
    }

    pub fn progress(&self) -> u32 {
        let has_begun = !self.facts.asks.is_empty() || self.facts.calls.values().any(|call| call.tries.sent > 0);
        if has_begun { self.facts.setbacks + 1 } else { 0 }
    }

    /// Counted from submission, or from the last `dead retry`. Undoing has none.
    pub fn deadline(&self) -> Option<Timestamp> {
        let allowed = self.definition.task.deadline().filter(|_| self.facts.abort.is_none())?;
        Some(self.facts.retried_at.unwrap_or(self.row.created_at) + allowed.0)
    }

    /// When the job last had news, from when on it has only waited.
    fn ready_since(&self) -> Timestamp {
        self.facts.last_news.unwrap_or(self.row.created_at)
    }

    fn about(&self) -> JobFacts {
        let Row { id, task, key, thread, .. } = &self.row;
        JobFacts {
            id: id.clone(),
            task: task.clone(),
            key: key.clone(),
            thread: thread.clone(),
            input: self.input.clone(),
        }
    }
}

fn fold(journal: &[String]) -> serde_json::Result<Facts> {
    let mut facts = Facts::default();
    for entry in journal {
        facts.apply(&serde_json::from_str(entry)?);
    }
    Ok(facts)
}

/// The last `limit` exchanges in these journals.
pub(crate) fn history(journals: &[Vec<String>], limit: usize) -> serde_json::Result<Vec<Exchange>> {
    let mut exchanges = Vec::new();
    for journal in journals {
        exchanges.extend(fold(journal)?.exchanges());
    }
    Ok(exchanges.split_off(exchanges.len().saturating_sub(limit)))
}
