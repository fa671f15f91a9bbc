//! The answer to a call: progress while its job runs, and then the job. To hang up ends only the wait.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use rienda_actors::event::Event;
use rienda_actors::job::{JobId, Record, State};
use rienda_actors::json::Json;
use rienda_actors::program;
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, timeout_at};

use super::rpc::{JOB_HEADER, Request};
use super::tools::{self, WAIT};
use crate::desk::view::Job;
use crate::host::Host;

/// Most clients give a call up after a minute.
pub const PATIENCE: Duration = Duration::from_secs(50);
/// Between two looks at the job, which another host may be running.
const TICK: Duration = Duration::from_secs(1);

pub struct Wait {
    pub job: JobId,
    pub patience: Duration,
    pub ends_when_held: bool,
    /// The caller asked for the cancel, so a job that ends as cancelled is not an error.
    pub is_cancelling: bool,
}

impl Wait {
    pub fn respond(self, host: Arc<Host>, request: Request) -> Response {
        let (header, events) = ([(JOB_HEADER, self.job.to_string())], host.engine.events());
        let waiter =
            Waiter { until: Instant::now() + self.patience, wait: self, host, request, events, doing: None, told: 0 };
        let messages = stream::unfold(Some(waiter), async |waiter| {
            let mut waiter = waiter?;
            let (message, is_last) = waiter.next().await;
            Some((Ok::<_, Infallible>(sse::Event::default().data(message)), (!is_last).then_some(waiter)))
        });
        (header, Sse::new(messages).keep_alive(KeepAlive::default())).into_response()
    }
}

struct Waiter {
    wait: Wait,
    until: Instant,
    host: Arc<Host>,
    request: Request,
    events: Receiver<Arc<Event>>,
    /// What the job last began.
    doing: Option<String>,
    /// How many times progress was told.
    told: u32,
}

impl Waiter {
    /// A message, and whether it is the last.
    async fn next(&mut self) -> (String, bool) {
        loop {
            if self.told > 0 {
                self.listen().await;
            }
            self.told += 1;
            let job = match self.host.desk.job(&self.wait.job).await {
                Ok(job) => job,
                Err(error) => {
                    let why =
                        format!("Job {} cannot be read just now ({error}). Call {WAIT} with this id.", self.wait.job);
                    return (self.request.result(&tools::failure(&why)), true);
                }
            };
            let is_held = job.state == State::Held && self.wait.ends_when_held;
            if job.state.is_finished() || is_held || Instant::now() >= self.until {
                return (self.request.result(&self.outcome(&job)), true);
            }
            let detail = job.reason.map(|reason| reason.to_string()).or(self.doing.clone());
            let detail = detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
            if let Some(progress) =
                self.request.progress(self.told, &format!("Job {} is {}{detail}", job.id, job.state))
            {
                return (progress, false);
            }
        }
    }

    fn outcome(&self, job: &Job) -> Json {
        let is_wanted = self.wait.is_cancelling && job.state == State::Cancelled;
        tools::outcome(job, matches!(job.state, State::Dead | State::Cancelled) && !is_wanted)
    }

    /// Returns when the job may have come to rest, and at the latest after a tick.
    async fn listen(&mut self) {
        let until = self.until.min(Instant::now() + TICK);
        while let Ok(heard) = timeout_at(until, self.events.recv()).await {
            let Ok(event) = heard else {
                self.events = self.events.resubscribe();
                continue;
            };
            match &event.entry.record {
                _ if event.job != self.wait.job => {}
                Record::Finished { .. } | Record::Held(_) => return,
                Record::Asked { model, .. } => self.doing = Some(format!("asking {model}")),
                Record::Planned { tool, .. } => self.doing = Some(format!("calling {}", program::shown(tool))),
                _ => {}
            }
        }
    }
}
