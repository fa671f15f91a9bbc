//! Reads a failure from its status, codes, message and headers. The status is only a hint.

mod evidence;
mod rules;
#[cfg(test)]
mod tests;
pub mod wait;

use rienda_actors::fault::Fault;
use rienda_actors::json::clip;
use rienda_actors::time::Timestamp;
use serde_json::Value;

use self::evidence::Evidence;
use super::{Api, Response};

pub const LONGEST_MESSAGE: usize = 1000;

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
    evidence::error_in(body).is_some()
}

pub fn classify(api: Api, response: &Response, body: &Value, now: Timestamp) -> Fault {
    let evidence = Evidence::gather(response, body);
    let (class, lane_wide) = rules::judge(api, &evidence);
    let wait = wait::stated(&response.headers, evidence.error, &evidence.message, now);
    let wait_s = wait.map(|wait| wait.as_secs_f64());
    let code = evidence.codes.first().map(|code| clip(code, 100));
    identify(Fault { code, wait_s, lane_wide, ..Fault::new(class, evidence.message) }, response, body)
}

/// Adds what a provider's support would ask for.
pub fn identify(fault: Fault, response: &Response, body: &Value) -> Fault {
    let header = REQUEST_ID_HEADERS.iter().find_map(|name| response.headers.get(*name)?.to_str().ok());
    let id = header.or_else(|| ["request_id", "responseId"].iter().find_map(|field| body[field].as_str()));
    Fault { status: Some(response.status), request_id: id.map(|id| clip(id, 200)), ..fault }
}

/// Whether the resolver answered that there is no such name, as against not answering.
pub fn is_unknown_host(message: &str) -> bool {
    let said = ["Name or service not known", "Name does not resolve", "nodename nor servname provided"];
    said.iter().any(|words| message.contains(words))
}
