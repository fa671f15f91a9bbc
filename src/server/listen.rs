//! Accepts connections, with bounds that `axum::serve` does not have.

use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::task::JoinSet;
use tokio_io_timeout::TimeoutStream;

/// For each listener, so that a crowd on the port leaves the socket free.
const MOST_CONNECTIONS: usize = 4096;
/// Also how long an idle connection is kept.
const HEADER_TIME: Duration = Duration::from_secs(10);
const LARGEST_HEAD: usize = 64 << 10;

/// Never returns. Dropping it closes every connection. So does a client that takes nothing of an answer for
/// as long as its `patience`.
pub async fn serve(mut listener: impl Listener, router: Router, patience: Option<Duration>) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIME)
        .max_header_size(LARGEST_HEAD)
        .max_buf_size(LARGEST_HEAD);
    let (mut connections, most) = (JoinSet::new(), MOST_CONNECTIONS.min(crate::resources::room_for_clients()));
    loop {
        tokio::select! {
            (stream, _) = listener.accept(), if connections.len() < most => {
                let mut stream = TimeoutStream::new(stream);
                stream.set_write_timeout(patience);
                let service = TowerToHyperService::new(router.clone());
                connections.spawn(http.serve_connection(TokioIo::new(Box::pin(stream)), service));
            }
            Some(ended) = connections.join_next() => match ended {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::debug!(%error, "a connection ended early"),
                Err(error) => tracing::error!(%error, "a request crashed"),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
    use tokio::time::sleep;

    use super::*;
    use crate::http::UNREAD_TIME;

    struct OneClient(Option<DuplexStream>);

    impl Listener for OneClient {
        type Io = DuplexStream;
        type Addr = ();

        async fn accept(&mut self) -> (DuplexStream, ()) {
            match self.0.take() {
                Some(stream) => (stream, ()),
                None => std::future::pending().await,
            }
        }

        fn local_addr(&self) -> std::io::Result<()> {
            Ok(())
        }
    }

    /// Whether a client that rests for `pause` before each read gets all of a long answer.
    async fn is_served(pause: Duration) -> bool {
        let (mut client, stream) = tokio::io::duplex(1000);
        let router = Router::new().fallback(async || "x".repeat(5000) + "end");
        tokio::spawn(serve(OneClient(Some(stream)), router, Some(UNREAD_TIME)));
        client.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
        let mut answer = Vec::new();
        loop {
            sleep(pause).await;
            if client.read_buf(&mut answer).await.unwrap() == 0 {
                return answer.ends_with(b"end");
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_takes_nothing_for_30_s_is_closed_and_a_slow_one_is_not() {
        assert!(is_served(Duration::from_secs(29)).await);
        assert!(!is_served(Duration::from_secs(31)).await);
    }
}
