//! The least that any program must do for the same work: what Rienda is measured against.

use std::sync::mpsc;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::routing::post;
use reqwest::Client;
use rusqlite::Connection;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::load::{client, send};
use crate::rig::SCRATCH;
use crate::world::{self, Server, World};

/// One SQLite table, whose writer commits whatever queued up during the last fsync.
#[derive(Clone)]
pub struct Log(mpsc::Sender<(Bytes, oneshot::Sender<()>)>);

impl Log {
    pub fn new() -> Result<Self> {
        let folder = tempfile::tempdir_in(SCRATCH)?;
        let mut db = Connection::open(folder.path().join("bare.db"))?;
        db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (record BLOB)")?;
        let (log, queue) = mpsc::channel();
        let log = Self(log);
        std::thread::spawn(move || {
            let _folder = folder;
            while let Ok(first) = queue.recv() {
                let (records, callers): (Vec<_>, Vec<_>) = std::iter::once(first).chain(queue.try_iter()).unzip();
                commit(&mut db, &records).expect("the bare log cannot be written");
                callers.into_iter().for_each(|caller| caller.send(()).unwrap_or_default());
            }
        });
        Ok(log)
    }

    pub async fn append(&self, record: impl Into<Bytes>) -> Result<()> {
        let (caller, committed) = oneshot::channel();
        self.0.send((record.into(), caller))?;
        Ok(committed.await?)
    }
}

fn commit(db: &mut Connection, records: &[Bytes]) -> rusqlite::Result<()> {
    let transaction = db.transaction()?;
    for record in records {
        transaction.prepare_cached("INSERT INTO log VALUES (?)")?.execute([&record[..]])?;
    }
    transaction.commit()
}

#[derive(Clone)]
pub struct Floor {
    log: Log,
    client: Client,
    model: reqwest::Url,
    tool: reqwest::Url,
}

impl Floor {
    pub fn new(world: &World) -> Result<Self> {
        let url = |path| format!("{}/{path}", world.url()).parse();
        let (model, tool) = (url("instant/chat/completions")?, url("tool")?);
        Ok(Self { log: Log::new()?, client: client().build()?, model, tool })
    }

    /// Three calls and five records, each durable before the next step.
    pub async fn job(&self, order: usize) -> Result<()> {
        self.log.append(world::input(order).to_string()).await?;
        let mut request = world::first_request(order);
        let message = self.ask(&request).await?;
        let call = &message["tool_calls"][0];
        let args = call["function"]["arguments"].as_str().context("the model called no tool")?.to_owned();
        self.log.append(args.clone()).await?;
        let result =
            send(self.client.post(self.tool.clone()).header("content-type", "application/json").body(args)).await?;
        self.log.append(result.clone()).await?;
        let result = json!({"role": "tool", "tool_call_id": call["id"], "content": str::from_utf8(&result)?});
        request["messages"].as_array_mut().context("the request has no messages")?.extend([message, result]);
        self.ask(&request).await.map(drop)
    }

    async fn ask(&self, request: &Value) -> Result<Value> {
        let answer = send(self.client.post(self.model.clone()).json(request)).await?;
        self.log.append(answer.clone()).await?;
        Ok(serde_json::from_slice::<Value>(&answer)?["choices"][0]["message"].take())
    }
}

fn failed(error: anyhow::Error) -> (StatusCode, String) {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}

/// Passes a body to the instant model, and its answer back.
pub fn proxy(world: &World) -> Result<Server> {
    let (client, model) = (client().build()?, format!("{}/instant/chat/completions", world.url()));
    let relay = async move |body: Bytes| {
        send(client.post(model).header("content-type", "application/json").body(body)).await.map_err(failed)
    };
    Server::start(Router::new().route("/{*path}", post(relay)))
}

/// Commits a body, and then answers.
pub fn webhook() -> Result<Server> {
    let log = Log::new()?;
    Server::start(
        Router::new().route("/{*path}", post(async move |body: Bytes| log.append(body).await.map_err(failed))),
    )
}
