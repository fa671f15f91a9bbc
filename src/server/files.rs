//! Uploading and reading files.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{
    CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::TryStreamExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rienda_actors::format::Feature;
use rienda_actors::time::Period;
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Path, Query};
use super::view::ErrorBody;
use super::{ApiError, Shared};
use crate::files::{FileError, LARGEST_FILE, StoredFile};
use crate::host::Caller;

/// Enough for the largest file at one megabit a second.
const UPLOAD_TIME: Duration = Duration::from_secs(600);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Naming {
    /// The default is `file`.
    name: Option<String>,
}

/// Upload a file
///
/// The body is the bytes, at most 64 MiB. The file is durable before this answers, and is kept for a day unless a job takes it up.
#[utoipa::path(post, path = "/v1/files", params(Naming),
    request_body(content = String, content_type = "application/octet-stream"),
    responses(
        (status = 201, description = "The value to put in a job's input.", body = StoredFile),
        (status = "default", description = "The request was refused.", body = ErrorBody),
    ))]
pub async fn upload(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Query(Naming { name }): Query<Naming>,
    headers: axum::http::HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<StoredFile>), ApiError> {
    if !host.engine.format().allows(Feature::Files) {
        return Err(ApiError::unavailable("files wait until every host is upgraded; `rienda status` names the others"));
    }
    if headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"multipart/form-data")) {
        return Err(ApiError::bad_request(
            "the body is a form; send the bytes alone, as `curl --data-binary @FILE` does",
        ));
    }
    if body.size_hint().lower() > LARGEST_FILE {
        return Err(FileError::TooLarge.into());
    }
    let (files, pieces) =
        (host.loaded().files.of(caller.client()), body.into_data_stream().map_err(|error| error.to_string()));
    let taking = tokio::time::timeout(UPLOAD_TIME, files.take(name.as_deref().unwrap_or_default(), pieces));
    let slow = |_| {
        let message = format!("the file took more than {} to arrive", Period(UPLOAD_TIME));
        ApiError::new(StatusCode::REQUEST_TIMEOUT, "bad_request", message)
    };
    Ok((StatusCode::CREATED, Json(taking.await.map_err(slow)??)))
}

/// Read a file
#[utoipa::path(get, path = "/v1/files/{id}", params(("id" = String, Path, description = "The value's `$file`.")),
    responses(
        (status = 200, description = "The bytes, under the file's own type.", body = String, content_type = "application/octet-stream"),
        (status = "default", description = "The request was refused.", body = ErrorBody),
    ))]
pub async fn download(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> Result<Response, ApiError> {
    let files = host.loaded().files.of(caller.confined_to());
    let gone = || ApiError::not_found("there is no such file; one goes with its last job, or after a day without one");
    let file = files.find(&id).await?.ok_or_else(gone)?;
    // A browser must not run what a user uploaded.
    let disposition = format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(&file.name, NON_ALPHANUMERIC));
    let headers = [
        (CONTENT_TYPE, file.media_type.replace("text/plain", "text/plain; charset=utf-8")),
        (CONTENT_LENGTH, file.size.to_string()),
        (CONTENT_DISPOSITION, disposition),
        (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        (CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'".into()),
    ];
    Ok((headers, Body::from_stream(files.read(&file))).into_response())
}

impl From<FileError> for ApiError {
    fn from(error: FileError) -> Self {
        match error {
            FileError::TooLarge => Self::too_large(LARGEST_FILE),
            FileError::Broken(_) => Self::bad_request(error),
            FileError::Store(_) | FileError::Disk(_) => Self::unavailable(error),
        }
    }
}
