//! Reads requests within limits of size and time, and refuses them in our own shape of error.

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::ApiError;
use crate::intake::LARGEST_INPUT;

const BODY_TIME: Duration = Duration::from_secs(10);
/// What each request may hold without reserving memory, so that small ones get through whatever large ones do.
const SMALL_BODY: usize = 32 << 10;
/// The bytes beyond [`SMALL_BODY`] that all requests together may hold.
static ROOM: Semaphore = Semaphore::const_new(128 << 20);

/// A whole request body.
pub struct Bytes {
    pub bytes: Vec<u8>,
    _room: Vec<SemaphorePermit<'static>>,
}

impl<S: Sync> FromRequest<S> for Bytes {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let too_large = || ApiError::too_large(LARGEST_INPUT as u64);
        if axum::body::HttpBody::size_hint(request.body()).lower() > LARGEST_INPUT as u64 {
            return Err(too_large());
        }
        let reading = async {
            let (mut chunks, mut bytes, mut room) = (request.into_body().into_data_stream(), Vec::new(), Vec::new());
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|error| ApiError::bad_request(format!("the body broke off: {error}")))?;
                bytes.extend_from_slice(&chunk);
                if bytes.len() > LARGEST_INPUT {
                    return Err(too_large());
                }
                while bytes.len() > (room.len() + 1) * SMALL_BODY {
                    let busy = |_| ApiError::unavailable("too many large requests at once; try again");
                    room.push(ROOM.try_acquire_many(SMALL_BODY as u32).map_err(busy)?);
                }
            }
            Ok(Self { bytes, _room: room })
        };
        let slow =
            |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "bad_request", "the body took more than 10 s to arrive");
        tokio::time::timeout(BODY_TIME, reading).await.map_err(slow)?
    }
}

/// A JSON body, whatever content type it came under: `curl -d` sends the wrong one.
pub struct Body<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let body = Bytes::from_request(request, state).await?;
        let wrong =
            |why: &str| ApiError::bad_request(format!("the body is wrong: {}", rienda_actors::json::clip(why, 300)));
        if !body.bytes.trim_ascii_start().starts_with(b"{") {
            return Err(wrong("it must be a JSON object"));
        }
        rienda_actors::json::read(&body.bytes).map(Self).map_err(|error| wrong(&error.to_string()))
    }
}

pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| ApiError::bad_request(rejection.body_text()))
    }
}

pub struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| ApiError::bad_request(rejection.body_text()))
    }
}
