//! `/hooks/NAME`: verify, commit, answer. No model is called inside the request.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::extract::{Bytes, Path, Query};
use super::{ApiError, Shared};
use crate::host::Loaded;
use crate::intake::Order;
use crate::intake::webhook::{Delivery, Hook, Opened};

fn hook<'a>(loaded: &'a Loaded, name: &str) -> Result<&'a Hook, ApiError> {
    let hook = loaded.hooks.get(name).ok_or_else(|| ApiError::not_found("there is no such webhook"))?;
    // A 5xx, so that the platform keeps the event and tries again.
    hook.as_ref().ok_or_else(|| ApiError::unavailable("this webhook is disabled; `rienda check` says why"))
}

/// A challenge is the sender's text, and must not be taken for a page.
fn echo(challenge: String) -> Response {
    ([("x-content-type-options", "nosniff")], challenge).into_response()
}

pub async fn handshake(
    State(host): Shared,
    Path(name): Path<String>,
    Query(query): Query<BTreeMap<String, String>>,
) -> Result<Response, ApiError> {
    let refused = || {
        ApiError::new(
            StatusCode::FORBIDDEN,
            "unauthorized",
            "the handshake does not match the webhook's `verify_token`",
        )
    };
    hook(&host.loaded(), &name)?.handshake(&query).map(echo).ok_or_else(refused)
}

pub async fn receive(
    State(host): Shared,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, ApiError> {
    let (engine, loaded) = (&host.engine, host.loaded());
    let (hook, delivery) =
        (hook(&loaded, &name)?, Delivery { headers: &headers, body: &body.bytes, now: engine.now() });
    if let Err(why) = hook.verify(&delivery) {
        tracing::warn!(webhook = name, %why, "delivery refused");
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", why));
    }
    let jobs = match hook.open(&delivery, || engine.new_id()).map_err(ApiError::bad_request)? {
        Opened::Challenge(challenge) => return Ok(echo(challenge)),
        Opened::Messages(messages) => {
            let task = loaded.config.file.webhooks.get(&name).and_then(|hook| hook.run.as_deref());
            let order = task.map(|task| Order::unchecked(&loaded.setup.settings, task, hook.priority())).transpose()?;
            hook.accept(engine, order, messages).await?
        }
    };
    Ok(if hook.needs_empty_answer(&delivery) {
        ().into_response()
    } else {
        Json(json!({"jobs": jobs})).into_response()
    })
}
