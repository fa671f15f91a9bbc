//! A model that streams as a vendor's does, and a bare client for it.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{Stream, StreamExt, stream};
use reqwest::{Client, Response};
use serde_json::{Value, json};

use crate::bare::Log;
use crate::load::send;
use crate::world;

pub const EVENTS: usize = 500;
pub const TOKEN: &str = "word";
pub const ARGUMENTS: &str = r#"{"order":"A-7"}"#;
/// With an answer's 2 kB, twenty turns come to 100 kB.
pub const RESULT_BYTES: usize = 3000;

fn event(delta: Value, finish_reason: Option<&str>) -> String {
    let chunk = json!({
        "id": "chatcmpl-0123456789abcdefghijklmnopqrs", "object": "chat.completion.chunk", "created": 1_800_000_000,
        "model": "m", "service_tier": "default", "system_fingerprint": "fp_0123456789",
        "choices": [{"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish_reason}], "usage": null,
    });
    format!("data: {chunk}\n\n")
}

fn respond(events: impl Stream<Item = String> + Send + 'static) -> impl IntoResponse {
    ([("content-type", "text/event-stream")], Body::from_stream(events.map(Ok::<_, Infallible>)))
}

/// An answer that ends in a call of `tool`, if there is one.
pub fn talks(tokens: usize, pause: Duration, tool: Option<Value>) -> impl IntoResponse {
    let call =
        |name| json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": name, "arguments": ARGUMENTS}}]});
    let last = tool.map_or(event(json!({}), Some("stop")), |name| event(call(name), Some("tool_calls")));
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 60, "completion_tokens": tokens}});
    let events = stream::repeat(event(json!({"content": TOKEN}), None)).take(tokens).enumerate();
    let paced = events.then(move |(place, event)| async move {
        if place > 0 && !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        event
    });
    respond(paced.chain(stream::iter([format!("{last}data: {usage}\n\ndata: [DONE]\n\n")])))
}

/// An answer that begins, and never goes on.
pub fn stalls() -> impl IntoResponse {
    respond(stream::iter([event(json!({"content": TOKEN}), None)]).chain(stream::pending()))
}

/// It parses each event, and makes one durable write for each request.
#[derive(Clone)]
pub struct Listener {
    pub client: Client,
    pub log: Log,
    pub model: String,
}

impl Listener {
    pub async fn open(&self, request: &Value) -> Result<Response> {
        Ok(self.client.post(&self.model).json(request).send().await?.error_for_status()?)
    }

    /// Returns the text and the calls.
    async fn ask(&self, request: &Value) -> Result<(String, Value)> {
        let (mut response, mut unread) = (self.open(request).await?, Vec::new());
        let (mut text, mut calls) = (String::new(), Value::Null);
        while let Some(bytes) = response.chunk().await? {
            unread.extend_from_slice(&bytes);
            let whole = unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
            for data in str::from_utf8(&unread[..whole])?.lines().filter_map(|line| line.strip_prefix("data: ")) {
                let event: Value = serde_json::from_str(data).unwrap_or_default();
                let delta = &event["choices"][0]["delta"];
                text += delta["content"].as_str().unwrap_or_default();
                calls = delta.get("tool_calls").cloned().unwrap_or(calls);
            }
            unread.drain(..whole);
        }
        self.log.append(text.clone()).await?;
        Ok((text, calls))
    }

    pub async fn converse(self, tool: String) -> Result<()> {
        let mut request = world::first_request(0);
        while let (text, calls @ Value::Array(_)) = self.ask(&request).await? {
            let result = send(self.client.post(&tool).body(ARGUMENTS)).await?;
            self.log.append(result.clone()).await?;
            request["messages"].as_array_mut().context("the request has no messages")?.extend([
                json!({"role": "assistant", "content": text, "tool_calls": calls}),
                json!({"role": "tool", "tool_call_id": "c", "content": str::from_utf8(&result)?}),
            ]);
        }
        Ok(())
    }

    pub async fn look_at(&self, picture: Vec<u8>) -> Result<()> {
        let url = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(&picture));
        self.log.append(picture).await?;
        let content = json!([{"type": "image_url", "image_url": {"url": url}}]);
        self.ask(&json!({"model": "m", "messages": [{"role": "user", "content": content}]})).await.map(drop)
    }
}
