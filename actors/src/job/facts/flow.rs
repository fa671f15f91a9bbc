//! What is known of a job's lists, waits and children.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::{Call, Facts, Phase, Wait};
use crate::id::JobId;
use crate::job::record::Kinship;
use crate::json::Json;
use crate::step::StepId;

/// The code of the fault with which a dead child refuses its call.
pub const DEAD_CHILD: &str = "child_dead";

#[derive(Debug, Default)]
pub struct Flow {
    /// What each step with `each` runs over.
    pub lists: BTreeMap<StepId, Json>,
    /// The dead children of calls that a retry has forgotten, each with its call's arguments.
    pub dead_children: BTreeMap<StepId, (JobId, Json)>,
    /// The place in the journal at which the job last began anew.
    pub rewound_at: u32,
    /// The job's program was stopped because it was only waiting, and none of those waits is over yet.
    pub is_suspended: bool,
}

impl Facts {
    pub(super) fn spawn(&mut self, step: &StepId, child: &JobId, how: Kinship) {
        self.flow.dead_children.remove(step);
        if how == Kinship::Detached {
            // A moment of doubt claims the call's key, which must happen before the key is settled.
            self.on_call(step, |call| call.doubt = true);
            let result = Json::object([("job", Json::of(child))]);
            return self.on_call(step, |call| call.settle(Phase::Done { result, borrowed: false }));
        }
        self.on_call(step, |call| {
            call.child = Some(child.clone());
            call.phase = Phase::Waiting(Box::new(Wait::Child { is_resumed: how == Kinship::Resumed }));
        });
    }

    /// A job that goes no further waits for no time and no signal.
    pub(super) fn end_pauses(&mut self) {
        let pauses = self.waiting().filter(|(_, call)| call.child.is_none());
        for step in pauses.map(|(step, _)| step.clone()).collect::<Vec<_>>() {
            self.calls.change(&step, |call| call.phase = Phase::Ready);
        }
    }

    /// Has each awaited child looked up again: a job that ended without an actor may have missed their posts.
    pub(super) fn resume_children(&mut self) {
        let children = self.waiting().filter(|(_, call)| call.child.is_some());
        for step in children.map(|(step, _)| step.clone()).collect::<Vec<_>>() {
            self.calls.change(&step, |call| call.phase = Phase::Waiting(Box::new(Wait::Child { is_resumed: true })));
        }
    }

    pub(super) fn remember_dead_child(&mut self, step: &StepId) {
        let died =
            |call: &&Call| call.tries.last_fault.as_ref().is_some_and(|it| it.code.as_deref() == Some(DEAD_CHILD));
        if let Some(Call { child: Some(child), args, .. }) = self.calls.get(step).filter(died) {
            self.flow.dead_children.insert(step.clone(), (child.clone(), args.clone()));
        }
    }

    /// A list is kept while any of its items has journalled work, since items are known by their index in it.
    pub(super) fn forget_unused_lists(&mut self) {
        let mut lists = std::mem::take(&mut self.flow.lists);
        lists.retain(|step, _| self.has_begun_step(step));
        self.flow.lists = lists;
    }

    pub fn waiting(&self) -> impl Iterator<Item = (&StepId, &Call)> {
        self.calls.open().filter(|(_, call)| call.wait().is_some())
    }

    /// Whether anything is journalled at or within the step.
    pub fn has_begun_step(&self, step: &StepId) -> bool {
        let first_turn = self.asks.range::<str, _>((Bound::Included(&*format!("{step}.")), Bound::Unbounded)).next();
        self.flow.lists.contains_key(step)
            || self.calls.within(step).next().is_some()
            || first_turn.is_some_and(|(turn, _)| turn.is_within(step))
    }

    /// The place in the journal of the latest news of one call, or of one run of an agent.
    pub fn place_of(&self, step: &StepId) -> u32 {
        let last_turn = || Some((1..).map_while(|turn| self.answered(&step.turn(turn))).last()?.place);
        self.calls.get(step).map(|call| call.place).or_else(last_turn).unwrap_or(0)
    }
}
