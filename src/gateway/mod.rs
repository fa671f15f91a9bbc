//! `/gateway/PROVIDER`: the user's own requests, unchanged, through the same lanes as jobs.

mod call;
mod exchange;
mod refusal;
mod relay;
mod upload;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use rienda_actors::program::Recording;

use self::call::Call;
use self::refusal::Refusal;
use self::relay::{Answer, Relay};
use crate::host::Host;
use crate::models::Api;
use crate::programs::Session;
use crate::text::did_you_mean;

pub async fn handle(State(host): State<Arc<Host>>, request: Request) -> Response {
    let loaded = host.loaded();
    let (name, _) = call::split_path(request.uri().path());
    let api = loaded.config.file.providers.get(name).map_or(Api::Openai, |provider| provider.api);
    serve(&host, request).await.unwrap_or_else(|refusal| refusal.in_shape_of(api))
}

async fn serve(host: &Host, request: Request) -> Result<Response, Refusal> {
    let (loaded, (head, body)) = (host.loaded(), request.into_parts());
    let name = call::split_path(head.uri.path()).0.to_owned();
    let keys = call::keys(&head);
    let session = keys.iter().find_map(|key| loaded.sessions.by_key(key));
    match &session {
        Some(session) if session.providers.contains(&name) => {}
        Some(_) => {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                format!("`{name}` is not among this program's `providers`"),
            ));
        }
        None if keys.iter().any(|key| loaded.is_token(key)) => {}
        None => {
            return Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "the API key must be the `token` under [daemon] in Rienda's config",
            ));
        }
    }
    let provider = match loaded.providers.find(&name) {
        Some(Ok(provider)) if provider.api != Api::Simulated => provider,
        Some(Ok(_)) => {
            return Err(Refusal::new(StatusCode::NOT_FOUND, "a simulated provider has no HTTP API; name a real one"));
        }
        Some(Err(why)) => {
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("`{name}` is disabled: {why}")));
        }
        None => {
            let hint = did_you_mean(&name, loaded.config.file.providers.keys().map(String::as_str));
            return Err(Refusal::new(StatusCode::NOT_FOUND, format!("there is no such provider; {hint}")));
        }
    };
    let call = Call::new(&name, provider, &head, upload::read(body, provider.max_wait).await?)?;
    let relay = Relay { engine: &host.engine, provider, call: &call, program: session.as_deref() };
    match session.as_deref().filter(|_| head.method != axum::http::Method::GET) {
        Some(session) => journalled(&relay, session).await,
        None => relay.run().await.map(Answer::into_response),
    }
}

/// A program sees no answer that its journal does not have, and pays for none that it has.
async fn journalled(relay: &Relay<'_>, session: &Session) -> Result<Response, Refusal> {
    let (digest, model) = (relay.call.digest(), relay.call.lane.clone());
    let ended = |_| Refusal::new(StatusCode::GONE, "this start of the program has ended, or its journal is full");
    if let Some(recording) = session.link.replay(digest.clone(), model.clone()).await.map_err(ended)? {
        return Ok(play(&recording));
    }
    match relay.run().await? {
        // An error is not kept, since a later start may well fare better.
        Answer::Whole { response, usage: Some(usage) } => {
            let text = std::str::from_utf8(&response.body).ok();
            let recording = Recording {
                status: response.status,
                content_type: response.content_type().map(str::to_owned),
                body: text.map_or_else(|| hex::encode(&response.body), str::to_owned),
                is_binary: text.is_none(),
            };
            session.link.keep(digest, model, Arc::new(recording), usage).await.map_err(ended)?;
            Ok(Answer::Whole { response, usage: Some(usage) }.into_response())
        }
        other => Ok(other.into_response()),
    }
}

fn play(recording: &Recording) -> Response {
    let body = if recording.is_binary {
        hex::decode(&recording.body).unwrap_or_default()
    } else {
        recording.body.clone().into()
    };
    let status = StatusCode::from_u16(recording.status).unwrap_or_default();
    let content_type = recording.content_type.as_deref().unwrap_or("application/octet-stream");
    (status, [("content-type", content_type), ("x-rienda-replayed", "true")], Body::from(body)).into_response()
}
