//! One turn in each format, and what it takes to send it on.

mod answers;
mod cuts;
mod extras;
mod requests;
mod samples;
mod sloppy;
mod streams;
mod strict;

use std::sync::Arc;

use rienda_actors::conversation::{Exchange, Message, ToolResult, Turn};
use rienda_actors::definition::ToolSpec;
use rienda_actors::fault::Class;
use rienda_actors::schema::Schema;
use serde_json::json;

use super::Api::{Anthropic, Gemini, Openai, OpenaiResponses};
use super::*;
use crate::models::sample::Question;

const APIS: [Api; 4] = [Openai, OpenaiResponses, Anthropic, Gemini];
const MODEL: &str = "provider/m";

/// A turn with signed reasoning, some text and two calls.
fn two_calls(api: Api) -> Value {
    match api {
        Openai | Api::Simulated => json!({
            "choices": [{"finish_reason": "tool_calls", "message": {
                "role": "assistant", "content": "On it.", "reasoning_details": [{"data": "SIGNED"}],
                "tool_calls": [
                    {"id": "id:1", "type": "function", "function": {"name": "find", "arguments": "{\"q\": 1}"}},
                    {"id": "id:2", "type": "function", "function": {"name": "pay", "arguments": "{}"}},
                ],
            }}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 120},
        }),
        OpenaiResponses => json!({
            "status": "completed",
            "output": [
                {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SIGNED"},
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "On it."}]},
                {"type": "function_call", "id": "fc_1", "call_id": "id:1", "name": "find", "arguments": "{\"q\": 1}"},
                {"type": "function_call", "id": "fc_2", "call_id": "id:2", "name": "pay", "arguments": "{}"},
            ],
            "usage": {"input_tokens": 100, "output_tokens": 20},
        }),
        Anthropic => json!({
            "stop_reason": "tool_use",
            "content": [
                {"type": "thinking", "thinking": "", "signature": "SIGNED"},
                {"type": "text", "text": "On it."},
                {"type": "tool_use", "id": "id:1", "name": "find", "input": {"q": 1}},
                {"type": "tool_use", "id": "id:2", "name": "pay", "input": {}},
            ],
            "usage": {"input_tokens": 10, "cache_creation_input_tokens": 30, "cache_read_input_tokens": 60, "output_tokens": 20},
        }),
        Gemini => json!({
            "candidates": [{"finishReason": "STOP", "content": {"role": "model", "parts": [
                {"text": "Hmm.", "thought": true},
                {"text": "On it.", "functionCall": null},
                {"functionCall": {"id": "id:1", "name": "find", "args": {"q": 1}}, "thoughtSignature": "SIGNED"},
                {"functionCall": {"id": "id:2", "name": "pay"}},
            ]}}],
            "usageMetadata": {"promptTokenCount": 90, "toolUsePromptTokenCount": 10, "candidatesTokenCount": 5, "thoughtsTokenCount": 15},
        }),
    }
}

/// [`two_calls`], with other values at some JSON pointers.
fn altered(api: Api, changes: &[(&str, Value)]) -> Value {
    let mut body = two_calls(api);
    for (pointer, value) in changes {
        *body.pointer_mut(pointer).unwrap() = value.clone();
    }
    body
}

fn asking() -> Conversation {
    Conversation { messages: vec![Message::User("Hello".into())], ..Conversation::default() }
}

/// With one tool, `find`.
fn offering(parameters: Value) -> Conversation {
    let spec = ToolSpec { description: String::new(), parameters: parameters.try_into().unwrap(), hint: None };
    Conversation { tools: vec![("find".into(), spec)], ..asking() }
}

/// The parameters of the first tool.
fn shown(api: Api, conversation: &Conversation) -> Value {
    let places =
        ["/function/parameters", "/parameters", "/input_schema", "/functionDeclarations/0/parametersJsonSchema"];
    let tool = &body(api, conversation)["tools"][0];
    places.iter().find_map(|place| tool.pointer(place)).unwrap().clone()
}

fn read(api: Api, conversation: &Conversation, response: &Value) -> Result<Answer, Fault> {
    Question::new(conversation).read(api.wire().answer(response)?)
}

/// A first call is given a result, and any other an error.
fn after(answer: Answer, signed_for: Option<&str>) -> Conversation {
    let result = |at| ToolResult { value: if at == 0 { json!([7]) } else { json!("no") }.into(), is_error: at > 0 };
    let results = (0..answer.calls.len()).map(result).collect();
    let turn = Turn { answer: Arc::new(answer), signed_for: signed_for.map(|it| it.parse().unwrap()), results };
    let mut conversation = asking();
    conversation.messages.push(Message::Turn(turn));
    conversation
}

fn answered(api: Api) -> Answer {
    api.wire().answer(&two_calls(api)).unwrap()
}

fn body_for(api: Api, base_url: &str, options: &Options, conversation: &Conversation) -> Value {
    let request = Request {
        model: &MODEL.parse().unwrap(),
        base_url: &base_url.parse().unwrap(),
        options,
        conversation,
        files: &Default::default(),
    };
    request.with_params(api.wire().body(&request))
}

fn body(api: Api, conversation: &Conversation) -> Value {
    body_for(api, "http://localhost", &Options::default(), conversation)
}

/// What is sent after the user's first message.
fn history(api: Api, conversation: &Conversation) -> Vec<Value> {
    let body = body(api, conversation);
    ["messages", "input", "contents"].iter().flat_map(|field| items(&body[field])).skip(1).cloned().collect()
}
