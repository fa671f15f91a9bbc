//! Everything that `top` asks of the daemon. Each loop outlives any number of daemons.

use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Method;
use rienda_actors::time::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::action::{Action, Request};
use super::app::{LISTED_JOBS, Message, Snapshot, Want};
use crate::cli::client::{self, Client};
use crate::cli::exit::{Exit, Result};
use crate::desk::view::Page;
use crate::server::view::Status;

const REFRESH: Duration = Duration::from_secs(1);
/// How long an answer is waited for, so that a daemon that hangs does not pass for one with no news.
const PATIENCE: Duration = Duration::from_secs(5);

async fn in_time<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| Exit::NoDaemon(format!("the daemon has not answered for {}s", PATIENCE.as_secs()));
    timeout(PATIENCE, request).await.map_err(silent)?
}

fn why(exit: &Exit) -> String {
    exit.to_string().trim_start_matches("error: ").to_owned()
}

pub async fn status(client: &Client) -> Result<Status> {
    in_time(client.get(&["status"], &())).await
}

pub async fn poll(client: Client, mut wanted: watch::Receiver<Want>, messages: mpsc::Sender<Message>) {
    loop {
        let want = wanted.borrow_and_update().clone();
        let message = match in_time(snapshot(&client, want)).await {
            Ok(snapshot) => Message::Snapshot(Box::new(snapshot)),
            Err(exit) => Message::Lost(why(&exit)),
        };
        if messages.send(message).await.is_err() || matches!(timeout(REFRESH, wanted.changed()).await, Ok(Err(_))) {
            return;
        }
    }
}

async fn snapshot(client: &Client, want: Want) -> Result<Snapshot> {
    let page: Page = client.get(&["jobs"], &json!({"state": want.tab, "limit": LISTED_JOBS})).await?;
    let opened = match &want.opened {
        Some(id) => Some(client.get(&["jobs", id.as_str()], &()).await.map_err(|exit| why(&exit))),
        None => None,
    };
    let status = client.get(&["status"], &()).await?;
    Ok(Snapshot { want, at: Timestamp::now(), status, jobs: page.jobs, opened })
}

pub async fn failures(client: Client, messages: mpsc::Sender<Message>) {
    loop {
        // Errors are ignored here, since `poll` reports a daemon that is away.
        if let Ok(mut lines) = client.lines(client.request(Method::GET, &["events"]).query(&[("kind", "failed")])).await
        {
            while let Some(Ok(line)) = lines.next().await {
                let Some(data) = line.strip_prefix("data: ") else { continue };
                let message = client::parse(data.as_bytes()).map(Message::Failed).unwrap_or_else(|_| {
                    let missed = client::parse::<Value>(data.as_bytes()).ok().and_then(|it| it["events"].as_u64());
                    Message::Missed(missed.unwrap_or(1))
                });
                if messages.send(message).await.is_err() {
                    return;
                }
            }
        }
        sleep(REFRESH).await;
    }
}

/// Sends the action once, and never retries it.
pub async fn act(client: Client, action: Action, messages: mpsc::Sender<Message>) {
    let outcome: Result<IgnoredAny> = match &action.request {
        Request::Job(id, command) => client.post(&["jobs", id.as_str(), "commands"], command).await,
        Request::Pause(provider) => client.post(&["providers", provider, "pause"], &()).await,
        Request::Resume(provider) => client.post(&["providers", provider, "resume"], &()).await,
    };
    // With the screen gone there is nobody to tell.
    drop(messages.send(Message::Acted(outcome.map(|_| action.done).map_err(|exit| why(&exit)))).await);
}
