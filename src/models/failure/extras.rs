//! Recognises a model's refusal of a schema, of cache marks or of a larger `max_tokens`. A false match costs only that
//! extra, since any other fault recurs on the request without it.

use std::sync::LazyLock;

use regex_lite::Regex;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json::{self, text};
use rienda_actors::time::Timestamp;
use serde_json::Value;

use super::evidence::Evidence;
use crate::models::Response;
use crate::text::pattern;

pub fn refuses_schema(response: &Response, in_stream: Option<&Value>, fault: &Fault) -> bool {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"schema|grammar|(response|output|text)[-_. ]?format|output_config|response[_ ]?mime|structured[-_ ]output",
            r"|json[-_ ]mode|guided[-_ ](json|decoding)|(controlled|constrained) (generation|decoding)",
            // Google often says no more than this.
            r"|^request contains an invalid argument",
        ))
    });
    complains_of(&NAMED, response, in_stream, fault)
}

pub fn refuses_cache_marks(response: &Response, in_stream: Option<&Value>, fault: &Fault) -> bool {
    // A cache mark turns the system prompt into a list, which some servers refuse.
    static NAMED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"cache[-_ ]?(control|point)|caching|\bsystem\b.*\b(string|str)\b"));
    complains_of(&NAMED, response, in_stream, fault)
}

pub fn refuses_room(response: &Response, in_stream: Option<&Value>, fault: &Fault) -> bool {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| pattern(r"max_tokens"));
    fault.too_long.is_none() && complains_of(&NAMED, response, in_stream, fault)
}

/// Only an error counts, since a model's own words may name anything. Local servers give some of these as a 500.
fn complains_of(named: &Regex, response: &Response, in_stream: Option<&Value>, fault: &Fault) -> bool {
    let body = in_stream.cloned().unwrap_or_else(|| json::read(&response.body).unwrap_or_default());
    if fault.bad_sample || (response.is_success() && !super::is_in(&body)) {
        return false;
    }
    let evidence = Evidence::gather(response, &body, Timestamp::UNIX_EPOCH);
    matches!(fault.class, Class::Invalid | Class::Server)
        && (named.is_match(&evidence.wording) || named.is_match(&text(&evidence.error["param"])))
}
