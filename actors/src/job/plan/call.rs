//! The effect protocol for one tool call, whoever makes it: a model, a step, an undo, a check or a hook.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Planned, Planner, Stop, stop};
use crate::clock::is_ahead;
use crate::fault::Reason;
use crate::job::facts::{Call, Phase, is_within};
use crate::job::record::{Hold, Record, Verdict};
use crate::job::{Action, Next, Work};
use crate::lane::LaneId;
use crate::retry::Retry;
use crate::settings::{Effect, ToolPolicy};
use crate::world::ToolCall;
use crate::{json, program};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Model,
    Step,
    /// An undo or a hook, which goes ahead after a cancel.
    Aside,
    /// The same, and it only reads.
    Check,
}

pub struct Use<'a> {
    pub step: &'a str,
    pub tool: &'a str,
    pub purpose: Purpose,
    /// Laid over the tool's own policy.
    pub retry: Retry,
}

impl<'a> Use<'a> {
    pub fn new(step: &'a str, tool: &'a str, purpose: Purpose) -> Self {
        Self { step, tool, purpose, retry: Retry::default() }
    }
}

/// The call's result, or why it was refused.
pub type Answer = Result<Arc<Value>, String>;

impl Planner<'_> {
    /// `args` runs only for a call that is not yet in the journal.
    pub(super) fn call(&self, used: Use, args: impl FnOnce() -> Result<Value, String>) -> Planned<Answer> {
        let goes_forward = matches!(used.purpose, Purpose::Model | Purpose::Step);
        let Some(call) = self.job.facts.calls.get(used.step) else {
            if goes_forward {
                self.check_may_go_on()?;
            }
            return match args() {
                Ok(args) => self.plan(&used, args),
                Err(why) => {
                    stop(Stop::Fail(Reason::Invalid, format!("the arguments of {} cannot be made: {why}", used.step)))
                }
            };
        };
        let gone = ToolPolicy::default();
        let policy = self.settings.tool(&call.tool).unwrap_or(&gone);
        match &call.phase {
            Phase::Done { result, .. } => Ok(Ok(result.clone())),
            Phase::Refused(why) => Ok(Err(why.clone())),
            Phase::Failed(why) => {
                stop(Stop::Fail(Reason::Tool, format!("{} failed: {why}", program::shown(&call.tool))))
            }
            Phase::InDoubt | Phase::InFlight(_) => self.settle_doubt(&used, call, policy),
            Phase::Ready => {
                // A call in doubt is not a new one, and must be settled before anything is undone.
                if goes_forward && !call.doubt {
                    self.check_may_go_on()?;
                }
                self.send(&used, call, policy)
            }
        }
    }

    fn plan(&self, used: &Use, args: Value) -> Planned<Answer> {
        stop(Stop::Record(Record::Planned {
            step: used.step.to_owned(),
            tool: used.tool.to_owned(),
            call_id: self.job.row.id.call_id(used.step, self.job.facts.generation),
            key: self.key(used, used.tool, &args).ok().flatten(),
            args: Arc::new(args),
            by_model: used.purpose == Purpose::Model,
            undoes: self.taken_back(used),
        }))
    }

    /// For the undo of an agent step, the calls within it whose tools the config says that it undoes.
    fn taken_back(&self, used: &Use) -> Vec<String> {
        let Some((outer, policy)) = used.step.strip_suffix(".undo").zip(self.settings.tool(used.tool)) else {
            return Vec::new();
        };
        let inner = self.job.facts.calls.iter().filter(|(step, _)| *step != outer && is_within(step, outer));
        inner.filter(|(_, call)| policy.undoes.contains(&call.tool)).map(|(step, _)| step.clone()).collect()
    }

    /// Why a call must not be sent at all.
    fn vet(&self, call: &Call, purpose: Purpose) -> Result<(), String> {
        let is_ours = call.tool.ends_with(".*") || program::is_start(&call.tool);
        if (is_ours && purpose == Purpose::Step) || call.tool == program::ONCE {
            return Ok(());
        }
        match self.job.definition.tools.get(&call.tool) {
            Some(_) if purpose == Purpose::Model && !call.args.is_object() => {
                return Err("the arguments are not a JSON object".into());
            }
            Some(spec) => spec.parameters.check(&call.args).map_err(|why| format!("bad arguments: {why}"))?,
            None if purpose == Purpose::Check => {}
            None => return Err(format!("there is no tool named {}", call.tool)),
        }
        Ok(())
    }

    fn send(&self, used: &Use, call: &Call, policy: &ToolPolicy) -> Planned<Answer> {
        let step = used.step.to_owned();
        let is_listing = call.tool.ends_with(".*");
        // Until the call may have run, it follows the config as that is now.
        if !call.doubt {
            let key = self.vet(call, used.purpose).and_then(|()| {
                self.key(used, &call.tool, &call.args).map_err(|why| format!("the tool's key cannot be made: {why}"))
            });
            match key {
                Err(why) => return stop(Stop::Record(Record::Rejected { step, why })),
                Ok(key) if key != call.key => {
                    let (tool, args, call_id) = (call.tool.clone(), call.args.clone(), call.id.clone());
                    let (by_model, undoes) = (used.purpose == Purpose::Model, Vec::new());
                    return stop(Stop::Record(Record::Planned { step, tool, args, call_id, key, by_model, undoes }));
                }
                Ok(_) => {}
            }
            if policy.approval && !call.approved && !is_listing {
                let id = format!("{} --call {}", self.job.row.id, call.id);
                let message =
                    format!("{} waits for approval. Run `rienda approve {id}` or `rienda reject {id}`", describe(call));
                return stop(Stop::Hold(Hold { step, reason: Reason::Approval, message }));
            }
        }
        if let Some(until) = call.tries.waits_until(self.now) {
            return self.sleep_until(until, call.tries.last_fault.as_ref().map(|fault| fault.class.into()));
        }
        let only_reads = is_listing || used.purpose == Purpose::Check;
        let effect = if only_reads { Effect::None } else { self.job.effect_of(&call.tool, self.settings) };
        // The config now says that a second send is not safe, and the first is still in doubt.
        if call.doubt && effect == Effect::Once {
            return self.settle_doubt(used, call, policy);
        }
        let (id, tool, args) = (call.id.clone(), call.tool.clone(), call.args.clone());
        stop(Stop::Next(Next::Perform(Box::new(Work {
            step,
            lanes: vec![LaneId::of_tool(&call.tool)],
            retry: used.retry.over(policy.retry),
            ready_since: self.job.ready_since(),
            action: Action::Call { call: ToolCall { id, tool, args, job: self.job.about(), link: None }, effect },
        }))))
    }

    /// Asks the tool's `check` whether the call ran, or else a person.
    fn settle_doubt(&self, used: &Use, call: &Call, policy: &ToolPolicy) -> Planned<Answer> {
        let mut why = call.tries.last_fault.as_ref().map_or("it was cut off in flight".into(), ToString::to_string);
        if let Some(check) = &policy.check {
            match self.ask_check(used.step, call, check, policy) {
                Ok(Verdict::NotRun) if call.may_yet_run => {
                    why = "its check says that it has not, but its host fell silent and may still send it; make sure \
                           that host has stopped"
                        .into()
                }
                Ok(verdict) => {
                    let is_spent = call.tries.spent >= used.retry.over(policy.retry).attempts();
                    let verdict = if verdict == Verdict::NotRun && is_spent { Verdict::Fail } else { verdict };
                    return stop(Stop::Record(Record::Resolved {
                        step: used.step.to_owned(),
                        verdict,
                        by_check: true,
                    }));
                }
                Err(stopped) => match *stopped {
                    Stop::Fail(_, message) => why = format!("{why}; and its check: {message}"),
                    _ => return Err(stopped),
                },
            }
        }
        let (call_id, id) = (&call.id, &self.job.row.id);
        if program::is_start(&call.tool) {
            let message = format!(
                "the program did not finish ({why}), and may have had effects of its own. Run `rienda resolve {id}` \
                 with --not-run to start it again with replay, or with --ran or --fail"
            );
            return stop(Stop::Hold(Hold { step: used.step.to_owned(), reason: Reason::InDoubt, message }));
        }
        let message = format!(
            "{} may or may not have run ({why}). Look for call id {call_id} at the other end, then run \
             `rienda resolve {id} --call {call_id}` with --ran, --not-run or --fail",
            describe(call)
        );
        stop(Stop::Hold(Hold { step: used.step.to_owned(), reason: Reason::InDoubt, message }))
    }

    fn ask_check(&self, step: &str, call: &Call, check: &str, policy: &ToolPolicy) -> Planned<Verdict> {
        #[derive(Deserialize)]
        struct Finding {
            ran: bool,
            #[serde(default)]
            result: Value,
        }
        // Asked any sooner, it might say no while the call is still on its way to having its effect.
        // The intent's time is not enough to go by, since its commit may have taken long.
        let after = |at: Option<_>, wait| at.filter(|at| !is_ahead(*at, self.now)).map(|at| at + wait);
        let settled_at = after(call.tries.last_sent, policy.timeout * 2).max(after(call.doubted_at, policy.timeout));
        if let Some(until) = settled_at.filter(|until| *until > self.now) {
            return self.sleep_until(until, Some(Reason::InDoubt));
        }
        let step = format!("{step}.check-{}", call.tries.sent);
        let args = || Ok(json!({"call_id": call.id, "args": call.args}));
        let answer = self.call(Use::new(&step, check, Purpose::Check), args)?;
        let finding = answer.and_then(|answer| {
            Finding::deserialize(&*answer).map_err(|_| r#"the answer is not {"ran": true or false}"#.to_owned())
        });
        match finding {
            Ok(Finding { ran: true, result }) => Ok(Verdict::Ran(Arc::new(result))),
            Ok(Finding { ran: false, .. }) => Ok(Verdict::NotRun),
            Err(why) => stop(Stop::Fail(Reason::Tool, format!("{check} failed: {why}"))),
        }
    }
}

pub fn describe(call: &Call) -> String {
    format!("{} {}", program::shown(&call.tool), json::clip(&call.args.to_string(), 300))
}
