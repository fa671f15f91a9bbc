//! One job's text and calls as they come, as server-sent events.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, HOST};
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use futures_util::{Stream, TryStreamExt, stream};
use rienda_actors::event::Event;
use rienda_actors::job::{self, Entry, JobId};
use rienda_actors::json::{Json, encode};
use rienda_actors::live::{News, Watcher};
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, sleep_until};

use super::extract::Path;
use super::view::ErrorBody;
use super::{ApiError, Shared};
use crate::host::Host;
use crate::intake::webhook::same;

/// Between looks at a job that another host may be running.
const SHARED_TICK: Duration = Duration::from_millis(500);
/// With a single host every change is announced, so a look is only a safeguard.
const TICK: Duration = Duration::from_secs(15);
/// The least time between two looks, for each byte of the job. Reading long journals must stay a small part of the
/// daemon's work, and a short one must not wait for a timer.
const REST_PER_BYTE: Duration = Duration::from_nanos(20);

/// Watch a job
///
/// `text` has `text` and `step`, and a late reader first gets the text so far. `restart` says that the text of its
/// `step` is void, since that attempt failed. `tool` has `tool` and `step`. The last is `end`, with the job, once that
/// has finished or is held.
#[utoipa::path(get, path = "/v1/jobs/{id}/stream", params(("id" = String, Path)), responses(
    (status = 200, description = "Named events, each with JSON.", content_type = "text/event-stream", body = String),
    (status = "default", description = "The request was refused.", body = ErrorBody),
))]
pub async fn watch(
    State(host): Shared,
    Path(id): Path<JobId>,
) -> Result<Sse<impl Stream<Item = std::io::Result<sse::Event>>>, ApiError> {
    open(host, id, false).await
}

/// The same for whoever has the job's `stream_url`, from any origin.
pub async fn watch_by_link(State(host): Shared, Path((id, seal)): Path<(JobId, String)>) -> impl IntoResponse {
    let opened = async {
        match same(seal_of(&host, &id).await?.as_bytes(), seal.as_bytes()) {
            true => open(host, id, true).await,
            false => Err(ApiError::not_found("there is no such stream")),
        }
    };
    ([(ACCESS_CONTROL_ALLOW_ORIGIN, "*")], opened.await)
}

/// Under `public_url`, or else under the name by which the submitter reached this daemon.
pub async fn link(host: &Host, id: &JobId, headers: &HeaderMap) -> Result<String, ApiError> {
    let reached = || Some(format!("http://{}", headers.get(HOST)?.to_str().ok()?));
    let base = host.loaded().config.file.daemon.public_url.as_ref().map(|url| url.0.to_string()).or_else(reached);
    Ok(format!("{}/v1/streams/{id}/{}", base.unwrap_or_default().trim_end_matches('/'), seal_of(host, id).await?))
}

async fn seal_of(host: &Host, id: &JobId) -> Result<String, ApiError> {
    Ok(host.loaded().seals.of(&format!("stream {id}")).await?)
}

async fn open(
    host: Arc<Host>,
    id: JobId,
    is_public: bool,
) -> Result<Sse<impl Stream<Item = std::io::Result<sse::Event>>>, ApiError> {
    host.desk.job(&id).await?;
    let (watcher, events, now) = (host.engine.watch(id.clone()), host.engine.events(), Instant::now());
    let reader =
        Reader { host, id, is_public, watcher, events, heard: 0, earliest_look: now, next_look: now, has_ended: false };
    // An error breaks the stream off before its `end`.
    let batches = stream::try_unfold(reader, async |mut reader| {
        let events = reader.next().await.map_err(|error| std::io::Error::other(error.1.message))?;
        std::io::Result::Ok((!events.is_empty()).then(|| (stream::iter(events.into_iter().map(Ok)), reader)))
    });
    Ok(Sse::new(batches.try_flatten()).keep_alive(KeepAlive::default()))
}

struct Reader {
    host: Arc<Host>,
    id: JobId,
    /// The reader may be a customer, who must not see the job's input, its failures or an operator's commands.
    is_public: bool,
    watcher: Watcher,
    events: Receiver<Arc<Event>>,
    /// How many of the journal's records have been passed on.
    heard: usize,
    earliest_look: Instant,
    next_look: Instant,
    has_ended: bool,
}

impl Reader {
    /// None after the end.
    async fn next(&mut self) -> Result<Vec<sse::Event>, ApiError> {
        while !self.has_ended {
            let mut events = if Instant::now() >= self.next_look { self.look().await? } else { Vec::new() };
            if !self.has_ended {
                events.extend(self.watcher.read().iter().map(event));
            }
            if !events.is_empty() {
                return Ok(events);
            }
            let may_hasten = self.next_look > self.earliest_look;
            tokio::select! {
                () = self.watcher.written() => {}
                () = sleep_until(self.next_look) => {}
                () = change(&mut self.events, &self.id), if may_hasten => self.next_look = self.earliest_look,
            }
        }
        Ok(Vec::new())
    }

    async fn look(&mut self) -> Result<Vec<sse::Event>, ApiError> {
        let engine = &self.host.engine;
        self.events = self.events.resubscribe();
        let stored = engine.store().load(&self.id).await?.ok_or_else(|| ApiError::not_found("the job is gone"))?;
        // A record that cannot be read sets its job aside, and `end` then says so.
        let entries = stored.journal.iter().skip(self.heard).filter_map(|it| serde_json::from_str::<Entry>(it).ok());
        let mut events: Vec<_> = entries.filter_map(|it| self.watcher.hear(&it.record)).map(|it| event(&it)).collect();
        self.heard = stored.journal.len();
        self.earliest_look = Instant::now() + REST_PER_BYTE.mul_f64(stored.bytes() as f64);
        self.next_look = self.earliest_look + if engine.hosts().is_empty() { TICK } else { SHARED_TICK };

        let state = stored.row.summary.state;
        if state.is_finished() || state == job::State::Held {
            let job = self.host.desk.viewer().await.job(stored.row, &stored.input);
            let public =
                || [("id", Json::of(&job.id)), ("state", Json::of(&job.state)), ("output", job.output.clone())];
            let end = if self.is_public { Json::object(public()).to_string() } else { encode(&job) };
            events.push(sse::Event::default().event("end").data(end));
            self.has_ended = true;
        }
        Ok(events)
    }
}

/// Also returns when events were missed.
async fn change(events: &mut Receiver<Arc<Event>>, id: &JobId) {
    while events.recv().await.is_ok_and(|event| event.job != *id) {}
}

fn event(news: &News) -> sse::Event {
    sse::Event::default().event(<&str>::from(news)).data(encode(news))
}
