//! Outgoing HTTP, with the defaults that would break our promises turned off.

mod shared;

use std::collections::HashMap;
use std::error::Error;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, ClientBuilder, Url};
use rienda_actors::fault::{Class, Fault};
use rienda_actors::time::Period;
use rustls::ClientConfig;
use rustls_platform_verifier::BuilderVerifierExt;
use secrecy::ExposeSecret;

pub use self::shared::{Connections, Seat};
use crate::config::file::Named;
pub use crate::config::file::parse_url;
use crate::config::secret::{SecretText, Secrets};
use crate::resources;

/// A server that closes an idle connection just as a request goes out leaves that request in doubt.
/// Servers keep them for two seconds or more.
const IDLE: Duration = Duration::from_secs(1);

/// How long a client of the daemon's may leave an answer unread.
pub const UNREAD_TIME: Duration = Duration::from_secs(30);

/// A client that sends each request exactly once, and only to the URL that it was given.
fn plain_builder() -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("rienda/", env!("CARGO_PKG_VERSION")))
        // With `never` alone, a copy of each request would still be kept for a retry.
        .retry(reqwest::retry::never().max_retries_per_request(0))
        // A redirect would turn a POST into a GET, or carry a key to another host.
        .redirect(reqwest::redirect::Policy::none())
}

/// Each request has a connection to itself, so one that breaks leaves no other call in doubt.
pub fn builder() -> ClientBuilder {
    plain_builder().http1_only().pool_idle_timeout(IDLE)
}

/// Shorter than the request's timeout, since only a timeout while connecting proves that nothing was sent.
fn connect_timeout(timeout: Duration) -> Duration {
    (timeout * 4 / 5).min(Duration::from_secs(10))
}

fn route(builder: ClientBuilder, url: &Url, timeout: Duration) -> ClientBuilder {
    if is_loopback(url) { builder.no_proxy() } else { builder }.connect_timeout(connect_timeout(timeout))
}

/// All clients share one copy of the system's authorities, and of the sessions that can be resumed.
fn tls(protocols: &[&str]) -> Result<ClientConfig, String> {
    static SYSTEM: OnceLock<ClientConfig> = OnceLock::new();
    let mut config = match SYSTEM.get() {
        Some(config) => config.clone(),
        None => {
            let unset =
                |error| format!("cannot set up HTTPS; install ca-certificates, or check SSL_CERT_FILE: {error}");
            let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
            let builder = builder.with_safe_default_protocol_versions().and_then(|it| it.with_platform_verifier());
            let config = builder.map_err(unset)?.with_no_client_auth();
            SYSTEM.get_or_init(|| config).clone()
        }
    };
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
    Ok(config)
}

/// A shared client for requests to `url` that may take `timeout`.
pub fn client(url: &Url, timeout: Duration) -> Result<Client, String> {
    type Kind = (bool, bool, Duration);
    static CLIENTS: LazyLock<Mutex<HashMap<Kind, Client>>> = LazyLock::new(Mutex::default);
    let kind @ (is_tls, ..) = (url.scheme() == "https", is_loopback(url), connect_timeout(timeout));
    let mut clients = CLIENTS.lock();
    if let Some(client) = clients.get(&kind) {
        return Ok(client.clone());
    }
    let builder = route(builder(), url, timeout);
    // Plain HTTP must work on a host with no CA certificates.
    let builder =
        if is_tls { builder.tls_backend_preconfigured(tls(&["http/1.1"])?) } else { builder.tls_certs_only([]) };
    Ok(clients.entry(kind).or_insert(builder.build().map_err(cause)?).clone())
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

pub fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let invalid = || format!("the header `{name}` cannot hold a line break or a control character");
    let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
    value.set_sensitive(true);
    Ok((HeaderName::try_from(name).map_err(|_| invalid())?, value))
}

pub fn headers(written: &Named<SecretText>, secrets: &mut Secrets) -> Result<HeaderMap, String> {
    written.iter().map(|(name, value)| header(name, value.resolve(secrets)?.expose_secret())).collect()
}

/// Copies headers, since a response's own are slices of the connection's read buffer and would keep all of it alive.
pub fn copied(headers: &HeaderMap) -> HeaderMap {
    let copy = |value: &HeaderValue| HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone());
    headers.iter().map(|(name, value)| (name.clone(), copy(value))).collect()
}

pub fn cause(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

/// The innermost error says most, and the outer ones repeat the URL, which may be a secret.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| Error::source(*error)).last().unwrap_or(error).to_string()
}

pub fn timed_out(timeout: Duration) -> Fault {
    Fault::new(Class::Timeout, format!("no answer within {}", Period(timeout)))
}

/// A request that got no whole answer.
pub struct Broken {
    pub fault: Fault,
    /// False only if no connection was ever made.
    pub may_have_arrived: bool,
}

impl Broken {
    pub fn new(error: reqwest::Error, timeout: Duration) -> Self {
        let may_have_arrived = !(error.is_connect() || error.is_builder());
        let fault = match (may_have_arrived, error.is_timeout()) {
            (true, true) => timed_out(timeout),
            (true, false) => Fault::new(Class::Network, format!("the connection broke: {}", cause(error))),
            (false, _) => {
                let error = error.without_url();
                let cause = root_cause(&error);
                let is_untrusted = ["UnknownIssuer", "BadSignature"].iter().any(|it| cause.ends_with(it));
                let advice = if is_untrusted { "; for a private authority, set SSL_CERT_FILE" } else { "" };
                resources::unsent(format!("cannot connect: {cause}{advice}"), Some(&error))
            }
        };
        Self { fault, may_have_arrived }
    }
}

/// As much of a body as came, up to a limit.
#[derive(Default)]
pub struct Body {
    pub bytes: Vec<u8>,
    pub is_over_limit: bool,
    pub error: Option<reqwest::Error>,
}

pub async fn read_body(response: &mut reqwest::Response, limit: usize) -> Body {
    read_rest(Body::default(), response, limit).await
}

/// At least `enough` bytes of a body, if it has them, and drops none.
pub async fn read_head(response: &mut reqwest::Response, enough: usize) -> Body {
    let mut head = Body::default();
    while head.bytes.len() < enough && head.error.is_none() {
        match response.chunk().await {
            Ok(Some(chunk)) => head.bytes.extend_from_slice(&chunk),
            Ok(None) => break,
            Err(error) => head.error = Some(error),
        }
    }
    head
}

pub async fn read_rest(mut body: Body, response: &mut reqwest::Response, limit: usize) -> Body {
    while !body.is_over_limit && body.error.is_none() {
        match response.chunk().await {
            Ok(Some(chunk)) => {
                let room = limit.saturating_sub(body.bytes.len());
                body.is_over_limit = chunk.len() > room;
                body.bytes.extend_from_slice(&chunk[..chunk.len().min(room)]);
            }
            Ok(None) => break,
            Err(error) => body.error = Some(error),
        }
    }
    body
}

/// A body that has been read, in the charset that its `headers` name.
pub async fn text(body: Vec<u8>, headers: &HeaderMap) -> String {
    let mut response = axum::http::Response::new(body);
    response.headers_mut().clone_from(headers);
    reqwest::Response::from(response).text().await.expect("a body in memory cannot break off")
}
