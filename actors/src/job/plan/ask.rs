//! One request of an agent: which models may be asked, and what they are sent.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use super::agent::{Dialogue, Run};
use super::{Planned, Planner, Stop, stop, wait};
use crate::conversation::{Conversation, Message};
use crate::definition::{Agent, Definition};
use crate::fault::{Class, Reason};
use crate::job::facts::Tries;
use crate::job::need::{Action, Need, Work};
use crate::json;
use crate::lane::{DIVERTING_WAIT, LaneId};
use crate::step::StepId;
use crate::template::Template;
use crate::time::between;

const LARGE_OPENING: u64 = 16 << 10;

impl Planner<'_> {
    pub(super) fn ask<T>(&self, run: &Run, turn: &StepId, dialogue: &mut Dialogue) -> Planned<T> {
        if let Some(line) = self.job.line(turn) {
            return wait(turn, Need::Post(Box::new(line.awaiting())));
        }
        if self.job.facts.is_asking(turn) {
            // Free a large first request while it is in flight: it is a second copy of the input, and easily rebuilt.
            dialogue.sent.take_if(|sent| dialogue.turns == 0 && sent.size() > LARGE_OPENING);
            return wait(turn, Need::Outcome);
        }
        self.check_affordable(turn)?;
        let lanes = self.route(run.agent, turn, dialogue.last_model.as_ref())?;
        let cut = self.job.facts.cuts.get(run.step).filter(|_| dialogue.sent.is_none());
        let conversation = match &mut dialogue.sent {
            Some(conversation) => conversation,
            none => none.insert(Arc::new(self.opening(run)?)),
        };
        if !dialogue.unsent.is_empty() {
            Arc::make_mut(conversation).messages.append(&mut dialogue.unsent);
        }
        cut.into_iter().for_each(|cut| cut.apply(Arc::make_mut(conversation)));
        self.check_fit(run, dialogue.turns, conversation, lanes.first().unwrap_or(run.agent.model.first()))?;
        let (choice, is_settled) = (run.agent.model.clone(), lanes.first() == dialogue.last_model.as_ref());
        let equals = if is_settled { 1 } else { lanes.iter().take_while(|it| choice.all().contains(it)).count() };
        let action = Action::Ask { conversation: conversation.clone(), choice, equals, tier: run.agent.tier };
        wait(turn, Need::Send(Box::new(Work { lanes, retry: run.retry, action, ready_since: self.job.ready_since() })))
    }

    pub(super) fn check_affordable(&self, step: &StepId) -> Planned<()> {
        let given_up = self.job.facts.unaffordable.iter().find(|(own, _)| own == step);
        given_up.map_or(Ok(()), |(_, why)| stop(Stop::Fail(Reason::Budget, why.clone())))
    }

    /// The models that may be asked now, best first.
    fn route(&self, agent: &Agent, turn: &StepId, last_model: Option<&LaneId>) -> Planned<Vec<LaneId>> {
        let untried = Tries::default();
        let ask = self.job.facts.ask(turn);
        let mut models: Vec<_> =
            agent.models().map(|model| (model, ask.and_then(|ask| ask.tries(model)).unwrap_or(&untried))).collect();
        // A conversation stays with the model that has its signed reasoning and its cached prefix.
        models.sort_by_key(|(model, _)| Some(*model) != last_model);

        // A request that is itself at fault would fail anywhere.
        let given_up = models.iter().filter(|(_, tries)| tries.gave_up);
        let last = given_up
            .max_by_key(|(_, tries)| tries.last_sent)
            .and_then(|(model, tries)| Some((*model, *tries, tries.last_fault.as_ref()?)));
        models.retain(|(_, tries)| !tries.gave_up);
        if let Some((model, tries, fault)) = last
            && (models.is_empty() || (fault.class == Class::Invalid && !fault.lane_wide))
        {
            let how =
                if fault.class.is_permanent() { "failed".into() } else { format!("failed {} times", tries.spent) };
            return stop(Stop::Fail(fault.class.into(), format!("{model} {how}: {fault}")));
        }

        let (mut route, mut is_worth_waiting) = (Vec::new(), false);
        let mut sleeps = Vec::new();
        for (model, tries) in models {
            // A short wait for a model beats using a fallback, but not using an equal model that is ready.
            if is_worth_waiting && (last_model.is_some() || agent.model.replaced_by(model).is_some()) {
                break;
            }
            let Some(until) = tries.waits_until(self.now) else {
                route.push(model.clone());
                continue;
            };
            sleeps.push((until, tries.last_fault.as_ref().map(|fault| fault.class.into())));
            is_worth_waiting |= between(self.now, until) <= DIVERTING_WAIT;
        }
        match sleeps.into_iter().min_by_key(|(until, _)| *until) {
            Some((until, reason)) if route.is_empty() => wait(turn, Need::Time(until, reason)),
            _ => Ok(route),
        }
    }

    /// All that comes before the model's first turn.
    fn opening(&self, run: &Run) -> Planned<Conversation> {
        let (agent, definition) = (run.agent, &self.job.definition);
        let input =
            (run.input)().map_err(|why| Stop::Fail(Reason::Invalid, format!("its input cannot be made: {why}")))?;
        let scope = self.scope(&input);
        let render = |what: &str, template: &Option<Template>| {
            let text = template.as_ref().map(|template| template.text(&scope)).transpose();
            text.or_else(|why| stop(Stop::Fail(Reason::Invalid, format!("the agent's `{what}` cannot be made: {why}"))))
        };
        let prompt = render("prompt", &agent.prompt)?.unwrap_or_else(|| input.text().into_owned());
        let format = agent.output_schema.as_ref().map(|schema| {
            format!("Give your final answer as JSON that fits this schema, and nothing else: {}", schema.as_json())
        });
        let system = render("system", &agent.system)?.into_iter().chain(format).reduce(|a, b| format!("{a}\n\n{b}"));

        let attached = agent.attach.as_ref().map(|attach| attach.render(&scope)).transpose();
        let unmade = |why| Stop::Fail(Reason::Invalid, format!("the agent's `attach` cannot be made: {why}"));
        let attached = attached.map_err(unmade)?.unwrap_or_default();

        let history = match self.job.history(run.step, agent.history.into()) {
            Ok(history) => history,
            Err(past) => return wait(run.step, Need::Recall { prompt, attached, past }),
        };
        // Providers refuse an empty message.
        let told = history.iter().filter(|earlier| !earlier.answer.trim().is_empty() || !earlier.turns.is_empty());
        let mut messages: Vec<_> = told.cloned().map(Message::Earlier).collect();
        // Once its history is full, each job of a thread drops the oldest exchange, and so begins differently.
        let is_continued = self.job.row.thread.is_some() && history.len() < agent.history.into();
        messages.push(Message::User(prompt));

        let mut tools: Vec<_> = offered(definition, agent).into_iter().collect();
        tools
            .sort_by_key(|&(_, tool)| (agent.tools.iter().position(|named| named == tool).unwrap_or(usize::MAX), tool));
        Ok(Conversation {
            system,
            tools: tools.into_iter().map(|(shown, tool)| (shown, definition.tools[tool].clone())).collect(),
            messages,
            attached,
            max_tokens: agent.max_tokens.map(NonZeroU32::get),
            output_schema: agent.output_schema.clone(),
            structured: agent.structured,
            shares_system: agent.system.as_ref().is_none_or(|system| system.is_literal() || system.reads().is_empty()),
            is_continued,
            params: agent.params.clone(),
            client: self.job.row.client.clone(),
            params_for: agent.model.first().provider().to_owned(),
        })
    }
}

/// The agent's tools, by the names that the model sees. Providers take only letters, digits, `_` and `-`
/// in a name, 64 of them, and no name twice.
pub fn offered<'a>(definition: &'a Definition, agent: &Agent) -> BTreeMap<String, &'a String> {
    let mut offered = BTreeMap::new();
    for tool in definition.tools.keys().filter(|tool| agent.offers(tool)) {
        let mut name = tool.replace('.', "__").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        if name.len() > 64 || offered.contains_key(&name) {
            name = format!("{name:.55}_{:.8}", json::hash(tool));
        }
        offered.insert(name, tool);
    }
    offered
}
