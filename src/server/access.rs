//! Lets a request in, or refuses it, before its route sees it.

use std::sync::Arc;

use axum::RequestPartsExt;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use rienda_actors::job::JobId;
use rienda_actors::lane::LaneId;

use super::ApiError;
use super::extract::Path;
use crate::host::{Caller, Host};
use crate::intake::Order;

#[derive(Clone, Copy, PartialEq)]
pub enum Entrance {
    Socket,
    Port,
    /// The port on loopback that programs are told of.
    Programs,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// It needs no token, or checks a signature of its own.
    Anyone,
    /// It asks for a program's key, or for an API key, in its own way.
    Key,
    /// Any token. The route finds the [`Caller`] among the request's extensions, and keeps a client to its own.
    Client,
    /// The same, if the caller may see the job that the path names.
    Owner,
    /// It tells of every client's work.
    Overseer,
    Operator,
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get("authorization")?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

pub async fn admit(
    State((host, entrance, access)): State<(Arc<Host>, Entrance, Access)>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let ((mut head, body), loaded) = (request.into_parts(), host.loaded());
    let caller = match entrance {
        Entrance::Socket => Some(Caller::Socket),
        _ => bearer(&head.headers).and_then(|token| loaded.callers.by_token(token)).cloned(),
    };
    if access == Access::Operator && !caller.as_ref().is_some_and(Caller::is_operator) {
        return Err(ApiError::not_found(
            "this route is only on the control socket, or for a client with `operator = true`",
        ));
    }
    let why = match loaded.callers.is_empty() {
        true => "this route is closed until `token` is set under [daemon]",
        false => "send the daemon's token, or a client's, as `Authorization: Bearer TOKEN`",
    };
    let caller = caller.ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", why))?;
    match (access, caller.confined_to()) {
        (Access::Overseer, Some(_)) => return Err(ApiError::forbidden("this route tells of every client's work")),
        (Access::Owner, Some(client)) => host.desk.check_owner(&head.extract::<Path<JobId>>().await?.0, client).await?,
        _ => {}
    }
    drop(loaded);
    head.extensions.insert(caller);
    Ok(next.run(Request::from_parts(head, body)).await)
}

/// An order as the caller's own, if it may make it. A client is not told which other tasks there are.
pub fn order(
    host: &Host,
    caller: &Caller,
    task: &str,
    priority: i32,
    model: Option<LaneId>,
) -> Result<Order, ApiError> {
    let settings = host.engine.settings();
    if !caller.may_run(task) {
        return Err(ApiError::forbidden("this task is not among the client's `tasks`"));
    }
    if model.as_ref().is_some_and(|model| !caller.may_use(model.provider())) {
        return Err(ApiError::forbidden("the provider of this `model` is not among the client's `providers`"));
    }
    Ok(Order::new(&settings, task, priority, model)?.of(&host.engine, caller.client())?)
}
