//! Whether a request fits its model's context, and how much of it must go if not.

use std::num::NonZeroU64;

use super::agent::Run;
use super::{Planned, Planner, Stop, stop};
use crate::conversation::{Conversation, Message};
use crate::cut::{self, Cut};
use crate::fault::Reason;
use crate::format::Feature;
use crate::job::record::Record;
use crate::lane::{LaneId, Size};
use crate::step::StepId;

/// When a request is cut by halves, the fewest bytes of history and tool results that are still worth a try.
const LEAST_ROOM: u64 = 256;

/// A request's size in bytes, the part of that which no cut can remove, and its tokens as far as they are known.
#[derive(Clone, Copy)]
struct Measure {
    bytes: u64,
    fixed: u64,
    tokens: u64,
}

impl Measure {
    /// What is left for the removable part, if the request is over the limit and a cut can help. A quarter
    /// stays free, since each cut spoils the provider's cache and the next turn needs room too.
    fn room(self, limit: u64) -> Option<u64> {
        let room_if =
            |tokens| (limit < tokens).then(|| self.bytes.saturating_mul(limit) / tokens)?.checked_sub(self.fixed);
        room_if(self.tokens).or_else(|| room_if(plain_tokens(self.bytes))).map(|room| room / 4 * 3)
    }

    fn half(self) -> u64 {
        Some((self.bytes - self.fixed) / 2).filter(|half| *half >= LEAST_ROOM).unwrap_or(0)
    }
}

fn plain_tokens(bytes: u64) -> u64 {
    Size { bytes, ..Size::default() }.plain_tokens()
}

impl Planner<'_> {
    /// Runs before each request to `model`. `answered` is how many turns the conversation has.
    pub(super) fn check_fit(&self, run: &Run, answered: u32, request: &Conversation, model: &LaneId) -> Planned<()> {
        let (turn, context) = (run.step.turn(answered + 1), run.agent.context.map(NonZeroU64::get));
        let refusal = self.job.facts.ask(&turn).and_then(|ask| ask.refusal.as_deref());
        let known = context.into_iter().chain(self.job.windows.get(model).copied()).min();
        if (refusal.is_none() && known.is_none()) || !self.job.row.format.allows(Feature::Cuts) {
            return Ok(());
        }
        let (bytes, so_far) = (request.size(), self.job.facts.cuts.get(run.step).cloned().unwrap_or_default());
        let fixed = bytes - cut::removable(request) as u64;
        let measure =
            Measure { bytes, fixed, tokens: plain_tokens(bytes).max(self.counted(run.step, answered, request)) };
        let further = |room: Option<u64>| Some(so_far.further(request, room? as usize)).filter(|cut| !cut.is_empty());
        let record = |left_out: Cut, limit, refused_by| {
            stop(Stop::Record(Record::Cut { step: turn.clone(), left_out, limit, refused_by }))
        };

        if let Some((model, fault)) = refusal {
            let stated = fault.too_long.unwrap_or_default();
            let [limit, tokens] = [stated.limit, stated.tokens].map(|figure| figure.map(u64::from));
            let measure = Measure { tokens: measure.tokens.max(tokens.unwrap_or(0)), ..measure };
            let room = match limit {
                Some(limit) if plain_tokens(fixed) > limit.saturating_mul(2) => None,
                limit => Some(limit.and_then(|limit| measure.room(limit)).unwrap_or(measure.half())),
            };
            let Some(cut) = further(room) else {
                let cure = "Leaving out history and tool results cannot make it fit; shorten the prompt, or use a larger model";
                let said = fault.to_string();
                return stop(Stop::Fail(
                    Reason::Invalid,
                    format!("{model} failed: {}. {cure}", said.trim_end_matches('.')),
                ));
            };
            return record(cut, limit.unwrap_or(measure.tokens.saturating_sub(1)), Some(model.clone()));
        }
        // Only the configured `context` fails a job here. A learned limit may be wrong, so the provider decides.
        if let Some(context) = context.filter(|context| plain_tokens(fixed) > *context) {
            let tokens = plain_tokens(fixed);
            let message = format!(
                "the request has about {tokens} tokens without its history and tool results, and the agent's \
                 `context` is {context}; shorten the prompt, or raise that"
            );
            return stop(Stop::Fail(Reason::Invalid, message));
        }
        let mut limits = known.into_iter().chain(context);
        limits.find_map(|limit| Some(record(further(measure.room(limit))?, limit, None))).unwrap_or(Ok(()))
    }

    /// The provider's token count for the previous request, plus a guess at what was added. Zero after a cut.
    fn counted(&self, agent: &StepId, answered: u32, request: &Conversation) -> u64 {
        let facts = &self.job.facts;
        let is_cut = facts.ask(&agent.turn(answered + 1)).is_some_and(|ask| ask.is_cut);
        let Some(last) = facts.answered(&agent.turn(answered)).filter(|_| !is_cut) else { return 0 };
        let since = request.messages.iter().rposition(|message| matches!(message, Message::Turn(_))).unwrap_or(0);
        let added: usize = request.messages[since..].iter().map(Message::size).sum();
        last.usage.input_tokens.saturating_add(plain_tokens(added as u64))
    }
}
