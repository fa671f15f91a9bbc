//! Sending signals, and reading and resetting threads.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};

use super::extract::{Body, Query};
use super::view::ErrorBody;
use super::{ApiError, Shared};
use crate::desk::view::{Remembered, Signal, Signalled, ThreadName};
use crate::host::{Caller, Host};

/// A client acts for itself. Whoever sees every job may name any client.
fn acting_for(host: &Host, caller: &Caller, named: Option<String>) -> Result<Option<String>, ApiError> {
    match named {
        Some(client) if !caller.sees(Some(&client)) => Err(ApiError::forbidden("a client cannot act for another")),
        Some(client) if !host.loaded().config.file.clients.contains_key(&client) => {
            Err(ApiError::bad_request("there is no such `client` in the config"))
        }
        named => Ok(named.or(caller.client().map(str::to_owned))),
    }
}

/// Send a signal
///
/// It goes to the job that has waited longest for this name, or is kept for the next. It is durable before this answers.
#[utoipa::path(post, path = "/v1/signals", request_body = Signal, responses(
    (status = 201, description = "It is stored.", body = Signalled),
    (status = 200, description = "Its key was known.", body = Signalled),
    (status = "default", description = "The request was refused, and nothing was stored.", body = ErrorBody),
))]
pub async fn send(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Body(mut signal): Body<Signal>,
) -> Result<(StatusCode, Json<Signalled>), ApiError> {
    signal.client = acting_for(&host, &caller, signal.client)?;
    let signalled = host.desk.signal(&signal).await?;
    Ok((if signalled.is_repeat { StatusCode::OK } else { StatusCode::CREATED }, Json(signalled)))
}

/// Read a thread's history
#[utoipa::path(get, path = "/v1/thread", params(ThreadName), responses(
    (status = 200, description = "Its last finished jobs since it was reset, oldest first.", body = Vec<Remembered>),
    (status = "default", description = "The request was refused.", body = ErrorBody),
))]
pub async fn thread(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Query(mut thread): Query<ThreadName>,
) -> Result<Json<Vec<Remembered>>, ApiError> {
    thread.client = acting_for(&host, &caller, thread.client)?;
    Ok(Json(host.desk.thread(&thread).await?))
}

/// Start a thread's history anew
///
/// Its jobs stay stored.
#[utoipa::path(post, path = "/v1/thread/reset", request_body = ThreadName, responses(
    (status = 200, description = "The thread.", body = ThreadName),
    (status = "default", description = "The request was refused.", body = ErrorBody),
))]
pub async fn reset(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Body(mut thread): Body<ThreadName>,
) -> Result<Json<ThreadName>, ApiError> {
    thread.client = acting_for(&host, &caller, thread.client)?;
    host.desk.reset_thread(&thread).await?;
    Ok(Json(thread))
}
