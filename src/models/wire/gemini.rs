//! Gemini generateContent.

use reqwest::Url;
use rienda_actors::conversation::{Answer, AskedCall, Message, Turn, Usage};
use rienda_actors::fault::Fault;
use serde_json::{Value, json};

use super::{
    Milestone, Options, Purpose, Request, Said, Vendor, Wire, arguments, as_object, cut_short, declined, items,
    no_answer, non_empty, number, parameters, unless_empty,
};

const API: &str = "gemini";
/// `v1` lacks the aliases, such as `gemini-flash-latest`.
const VERSION: &str = "v1beta";
const KEY_HEADER: &str = "x-goog-api-key";
/// What Google takes in place of a signature, on a call that another model made.
pub const UNSIGNED: &str = "skip_thought_signature_validator";
/// In the reasons to finish that another sample would meet too.
const FILTERS: [&str; 9] =
    ["SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED", "SPII", "LANGUAGE", "MODEL_ARMOR", "ESCALATION", "PUP_LIMITED"];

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
            refused_params: &[],
            day_zone: Some("America/Los_Angeles"),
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
        for message in &conversation.messages {
            let (said, heard) = match message {
                Message::User(text) => (Vec::new(), vec![json!({"text": text})]),
                Message::Assistant(text) => (vec![json!({"text": text})], Vec::new()),
                Message::Turn(turn) => match request.raw(turn, API) {
                    Some(raw) => (items(raw).cloned().collect(), results(turn, true)),
                    None => (rebuilt(turn), results(turn, false)),
                },
            };
            let both = [("model", said), ("user", heard)].into_iter().filter(|(_, parts)| !parts.is_empty());
            contents.extend(both.map(|(role, parts)| json!({"role": role, "parts": parts})));
        }
        // `parameters` takes only a subset of JSON Schema.
        let declarations = conversation.tools.iter().map(|(name, tool)| {
            json!({"name": name, "description": tool.description, "parametersJsonSchema": parameters(tool)})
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
        match candidate["finishReason"].as_str() {
            // It says STOP when it calls tools too.
            Some("STOP") | None => {}
            Some("MAX_TOKENS" | "CONTINUATION") => return Err(cut_short()),
            Some(reason) if FILTERS.iter().any(|filter| reason.contains(filter)) => return Err(declined(reason)),
            Some(reason) => return Err(no_answer(reason)),
        }
        if items(parts).next().is_none() {
            return Err(no_answer("it has no candidate with any parts"));
        }
        let call = |call: &Value| {
            let name = non_empty(&call["name"]).ok_or_else(|| no_answer("a function call has no name"))?;
            Ok(AskedCall { id: non_empty(&call["id"]), name, args: arguments(&call["args"]) })
        };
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
        Some((Usage { input_tokens, output_tokens }, 0))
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

fn rebuilt(turn: &Turn) -> Vec<Value> {
    let text = Some(&turn.answer.text).filter(|text| !text.is_empty()).map(|text| json!({"text": text}));
    let calls = turn.answer.calls.iter();
    let calls = calls.map(
        |it| json!({"functionCall": {"name": it.name, "args": as_object(&it.args)}, "thoughtSignature": UNSIGNED}),
    );
    text.into_iter().chain(calls).collect()
}

/// An id is echoed only where one was given, since some endpoints refuse it otherwise.
fn results(turn: &Turn, with_ids: bool) -> Vec<Value> {
    let answered = turn.answer.calls.iter().zip(&turn.results).map(|(call, result)| {
        let field = if result.is_error { "error" } else { "output" };
        let mut response = json!({"name": call.name, "response": {field: inert(&result.value)}});
        if let Some(id) = call.id.as_ref().filter(|_| with_ids) {
            response["id"] = json!(id);
        }
        json!({"functionResponse": response})
    });
    answered.collect()
}

/// Google takes a `$ref` in a result for the name of an attached file, and refuses the request for lack of it.
fn inert(result: &Value) -> Value {
    let text = result.to_string();
    if text.contains(r#""$ref":"#) { text.into() } else { result.clone() }
}
