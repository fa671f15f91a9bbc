//! All that a job asks of a person, with the answers that each question takes.

use serde::{Deserialize, Serialize};

use super::facts::{Call, Facts, Phase};
use super::holds::HeldCall;
use super::record::{Entry, Hold, Record};
use crate::definition::Definition;
use crate::fault::Reason;
use crate::step::StepId;
use crate::time::Timestamp;

/// This is a public format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    /// Its number among all the holds that the job has had. `None` if the job went on without an answer.
    pub hold: Option<u32>,
    pub reason: Reason,
    pub step: StepId,
    pub message: String,
    pub since: Option<Timestamp>,
    /// When the hold times out.
    pub until: Option<Timestamp>,
    pub call: Option<HeldCall>,
    /// The description of the call's tool.
    pub description: Option<String>,
    /// The commands that answer the question, each by its `do` tag.
    pub answers: Vec<String>,
    /// `ran` must come with a result, since the workflow reads it.
    pub needs_result: bool,
}

/// The open holds, oldest first, and then the calls and hooks that the job left unsettled.
pub fn questions(journal: &[Entry], definition: Option<&Definition>) -> Vec<Question> {
    let (mut facts, mut held_at) = (Facts::default(), Vec::new());
    for Entry { at, record, .. } in journal {
        facts.apply(record, *at);
        held_at.extend(matches!(record, Record::Held(_)).then_some(*at));
    }
    let question = |number: Option<u32>, hold: &Hold| {
        let call = facts.held_call(hold);
        let spec = definition.zip(call.as_ref()).and_then(|(definition, call)| definition.tools.get(&call.tool));
        Question {
            hold: number,
            reason: hold.reason,
            step: hold.step.clone(),
            message: hold.message.clone(),
            since: number.and_then(|number| held_at.get(number as usize - 1).copied()),
            until: hold.until,
            description: spec.map(|spec| spec.description.clone()).filter(|text| !text.is_empty()),
            call,
            answers: answers(hold.reason).iter().map(|answer| (*answer).to_owned()).collect(),
            needs_result: hold.reason == Reason::InDoubt && definition.is_some_and(|it| it.reads_result_of(&hold.step)),
        }
    };
    let left = facts.left_to_settle().map(|(step, call)| {
        let error = facts.hooks.left_open(step).and_then(|hook| hook.error.clone());
        let message = error.unwrap_or_else(|| format!("{} may or may not have run", call.tool));
        question(None, &Hold { step: step.clone(), reason: Reason::InDoubt, message, until: None })
    });
    facts.holds.iter().map(|(number, hold)| question(Some(*number), hold)).chain(left).collect()
}

fn answers(reason: Reason) -> &'static [&'static str] {
    match reason {
        Reason::Approval => &["approve", "reject"],
        Reason::InDoubt => &["ran", "not_run", "fail"],
        _ => &["release", "cancel"],
    }
}

impl Facts {
    pub(super) fn needs_person(&self) -> bool {
        !self.holds.is_empty() || self.left_to_settle().next().is_some()
    }

    /// The calls that are in doubt, and the hooks that have failed.
    pub(super) fn loose_ends(&self) -> impl Iterator<Item = (&StepId, &Call)> {
        let is_in_doubt = |step, call: &Call| call.phase == Phase::InDoubt && self.hooks.left_open(step).is_none();
        self.calls.open().filter(move |(step, call)| is_in_doubt(*step, call)).chain(self.failed_hooks())
    }

    fn failed_hooks(&self) -> impl Iterator<Item = (&StepId, &Call)> {
        let failed = self.hooks.open.iter().filter(|hook| hook.courier.is_none());
        failed.filter_map(|hook| Some((&hook.step, self.calls.get(&hook.step)?)))
    }

    /// Calls in doubt count only once the job has ended. Until then they are held, or their check may settle them.
    fn left_to_settle(&self) -> impl Iterator<Item = (&StepId, &Call)> {
        let (ended, going) = (self.end.is_some(), self.end.is_none());
        ended.then(|| self.loose_ends()).into_iter().flatten().chain(self.failed_hooks().filter(move |_| going))
    }
}
