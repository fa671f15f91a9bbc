//! What an operator can do to a job.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Job;
use super::courier::is_courier;
use super::facts::Call;
use super::record::{Record, Verdict};
use super::sender::Sender;
use crate::definition::Definition;
use crate::fault::Reason;
use crate::id::JobId;
use crate::json::{self, Json};
use crate::lane::LaneId;
use crate::settings::Settings;
use crate::step::{Role, StepId};
use crate::summary::State;
use crate::time::Timestamp;

/// Where a `call` id is given, the command is refused if the job has moved on to another call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case", deny_unknown_fields)]
pub enum Command {
    Cancel,
    Approve {
        call: Option<String>,
    },
    Reject {
        call: Option<String>,
        why: Option<String>,
    },
    Ran {
        call: Option<String>,
        result: Option<Json>,
    },
    NotRun {
        call: Option<String>,
    },
    Fail {
        call: Option<String>,
    },
    Retry {
        model: Option<LaneId>,
    },
    Discard,
    Release {
        call: Option<String>,
    },
    #[serde(skip)]
    HoldAsRestored,
}

json::tagged::tagged!(Command, "do");

impl Job {
    /// [`obey`](Self::obey), with the sender's name on what is recorded.
    pub fn obey_sender(
        &mut self,
        command: &Command,
        by: &Sender,
        settings: &Settings,
        now: Timestamp,
    ) -> Result<(), String> {
        let decided = || format!("someone else has just decided that call of job {}", self.row.id);
        if by.hold.is_some_and(|number| self.facts.holds.iter().all(|(open, _)| *open != number)) {
            return Err(decided());
        }
        if by.is_a_tap() && matches!(command, Command::Approve { call } if self.is_approved(call)) {
            return Err(decided());
        }
        let before = self.unsaved.len();
        self.obey(command, settings, now)?;
        self.unsaved.iter_mut().skip(before).take(1).for_each(|entry| entry.by = Some(Box::new(by.clone())));
        Ok(())
    }

    /// Records the command, or says why not. One that has already taken effect records nothing.
    pub fn obey(&mut self, command: &Command, settings: &Settings, now: Timestamp) -> Result<(), String> {
        let (id, state) = (self.row.id.clone(), self.row.summary.state);
        let record = match command {
            Command::Cancel => match state {
                State::Done => return Err(format!("job {id} is already done")),
                State::Dead => return Err(format!("job {id} is dead; to drop it, run `rienda dead discard {id}`")),
                _ if self.facts.hooks.is_concluding => return Err(format!("job {id} is done but for its `on_done`")),
                _ if self.facts.cancel_asked || state == State::Cancelled => return Ok(()),
                _ => Record::CancelAsked,
            },
            Command::Approve { call } => match self.awaiting_approval(call) {
                Ok(step)
                    if self
                        .facts
                        .holds
                        .iter()
                        .any(|(_, it)| it.step == step && it.until.is_some_and(|at| at <= now)) =>
                {
                    return Err(format!(
                        "the time to approve that call of job {id} has run out, so it counts as rejected"
                    ));
                }
                Ok(step) => Record::Approved { step },
                Err(_) if self.is_approved(call) => return Ok(()),
                Err(why) => return Err(why),
            },
            Command::Reject { call, why } => {
                let why = why.as_ref().map(|why| format!(": {}", json::clip(why, 2000))).unwrap_or_default();
                Record::Rejected {
                    step: self.awaiting_approval(call)?,
                    why: format!("a person rejected the call{why}"),
                }
            }
            Command::Ran { call, result } => {
                let step = self.in_doubt(call)?;
                let result = match result {
                    Some(result) if result.is_too_deep() => return Err("the result is nested too deep".into()),
                    Some(result) => result.clone(),
                    None if self.definition.reads_result_of(&step) => {
                        return Err(format!(
                            "the workflow reads the result of step {step}; give it with --result JSON"
                        ));
                    }
                    None => json!({"ran": true}).into(),
                };
                Record::Resolved { step, verdict: Verdict::Ran(result), by_check: false }
            }
            Command::NotRun { call } => {
                let step = self.in_doubt(call)?;
                match self.facts.hooks.left_open(&step).and_then(|hook| hook.call_id.as_ref()) {
                    Some(call_id) => Record::Owed { courier: JobId::of_child(now, &format!("{call_id} again")), step },
                    None => Record::Resolved { step, verdict: Verdict::NotRun, by_check: false },
                }
            }
            Command::Fail { call } => {
                Record::Resolved { step: self.in_doubt(call)?, verdict: Verdict::Fail, by_check: false }
            }
            Command::Release { call: call @ Some(_) }
                if self.facts.restored || call.as_ref() != self.facts.shown_call.as_ref().map(|it| &it.call_id) =>
            {
                return Err(self.has_none("waits to be released", call));
            }
            Command::Release { .. }
                if self.facts.end.is_none() && (self.facts.restored || self.facts.diverged.is_some()) =>
            {
                Record::Released
            }
            Command::Release { .. } => {
                return Err(format!("job {id} is not held as restored or diverged; see `rienda show {id}`"));
            }
            Command::HoldAsRestored if self.facts.restored || state.is_finished() => return Ok(()),
            Command::HoldAsRestored => Record::Restored,
            Command::Retry { .. } | Command::Discard if state != State::Dead => {
                return Err(format!("job {id} is {state}, not dead; see `rienda show {id}`"));
            }
            Command::Retry { model } => {
                let definition = self.present_definition(settings, model.as_ref());
                let same_prefix = self.definition.has_same_prefix(&definition);
                self.redefine(definition);
                Record::Retried { same_prefix }
            }
            Command::Discard => {
                let (reason, message) =
                    self.facts.end.as_ref().map_or((None, None), |end| (end.reason, end.message.as_deref()));
                let message = Some(format!("discarded: {}", message.unwrap_or_default()));
                Record::Finished { state: State::Cancelled, reason, message }
            }
        };
        // A courier that is in doubt dies, and is not held, so a verdict is also a retry.
        let revives = matches!(record, Record::Resolved { verdict: Verdict::Ran(_) | Verdict::NotRun, .. });
        self.record(record, now);
        if revives && state == State::Dead && is_courier(&self.row.task) {
            self.record(Record::Retried { same_prefix: true }, now);
        }
        Ok(())
    }

    fn held_for(&self, reason: Reason) -> impl Iterator<Item = (&StepId, &Call)> {
        let holds = self.facts.holds.iter().filter(move |(_, hold)| hold.reason == reason);
        holds.filter_map(|(_, hold)| Some((&hold.step, self.facts.calls.get(&hold.step)?)))
    }

    fn awaiting_approval(&self, call: &Option<String>) -> Result<StepId, String> {
        self.the_one(self.held_for(Reason::Approval), call, "waits for approval")
    }

    /// Whether the call is already approved and no longer waits, so that another approval is only a repeat.
    fn is_approved(&self, call: &Option<String>) -> bool {
        self.held_for(Reason::Approval).all(|(_, waiting)| !is_meant(call, waiting))
            && self.facts.calls.iter().any(|(_, known)| known.approved && is_meant(call, known))
    }

    /// The call that a verdict is for: one that holds the job, else one passed over in doubt, or a failed hook.
    fn in_doubt(&self, call: &Option<String>) -> Result<StepId, String> {
        let mut held = self.held_for(Reason::InDoubt).filter(|(_, it)| it.doubt && is_meant(call, it)).peekable();
        if held.peek().is_some() {
            return self.the_one(held, call, "is in doubt");
        }
        self.the_one(self.facts.loose_ends(), call, "is in doubt")
    }

    fn the_one<'a>(
        &self,
        among: impl Iterator<Item = (&'a StepId, &'a Call)>,
        call: &Option<String>,
        that: &str,
    ) -> Result<StepId, String> {
        match among.filter(|(_, it)| is_meant(call, it)).collect::<Vec<_>>()[..] {
            [] => Err(self.has_none(that, call)),
            [(step, _)] => Ok(step.clone()),
            ref several => {
                let calls: Vec<_> = several.iter().map(|(_, it)| format!("{} ({})", it.id, it.tool)).collect();
                let (id, calls) = (&self.row.id, calls.join(", "));
                Err(format!("job {id} has more than one call that {that}; name one with --call: {calls}"))
            }
        }
    }

    fn has_none(&self, that: &str, call: &Option<String>) -> String {
        let (id, state) = (&self.row.id, self.row.summary.state);
        let call = call.as_ref().map(|call| format!(" {call}")).unwrap_or_default();
        format!("job {id} is {state} and has no call{call} that {that}; see `rienda show {id}`")
    }

    /// The task as the config has it now, unless that would orphan something that has run.
    fn present_definition(&self, settings: &Settings, model: Option<&LaneId>) -> Arc<Definition> {
        let covers = |present: &&Arc<Definition>| {
            let tools = present.tool_names();
            let has_tool = |tool: &str| {
                let server = tool.split_once('.').map(|(server, _)| server);
                let is_ours =
                    tool == crate::program::ONCE || tool == crate::pause::TOOL || crate::program::is_start(tool);
                is_ours || tools.contains(tool) || server.is_some_and(|server| present.unlisted.contains(server))
            };
            let ran = self.facts.calls.iter().filter(|(step, call)| step.role() == Role::Work && call.may_have_run());
            let begun = |name: &str| {
                ran.clone().map(|(step, _)| step).chain(self.facts.answered_turns()).any(|step| step.is_within(name))
            };
            let kept = |old: &crate::definition::Step| present.task.steps().iter().any(|new| new.is_shaped_like(old));
            std::mem::discriminant(&present.task) == std::mem::discriminant(&self.definition.task)
                && ran.clone().all(|(_, call)| has_tool(&call.tool))
                && self.definition.task.steps().iter().all(|step| kept(step) || !begun(&step.name))
        };
        let definition = settings.tasks.get(&self.row.task).filter(covers).unwrap_or(&self.definition);
        definition.with_choices(model.or(self.definition.chosen_model.as_ref()), self.definition.chosen_tier)
    }
}

fn is_meant(call_id: &Option<String>, call: &Call) -> bool {
    call_id.as_ref().is_none_or(|id| *id == call.id)
}
