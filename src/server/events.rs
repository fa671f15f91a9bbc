//! What happens to jobs, as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::response::sse::{self, KeepAlive, Sse};
use futures_util::{Stream, StreamExt, stream};
use rienda_actors::event::Event;
use rienda_actors::job::Record;
use rienda_actors::json::encode;
use serde::Deserialize;
use serde_json::json;
use strum::VariantNames;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::Instant;
use utoipa::IntoParams;

use super::access::Credential;
use super::extract::Query;
use super::view::ErrorBody;
use super::{ApiError, Shared};
use crate::host::{Caller, Host};

/// The time between two checks of the session, since each asks the store.
const SESSION_CHECKS: Duration = Duration::from_secs(1);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Interest {
    job: Option<String>,
    task: Option<String>,
    /// Kinds of record with commas between them, such as `held,finished`.
    kind: Option<String>,
}

impl Interest {
    fn covers(&self, event: &Event) -> bool {
        self.job.as_ref().is_none_or(|job| job == event.job.as_str())
            && self.task.as_ref().is_none_or(|task| *task == event.task)
            && self
                .kind
                .as_ref()
                .is_none_or(|kinds| kinds.split(',').any(|kind| kind == <&str>::from(&event.entry.record)))
    }
}

/// Follow events
///
/// Each is a record of a job's journal as JSON, with `job`, `task`, `at` and `kind`. A reader that
/// falls behind gets `{"kind": "missed", "events": N}`, and slows nothing down.
#[utoipa::path(get, path = "/v1/events", params(Interest), responses(
    (status = 200, description = "A stream that does not end.", content_type = "text/event-stream", body = String),
    (status = "default", description = "The request was refused.", body = ErrorBody),
))]
pub async fn stream(
    State(host): Shared,
    Extension(credential): Extension<Credential>,
    Extension(caller): Extension<Caller>,
    Query(interest): Query<Interest>,
) -> Result<Sse<impl Stream<Item = Result<sse::Event, Infallible>>>, ApiError> {
    if let Some(kind) =
        interest.kind.iter().flat_map(|kinds| kinds.split(',')).find(|kind| !Record::VARIANTS.contains(kind))
    {
        let hint = crate::text::did_you_mean(kind, Record::VARIANTS.iter().copied());
        return Err(ApiError::bad_request(format!("there is no such kind of event; {hint}")));
    }
    let listener =
        Listener { events: host.engine.all_events(), host, interest, credential, caller, checked_at: Instant::now() };
    let events = stream::unfold(listener, async |mut listener| {
        Some((sse::Event::default().data(listener.next().await?), listener))
    });
    // Behind some proxies, a stream is not open until its first bytes.
    let opening = stream::iter([sse::Event::default().comment("")]);
    Ok(Sse::new(opening.chain(events).map(Ok)).keep_alive(KeepAlive::default()))
}

struct Listener {
    host: Arc<Host>,
    events: Receiver<Arc<Event>>,
    interest: Interest,
    credential: Credential,
    caller: Caller,
    checked_at: Instant,
}

impl Listener {
    /// The stream has no end of its own, so it must not outlast its token or its session.
    async fn next(&mut self) -> Option<String> {
        loop {
            match self.events.recv().await {
                Ok(event) if self.interest.covers(&event) => {
                    if !matches!(self.credential, Credential::Session(_)) || self.checked_at.elapsed() > SESSION_CHECKS
                    {
                        (self.caller, self.checked_at) =
                            (self.credential.caller(&self.host).await.ok()??, Instant::now());
                    }
                    if self.caller.sees(event.client.as_deref()) {
                        return Some(encode(&event));
                    }
                }
                Ok(_) => {}
                Err(RecvError::Lagged(missed)) => return Some(json!({"kind": "missed", "events": missed}).to_string()),
                Err(RecvError::Closed) => return None,
            }
        }
    }
}
