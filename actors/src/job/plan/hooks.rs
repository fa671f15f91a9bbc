//! Telling whoever asked that their job is done, dead or held.
//!
//! A hook is owed from when it is planned. Its job gives it the ordinary attempts, and then hands it to a
//! [courier](crate::job::courier).

use std::cell::LazyCell;
use std::time::Duration;

use super::call::{Purpose, Use};
use super::step::list;
use super::{Planned, Planner, Stop, stop, wait};
use crate::definition::{Occasion, ToolUse};
use crate::fault::Reason;
use crate::format::Feature;
use crate::id::JobId;
use crate::job::facts::{Call, Phase};
use crate::job::need::{Need, Needs};
use crate::job::record::{Hold, Record};
use crate::json::Json;
use crate::settings::Effect;
use crate::step::{Role, StepId};
use crate::template::Scope;

/// The longest pause between two tries that a job sits out for its hook.
const PATIENCE: Duration = Duration::from_secs(15);
/// The most items of a hook with `each`.
const MOST_ITEMS: usize = 100;

impl Planner<'_> {
    /// Records each new hold among the needs, and returns what the hooks that are due need.
    pub(super) fn announce_holds(&self, needs: &Needs) -> Result<Needs, Box<Record>> {
        let facts = &self.job.facts;
        let announce = |hold: &Hold| {
            let known = facts.holds.iter().find(|(_, open)| (&open.step, open.reason) == (&hold.step, hold.reason));
            let Some((number, _)) = known else { return stop(Stop::Record(Record::Held(hold.clone()))) };
            // No `on_held` for a restored job: whoever asked for it may have had their answer long ago.
            if facts.restored { Ok(()) } else { self.owe(Occasion::Held, *number, || self.about_hold(*number, hold)) }
        };
        let mut holds =
            needs.iter().filter_map(|(_, need)| if let Need::Person(hold) = need { Some(hold) } else { None });
        match holds.try_for_each(announce).and_then(|()| self.deliver_hooks()).map_err(|stopped| *stopped) {
            Err(Stop::Record(record)) => Err(record.into()),
            Err(Stop::Wait(mut more)) => {
                more.retain(|(hook, _)| needs.iter().all(|(step, _)| step != hook));
                Ok(more)
            }
            _ => Ok(Needs::new()),
        }
    }

    fn about_hold(&self, number: u32, hold: &Hold) -> Vec<(&'static str, Json)> {
        let call = self.job.facts.held_call(hold).map(|call| Json::of(&call)).unwrap_or_default();
        let mut fields = vec![("reason", Json::of(&hold.reason)), ("message", Json::of(&hold.message)), ("call", call)];
        // Only if a hook names `job.link`: one that passes on all of `job` would show an unsealed, useless link.
        if self.job.definition.task.hooks_on(Occasion::Held).iter().any(ToolUse::reads_link) {
            fields.push(("link", Json::of(&self.job.unsealed_link(number, hold, self.settings))));
        }
        fields
    }

    /// Plans the hooks of an occasion. `fields` are what their templates find in `job` beside the usual.
    pub(super) fn owe(
        &self,
        occasion: Occasion,
        number: u32,
        fields: impl Fn() -> Vec<(&'static str, Json)>,
    ) -> Planned<()> {
        let scope = LazyCell::new(|| self.job.about().add_to(self.done_so_far().scope, &fields()));
        for (index, hook) in self.job.definition.task.hooks_on(occasion).iter().enumerate() {
            let step = StepId::hook(occasion, number, index);
            let Some(each) = hook.each.as_ref().filter(|_| self.job.facts.hooks.left_open(&step).is_none()) else {
                self.plan_hook(&step, hook, || scope.clone())?;
                continue;
            };
            match list(each, &scope, MOST_ITEMS) {
                Ok(items) => (1..).zip(items.items()).try_for_each(|(place, item)| {
                    self.plan_hook(&step.hook_item(place), hook, || scope.clone().with("item", &item))
                })?,
                Err(why) => self.give_up_hook(&step, why)?,
            }
        }
        Ok(())
    }

    fn plan_hook(&self, step: &StepId, hook: &ToolUse, scope: impl FnOnce() -> Scope) -> Planned<()> {
        if self.job.facts.calls.get(step).is_some() || self.job.facts.hooks.left_open(step).is_some() {
            return Ok(());
        }
        match self.call(Use::new(step, &hook.tool, Purpose::Aside), || hook.args.render(&scope())).map_err(|it| *it) {
            Err(Stop::Fail(_, why)) => self.give_up_hook(step, why),
            planned => Ok(planned.map(drop)?),
        }
    }

    /// One at a time, in order. A hook that fails, or stays in doubt, changes nothing for the job.
    pub(super) fn deliver_hooks(&self) -> Planned<()> {
        let facts = &self.job.facts;
        let mut due =
            facts.hooks.due.iter().filter(|_| !facts.restored).filter_map(|step| Some((step, facts.calls.get(step)?)));
        due.try_for_each(|(step, call)| self.deliver(step, call))
    }

    fn deliver(&self, step: &StepId, call: &Call) -> Planned<()> {
        // A courier may safely resend under the same call id, but a key would be free during the handover.
        let is_safe =
            !call.doubt || (call.key.is_none() && self.job.effect_of(&call.tool, self.settings) == Effect::Idempotent);
        let may_pass_on = is_safe && self.job.row.format.allows(Feature::Chats);
        let pass_on =
            || stop(Stop::Record(Record::Owed { step: step.clone(), courier: JobId::of_child(self.now, &call.id) }));
        if may_pass_on && call.phase == Phase::Ready {
            let is_far = call.tries.waits_until(self.now).is_some_and(|until| until > self.now + PATIENCE);
            match self.job.has_hook_backlog() {
                None => return wait(step, Need::Backlog),
                Some(has_backlog) if has_backlog || is_far => return pass_on(),
                Some(_) => {}
            }
        }
        let why = match self.call(Use::new(step, &call.tool, Purpose::Aside), || Ok(Json::default())).map_err(|it| *it)
        {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(why)) => format!("{} refused: {why}", call.tool),
            Err(Stop::Fail(..)) if may_pass_on => return pass_on(),
            Err(Stop::Fail(_, why)) => why,
            Err(Stop::Wait(needs)) => match needs.first() {
                Some((_, Need::Person(hold))) if hold.reason == Reason::InDoubt && may_pass_on => return pass_on(),
                Some((_, Need::Person(hold))) => hold.message.clone(),
                _ => return stop(Stop::Wait(needs)),
            },
            Err(other) => return stop(other),
        };
        self.give_up_hook(step, why)
    }

    fn give_up_hook(&self, step: &StepId, why: String) -> Planned<()> {
        let is_told = self.job.row.format.allows(Feature::Chats);
        if is_told { stop(Stop::Record(Record::Undelivered { step: step.clone(), why })) } else { Ok(()) }
    }

    /// Once a hold is over, its hooks go out first, so that the job's next steps do not overtake them.
    pub(super) fn let_hooks_finish(&self) -> Planned<()> {
        let facts = &self.job.facts;
        let is_of_hook =
            |step: &StepId| step.outward().last().is_some_and(|outer| StepId::from(outer).role() == Role::Hook);
        if facts.hooks.due.is_empty() || !facts.holds.is_empty() || !facts.in_flight().all(is_of_hook) {
            return Ok(());
        }
        self.deliver_hooks()
    }
}
