//! Matches what one start of a program asks against what earlier starts did.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Job;
use super::record::Record;
use crate::fault::Fault;
use crate::json::Json;
use crate::program::{Digests, Recording};
use crate::settings::{Effect, Settings};
use crate::step::StepId;
use crate::time::Timestamp;

/// A tool call that a program asks for.
#[derive(Clone, Debug)]
pub struct ProgramCall {
    pub tool: String,
    pub args: Json,
}

/// How far one start has got. Requests are matched by content and occurrence and not by order, so
/// parallel ones may come in any.
#[derive(Clone, Debug, Default)]
pub struct Replay {
    /// The recorded answers that this start has been given, by their places in the journal.
    answers: BTreeSet<u32>,
    /// Its model requests that were not replayed, and have not ended.
    pub unanswered_requests: u32,
    /// Why its last model request failed, if that did.
    pub last_fault: Option<Fault>,
    /// By digest, how many equal calls it has made.
    calls: BTreeMap<String, u32>,
    /// The effects of earlier starts that it has not asked for again.
    pub unrepeated: BTreeSet<StepId>,
    /// The calls that it waits for. They are steps of the job like any other.
    pub unanswered: BTreeMap<StepId, ProgramCall>,
    /// When it last asked for something.
    pub last_request: Timestamp,
}

impl Job {
    pub fn start_replay(&mut self, settings: &Settings, now: Timestamp) {
        let effects = self
            .facts
            .calls
            .of_program()
            .filter(|(_, call)| call.may_have_run() && self.effect_of(&call.tool, settings) != Effect::None);
        let unrepeated = effects.map(|(step, _)| step.clone()).collect();
        self.replay = Replay { unrepeated, last_request: now, ..Replay::default() };
    }

    /// Adds a step for the call. It is known again by its `name`, or with none by its arguments and by how
    /// many equal calls came before it.
    pub fn add_call(&mut self, tool: String, args: Json, name: Option<String>, now: Timestamp) -> StepId {
        let replay = &mut self.replay;
        let known_by = Json::list([Json::of(&tool), name.as_ref().map_or(args.clone(), Json::of)]);
        let next = |digest: &str| replay.calls.get(digest).map_or(1, |seen| seen + u32::from(name.is_none()));
        let is_recorded = |digest: &str| self.facts.calls.get(&StepId::program_call(digest, next(digest))).is_some();
        // A release that rounded long numbers recorded the call under another digest.
        let (exact, rounded) = (known_by.digest(), known_by.rounded().digest());
        let digest = if is_recorded(&rounded) && !is_recorded(&exact) { rounded } else { exact };
        let occurrence = next(&digest);
        let step = StepId::program_call(&digest, occurrence);
        replay.calls.insert(digest, occurrence);
        replay.unrepeated.remove(&step);
        replay.unanswered.insert(step.clone(), ProgramCall { tool, args });
        replay.last_request = now;
        step
    }

    /// The program has been told what came of the call.
    pub fn replied(&mut self, step: &StepId) {
        self.replay.unanswered.remove(step);
    }

    /// The next recorded answer to such a request that this start has not had. An exact match goes first.
    pub fn replay_answer(&mut self, Digests { exact, masked }: &Digests, now: Timestamp) -> Option<Arc<Recording>> {
        let replay = &mut self.replay;
        let mut recorded =
            std::iter::once(exact).chain(masked).filter_map(|it| self.facts.recordings.get(it)).flatten();
        let found = recorded.find(|(place, _)| replay.answers.insert(*place)).map(|(_, recording)| recording.clone());
        replay.unanswered_requests += u32::from(found.is_none());
        replay.last_request = now;
        found
    }

    /// Records what came of a request that this start has made live.
    pub fn keep_answer(&mut self, outcome: Record, now: Timestamp) {
        let fault = if let Record::RelayFailed { fault, .. } = &outcome { Some(fault.clone()) } else { None };
        self.record(outcome, now);
        let replay = &mut self.replay;
        replay.answers.insert(self.facts.records);
        (replay.unanswered_requests, replay.last_fault) = (replay.unanswered_requests.saturating_sub(1), fault);
        replay.last_request = now;
    }
}
