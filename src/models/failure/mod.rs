//! Reads a failure from its status, codes, message and headers. The status is only a hint.

mod evidence;
mod extras;
mod length;
mod rules;
mod setup;
mod streams;
#[cfg(test)]
mod tests;
pub mod wait;

use rienda_actors::fault::{Class, Fault};
use rienda_actors::json::clip;
use rienda_actors::time::Timestamp;
use rienda_actors::world::Reply;
use serde_json::Value;

use self::evidence::Evidence;
pub use self::extras::{refuses_cache_marks, refuses_room, refuses_schema};
pub use self::streams::refuses_stream;
use super::wire::broken_off;
use super::{Api, Response};
use crate::config::secret::Secrets;

const LONGEST_MESSAGE: usize = 1000;

/// Most specific first: Azure sends OpenAI's header beside its own.
const REQUEST_ID_HEADERS: [&str; 8] = [
    "apim-request-id",
    "request-id",
    "x-request-id",
    "mistral-correlation-id",
    "x-ds-trace-id",
    "x-generation-id",
    "x-amzn-requestid",
    "x-goog-request-id",
];

/// Whether a body that came with a 2xx reports a failure all the same.
pub fn is_in(body: &Value) -> bool {
    evidence::error_in(body).is_some() || broken_off(body).is_some()
}

/// For a request that a client of the gateway wrote. Its choice of path or version must halt nobody else.
pub fn classify(api: Api, response: &Response, body: &Value, now: Timestamp) -> Fault {
    classify_with(&[setup::OF_THE_PROVIDER], api, response, body, now)
}

/// For a request that Rienda wrote from the config, so that a fault in its setup would recur on every request.
pub fn classify_own(api: Api, response: &Response, body: &Value, now: Timestamp) -> Fault {
    classify_with(&[setup::OF_OWN_REQUESTS, setup::OF_THE_PROVIDER], api, response, body, now)
}

fn classify_with(setups: &[setup::Table], api: Api, response: &Response, body: &Value, now: Timestamp) -> Fault {
    if let Some(fault) = broken_off(body).filter(|_| evidence::error_in(body).is_none()) {
        return identify(fault, response, body);
    }
    let evidence = Evidence::gather(response, body, now);
    let (class, said) = (rules::judge(api, &evidence), &evidence.message);
    let setup = setups.iter().copied().flatten().find(|(when, _)| when.fits(&evidence));
    let fault = match setup.filter(|_| class == Class::Invalid) {
        // Checked first, since the message may quote whatever the model wrote.
        _ if rules::is_bad_sample(&evidence) => Fault { bad_sample: true, ..Fault::new(Class::Server, said) },
        Some((_, cure)) => {
            let cured = |cure| format!("{}; {cure}", clip(said.trim_end_matches('.'), LONGEST_MESSAGE / 2));
            Fault { lane_wide: true, ..Fault::new(class, cure.map_or_else(|| said.clone(), cured)) }
        }
        None if class == Class::Invalid => Fault { too_long: length::too_long(&evidence), ..Fault::new(class, said) },
        None => Fault::new(class, said),
    };
    let code = evidence.codes.first().map(|code| clip(code, 100));
    identify(Fault { code, wait_s: evidence.wait.map(|wait| wait.as_secs_f64()), ..fault }, response, body)
}

/// Adds what a provider's support would ask for.
pub fn identify(fault: Fault, response: &Response, body: &Value) -> Fault {
    let header = REQUEST_ID_HEADERS.iter().find_map(|name| response.headers.get(*name)?.to_str().ok());
    let id = header.or_else(|| ["request_id", "responseId"].iter().find_map(|field| body[field].as_str()));
    Fault { status: Some(response.status), request_id: id.map(|id| clip(id, 200)), ..fault }
}

/// Removes secrets and limits the length, so that the fault can be stored and logged.
pub fn redacted(fault: Fault, secrets: &Secrets) -> Fault {
    Fault { message: clip(&secrets.redact(&fault.message), LONGEST_MESSAGE), ..fault }
}

pub fn redact<T>(reply: Reply<T>, secrets: &Secrets) -> Reply<T> {
    Reply { answer: reply.answer.map_err(|fault| redacted(fault, secrets)), ..reply }
}

/// Whether the resolver answered that there is no such name, as against not answering.
pub fn is_unknown_host(message: &str) -> bool {
    let said = ["Name or service not known", "Name does not resolve", "nodename nor servname provided"];
    said.iter().any(|words| message.contains(words))
}
