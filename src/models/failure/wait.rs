//! Every spelling of "wait this long". A wait that is zero, past or garbage is no wait at all.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::fmt::rfc2822;
use regex_lite::Regex;
use reqwest::header::HeaderMap;
use rienda_actors::json::text;
use rienda_actors::time::{Timestamp, between, seconds};
use serde_json::Value;

use crate::text::pattern;

static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^[ ,]*(?:and )?(\d+(?:\.\d+)?) ?(milliseconds?|ms|seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h|days?|d)",
    )
});
static PROSE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:try again|retry|wait|resets?)(?: in| after| for)?(?: about)? "));

/// The wait that a response asks for, in its headers, its error object or its message.
pub fn stated(headers: &HeaderMap, error: &Value, message: &str, now: Timestamp) -> Option<Duration> {
    let sent = sent_at(headers, now);
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let field = |path: &str| parse(&text(error.pointer(path)?), sent);
    let millis = || {
        header("retry-after-ms")
            .or(header("x-ms-retry-after-ms"))?
            .trim()
            .parse::<f64>()
            .ok()
            .and_then(|ms| useful(ms / 1000.0))
    };
    let message = message.to_lowercase();
    let prose = || PROSE.find_iter(&message).find_map(|lead_in| amounts(&message[lead_in.end()..]));
    // Google rounds this down, and gives the exact figure in its message.
    let retry_info = || {
        let rounded =
            error["details"].as_array()?.iter().find_map(|detail| parse(detail["retryDelay"].as_str()?, sent))?;
        Some(prose().filter(|exact| exact.as_secs() == rounded.as_secs()).unwrap_or(rounded))
    };
    let is_used_up = header("x-ratelimit-remaining") == Some("0");
    millis()
        .or_else(|| parse(header("retry-after")?, sent))
        .or_else(retry_info)
        .or_else(|| {
            ["/retry_after", "/metadata/retry_after_seconds", "/parameters/retry_after"].into_iter().find_map(field)
        })
        .or_else(prose)
        .or_else(|| field("/metadata/headers/X-RateLimit-Reset"))
        .or_else(|| parse(header("x-ratelimit-reset").filter(|_| is_used_up)?, sent))
}

/// The server's own time, so that a date means the same whatever this host's clock says.
pub fn sent_at(headers: &HeaderMap, now: Timestamp) -> Timestamp {
    headers.get("date").and_then(|date| http_date(date.to_str().ok()?)).unwrap_or(now)
}

/// Seconds, a duration such as `6m0s`, a date, or a Unix time in seconds or milliseconds.
pub fn parse(text: &str, sent: Timestamp) -> Option<Duration> {
    let text = text.trim();
    let since_1970 = sent.as_millisecond() as f64 / 1000.0;
    match text.parse::<f64>() {
        Ok(millis) if (1e12..1e13).contains(&millis) => useful(millis / 1000.0 - since_1970),
        Ok(unix) if (1.5e9..1e10).contains(&unix) => useful(unix - since_1970),
        Ok(seconds) => useful(seconds),
        Err(_) => match text.parse().ok().or_else(|| http_date(text)) {
            Some(date) => useful(between(sent, date).as_secs_f64()),
            None => amounts(text),
        },
    }
}

fn http_date(text: &str) -> Option<Timestamp> {
    rfc2822::DateTimeParser::new().parse_timestamp(text).ok()
}

/// Adds up the amounts at the start of `7m12s` or `1 minute and 5 seconds`.
fn amounts(mut text: &str) -> Option<Duration> {
    let mut total = 0.0;
    while let Some(found) = AMOUNT.captures(text) {
        text = &text[found[0].len()..];
        let unit = match found[2].as_bytes() {
            _ if text.starts_with(|c: char| c.is_ascii_alphabetic()) => break,
            [b'm', b's'] | [b'm', b'i', b'l', ..] => 0.001,
            [b'm', ..] => 60.0,
            [b'h', ..] => 3600.0,
            [b'd', ..] => 86_400.0,
            _ => 1.0,
        };
        total += found[1].parse::<f64>().ok()? * unit;
    }
    useful(total)
}

fn useful(wait: f64) -> Option<Duration> {
    (wait.is_finite() && wait > 0.0).then(|| seconds(wait))
}
