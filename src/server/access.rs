//! Lets a request in, or refuses it, before its route sees it.

use std::sync::Arc;

use axum::RequestPartsExt;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use rienda_actors::job::{JobId, Sender, Via};
use rienda_actors::lane::LaneId;

use super::extract::Path;
use super::{ApiError, browser};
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
    /// The route needs no token, or checks a signature of its own.
    Anyone,
    /// The route checks a program's key, or an API key, in its own way.
    Key,
    /// Any token. The route finds the [`Caller`] and the [`Sender`] among the request's extensions, and keeps a client to its own.
    Client,
    /// The same, if the caller may see the job that the path names.
    Owner,
    /// The route shows every client's work.
    Overseer,
    Operator,
    /// The route hands out the socket's own rights.
    Socket,
}

/// What a request shows to be let in.
#[derive(Clone)]
pub enum Credential {
    Socket,
    Token(String),
    /// The secret in the console's cookie.
    Session(String),
    None,
}

impl Credential {
    async fn of(host: &Host, entrance: Entrance, head: &Parts) -> Result<Self, ApiError> {
        Ok(match (entrance, bearer(&head.headers)) {
            (Entrance::Socket, _) => Self::Socket,
            (_, Some(token)) => Self::Token(token.to_owned()),
            (_, None) => browser::session(host, head).await?.map_or(Self::None, Self::Session),
        })
    }

    /// Who holds this credential under the present config.
    pub async fn caller(&self, host: &Host) -> Result<Option<Caller>, ApiError> {
        Ok(match self {
            Self::Socket => Some(Caller::Socket),
            Self::Token(token) => host.loaded().callers.by_token(token).cloned(),
            Self::Session(secret) => host.session(secret).await?,
            Self::None => None,
        })
    }

    fn sender(&self, caller: &Caller) -> Sender {
        let via = match self {
            Self::Socket => Via::Cli,
            Self::Session(_) => Via::Console,
            Self::Token(_) | Self::None => Via::Api,
        };
        Sender { via, client: caller.client().map(str::to_owned), hold: None }
    }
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
    let (mut head, body) = request.into_parts();
    let credential = Credential::of(&host, entrance, &head).await?;
    let caller = credential.caller(&host).await?;
    match (&credential, &caller) {
        (Credential::Token(_), None) => host.brake.note_wrong().await,
        (Credential::Session(_), None) => return Err(ApiError::unauthorized("the session has ended; sign in again")),
        _ => {}
    }
    if access == Access::Socket && entrance != Entrance::Socket {
        return Err(ApiError::not_found("this route is only on the control socket"));
    }
    if access == Access::Operator && !caller.as_ref().is_some_and(Caller::is_operator) {
        return Err(ApiError::not_found(
            "this route is only on the control socket, or for a client with `operator = true`",
        ));
    }
    let caller = caller.ok_or_else(|| {
        ApiError::unauthorized(match host.loaded().callers.is_empty() {
            true => "this route is closed until `token` is set under [daemon]",
            false => "send the daemon's token, or a client's, as `Authorization: Bearer TOKEN`",
        })
    })?;
    match (access, caller.confined_to()) {
        (Access::Overseer, Some(_)) => return Err(ApiError::forbidden("this route tells of every client's work")),
        (Access::Owner, Some(client)) => host.desk.check_owner(&head.extract::<Path<JobId>>().await?.0, client).await?,
        _ => {}
    }
    head.extensions.insert(credential.sender(&caller));
    head.extensions.insert(credential);
    head.extensions.insert(caller);
    Ok(next.run(Request::from_parts(head, body)).await)
}

/// Makes an order in the caller's name, if the caller may run the task. A client is not told which other tasks exist.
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
