//! A model's answer as a stream on one of the real wires, which may break or outlive its daemon.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use rand::RngExt;
use rand::seq::IteratorRandom;
use rienda_actors::conversation::{Conversation, Message, Usage};
use rienda_actors::fault::{Class, Fault};
use rienda_actors::lane::LaneId;
use rienda_actors::live::Draft;
use rienda_actors::vendor::LineResponse;
use rienda_actors::world::{Models, Reply};
use serde_json::{Value, json};

use super::outside::Port;
use crate::config::file;
use crate::models::{Api, Arriving, Providers, Said, StandIn, events_of};

/// Among the arguments of a stream that is going to break, so that a call from one is known.
pub const VOID: &str = "void";

struct Answering {
    port: Port,
    usage: Usage,
}

impl Port {
    pub async fn stream(&self, model: &LaneId, conversation: Conversation, usage: Usage, draft: Draft) -> Reply {
        let api = Api::real().choose(&mut self.outside.state().rng).unwrap();
        provider(model, api, Arc::new(Answering { port: self.clone(), usage })).ask(model, conversation, draft).await
    }
}

fn provider(model: &LaneId, api: Api, stand_in: Arc<dyn StandIn>) -> Providers {
    let mut config: file::Provider = serde_json::from_value(json!({"api": "openai", "silence": "3s"})).unwrap();
    config.api = api;
    Providers::standing_in(&[(model.provider().to_owned(), config)].into(), &stand_in)
}

/// The response that a line of a batch has.
pub fn whole(status: u16, conversation: &Conversation, usage: Usage) -> LineResponse {
    let wire = Api::Openai.wire();
    let body = if status == 200 {
        wire.imitate(&said(conversation, usage, false))
    } else {
        wire.error(status, None, "planted")
    };
    LineResponse { status, body: body.to_string() }
}

pub async fn read(model: &LaneId, conversation: Conversation, response: LineResponse) -> Reply {
    provider(model, Api::Openai, Arc::new(response)).ask(model, conversation, Draft::default()).await
}

#[async_trait]
impl StandIn for LineResponse {
    async fn answer(&self, _: Api, _: &LaneId, _: &Conversation, _: &Value) -> Result<Arriving, Fault> {
        let body = stream::iter([Ok(self.body.clone().into())]).boxed();
        Ok(Arriving { status: self.status, headers: Default::default(), body })
    }
}

#[async_trait]
impl StandIn for Answering {
    async fn answer(&self, api: Api, _: &LaneId, conversation: &Conversation, _: &Value) -> Result<Arriving, Fault> {
        let mut state = self.port.outside.state();
        let breaks = state.happens(0.1);
        let events = events_of(api, &api.wire().imitate(&said(conversation, self.usage, breaks)), 16);
        let (mut bytes, mut ending) = (events.concat().into_bytes(), stream::empty().boxed());
        if breaks {
            let reasons = [r#"reason":""#, r#"Reason":""#, "response.completed"];
            let ends = |event: &&String| reasons.iter().any(|reason| event.contains(reason));
            let content = events.iter().take_while(|event| !ends(event)).map(String::len).sum();
            // Half of them have every call whole.
            bytes.truncate(if state.rng.random() { content } else { state.rng.random_range(0..=content) });
            ending = match state.rng.random_range(0..4) {
                0 => stream::iter([Err(Fault::new(Class::Network, "planted"))]).boxed(),
                1 => stream::iter([Ok(format!("\n\ndata: {}\n\n", api.wire().error(503, None, "planted")).into())])
                    .boxed(),
                2 => stream::pending().boxed(),
                _ => ending,
            };
        }
        let rest = bytes.split_off(state.rng.random_range(0..=bytes.len()));
        let (port, kills, pause) = (self.port.clone(), state.happens(0.01), state.rng.random_range(0..=1500));
        let rest = stream::once(async move {
            if kills && port.is_alive() {
                port.crash();
            }
            tokio::time::sleep(Duration::from_millis(pause)).await;
            Ok(rest.into())
        });
        let headers = [crate::http::header("content-type", "text/event-stream").unwrap()].into_iter().collect();
        Ok(Arriving { status: 200, headers, body: stream::iter([Ok(bytes.into())]).chain(rest).chain(ending).boxed() })
    }
}

fn said(conversation: &Conversation, usage: Usage, is_void: bool) -> Said {
    let turn = conversation.messages.iter().filter(|message| matches!(message, Message::Turn(_))).count();
    let turns = [&["mail", "upsert", "await_leaf", "share"][..], &["mail", "detach_leaf"]];
    let is_offered = |name: &&&str| conversation.tools.iter().any(|(offered, _)| offered == **name);
    let call = |name: &&str| {
        let mut args = if ["mail", "upsert"].contains(name) { json!({"turn": turn}) } else { json!({"seat": turn}) };
        if is_void {
            args[VOID] = true.into();
        }
        ((*name).to_owned(), args)
    };
    let calls = turns.get(turn).copied().unwrap_or_default().iter().filter(is_offered).map(call).collect();
    Said { text: Some(if is_void { VOID } else { "said" }.into()), calls, usage }
}
