//! The agent loop: ask, run the tools that the answer calls, and ask again.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use serde_json::Value;

use super::call::{Purpose, Use};
use super::{Planned, Planner, Stop, stop};
use crate::conversation::{AskedCall, Conversation, Message, ToolResult, Turn};
use crate::definition::Agent;
use crate::fault::{Class, Reason};
use crate::job::facts::{Tries, turn_step};
use crate::job::{Action, Next, Work};
use crate::json;
use crate::lane::{DIVERTING_WAIT, LaneId};
use crate::retry::Retry;
use crate::schema::Schema;
use crate::template::Scope;
use crate::time::between;

/// One run of an agent: a whole job, or one step of a workflow.
struct Run<'a> {
    /// The workflow's step, or empty.
    name: &'a str,
    agent: &'a Agent,
    input: &'a Value,
    retry: Retry,
}

impl Planner<'_> {
    pub(super) fn agent(&self, name: &str, agent: &Agent, input: &Value, retry: Retry) -> Planned<Value> {
        let run = Run { name, agent, input, retry };
        let (mut messages, mut last_model, mut tokens, mut repairs) = (Vec::new(), None, 0, 0);
        let mut turn = 0;
        loop {
            turn += 1;
            let step = turn_step(name, turn);
            let Some(answered) = self.job.facts.asks.get(&step).and_then(|ask| ask.answered.as_ref()) else {
                self.check_may_go_on()?;
                self.check_budget(agent, turn - repairs, tokens)?;
                return self.ask(&run, step, messages, last_model);
            };
            let answer = &answered.answer;
            (last_model, tokens) = (Some(&answered.model), answered.usage.total().saturating_add(tokens));

            let is_past =
                self.job.facts.asks.get(&turn_step(name, turn + 1)).is_some_and(|next| next.answered.is_some());
            let mut results = Vec::new();
            for (index, call) in answer.calls.iter().enumerate() {
                let step = format!("{step}.call-{}", index + 1);
                if index == 0 && !is_past && !self.job.facts.calls.contains_key(&step) {
                    // No effect is started whose result the model could never be shown.
                    self.check_budget(agent, turn + 1 - repairs, tokens)?;
                }
                results.push(self.run_tool(&run, &step, call, is_past)?);
            }
            let signed_for = answered.signed.then(|| answered.model.clone());
            messages.push(Message::Turn(Turn { answer: answer.clone(), signed_for, results }));
            if !answer.calls.is_empty() || answer.unfinished {
                continue;
            }

            let Some(schema) = &agent.output_schema else { return Ok(answer.text.clone().into()) };
            match structured(&answer.text, schema) {
                Ok(output) => return Ok(output),
                // One repair, and one more for each `dead retry`.
                Err(why) if repairs > self.job.facts.round => {
                    return stop(Stop::Fail(
                        Reason::Invalid,
                        format!("the answer does not fit `output_schema`: {why}"),
                    ));
                }
                Err(why) => {
                    repairs += 1;
                    messages.push(Message::User(format!(
                        "That does not fit the schema: {why}. Answer again with only the JSON."
                    )));
                }
            }
        }
    }

    fn check_budget(&self, agent: &Agent, turn: u32, tokens: u64) -> Planned<()> {
        let spent = match agent.token_budget {
            _ if turn > agent.max_turns() => format!("`max_turns` of {}", agent.max_turns()),
            Some(budget) if tokens >= budget.get() => format!("`token_budget` of {budget}, with {tokens} tokens,"),
            _ => return Ok(()),
        };
        stop(Stop::Fail(
            Reason::Budget,
            format!("the agent used up its {spent} before it had an answer; raise that to go on"),
        ))
    }

    /// `is_past` if the model has read the result and gone on. A tool that it was told does not exist
    /// must not run then, even if a `dead retry` has since added it.
    fn run_tool(&self, run: &Run, step: &str, asked: &AskedCall, is_past: bool) -> Planned<ToolResult> {
        let error = |why: String| ToolResult { value: Arc::new(why.into()), is_error: true };
        let journalled = self.job.facts.calls.get(step).map(|call| &call.tool);
        let offered = || self.offered(run.agent).remove(&asked.name).filter(|_| !is_past);
        let Some(tool) = journalled.or_else(offered) else {
            return Ok(error(format!("there is no tool named {}", asked.name)));
        };
        let answer = self.call(Use::new(step, tool, Purpose::Model), || Ok(asked.args.clone()))?;
        let shown = |value: Arc<Value>| match self.job.facts.calls.get(step).and_then(|call| call.remark.as_ref()) {
            Some(remark) => Arc::new(format!("{remark}\n{}", json::text(&value)).into()),
            None => value,
        };
        Ok(answer.map_or_else(error, |value| ToolResult { value: shown(value), is_error: false }))
    }

    fn ask<T>(&self, run: &Run, step: String, turns: Vec<Message>, last_model: Option<&LaneId>) -> Planned<T> {
        let lanes = self.route(run.agent, &step, last_model)?;
        let conversation = self.conversation(run, turns)?;
        let action = Action::Ask { conversation, first_choice: run.agent.model.clone() };
        stop(Stop::Next(Next::Perform(Box::new(Work {
            step,
            lanes,
            retry: run.retry,
            action,
            ready_since: self.job.ready_since(),
        }))))
    }

    /// The models that may be asked now, best first.
    fn route(&self, agent: &Agent, step: &str, last_model: Option<&LaneId>) -> Planned<Vec<LaneId>> {
        let untried = Tries::default();
        let ask = self.job.facts.asks.get(step);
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

        let mut route = Vec::new();
        let mut sleeps = Vec::new();
        for (model, tries) in models {
            let Some(until) = tries.waits_until(self.now) else {
                route.push(model.clone());
                continue;
            };
            sleeps.push((until, tries.last_fault.as_ref().map(|fault| fault.class.into())));
            if between(self.now, until) <= DIVERTING_WAIT {
                break;
            }
        }
        match sleeps.into_iter().min_by_key(|(until, _)| *until) {
            Some((until, reason)) if route.is_empty() => self.sleep_until(until, reason),
            _ => Ok(route),
        }
    }

    fn conversation(&self, run: &Run, turns: Vec<Message>) -> Planned<Conversation> {
        let Run { name, agent, input, .. } = *run;
        let scope = Scope::new(&self.names(input));
        let render = |what: &str, template: &Option<crate::template::Template>| {
            let text = template.as_ref().map(|template| template.text(&scope)).transpose();
            text.or_else(|why| stop(Stop::Fail(Reason::Invalid, format!("the agent's `{what}` cannot be made: {why}"))))
        };
        let prompt = render("prompt", &agent.prompt)?.unwrap_or_else(|| json::text(input).into_owned());
        let format = agent.output_schema.as_ref().map(|schema| {
            format!("Give your final answer as JSON that fits this schema, and nothing else: {}", schema.as_json())
        });
        let system = render("system", &agent.system)?.into_iter().chain(format).reduce(|a, b| format!("{a}\n\n{b}"));

        let mut messages = Vec::new();
        if let Some(thread) = &self.job.row.thread {
            let Some((_, history)) = self.job.facts.recalled.get(name) else {
                let (step, thread) = (name.to_owned(), thread.clone());
                return stop(Stop::Next(Next::Recall { step, prompt, thread, exchanges: agent.history.into() }));
            };
            // Providers refuse an empty message.
            for earlier in history.iter().filter(|earlier| !earlier.answer.trim().is_empty()) {
                messages.extend([Message::User(earlier.prompt.clone()), Message::Assistant(earlier.answer.clone())]);
            }
        }
        messages.push(Message::User(prompt));
        messages.extend(turns);

        let mut tools: Vec<_> = self.offered(agent).into_iter().collect();
        tools
            .sort_by_key(|&(_, tool)| (agent.tools.iter().position(|named| named == tool).unwrap_or(usize::MAX), tool));
        Ok(Conversation {
            system,
            tools: tools.into_iter().map(|(shown, tool)| (shown, self.job.definition.tools[tool].clone())).collect(),
            messages,
            max_tokens: agent.max_tokens.map(NonZeroU32::get),
            output_schema: agent.output_schema.clone(),
            params: agent.params.clone(),
            params_for: agent.model.provider().to_owned(),
        })
    }

    /// The agent's tools, by the names that the model sees. Providers take only letters, digits, `_` and `-`
    /// in a name, 64 of them, and no name twice.
    fn offered(&self, agent: &Agent) -> BTreeMap<String, &String> {
        let mut offered = BTreeMap::new();
        for tool in self.job.definition.tools.keys().filter(|tool| agent.offers(tool)) {
            let mut name = tool.replace('.', "__").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            if name.len() > 64 || offered.contains_key(&name) {
                name = format!("{name:.55}_{:.8}", json::hash(tool));
            }
            offered.insert(name, tool);
        }
        offered
    }
}

/// Other wrappings come off before an answer is journalled. To see through more here would change what a stored
/// journal has already decided.
fn structured(text: &str, schema: &Schema) -> Result<Value, String> {
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let bare = fenced.map_or(text, |inside| inside.strip_prefix("json").unwrap_or(inside));
    let value = serde_json::from_str(bare).map_err(|error| format!("it is not JSON ({error})"))?;
    if json::too_deep(&value) {
        return Err(format!("it is nested more than {} deep", json::MAX_DEPTH));
    }
    schema.check(&value).map(|()| value)
}
