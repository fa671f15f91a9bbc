//! The outcome tables: what a reply means for its step.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::Rng;

use super::Job;
use super::facts::{Phase, Tries};
use super::record::{Record, Then};
use crate::conversation::{Answer, Usage};
use crate::definition::{ToolSpec, whole_server};
use crate::fault::{Class, Fault};
use crate::format::Feature;
use crate::json::Json;
use crate::lane::LaneId;
use crate::retry::Retry;
use crate::settings::Effect;
use crate::step::StepId;
use crate::store::KeyOwner;
use crate::time::Timestamp;
use crate::world::Outcome;

/// One request that has been sent.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub step: StepId,
    pub lane: LaneId,
    pub retry: Retry,
    /// The request tested a stalled lane, so the lane's trouble costs the job no attempt.
    pub probe: bool,
    pub is_fallback: bool,
    pub waited: std::time::Duration,
    pub sent_at: Timestamp,
}

impl Attempt {
    fn retry_or(&self, last: Then, tries: Option<&Tries>, fault: &Fault, now: Timestamp, rng: &mut impl Rng) -> Then {
        let (spent, first) = tries.map_or((0, None), |tries| (tries.spent, tries.first_sent));
        self.retry.next_at(fault, spent + 1, first.unwrap_or(now), now, rng).map_or(last, Then::RetryAt)
    }
}

/// Retries at once, since the lane does the waiting. Only this host's own shortage makes the job wait.
fn retry_for_free(fault: &Fault, now: Timestamp) -> Then {
    Then::RetryAt(now + fault.wait().filter(|_| fault.is_shortage()).unwrap_or_default())
}

impl Job {
    pub fn settle_ask(
        &mut self,
        attempt: &Attempt,
        answer: Result<Answer, Fault>,
        usage: Option<Usage>,
        now: Timestamp,
        rng: &mut impl Rng,
    ) {
        let (step, model) = (attempt.step.clone(), attempt.lane.clone());
        let record = match answer {
            Ok(answer) => Record::Answered { step, model, answer: Arc::new(answer), usage: usage.unwrap_or_default() },
            Err(fault) => {
                let is_blameless = fault.class == Class::DailyQuota || fault.is_shortage() || fault.is_remedied;
                let free = is_blameless || (attempt.probe && !fault.is_own());
                let free = free || (fault.too_long.is_some() && self.row.format.allows(Feature::Cuts));
                let tries = self.facts.ask(&step).and_then(|ask| ask.tries(&model));
                let then = match fault.class {
                    _ if free => retry_for_free(&fault, now),
                    class if class.is_permanent() => Then::GaveUp,
                    _ => attempt.retry_or(Then::GaveUp, tries, &fault, now, rng),
                };
                Record::Failed { step, fault, free, unknown: false, usage, then }
            }
        };
        self.record(record, now);
    }

    pub fn settle_call(&mut self, attempt: &Attempt, outcome: Outcome, now: Timestamp, rng: &mut impl Rng) {
        let step = attempt.step.clone();
        let Some(call) = self.facts.calls.get(&step) else { return };
        let Phase::InFlight(effect) = call.phase else { return };
        let swallowed = self.replay.last_fault.clone().filter(|_| crate::program::is_start(&call.tool));
        let (fault, refused, unknown) = match outcome {
            // Some SDKs log a failed request, and exit as if all were well.
            Outcome::Done(result)
                if (result.is_null() || result.text().trim().is_empty())
                    && let Some(fault) = swallowed =>
            {
                let message = format!("it printed nothing, and its last model request had failed: {fault}");
                (Fault::new(fault.class, message), false, effect != Effect::None)
            }
            Outcome::Done(result) => {
                let server = whole_server(&call.tool).map(str::to_owned);
                let result = server.map_or(result.clone(), |server| self.take_listing(&server, &result));
                return self.record(Record::Returned { step, result, remark: None }, now);
            }
            Outcome::Remarked(result, remark) => {
                return self.record(Record::Returned { step, result, remark: Some(remark) }, now);
            }
            Outcome::NotRun(fault) => (fault, false, false),
            Outcome::Refused(fault) => (fault, true, false),
            Outcome::Errored(fault) if effect == Effect::None => (fault, true, false),
            Outcome::Errored(fault) | Outcome::Unknown(fault) => (fault, false, effect != Effect::None),
        };
        // A later refusal does not undo an earlier send: it may well say "already in progress".
        let doubt = call.doubt || unknown;
        // A courier gives up after a day, however much of that its lane was stalled, so a late probe is not free.
        let is_overdue = attempt.retry.persists_until.is_some_and(|until| now >= until);
        let free = fault.is_shortage() || (attempt.probe && !refused && !is_overdue);
        let then = match effect {
            Effect::Once if doubt => Then::InDoubt,
            _ if refused && !doubt => Then::Refused,
            _ if free => retry_for_free(&fault, now),
            _ => {
                attempt.retry_or(if doubt { Then::InDoubt } else { Then::GaveUp }, Some(&call.tries), &fault, now, rng)
            }
        };
        self.record(Record::Failed { step, fault, free, unknown, usage: None, then }, now);
    }

    /// Moves an MCP server's schemas into the definition, which is stored once for all jobs, and
    /// returns their names for the journal.
    fn take_listing(&mut self, server: &str, listing: &Json) -> Json {
        let listed = listing.parse::<BTreeMap<String, ToolSpec>>().unwrap_or_default();
        let names = Json::list(listed.keys().map(Json::of));
        self.redefine(Arc::new((*self.definition).clone().with_listing(server, listed)));
        names
    }

    /// Another call has this one's key. Returns whether the job must wait for that call to settle.
    pub fn meet_key_owner(&mut self, step: &StepId, owner: KeyOwner, now: Timestamp) -> bool {
        let Some(call) = self.facts.calls.get(step) else { return false };
        let is_same = [call.args.digest(), call.args.rounded().digest()].map(|digest| digest == owner.args_digest);
        let (step, from) = (step.clone(), owner.call_id);
        let record = match owner.result {
            // Wait, since the owner may yet be refused and free the key. But never wait for a rounded key's owner.
            None if is_same[0] || call.rounded_key.is_none() => return true,
            Some(result) if is_same.contains(&true) || owner.args_digest.is_empty() => {
                Record::Borrowed { step, from, result: Json::read_or_text(&result) }
            }
            _ => {
                let key = call.key.as_deref().unwrap_or_default();
                Record::Rejected {
                    step,
                    why: format!("the key `{key}` was already used with other arguments, by call {from}"),
                }
            }
        };
        self.record(record, now);
        false
    }
}
