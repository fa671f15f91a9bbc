//! Why a model stopped. Proxies pass one vendor's words on in another's format, so one list serves all.

use rienda_actors::fault::{Class, Fault, TooLong};
use serde_json::Value;

const FINISHED: [&str; 8] = ["stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed"];
const CALLED: [&str; 4] = ["tool_calls", "tool_call", "tool_use", "function_call"];
const CUT_SHORT: [&str; 4] = ["length", "max_tokens", "max_output_tokens", "continuation"];
/// The answer ran into the end of the context, so a shorter request leaves it room.
const FILLED: [&str; 2] = ["model_length", "model_context_window_exceeded"];
/// Words in the stop reasons that a retry would meet again.
const FILTERS: [&str; 13] = [
    "content_filter",
    "refusal",
    "sensitive",
    "guardrail",
    "safety",
    "recitation",
    "blocklist",
    "prohibited",
    "spii",
    "language",
    "model_armor",
    "escalation",
    "pup_limited",
];
/// Words in the stop reasons that blame what the model wrote.
const MISSHAPEN: [&str; 4] = ["malformed", "unexpected_tool_call", "too_many_tool_calls", "schema_enforcement"];
/// The provider's own failure, in the middle of an answer.
const BROKEN_OFF: [&str; 4] = ["error", "network_error", "insufficient_system_resource", "abort"];

/// Only a reason that is known to mean "finished" passes. `None` is from a server that has no such field at all.
pub fn finished(reason: Option<&Value>) -> Result<(), Fault> {
    let Some(reason) = reason else { return Ok(()) };
    match reason.as_str().filter(|reason| !reason.is_empty()) {
        Some(reason) if FINISHED.contains(&&*reason.to_lowercase()) || promises_calls(reason) => Ok(()),
        Some(reason) => Err(unfinished(reason).unwrap_or_else(|| stopped(reason))),
        None => Err(no_answer("it gives no reason for stopping, so it may not be whole")),
    }
}

pub fn promises_calls(reason: &str) -> bool {
    CALLED.contains(&&*reason.to_lowercase())
}

/// The fault, for a reason that is known to be one.
pub fn unfinished(reason: &str) -> Option<Fault> {
    let word = reason.to_lowercase();
    match &*word {
        word if CUT_SHORT.contains(&word) => Some(cut_short()),
        word if FILLED.contains(&word) => Some(Fault { too_long: Some(TooLong::default()), ..cut_short() }),
        word if FILTERS.iter().any(|filter| word.contains(filter)) => Some(declined(reason)),
        word if MISSHAPEN.iter().any(|fault| word.contains(fault)) => Some(bad_sample(reason)),
        word => BROKEN_OFF.contains(&word).then(|| stopped(reason)),
    }
}

/// For an answer or an event of any format, whose provider says that it failed to finish it.
pub fn broken_off(body: &Value) -> Option<Fault> {
    let places = [&body["choices"][0]["finish_reason"], &body["stop_reason"], &body["delta"]["stop_reason"]];
    let reason = places.into_iter().find_map(Value::as_str)?;
    BROKEN_OFF.contains(&reason).then(|| stopped(reason))
}

pub fn cut_short() -> Fault {
    let message = "the answer was cut short at the token limit, which a model's thinking counts toward; raise the \
                   agent's `max_tokens`, or shorten the input";
    Fault::new(Class::Invalid, message).with_code("max_tokens")
}

pub fn declined(why: &str) -> Fault {
    Fault::new(Class::Invalid, format!("the provider declined to answer: {why}")).with_code("content_filter")
}

/// A server fault, so that it is retried: another attempt may well be whole.
pub fn no_answer(why: &str) -> Fault {
    Fault::new(Class::Server, format!("the response holds no answer: {why}"))
}

/// The same, where the model is to blame and not its provider.
pub fn bad_sample(why: &str) -> Fault {
    Fault { bad_sample: true, ..no_answer(why) }
}

fn stopped(reason: &str) -> Fault {
    no_answer(&format!("it stopped for `{reason}`, which is not known to mean that it finished"))
}
