//! What is known of a job's tool calls, and of the keys that they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::tries::Tries;
use crate::id::JobId;
use crate::job::record::Verdict;
use crate::json::Json;
use crate::settings::Effect;
use crate::step::StepId;
use crate::store::{EffectKey, KeyChange, KeyState, Topic, WaitChange, WaitState};
use crate::time::Timestamp;

/// One tool call, over all of its sends.
#[derive(Debug, Default)]
pub struct Call {
    pub id: String,
    pub tool: String,
    pub args: Json,
    pub key: Option<String>,
    pub rounded_key: Option<String>,
    /// A model or a program asked for it, and not the task's definition.
    pub by_model: bool,
    /// For an undo, the calls within its step that it takes back.
    pub undoes: Vec<StepId>,
    pub approved: bool,
    pub tries: Tries,
    /// Some send may have had the effect. Only a success or a verdict clears this.
    pub doubt: bool,
    /// A time by which its last send had certainly begun.
    pub doubted_at: Option<Timestamp>,
    /// A host that fell silent had recorded the intent, and may still send it.
    pub may_yet_run: bool,
    /// What the tool said beside its result, for a model.
    pub remark: Option<String>,
    pub is_undone: bool,
    /// The place in the journal at which it was last sent or answered.
    pub place: u32,
    /// The job that it made, and waited for.
    pub child: Option<JobId>,
    /// The call is a wait that timed out with no signal.
    pub ran_out: bool,
    pub phase: Phase,
}

#[derive(Debug, PartialEq)]
pub enum Wait {
    Child { is_resumed: bool },
    Pause { since: Timestamp, until: Timestamp, signal: Option<String> },
}

#[derive(Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Ready,
    InFlight(Effect),
    Waiting(Box<Wait>),
    /// It must not be sent again without a verdict.
    InDoubt,
    Done {
        result: Json,
        borrowed: bool,
    },
    Refused(String),
    Failed(String),
}

/// A call's claim on its key.
#[derive(Clone, Copy, PartialEq)]
enum Tenure {
    None,
    Claimed,
    Settled,
}

impl Call {
    pub fn is_in_flight(&self) -> bool {
        matches!(self.phase, Phase::InFlight(_))
    }

    pub fn is_unsettled(&self) -> bool {
        self.doubt
            || self.awaited_child().is_some()
            || matches!(self.phase, Phase::InFlight(Effect::Once | Effect::Idempotent))
    }

    pub fn wait(&self) -> Option<&Wait> {
        if let Phase::Waiting(wait) = &self.phase { Some(wait) } else { None }
    }

    pub fn awaited_child(&self) -> Option<&JobId> {
        self.wait().and(self.child.as_ref())
    }

    pub fn topic(&self) -> Option<Topic> {
        match self.wait()? {
            Wait::Child { .. } => self.child.as_ref().map(Topic::end_of),
            Wait::Pause { signal, .. } => signal.as_deref().map(|name| Topic::signal(None, name)),
        }
    }

    pub fn result(&self) -> Option<&Json> {
        if let Phase::Done { result, .. } = &self.phase { Some(result) } else { None }
    }

    pub fn may_have_run(&self) -> bool {
        self.doubt || self.result().is_some() || self.child.is_some()
    }

    /// This call had the effect itself, and did not borrow a result, so undoing falls to it.
    pub fn owns_effect(&self) -> bool {
        matches!(self.phase, Phase::Done { borrowed: false, .. })
    }

    pub fn effect_key(&self) -> Option<EffectKey> {
        Some(EffectKey { tool: self.tool.clone(), key: self.key.clone()? })
    }

    fn is_open(&self) -> bool {
        self.doubt || self.is_in_flight() || self.wait().is_some()
    }

    /// Between sends that certainly did not run, the key is free for any other call.
    fn tenure(&self) -> Tenure {
        match self.key {
            Some(_) if self.owns_effect() && !self.is_undone => Tenure::Settled,
            Some(_) if self.is_open() => Tenure::Claimed,
            _ => Tenure::None,
        }
    }

    pub(super) fn settle(&mut self, phase: Phase) {
        (self.phase, self.doubt, self.may_yet_run) = (phase, false, false);
    }

    pub(super) fn resolve(&mut self, verdict: &Verdict, by_check: bool) {
        self.settle(match verdict {
            Verdict::Ran(result) => Phase::Done { result: result.clone(), borrowed: false },
            Verdict::NotRun => Phase::Ready,
            Verdict::Fail if by_check => Phase::Failed("it did not run, and its attempts are spent".into()),
            Verdict::Fail => Phase::Failed("an operator resolved it as failed".into()),
        });
        if !by_check {
            self.tries.spent = 0;
        }
    }

    /// `cut_off_at` is `None` if it was never sent.
    pub(super) fn close_intent(&mut self, cut_off_at: Option<Timestamp>) {
        let Phase::InFlight(effect) = self.phase else { return };
        self.doubt |= cut_off_at.is_some() && effect != Effect::None;
        self.doubted_at = cut_off_at.or(self.doubted_at);
        self.tries.last_fault = None;
        self.phase = if self.doubt && effect == Effect::Once { Phase::InDoubt } else { Phase::Ready };
    }
}

/// Every change goes through here, so that no write has to look through all the calls.
#[derive(Debug, Default)]
pub struct Calls {
    by_step: BTreeMap<StepId, Box<Call>>,
    /// Those that are in flight, wait or are in doubt.
    open: BTreeSet<StepId>,
    /// This and `wait_changes` hold what has changed since the job was last saved.
    pub key_changes: Vec<KeyChange>,
    pub wait_changes: Vec<WaitChange>,
}

impl Calls {
    pub fn get(&self, step: &str) -> Option<&Call> {
        self.by_step.get(step).map(Box::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&StepId, &Call)> + Clone {
        self.by_step.iter().map(|(step, call)| (step, &**call))
    }

    pub fn saved(&mut self) {
        (self.key_changes, self.wait_changes) = Default::default();
    }

    /// Those that are in flight, wait or are in doubt.
    pub fn open(&self) -> impl Iterator<Item = (&StepId, &Call)> {
        self.open.iter().filter_map(|step| Some((step, self.get(step)?)))
    }

    pub fn within<'a>(&'a self, outer: &'a str) -> impl Iterator<Item = (&'a StepId, &'a Call)> {
        let inner = self.by_step.range::<str, _>((Bound::Included(&*format!("{outer}.")), Bound::Unbounded));
        let inner = inner.take_while(move |(step, _)| step.is_within(outer));
        self.by_step.get_key_value(outer).into_iter().chain(inner).map(|(step, call)| (step, &**call))
    }

    /// Those that a program asked for, without their checks.
    pub fn of_program(&self) -> impl Iterator<Item = (&StepId, &Call)> {
        self.iter().filter(|(step, call)| call.by_model && step.parent().is_none())
    }

    pub(super) fn plan(&mut self, step: &StepId, call: Call) {
        match self.by_step.get_mut(step).filter(|known| known.id == call.id) {
            Some(known) => (known.key, known.rounded_key) = (call.key, call.rounded_key),
            None => drop(self.by_step.insert(step.clone(), Box::new(call))),
        }
    }

    pub(super) fn change<T>(&mut self, step: &str, change: impl FnOnce(&mut Call) -> T) -> Option<T> {
        let call = self.by_step.get_mut(step)?;
        let (tenure, topic, changed) = (call.tenure(), call.topic(), change(call));
        if call.topic() != topic {
            // A signal that was not taken goes to the next job that waits for it.
            let is_taken = call.child.is_some() || (call.result().is_some() && !call.ran_out);
            let to = call.topic().map_or(if is_taken { WaitState::Taken } else { WaitState::Closed }, WaitState::Open);
            self.wait_changes.push(WaitChange { name: step.to_owned(), to });
        }
        if call.is_open() {
            self.open.insert(step.into());
        } else {
            self.open.remove(step);
        }
        if call.tenure() != tenure {
            note_key(&mut self.key_changes, call, call.tenure());
        }
        Some(changed)
    }

    /// Forgets a step's calls. The effect of a model's call that was not undone remains, so its key stays taken.
    pub(super) fn forget_within(&mut self, outer: &str) {
        for step in self.within(outer).map(|(step, _)| step.clone()).collect::<Vec<_>>() {
            self.open.remove(&step);
            if let Some(call) =
                self.by_step.remove(&step).filter(|call| !call.by_model && call.tenure() != Tenure::None)
            {
                note_key(&mut self.key_changes, &call, Tenure::None);
            }
        }
    }
}

fn note_key(changes: &mut Vec<KeyChange>, call: &Call, tenure: Tenure) {
    let Some(key) = call.effect_key() else { return };
    let to = match (tenure, call.result()) {
        (Tenure::Settled, Some(result)) => KeyState::Settled { result: result.to_string() },
        (Tenure::Claimed, _) => KeyState::Claimed { args_digest: call.args.digest() },
        _ => KeyState::Free,
    };
    // An older release may have stored the effect under the rounded key. Claiming and freeing that key finds out.
    if let Some(rounded) = call.rounded_key.clone().filter(|_| tenure == Tenure::Claimed) {
        let key = EffectKey { key: rounded, ..key.clone() };
        changes.extend([to.clone(), KeyState::Free].map(|to| KeyChange {
            key: key.clone(),
            call_id: call.id.clone(),
            to,
        }));
    }
    // Drop a claim that is freed before it was stored, or the write would fail if another call owns the key.
    let is_own_claim = |last: &mut KeyChange| last.call_id == call.id && matches!(last.to, KeyState::Claimed { .. });
    if to != KeyState::Free || changes.pop_if(is_own_claim).is_none() {
        changes.push(KeyChange { key, call_id: call.id.clone(), to });
    }
}
