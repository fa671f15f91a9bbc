//! Reads the rate-limit headers of OpenAI, Anthropic and the servers that imitate them.

use std::num::NonZeroU64;
use std::time::Duration;

use reqwest::header::HeaderMap;
use rienda_actors::lane::{Reading, Unit};
use rienda_actors::time::{DAY, Timestamp};

use super::failure::wait;

/// `{}` stands for `limit`, `remaining` or `reset`. The period is a day, a minute or not said.
const FORMS: &[(&str, Unit, Option<bool>)] = &[
    ("x-ratelimit-{}-requests", Unit::Requests, None),
    ("x-ratelimit-{}-tokens", Unit::Tokens, None),
    ("x-ratelimit-{}-project-tokens", Unit::Tokens, None),
    ("x-ratelimit-{}-req-minute", Unit::Requests, Some(false)),
    ("x-ratelimit-{}-requests-minute", Unit::Requests, Some(false)),
    ("x-ratelimit-{}-tokens-minute", Unit::Tokens, Some(false)),
    ("x-ratelimit-{}-requests-day", Unit::Requests, Some(true)),
    ("x-ratelimit-{}-tokens-day", Unit::Tokens, Some(true)),
    ("anthropic-ratelimit-requests-{}", Unit::Requests, Some(false)),
    ("anthropic-ratelimit-tokens-{}", Unit::Tokens, Some(false)),
    ("anthropic-ratelimit-input-tokens-{}", Unit::InputTokens, Some(false)),
    ("anthropic-ratelimit-output-tokens-{}", Unit::OutputTokens, Some(false)),
];

/// The tightest reading of each limit.
pub fn read(headers: &HeaderMap, now: Timestamp) -> Vec<Reading> {
    if !headers.keys().any(|name| name.as_str().contains("ratelimit")) {
        return Vec::new();
    }
    let mut readings: Vec<_> = FORMS.iter().filter_map(|form| reading(headers, form, now)).collect();
    readings.sort_by_key(|it| (it.unit as u8, it.per_day, it.limit));
    readings.dedup_by_key(|it| (it.unit, it.per_day));
    // Anthropic's `tokens` repeats whichever limit is tightest, and is then no limit on the sum.
    let parts = readings.iter().filter(|it| matches!(it.unit, Unit::InputTokens | Unit::OutputTokens));
    let parts: Vec<_> = parts.map(|it| it.limit).collect();
    readings.retain(|it| it.unit != Unit::Tokens || !parts.contains(&it.limit));
    readings
}

fn reading(
    headers: &HeaderMap,
    &(form, unit, per_day): &(&str, Unit, Option<bool>),
    now: Timestamp,
) -> Option<Reading> {
    let part = |part| headers.get(form.replace("{}", part))?.to_str().ok().map(str::trim);
    // Azure sends -1 for a figure that it does not know, which does not parse.
    let limit: NonZeroU64 = part("limit")?.parse().ok()?;
    let remaining = part("remaining").and_then(|text| text.parse().ok());
    let reset = part("reset").and_then(|text| wait::parse(text, wait::sent_at(headers, now)));
    // Bare seconds are the end of a fixed window, and say nothing of how fast a bucket refills.
    let refill = reset.filter(|_| part("reset").is_some_and(|text| text.ends_with('s')));
    let per_day = per_day
        .unwrap_or_else(|| reset.is_some_and(|it| it.as_secs() > 120) || refills_in_a_day(limit, remaining, refill));
    Some(Reading { unit, per_day, limit, remaining, reset })
}

/// OpenAI and Groq use one name for limits per minute and per day. The time that the used part
/// takes to come back tells which.
fn refills_in_a_day(limit: NonZeroU64, remaining: Option<u64>, reset: Option<Duration>) -> bool {
    let Some((remaining, reset)) = remaining.zip(reset) else { return false };
    let used = limit.get().saturating_sub(remaining).max(1);
    let period = reset.as_secs_f64() * limit.get() as f64 / used as f64;
    (0.3..1.1).contains(&(period / DAY.as_secs_f64()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readings(headers: &[(&str, &str)]) -> Vec<(Unit, bool, u64)> {
        let headers = headers.iter().map(|(name, value)| crate::http::header(name, value).unwrap()).collect();
        read(&headers, Timestamp::UNIX_EPOCH).iter().map(|it| (it.unit, it.per_day, it.limit.get())).collect()
    }

    fn requests(limit: &str, remaining: &str, reset: &str) -> Vec<(Unit, bool, u64)> {
        readings(&[
            ("x-ratelimit-limit-requests", limit),
            ("x-ratelimit-remaining-requests", remaining),
            ("x-ratelimit-reset-requests", reset),
        ])
    }

    #[test]
    fn the_pace_of_the_refill_tells_a_day_from_a_minute() {
        assert_eq!(requests("500", "499", "120ms"), [(Unit::Requests, false, 500)]);
        assert_eq!(requests("10000", "9999", "8.64s"), [(Unit::Requests, true, 10000)]);
        assert_eq!(requests("1000", "990", "14m24s"), [(Unit::Requests, true, 1000)]);
        assert_eq!(requests("1000", "999", "60"), [(Unit::Requests, false, 1000)]);
    }

    #[test]
    fn figures_that_mean_unknown_teach_nothing() {
        assert_eq!(requests("-1", "-1", "0"), []);
        assert_eq!(requests("0", "0", "x"), []);
    }

    #[test]
    fn anthropics_tightest_limit_is_not_taken_for_a_total() {
        let limits = |total| {
            readings(&[
                ("anthropic-ratelimit-tokens-limit", total),
                ("anthropic-ratelimit-output-tokens-limit", "8000"),
            ])
        };
        assert_eq!(limits("8000"), [(Unit::OutputTokens, false, 8000)]);
        assert_eq!(limits("20000").len(), 2);
    }
}
