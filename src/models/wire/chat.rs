//! OpenAI Chat Completions, which llama.cpp, vLLM, Ollama, OpenRouter and Azure also speak.

use reqwest::Url;
use rienda_actors::conversation::{Answer, Usage};
use rienda_actors::fault::Fault;
use serde_json::{Value, json};

use super::billing::itemised;
use super::ending::{bad_sample, declined, finished, no_answer, promises_calls, unfinished};
use super::files::{Attachment, content};
use super::history::{Call, Entry, Replay};
use super::{
    Milestone, Options, Purpose, Request, Said, Vendor, Wire, asked_call, error_type, items, non_empty, number,
    unless_empty,
};

const API: &str = "openai";
/// Azure takes its version in the query.
const AZURE_VERSION: &str = "api-version";

pub struct Chat;

impl Wire for Chat {
    fn vendor(&self) -> Vendor {
        Vendor {
            base_url: "https://api.openai.com/v1",
            url_variable: "OPENAI_BASE_URL",
            key_variable: "OPENAI_API_KEY",
            key_headers: &["authorization", "api-key"],
            adds_version: false,
            version_parameter: Some(AZURE_VERSION),
            version_header: None,
            paths: &[
                ("/completions", Purpose::Answer),
                ("/embeddings", Purpose::Assess),
                ("/moderations", Purpose::Assess),
                ("/decisions", Purpose::Assess),
            ],
            streamed_usage: &["/usage", "/x_groq/usage"],
            traced_as: ("openai", "chat"),
        }
    }

    fn headers(&self, key: Option<&str>, _: &Options) -> Vec<(&'static str, String)> {
        key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
    }

    fn url(&self, request: &Request) -> Url {
        openai_url(request, &["chat", "completions"])
    }

    fn body(&self, request: &Request) -> Value {
        let conversation = request.conversation;
        let mut messages: Vec<_> =
            conversation.system.iter().map(|text| json!({"role": "system", "content": text})).collect();
        for entry in request.history(super::Api::Openai, API) {
            match entry {
                Entry::User(text, files) => messages.push(
                    json!({"role": "user", "content": content(text, "text", files.iter().map(Attachment::chat))}),
                ),
                Entry::Assistant(text) => messages.push(json!({"role": "assistant", "content": text})),
                Entry::Turn(turn) => {
                    let result =
                        |it: &Call| json!({"role": "tool", "tool_call_id": it.id, "content": it.result_text()});
                    messages.push(assistant(request, &turn));
                    messages.extend(turn.calls.iter().map(result));
                    // A tool's message takes only text.
                    let files = turn.calls.iter().flat_map(|call| &call.files);
                    let parts: Vec<_> =
                        files.flat_map(|it| [json!({"type": "text", "text": it.label()}), it.chat()]).collect();
                    messages.extend((!parts.is_empty()).then(|| json!({"role": "user", "content": parts})));
                }
            }
        }
        let tools = request.tools(API).map(|(name, description, parameters)| {
            json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
        });
        let mut body = json!({"model": request.model.model()});
        body["messages"] = messages.into();
        body["tools"] = unless_empty(tools.collect());
        body[max_tokens_field(request)] = json!(conversation.max_tokens);
        body
    }

    fn answer(&self, body: &Value) -> Result<Answer, Fault> {
        let (choice, message) = (&body["choices"][0], &body["choices"][0]["message"]);
        if let Some(refusal) = non_empty(&message["refusal"]) {
            return Err(declined(&refusal));
        }
        finished(choice.get("finish_reason"))?;
        // OpenRouter says `stop` for some failures of the provider behind it.
        if let Some(fault) = choice["native_finish_reason"].as_str().and_then(unfinished) {
            return Err(fault);
        }
        if !message.is_object() {
            return Err(no_answer("it is not a chat completion; check `base_url` and `api`"));
        }
        let parts = || {
            items(&message["content"])
                .filter(|part| part["type"] == "text")
                .filter_map(|part| part["text"].as_str())
                .collect()
        };
        let call = |call: &Value| asked_call(&call["id"], &call["function"]["name"], &call["function"]["arguments"]);
        let calls: Vec<_> = items(&message["tool_calls"]).map(call).collect::<Result<_, _>>()?;
        if calls.is_empty() && choice["finish_reason"].as_str().is_some_and(promises_calls) {
            return Err(bad_sample("its tool calls are missing"));
        }
        let text = non_empty(&message["content"]).unwrap_or_else(parts);
        Ok(Answer { text, calls, unfinished: false, api: API.into(), raw: message.clone() })
    }

    fn usage(&self, body: &Value) -> Option<(Usage, u64)> {
        let usage = body.get("usage")?;
        let input_tokens = number(usage.get("prompt_tokens")?);
        // Some servers count reasoning only in the total.
        let output_tokens =
            number(&usage["completion_tokens"]).max(number(&usage["total_tokens"]).saturating_sub(input_tokens));
        let details = &usage["prompt_tokens_details"];
        // `prompt_cache_hit_tokens` is DeepSeek's name.
        let read = number(&details["cached_tokens"]).max(number(&usage["prompt_cache_hit_tokens"]));
        let counted = Usage::new(input_tokens, output_tokens).with_cache(read, number(&details["cache_write_tokens"]));
        let counted = itemised(counted, usage);
        // Only Groq reports `queue_time`, and it counts cached tokens against no limit.
        Some((counted, if usage["queue_time"].is_number() { counted.cached_input_tokens } else { 0 }))
    }

    fn milestone(&self, event: &Value) -> Option<Milestone> {
        if event == "[DONE]" {
            return Some(Milestone::Closed);
        }
        non_empty(&event["choices"][0]["finish_reason"]).map(|_| Milestone::Finished)
    }

    fn imitate(&self, said: &Said) -> Value {
        let calls = said.calls().map(|(id, name, args)| tool_call(&id, name, args));
        let message = json!({"role": "assistant", "content": said.text, "tool_calls": unless_empty(calls.collect())});
        json!({
            "choices": [{"message": message, "finish_reason": if said.calls.is_empty() { "stop" } else { "tool_calls" }}],
            "usage": {"prompt_tokens": said.usage.input_tokens, "completion_tokens": said.usage.output_tokens},
        })
    }

    fn error(&self, status: u16, code: Option<&str>, message: &str) -> Value {
        json!({"error": {"message": message, "type": error_type(status), "param": null, "code": code}})
    }
}

pub fn openai_url(request: &Request, segments: &[&str]) -> Url {
    let mut url = request.url(segments);
    if let Some(version) = &request.options.version {
        url.query_pairs_mut().append_pair(AZURE_VERSION, version);
    }
    url
}

/// OpenAI's reasoning models refuse the old name, and most other servers do not know the new one.
fn max_tokens_field<'a>(request: &Request<'a>) -> &'a str {
    let usual = if request.goes_to_openai() { "max_completion_tokens" } else { "max_tokens" };
    request.options.max_tokens_field.as_deref().unwrap_or(usual)
}

/// Google and DeepSeek refuse calls that come without their reasoning, and other servers refuse their fields.
fn rebuilt(request: &Request, turn: &Replay) -> Value {
    let call = |call: &Call| {
        let mut call = tool_call(&call.id, &call.name, &call.args);
        if request.goes_to("googleapis.com") {
            call["extra_content"] = json!({"google": {"thought_signature": super::gemini::UNSIGNED}});
        }
        call
    };
    let calls: Vec<_> = turn.calls.iter().map(call).collect();
    let mut message = json!({"role": "assistant", "content": turn.text.unwrap_or_default(), "tool_calls": calls});
    if request.goes_to("deepseek.com") {
        message["reasoning_content"] = json!("");
    }
    message
}

fn tool_call(id: &str, name: &str, args: &Value) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": args.to_string()}})
}

fn assistant(request: &Request, turn: &Replay) -> Value {
    let mut message = turn.raw.cloned().unwrap_or_else(|| rebuilt(request, turn));
    message["role"] = json!("assistant");
    match message.get_mut("tool_calls").and_then(Value::as_array_mut).filter(|calls| !calls.is_empty()) {
        Some(calls) => calls.iter_mut().zip(&turn.calls).for_each(|(sent, call)| {
            (sent["id"], sent["type"]) = (json!(call.id), json!("function"));
            call.mend_text(&mut sent["function"]);
        }),
        // Servers send an empty list of calls, and then refuse it.
        None => drop(message.as_object_mut().map(|fields| fields.shift_remove("tool_calls"))),
    }
    message
}
