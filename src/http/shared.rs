//! HTTP/2 to a provider, over as many connections as keep each request from waiting for a stream.
//!
//! A `reqwest` client puts all its requests to a host on one connection, where those past the server's limit would wait
//! unsent while their permits age. So each connection here is a client of its own.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Client, Response, Url, Version};
use rienda_actors::fault::Fault;

use super::{Broken, IDLE, cause, plain_builder, route, tls};

/// Requests at once on one connection. The standard asks servers to take at least 100.
const MOST_STREAMS: usize = 64;
/// The flow-control window of one answer. The connection's window covers them all, so a slow reader holds up no other.
const WINDOW: u32 = 256 << 10;
/// Idling is safe in HTTP/2, where a server announces a close and says which requests it never took.
const SHARED_IDLE: Duration = Duration::from_secs(30);
/// Pings find a connection that has died silently, which would otherwise keep taking new requests.
const PING_AFTER: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

/// The connections to one host.
#[derive(Default)]
pub struct Connections {
    all: Mutex<Vec<Arc<Connection>>>,
    /// Whether the host's last answer came over HTTP/2. Until then, each request begins a handshake of its own.
    speaks_http2: AtomicBool,
}

struct Connection {
    client: Client,
    /// Whether the client offers only HTTP/2. Otherwise the server chooses, and this may be many connections of
    /// HTTP/1.1.
    insists: bool,
    is_shared: AtomicBool,
    has_broken: AtomicBool,
}

/// One request's place on a connection, for as long as it is kept.
pub struct Seat {
    client: Client,
    timeout: Duration,
    /// `None` if the request has a connection to itself.
    shared: Option<(Arc<Connections>, Arc<Connection>)>,
}

impl Connections {
    fn with_room(&self, url: &Url, timeout: Duration) -> Result<Arc<Connection>, String> {
        let (mut all, insists) = (self.all.lock(), self.speaks_http2.load(Relaxed));
        all.retain(|it| !it.has_broken.load(Relaxed) && (it.insists || !insists));
        Ok(match all.iter().find(|it| Arc::strong_count(it) <= MOST_STREAMS) {
            Some(found) => found.clone(),
            None => all.push_mut(Arc::new(Connection::new(url, timeout, insists)?)).clone(),
        })
    }
}

impl Connection {
    fn new(url: &Url, timeout: Duration, insists: bool) -> Result<Self, String> {
        let builder = route(plain_builder(), url, timeout)
            .http2_initial_stream_window_size(WINDOW)
            .http2_initial_connection_window_size(WINDOW * MOST_STREAMS as u32)
            .http2_keep_alive_interval(PING_AFTER)
            .http2_keep_alive_timeout(PING_TIMEOUT);
        let builder = match insists {
            true => {
                builder.tls_backend_preconfigured(tls(&["h2"])?).http2_prior_knowledge().pool_idle_timeout(SHARED_IDLE)
            }
            false => builder.tls_backend_preconfigured(tls(&["h2", "http/1.1"])?).pool_idle_timeout(IDLE),
        };
        Ok(Self {
            client: builder.build().map_err(cause)?,
            insists,
            is_shared: insists.into(),
            has_broken: false.into(),
        })
    }
}

impl Seat {
    pub fn new(among: Option<&Arc<Connections>>, url: &Url, timeout: Duration) -> Result<Self, String> {
        let Some(among) = among else {
            return Ok(Self { client: super::client(url, timeout)?, timeout, shared: None });
        };
        let connection = among.with_room(url, timeout)?;
        Ok(Self { client: connection.client.clone(), timeout, shared: Some((among.clone(), connection)) })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Takes note of how the request's response began.
    pub fn answered(&self, sent: reqwest::Result<Response>) -> Result<Response, Fault> {
        let response = sent.map_err(|error| match was_turned_away(&error) {
            true => Fault { is_unsent: true, is_remedied: true, ..self.broken(error) },
            false => self.broken(error),
        })?;
        if let Some((among, connection)) = &self.shared {
            let is_shared = response.version() == Version::HTTP_2;
            connection.is_shared.fetch_or(is_shared, Relaxed);
            among.speaks_http2.store(is_shared, Relaxed);
        }
        Ok(response)
    }

    /// When a shared connection breaks, only the first of its requests counts as a new failure.
    pub fn broken(&self, error: reqwest::Error) -> Fault {
        let is_reset = protocol_error(&error).is_some_and(h2::Error::is_reset);
        let fault = Broken::new(error, self.timeout).fault;
        match self.shared.as_ref().filter(|(_, connection)| connection.is_shared.load(Relaxed) && !is_reset) {
            Some((_, connection)) if connection.has_broken.swap(true, Relaxed) => {
                return Fault { is_echo: true, ..fault };
            }
            // If the server is down, each further failure then counts.
            Some((among, _)) => among.speaks_http2.store(false, Relaxed),
            None => {}
        }
        fault
    }
}

fn protocol_error(error: &reqwest::Error) -> Option<&h2::Error> {
    std::iter::successors(error.source(), |error| Error::source(*error)).find_map(<dyn Error>::downcast_ref)
}

/// Whether HTTP/2 proves that the server never began the request. Many close a connection so after 1,000 requests.
fn was_turned_away(error: &reqwest::Error) -> bool {
    protocol_error(error).filter(|error| error.is_remote()).is_some_and(|error| {
        error.reason() == Some(if error.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM })
    })
}
