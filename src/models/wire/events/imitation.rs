//! A plain body, cut into the events that its vendor would have sent.

use rienda_actors::json::text as written;
use serde_json::{Value, json};

use super::super::items;
use super::text;
use crate::models::Api;

/// Each with its blank line. Strings come in pieces of `size` characters.
pub fn events_of(api: Api, body: &Value, size: usize) -> Vec<String> {
    let pieces = |whole: &str| whole.chars().collect::<Vec<_>>().chunks(size).map(String::from_iter).collect();
    let events = match api {
        Api::Openai | Api::Simulated => chat(body, &pieces),
        Api::OpenaiResponses => responses(body, &pieces),
        Api::Anthropic => messages(body, &pieces),
        Api::Gemini => gemini(body, &pieces),
    };
    let framed = |event: &Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None if api == Api::Gemini => format!("data: {event}\r\n\r\n"),
        None => format!("data: {}\n\n", written(event)),
    };
    events.iter().map(framed).collect()
}

type Pieces<'a> = &'a dyn Fn(&str) -> Vec<String>;

fn chat(body: &Value, pieces: Pieces) -> Vec<Value> {
    let (choice, mut opening) = (&body["choices"][0], body["choices"][0]["message"].clone());
    let (content, calls) = (opening["content"].take(), opening["tool_calls"].take());
    let mut deltas = vec![opening];
    deltas.extend(pieces(text(&content)).into_iter().map(|piece| json!({"content": piece})));
    for (index, mut call) in items(&calls).cloned().enumerate() {
        let arguments = call["function"]["arguments"].take();
        call["index"] = index.into();
        let rest =
            pieces(text(&arguments)).into_iter().map(|it| json!({"index": index, "function": {"arguments": it}}));
        deltas.extend([call].into_iter().chain(rest).map(|piece| json!({"tool_calls": [piece]})));
    }
    let chunk = |delta, reason: &Value| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]});
    let ending = [chunk(json!({}), &choice["finish_reason"]), json!({"choices": [], "usage": body["usage"]})];
    deltas.into_iter().map(|delta| chunk(delta, &Value::Null)).chain(ending).chain([json!("[DONE]")]).collect()
}

fn responses(body: &Value, pieces: Pieces) -> Vec<Value> {
    let mut events = vec![json!({"type": "response.created", "response": {"status": "in_progress", "output": []}})];
    for (index, item) in items(&body["output"]).enumerate() {
        let event = |kind, item| json!({"type": kind, "output_index": index, "item": item});
        events.push(event("response.output_item.added", json!({"type": item["type"]})));
        let said = pieces(text(&item["content"][0]["text"])).into_iter();
        events.extend(said.map(|it| json!({"type": "response.output_text.delta", "output_index": index, "delta": it})));
        events.push(event("response.output_item.done", item.clone()));
    }
    events.push(json!({"type": format!("response.{}", text(&body["status"])), "response": body}));
    events
}

fn messages(body: &Value, pieces: Pieces) -> Vec<Value> {
    let mut opening = json!({"content": [], "stop_reason": null, "usage": body["usage"]});
    opening["usage"]["output_tokens"] = 1.into();
    let mut events = vec![json!({"type": "message_start", "message": opening}), json!({"type": "ping"})];
    for (index, block) in items(&body["content"]).enumerate() {
        let (mut start, mut deltas) = (block.clone(), Vec::new());
        for name in ["text", "thinking"].into_iter().filter(|name| block[name].is_string()) {
            start[name] = "".into();
            deltas
                .extend(pieces(text(&block[name])).iter().map(|it| json!({"type": format!("{name}_delta"), name: it})));
        }
        if let Some(signature) = start.get_mut("signature").map(|it| std::mem::replace(it, "".into())) {
            deltas.push(json!({"type": "signature_delta", "signature": signature}));
        }
        if let Some(input) = start.get_mut("input").map(|it| std::mem::replace(it, json!({}))) {
            deltas.extend(
                pieces(&input.to_string()).iter().map(|it| json!({"type": "input_json_delta", "partial_json": it})),
            );
        }
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.extend(deltas.iter().map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let usage = json!({"input_tokens": null, "output_tokens": body["usage"]["output_tokens"]});
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}));
    events.push(json!({"type": "message_stop"}));
    events
}

fn gemini(body: &Value, pieces: Pieces) -> Vec<Value> {
    let parts = items(&body["candidates"][0]["content"]["parts"]).flat_map(|part| match part["text"].as_str() {
        Some(whole) => pieces(whole).iter().map(|it| json!({"text": it, "thought": part["thought"]})).collect(),
        None => vec![part.clone()],
    });
    let mut last = body.clone();
    last["candidates"][0]["content"]["parts"] = json!([{"text": ""}]);
    parts.map(|part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]})).chain([last]).collect()
}
