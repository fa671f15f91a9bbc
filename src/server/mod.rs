//! The daemon's HTTP: everything on the socket, and on `listen` what each token allows.

mod access;
mod batches;
mod browse;
mod browser;
mod console;
mod decide;
mod error;
mod events;
mod extract;
mod files;
mod filter;
mod follow;
mod hooks;
mod jobs;
mod listen;
mod live;
pub mod mcp;
mod observe;
mod operate;
mod programs;
mod routes;
mod session;
mod signals;
pub mod view;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use tokio::net::{TcpListener, UnixListener};

use self::access::{Entrance, bearer};
pub use self::error::ApiError;
use crate::host::Host;
use crate::http::UNREAD_TIME;

type Shared = State<Arc<Host>>;

fn router(host: Arc<Host>, entrance: Entrance) -> Router {
    routes::router(&host, entrance)
        .fallback(async || ApiError::not_found("there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "bad_request", "this route takes another method")
        })
        .with_state(host)
}

/// No limit on a slow reader: whoever can open the socket is the operator, who may be reading in a pager.
pub async fn serve_socket(socket: UnixListener, host: Arc<Host>) {
    listen::serve(socket, router(host, Entrance::Socket), None).await;
}

pub async fn serve_port(port: TcpListener, host: Arc<Host>) {
    listen::serve(without_delay(port), router(host, Entrance::Port), Some(UNREAD_TIME)).await;
}

/// For a daemon with no `listen`. Never returns.
pub async fn serve_spare_port(host: Arc<Host>) {
    loop {
        match host.spare_port.once_open().await {
            Ok(port) => return serve_port(port, host).await,
            Err(error) => tracing::error!(%error, "cannot serve the console; run `rienda console` again"),
        }
    }
}

pub async fn serve_programs(port: TcpListener, host: Arc<Host>) {
    listen::serve(without_delay(port), router(host, Entrance::Programs), Some(UNREAD_TIME)).await;
}

/// Streams are relayed in small pieces, which must not wait for each other.
fn without_delay(port: TcpListener) -> impl axum::serve::Listener {
    axum::serve::ListenerExt::tap_io(port, |stream| stream.set_nodelay(true).unwrap_or_default())
}
