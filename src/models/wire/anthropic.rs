//! Anthropic Messages.

use reqwest::Url;
use rienda_actors::conversation::{Answer, AskedCall, Message, Turn, Usage};
use rienda_actors::fault::Fault;
use serde_json::{Value, json};

use super::{
    Milestone, Options, Purpose, Request, Said, Vendor, Wire, arguments, as_object, cut_short, declined, error_type,
    items, no_answer, non_empty, number, parameters, result_text, unless_empty,
};

const API: &str = "anthropic";
const VERSION: &str = "2026-10-21";
const VERSION_HEADER: &str = "anthropic-version";
const KEY_HEADER: &str = "x-api-key";
/// This API has no default of its own.
const MAX_TOKENS: u32 = 4096;
/// The reasons to stop that leave a turn fit to use.
const WHOLE: [&str; 4] = ["end_turn", "stop_sequence", "tool_use", "pause_turn"];

pub struct Anthropic;

impl Wire for Anthropic {
    fn vendor(&self) -> Vendor {
        Vendor {
            base_url: "https://api.anthropic.com",
            url_variable: "ANTHROPIC_BASE_URL",
            key_variable: "ANTHROPIC_API_KEY",
            key_headers: &[KEY_HEADER, "authorization"],
            adds_version: true,
            version_parameter: None,
            version_header: Some(VERSION_HEADER),
            // Version 2023-06-01 takes them.
            refused_params: &["temperature", "top_p", "top_k"],
            day_zone: None,
            paths: &[("/v1/messages", Purpose::Answer), ("/count_tokens", Purpose::CountTokens)],
            streamed_usage: &["/message/usage", "/usage"],
            traced_as: ("anthropic", "chat"),
        }
    }

    fn headers(&self, key: Option<&str>, options: &Options) -> Vec<(&'static str, String)> {
        let version = (VERSION_HEADER, options.version.as_deref().unwrap_or(VERSION).to_owned());
        [version].into_iter().chain(key.map(|key| (KEY_HEADER, key.to_owned()))).collect()
    }

    fn url(&self, request: &Request) -> Url {
        request.versioned_url("v1", &["messages"])
    }

    fn body(&self, request: &Request) -> Value {
        let conversation = request.conversation;
        let mut messages = Vec::new();
        for (index, message) in conversation.messages.iter().enumerate() {
            let (asked, answered) = match message {
                Message::User(text) => (Value::Null, json!(text)),
                Message::Assistant(text) => (json!(text), Value::Null),
                Message::Turn(turn) => {
                    let ids = request.call_ids(turn, API, index);
                    let results = ids.iter().zip(&turn.results).map(|(id, result)| {
                        json!({"type": "tool_result", "tool_use_id": id, "content": result_text(result), "is_error": result.is_error})
                    });
                    let blocks =
                        request.raw(turn, API).map_or_else(|| rebuilt(turn, &ids), |raw| items(raw).cloned().collect());
                    (unless_empty(blocks), unless_empty(results.collect()))
                }
            };
            let both = [("assistant", asked), ("user", answered)].into_iter().filter(|(_, content)| !content.is_null());
            messages.extend(both.map(|(role, content)| json!({"role": role, "content": content})));
        }
        let tools = conversation.tools.iter().map(
            |(name, tool)| json!({"name": name, "description": tool.description, "input_schema": parameters(tool)}),
        );
        json!({
            "model": request.model.model(),
            "max_tokens": conversation.max_tokens.unwrap_or(MAX_TOKENS),
            "system": conversation.system,
            "messages": messages,
            "tools": unless_empty(tools.collect()),
        })
    }

    fn answer(&self, body: &Value) -> Result<Answer, Fault> {
        let content = &body["content"];
        match body["stop_reason"].as_str() {
            Some("max_tokens" | "model_context_window_exceeded") => return Err(cut_short()),
            Some("refusal") => {
                return Err(declined(body["stop_details"]["explanation"].as_str().unwrap_or("the model refused")));
            }
            // Such as `schema_enforcement_failed`, whose calls must not be run.
            Some(reason) if !WHOLE.contains(&reason) => return Err(no_answer(reason)),
            _ if !content.is_array() => return Err(no_answer("it is not a message; check `base_url` and `api`")),
            _ => {}
        }
        let of_type = |kind: &'static str| items(content).filter(move |block| block["type"] == kind);
        let call = |block: &Value| {
            let (id, name) = non_empty(&block["id"])
                .zip(non_empty(&block["name"]))
                .ok_or_else(|| no_answer("a call has no name or id"))?;
            Ok(AskedCall { id: Some(id), name, args: arguments(&block["input"]) })
        };
        let calls: Vec<_> = of_type("tool_use").map(call).collect::<Result<_, Fault>>()?;
        if calls.is_empty() && body["stop_reason"] == "tool_use" {
            return Err(no_answer("its tool calls are missing"));
        }
        Ok(Answer {
            text: of_type("text").filter_map(|block| block["text"].as_str()).collect(),
            calls,
            unfinished: body["stop_reason"] == "pause_turn",
            api: API.into(),
            raw: content.clone(),
        })
    }

    fn usage(&self, body: &Value) -> Option<(Usage, u64)> {
        let usage = body.get("usage")?;
        let cached = number(&usage["cache_read_input_tokens"]);
        let input_tokens = number(usage.get("input_tokens")?) + number(&usage["cache_creation_input_tokens"]) + cached;
        Some((Usage { input_tokens, output_tokens: number(&usage["output_tokens"]) }, cached))
    }

    fn milestone(&self, event: &Value) -> Option<Milestone> {
        match event["type"].as_str()? {
            "message_start" => Some(Milestone::Opened),
            "message_stop" => Some(Milestone::Closed),
            _ => None,
        }
    }

    fn imitate(&self, said: &Said) -> Value {
        let text = said.text.iter().map(|text| json!({"type": "text", "text": text}));
        let content: Vec<_> = text.chain(said.calls().map(|(id, name, args)| tool_use(&id, name, args))).collect();
        let stop_reason = if said.calls.is_empty() { "end_turn" } else { "tool_use" };
        json!({"type": "message", "role": "assistant", "content": content, "stop_reason": stop_reason, "usage": said.usage})
    }

    fn error(&self, status: u16, _: Option<&str>, message: &str) -> Value {
        json!({"type": "error", "error": {"type": error_type(status), "message": message}})
    }
}

fn rebuilt(turn: &Turn, ids: &[String]) -> Vec<Value> {
    let text = Some(&turn.answer.text)
        .filter(|text| !text.trim().is_empty())
        .map(|text| json!({"type": "text", "text": text}));
    let calls = turn.answer.calls.iter().zip(ids).map(|(call, id)| tool_use(id, &call.name, &call.args));
    text.into_iter().chain(calls).collect()
}

fn tool_use(id: &str, name: &str, args: &Value) -> Value {
    json!({"type": "tool_use", "id": id, "name": name, "input": as_object(args)})
}
