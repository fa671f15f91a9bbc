//! A provider that runs in this process, for trying Rienda with no key.
//!
//! It streams Chat Completions, limits its rate, and fails now and then. Its "model" calls the first
//! tool that it is offered, and then reports the result.

mod gateway;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rienda_actors::conversation::{Conversation, Message, Usage};
use rienda_actors::fault::Fault;
use rienda_actors::json::clip;
use rienda_actors::lane::LaneId;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{Api, Arriving, Said, StandIn};
use crate::config::file::Simulate;

pub struct Simulated {
    config: Simulate,
    state: Mutex<State>,
}

struct State {
    rng: StdRng,
    /// How many requests the rate limit allows now, up to one second's worth.
    allowance: f64,
    at: Instant,
}

impl Simulated {
    pub fn new(config: Simulate) -> Self {
        let state = State { rng: StdRng::seed_from_u64(config.seed), allowance: f64::MAX, at: Instant::now() };
        Self { config, state: Mutex::new(state) }
    }
}

#[async_trait]
impl StandIn for Simulated {
    async fn answer(
        &self,
        api: Api,
        _: &LaneId,
        conversation: &Conversation,
        asked: &Value,
    ) -> Result<Arriving, Fault> {
        let mut headers = vec![("x-ratelimit-limit-requests", self.config.rpm.to_string())];
        let (status, pieces, latency) = match self.admit().await {
            Ok(latency) if asked["stream"] == true => {
                headers.push(("content-type", "text/event-stream".into()));
                (200, events(api.wire().imitate(&said(conversation))), latency)
            }
            Ok(latency) => (200, vec![api.wire().imitate(&said(conversation)).to_string()], latency),
            Err((status, message)) => {
                headers.extend((status == 429).then(|| ("retry-after", "1".into())));
                (status, vec![json!({"error": {"message": message}}).to_string()], Duration::ZERO)
            }
        };
        let (began, count) = (Instant::now(), pieces.len() as u32);
        let body = stream::iter(pieces.into_iter().zip(1..)).then(move |(piece, number)| async move {
            sleep_until(began + latency * number / count).await;
            Ok(piece.into())
        });
        let headers = headers.iter().filter_map(|(name, value)| crate::http::header(name, value).ok()).collect();
        Ok(Arriving { status, headers, body: body.boxed() })
    }
}

/// A chunk for each word, and a last one with all the rest.
fn events(mut body: Value) -> Vec<String> {
    let mut message = body["choices"][0]["message"].take();
    let text = message["content"].take();
    body["choices"][0]["delta"] = message;
    let words = text.as_str().unwrap_or_default().split_inclusive(' ');
    let chunks = words.map(|word| json!({"choices": [{"delta": {"content": word}}]}));
    chunks.chain([body]).map(|chunk| format!("data: {chunk}\n\n")).collect()
}

impl Simulated {
    async fn admit(&self) -> Result<Duration, (u16, &'static str)> {
        let mut state = self.state.lock().await;
        let (now, per_second) = (Instant::now(), f64::from(self.config.rpm.get()) / 60.0);
        state.allowance = (state.allowance + (now - state.at).as_secs_f64() * per_second).min(per_second.max(1.0));
        state.at = now;
        if state.allowance < 1.0 {
            return Err((429, "simulated rate limit"));
        }
        state.allowance -= 1.0;
        if state.rng.random_bool(self.config.failure_rate) {
            return Err(if state.rng.random() { (529, "simulated overload") } else { (500, "simulated server error") });
        }
        Ok(self.config.latency.0.mul_f64(state.rng.random_range(0.5..1.5)))
    }
}

fn said(conversation: &Conversation) -> Said {
    let asked =
        conversation.messages.iter().rev().find_map(|it| if let Message::User(text) = it { Some(text) } else { None });
    let prompt = asked.map_or("", String::as_str);
    let called = conversation.messages.iter().rev().find_map(|message| match message {
        Message::Turn(turn) => turn.answer.calls.first().zip(turn.results.first()),
        _ => None,
    });
    let (mut words, mut calls) = (None, Vec::new());
    match (called, conversation.tools.first(), &conversation.output_schema) {
        (None, Some((name, tool)), _) => calls.push((name.clone(), example(tool.parameters.as_json(), "", prompt))),
        (_, _, Some(schema)) => words = Some(example(schema.as_json(), "", "[simulated]").to_string()),
        (Some((call, result)), ..) => {
            words = Some(format!("[simulated] I called {}: {}", call.name, clip(&result.value.text(), 200)))
        }
        (None, None, _) => words = Some(format!("[simulated] You said: {}", clip(prompt, 200))),
    }
    let output_tokens = json!([words, calls]).to_string().len() as u64 / 4;
    Said { text: words, calls, usage: Usage::new(conversation.size() / 4, output_tokens) }
}

/// A value for a schema. A field called `name` takes what follows `name:` on a line of the prompt.
pub fn example(schema: &Value, name: &str, prompt: &str) -> Value {
    let labelled = prompt
        .lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(label, _)| label.trim().eq_ignore_ascii_case(name));
    let given = labelled.map_or(prompt, |(_, value)| value.trim());
    if let Some(fixed) = schema.get("const").or(schema["enum"].get(0)) {
        return fixed.clone();
    }
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("string") => clip(given, 200).into(),
        Some("integer" | "number") => {
            given.parse::<serde_json::Number>().map_or(schema.get("minimum").cloned().unwrap_or(1.into()), Value::from)
        }
        Some("boolean") => true.into(),
        Some("array") => json!([example(&schema["items"], name, prompt)]),
        _ => {
            let properties = schema["properties"].as_object().into_iter().flatten();
            properties.map(|(name, schema)| (name.clone(), example(schema, name, prompt))).collect::<Map<_, _>>().into()
        }
    }
}
