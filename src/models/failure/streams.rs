//! The failures that a plain request would not have met.

use std::sync::LazyLock;

use regex_lite::Regex;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json::{self, text};
use rienda_actors::time::Timestamp;
use serde_json::Value;

use super::evidence::Evidence;
use super::setup::knows_no_such_path;
use crate::models::{Api, Response};
use crate::text::pattern;

/// For a request that asked for a stream. A false match costs only the streaming, since any other fault recurs on the
/// plain request.
pub fn refuses_stream(api: Api, response: &Response, fault: &Fault) -> bool {
    static NAMED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\b(stream(s|ed|ing|_?options|generatecontent)?|include_usage)\b|responsestream"));
    static LACKING: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"unsupported|not (yet )?(support|implemented|authorized to perform)|cannot use"));
    let body: Value = json::read(&response.body).unwrap_or_default();
    if response.is_success() {
        // Events under another content type, or Gemini's list of chunks from a proxy that drops the query.
        let begins = |start: &str| response.body.trim_ascii_start().starts_with(start.as_bytes());
        return begins("data:") || begins("event:") || (body[0].is_object() && !super::is_in(&body));
    }
    let evidence = Evidence::gather(response, &body, Timestamp::UNIX_EPOCH);
    // Gemini's streams have a path of their own, which a proxy may lack.
    if api == Api::Gemini && (knows_no_such_path(&evidence) || response.status == 501) {
        return true;
    }
    let is_named = NAMED.is_match(&evidence.wording) || NAMED.is_match(&text(&evidence.error["param"]));
    is_named && ((fault.class == Class::Invalid && !fault.lane_wide) || LACKING.is_match(&evidence.wording))
}
