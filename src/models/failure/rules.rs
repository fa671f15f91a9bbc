//! One table for each API. The first rule that fits decides.
//!
//! Codes come before wording, and wording is narrow: passing limits talk of quotas and billing too.

use std::sync::LazyLock;

use regex_lite::Regex;
use rienda_actors::fault::Class::{self, Auth, DailyQuota, Invalid, Overloaded, Quota, RateLimit, Server};
use rienda_actors::lane::LONGEST_WAIT;

use self::When::{All, Code, CodeHas, Is, Says, Status};
use super::evidence::Evidence;
use crate::models::Api;
use crate::text::pattern;

/// Words are in lower case, and any one of a list will do.
pub enum When {
    Status(&'static [u16]),
    Code(&'static [&'static str]),
    CodeHas(&'static [&'static str]),
    Says(&'static [&'static str]),
    Is(fn(&Evidence) -> bool),
    All(&'static [When]),
}

type Table = &'static [(Class, When)];

/// A 429, or an error inside a 200 that names no status.
const LIMITED: When = Status(&[429, 200]);

/// OpenAI, and those that speak its API: Azure, Groq, OpenRouter, Mistral, DeepSeek, proxies and local servers.
const OPENAI: Table = &[
    // A 402 that clears when the requests in flight have settled.
    (RateLimit, CodeHas(&["in_flight_budget"])),
    // Refused content, whose message may add that no credits were charged.
    (Invalid, All(&[Status(&[403]), Says(&["moderation", "flagged", "violates usage", "prompt injection"])])),
    // No money.
    (Quota, Code(&["credit_balance_exhausted", "blocked_api_access", "arrearage", "2308"])),
    (Quota, CodeHas(&["spend_limit", "usage_limit", "billing_", "budget_exceeded", "insufficient_balance"])),
    (Quota, Says(&["insufficient balance", "insufficient credits", "monthly spending limit", "free allocated quota"])),
    // Alibaba and some proxies use OpenAI's words for an empty balance to mean a passing limit.
    (RateLimit, All(&[LIMITED, Says(&["error-code#token-limit", "error-code#rate-limit"])])),
    (RateLimit, All(&[LIMITED, Is(is_a_quota_that_soon_returns)])),
    (Quota, Code(&["insufficient_quota", "insufficient_user_quota", "exceeded_current_quota_error"])),
    (Quota, Says(&["insufficient_quota"])),
    (Quota, Says(&["budget has been exceeded", "exceededbudget", "crossed budget", "used all available credits"])),
    (Quota, All(&[Says(&["exceeded your current quota"]), Says(&["platform.openai.com"])])),
    (Quota, All(&[Status(&[403, 429]), CodeHas(&["_budget", "key_limit"])])),
    (Quota, All(&[Status(&[403]), Says(&["key limit exceeded", "budget limit", "spending limit", "credits"])])),
    (Quota, All(&[Status(&[403]), Says(&["call volume quota", "quota exceeded", "quota is exceeded"])])),
    (Quota, All(&[LIMITED, Says(&["monthly limit", "monthly quota", "monthly usage limit", "weekly usage limit"])])),
    // This request alone is at fault.
    (Invalid, All(&[Status(&[403, 200]), CodeHas(&["content_filter", "policy_violation", "bio_policy"])])),
    (Invalid, Status(&[413])),
    (Invalid, All(&[LIMITED, Says(&["request too large"])])),
    (Invalid, All(&[LIMITED, Is(asks_for_more_than_the_limit)])),
    (Invalid, Code(&["context_length_exceeded", "exceed_context_size_error"])),
    (Invalid, All(&[Status(&[500, 200]), Says(&["context size", "context length", "context window"])])),
    (Invalid, All(&[Status(&[500]), Says(&["requires --jinja"])])),
    // Limits that pass.
    (DailyQuota, All(&[LIMITED, Says(&["per day", "per-day", "per_day", "perday", "(rpd)", "(tpd)", "daily "])])),
    (DailyQuota, All(&[LIMITED, Says(&["86400 seconds", "per 86400s"])])),
    (RateLimit, Code(&["rate_limit_exceeded", "slow_down", "too_many_requests", "ratelimitreached"])),
    // The key or the account is refused.
    (Auth, Code(&["invalid_api_key", "access_terminated", "account_deactivated", "organization_restricted"])),
    (Auth, All(&[Status(&[400]), Says(&["incorrect api key", "invalid api key"])])),
    (Overloaded, All(&[Status(&[500, 200]), Code(&["server_is_overloaded", "service_unavailable_error"])])),
];

const ANTHROPIC: Table = &[
    (Quota, Code(&["enforced_spend_limit_reached", "billing_error"])),
    (Quota, Says(&["credit balance is too low"])),
    (Quota, All(&[Says(&["reached your"]), Says(&["api usage limits"])])),
    (Quota, All(&[LIMITED, Says(&[" of 0 input tokens per", " of 0 requests per"])])),
    (Invalid, All(&[LIMITED, Says(&["required for long context"])])),
    (Auth, All(&[Status(&[400]), Says(&["organization has been disabled"])])),
    (Overloaded, Code(&["overloaded_error"])),
];

const GEMINI: Table = &[
    (Quota, All(&[LIMITED, Is(has_no_allowance)])),
    (Quota, Says(&["spending cap", "prepayment credits"])),
    (Quota, Code(&["billing_disabled"])),
    (DailyQuota, All(&[LIMITED, CodeHas(&["perday"])])),
    (RateLimit, All(&[LIMITED, CodeHas(&["perminute"])])),
    (Auth, Code(&["api_key_invalid", "api_key_expired"])),
    (Auth, All(&[Status(&[400]), Code(&["failed_precondition"])])),
    (Auth, All(&[Status(&[400]), Says(&["api key not valid", "api key expired", "pass a valid api key"])])),
];

/// What is left is read by its status. Inside a 200, its code stands in for one.
const STATUS: Table = &[
    (Quota, Status(&[402])),
    (Auth, Status(&[401, 403])),
    (RateLimit, Status(&[429])),
    (Overloaded, Status(&[498, 503, 529])),
    (Auth, All(&[Status(&[200]), CodeHas(&["authentication", "permission"])])),
    (RateLimit, All(&[Status(&[200]), CodeHas(&["rate_limit", "resource_exhausted"])])),
    (Invalid, All(&[Status(&[200]), CodeHas(&["invalid_", "not_found", "too_large"])])),
    (Invalid, All(&[Status(&[200]), CodeHas(&["image", "data_residency"])])),
    (Server, Status(&[408, 409, 499])),
    (Server, Is(|evidence| evidence.status >= 500 || evidence.status < 300)),
];

/// The server could not parse what its model wrote: Groq, then Ollama, llama.cpp and Bedrock.
const BAD_SAMPLE: &[When] = &[
    Code(&["tool_use_failed", "output_parse_failed", "json_validate_failed"]),
    Is(|evidence| evidence.error["failed_generation"].is_string()),
    Says(&["tool_use_failed", "output_parse_failed"]),
    Says(&["error parsing tool call", "failed to parse tool call", "failed to parse input at pos"]),
    Says(&["model produced invalid sequence"]),
];

pub fn is_bad_sample(evidence: &Evidence) -> bool {
    BAD_SAMPLE.iter().any(|when| when.fits(evidence))
}

pub fn judge(api: Api, evidence: &Evidence) -> Class {
    // Proxies and compatible endpoints pass on other vendors' errors, so every table is asked.
    let tables = match api {
        Api::Anthropic => [ANTHROPIC, GEMINI, OPENAI, STATUS],
        _ => [GEMINI, OPENAI, ANTHROPIC, STATUS],
    };
    tables.into_iter().flatten().find(|(_, when)| when.fits(evidence)).map_or(Invalid, |(class, _)| *class)
}

impl When {
    pub fn fits(&self, evidence: &Evidence) -> bool {
        let mut codes = evidence.codes.iter().map(|code| code.to_lowercase());
        match self {
            Status(statuses) => statuses.contains(&evidence.status),
            Code(words) => codes.any(|code| words.contains(&&*code)),
            CodeHas(words) => codes.any(|code| words.iter().any(|word| code.contains(word))),
            Says(phrases) => phrases.iter().any(|phrase| evidence.wording.contains(phrase)),
            Is(test) => test(evidence),
            All(conditions) => conditions.iter().all(|when| when.fits(evidence)),
        }
    }
}

/// "Limit 7000, Used 0, Requested ~12903": no wait will make room for it.
fn asks_for_more_than_the_limit(evidence: &Evidence) -> bool {
    static FIGURES: LazyLock<Regex> = LazyLock::new(|| pattern(r"limit:? (\d+),.{0,40}requested:? ~?(\d+)"));
    let figures = FIGURES.captures(&evidence.wording);
    figures.is_some_and(|found| {
        found[1].parse::<u64>().ok().zip(found[2].parse().ok()).is_some_and(|(limit, asked)| limit < asked)
    })
}

/// An empty balance comes with no short wait, so this quota is really a rate limit.
fn is_a_quota_that_soon_returns(evidence: &Evidence) -> bool {
    let is_quota = Code(&["insufficient_quota"]).fits(evidence) || Says(&["insufficient_quota"]).fits(evidence);
    is_quota && evidence.wait.is_some_and(|wait| wait <= LONGEST_WAIT)
}

/// The account's tier has a quota of zero for this model.
fn has_no_allowance(evidence: &Evidence) -> bool {
    static ZERO: LazyLock<Regex> = LazyLock::new(|| pattern(r"limit: 0($|[^.\d]|\.($|\D))"));
    let is_zero = |detail: &serde_json::Value| detail["metadata"]["quota_limit_value"] == "0";
    ZERO.is_match(&evidence.wording) || evidence.details().any(is_zero)
}
