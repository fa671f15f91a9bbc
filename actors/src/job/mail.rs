//! What ends a job's waits: signals, the ends of its children, and timeouts.

use super::Job;
use super::facts::{DEAD_CHILD, Wait};
use super::need::Spawn;
use super::record::{Record, Then};
use crate::fault::{Class, Fault};
use crate::id::JobId;
use crate::json::{self, Json};
use crate::step::{Role, StepId};
use crate::store::{Ending, Letter};
use crate::summary::State;
use crate::time::Timestamp;

impl Job {
    pub fn spawn(&mut self, Spawn { intent, child }: Spawn, now: Timestamp) {
        self.unborn.extend(child);
        self.record(intent, now);
    }

    /// The awaited children that a cancel reaches, which leaves out those of undos.
    pub fn working_children(&self) -> Vec<JobId> {
        let forward = self.facts.waiting().filter(|(step, _)| step.role() == Role::Work);
        forward.filter_map(|(_, call)| call.child.clone()).collect()
    }

    /// Whether mail must be read: some may have come, or a wait for a signal is due to time out if none has.
    pub fn expects_mail(&self, may_have_come: bool, now: Timestamp) -> bool {
        self.facts.waiting().any(|(_, call)| match call.wait() {
            Some(Wait::Pause { signal: None, .. }) => false,
            Some(Wait::Pause { until, .. }) => may_have_come || *until <= now,
            _ => may_have_come,
        })
    }

    /// `letters` is all that had come by `now`.
    pub fn read_mail(&mut self, letters: Vec<Letter>, now: Timestamp) -> serde_json::Result<()> {
        for Letter { wait, data, at } in letters {
            let step = StepId::from(&*wait);
            match self.facts.calls.get(&step).and_then(|call| call.wait()) {
                Some(Wait::Child { .. }) => self.hear_ending(step, Some(serde_json::from_str(&data)?), now),
                // The signal came after the timeout, while no daemon was up to end the wait. One dated in the
                // future was sent before the clock was set back, and counts as in time.
                Some(Wait::Pause { until, .. }) if *until < at && at <= now => {
                    self.record(Record::Elapsed { step }, now)
                }
                Some(Wait::Pause { .. }) => {
                    self.record(Record::Returned { step, result: Json::stored(&data)?, remark: None }, now)
                }
                None => {}
            }
        }
        let is_up =
            |wait: Option<&Wait>| matches!(wait, Some(Wait::Pause { until, signal: Some(_), .. }) if *until <= now);
        let over = self.facts.waiting().filter(|(_, call)| is_up(call.wait()));
        for step in over.map(|(step, _)| step.clone()).collect::<Vec<_>>() {
            self.record(Record::Elapsed { step }, now);
        }
        Ok(())
    }

    /// Settles the call that awaits a child. `ending` is `None` for a child that is no longer kept.
    pub fn hear_ending(&mut self, step: StepId, ending: Option<Ending>, now: Timestamp) {
        let Some(child) = self.facts.calls.get(&step).and_then(|call| call.awaited_child()).cloned() else { return };
        if let Some(cost) = ending.as_ref().map(|it| it.cost).filter(|cost| self.facts.is_news_of_cost(*cost)) {
            self.record(Record::ChildCost { child: child.clone(), cost }, now);
        }
        let fault = match ending {
            Some(Ending { state: State::Done, output, .. }) => {
                return self.record(Record::Returned { step, result: output, remark: None }, now);
            }
            Some(Ending { state, reason, message, .. }) => {
                let (reason, message) =
                    (reason.map(|it| format!(" ({it})")).unwrap_or_default(), message.unwrap_or_default());
                let fault = Fault::new(
                    Class::Invalid,
                    format!("job {child} is {state}{reason}: {}", json::clip(&message, 1000)),
                );
                if state == State::Dead { fault.with_code(DEAD_CHILD) } else { fault }
            }
            None => Fault::new(Class::Invalid, format!("job {child} is no longer kept")),
        };
        self.record(Record::Failed { step, fault, free: false, unknown: false, usage: None, then: Then::Refused }, now);
    }
}
