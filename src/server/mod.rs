//! The daemon's HTTP: everything on the socket, and on `listen` only what other programs need.

mod batches;
mod error;
mod events;
mod extract;
mod follow;
mod hooks;
mod jobs;
mod listen;
mod observe;
mod operate;
pub mod view;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use secrecy::ExposeSecret;
use tokio::net::{TcpListener, UnixListener};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::error::ApiError;
use crate::daemon::Host;

type Shared = State<Arc<Host>>;

#[derive(OpenApi)]
#[openapi(info(title = "Rienda", description = "Submits and follows jobs."), security(("token" = [])))]
struct Document;

/// The routes for other programs, and the document that is made from them.
fn api() -> Router<Arc<Host>> {
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(jobs::submit, jobs::list))
        .routes(routes!(jobs::read))
        .routes(routes!(jobs::wait))
        .routes(routes!(jobs::cancel))
        .routes(routes!(events::stream))
        .split_for_parts();
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    router.route("/openapi.json", get(async move || Json(document))).route("/metrics", get(observe::metrics))
}

/// The routes that need no token.
fn open() -> Router<Arc<Host>> {
    Router::new()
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
        .route("/v1/dead", post(operate::dead))
        .route("/v1/batches", post(batches::submit))
        .route("/v1/batches/close", post(batches::close))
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

/// Whoever can open the socket is the operator.
pub async fn serve_socket(socket: UnixListener, host: Arc<Host>) {
    listen::serve(socket, finish(api().merge(open()).merge(operator()), host)).await;
}

pub async fn serve_port(port: TcpListener, host: Arc<Host>) {
    let port = axum::serve::ListenerExt::tap_io(port, |stream| stream.set_nodelay(true).unwrap_or_default());
    listen::serve(port, finish(api().route_layer(from_fn_with_state(host.clone(), require_token)).merge(open()), host))
        .await;
}

async fn require_token(State(host): Shared, request: Request, next: Next) -> Result<Response, ApiError> {
    let refuse = |why| Err(ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", why));
    let authorization = request.headers().get("authorization").and_then(|value| value.to_str().ok());
    let given = authorization
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    match (&host.loaded().token, given) {
        (None, _) => return refuse("this route is closed until `token` is set under [daemon]"),
        (Some(token), Some((_, given)))
            if crate::intake::webhook::same(given.as_bytes(), token.expose_secret().as_bytes()) => {}
        _ => return refuse("send the daemon's token as `Authorization: Bearer TOKEN`"),
    }
    Ok(next.run(request).await)
}
