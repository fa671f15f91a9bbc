//! The models and the tool, on loopback.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use axum::extract::{DefaultBodyLimit, Path};
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::loopback::Loopback;
use crate::rig::{SETTLE, until};
use crate::talker::{stalls, talks};
use crate::tls::TlsServer;

pub const LONG_JOB_TURNS: usize = 100;

/// A server of plain HTTP.
pub struct Server {
    pub url: String,
    _port: Loopback,
}

impl Server {
    pub fn start(router: Router) -> Result<Self> {
        let port = Loopback::serve(|listener| {
            let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap_or_default());
            axum::serve(listener, router.with_state(())).into_future()
        })?;
        Ok(Self { url: format!("http://{}", port.address), _port: port })
    }
}

pub struct World {
    server: Server,
    secure: TlsServer,
    unanswered: Arc<AtomicUsize>,
}

impl World {
    pub fn start() -> Result<Self> {
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
        let unanswered = Arc::new(AtomicUsize::new(0));
        let counter = unanswered.clone();
        let never_answer = async move |_: Json<Chat>| {
            counter.fetch_add(1, Ordering::Relaxed);
            pending::<()>().await
        };
        let think = never_answer.clone();
        let read_and_think = async move |Json(chat): Json<Chat>| {
            let reply = answer(&chat, 2);
            if chat.messages.iter().any(|message| message.role == "tool") {
                think(Json(chat)).await;
            }
            reply
        };
        let counter = unanswered.clone();
        let stall = async move |_: Json<Chat>| {
            counter.fetch_add(1, Ordering::Relaxed);
            stalls()
        };
        let talk = async |Path((turns, tokens, pause)): Path<(usize, _, _)>, Json(chat): Json<Chat>| {
            let tool = (chat.turn() < turns).then(|| chat.tools[0]["function"]["name"].clone());
            talks(tokens, Duration::from_millis(pause), tool)
        };
        let router = Router::new()
            .route("/stalls/chat/completions", post(stall))
            .route("/talks/{turns}/{tokens}/{pause}/chat/completions", post(talk))
            .route("/instant/chat/completions", post(async |Json(chat)| answer(&chat, 2)))
            .route("/long/chat/completions", post(async |Json(chat)| answer(&chat, LONG_JOB_TURNS)))
            .route("/silent/chat/completions", post(never_answer))
            .route("/reader/chat/completions", post(read_and_think))
            .route("/chatty/chat/completions", post(async |_: Json<Chat>| says(&prose(400))))
            .route("/rows/{bytes}", post(async |Path(bytes), _: String| Json(rows(bytes))))
            .route("/tool", post(async |Json(args): Json<Value>| Json(json!({"receipt": args["order"]}))))
            .layer(DefaultBodyLimit::disable());
        let secure = TlsServer::start(router.clone(), &["h2", "http/1.1"])?;
        Ok(Self { server: Server::start(router)?, secure, unanswered })
    }

    pub fn tls_url(&self) -> String {
        format!("https://{}", self.secure.address)
    }

    pub fn certificate(&self) -> &str {
        &self.secure.certificate
    }

    /// And a little longer, for memory to settle.
    pub async fn until_unanswered(&self, requests: usize) -> Result<()> {
        until("every request to reach the model", async || Ok(self.unanswered() >= requests)).await?;
        tokio::time::sleep(SETTLE).await;
        Ok(())
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// How many requests no model will answer.
    pub fn unanswered(&self) -> usize {
        self.unanswered.load(Ordering::Relaxed)
    }
}

#[derive(Deserialize)]
struct Chat {
    messages: Vec<Message>,
    #[serde(default)]
    tools: Value,
}

impl Chat {
    fn turn(&self) -> usize {
        1 + self.messages.iter().filter(|message| message.role == "assistant").count()
    }
}

#[derive(Deserialize)]
struct Message {
    role: String,
}

/// Text that only this turn's answer holds.
pub fn mark(turn: usize) -> String {
    format!("This is turn {turn}.")
}

/// Calls the tool in every turn but the last.
fn answer(chat: &Chat, turns: usize) -> Json<Value> {
    let turn = chat.turn();
    let mut choice = json!({"message": {"role": "assistant", "content": mark(turn)}, "finish_reason": "stop"});
    if turn < turns {
        let function = json!({"name": chat.tools[0]["function"]["name"], "arguments": r#"{"order": "A-7"}"#});
        choice["message"]["tool_calls"] = json!([{"id": format!("c{turn}"), "type": "function", "function": function}]);
        choice["finish_reason"] = "tool_calls".into();
    }
    Json(json!({"choices": [choice], "usage": {"prompt_tokens": 60, "completion_tokens": 20}}))
}

fn says(text: &str) -> Json<Value> {
    let choice = json!({"message": {"role": "assistant", "content": text}, "finish_reason": "stop"});
    Json(json!({"choices": [choice], "usage": {"prompt_tokens": 60, "completion_tokens": 20}}))
}

pub fn prose(bytes: usize) -> String {
    "The parcel left on Monday. ".chars().cycle().take(bytes).collect()
}

/// A list of small objects, of about this many bytes as JSON.
fn rows(bytes: usize) -> Value {
    let row = |id: usize| json!({"id": 100_000 + id, "city": "Lima", "paid": true, "total": 12.5});
    (0..bytes / (row(0).to_string().len() + 1)).map(row).collect()
}

/// The first request of a job, as any client would write it.
pub fn first_request(order: usize) -> Value {
    let parameters = json!({"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]});
    let function = json!({"name": "charge", "description": "Charge an order.", "parameters": parameters});
    json!({
        "model": "m",
        "messages": [
            {"role": "system", "content": "You settle orders."},
            {"role": "user", "content": input(order).to_string()},
        ],
        "tools": [{"type": "function", "function": function}],
    })
}

pub fn input(order: usize) -> Value {
    json!({"order": format!("A-{order}")})
}
