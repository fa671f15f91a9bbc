//! The fold: what a journal says, read without the definition or the config.

mod asks;
mod bills;
mod calls;
mod cuts;
mod flow;
mod hooks;
mod lines;
mod tries;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::asks::{Answered, Ask};
use self::bills::{Bill, Children};
pub use self::calls::{Call, Calls, Phase, Wait};
pub use self::flow::DEAD_CHILD;
use self::flow::Flow;
use self::hooks::Hooks;
pub use self::tries::Tries;
use super::history::Opening;
use super::record::{Abort, Hold, NewEffect, Record, Then, Verdict};
use crate::conversation::Usage;
use crate::cut::Cut;
use crate::fault::{Fault, Reason};
use crate::json::Json;
use crate::lane::LaneId;
use crate::program::Recording;
use crate::step::{Role, StepId};
use crate::summary::{Crashes, Failure, State};
use crate::time::Timestamp;
use crate::vendor::Berth;

/// The summary lists the latest failures. The journal keeps them all.
const LISTED_FAILURES: usize = 300;

#[derive(Debug)]
pub struct End {
    pub at: Timestamp,
    pub state: State,
    pub reason: Option<Reason>,
    pub message: Option<String>,
}

#[derive(Debug, Default)]
pub struct Facts {
    /// Boxed, since a map takes room for eleven at once.
    asks: BTreeMap<StepId, Box<Ask>>,
    /// The turns that are in flight, and the model that each has asked.
    asking: BTreeMap<StepId, LaneId>,
    /// The turns in `asking` that go in a vendor's batch.
    pub lines: BTreeMap<StepId, Berth>,
    pub calls: Calls,
    /// Each agent's prompt and history.
    pub recalled: BTreeMap<StepId, Opening>,
    /// What each agent's requests leave out.
    pub cuts: BTreeMap<StepId, Cut>,
    /// For each agent, the place in the journal at which its entry in `recalled` or `cuts` last changed.
    pub revisions: BTreeMap<StepId, u32>,
    pub skipped: BTreeSet<StepId>,
    pub flow: Flow,
    pub hooks: Hooks,
    /// The messages that joined the job's first.
    pub gathered: Vec<Json>,
    /// A program's answers, each with its place in the journal, under each digest of its request.
    pub recordings: BTreeMap<String, Vec<(u32, Arc<Recording>)>>,
    /// How many records there have been, and how many of them were `Asked`.
    pub records: u32,
    pub asked: u32,
    /// Why the program diverged. Cleared when the job is released.
    pub diverged: Option<String>,
    /// The call with which a program last diverged. It may be sent once the job is released.
    pub shown_call: Option<NewEffect>,
    pub restored: bool,
    /// What waits for a person, each with its number among all the holds that the job has had.
    pub holds: Vec<(u32, Hold)>,
    last_hold: u32,
    pub cancel_asked: bool,
    pub abort: Option<Abort>,
    /// The job was retried, and has not yet finished undoing.
    pub rewinding: bool,
    pub end: Option<End>,
    /// How many times the job was retried.
    pub round: u32,
    /// How many times steps were forgotten, to run anew under other call ids.
    pub generation: u32,
    pub retried_at: Option<Timestamp>,
    pub crashes: Crashes,
    pub usage: Usage,
    /// The requests that have ended since the job was last saved.
    pub bills: Vec<Bill>,
    children: Option<Box<Children>>,
    /// The steps that were given up for a budget, and why.
    pub unaffordable: Vec<(StepId, String)>,
    pub model: Option<LaneId>,
    pub fallback_from: Option<LaneId>,
    pub failures: Vec<Failure>,
    /// Failures since the last success.
    pub setbacks: u32,
    /// The job has sent a request or made a child.
    pub has_begun: bool,
    /// When the job's program first started. A retry forgets that call, and keeps this.
    pub first_start: Option<Timestamp>,
    /// When a request last ended, or a person last acted.
    pub last_news: Option<Timestamp>,
}

impl Facts {
    pub fn apply(&mut self, record: &Record, at: Timestamp) {
        self.records += 1;
        let place = self.records;
        if record.is_outcome()
            || matches!(
                record,
                Record::Approved { .. } | Record::Resolved { .. } | Record::Retried { .. } | Record::Elapsed { .. }
            )
        {
            self.last_news = Some(at);
        }
        if record.is_outcome() {
            self.crashes = Crashes::default();
            self.setbacks = if matches!(record, Record::Failed { .. }) { self.setbacks + 1 } else { 0 };
        }
        self.flow.is_suspended &=
            !matches!(record, Record::Returned { .. } | Record::Failed { .. } | Record::Elapsed { .. });
        self.has_begun |= matches!(record, Record::Asked { .. } | Record::Sent { .. } | Record::Spawned { .. });
        if matches!(record, Record::Sent { step, .. } if step.is_program_start()) {
            self.first_start.get_or_insert(at);
        }
        match record {
            Record::Recalled { step, prompt, attached, history, earlier } => {
                let opening = Opening {
                    prompt: prompt.clone(),
                    attached: attached.clone(),
                    copied: history.clone(),
                    earlier: earlier.clone(),
                };
                if self.recalled.insert(step.clone(), opening).is_some() {
                    self.void_signatures_from(step, 1);
                    self.cuts.remove(step);
                    self.revisions.insert(step.clone(), place);
                }
            }
            Record::Cut { step, left_out, .. } => self.cut(step, left_out),
            Record::ChildCost { child, cost } => self.count_child(child, *cost),
            Record::Unaffordable { step, why } => self.unaffordable.push((step.clone(), why.clone())),
            Record::Asked { step, model, instead_of, reserved } => {
                let ask = self.asks.entry(step.clone()).or_default();
                ask.tries_mut(model).send(at);
                ask.reserved = *reserved;
                self.asking.insert(step.clone(), model.clone());
                self.asked += 1;
                self.fallback_from = instead_of.clone().or(self.fallback_from.take());
            }
            Record::Batched { step, batch } => self.enter_line(step, batch.as_ref()),
            Record::Answered { step, model, answer, usage } => {
                self.bill(step, usage.cost);
                self.leave_line(step);
                let answered =
                    Answered { answer: answer.clone(), model: model.clone(), usage: *usage, place, signed: true };
                self.asks.insert(step.clone(), Ask::answered(answered).into());
                self.asking.remove(step);
                self.model = Some(model.clone());
                self.usage += *usage;
            }
            Record::Planned { step, tool, args, call_id, key, rounded_key, by_model, undoes } => {
                let (id, tool, args, key) = (call_id.clone(), tool.clone(), args.clone(), key.clone());
                let (rounded_key, by_model, undoes) = (rounded_key.clone(), *by_model, undoes.clone());
                self.calls
                    .plan(step, Call { id, tool, args, key, rounded_key, by_model, undoes, place, ..Call::default() });
                self.hooks.plan(step);
            }
            Record::Sent { step, effect } => self.on_call(step, |call| {
                call.tries.send(at);
                (call.phase, call.place) = (Phase::InFlight(*effect), place);
            }),
            Record::Returned { step, result, remark } => self.on_call(step, |call| {
                call.settle(Phase::Done { result: result.clone(), borrowed: false });
                (call.remark, call.place) = (remark.clone(), place);
            }),
            Record::Spawned { step, child, how, .. } => {
                self.calls.change(step, |call| call.place = place);
                self.spawn(step, child, *how);
            }
            Record::Awaited { step, until, signal } => self.on_call(step, |call| {
                call.phase = Phase::Waiting(Box::new(Wait::Pause { since: at, until: *until, signal: signal.clone() }));
            }),
            Record::Elapsed { step } => self.on_call(step, |call| {
                call.settle(Phase::Done { result: Json::default(), borrowed: false });
                (call.ran_out, call.place) = (true, place);
            }),
            Record::Listed { step, items } => drop(self.flow.lists.insert(step.clone(), items.clone())),
            Record::Gathered { input } => self.gathered.push(input.clone()),
            Record::Owed { step, courier } => self.leave_hook(step, Some(courier), None),
            Record::Undelivered { step, why } => self.leave_hook(step, None, Some(why)),
            Record::Borrowed { step, result, .. } => {
                self.on_call(step, |call| call.settle(Phase::Done { result: result.clone(), borrowed: true }));
            }
            Record::Failed { step, fault, free, unknown, usage, then } => {
                self.bill(step, usage.and_then(|usage| usage.cost));
                self.leave_line(step);
                self.usage += usage.unwrap_or_default();
                self.fail(step, fault, *free, *unknown, *then, at);
            }
            Record::Interrupted { step } => self.close_intent(step, Some(at)),
            Record::Withdrawn { step } => self.close_intent(step, None),
            Record::Approved { step } => self.on_call(step, |call| call.approved = true),
            Record::Rejected { step, why } => self.on_call(step, |call| call.settle(Phase::Refused(why.clone()))),
            Record::Resolved { step, verdict, by_check } => {
                self.hooks.open.retain(|open| open.step != *step);
                self.on_call(step, |call| call.resolve(verdict, *by_check));
            }
            Record::Skipped { step, .. } => {
                self.skipped.insert(step.clone());
                self.holds.retain(|(_, hold)| !hold.step.is_within(step));
            }
            Record::Held(hold) => {
                // A hold on the whole job (an empty step) replaces all others.
                self.holds.retain(|(_, open)| open.step != hold.step && !hold.step.is_empty());
                self.last_hold += 1;
                self.holds.push((self.last_hold, hold.clone()));
            }
            Record::Relayed { digest, masked, model, recording, usage } => {
                for digest in masked.iter().chain([digest]) {
                    self.recordings.entry(digest.clone()).or_default().push((place, recording.clone()));
                }
                self.model = model.clone().or(self.model.take());
                self.usage += *usage;
            }
            Record::RelayFailed { model, attempt, fault } => {
                self.list(&StepId::run(), model.to_string(), *attempt, fault, at);
            }
            Record::Suspended => {
                self.close_intent(&StepId::run(), Some(at));
                self.flow.is_suspended = true;
            }
            Record::Printed { .. } => {}
            Record::Diverged { message, asked, .. } => {
                (self.diverged, self.shown_call) = (Some(message.clone()), asked.clone());
            }
            Record::Restored => self.restored = true,
            Record::Released => self.release(),
            Record::CancelAsked => self.cancel_asked = true,
            Record::Aborted(abort) => {
                (self.abort, self.holds) = (Some(abort.clone()), Vec::new());
                self.end_pauses();
            }
            Record::Finished { state, reason, message } => {
                self.end = Some(End { at, state: *state, reason: *reason, message: message.clone() });
                (self.holds, self.hooks.due, self.rewinding) = (Vec::new(), Vec::new(), false);
                self.end_pauses();
            }
            Record::Retried { same_prefix } => self.retry(*same_prefix, at),
            Record::Rewound { undone } => self.rewind(undone),
            Record::Crashed { blamed, may_wake, .. } => {
                self.crashes.add(*blamed);
                for step in self.in_flight().cloned().collect::<Vec<_>>() {
                    self.calls.change(&step, |call| call.may_yet_run |= may_wake);
                }
            }
        }
    }

    /// Any news of a call ends a hold on it.
    fn on_call(&mut self, step: &StepId, change: impl FnOnce(&mut Call)) {
        self.holds.retain(|(_, hold)| hold.step != *step);
        self.calls.change(step, change);
        if !self.hooks.due.is_empty() && self.calls.get(step).is_some_and(|call| call.result().is_some()) {
            self.hooks.close(step);
        }
        if step.role() == Role::Undo
            && let Some(undo) = self.calls.get(step).filter(|undo| undo.result().is_some())
        {
            for undone in undo.undoes.clone().iter().map(|inner| &**inner).chain(step.parent()) {
                self.calls.change(undone, |call| call.is_undone = true);
            }
        }
    }

    fn fail(&mut self, step: &StepId, fault: &Fault, free: bool, unknown: bool, then: Then, at: Timestamp) {
        let of_call = self.calls.change(step, |call| {
            call.doubt |= unknown;
            call.doubted_at = Some(at);
            call.phase = match then {
                Then::RetryAt(_) => Phase::Ready,
                Then::Refused => Phase::Refused(fault.to_string()),
                Then::GaveUp => Phase::Failed(fault.to_string()),
                Then::InDoubt => Phase::InDoubt,
            };
            (call.tool.clone(), call.tries.fail(fault, free, then, at))
        });
        let failed = of_call.or_else(|| {
            let (model, ask) = (self.asking.remove(step)?, self.asks.get_mut(step)?);
            ask.refusal = fault.too_long.filter(|_| free).map(|_| Box::new((model.clone(), fault.clone())));
            Some((model.to_string(), ask.tries_mut(&model).fail(fault, free, then, at)))
        });
        if let Some((target, attempt)) = failed {
            self.list(step, target, attempt, fault, at);
        }
    }

    fn list(&mut self, step: &StepId, target: String, attempt: u32, fault: &Fault, at: Timestamp) {
        if self.failures.len() == LISTED_FAILURES {
            self.failures.remove(0);
        }
        self.failures.push(Failure { at, step: step.to_string(), attempt, target, fault: fault.clone() });
    }

    fn close_intent(&mut self, step: &StepId, cut_off_at: Option<Timestamp>) {
        let is_unsent = cut_off_at.is_none() || self.lines.get(step).is_some_and(|berth| berth.mark.is_none());
        let lost = self.reserved_for(step).filter(|_| !is_unsent);
        self.bill(step, lost);
        self.leave_line(step);
        self.usage += lost.map(Usage::charged).unwrap_or_default();
        self.asking.remove(step);
        self.on_call(step, |call| call.close_intent(cut_off_at));
    }

    fn release(&mut self) {
        self.holds.clear();
        if std::mem::take(&mut self.restored) {
            return;
        }
        self.diverged = None;
        // Releasing a program is asking for it to be started again, whatever its effect.
        self.on_call(&StepId::run(), |run| run.resolve(&Verdict::NotRun, false));
    }

    fn retry(&mut self, same_prefix: bool, at: Timestamp) {
        (self.end, self.round, self.retried_at) = (None, self.round + 1, Some(at));
        (self.rewinding, self.crashes, self.setbacks) = (self.abort.is_some(), Crashes::default(), 0);
        self.unaffordable.clear();
        if !same_prefix {
            self.void_signatures();
        }
        self.forget_failed_calls(|step| step.role() == Role::Undo);
        self.resume_children();
    }

    fn rewind(&mut self, undone: &[StepId]) {
        undone.iter().for_each(|step| self.calls.forget_within(step));
        self.forget_failed_calls(|step| step.role() != Role::Hook);
        let undone: BTreeSet<&str> = undone.iter().map(|step| &**step).collect();
        self.asks.retain(|turn, ask| ask.answered.is_some() && !turn.outward().any(|step| undone.contains(step)));
        self.forget_unused_lists();
        // An agent's prompt may be made from results that are about to change.
        if !undone.is_empty() {
            self.void_signatures();
        }
        self.forget_cuts();
        self.skipped.clear();
        (self.abort, self.rewinding, self.flow.rewound_at) = (None, false, self.records);
    }

    fn void_signatures(&mut self) {
        self.asks.values_mut().filter_map(|ask| ask.answered.as_mut()).for_each(|answered| answered.signed = false);
    }

    fn forget_failed_calls(&mut self, among: impl Fn(&StepId) -> bool) {
        self.generation += 1;
        let has_failed = |call: &Call| match call.phase {
            // A model has read the refusal of its call and gone on, so that refusal stands.
            Phase::Refused(_) => !call.by_model,
            Phase::Failed(_) => true,
            // Never sent, or known not to have run: it is planned again from the present definition.
            Phase::Ready => !call.doubt,
            _ => false,
        };
        // A failure that a program heard of is kept too, if the program then made the same call again.
        let was_repeated = |step: &StepId| step.repetition().is_some_and(|next| self.calls.get(&next).is_some());
        let failed = self
            .calls
            .iter()
            .filter(|(step, call)| among(step) && has_failed(call) && !(call.by_model && was_repeated(step)));
        for step in failed.map(|(step, _)| step.clone()).collect::<Vec<_>>() {
            self.remember_dead_child(&step);
            self.calls.forget_within(&step);
        }
    }

    pub fn ask(&self, turn: &str) -> Option<&Ask> {
        self.asks.get(turn).map(Box::as_ref)
    }

    pub fn answered(&self, turn: &str) -> Option<&Answered> {
        self.asks.get(turn)?.answered.as_ref()
    }

    pub fn answered_turns(&self) -> impl Iterator<Item = &StepId> + Clone {
        self.asks.iter().filter(|(_, ask)| ask.answered.is_some()).map(|(turn, _)| turn)
    }

    pub fn is_asking(&self, turn: &str) -> bool {
        self.asking.contains_key(turn)
    }

    /// The steps that have an intent and no outcome.
    pub fn in_flight(&self) -> impl Iterator<Item = &StepId> {
        self.asking.keys().chain(self.calls.open().filter(|(_, call)| call.is_in_flight()).map(|(step, _)| step))
    }

    /// Whether the step is a call whose effect is not yet known, or the check of one.
    pub fn is_settling(&self, step: &StepId) -> bool {
        let call = step.parent().filter(|_| step.role() == Role::Check).unwrap_or(step);
        self.calls.get(call).is_some_and(Call::is_unsettled)
    }
}
