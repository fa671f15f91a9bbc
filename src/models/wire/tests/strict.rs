//! A reader of requests that refuses whatever some server of that format is known to refuse.

use std::collections::BTreeSet;

use super::*;

/// A request's history, in no format.
#[derive(Debug)]
enum Item {
    Text { from_model: bool },
    Call { id: Option<String>, name: String },
    Result { id: Option<String> },
}

pub fn read(api: Api, request: &Value) {
    let history = match api {
        OpenaiResponses => responses(request),
        Anthropic => anthropic(request),
        Gemini => gemini(request),
        _ => chat(request),
    };
    let (mut ids, mut unanswered) = (BTreeSet::new(), Vec::new());
    for item in &history {
        match item {
            Item::Text { from_model } => assert!(*from_model || unanswered.is_empty(), "a call has no result"),
            Item::Call { id, name } => {
                let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
                assert!(is_plain && (1..=64).contains(&name.len()), "a bad name: {name}");
                assert!(id.as_ref().map_or(api == Gemini, |id| ids.insert(id)), "an id is missing or repeated");
                unanswered.push(id);
            }
            Item::Result { id } => assert_eq!(id, unanswered.remove(0)),
        }
    }
    assert!(unanswered.is_empty(), "a call has no result");
    assert!(matches!(history.last(), Some(Item::Text { from_model: false } | Item::Result { .. })), "a prefill");
}

fn text(role: &Value, text: &Value) -> Item {
    assert!(["user", "assistant", "model"].iter().any(|known| role == known), "a bad role: {role}");
    assert!(text.as_str().is_some_and(|text| !text.trim().is_empty()), "blank text");
    Item::Text { from_model: role != "user" }
}

fn call(id: &Value, name: &Value, args: &Value) -> Item {
    assert!(args.is_object(), "arguments that are no object: {args}");
    Item::Call { id: non_empty(id), name: name.as_str().unwrap().into() }
}

fn parsed(arguments: &Value) -> Value {
    serde_json::from_str(arguments.as_str().expect("arguments are text")).expect("arguments are JSON")
}

fn chat(request: &Value) -> Vec<Item> {
    let function = |it: &Value| {
        assert_eq!(it["type"], "function");
        call(&it["id"], &it["function"]["name"], &parsed(&it["function"]["arguments"]))
    };
    let message = |message: &Value| match message.get("tool_calls") {
        Some(calls) => {
            assert!(message["role"] == "assistant" && items(calls).next().is_some());
            items(calls).map(function).collect()
        }
        None if message["role"] == "tool" => vec![Item::Result { id: non_empty(&message["tool_call_id"]) }],
        None => vec![text(&message["role"], &message["content"])],
    };
    items(&request["messages"]).flat_map(message).collect()
}

fn responses(request: &Value) -> Vec<Item> {
    assert_eq!(request["store"], false);
    let item = |(at, item): (usize, &Value)| match item["type"].as_str() {
        Some("reasoning") => {
            assert!(item["encrypted_content"].is_string(), "reasoning that was never stored");
            let next = &request["input"][at + 1]["type"];
            assert!(next == "message" || next == "function_call", "reasoning that led to nothing");
            None
        }
        Some("function_call") => Some(call(&item["call_id"], &item["name"], &parsed(&item["arguments"]))),
        Some("function_call_output") => Some(Item::Result { id: non_empty(&item["call_id"]) }),
        Some(_) => Some(Item::Text { from_model: true }),
        None => Some(text(&item["role"], &item["content"])),
    };
    items(&request["input"]).enumerate().filter_map(item).collect()
}

fn anthropic(request: &Value) -> Vec<Item> {
    let message = |message: &Value| {
        let block = |block: &Value| match block["type"].as_str().unwrap() {
            "text" => Some(text(&message["role"], &block["text"])),
            "tool_use" => Some(call(&block["id"], &block["name"], &block["input"])),
            "tool_result" => Some(Item::Result { id: non_empty(&block["tool_use_id"]) }),
            _ => None,
        };
        let read: Vec<_> = items(&message["content"]).filter_map(block).collect();
        if read.is_empty() { vec![text(&message["role"], &message["content"])] } else { read }
    };
    items(&request["messages"]).flat_map(message).collect()
}

fn gemini(request: &Value) -> Vec<Item> {
    let content = |content: &Value| {
        let part =
            |part: &Value| match (part.get("functionCall").filter(|it| !it.is_null()), part.get("functionResponse")) {
                (Some(it), _) => call(&it["id"], &it["name"], it.get("args").unwrap_or(&json!({}))),
                (_, Some(it)) => Item::Result { id: non_empty(&it["id"]) },
                _ => {
                    assert!(
                        non_empty(&part["text"]).or(non_empty(&part["thoughtSignature"])).is_some(),
                        "an empty part"
                    );
                    Item::Text { from_model: content["role"] == "model" }
                }
            };
        assert!(items(&content["parts"]).next().is_some(), "no parts");
        items(&content["parts"]).map(part).collect::<Vec<_>>()
    };
    items(&request["contents"]).flat_map(content).collect()
}
