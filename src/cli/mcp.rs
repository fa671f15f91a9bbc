//! `mcp`: carries MCP's messages between standard input and output and the daemon's `/mcp`.

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Response;
use rienda_actors::json::Json;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::Context;
use super::client::{self, Client};
use super::exit::{Exit, Result};
use super::hosting::{HostingClient, RESTART_TIME};
use crate::intake::LARGEST_INPUT;
use crate::server::mcp::rpc::{self, Code, JOB_HEADER};
use crate::text;

const PAUSE: Duration = Duration::from_millis(100);

pub async fn serve(context: &Context) -> Result {
    let mut daemon = HostingClient::new(context, true)?;
    let mut relay =
        Relay { lines: read_lines(), unsent: None, calls: JoinSet::new(), by_id: HashMap::new(), had_daemon: false };
    let outcome = daemon.once(async |client| relay.run(client).await).await;
    drop(relay);
    daemon.close(outcome).await
}

struct Relay {
    lines: mpsc::Receiver<Vec<u8>>,
    /// A message that reached no daemon, and is still to be sent.
    unsent: Option<Vec<u8>>,
    /// The calls that are waiting for their jobs.
    calls: JoinSet<()>,
    by_id: HashMap<String, AbortHandle>,
    had_daemon: bool,
}

impl Relay {
    /// Until its input ends, or there is no daemon.
    async fn run(&mut self, client: &Client) -> Result {
        loop {
            if self.unsent.is_none() {
                self.unsent = self.lines.recv().await;
            }
            let Some(line) = self.unsent.clone() else { return Ok(()) };
            self.pass_on(client, line).await?;
            self.unsent = None;
            while self.calls.try_join_next().is_some() {}
            self.by_id.retain(|_, call| !call.is_finished());
        }
    }

    async fn pass_on(&mut self, client: &Client, line: Vec<u8>) -> Result {
        let message = Json::read(&line).unwrap_or_default();
        let id = message.get("id");
        if line.len() > LARGEST_INPUT {
            return fail(
                &id.unwrap_or_default(),
                &format!("a message is at most {}", text::size(LARGEST_INPUT as u64)),
            );
        }
        if message.get("method").is_some_and(|method| method.text() == "notifications/cancelled") {
            let call = message.pointer("/params/requestId").and_then(|id| self.by_id.remove(id.as_str()));
            call.iter().for_each(AbortHandle::abort);
            return Ok(());
        }
        let response = match self.send(client, line).await {
            Err(lost @ Exit::Disconnected(_)) => return id.iter().try_for_each(|id| fail(id, &lost.to_string())),
            response => response?,
        };
        let id = id.unwrap_or_default();
        match response.headers().get(JOB_HEADER).map(|job| String::from_utf8_lossy(job.as_bytes()).into_owned()) {
            Some(job) => drop(self.by_id.insert(id.to_string(), self.calls.spawn(follow(id, job, response)))),
            None => answer(&id, response).await?,
        }
        Ok(())
    }

    /// Waits out a daemon's restart, or this command would host a daemon and take the service's place.
    async fn send(&mut self, client: &Client, line: Vec<u8>) -> Result<Response> {
        let until = Instant::now() + if self.had_daemon { RESTART_TIME } else { Duration::ZERO };
        loop {
            match client.post_to_mcp(line.clone()).await {
                Err(Exit::NoDaemon(_)) if Instant::now() < until => tokio::time::sleep(PAUSE).await,
                outcome => {
                    self.had_daemon = !matches!(outcome, Err(Exit::NoDaemon(_)));
                    return outcome;
                }
            }
        }
    }
}

async fn answer(id: &Json, response: Response) -> Result {
    match response.text().await.map_err(client::disconnected) {
        Ok(body) if body.is_empty() => Ok(()),
        Ok(body) if body.starts_with(r#"{"jsonrpc""#) => say(&body),
        Ok(body) => fail(id, &format!("the daemon refused it; is that an older Rienda? {body}")),
        Err(lost) => fail(id, &lost.to_string()),
    }
}

/// A failed write is ignored: once nobody reads stdout, stdin ends as well.
async fn follow(id: Json, job: String, response: Response) {
    let mut lines = client::lines(response);
    while let Some(line) = lines.next().await {
        let Ok(line) = line else {
            let why = format!("The daemon went away. Job {job} is stored: call rienda_wait with this id.");
            return drop(fail(&id, &why));
        };
        drop(line.strip_prefix("data: ").map(say));
    }
}

fn fail(id: &Json, why: &str) -> Result {
    say(&rpc::error(id, Code::Internal, why, None))
}

fn say(message: &str) -> Result {
    Ok(writeln!(io::stdout(), "{message}")?)
}

/// On a thread of its own, since a read cannot be cancelled and the runtime would wait for it. A line that is too
/// long is cut just past the limit.
fn read_lines() -> mpsc::Receiver<Vec<u8>> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || -> io::Result<()> {
        let (mut input, mut line) = (io::stdin().lock(), Vec::new());
        while input.by_ref().take(LARGEST_INPUT as u64 + 1).read_until(b'\n', &mut line)? > 0 {
            if !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
            }
            let line = std::mem::take(&mut line);
            if !line.trim_ascii().is_empty() && sender.blocking_send(line).is_err() {
                break;
            }
        }
        Ok(())
    });
    lines
}
