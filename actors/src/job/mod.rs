//! A job is a fold over its journal.
//!
//! [`facts`] folds the [`record`]s, [`plan`] decides what each [`step`] [`need`]s, [`settle`] and [`command`]
//! turn outcomes and operators' wishes into more records, and [`save`] makes them one write.

mod command;
mod courier;
mod ended;
mod facts;
pub mod history;
mod holds;
mod lines;
mod link;
mod mail;
mod need;
mod plan;
mod questions;
mod record;
mod replay;
mod save;
mod sender;
mod settle;
mod spending;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::command::Command;
pub use self::courier::is_courier;
use self::facts::Facts;
use self::history::Histories;
pub use self::holds::{HeldCall, OpenHold, open_holds};
pub use self::link::{BLANK_SEAL, DecisionLink};
pub(crate) use self::need::{Action, Awaiting, Need, Needs, Nudge, Spawn, Work};
pub use self::plan::MOST_DEPTH;
use self::plan::{Decision, Memo, Planner};
pub use self::questions::{Question, questions};
pub use self::record::{Abort, Entry, Hold, Kinship, Record, Then, Verdict};
use self::replay::Replay;
pub(crate) use self::save::{Place, WaitOn, alert};
pub use self::sender::{Sender, Via};
pub(crate) use self::settle::Attempt;
pub(crate) use self::spending::overrun;
use crate::client;
use crate::definition::Definition;
pub use crate::id::JobId;
use crate::json::Json;
use crate::lane::LaneId;
use crate::settings::{Effect, Settings};
pub use crate::step::{Role, StepId};
use crate::store::{Child, Row, Stored};
pub use crate::summary::{Crashes, Detail, Failure, OpenHook, Queue, State, Summary};
use crate::time::Timestamp;
use crate::world::JobFacts;

pub(crate) struct Job {
    pub row: Row,
    /// The last message, if several were gathered.
    input: Json,
    earlier_inputs: Vec<Json>,
    definition: Arc<Definition>,
    facts: Facts,
    memo: Memo,
    histories: Histories,
    /// The context limits that its host has learned, in tokens by model.
    pub windows: BTreeMap<LaneId, u64>,
    /// How far the latest start has got, if the job is a program.
    replay: Replay,
    /// Whether the job's hooks must queue behind unfinished couriers, once that is known.
    pub hook_backlog: Option<bool>,
    output: Json,
    /// How many entries the store has.
    saved: usize,
    unsaved: Vec<Entry>,
    /// The children that the unsaved entries make.
    unborn: Vec<Child>,
    redefined: bool,
}

impl Job {
    pub fn load(stored: Stored, definition: Arc<Definition>) -> serde_json::Result<Self> {
        let mut facts = fold(&stored.journal)?;
        let (mut input, mut earlier_inputs) = (Json::stored(&stored.input)?, Vec::new());
        earlier_inputs.extend(facts.gathered.drain(..).map(|next| std::mem::replace(&mut input, next)));
        Ok(Self {
            output: stored.row.summary.detail.output.clone(),
            row: stored.row,
            input,
            earlier_inputs,
            definition,
            facts,
            hook_backlog: None,
            unborn: Vec::new(),
            memo: Memo::default(),
            histories: Histories::default(),
            windows: BTreeMap::new(),
            replay: Replay::default(),
            saved: stored.journal.len(),
            unsaved: Vec::new(),
            redefined: false,
        })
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
        (self.replay, self.histories) = (old.replay, old.histories);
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
        self.facts.apply(&record, at);
        self.memo.note(&record);
        if let Record::Owed { step, courier } = &record {
            self.unborn.extend(self.courier(step, courier, at));
        }
        self.unsaved.push(Entry::new(at, record));
    }

    /// Closes the intents whose outcome nobody is waiting to hear, as after a crash.
    pub fn recover(&mut self, is_awaited: impl Fn(&StepId) -> bool, now: Timestamp) {
        let is_lost = |step: &&StepId| !is_awaited(step) && !self.facts.is_line(step);
        for step in self.facts.in_flight().filter(is_lost).cloned().collect::<Vec<_>>() {
            self.record(Record::Interrupted { step }, now);
        }
    }

    /// Makes every decision that needs nothing from outside, and says what is outstanding. Asking again
    /// with nothing changed gives the same answer, so whoever acts on a need should ask just before.
    pub fn poll(&mut self, settings: &Settings, now: Timestamp) -> Needs {
        loop {
            let mut memo = std::mem::take(&mut self.memo);
            let decision = Planner { job: self, settings, now }.decide(&mut memo);
            self.memo = memo;
            match decision {
                Decision::Record(record) => self.record(record, now),
                Decision::Done(output) => {
                    self.output = output;
                    self.record(Record::Finished { state: State::Done, reason: None, message: None }, now);
                }
                Decision::Wait(needs) => return needs,
            }
        }
    }

    /// Takes a job that has no actor as far as it can go without one.
    pub fn park(&mut self, settings: &Settings, now: Timestamp) -> Place {
        self.recover(|_| false, now);
        Place::Parked(self.poll(settings, now).into_iter().map(|(_, need)| need.into()).collect())
    }

    fn effect_of(&self, tool: &str, settings: &Settings) -> Effect {
        // Counting a wait as an effect makes a program diverge if it asks for a different wait at each start.
        if tool == crate::pause::TOOL {
            return Effect::Idempotent;
        }
        let hint = self.definition.tools.get(tool).and_then(|spec| spec.hint);
        settings.tool(tool).and_then(|policy| policy.effect).or(hint).unwrap_or_default()
    }

    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    pub fn records(&self) -> usize {
        self.saved + self.unsaved.len()
    }

    fn redefine(&mut self, definition: Arc<Definition>) {
        (self.definition, self.redefined, self.memo) = (definition, true, Memo::default());
    }

    pub fn unsaved(&self) -> &[Entry] {
        &self.unsaved
    }

    pub fn has_key(&self, step: &StepId) -> bool {
        self.facts.calls.get(step).is_some_and(|call| call.key.is_some())
    }

    /// Which request of its step this is, counting those that cost an attempt.
    pub fn attempt_number(&self, attempt: &Attempt) -> u32 {
        let asked = self.facts.ask(&attempt.step).and_then(|ask| ask.tries(&attempt.lane));
        let tries = asked.or(self.facts.calls.get(&attempt.step).map(|call| &call.tries));
        tries.map_or(0, |tries| tries.spent) + 1
    }

    pub fn has_begun(&self) -> bool {
        self.facts.has_begun
    }

    pub fn progress(&self) -> u32 {
        if self.facts.has_begun { self.facts.setbacks + 1 } else { 0 }
    }

    /// How many model requests the job has recorded an intent for.
    pub fn asked(&self) -> u32 {
        self.facts.asked
    }

    /// When its program was first started.
    pub fn first_start(&self) -> Option<Timestamp> {
        self.facts.first_start
    }

    /// Counted from when it was to begin, or from the last `dead retry`. Undoing and `on_done` have none.
    pub fn deadline(&self) -> Option<Timestamp> {
        let allowed = self
            .definition
            .task
            .deadline()
            .filter(|_| self.facts.abort.is_none() && !self.facts.hooks.is_concluding)?;
        Some(self.facts.retried_at.or(self.row.run_at).unwrap_or(self.row.created_at) + allowed.0)
    }

    /// When a request last ended or a person last acted, or else when the job was to begin.
    pub fn ready_since(&self) -> Timestamp {
        self.facts.last_news.or(self.row.run_at).unwrap_or(self.row.created_at)
    }

    fn about(&self) -> JobFacts {
        if let Some(errand) = self.errand() {
            return errand.job;
        }
        let Row { id, task, key, thread, .. } = &self.row;
        JobFacts {
            id: id.clone(),
            task: task.clone(),
            key: key.as_deref().map(|key| client::plain(key).to_owned()),
            thread: thread.as_deref().map(|thread| client::plain(thread).to_owned()),
            client: self.row.client.clone(),
            input: self.input.clone(),
            earlier_inputs: self.earlier_inputs.clone(),
            format: self.row.format,
        }
    }
}

fn fold<'a>(journal: impl IntoIterator<Item = &'a String>) -> serde_json::Result<Facts> {
    let mut facts = Facts::default();
    for entry in journal {
        let Entry { at, record, .. } = serde_json::from_str(entry)?;
        facts.apply(&record, at);
    }
    facts.calls.saved();
    facts.bills = Vec::new();
    Ok(facts)
}
