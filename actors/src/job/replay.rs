//! Matches what one start of a program asks against what earlier starts did.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::Job;
use super::facts::{CALL_PREFIX, Call, Phase};
use super::plan::describe;
use super::record::{NewEffect, Record};
use crate::json;
use crate::program::Recording;
use crate::settings::Settings;

/// A tool call that a program asks for, at its place in the journal.
#[derive(Clone, Debug)]
pub struct Wish {
    pub step: String,
    pub tool: String,
    pub args: Value,
}

/// How far one start has got. Requests are matched by content and occurrence and not by order, so
/// parallel ones may come in any.
#[derive(Debug, Default)]
pub struct Replay {
    /// By digest, how many equal requests it has had answered or made.
    answers: BTreeMap<String, usize>,
    calls: BTreeMap<String, u32>,
    asked: BTreeSet<String>,
}

impl Replay {
    pub fn next_answer(&mut self, job: &Job, digest: &str) -> Option<Arc<Recording>> {
        let had = self.answers.get(digest).copied().unwrap_or(0);
        job.facts.recordings.get(digest)?.get(had).cloned().inspect(|_| self.answered(digest))
    }

    pub fn answered(&mut self, digest: &str) {
        *self.answers.entry(digest.to_owned()).or_default() += 1;
    }

    pub fn place(&mut self, tool: String, args: Value, name: Option<String>) -> Wish {
        let digest = json::digest(&json!([tool, name.as_ref().map_or(args.clone(), |name| json!(name))]));
        let occurrence =
            self.calls.entry(digest.clone()).and_modify(|seen| *seen += u32::from(name.is_none())).or_insert(1);
        let step = format!("{CALL_PREFIX}{}-{occurrence}", &digest[..16]);
        self.asked.insert(step.clone());
        Wish { step, tool, args }
    }

    /// The record of a divergence, if this is a new effect and recorded ones have not come up again.
    pub fn divergence(&self, job: &Job, wish: &Wish, settings: &Settings) -> Option<Record> {
        let has_effect = |tool: &str| job.effect_of(tool, settings) != crate::settings::Effect::None;
        let happened = |call: &Call| has_effect(&call.tool) && (call.doubt || matches!(call.phase, Phase::Done { .. }));
        let is_answered = |call: &Call| happened(call) || call.phase != Phase::Ready;
        if !has_effect(&wish.tool) || job.facts.calls.get(&wish.step).is_some_and(is_answered) {
            return None;
        }
        let call_id = job.row.id.call_id(&wish.step, job.facts.generation);
        if job.facts.diverged.is_none() && job.facts.shown_call.as_ref() == Some(&call_id) {
            return None;
        }
        let missing: Vec<_> =
            job.facts.program_calls().filter(|(step, call)| !self.asked.contains(*step) && happened(call)).collect();
        let (id, asked) = (&job.row.id, json::clip(&wish.args.to_string(), 300));
        let message = format!(
            "the program asked for {} {asked} without first repeating {}, which it had done before. Run \
             `rienda release {id} --call {call_id}` to let it have that one effect too, or `rienda cancel {id}`",
            wish.tool,
            describe(missing.first()?.1),
        );
        let asked = Some(NewEffect { call_id, tool: wish.tool.clone(), args: Arc::new(wish.args.clone()) });
        Some(Record::Diverged { message, missing: missing.into_iter().map(|(step, _)| step.clone()).collect(), asked })
    }
}
