//! The effect protocol for one tool call, whoever makes it: a model, a step, an undo, a check or a hook.

use super::{Planned, Planner, Stop, stop, wait};
use crate::definition::whole_server;
use crate::fault::Reason;
use crate::format::Feature;
use crate::job::facts::{Call, Phase};
use crate::job::need::{Action, Need, Work};
use crate::job::record::{Hold, Record};
use crate::json::{self, Json};
use crate::lane::LaneId;
use crate::pause;
use crate::program::{self, CallResult};
use crate::retry::Retry;
use crate::settings::{Effect, ToolPolicy};
use crate::step::{Role, StepId};
use crate::world::ToolCall;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Model,
    Step,
    /// An undo or a hook, which goes ahead after a cancel.
    Aside,
    /// A tool's check, which also goes ahead after a cancel, and only reads.
    Check,
}

pub struct Use<'a> {
    pub step: &'a StepId,
    pub tool: &'a str,
    pub purpose: Purpose,
    /// Laid over the tool's own policy.
    pub retry: Retry,
}

impl<'a> Use<'a> {
    pub fn new(step: &'a StepId, tool: &'a str, purpose: Purpose) -> Self {
        Self { step, tool, purpose, retry: Retry::default() }
    }
}

impl Planner<'_> {
    /// `args` runs only for a call that is not yet in the journal.
    pub(super) fn call(&self, used: Use, args: impl FnOnce() -> Result<Json, String>) -> Planned<CallResult> {
        // A call that may have had its effect goes on after a cancel: it must be settled before anything is undone.
        let known = self.job.facts.calls.get(used.step);
        let is_new = |call: &Call| {
            matches!(call.phase, Phase::Ready | Phase::InFlight(_) | Phase::Waiting(_)) && !call.is_unsettled()
        };
        if matches!(used.purpose, Purpose::Model | Purpose::Step) && known.is_none_or(is_new) {
            self.check_may_go_on()?;
        }
        let Some(call) = known else {
            let unmade =
                |why| Stop::Fail(Reason::Invalid, format!("the arguments of {} cannot be made: {why}", used.step));
            let (args, id) = (args().map_err(unmade)?, self.job.row.id.call_id(used.step, self.job.facts.generation));
            let key = self.key(&used, used.tool, &args).ok().flatten();
            return self.plan(&used, used.tool, args, id, key);
        };
        let gone = ToolPolicy::default();
        let policy = self.settings.tool(&call.tool).unwrap_or(&gone);
        match &call.phase {
            Phase::Ready if call.tool == pause::TOOL => self.begin_pause(used.step, call),
            Phase::Ready => self.send(&used, call, policy),
            Phase::InFlight(_) => wait(used.step, Need::Outcome),
            Phase::Waiting(_) => self.keep_waiting(&used, call),
            Phase::InDoubt => self.settle_doubt(&used, call, policy),
            Phase::Done { result, .. } => Ok(Ok(result.clone())),
            // A child that a cancel has ended is no failure of its parent.
            Phase::Refused(why) if call.child.is_some() && used.purpose == Purpose::Step => {
                self.check_not_cancelled().map(|()| Err(why.clone()))
            }
            Phase::Refused(why) => Ok(Err(why.clone())),
            Phase::Failed(why) => {
                stop(Stop::Fail(Reason::Tool, format!("{} failed: {why}", program::shown(&call.tool))))
            }
        }
    }

    pub(super) fn plan<T>(
        &self,
        used: &Use,
        tool: &str,
        args: Json,
        call_id: String,
        key: Option<String>,
    ) -> Planned<T> {
        let (step, by_model, undoes) = (used.step.clone(), used.purpose == Purpose::Model, self.taken_back(used));
        let rounded_key = key.as_ref().and_then(|key| self.rounded_key(used, tool, &args).filter(|it| it != key));
        stop(Stop::Record(Record::Planned {
            step,
            tool: tool.to_owned(),
            args,
            call_id,
            key,
            rounded_key,
            by_model,
            undoes,
        }))
    }

    /// For the undo of an agent step, the calls within it whose tools the config says that it undoes.
    fn taken_back(&self, used: &Use) -> Vec<StepId> {
        let undone = used.step.parent().filter(|_| used.step.role() == Role::Undo);
        let Some((undone, policy)) = undone.zip(self.settings.tool(used.tool)) else { return Vec::new() };
        let inner = self.job.facts.calls.within(undone).filter(|(_, call)| call.by_model);
        inner.filter(|(_, call)| policy.undoes.contains(&call.tool)).map(|(step, _)| step.clone()).collect()
    }

    fn send(&self, used: &Use, call: &Call, policy: &ToolPolicy) -> Planned<CallResult> {
        let is_listing = whole_server(&call.tool).is_some();
        // Until the call may have run, it follows the config as that is now.
        if !call.doubt {
            // An older host would read a second `Planned` as a new call, and trust the first one's checks again.
            let may_change_key = call.tries.sent == 0 || self.job.row.format.allows(Feature::LateKeys);
            match self.vet(used, call) {
                Err(why) => return stop(Stop::Record(Record::Rejected { step: used.step.clone(), why })),
                Ok(key) if key != call.key && may_change_key => {
                    return self.plan(used, &call.tool, call.args.clone(), call.id.clone(), key);
                }
                Ok(_) => {}
            }
            if policy.approval && !call.approved && !is_listing {
                return self.await_approval(used.step, call, policy);
            }
            if let Some(task) = &policy.task {
                return self.spawn(used, call, task, policy);
            }
        }
        if let Some(until) = call.tries.waits_until(self.now) {
            return wait(used.step, Need::Time(until, call.tries.last_fault.as_ref().map(|fault| fault.class.into())));
        }
        let only_reads = is_listing || used.purpose == Purpose::Check;
        let effect = if only_reads { Effect::None } else { self.job.effect_of(&call.tool, self.settings) };
        // The config now says that a second send is not safe, and the first is still in doubt.
        if call.doubt && effect == Effect::Once {
            return self.settle_doubt(used, call, policy);
        }
        let (id, tool, args) = (call.id.clone(), call.tool.clone(), call.args.clone());
        let needs_seal = self.job.needs_seal(used.step);
        let work = Work {
            lanes: vec![LaneId::of_tool(&call.tool)],
            retry: used.retry.over(policy.retry),
            ready_since: self.job.ready_since(),
            action: Action::Call {
                call: ToolCall { id, tool, args, job: self.job.about(), link: None, needs_seal },
                effect,
            },
        };
        wait(used.step, Need::Send(Box::new(work)))
    }

    fn await_approval<T>(&self, step: &StepId, call: &Call, policy: &ToolPolicy) -> Planned<T> {
        let known = self.job.facts.holds.iter().find(|(_, hold)| (&hold.step, hold.reason) == (step, Reason::Approval));
        let allowed = policy.approval_timeout.filter(|_| self.job.row.format.allows(Feature::Chats));
        let until = known.map_or(allowed.map(|allowed| self.now + allowed), |(_, hold)| hold.until);
        if until.is_some_and(|until| until <= self.now) {
            let why = "nobody approved the call in time".into();
            return stop(Stop::Record(Record::Rejected { step: step.clone(), why }));
        }
        let id = format!("{} --call {}", self.job.row.id, call.id);
        let message =
            format!("{} waits for approval. Run `rienda approve {id}` or `rienda reject {id}`", describe(call));
        wait(step, Need::Person(Hold { step: step.clone(), reason: Reason::Approval, message, until }))
    }

    fn is_unlisted(&self, tool: &str) -> bool {
        tool.split_once('.').is_some_and(|(server, _)| self.job.definition.unlisted.contains(server))
    }

    /// The key to send the call with, or why it must not be sent at all.
    fn vet(&self, used: &Use, call: &Call) -> Result<Option<String>, String> {
        let is_ours = whole_server(&call.tool).is_some() || program::is_start(&call.tool);
        if (is_ours && used.purpose == Purpose::Step) || call.tool == program::ONCE {
            return Ok(None);
        }
        match self.job.definition.tools.get(&call.tool) {
            Some(_) if used.purpose == Purpose::Model && !call.args.is_object() => {
                return Err("the arguments are not a JSON object".into());
            }
            Some(spec) => spec.parameters.check_text(&call.args).map_err(|why| format!("bad arguments: {why}"))?,
            // A retry finishes its undos before it lists an MCP server's tools again.
            None if used.purpose == Purpose::Aside && self.is_unlisted(&call.tool) => {}
            None if used.purpose == Purpose::Check => {}
            None => return Err(format!("there is no tool named {}", call.tool)),
        }
        self.key(used, &call.tool, &call.args).map_err(|why| format!("the tool's key cannot be made: {why}"))
    }
}

pub fn describe(call: &Call) -> String {
    format!("{} {}", program::shown(&call.tool), json::clip(call.args.as_str(), 300))
}
