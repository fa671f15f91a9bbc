//! Serves the console's files. They hold no data, so anyone may read them.

use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};

use super::ApiError;
use crate::console;

/// For every page.
pub const GUARDS: [(HeaderName, &str); 3] =
    [(CONTENT_SECURITY_POLICY, console::POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (REFERRER_POLICY, "same-origin")];

/// The location is relative, since a proxy may have a prefix before the path.
pub async fn redirect() -> Redirect {
    Redirect::temporary("console/")
}

pub async fn file(uri: Uri, headers: HeaderMap) -> Result<Response, ApiError> {
    let path = uri.path().strip_prefix("/console/").filter(|path| !path.is_empty()).unwrap_or("index.html");
    let (media_type, bytes) = console::file(path).ok_or_else(|| ApiError::not_found("the console has no such file"))?;
    let tag = format!("\"{}\"", rienda_actors::json::hash(&bytes));
    // Only the end is compared, since a proxy that compresses turns the tag into a weak one (`W/`).
    let is_known = headers.get(IF_NONE_MATCH).is_some_and(|known| known.as_bytes().ends_with(tag.as_bytes()));
    let about = [(CONTENT_TYPE, media_type), (CACHE_CONTROL, "no-cache"), (ETAG, &tag)];
    let (status, body) =
        if is_known { (StatusCode::NOT_MODIFIED, Default::default()) } else { (StatusCode::OK, bytes) };
    Ok((status, GUARDS, about, body).into_response())
}
