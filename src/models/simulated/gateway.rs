//! The simulated provider as an SDK meets it, so that a program can be tried with no key.

use std::sync::Arc;

use futures_util::TryStreamExt;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use rienda_actors::conversation::{Answer, AskedCall, Conversation, Message, ToolResult, Turn};
use rienda_actors::definition::ToolSpec;
use rienda_actors::fault::Fault;
use rienda_actors::json::{self, Json};
use rienda_actors::lane::LaneId;
use rienda_actors::schema::Schema;
use serde_json::{Value, json};

use crate::models::{Api, Arriving, Incoming, Outgoing, Provider, Response, StandIn};

impl Provider {
    /// Sends a request of the gateway's once, and returns when its response has begun.
    pub async fn relay(&self, request: Outgoing) -> Result<Incoming, Fault> {
        match &self.stand_in {
            Some(stand_in) => self.receive(request.author, Box::pin(answer(&**stand_in, request))).await,
            None => self.open(request).await,
        }
    }
}

async fn answer(stand_in: &dyn StandIn, request: Outgoing) -> Result<Arriving, Fault> {
    let api = match request.url.path() {
        path if path.ends_with("/chat/completions") => Api::Openai,
        path if path.ends_with("/responses") => Api::OpenaiResponses,
        _ => return Ok(refusal(404, "a simulated provider serves only chat/completions and responses")),
    };
    let asked = match json::read::<Value>(&request.body) {
        Ok(asked) => asked,
        Err(error) => return Ok(refusal(400, &format!("the request is not JSON: {error}"))),
    };
    let streams = asked["stream"] == true;
    if streams && api != Api::Openai {
        return Ok(refusal(400, "a simulated provider streams only Chat Completions"));
    }
    let conversation = match conversation(&asked) {
        Ok(conversation) => conversation,
        Err(why) => return Ok(refusal(400, &format!("a schema is wrong: {why}"))),
    };
    let lane = LaneId::new("simulated", asked["model"].as_str().unwrap_or_default());
    let Arriving { status, headers, body } = stand_in.answer(api, &lane, &conversation, &Value::Null).await?;
    let mut body: Value = json::read(body.map_ok(Vec::from).try_concat().await?).unwrap_or_default();
    if status == 200 {
        complete(&mut body, &asked["model"]);
    }
    Ok(match streams && status == 200 {
        true => response(status, headers, "text/event-stream", as_one_event(body)),
        false => response(status, headers, "application/json", body.to_string()),
    })
}

/// As much of a request in either format as the model reads: the last prompt, and the call that followed it.
fn conversation(asked: &Value) -> Result<Conversation, String> {
    let items = asked["messages"].as_array().or(asked["input"].as_array()).map_or(&[][..], Vec::as_slice);
    let latest = &items[items.iter().rposition(|item| item["role"] == "user").unwrap_or(0)..];
    let prompt = text(latest.first().map_or(&asked["input"], |item| &item["content"]));
    let name = latest.iter().find_map(|item| item["tool_calls"][0]["function"]["name"].as_str());
    let name = name.or_else(|| latest.iter().find(|item| item["type"] == "function_call")?["name"].as_str());
    let result = latest.iter().find_map(|item| item.get(if item["role"] == "tool" { "content" } else { "output" }));
    let turn = name.zip(result).map(|(name, result)| {
        let calls = vec![AskedCall { id: None, name: name.into(), args: Json::default() }];
        let results = vec![ToolResult { value: Json::read_or_text(&text(result)), is_error: false }];
        Message::Turn(Turn { answer: Arc::new(Answer { calls, ..Answer::default() }), signed_for: None, results })
    });

    let schema = |written: Option<&Value>| written.filter(|it| !it.is_null()).cloned().map(Schema::mended).transpose();
    let tool = asked["tools"][0].get("function").unwrap_or(&asked["tools"][0]);
    let parameters = schema(tool.get("parameters"))?.unwrap_or_else(Schema::any_object);
    let tool = tool["name"]
        .as_str()
        .map(|name| (name.into(), ToolSpec { description: String::new(), parameters, hint: None }));
    let output = asked.pointer("/response_format/json_schema/schema").or(asked.pointer("/text/format/schema"));
    Ok(Conversation {
        messages: [Message::User(prompt)].into_iter().chain(turn).collect(),
        tools: tool.into_iter().collect(),
        output_schema: schema(output)?,
        ..Conversation::default()
    })
}

/// Content is a string, or a list of parts.
fn text(content: &Value) -> String {
    let parts = content.as_array().into_iter().flatten().map(|part| &part["text"]);
    parts.chain([content]).filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
}

/// Adds the fields that SDKs insist on, and that a job never reads.
fn complete(body: &mut Value, model: &Value) {
    (body["id"], body["model"]) = (format!("simulated-{:x}", rand::random::<u64>()).into(), model.clone());
    let counts = ["prompt_tokens", "completion_tokens", "input_tokens", "output_tokens"];
    body["usage"]["total_tokens"] = counts.iter().filter_map(|name| body["usage"][name].as_u64()).sum::<u64>().into();
    if let Some(choice) = body.pointer_mut("/choices/0") {
        choice["index"] = json!(0);
    }
}

fn as_one_event(mut body: Value) -> String {
    let mut delta = body["choices"][0]["message"].take();
    if let Some(call) = delta.pointer_mut("/tool_calls/0") {
        call["index"] = json!(0);
    }
    (body["choices"][0]["delta"], body["object"]) = (delta, json!("chat.completion.chunk"));
    format!("data: {body}\n\ndata: [DONE]\n\n")
}

fn refusal(status: u16, why: &str) -> Arriving {
    let error = Api::Simulated.wire().error(status, None, &format!("Rienda: {why}"));
    response(status, HeaderMap::new(), "application/json", error.to_string())
}

fn response(status: u16, mut headers: HeaderMap, content_type: &'static str, body: String) -> Arriving {
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    Response { status, headers, body: body.into_bytes() }.into()
}
