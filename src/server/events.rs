//! What happens to jobs, as server-sent events.

use std::convert::Infallible;

use axum::Extension;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::{self, KeepAlive, Sse};
use futures_util::Stream;
use rienda_actors::event::Event;
use rienda_actors::job::Record;
use rienda_actors::json::encode;
use serde::Deserialize;
use serde_json::json;
use strum::VariantNames;
use tokio::sync::broadcast::error::RecvError;
use utoipa::IntoParams;

use super::extract::Query;
use super::view::ErrorBody;
use super::{ApiError, Shared, bearer};
use crate::host::Caller;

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
    headers: HeaderMap,
    Extension(caller): Extension<Caller>,
    Query(interest): Query<Interest>,
) -> Result<Sse<impl Stream<Item = Result<sse::Event, Infallible>>>, ApiError> {
    if let Some(kind) =
        interest.kind.iter().flat_map(|kinds| kinds.split(',')).find(|kind| !Record::VARIANTS.contains(kind))
    {
        let hint = crate::text::did_you_mean(kind, Record::VARIANTS.iter().copied());
        return Err(ApiError::bad_request(format!("there is no such kind of event; {hint}")));
    }
    let (events, token) = (host.engine.all_events(), bearer(&headers).map(str::to_owned));
    // The stream has no end of its own, so it must not outlast its token.
    let present_caller = move || match caller {
        Caller::Socket => Some(Caller::Socket),
        _ => host.loaded().callers.by_token(token.as_ref()?).cloned(),
    };
    let events = futures_util::stream::unfold((events, interest, present_caller), async |mut state| {
        let (events, interest, present_caller) = &mut state;
        let data = loop {
            match events.recv().await {
                Ok(event) if interest.covers(&event) && present_caller()?.sees(event.client.as_deref()) => {
                    break encode(&event);
                }
                Ok(_) => {}
                Err(RecvError::Lagged(missed)) => break json!({"kind": "missed", "events": missed}).to_string(),
                Err(RecvError::Closed) => return None,
            }
        };
        Some((Ok(sse::Event::default().data(data)), state))
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}
