//! The agent loop: ask, run the tools that the answer calls, and ask again.

use std::sync::Arc;

use super::ask::offered;
use super::call::{Purpose, Use};
use super::{Planned, Planner, Stop, stop};
use crate::conversation::{AskedCall, Conversation, Message, ToolResult, Turn};
use crate::definition::Agent;
use crate::fault::Reason;
use crate::format::Feature;
use crate::json::{self, Json};
use crate::lane::LaneId;
use crate::retry::Retry;
use crate::schema::Schema;
use crate::settings::Effect;
use crate::step::StepId;

/// The most calls of one answer that run at once, since each takes a connection or a process.
const MOST_AT_ONCE: usize = 64;

/// One run of an agent: a whole job, or one step of a workflow.
pub struct Run<'a> {
    pub step: &'a StepId,
    pub agent: &'a Agent,
    pub retry: Retry,
    /// Makes the agent's input. It is called only if the model is to be asked.
    pub input: &'a dyn Fn() -> Result<Json, String>,
}

/// The turns of a run that are over: answered, and with a result for each call.
#[derive(Default)]
pub struct Dialogue {
    pub turns: u32,
    /// How many of those turns gave an answer that did not fit the schema.
    repairs: u32,
    tokens: u64,
    pub last_model: Option<LaneId>,
    /// What the model was last sent, and the messages that have come since.
    pub sent: Option<Arc<Conversation>>,
    pub unsent: Vec<Message>,
    /// The agent's entry in `Facts::revisions` when this was begun. A cut or a new history outdates what was sent.
    revision: u32,
}

impl Planner<'_> {
    pub(super) fn agent(&self, run: &Run, dialogue: &mut Dialogue) -> Planned<Json> {
        let facts = &self.job.facts;
        let revision = facts.revisions.get(run.step).copied().unwrap_or(0);
        if dialogue.revision != revision {
            *dialogue = Dialogue { revision, ..Dialogue::default() };
        }
        loop {
            let (turn, counted) = (run.step.turn(dialogue.turns + 1), dialogue.turns + 1 - dialogue.repairs);
            let Some(answered) = facts.answered(&turn) else {
                self.check_may_go_on()?;
                check_budget(run.agent, counted, dialogue.tokens)?;
                return self.ask(run, &turn, dialogue);
            };
            let (answer, tokens) = (&answered.answer, answered.usage.total().saturating_add(dialogue.tokens));
            let is_past = facts.answered(&run.step.turn(dialogue.turns + 2)).is_some();
            if !answer.calls.is_empty() && !is_past && facts.calls.within(&turn).next().is_none() {
                // No effect is started whose result the model could never be shown.
                check_budget(run.agent, counted + 1, tokens)?;
            }
            let results = self.run_tools(run.agent, &turn, &answer.calls, is_past)?;
            let misfit = match &run.agent.output_schema {
                _ if !answer.calls.is_empty() || answer.unfinished => None,
                None => return Ok(Json::of(&answer.text)),
                Some(schema) => match structured(&answer.text, schema) {
                    Ok(output) => return Ok(output),
                    // One repair, and one more for each `dead retry`.
                    Err(why) if dialogue.repairs > facts.round => {
                        return stop(Stop::Fail(
                            Reason::Invalid,
                            format!("the answer does not fit `output_schema`: {why}"),
                        ));
                    }
                    Err(why) => Some(format!("That does not fit the schema: {why}. Answer again with only the JSON.")),
                },
            };
            let signed_for = answered.signed.then(|| answered.model.clone());
            dialogue.unsent.push(Message::Turn(Turn { answer: answer.clone(), signed_for, results }));
            dialogue.repairs += u32::from(misfit.is_some());
            dialogue.unsent.extend(misfit.map(Message::User));
            (dialogue.turns, dialogue.tokens) = (dialogue.turns + 1, tokens);
            dialogue.last_model = Some(answered.model.clone());
        }
    }

    /// What the agent of this step answered in the end, if it has.
    pub(super) fn agent_output(&self, step: &StepId, agent: &Agent) -> Option<Json> {
        let input = &|| Err("it is not needed".into());
        self.agent(&Run { step, agent, retry: Retry::default(), input }, &mut Dialogue::default()).ok()
    }

    /// Adjacent `parallel` calls run together. Any other waits for all before it, and all after it wait.
    ///
    /// `is_past` if the model has read the results and gone on. A tool that it was told does not exist must
    /// not run then, even if a `dead retry` has since added it.
    fn run_tools(&self, agent: &Agent, turn: &StepId, calls: &[AskedCall], is_past: bool) -> Planned<Vec<ToolResult>> {
        let offered = std::cell::LazyCell::new(|| offered(&self.job.definition, agent));
        let (mut open, mut is_barred) = (0, false);
        self.together((1..).zip(calls).filter_map(|(place, asked)| {
            let step = turn.call(place);
            let journalled = self.job.facts.calls.get(&step).map(|call| &call.tool);
            let Some(tool) = journalled.or_else(|| offered.get(&asked.name).copied().filter(|_| !is_past)) else {
                return Some(Ok(error(format!("there is no tool named {}", asked.name))));
            };
            let is_parallel = self.is_parallel(tool);
            // A call that has begun goes on, though the config may have changed since.
            if journalled.is_none() && open > 0 && (is_barred || !is_parallel || open >= MOST_AT_ONCE) {
                is_barred = true;
                return None;
            }
            let result = self.run_tool(&step, tool, asked);
            if result.is_err() {
                (open, is_barred) = (open + 1, is_barred || !is_parallel);
            }
            Some(result)
        }))
    }

    fn is_parallel(&self, tool: &str) -> bool {
        let configured =
            self.settings.tool(tool).and_then(|policy| policy.parallel.or(policy.task.as_ref().map(|_| true)));
        self.job.row.format.allows(Feature::ParallelCalls)
            && configured.unwrap_or_else(|| self.job.effect_of(tool, self.settings) == Effect::None)
    }

    fn run_tool(&self, step: &StepId, tool: &str, asked: &AskedCall) -> Planned<ToolResult> {
        let answer = self.call(Use::new(step, tool, Purpose::Model), || Ok(asked.args.clone()))?;
        let shown = |value: Json| match self.job.facts.calls.get(step).and_then(|call| call.remark.as_ref()) {
            Some(remark) if value.mentions_files() => Json::list([Json::of(remark), value]),
            Some(remark) => Json::of(&format!("{remark}\n{}", value.text())),
            None => value,
        };
        Ok(answer.map_or_else(error, |value| ToolResult { value: shown(value), is_error: false }))
    }
}

fn error(why: String) -> ToolResult {
    ToolResult { value: Json::of(&why), is_error: true }
}

fn check_budget(agent: &Agent, turn: u32, tokens: u64) -> Planned<()> {
    let spent = match agent.token_budget {
        _ if turn > agent.max_turns() => format!("`max_turns` of {}", agent.max_turns()),
        Some(budget) if tokens >= budget.get() => format!("`token_budget` of {budget}, with {tokens} tokens,"),
        _ => return Ok(()),
    };
    let message = format!("the agent used up its {spent} before it had an answer; raise that to go on");
    stop(Stop::Fail(Reason::Budget, message))
}

/// Strips only a plain code fence. Other wrappings come off before an answer is journalled, and stripping more here
/// would change what a stored journal has already decided.
fn structured(text: &str, schema: &Schema) -> Result<Json, String> {
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let bare = fenced.map_or(text, |inside| inside.strip_prefix("json").unwrap_or(inside));
    let value: Json = serde_json::from_str(bare).map_err(|error| format!("it is not JSON ({error})"))?;
    if value.is_too_deep() {
        return Err(format!("it is nested more than {} deep", json::MAX_DEPTH));
    }
    schema.check_text(&value).map(|()| value)
}
