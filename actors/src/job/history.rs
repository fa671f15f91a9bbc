//! A thread's history. A journal only says where it was found, and each actor of the job reads it there again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::facts::{Call, Facts, Phase};
use super::record::Record;
use super::{Job, fold};
use crate::conversation::{Answer, Exchange, ToolResult, Turn};
use crate::format::Feature;
use crate::json::{self, Json};
use crate::step::StepId;
use crate::store::{self, Note, Past, Store};
use crate::summary::State;
use crate::time::Timestamp;

/// The most bytes kept of one tool's result, since every later request of the thread pays for it again.
const LONGEST_RESULT: usize = 8 << 10;

/// The last exchanges of the thread's jobs that had finished by some time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Earlier {
    pub through: Timestamp,
    /// How many exchanges were asked for.
    pub limit: usize,
    /// How many were found.
    pub exchanges: usize,
    /// Shows whether the exchanges are still the same, since retention may have removed some.
    pub digest: String,
}

/// How an agent in a thread began.
#[derive(Debug)]
pub struct Opening {
    pub prompt: String,
    pub attached: Json,
    /// The history itself, for a job whose format cannot refer to it with `earlier`.
    pub copied: Vec<Exchange>,
    pub earlier: Option<Earlier>,
}

/// The histories that this actor has read, by their digest.
#[derive(Default)]
pub struct Histories(BTreeMap<String, Vec<Exchange>>);

impl Job {
    /// The size of the histories that the job holds beside its journal.
    pub fn recalled_bytes(&self) -> usize {
        self.histories.0.values().flatten().map(Exchange::size).sum()
    }

    /// The history of the agent at this step, or else what must be read for it.
    pub(super) fn history(&self, step: &StepId, limit: usize) -> Result<&[Exchange], Past> {
        let Some(thread) = &self.row.thread else { return Ok(&[]) };
        let past = |through, jobs| Past { thread: thread.clone(), since: Timestamp::UNIX_EPOCH, through, jobs };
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
        (prompt, attached): (String, Json),
        past: &Past,
        journals: Vec<Vec<String>>,
        now: Timestamp,
    ) -> serde_json::Result<()> {
        let (mut history, mut last_end) = (Vec::new(), None);
        for journal in journals {
            let facts = fold(&journal)?;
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
            self.record(Record::Recalled { step, prompt, attached, history, earlier }, now);
        }
        Ok(())
    }
}

/// What a finished job adds to its thread's history.
pub fn exchanges(journal: &[String]) -> serde_json::Result<Vec<Exchange>> {
    Ok(fold(journal)?.exchanges().collect())
}

impl Facts {
    /// A job that did not end as done counts only if one of its calls may have run: its prompt may be what killed it.
    fn exchanges(&self) -> impl Iterator<Item = Exchange> {
        let is_done = self.end.as_ref().is_some_and(|end| end.state == State::Done);
        self.recalled.iter().filter_map(move |(agent, Opening { prompt, attached, .. })| {
            let answered = (1..).map(|turn| agent.turn(turn)).map_while(|turn| Some((self.answered(&turn)?, turn)));
            let (mut turns, mut answer, mut has_acted) = (Vec::new(), None, false);
            for (answered, turn) in answered {
                let Answer { text, calls, .. } = &*answered.answer;
                answer = calls.is_empty().then(|| text.clone());
                let made: Vec<_> = (1..=calls.len()).map(|place| self.calls.get(&turn.call(place))).collect();
                has_acted |= made.iter().flatten().any(|call| call.may_have_run());
                if !calls.is_empty() {
                    let answer = Answer { text: text.clone(), calls: calls.clone(), ..Answer::default() }.into();
                    turns.push(Turn { answer, signed_for: None, results: made.into_iter().map(as_it_ended).collect() });
                }
            }
            let answer = match answer {
                Some(answer) if is_done => answer,
                _ if has_acted => "(This request was broken off here, and got no answer.)".into(),
                _ => return None,
            };
            Some(Exchange { prompt: prompt.clone(), attached: attached.clone(), turns, answer })
        })
    }
}

fn as_it_ended(call: Option<&Call>) -> ToolResult {
    let error = |why: &str| ToolResult { value: Json::of(&json::clip(why, LONGEST_RESULT)), is_error: true };
    match call.map(|call| (call, &call.phase)) {
        Some((call, _)) if call.doubt => error("it is not known whether this ran"),
        Some((call, _)) if call.is_undone => error("this ran, and was later undone"),
        Some((_, Phase::Done { result, .. })) if result.as_str().len() > LONGEST_RESULT => {
            ToolResult { value: Json::of(&json::clip(&result.text(), LONGEST_RESULT)), is_error: false }
        }
        Some((_, Phase::Done { result, .. })) => ToolResult { value: result.clone(), is_error: false },
        Some((_, Phase::Refused(why) | Phase::Failed(why))) => error(why),
        _ => error("this did not run"),
    }
}

fn reset_note(thread: &str) -> String {
    format!("thread/{thread}")
}

/// When the thread's history begins.
pub async fn beginning(store: &dyn Store, thread: &str) -> store::Result<Timestamp> {
    Ok(store.note(&reset_note(thread)).await?.and_then(|note| note.parse().ok()).unwrap_or(Timestamp::UNIX_EPOCH))
}

/// Leaves the jobs that have finished by now out of the thread's history.
pub async fn reset(store: &dyn Store, thread: &str, now: Timestamp) -> store::Result<()> {
    let name = reset_note(thread);
    let note = |was| Note { name: name.clone(), was, value: now.to_string(), alerts: Vec::new() };
    while !store.swap_note(note(store.note(&name).await?)).await? {}
    Ok(())
}
