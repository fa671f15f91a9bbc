//! The daemon's HTTP: everything on the socket, and on `listen` only what other programs need.

mod batches;
mod error;
mod events;
mod extract;
mod files;
mod follow;
mod hooks;
mod jobs;
mod listen;
mod live;
mod observe;
mod operate;
mod programs;
pub mod view;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{any, get, post};
use axum::{Json, Router};
use tokio::net::{TcpListener, UnixListener};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::error::ApiError;
use crate::host::Host;
use crate::http::UNREAD_TIME;

type Shared = State<Arc<Host>>;

#[derive(OpenApi)]
#[openapi(info(title = "Rienda", description = "Submits and follows jobs."), security(("token" = [])))]
struct Document;

/// The routes for other programs, and the document that is made from them.
fn api() -> Router<Arc<Host>> {
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(jobs::submit, jobs::list))
        .routes(routes!(files::upload))
        .routes(routes!(files::download))
        .routes(routes!(jobs::read))
        .routes(routes!(jobs::wait))
        .routes(routes!(live::watch))
        .routes(routes!(jobs::cancel))
        .routes(routes!(events::stream))
        .split_for_parts();
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    router.route("/openapi.json", get(async move || Json(document))).route("/metrics", get(observe::metrics))
}

/// The routes that a program's key opens. The gateway takes the token too.
fn own_agents() -> Router<Arc<Host>> {
    Router::new()
        .route("/gateway/{*path}", any(crate::gateway::handle))
        .route("/v1/call", post(programs::call))
        .route("/v1/once", post(programs::once))
        .route("/v1/wait", post(programs::wait))
}

/// The routes that need no token, or ask for it in their own way.
fn open() -> Router<Arc<Host>> {
    own_agents()
        .route("/healthz", get(operate::health))
        .route("/hooks/{name}", post(hooks::receive).get(hooks::handshake))
}

/// The routes that only the socket has.
fn operator() -> Router<Arc<Host>> {
    Router::new()
        .route("/v1/status", get(operate::status))
        .route("/v1/report", get(observe::report))
        .route("/v1/reload", post(operate::reload))
        .route("/v1/providers/{name}/{action}", post(operate::provider))
        .route("/v1/jobs/{id}/commands", post(operate::command))
        .route("/v1/commands", post(operate::commands))
        .route("/v1/drain", post(operate::drain))
        .route("/v1/backup", get(operate::backup))
        .route("/v1/batches", post(batches::submit))
        .route("/v1/batches/close", post(batches::close))
        .route("/v1/definitions", post(batches::definitions))
        .route("/v1/follow", post(follow::stream))
}

fn finish(router: Router<Arc<Host>>, host: Arc<Host>) -> Router {
    router
        .fallback(async || ApiError::not_found("there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "bad_request", "this route takes another method")
        })
        .with_state(host)
}

/// Whoever can open the socket is the operator, who may be reading in a pager.
pub async fn serve_socket(socket: UnixListener, host: Arc<Host>) {
    listen::serve(socket, finish(api().merge(open()).merge(operator()), host), None).await;
}

pub async fn serve_port(port: TcpListener, host: Arc<Host>) {
    listen::serve(
        without_delay(port),
        finish(api().route_layer(from_fn_with_state(host.clone(), require_token)).merge(open()), host),
        Some(UNREAD_TIME),
    )
    .await;
}

pub async fn serve_programs(port: TcpListener, host: Arc<Host>) {
    listen::serve(without_delay(port), finish(own_agents(), host), Some(UNREAD_TIME)).await;
}

/// Streams are relayed in small pieces, which must not wait for each other.
fn without_delay(port: TcpListener) -> impl axum::serve::Listener {
    axum::serve::ListenerExt::tap_io(port, |stream| stream.set_nodelay(true).unwrap_or_default())
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get("authorization")?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

async fn require_token(State(host): Shared, request: Request, next: Next) -> Result<Response, ApiError> {
    let why = match host.loaded() {
        loaded if bearer(request.headers()).is_some_and(|given| loaded.is_token(given)) => None,
        loaded if loaded.token.is_none() => Some("this route is closed until `token` is set under [daemon]"),
        _ => Some("send the daemon's token as `Authorization: Bearer TOKEN`"),
    };
    match why {
        Some(why) => Err(ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", why)),
        None => Ok(next.run(request).await),
    }
}
