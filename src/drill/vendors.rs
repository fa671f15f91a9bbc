//! Answers and errors in the shapes that each API's vendor gives them.

use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::{Value, json};

use super::trouble::ModelTrouble::{self, *};
use crate::models::{Api, Response, Said};

pub fn answer(api: Api, said: &Said) -> Response {
    Response { status: 200, headers: HeaderMap::new(), body: api.wire().imitate(said).to_string().into() }
}

/// `None` for a trouble that is a lack of any response. `left` is how much longer it lasts.
pub fn error(api: Api, trouble: ModelTrouble, left: Duration) -> Option<Response> {
    let wait = left.as_secs_f64().ceil() as u64;
    let (status, body) = match api {
        Api::Anthropic => anthropic(trouble),
        Api::Gemini => gemini(trouble, wait),
        // OpenAI's errors are understood under every API, since proxies pass them on.
        _ => openai(trouble),
    }?;
    let mut headers = HeaderMap::new();
    if matches!(trouble, LimitWithWait | DailyQuota) && api != Api::Gemini {
        headers.insert(RETRY_AFTER, wait.into());
    }
    Some(Response { status, headers, body: body.to_string().into() })
}

fn openai(trouble: ModelTrouble) -> Option<(u16, Value)> {
    let (status, kind, code, message) = match trouble {
        BadRequest => (400, "invalid_request_error", Some("unsupported_parameter"), "A parameter is not supported."),
        BadKey => (401, "invalid_request_error", Some("invalid_api_key"), "The API key is incorrect."),
        UnknownModel => (404, "invalid_request_error", Some("model_not_found"), "The model does not exist."),
        EmptyBalance => (429, "insufficient_quota", Some("credit_balance_exhausted"), "No credits remain."),
        SpendCap => (429, "insufficient_quota", Some("project_spend_limit_exceeded"), "The quota is exceeded."),
        LimitWithWait | SilentLimit => (429, "requests", Some("rate_limit_exceeded"), "Over requests per min (RPM)."),
        DailyQuota => (429, "requests", Some("rate_limit_exceeded"), "Over requests per day (RPD)."),
        ServerError => (500, "server_error", None, "The server had an error."),
        Unavailable => (503, "service_unavailable_error", Some("server_is_overloaded"), "Try again later."),
        Overloaded => (529, "server_error", None, "Overloaded."),
        Hang | Crash => return None,
    };
    Some((status, json!({"error": {"message": message, "type": kind, "param": null, "code": code}})))
}

fn anthropic(trouble: ModelTrouble) -> Option<(u16, Value)> {
    let (status, kind, message) = match trouble {
        BadRequest => (400, "invalid_request_error", "The prompt is too long."),
        BadKey => (401, "authentication_error", "The API key is invalid."),
        UnknownModel => (404, "not_found_error", "model: unknown"),
        EmptyBalance => (400, "invalid_request_error", "Your credit balance is too low."),
        SpendCap => (400, "invalid_request_error", "You have reached your API usage limits."),
        LimitWithWait | SilentLimit => (429, "rate_limit_error", "Over the limit of requests per minute."),
        DailyQuota => (429, "rate_limit_error", "Over the limit of requests per day."),
        ServerError => (500, "api_error", "The server had an error."),
        Unavailable => (503, "api_error", "Try again later."),
        Overloaded => (529, "overloaded_error", "Overloaded."),
        Hang | Crash => return None,
    };
    Some((status, json!({"type": "error", "error": {"type": kind, "message": message}})))
}

fn gemini(trouble: ModelTrouble, wait: u64) -> Option<(u16, Value)> {
    let rpc = |name: &str| format!("type.googleapis.com/google.rpc.{name}");
    let quota = |id: &str, delay: u64| {
        json!([
            {"@type": rpc("QuotaFailure"), "violations": [{"quotaId": id}]},
            {"@type": rpc("RetryInfo"), "retryDelay": format!("{delay}s")},
        ])
    };
    let details = match trouble {
        BadKey => json!([{"@type": rpc("ErrorInfo"), "reason": "API_KEY_INVALID"}]),
        LimitWithWait => quota("GenerateRequestsPerMinutePerProjectPerModel", wait),
        // Google names a wait of seconds even when the day's quota is gone.
        DailyQuota => quota("GenerateRequestsPerDayPerProjectPerModel", 36),
        _ => json!([]),
    };
    let (code, status, message) = match trouble {
        BadRequest => (400, "INVALID_ARGUMENT", "The input has too many tokens."),
        BadKey => (400, "INVALID_ARGUMENT", "API key not valid."),
        UnknownModel => (404, "NOT_FOUND", "The model is not found."),
        EmptyBalance => (402, "RESOURCE_EXHAUSTED", "No prepayment credits remain."),
        SpendCap => (429, "RESOURCE_EXHAUSTED", "The project is over its monthly spending cap."),
        LimitWithWait | SilentLimit | DailyQuota => (429, "RESOURCE_EXHAUSTED", "The quota is exceeded."),
        ServerError => (500, "INTERNAL", "The server had an error."),
        Unavailable => (503, "UNAVAILABLE", "Try again later."),
        Overloaded => (529, "UNAVAILABLE", "Overloaded."),
        Hang | Crash => return None,
    };
    Some((code, json!({"error": {"code": code, "message": message, "status": status, "details": details}})))
}
