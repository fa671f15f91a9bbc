//! An HTTPS server on loopback, with a certificate that no system trusts. The benchmark uses it too.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::{TcpSocket, TcpStream};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

/// Beside `127.0.0.1`. It resolves nowhere, so only a proxy can reach it.
pub const NAME: &str = "model.invalid";
/// On one connection of HTTP/2, as many vendors have it.
const MOST_STREAMS: u32 = 100;

pub struct TlsServer {
    pub address: SocketAddr,
    /// As PEM. It is its own authority.
    pub certificate: String,
    /// One task for each connection so far.
    #[allow(dead_code, reason = "the benchmark neither counts nor breaks them")]
    pub connections: Arc<Mutex<JoinSet<Result<()>>>>,
    runtime: Option<Runtime>,
}

impl TlsServer {
    /// `protocols` are ALPN's names, the best first.
    pub fn start(router: Router, protocols: &[&str]) -> Result<Self> {
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".into(), NAME.into()])?;
        let mut config =
            rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(vec![own.cert.der().clone()], own.signing_key.into())?;
        config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
        let (acceptor, runtime, socket) = (TlsAcceptor::from(Arc::new(config)), Runtime::new()?, TcpSocket::new_v4()?);
        let _entered = runtime.enter();
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let (listener, connections) = (socket.listen(8192)?, Arc::<Mutex<JoinSet<_>>>::default());
        let (address, accepted) = (listener.local_addr()?, connections.clone());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                accepted.lock().spawn(serve(stream, acceptor.clone(), router.clone()));
            }
        });
        Ok(Self { address, certificate: own.cert.pem(), connections, runtime: Some(runtime) })
    }
}

async fn serve(stream: TcpStream, acceptor: TlsAcceptor, router: Router) -> Result<()> {
    stream.set_nodelay(true)?;
    let (stream, service) = (acceptor.accept(stream).await?, TowerToHyperService::new(router));
    if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
        let mut server = http2::Builder::new(TokioExecutor::new());
        return Ok(server.max_concurrent_streams(MOST_STREAMS).serve_connection(TokioIo::new(stream), service).await?);
    }
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}

impl Drop for TlsServer {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
