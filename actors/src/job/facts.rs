//! The fold: what a journal says, read without the definition or the config.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::record::{Abort, Entry, Hold, Record, Then, Verdict};
use super::summary::{Crashes, Failure, State};
use crate::clock::is_ahead;
use crate::conversation::{Answer, Exchange, Usage};
use crate::fault::{Fault, Reason};
use crate::lane::LaneId;
use crate::program::Recording;
use crate::settings::Effect;
use crate::time::Timestamp;

/// The step that starts a program.
pub const RUN: &str = "run";
/// How the steps of a program's own calls begin.
pub const CALL_PREFIX: &str = "call-";

/// The summary lists the latest failures. The journal keeps them all.
const LISTED_FAILURES: usize = 300;

/// The requests of one step to one model or tool.
#[derive(Debug, Default)]
pub struct Tries {
    pub sent: u32,
    /// Those that count against the retry policy.
    pub spent: u32,
    pub first_sent: Option<Timestamp>,
    pub last_sent: Option<Timestamp>,
    not_before: Option<Timestamp>,
    pub last_fault: Option<Fault>,
    pub gave_up: bool,
}

impl Tries {
    /// A wait that began under a clock which was ahead ends when the store wakes the job.
    pub fn waits_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.not_before.filter(|until| *until > now && !self.last_sent.is_some_and(|sent| is_ahead(sent, now)))
    }

    fn send(&mut self, at: Timestamp) {
        self.sent += 1;
        self.first_sent.get_or_insert(at);
        self.last_sent = Some(at);
    }

    fn fail(&mut self, fault: &Fault, free: bool, then: Then) {
        self.spent += u32::from(!free);
        self.last_fault = Some(fault.clone());
        self.gave_up = then == Then::GaveUp;
        self.not_before = if let Then::RetryAt(at) = then { Some(at) } else { None };
    }
}

/// One turn of an agent.
#[derive(Debug, Default)]
pub struct Ask {
    /// Boxed, since a map takes room for eleven at once, and most turns have one.
    tries: BTreeMap<LaneId, Box<Tries>>,
    pub in_flight: Option<LaneId>,
    pub answered: Option<Answered>,
}

impl Ask {
    pub fn tries(&self, model: &LaneId) -> Option<&Tries> {
        self.tries.get(model).map(Box::as_ref)
    }
}

#[derive(Debug)]
pub struct Answered {
    pub answer: Arc<Answer>,
    pub model: LaneId,
    pub usage: Usage,
    /// The prefix that its reasoning is bound to still stands.
    pub signed: bool,
}

/// One tool call, over all of its sends.
#[derive(Debug)]
pub struct Call {
    pub id: String,
    pub tool: String,
    pub args: Arc<Value>,
    pub key: Option<String>,
    by_model: bool,
    undoes: Vec<String>,
    pub approved: bool,
    pub tries: Tries,
    /// Some send may have had the effect. Only a success or a verdict clears this.
    pub doubt: bool,
    /// By when its last send had certainly begun.
    pub doubted_at: Option<Timestamp>,
    /// A host that fell silent had recorded the intent, and may still send it.
    pub may_yet_run: bool,
    /// What the tool said beside its result, for a model.
    pub remark: Option<String>,
    pub phase: Phase,
}

#[derive(Debug, PartialEq)]
pub enum Phase {
    Ready,
    InFlight(Effect),
    /// It must not be sent again without a verdict.
    InDoubt,
    Done {
        result: Arc<Value>,
        borrowed: bool,
    },
    Refused(String),
    Failed(String),
}

impl Call {
    pub fn is_unsettled(&self) -> bool {
        self.doubt || matches!(self.phase, Phase::InFlight(Effect::Once | Effect::Idempotent))
    }

    /// It had its effect, and is the one to undo it.
    pub fn owns_effect(&self) -> bool {
        matches!(self.phase, Phase::Done { borrowed: false, .. })
    }

    fn settle(&mut self, phase: Phase) {
        (self.phase, self.doubt, self.may_yet_run) = (phase, false, false);
    }
}

#[derive(Debug)]
pub struct End {
    pub at: Timestamp,
    pub state: State,
    pub reason: Option<Reason>,
    pub message: Option<String>,
}

#[derive(Debug, Default)]
pub struct Facts {
    pub asks: BTreeMap<String, Ask>,
    pub calls: BTreeMap<String, Call>,
    /// Each agent's prompt and history.
    pub recalled: BTreeMap<String, (String, Vec<Exchange>)>,
    pub skipped: BTreeSet<String>,
    /// A program's answers, by the digest of their request.
    pub recordings: BTreeMap<String, Vec<Arc<Recording>>>,
    /// Why, until the job is released.
    pub diverged: Option<String>,
    /// The call with which a program last diverged. It may go once the job is released.
    pub shown_call: Option<String>,
    /// Calls whose step was rewound and whose effect nothing took back, so that their keys stay taken.
    pub standing: BTreeSet<String>,
    pub restored: bool,
    pub hold: Option<Hold>,
    pub holds: u32,
    pub cancel_asked: bool,
    pub abort: Option<Abort>,
    /// Retried, and not yet through the undoing.
    pub rewinding: bool,
    pub end: Option<End>,
    /// How many times it was retried, and when last.
    pub round: u32,
    /// How many times steps were forgotten, to run anew under other call ids.
    pub generation: u32,
    pub retried_at: Option<Timestamp>,
    pub crashes: Crashes,
    pub usage: Usage,
    pub model: Option<LaneId>,
    pub fallback_from: Option<LaneId>,
    pub failures: Vec<Failure>,
    /// Failures since the last success.
    pub setbacks: u32,
    /// When a request last ended, or a person last acted.
    pub last_news: Option<Timestamp>,
}

impl Facts {
    pub fn apply(&mut self, Entry { at, record }: &Entry) {
        let at = *at;
        if record.is_outcome()
            || matches!(record, Record::Approved { .. } | Record::Resolved { .. } | Record::Retried { .. })
        {
            self.last_news = Some(at);
        }
        if record.is_outcome() {
            self.crashes = Crashes::default();
            self.setbacks = if matches!(record, Record::Failed { .. }) { self.setbacks + 1 } else { 0 };
        }
        match record {
            Record::Recalled { step, prompt, history } => {
                self.recalled.insert(step.clone(), (prompt.clone(), history.clone()));
            }
            Record::Asked { step, model, instead_of } => {
                let ask = self.asks.entry(step.clone()).or_default();
                ask.tries.entry(model.clone()).or_default().send(at);
                ask.in_flight = Some(model.clone());
                self.fallback_from = instead_of.clone().or(self.fallback_from.take());
            }
            Record::Answered { step, model, answer, usage } => {
                let answered = Answered { answer: answer.clone(), model: model.clone(), usage: *usage, signed: true };
                self.asks.insert(step.clone(), Ask { answered: Some(answered), ..Ask::default() });
                self.model = Some(model.clone());
                self.usage += *usage;
            }
            Record::Planned { step, call_id, key, .. } if self.calls.get(step).is_some_and(|it| it.id == *call_id) => {
                self.calls.entry(step.clone()).and_modify(|call| call.key.clone_from(key));
            }
            Record::Planned { step, tool, args, call_id, key, by_model, undoes } => {
                let (id, tool, args, key) = (call_id.clone(), tool.clone(), args.clone(), key.clone());
                let (by_model, tries, phase) = (*by_model, Tries::default(), Phase::Ready);
                let call = Call {
                    id,
                    tool,
                    args,
                    key,
                    by_model,
                    undoes: undoes.clone(),
                    approved: false,
                    tries,
                    doubt: false,
                    doubted_at: None,
                    may_yet_run: false,
                    remark: None,
                    phase,
                };
                self.calls.insert(step.clone(), call);
            }
            Record::Sent { step, effect } => self.on_call(step, |call| {
                call.tries.send(at);
                call.phase = Phase::InFlight(*effect);
            }),
            Record::Returned { step, result, remark } => self.on_call(step, |call| {
                call.settle(Phase::Done { result: result.clone(), borrowed: false });
                call.remark.clone_from(remark);
            }),
            Record::Borrowed { step, result, .. } => {
                self.on_call(step, |call| call.settle(Phase::Done { result: result.clone(), borrowed: true }));
            }
            Record::Failed { step, fault, free, unknown, usage, then } => {
                self.usage += usage.unwrap_or_default();
                self.fail(step, fault, *free, *unknown, *then, at);
            }
            Record::Interrupted { step } => self.close_intent(step, Some(at)),
            Record::Withdrawn { step } => self.close_intent(step, None),
            Record::Approved { step } => self.on_call(step, |call| call.approved = true),
            Record::Rejected { step, why } => self.on_call(step, |call| call.settle(Phase::Refused(why.clone()))),
            Record::Resolved { step, verdict, by_check } => {
                self.on_call(step, |call| resolve(call, verdict, *by_check))
            }
            Record::Skipped { step, .. } => drop(self.skipped.insert(step.clone())),
            Record::Held(hold) => (self.hold, self.holds) = (Some(hold.clone()), self.holds + 1),
            Record::Relayed { digest, model, recording, usage } => {
                self.recordings.entry(digest.clone()).or_default().push(recording.clone());
                self.model = model.clone().or(self.model.take());
                self.usage += *usage;
            }
            Record::RelayFailed { model, attempt, fault } => {
                self.list(Failure {
                    at,
                    step: RUN.into(),
                    attempt: *attempt,
                    target: model.to_string(),
                    fault: fault.clone(),
                });
            }
            Record::Printed { .. } => {}
            Record::Diverged { message, asked, .. } => {
                self.diverged = Some(message.clone());
                self.shown_call = asked.as_ref().map(|asked| asked.call_id.clone());
            }
            Record::Restored => self.restored = true,
            Record::Released => self.release(),
            Record::CancelAsked => self.cancel_asked = true,
            Record::Aborted(abort) => (self.abort, self.hold) = (Some(abort.clone()), None),
            Record::Finished { state, reason, message } => {
                self.end = Some(End { at, state: *state, reason: *reason, message: message.clone() });
                (self.hold, self.rewinding) = (None, false);
            }
            Record::Retried { same_prefix } => self.retry(*same_prefix, at),
            Record::Rewound { undone } => self.rewind(undone),
            Record::Crashed { blamed, may_wake, .. } => {
                self.crashes.add(*blamed);
                let in_flight = self.calls.values_mut().filter(|call| matches!(call.phase, Phase::InFlight(_)));
                in_flight.for_each(|call| call.may_yet_run |= may_wake);
            }
        }
    }

    /// Any news of a call ends a hold on it.
    fn on_call(&mut self, step: &str, change: impl FnOnce(&mut Call)) {
        self.hold.take_if(|hold| hold.step == step);
        if let Some(call) = self.calls.get_mut(step) {
            change(call);
        }
    }

    fn fail(&mut self, step: &str, fault: &Fault, free: bool, unknown: bool, then: Then, at: Timestamp) {
        let (target, tries) = if let Some(call) = self.calls.get_mut(step) {
            call.doubt |= unknown;
            call.doubted_at = Some(at);
            call.phase = match then {
                Then::RetryAt(_) => Phase::Ready,
                Then::Refused => Phase::Refused(fault.to_string()),
                Then::GaveUp => Phase::Failed(fault.to_string()),
                Then::InDoubt => Phase::InDoubt,
            };
            (call.tool.clone(), &mut call.tries)
        } else if let Some(ask) = self.asks.get_mut(step)
            && let Some(model) = ask.in_flight.take()
        {
            (model.to_string(), ask.tries.entry(model).or_default().as_mut())
        } else {
            return;
        };
        let attempt = tries.spent + 1;
        tries.fail(fault, free, then);
        self.list(Failure { at, step: step.to_owned(), attempt, target, fault: fault.clone() });
    }

    fn list(&mut self, failure: Failure) {
        if self.failures.len() == LISTED_FAILURES {
            self.failures.remove(0);
        }
        self.failures.push(failure);
    }

    /// `cut_off_at` is `None` if it was never sent.
    fn close_intent(&mut self, step: &str, cut_off_at: Option<Timestamp>) {
        if let Some(ask) = self.asks.get_mut(step) {
            ask.in_flight = None;
        }
        self.on_call(step, |call| {
            let Phase::InFlight(effect) = call.phase else { return };
            call.doubt |= cut_off_at.is_some() && effect != Effect::None;
            call.doubted_at = cut_off_at.or(call.doubted_at);
            call.tries.last_fault = None;
            call.phase = if call.doubt && effect == Effect::Once { Phase::InDoubt } else { Phase::Ready };
        });
    }

    fn release(&mut self) {
        self.hold = None;
        if std::mem::take(&mut self.restored) {
            return;
        }
        self.diverged = None;
        // Releasing a program is asking for it to be started again, whatever its effect.
        self.on_call(RUN, |run| resolve(run, &Verdict::NotRun, false));
    }

    fn retry(&mut self, same_prefix: bool, at: Timestamp) {
        (self.end, self.round, self.retried_at) = (None, self.round + 1, Some(at));
        (self.rewinding, self.crashes, self.setbacks) = (self.abort.is_some(), Crashes::default(), 0);
        for answered in self.asks.values_mut().filter_map(|ask| ask.answered.as_mut()) {
            answered.signed &= same_prefix;
        }
        self.forget_failed_calls(|step| step.ends_with(".undo"));
    }

    fn rewind(&mut self, undone: &[String]) {
        let is_inner = |step: &str| undone.iter().any(|outer| is_within(step, outer) && step.contains(".call-"));
        let standing =
            self.calls.iter().filter(|(step, call)| is_inner(step) && call.owns_effect() && !self.is_undone(step));
        let standing: Vec<_> = standing.map(|(_, call)| call.id.clone()).collect();
        self.standing.extend(standing);
        undone.iter().for_each(|step| self.forget(step));
        self.forget_failed_calls(|_| true);
        self.asks.retain(|_, ask| ask.answered.is_some());
        // An agent's prompt may be made from results that are about to change.
        for answered in self.asks.values_mut().filter_map(|ask| ask.answered.as_mut()) {
            answered.signed &= undone.is_empty();
        }
        self.skipped.clear();
        (self.abort, self.rewinding) = (None, false);
    }

    fn forget_failed_calls(&mut self, among: impl Fn(&str) -> bool) {
        self.generation += 1;
        // A model has read the refusal of its call and gone on, so that refusal stands.
        let failed = |call: &Call| match call.phase {
            Phase::Refused(_) => !call.by_model,
            Phase::Failed(_) => true,
            // Never sent, or known not to have run: it is planned again from the present definition.
            Phase::Ready => !call.doubt,
            _ => false,
        };
        let steps = self.calls.iter().filter(|(step, call)| among(step) && failed(call) && !self.was_asked_again(step));
        let steps: Vec<_> = steps.map(|(step, _)| step.clone()).collect();
        steps.iter().for_each(|step| self.forget(step));
    }

    /// A program that heard of this call's failure made the same call again, so that failure stands.
    fn was_asked_again(&self, step: &str) -> bool {
        let next = |(same, occurrence): (&str, &str)| Some(format!("{same}-{}", occurrence.parse::<u32>().ok()? + 1));
        step.starts_with(CALL_PREFIX)
            && step.rsplit_once('-').and_then(next).is_some_and(|next| self.calls.contains_key(&next))
    }

    /// Forgets a step and those within it: its checks, its undo, or an agent's turns.
    fn forget(&mut self, step: &str) {
        self.calls.retain(|other, _| !is_within(other, step));
        self.asks.retain(|other, _| !is_within(other, step));
    }

    pub fn in_flight(&self) -> Option<&String> {
        let asks = self.asks.iter().filter(|(_, ask)| ask.in_flight.is_some()).map(|(step, _)| step);
        let calls = self.calls.iter().filter(|(_, call)| matches!(call.phase, Phase::InFlight(_)));
        asks.chain(calls.map(|(step, _)| step)).next()
    }

    /// Without their checks.
    pub fn program_calls(&self) -> impl Iterator<Item = (&String, &Call)> {
        self.calls.iter().filter(|(step, _)| step.starts_with(CALL_PREFIX) && !step.contains('.'))
    }

    pub fn is_undone(&self, step: &str) -> bool {
        let outer = step.split('.').next().unwrap_or(step);
        let undo = self.calls.get(&undo_step(outer)).filter(|undo| matches!(undo.phase, Phase::Done { .. }));
        undo.is_some_and(|undo| step == outer || undo.undoes.iter().any(|inner| inner == step))
    }

    /// What each of this job's agents was asked and finally answered.
    pub fn exchanges(&self) -> impl Iterator<Item = Exchange> {
        self.recalled.iter().filter_map(|(agent, (prompt, _))| {
            let turns = (1..).map_while(|turn| self.asks.get(&turn_step(agent, turn))?.answered.as_ref());
            Some(Exchange { prompt: prompt.clone(), answer: turns.last()?.answer.text.clone() })
        })
    }
}

fn resolve(call: &mut Call, verdict: &Verdict, by_check: bool) {
    call.settle(match verdict {
        Verdict::Ran(result) => Phase::Done { result: result.clone(), borrowed: false },
        Verdict::NotRun => Phase::Ready,
        Verdict::Fail if by_check => Phase::Failed("it did not run, and its attempts are spent".into()),
        Verdict::Fail => Phase::Failed("an operator resolved it as failed".into()),
    });
    if !by_check {
        call.tries.spent = 0;
    }
}

pub fn is_within(step: &str, outer: &str) -> bool {
    step.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub fn undo_step(step: &str) -> String {
    format!("{step}.undo")
}

/// `agent` is the workflow step that runs the agent, or empty.
pub fn turn_step(agent: &str, turn: u32) -> String {
    if agent.is_empty() { format!("turn-{turn}") } else { format!("{agent}.turn-{turn}") }
}
