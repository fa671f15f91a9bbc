//! Keeps one session with a server. The first call that needs it starts it, and so does the first
//! after it was lost, ever more slowly while the server keeps failing.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::Url;
use reqwest::header::HeaderMap;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json;
use rienda_actors::time::Period;
use rmcp::model::{ClientCapabilities, ClientConfig, ErrorCode, Implementation, ProtocolVersion};
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientLifecycleMode, ClientServiceExt, RoleClient};
use secrecy::ExposeSecret;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::client::{Client, mended_lines};
use super::digits::unmarking;
use super::failure::CallError;
use crate::config::file;
use crate::config::secret::Secrets;
use crate::http;
use crate::resources::unsent;
use crate::tools::LONGEST_MESSAGE;
use crate::tools::process::{self, Group, Launcher};

/// The first restart is at once. The pause before the second is this, and then it doubles.
const SECOND_RESTART: Duration = Duration::from_millis(250);
const SLOWEST_RESTART: Duration = Duration::from_secs(30);
/// How long a failed server's stderr is read, unless it ends sooner.
const LAST_WORDS: Duration = Duration::from_millis(250);

enum Address {
    Stdio(Launcher, Vec<String>),
    Http(Url, HeaderMap),
}

pub struct Server {
    pub name: String,
    pub timeout: Duration,
    pub secrets: Secrets,
    address: Address,
    state: Mutex<SessionState>,
    /// Calls that find no session wait here, so that they share one start.
    starting: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct SessionState {
    session: Option<Arc<Session>>,
    /// Failed starts and lost sessions since a tool last answered.
    setbacks: u32,
    /// When the next start may be tried, and why not before.
    pause: Option<(Instant, Fault)>,
}

impl SessionState {
    /// Returns the fault, which now says how long the pause is.
    fn set_back(&mut self, fault: Fault) -> Fault {
        if fault.is_shortage() {
            return fault;
        }
        let doublings = self.setbacks.checked_sub(1);
        let pause = doublings.map(|it| SECOND_RESTART.saturating_mul(2u32.saturating_pow(it)).min(SLOWEST_RESTART));
        self.setbacks = self.setbacks.saturating_add(1);
        self.pause = pause.map(|pause| (Instant::now() + pause, fault.clone()));
        Fault { wait_s: fault.wait_s.or(pause.map(|pause| pause.as_secs_f64())), ..fault }
    }
}

/// Dropping it ends the server's process group.
pub struct Session {
    pub client: RunningService<RoleClient, ClientConfig>,
    stderr: Stderr,
    _process: Option<Group>,
}

type Greeted = Result<Session, ClientInitializeError>;

/// The end of what a stdio server has written there.
#[derive(Clone)]
struct Stderr(watch::Receiver<Vec<u8>>);

impl Stderr {
    async fn last_words(mut self) -> String {
        // The channel closes with the server's stderr, or else the time is up. Either way there is no more to come.
        timeout(LAST_WORDS, async { while self.0.changed().await.is_ok() {} }).await.unwrap_or_default();
        String::from_utf8_lossy(&self.0.borrow()).trim().to_owned()
    }
}

impl Server {
    pub fn new(name: &str, config: &file::Mcp, folder: PathBuf) -> Result<Self, String> {
        let launcher = Launcher::new(folder, &config.env)?;
        let mut secrets = launcher.secrets.clone();
        let address = match &config.url {
            Some(url) => {
                let url = http::parse_url(url.resolve(&mut secrets)?.expose_secret())?;
                Address::Http(url, http::headers(&config.headers, &mut secrets)?)
            }
            None => Address::Stdio(launcher, config.command.clone().unwrap_or_default()),
        };
        let (state, starting) = Default::default();
        Ok(Self { name: name.to_owned(), timeout: config.timeout.0, secrets, address, state, starting })
    }

    /// Turns a fault that says what the server did into a full message, with its name and stderr and no secrets.
    pub fn explain(&self, fault: Fault, stderr: &str) -> Fault {
        let said = if stderr.is_empty() { String::new() } else { format!("; its stderr ends: {stderr}") };
        let message = self.secrets.redact(&format!("the MCP server {} {}{said}", self.name, fault.message));
        Fault { message: json::clip(&message, LONGEST_MESSAGE), ..fault }
    }

    pub async fn session(&self, deadline: Instant) -> Result<Arc<Session>, Fault> {
        let busy = |_| self.explain(Fault::new(Class::Timeout, "is still starting"), "");
        let _turn = timeout_at(deadline, self.starting.lock()).await.map_err(busy)?;
        match &*self.state.lock() {
            SessionState { session: Some(session), .. } if !session.client.is_transport_closed() => {
                return Ok(session.clone());
            }
            SessionState { pause: Some((until, fault)), .. } if Instant::now() < *until => {
                return Err(Fault { wait_s: Some((*until - Instant::now()).as_secs_f64()), ..fault.clone() });
            }
            _ => {}
        }
        let (tail, stderr) = watch::channel(Vec::new());
        let silent = |_| Err(Fault::new(Class::Timeout, format!("made no handshake within {}", Period(self.timeout))));
        let started = timeout_at(deadline, self.start(tail)).await.unwrap_or_else(silent).map(Arc::new);
        self.state.lock().session = started.clone().ok();
        let Err(fault) = started else { return started };
        let fault = Fault { message: format!("did not start: it {}", fault.message), ..fault };
        let fault = self.explain(fault, &Stderr(stderr).last_words().await);
        Err(self.state.lock().set_back(fault))
    }

    /// The older handshake goes first, since a server that knows only that may never answer the newer.
    async fn start(&self, tail: watch::Sender<Vec<u8>>) -> Result<Session, Fault> {
        let newer = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
        let mut greeted = self.greet(tail.clone(), ClientLifecycleMode::Initialize).await?;
        if let Err(ClientInitializeError::JsonRpcError(refusal)) = &greeted
            && [ErrorCode::METHOD_NOT_FOUND, ErrorCode::UNSUPPORTED_PROTOCOL_VERSION].contains(&refusal.code)
        {
            greeted = self.greet(tail, newer).await?;
            // A tool may want some arguments repeated in headers, and rmcp learns which only from a listing.
            if let (Ok(session), Address::Http(..)) = (&greeted, &self.address) {
                session.client.list_all_tools().await.map_err(|error| CallError::from(error).fault)?;
            }
        }
        greeted.map_err(|error| match error {
            ClientInitializeError::TransportError { error, .. } => CallError::from(error).fault,
            ClientInitializeError::ConnectionClosed(_) => Fault::new(Class::Network, "went away"),
            error => Fault::new(Class::Server, format!("failed the handshake ({error})")),
        })
    }

    /// Fails if the handshake could not even begin.
    async fn greet(&self, tail: watch::Sender<Vec<u8>>, mode: ClientLifecycleMode) -> Result<Greeted, Fault> {
        let failed = |why: String| unsent(format!("cannot be run ({why})"), None);
        let about = Implementation::new("rienda", env!("CARGO_PKG_VERSION"));
        let (rienda, stderr) = (ClientConfig::new(ClientCapabilities::default(), about), Stderr(tail.subscribe()));
        let (client, process) = match &self.address {
            Address::Stdio(launcher, words) => {
                let program = words.first().map_or("", String::as_str);
                let mut group = Group::spawn(launcher.command(words))
                    .map_err(|it| unsent(format!("cannot be run ({program}: {it})"), Some(&it)))?;
                let keep = move |chunk: &[u8]| tail.send_modify(|kept| process::keep_tail(kept, chunk));
                tokio::spawn(process::drain(group.child.stderr().take(), keep));
                let pipes =
                    group.child.stdout().take().map(mended_lines).zip(group.child.stdin().take().map(unmarking));
                (rienda.serve_with_lifecycle(pipes.ok_or_else(|| failed("no pipes".into()))?, mode).await, Some(group))
            }
            Address::Http(url, headers) => {
                // Resending after a lost session would be a retry that the journal never sees.
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect())
                    .max_concurrent_requests(1024)
                    .reinit_on_expired_session(false);
                let client = Client(http::client(url, self.timeout).map_err(failed)?);
                (
                    rienda.serve_with_lifecycle(StreamableHttpClientTransport::with_client(client, config), mode).await,
                    None,
                )
            }
        };
        Ok(client.map(|client| Session { client, stderr, _process: process }))
    }

    pub fn note_answer(&self) {
        self.state.lock().setbacks = 0;
    }

    /// The next call starts the server anew. This one ends once the calls that still use it have.
    pub async fn abandon(&self, session: &Arc<Session>, fault: Fault) -> Fault {
        let was_current = self.state.lock().session.take_if(|current| Arc::ptr_eq(current, session)).is_some();
        let fault = self.explain(fault, &session.stderr.clone().last_words().await);
        if was_current { self.state.lock().set_back(fault) } else { fault }
    }
}
