//! The bodies are made up, in the vendors' formats. Their classes are model-labelled.

use rienda_actors::fault::Class::{self, Auth, DailyQuota, Invalid, Overloaded, Quota, RateLimit, Server};
use serde_json::json;

use super::*;

const NOW: &str = "2027-01-15T08:00:00Z";
const NOW_UNIX: i64 = 1_800_000_000;

/// A string stands for a body that is not JSON.
fn read(api: Api, status: u16, headers: &[(&str, &str)], body: &Value) -> Fault {
    let headers = headers.iter().map(|(name, value)| crate::http::header(name, value).unwrap()).collect();
    let response = Response { status, headers, body: rienda_actors::json::text(body).as_bytes().to_vec() };
    crate::models::read(api, &response, NOW.parse().unwrap()).answer.unwrap_err()
}

fn fault(status: u16, body: &Value) -> Fault {
    read(Api::Openai, status, &[], body)
}

/// Under every API, since proxies pass on other vendors' errors.
#[track_caller]
fn assert_classes(cases: &[(Class, u16, Value)]) {
    for (class, status, body) in cases {
        for api in [Api::Openai, Api::OpenaiResponses, Api::Anthropic, Api::Gemini] {
            let fault = read(api, *status, &[], body);
            assert_eq!((fault.class, fault.lane_wide), (*class, false), "{api:?} {status} {body}");
        }
    }
}

fn openai(code: &str, message: &str) -> Value {
    json!({"error": {"message": message, "type": null, "param": null, "code": code}})
}

fn says(message: &str) -> Value {
    json!({"error": {"message": message}})
}

fn anthropic(kind: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

fn google(status: &str, message: &str, details: Value) -> Value {
    json!({"error": {"message": message, "status": status, "details": details}})
}

fn google_quota(ids: &[&str], message: &str) -> Value {
    let violations: Vec<_> = ids.iter().map(|id| json!({"quotaId": id})).collect();
    google("RESOURCE_EXHAUSTED", message, json!([{"links": []}, {"violations": violations}]))
}

fn openrouter(metadata: Value) -> Value {
    json!({"error": {"message": "Provider returned error", "metadata": metadata}})
}

#[test]
fn with_nothing_else_to_go_on_the_status_decides() {
    let statuses: [(Class, &[u16]); 6] = [
        (RateLimit, &[429]),
        (Overloaded, &[498, 503, 529]),
        (Server, &[200, 408, 409, 499, 500, 502, 504, 524]),
        (Quota, &[402]),
        (Auth, &[401, 403]),
        (Invalid, &[400, 413, 418, 422]),
    ];
    for (class, statuses) in statuses {
        for body in [json!(""), json!("<html>"), json!([[]]), json!({"error": 7}), json!({"error": {"details": "x"}})] {
            assert_classes(&statuses.iter().map(|status| (class, *status, body.clone())).collect::<Vec<_>>());
        }
    }
}

#[test]
fn a_short_limit_is_a_rate_limit_whatever_it_says_of_quotas_and_billing() {
    let plan = "You exceeded your current quota, please check your plan and billing details.";
    assert_classes(&[
        (RateLimit, 429, openai("rate_limit_exceeded", "(TPM): Limit 900, Used 850, Requested 90. See billing.")),
        (RateLimit, 503, openai("slow_down", "Traffic rose too fast.")),
        (RateLimit, 429, openai("429", "Over the token rate limit. Ask for a quota increase.")),
        (RateLimit, 429, anthropic("rate_limit_error", "Over the limit of 50 requests per minute.")),
        (RateLimit, 429, google_quota(&["RequestsPerMinutePerProject"], plan)),
        (RateLimit, 429, google_quota(&[], &format!("{plan} Metric: spend, limit: 0.5"))),
        (RateLimit, 402, openrouter(json!({"limit_source": "openrouter_in_flight_budget"}))),
    ]);
}

#[test]
fn a_limit_for_the_day_is_told_from_one_for_the_minute() {
    let wrapped = google_quota(&["RequestsPerDayPerProject"], "Over quota.");
    assert_classes(&[
        (DailyQuota, 429, openai("rate_limit_exceeded", "requests per day (RPD): Limit 50, Used 50, Requested 1.")),
        (DailyQuota, 429, openai("token_quota_exceeded", "Tokens per day limit exceeded")),
        (DailyQuota, 429, openai("429", "Please retry after 86400 seconds.")),
        (DailyQuota, 429, openai("RateLimitReached", "Rate limit of 150 per 86400s exceeded")),
        (DailyQuota, 429, says("Rate limit exceeded: free-models-per-day. Add credits for more.")),
        (DailyQuota, 429, says("Your daily free allocation is used up.")),
        (DailyQuota, 429, google_quota(&["RequestsPerMinutePerProject", "RequestsPerDayPerProject"], "Over quota.")),
        (DailyQuota, 429, says(&format!("upstream said: {wrapped}"))),
        (DailyQuota, 429, json!([wrapped])),
    ]);
}

#[test]
fn having_no_money_is_a_quota_under_any_status() {
    let capped =
        json!({"error": {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}});
    assert_classes(&[
        (Quota, 429, json!({"error": {"type": "insufficient_quota", "code": null}})),
        (Quota, 429, openai("organization_spend_limit_exceeded", "")),
        (Quota, 429, openai("billing_not_active", "")),
        (Quota, 400, openai("blocked_api_access", "")),
        (Quota, 400, openai("Arrearage", "")),
        (Quota, 403, openai("insufficient_user_quota", "")),
        (Quota, 429, openai("429", "Proxy: You exceeded your current quota. See https://platform.openai.com/docs")),
        (Quota, 400, openai("400", "Budget has been exceeded! Current cost: 12, Max budget: 10")),
        (Quota, 429, says("You have reached your weekly usage limit.")),
        (Quota, 403, says("Key limit exceeded (total limit).")),
        (Quota, 403, json!({"statusCode": 403, "message": "Out of call volume quota."})),
        (Quota, 412, json!({"error": "Suspended, perhaps at its monthly spending limit."})),
        (Quota, 403, openrouter(json!({"limit_source": "openrouter_key_budget"}))),
        (Quota, 429, openrouter(json!({"raw": "Suspended due to insufficient balance."}))),
        (Quota, 403, openrouter(json!({"limit_source": "openrouter_key_limit"}))),
        (Quota, 429, capped),
        (Quota, 400, anthropic("invalid_request_error", "Your credit balance is too low.")),
        (Quota, 400, anthropic("invalid_request_error", "You have reached your team's API usage limits.")),
        (Quota, 429, anthropic("rate_limit_error", "Over the limit of 0 input tokens per minute.")),
        (Quota, 429, google_quota(&["RequestsPerDayPerProject"], "Metric: requests, limit: 0, model: m")),
        (Quota, 429, google("RESOURCE_EXHAUSTED", "", json!([{"metadata": {"quota_limit_value": "0"}}]))),
        (Quota, 429, google_quota(&[], "The project is over its monthly spending cap.")),
        (Quota, 403, google("PERMISSION_DENIED", "", json!([{"reason": "BILLING_DISABLED"}]))),
    ]);
}

#[test]
fn a_refused_key_or_account_is_auth_under_any_status() {
    assert_classes(&[
        (Auth, 429, json!({"error": {"type": "access_terminated"}})),
        (Auth, 400, openai("organization_restricted", "")),
        (Auth, 400, json!({"code": "invalid-argument", "error": "Incorrect API key provided."})),
        (Auth, 400, anthropic("invalid_request_error", "This organization has been disabled.")),
        (Auth, 400, google("INVALID_ARGUMENT", "", json!([{"reason": "API_KEY_INVALID"}]))),
        (Auth, 400, google("FAILED_PRECONDITION", "Not offered in this country.", json!([]))),
        (Auth, 403, google("PERMISSION_DENIED", "This API requires a quota project.", json!([]))),
    ]);
}

#[test]
fn a_request_that_can_never_pass_is_invalid_and_leaves_the_lane_alone() {
    assert_classes(&[
        (Invalid, 429, openai("rate_limit_exceeded", "Request too large for m on tokens per min.")),
        (Invalid, 429, openai("rate_limit_exceeded", "(TPM): Limit 900, Used 0, Requested ~1200.")),
        (Invalid, 413, openai("rate_limit_exceeded", "")),
        (Invalid, 429, anthropic("rate_limit_error", "Extra usage is required for long context requests.")),
        (Invalid, 500, says("The request exceeds the available context size.")),
        (Invalid, 403, says("The model requires moderation, and your input was flagged. No credits were charged.")),
        (Invalid, 403, openrouter(json!({"error_type": "content_policy_violation"}))),
        (Invalid, 400, openai("invalid_thinking_budget", "")),
        (Invalid, 404, says("No endpoints found that support tool use.")),
    ]);
}

#[test]
fn a_request_that_is_quoted_back_cannot_halt_the_lane() {
    let ticket = "My card says insufficient balance, or invalid API key, or unknown model.";
    assert_classes(&[
        (Invalid, 422, json!({"object": "error", "message": {"detail": [{"msg": "Wrong type", "input": ticket}]}})),
        (Invalid, 400, says(&format!("[{{'msg': 'Wrong type', 'input': '{ticket}'}}]"))),
        (Invalid, 400, says(&format!("1 validation error [input_value='{ticket}']"))),
    ]);
}

#[test]
fn an_error_inside_a_200_is_read_by_the_status_or_code_that_it_names() {
    assert_classes(&[
        (RateLimit, 200, json!({"error": {"code": 429}})),
        (Overloaded, 200, json!({"choices": [{"error": {"code": 503}}]})),
        (Invalid, 200, json!({"error": {"code": "bad_request", "status_code": 400}})),
        (RateLimit, 200, json!({"type": "error", "code": "rate_limit_exceeded", "message": "flat"})),
        (Quota, 200, json!({"type": "response.failed", "response": {"error": {"code": "insufficient_quota"}}})),
        (Invalid, 200, json!({"status": "failed", "error": {"code": "misalignment_policy_violation"}})),
        (Invalid, 200, json!({"status": "failed", "error": {"code": "data_residency_mismatch"}})),
        (Invalid, 200, json!({"status": "failed", "error": {"code": "unsupported_image_media_type"}})),
        (Overloaded, 200, anthropic("overloaded_error", "")),
        (RateLimit, 200, anthropic("rate_limit_error", "")),
        (Auth, 200, anthropic("permission_error", "")),
        (Invalid, 200, anthropic("invalid_request_error", "")),
        (Server, 200, anthropic("api_error", "")),
    ]);
    for nothing in [json!(null), json!({}), json!(""), json!(false)] {
        assert!(!is_in(&json!({"error": nothing})));
    }
}

#[test]
fn an_unknown_model_is_true_of_the_whole_lane() {
    for (status, body) in [
        (404, openai("model_not_found", "")),
        (404, openai("DeploymentNotFound", "")),
        (400, openai("model_decommissioned", "")),
        (400, says("a/b is not a valid model ID")),
        (404, says("No endpoints found for a/b.")),
        (404, anthropic("not_found_error", "model: m")),
        (404, google("NOT_FOUND", "models/m is not found", json!([]))),
        (404, json!({"error": "model 'm' not found"})),
    ] {
        let fault = fault(status, &body);
        assert_eq!((fault.class, fault.lane_wide), (Invalid, true), "{body}");
    }
}

#[test]
fn a_fault_of_the_set_up_is_true_of_the_whole_lane_and_names_its_cure() {
    let refusal = |message| anthropic("invalid_request_error", message);
    let effort = json!({"error": {"param": "reasoning_effort", "message": "Please use /v1/responses instead."}});
    let of_the_provider = [
        (400, refusal("anthropic-workspace-id is required with this key."), "headers = {"),
        (400, refusal("This request must include the anthropic-workspace-id header."), "headers = {"),
        (404, anthropic("not_found_error", "Workspace `w` not found."), "headers = {"),
    ];
    let of_the_request = [
        (400, effort, r#"api = "openai-responses""#),
        (400, says("Unsupported parameter. Use 'max_completion_tokens' instead."), "max_tokens_field"),
        (400, refusal("anthropic-version: \"1\" is not a valid version"), "`api_version`"),
        (400, says("auto tool choice requires --enable-auto-tool-choice"), "--enable-auto-tool-choice"),
        (500, says("tools param requires --jinja flag"), "--jinja"),
        (404, json!("404 page not found\n"), "`base_url`"),
        (404, json!({"detail": "Not Found"}), "`base_url`"),
        (404, json!(""), "`base_url`"),
        (405, json!("<html>"), "`base_url`"),
        (308, json!(""), "`base_url`"),
    ];
    for (cases, halts_the_gateway) in [(&of_the_provider[..], true), (&of_the_request, false)] {
        for (status, body, cure) in cases {
            let own = fault(*status, body);
            assert!(own.class == Class::Invalid && own.lane_wide && own.message.contains(cure), "{own:?}");
            let response = Response { status: *status, headers: Default::default(), body: body.to_string().into() };
            assert_eq!(classify(Api::Openai, &response, body, Timestamp::UNIX_EPOCH).lane_wide, halts_the_gateway);
        }
    }
    assert_classes(&[
        (Invalid, 400, json!({"error": {"param": "reasoning_effort", "message": "Unsupported value: 'max'."}})),
        (Invalid, 404, says("Item with id 'rs_1' not found.")),
    ]);
}

#[test]
fn what_the_server_could_not_parse_of_its_models_output_is_a_bad_sample() {
    for (status, body) in [
        (400, openai("tool_use_failed", "attempted to call tool 'insufficient balance'")),
        (400, openai("output_parse_failed", "")),
        (400, json!({"error": {"message": "Failed to call a function.", "failed_generation": "<function="}})),
        (200, json!({"error": {"code": "tool_use_failed", "status_code": 400}})),
        (400, openrouter(json!({"raw": r#"{"error":{"code":"tool_use_failed"}}"#}))),
        (500, json!({"error": "error parsing tool call: raw='the context window'"})),
    ] {
        let fault = fault(status, &body);
        assert_eq!((fault.class, fault.bad_sample, fault.halts()), (Server, true, false), "{body}");
    }
}

#[test]
fn an_answer_that_its_provider_broke_off_is_a_failure_whatever_its_text() {
    let body = json!({"choices": [{"finish_reason": "network_error", "message": {"content": "Insufficient balance"}}]});
    assert!(is_in(&body));
    assert_classes(&[(Server, 200, body)]);
}

#[test]
fn a_quota_that_soon_returns_is_a_rate_limit() {
    let class = |wait, body| read(Api::Openai, 429, &[("retry-after", wait)], &body).class;
    let quota = |message| openai("insufficient_quota", message);
    assert_eq!(class("2", quota("You exceeded your current quota.")), RateLimit);
    assert_eq!(class("", quota("You exceeded your current quota. See /error-code#token-limit")), RateLimit);
    assert_eq!(class("", quota("Free allocated quota exceeded. See /error-code#token-limit")), Quota);
    assert_eq!(class("86400", quota("You exceeded your current quota.")), Quota);
    assert_eq!(class("2", json!({"error": {"type": "insufficient_quota", "code": "credit_balance_exhausted"}})), Quota);
}

#[test]
fn a_fault_keeps_the_most_telling_code_and_message() {
    for (status, body, told) in [
        (400, json!({"error": {"type": "general", "code": "exact", "message": "Why"}}), "400 exact: Why"),
        (429, openai("429", "Why"), "429: Why"),
        (429, google_quota(&["PerMinute"], "Why"), "429 PerMinute: Why"),
        (401, json!({"detail": "Why"}), "401: Why"),
        (429, json!({"error": "Too Many Requests", "message": "Why"}), "429: Why"),
        (502, openrouter(json!({"raw": "Why"})), "502: Provider returned error: Why"),
        (502, json!("<html><head><TITLE>Why</TITLE></head>"), "502: Why"),
        (503, json!("Why\n"), "503: Why"),
        (500, json!(""), "500: the response has no message"),
    ] {
        assert_eq!(fault(status, &body).to_string(), told);
    }
    assert!(fault(307, &json!("")).message.contains("base_url"));
}

#[test]
fn the_request_id_comes_from_the_most_specific_place() {
    let id = |headers| read(Api::Openai, 500, headers, &json!({"request_id": "body"})).request_id.unwrap();
    assert_eq!(id(&[("x-request-id", "openai"), ("apim-request-id", "azure")]), "azure");
    assert_eq!(id(&[("x-request-id", "openai")]), "openai");
    assert_eq!(id(&[]), "body");
}

fn wait(headers: &[(&str, &str)], body: &Value) -> Option<f64> {
    read(Api::Openai, 429, headers, body).wait_s.map(|seconds| (seconds * 1000.0).round() / 1000.0)
}

#[test]
fn a_wait_in_a_header_is_read_in_every_spelling() {
    let (unix, unix_ms) = ((NOW_UNIX + 40).to_string(), (NOW_UNIX * 1000 + 2500).to_string());
    let cases: [(&[(&str, &str)], f64); 12] = [
        (&[("retry-after", "7")], 7.0),
        (&[("retry-after", " 1.5 ")], 1.5),
        (&[("retry-after", "1m30s")], 90.0),
        (&[("retry-after", "Fri, 15 Jan 2027 08:02:00 GMT")], 120.0),
        (&[("retry-after", "2027-01-15T08:00:09Z")], 9.0),
        (&[("retry-after", "Fri, 15 Jan 2027 03:00:30 GMT"), ("date", "Fri, 15 Jan 2027 03:00:00 GMT")], 30.0),
        (&[("retry-after", &unix)], 40.0),
        (&[("retry-after-ms", "250"), ("retry-after", "1")], 0.25),
        (&[("retry-after-ms", "0"), ("retry-after", "1")], 1.0),
        (&[("x-ms-retry-after-ms", "1200")], 1.2),
        (&[("x-ratelimit-reset", &unix_ms), ("x-ratelimit-remaining", "0")], 2.5),
        (&[("x-ratelimit-reset", "12"), ("x-ratelimit-remaining", "0")], 12.0),
    ];
    for (headers, seconds) in cases {
        assert_eq!(wait(headers, &json!("")), Some(seconds), "{headers:?}");
    }
}

#[test]
fn a_wait_in_prose_is_read_in_every_spelling() {
    for (message, seconds) in [
        ("Please try again in 20ms.", 0.02),
        ("Please try again in 1.25s. Or pay 5 dollars.", 1.25),
        ("Try again in 1h2m3.5s", 3723.5),
        ("Please retry in 41.123456789s.", 41.123),
        ("Retry after 1 second.", 1.0),
        ("Please wait 3 minutes and 5 seconds before retrying.", 185.0),
        ("try again after 500 milliseconds", 0.5),
        ("Your quota will reset after 2h0m10s.", 7210.0),
        ("Retry in about 2 days", 172_800.0),
        ("Retry 3 times at most. Try again in 4s.", 4.0),
    ] {
        assert_eq!(wait(&[], &says(message)), Some(seconds), "{message}");
    }
}

#[test]
fn a_wait_in_a_field_is_read_and_a_header_comes_first() {
    let delay = |delay: &str, message| google("RESOURCE_EXHAUSTED", message, json!([{}, {"retryDelay": delay}]));
    let reset = openrouter(json!({"headers": {"X-RateLimit-Reset": (NOW_UNIX * 1000 + 6000).to_string()}}));
    for (body, seconds) in [
        (delay("8s", ""), 8.0),
        (delay("8s", "Please retry in 8.75s."), 8.75),
        (delay("0s", "Please retry in 400ms."), 0.4),
        (json!({"retryable": true, "retry_after": 60}), 60.0),
        (json!({"error": "busy", "retry_after": 3}), 3.0),
        (openrouter(json!({"retry_after_seconds": 5})), 5.0),
        (reset, 6.0),
    ] {
        assert_eq!(wait(&[], &body), Some(seconds), "{body}");
        assert_eq!(wait(&[("retry-after", "99")], &body), Some(99.0), "{body}");
    }
}

#[test]
fn a_useless_wait_is_none_and_an_absurd_one_is_finite() {
    for text in ["0", "-5", "", "soon", "NaN", "inf", "1e999", "0s", "Thu, 14 Jan 2027 08:00:00 GMT", "1700000000"] {
        assert_eq!(wait(&[("retry-after", text), ("retry-after-ms", "-1")], &json!("")), None, "{text}");
    }
    for message in ["Try again later.", "Retry after 2 more payments.", "Try again in 0s."] {
        assert_eq!(wait(&[], &says(message)), None, "{message}");
    }
    let until_full =
        [("x-ratelimit-reset-tokens", "6m0s"), ("x-ratelimit-reset", "60"), ("x-ratelimit-remaining", "9")];
    assert_eq!(wait(&until_full, &json!("")), None);
    assert!(wait(&[("retry-after", "1e300")], &json!("")).is_some_and(|seconds| seconds < 1e10));
}

#[test]
fn a_resolver_that_is_down_is_not_an_unknown_host() {
    assert!(is_unknown_host("dns error: failed to lookup address information: Name or service not known"));
    assert!(!is_unknown_host("dns error: failed to lookup address information: Temporary failure in name resolution"));
}
