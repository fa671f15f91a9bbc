//! Anthropic Messages.

use reqwest::Url;
use rienda_actors::conversation::{Answer, Usage};
use rienda_actors::fault::Fault;
use serde_json::{Value, json};

use super::billing::itemised;
use super::ending::{bad_sample, declined, finished, no_answer, promises_calls};
use super::files::{Attachment, content};
use super::history::{Entry, Replay};
use super::{
    Milestone, Options, Purpose, Request, Said, Vendor, Wire, asked_call, error_type, items, number, unless_empty,
};

const API: &str = "anthropic";
const VERSION: &str = "2026-10-21";
const VERSION_HEADER: &str = "anthropic-version";
const KEY_HEADER: &str = "x-api-key";
/// This API requires `max_tokens`. Every model accepts this value, and most get a larger one as an extra.
const MAX_TOKENS: u32 = 4096;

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
        for entry in request.history(super::Api::Anthropic, API) {
            let (asked, answered) = match entry {
                Entry::User(text, files) => (Value::Null, with_files(text, &files)),
                Entry::Assistant(text) => (json!(text), Value::Null),
                Entry::Turn(turn) => {
                    let results = turn.calls.iter().map(|it| {
                        let content = with_files(&it.result_text(), &it.files);
                        json!({"type": "tool_result", "tool_use_id": it.id, "content": content, "is_error": it.result.is_error})
                    });
                    let blocks = turn.raw.map_or_else(|| rebuilt(&turn), |raw| mended(raw, &turn));
                    (unless_empty(blocks), unless_empty(results.collect()))
                }
            };
            let both = [("assistant", asked), ("user", answered)].into_iter().filter(|(_, content)| !content.is_null());
            messages.extend(both.map(|(role, content)| json!({"role": role, "content": content})));
        }
        let tools = request.tools(API).map(|(name, description, parameters)| {
            json!({"name": name, "description": description, "input_schema": parameters})
        });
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
            Some("refusal") => {
                return Err(declined(body["stop_details"]["explanation"].as_str().unwrap_or("the model refused")));
            }
            Some("pause_turn") => {}
            _ => finished(body.get("stop_reason"))?,
        }
        if !content.is_array() {
            return Err(no_answer("it is not a message; check `base_url` and `api`"));
        }
        let of_type = |kind: &'static str| items(content).filter(move |block| block["type"] == kind);
        let call = |block: &Value| asked_call(&block["id"], &block["name"], &block["input"]);
        let calls: Vec<_> = of_type("tool_use").map(call).collect::<Result<_, _>>()?;
        if calls.is_empty() && body["stop_reason"].as_str().is_some_and(promises_calls) {
            return Err(bad_sample("its tool calls are missing"));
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
        let (read, written) =
            (number(&usage["cache_read_input_tokens"]), number(&usage["cache_creation_input_tokens"]));
        let input_tokens = number(usage.get("input_tokens")?) + read + written;
        let counted = Usage::new(input_tokens, number(&usage["output_tokens"])).with_cache(read, written);
        Some((itemised(counted, usage), read))
    }

    fn milestone(&self, event: &Value) -> Option<Milestone> {
        match event["type"].as_str()? {
            "message_start" => Some(Milestone::Opened),
            "message_delta" if event["delta"]["stop_reason"].is_string() => Some(Milestone::Finished),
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

fn with_files(text: &str, files: &[Attachment]) -> Value {
    content(text, "text", files.iter().map(Attachment::anthropic))
}

/// Models write blank text beside their calls, and the API refuses it.
fn mended(raw: &Value, turn: &Replay) -> Vec<Value> {
    let is_blank =
        |block: &Value| block["type"] == "text" && block["text"].as_str().is_none_or(|it| it.trim().is_empty());
    let mut blocks: Vec<_> = items(raw).filter(|block| !is_blank(block)).cloned().collect();
    for (block, call) in blocks.iter_mut().filter(|block| block["type"] == "tool_use").zip(&turn.calls) {
        (block["id"], block["name"]) = (json!(call.id), json!(call.name));
        if !block["input"].is_object() {
            block["input"] = call.args.clone();
        }
    }
    blocks
}

fn rebuilt(turn: &Replay) -> Vec<Value> {
    let text = turn.text.map(|text| json!({"type": "text", "text": text}));
    text.into_iter().chain(turn.calls.iter().map(|call| tool_use(&call.id, &call.name, &call.args))).collect()
}

fn tool_use(id: &str, name: &str, args: &Value) -> Value {
    json!({"type": "tool_use", "id": id, "name": name, "input": args})
}
