//! An HTTPS server on loopback, with a certificate that no system trusts. The benchmark uses it too.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::loopback::Loopback;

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
    _port: Loopback,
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
        let (acceptor, connections) = (TlsAcceptor::from(Arc::new(config)), Arc::<Mutex<JoinSet<_>>>::default());
        let accepted = connections.clone();
        let port = Loopback::serve(|listener| async move {
            while let Ok((stream, _)) = listener.accept().await {
                accepted.lock().spawn(serve(stream, acceptor.clone(), router.clone()));
            }
        })?;
        Ok(Self { address: port.address, certificate: own.cert.pem(), connections, _port: port })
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
