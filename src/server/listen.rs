//! Accepts connections, with bounds that `axum::serve` does not have.

use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::task::JoinSet;

/// For each listener, so that a crowd on the port leaves the socket free.
const MOST_CONNECTIONS: usize = 4096;
/// Also how long an idle connection is kept.
const HEADER_TIME: Duration = Duration::from_secs(10);
const LARGEST_HEAD: usize = 64 << 10;

/// Never returns. Dropping it closes every connection.
pub async fn serve(mut listener: impl Listener, router: Router) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIME)
        .max_header_size(LARGEST_HEAD)
        .max_buf_size(LARGEST_HEAD);
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            (stream, _) = listener.accept(), if connections.len() < MOST_CONNECTIONS => {
                connections.spawn(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone())));
            }
            Some(ended) = connections.join_next() => match ended {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::debug!(%error, "a connection ended early"),
                Err(error) => tracing::error!(%error, "a request crashed"),
            },
        }
    }
}
