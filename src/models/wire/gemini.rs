//! Gemini generateContent.

use reqwest::Url;
use rienda_actors::conversation::{Answer, Usage};
use rienda_actors::fault::Fault;
use serde_json::{Value, json};

use super::billing::itemised;
use super::ending::{declined, finished, no_answer};
use super::files::Attachment;
use super::history::{Call, Entry, Replay};
use super::{Milestone, Options, Purpose, Request, Said, Vendor, Wire, asked_call, items, number, unless_empty};

const API: &str = "gemini";
/// `v1` lacks the aliases, such as `gemini-flash-latest`.
pub const VERSION: &str = "v1beta";
const KEY_HEADER: &str = "x-goog-api-key";
/// What Google takes in place of a signature, on a call that another model made.
pub const UNSIGNED: &str = "skip_thought_signature_validator";

pub struct Gemini;

impl Wire for Gemini {
    fn vendor(&self) -> Vendor {
        Vendor {
            base_url: "https://generativelanguage.googleapis.com",
            url_variable: "GOOGLE_GEMINI_BASE_URL",
            key_variable: "GEMINI_API_KEY",
            key_headers: &[KEY_HEADER],
            adds_version: true,
            version_parameter: None,
            version_header: None,
            paths: &[
                (":generateContent", Purpose::Answer),
                (":streamGenerateContent", Purpose::Answer),
                (":embedContent", Purpose::Assess),
                (":batchEmbedContents", Purpose::Assess),
                (":countTokens", Purpose::CountTokens),
                (":computeTokens", Purpose::CountTokens),
            ],
            streamed_usage: &["/usageMetadata"],
            traced_as: ("gcp.gemini", "generate_content"),
        }
    }

    fn headers(&self, key: Option<&str>, _: &Options) -> Vec<(&'static str, String)> {
        key.map(|key| (KEY_HEADER, key.to_owned())).into_iter().collect()
    }

    fn url(&self, request: &Request) -> Url {
        let method = format!("{}:generateContent", request.model.model().trim_start_matches("models/"));
        request.versioned_url(request.options.version.as_deref().unwrap_or(VERSION), &["models", &method])
    }

    fn body(&self, request: &Request) -> Value {
        let conversation = request.conversation;
        let mut contents = Vec::new();
        for entry in request.history(super::Api::Gemini, API) {
            let (said, heard) = match entry {
                Entry::User(text, files) => {
                    let words = (files.is_empty() || !text.trim().is_empty()).then(|| json!({"text": text}));
                    (Vec::new(), files.iter().map(Attachment::gemini).chain(words).collect())
                }
                Entry::Assistant(text) => (vec![json!({"text": text})], Vec::new()),
                Entry::Turn(turn) => {
                    let parts = turn.raw.map_or_else(|| rebuilt(&turn), |raw| mended(raw, &turn));
                    // Only some models take a file inside a result, and all take it after the results.
                    let files = turn.calls.iter().flat_map(|call| &call.files);
                    let files = files.flat_map(|it| [json!({"text": it.label()}), it.gemini()]);
                    (parts, turn.calls.iter().map(result).chain(files).collect())
                }
            };
            let both = [("model", said), ("user", heard)].into_iter().filter(|(_, parts)| !parts.is_empty());
            contents.extend(both.map(|(role, parts)| json!({"role": role, "parts": parts})));
        }
        // `parameters` takes only a subset of JSON Schema.
        let declarations = request.tools(API).map(|(name, description, parameters)| {
            json!({"name": name, "description": description, "parametersJsonSchema": parameters})
        });
        let declarations = unless_empty(declarations.collect());
        json!({
            "systemInstruction": conversation.system.as_ref().map(|text| json!({"parts": [{"text": text}]})),
            "contents": contents,
            "tools": declarations.is_array().then(|| json!([{"functionDeclarations": declarations}])),
            "generationConfig": conversation.max_tokens.map(|tokens| json!({"maxOutputTokens": tokens})),
        })
    }

    fn answer(&self, body: &Value) -> Result<Answer, Fault> {
        if let Some(reason) = body["promptFeedback"]["blockReason"].as_str() {
            return Err(declined(&format!("the prompt was blocked for {reason}")));
        }
        let (candidate, parts) = (&body["candidates"][0], &body["candidates"][0]["content"]["parts"]);
        if !candidate.is_object() {
            return Err(no_answer("it has no candidate; check `base_url` and `api`"));
        }
        // Where other formats have a null, this one leaves the field out.
        finished(Some(&candidate["finishReason"]))?;
        let call = |call: &Value| asked_call(&call["id"], &call["name"], &call["args"]);
        let calls = items(parts).map(|part| &part["functionCall"]).filter(|call| !call.is_null());
        Ok(Answer {
            text: items(parts)
                .filter(|part| part["thought"] != true)
                .filter_map(|part| part["text"].as_str())
                .collect(),
            calls: calls.map(call).collect::<Result<_, Fault>>()?,
            unfinished: false,
            api: API.into(),
            raw: parts.clone(),
        })
    }

    fn usage(&self, body: &Value) -> Option<(Usage, u64)> {
        let usage = body.get("usageMetadata")?;
        let input_tokens = number(usage.get("promptTokenCount")?) + number(&usage["toolUsePromptTokenCount"]);
        let output_tokens = number(&usage["candidatesTokenCount"]) + number(&usage["thoughtsTokenCount"]);
        let counted = Usage::new(input_tokens, output_tokens).with_cache(number(&usage["cachedContentTokenCount"]), 0);
        Some((itemised(counted, usage), 0))
    }

    fn milestone(&self, event: &Value) -> Option<Milestone> {
        let reasons = [&event["candidates"][0]["finishReason"], &event["promptFeedback"]["blockReason"]];
        reasons.into_iter().any(Value::is_string).then_some(Milestone::Finished)
    }

    fn imitate(&self, said: &Said) -> Value {
        let calls = said.calls.iter().map(|(name, args)| json!({"functionCall": {"name": name, "args": args}}));
        let parts: Vec<_> = said.text.iter().map(|text| json!({"text": text})).chain(calls).collect();
        json!({
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": said.usage.input_tokens, "candidatesTokenCount": said.usage.output_tokens},
        })
    }

    fn error(&self, status: u16, _: Option<&str>, message: &str) -> Value {
        let name = match status {
            401 => "UNAUTHENTICATED",
            403 => "PERMISSION_DENIED",
            404 => "NOT_FOUND",
            429 => "RESOURCE_EXHAUSTED",
            504 => "DEADLINE_EXCEEDED",
            500.. => "UNAVAILABLE",
            _ => "INVALID_ARGUMENT",
        };
        json!({"error": {"code": status, "message": message, "status": name}})
    }
}

/// An empty part is refused, unless it carries a signature.
fn mended(raw: &Value, turn: &Replay) -> Vec<Value> {
    let holds_something = |part: &&Value| {
        part.as_object().into_iter().flatten().any(|(name, it)| name != "thought" && !it.is_null() && it != "")
    };
    let mut parts: Vec<_> = items(raw).filter(holds_something).cloned().collect();
    let calls = parts.iter_mut().filter_map(|part| part.get_mut("functionCall")).filter(|sent| !sent.is_null());
    for (sent, call) in calls.zip(&turn.calls) {
        sent["name"] = json!(call.name);
        if call.came_with_id {
            sent["id"] = json!(call.id);
        }
        if sent.get("args").is_some_and(|args| !args.is_object()) {
            sent["args"] = call.args.clone();
        }
    }
    parts
}

fn rebuilt(turn: &Replay) -> Vec<Value> {
    let call = |it: &Call| json!({"functionCall": {"name": it.name, "args": it.args}, "thoughtSignature": UNSIGNED});
    turn.text.map(|text| json!({"text": text})).into_iter().chain(turn.calls.iter().map(call)).collect()
}

/// An id is echoed only where one was given, since some endpoints refuse it otherwise.
fn result(call: &Call) -> Value {
    let field = if call.result.is_error { "error" } else { "output" };
    let mut response = json!({"name": call.name, "response": {field: inert(&call.result.value.to_value())}});
    if call.came_with_id {
        response["id"] = json!(call.id);
    }
    json!({"functionResponse": response})
}

/// Google takes a `$ref` in a result for the name of an attached file, and refuses the request for lack of it.
fn inert(result: &Value) -> Value {
    let text = result.to_string();
    if text.contains(r#""$ref":"#) { text.into() } else { result.clone() }
}
