//! Finds the same few facts in every vendor's shape of error.

use std::sync::LazyLock;
use std::time::Duration;

use regex_lite::Regex;
use rienda_actors::json::{clip, text};
use rienda_actors::time::Timestamp;
use serde_json::Value;

use super::wait;
use crate::models::Response;
use crate::text::pattern;

/// Where the machine-readable words are, best first.
const CODES: [&str; 9] = [
    "/details/error_code",
    "/code",
    "/metadata/limit_source",
    "/metadata/reason",
    "/metadata/error_type",
    "/innererror/code",
    "/status",
    "/type",
    "/error_name",
];
/// The most that is searched for wording.
const LONGEST_TEXT: usize = 8000;

pub struct Evidence<'a> {
    /// The response's status, or for an error inside a 2xx the one that the error names.
    pub status: u16,
    pub codes: Vec<String>,
    pub message: String,
    /// The provider's own words in the message, in lower case.
    pub wording: String,
    pub wait: Option<Duration>,
    pub error: &'a Value,
}

/// The error object in a body. Google may wrap the body in an array, and OpenRouter may put the
/// error on the choice.
pub fn error_in(body: &Value) -> Option<&Value> {
    let body = body.get(0).unwrap_or(body);
    let is_set = |error: &&Value| {
        error.as_object().is_some_and(|it| !it.is_empty()) || error.as_str().is_some_and(|it| !it.is_empty())
    };
    let nested = [body, &body["choices"][0], &body["response"], &body["x_groq"]];
    let nested = nested.into_iter().map(|place| &place["error"]).find(is_set);
    nested.or((body["object"] == "error" || body["type"] == "error").then_some(body))
}

impl<'a> Evidence<'a> {
    pub fn gather(response: &Response, body: &'a Value, now: Timestamp) -> Self {
        // Where `error` is only a string, the rest of what is known stands beside it.
        let error = error_in(body).filter(|_| !body["error"].is_string()).unwrap_or(body);
        let named =
            ["code", "status_code", "status"].iter().filter_map(|field| text(&error[field]).parse::<u16>().ok());
        let inner = named.into_iter().find(|status| (400..600).contains(status));
        let status = inner.filter(|_| response.status < 300).unwrap_or(response.status);
        let message = clip(&message(response, error), LONGEST_TEXT);
        let wait = wait::stated(&response.headers, error, &message, now);
        Self { status, codes: codes(error, status), wording: wording(&message), message, wait, error }
    }

    /// Google's `details`, which come in any order.
    pub fn details(&self) -> impl Iterator<Item = &Value> {
        self.error["details"].as_array().into_iter().flatten()
    }
}

/// Cuts off the request that a validation error quotes, or a customer who writes "insufficient balance" would halt the
/// lane.
fn wording(message: &str) -> String {
    static ECHO: LazyLock<Regex> = LazyLock::new(|| pattern(r#"["']input\\?["']:|input_value="#));
    ECHO.split(message).next().unwrap_or_default().to_lowercase()
}

fn codes(error: &Value, status: u16) -> Vec<String> {
    let details = error["details"].as_array().into_iter().flatten();
    let from_google = details.flat_map(|detail| {
        let quotas = detail["violations"].as_array().into_iter().flatten().map(|violation| &violation["quotaId"]);
        quotas.chain([&detail["reason"], &detail["metadata"]["quota_limit"]])
    });
    let found = from_google
        .chain(CODES.iter().filter_map(|path| error.pointer(path)))
        .filter(|code| code.is_string() || code.is_number());
    let says_more =
        |code: &String| !code.is_empty() && *code != status.to_string() && code != "error" && !code.contains("://");
    found.map(|code| text(code).into_owned()).filter(says_more).collect()
}

fn message(response: &Response, error: &Value) -> String {
    static TITLE: LazyLock<Regex> = LazyLock::new(|| pattern("(?is)<title>(.*?)</title>"));
    let field =
        ["message", "detail", "title", "error"].iter().map(|field| &error[field]).find(|value| !value.is_null());
    let said = match field.or(error.is_string().then_some(error)) {
        Some(said) => text(said).into_owned(),
        None => {
            let body = String::from_utf8_lossy(&response.body[..response.body.len().min(LONGEST_TEXT)]);
            TITLE.captures(&body).map_or(body.to_string(), |title| title[1].to_owned())
        }
    };
    match (said.trim(), error["metadata"]["raw"].as_str()) {
        _ if (300..400).contains(&response.status) => {
            "a redirect, which is never followed; set `base_url` to where it leads".into()
        }
        // OpenRouter passes on what the provider behind it said.
        (said, Some(upstream)) => format!("{said}: {upstream}"),
        ("", None) => "the response has no message".into(),
        (said, None) => said.into(),
    }
}
