//! The tools of an MCP server, over stdio or streamable HTTP. All use of rmcp is in this file.
//!
//! A server is started by the first call that needs it, and again by the first call after it died.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Url;
use reqwest::header::HeaderMap;
use rienda_actors::definition::ToolSpec;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json;
use rienda_actors::schema::Schema;
use rienda_actors::settings::Effect;
use rienda_actors::time::Period;
use rienda_actors::world::{Outcome, ToolCall};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ErrorCode, MetaObject, RequestMetaObject, Tool,
};
use rmcp::service::RunningService;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceError, ServiceExt};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout_at};

use super::process::{self, Group, Launcher};
use super::{Adapter, LARGEST_RESULT, Verdict, result};
use crate::config::file;
use crate::config::secret::Secrets;

/// From a failed start to the next. It doubles with each further failure.
const FIRST_RESTART: Duration = Duration::from_millis(250);
const SLOWEST_RESTART: Duration = Duration::from_secs(30);

enum Address {
    Stdio(Launcher, Vec<String>),
    Http(Url, HeaderMap),
}

pub struct McpServer {
    name: String,
    address: Address,
    timeout: Duration,
    secrets: Secrets,
    link: Mutex<Link>,
}

#[derive(Default)]
struct Link {
    session: Option<Arc<Session>>,
    /// Failed starts in a row, when the next may be tried, and why the last failed.
    failed: Option<(u32, Instant, Fault)>,
}

struct Session {
    client: RunningService<RoleClient, ()>,
    /// The end of what a stdio server has written to stderr.
    stderr: watch::Receiver<Vec<u8>>,
    _process: Option<Group>,
}

impl McpServer {
    pub fn new(name: &str, config: &file::Mcp, folder: PathBuf) -> Result<Self, String> {
        let launcher = Launcher::new(folder, &config.env)?;
        let mut secrets = launcher.secrets.clone();
        let address = match &config.url {
            Some(url) => {
                let url = crate::http::parse_url(url.resolve(&mut secrets)?.expose_secret())?;
                Address::Http(url, crate::http::headers(&config.headers, &mut secrets)?)
            }
            None => Address::Stdio(launcher, config.command.clone().unwrap_or_default()),
        };
        Ok(Self { name: name.to_owned(), address, timeout: config.timeout.0, secrets, link: Mutex::default() })
    }

    fn fault(&self, class: Class, what: &str, stderr: &watch::Receiver<Vec<u8>>) -> Fault {
        let said = String::from_utf8_lossy(&stderr.borrow()).trim().to_owned();
        let said = if said.is_empty() { said } else { format!("; its stderr ends: {said}") };
        Fault::new(class, self.secrets.redact(&format!("the MCP server {} {what}{said}", self.name)))
    }

    async fn session(&self, deadline: Instant) -> Result<Arc<Session>, Fault> {
        let busy = |_| Fault::new(Class::Timeout, format!("the MCP server {} is still starting", self.name));
        let mut link = timeout_at(deadline, self.link.lock()).await.map_err(busy)?;
        if let Some(session) = link.session.take().filter(|session| !session.client.is_transport_closed()) {
            return Ok(link.session.insert(session).clone());
        }
        let failures = match &link.failed {
            Some((_, next, fault)) if Instant::now() < *next => {
                return Err(Fault { wait_s: Some((*next - Instant::now()).as_secs_f64()), ..fault.clone() });
            }
            failed => failed.as_ref().map_or(0, |(failures, ..)| *failures),
        };
        let started = self.start(deadline).await.map(Arc::new);
        let pause = FIRST_RESTART.saturating_mul(2u32.saturating_pow(failures)).min(SLOWEST_RESTART);
        let failed = started.as_ref().err().map(|fault| (failures + 1, Instant::now() + pause, fault.clone()));
        *link = Link { session: started.clone().ok(), failed };
        started
    }

    async fn start(&self, deadline: Instant) -> Result<Session, Fault> {
        let (tail, stderr) = watch::channel(Vec::new());
        let failed = |why: String| self.fault(Class::Network, &format!("did not start: {why}"), &stderr);
        let (started, process) = match &self.address {
            Address::Stdio(launcher, words) => {
                let mut group = Group::spawn(launcher.command(words)).map_err(|error| failed(error.to_string()))?;
                let errors = group.child.stderr().take();
                tokio::spawn(process::drain(errors, move |chunk| {
                    tail.send_modify(|kept| process::keep_tail(kept, chunk))
                }));
                let pipes = group.child.stdout().take().zip(group.child.stdin().take());
                (
                    timeout_at(deadline, ().serve(pipes.ok_or_else(|| failed("it has no pipes".into()))?)).await,
                    Some(group),
                )
            }
            Address::Http(url, headers) => {
                // Resending after a lost session would be a retry that the journal never sees.
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect())
                    .max_concurrent_requests(1024)
                    .reinit_on_expired_session(false);
                let client = crate::http::client(url, self.timeout).map_err(failed)?;
                (timeout_at(deadline, ().serve(StreamableHttpClientTransport::with_client(client, config))).await, None)
            }
        };
        match started {
            Ok(Ok(client)) => Ok(Session { client, stderr: stderr.clone(), _process: process }),
            Ok(Err(error)) => {
                // Its last words may still be in the pipe.
                tokio::time::sleep(Duration::from_millis(50)).await;
                Err(failed(match &error {
                    rmcp::service::ClientInitializeError::TransportError { error, .. } => root_cause(&*error.error),
                    other => other.to_string(),
                }))
            }
            Err(_) => Err(failed(format!("no handshake within {}", Period(self.timeout)))),
        }
    }

    /// The next call starts the server anew. It ends once the calls that still use it have.
    async fn abandon(&self, session: &Arc<Session>) {
        self.link.lock().await.session.take_if(|current| Arc::ptr_eq(current, session));
    }

    async fn send(&self, session: &Session, call: &ToolCall) -> Result<Outcome, ServiceError> {
        let tool = call.tool.split_once('.').map_or("", |(_, tool)| tool);
        if tool == "*" {
            let tools = session.client.list_all_tools().await?;
            let listed: BTreeMap<_, _> =
                tools.iter().map(|tool| (format!("{}.{}", self.name, tool.name), spec(tool))).collect();
            return Ok(Outcome::Done(json!(listed)));
        }
        let mut request = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(call.args.as_object().cloned().unwrap_or_default());
        let meta = [("rienda/call_id".to_owned(), json!(call.id)), ("rienda/job_id".to_owned(), json!(call.job.id))];
        request.meta = Some(RequestMetaObject(MetaObject(meta.into_iter().collect())));
        Ok(match session.client.peer().call_tool_once(request).await? {
            CallToolResponse::Complete(answer) => self.read(&answer),
            _ => Outcome::Unknown(Fault::new(
                Class::Server,
                "the tool did not finish: it asks for input, or runs on as a task",
            )),
        })
    }

    fn read(&self, answer: &CallToolResult) -> Outcome {
        let blocks = answer.content.iter().map(|block| json!(block)).map(|block| {
            let text = block["text"].as_str().or(block["resource"]["text"].as_str());
            text.map_or_else(|| format!("[{} left out]", json::text(&block["type"])), str::to_owned)
        });
        let said = self.secrets.redact(&blocks.collect::<Vec<_>>().join("\n"));
        let done = || {
            let whole =
                answer.structured_content.as_ref().map_or(said.clone(), |it| self.secrets.redact(&it.to_string()));
            result(&whole[..whole.floor_char_boundary(LARGEST_RESULT)], whole.len() <= LARGEST_RESULT)
        };
        let verdict = if answer.is_error == Some(true) { Verdict::Refused } else { Verdict::Done };
        verdict.outcome(done, || Fault::new(Class::Invalid, &said))
    }
}

#[async_trait]
impl Adapter for McpServer {
    async fn call(&self, call: &ToolCall) -> Outcome {
        // One deadline covers the start and the call, since a `check` relies on the timeout.
        let deadline = Instant::now() + self.timeout;
        let session = match self.session(deadline).await {
            Ok(session) => session,
            Err(fault) => return Outcome::NotRun(fault),
        };
        let fault = |class, what: &str| self.fault(class, &json::clip(what, super::LONGEST_MESSAGE), &session.stderr);
        let outcome = match timeout_at(deadline, self.send(&session, call)).await {
            Ok(Ok(outcome)) => return outcome,
            Ok(Err(ServiceError::McpError(error))) => {
                let never_began = [ErrorCode::INVALID_PARAMS, ErrorCode::METHOD_NOT_FOUND, ErrorCode::INVALID_REQUEST];
                let verdict = if never_began.contains(&error.code) { Verdict::Refused } else { Verdict::Errored };
                let fault = || {
                    Fault::new(Class::Server, self.secrets.redact(&error.message)).with_code(error.code.0.to_string())
                };
                return verdict.outcome(|| Value::Null, fault);
            }
            Ok(Err(ServiceError::TransportSend(error))) if never_arrived(&*error.error) => {
                Outcome::NotRun(fault(Class::Network, &format!("cannot be reached: {}", root_cause(&*error.error))))
            }
            Ok(Err(ServiceError::TransportSend(error))) => Outcome::Unknown(fault(
                Class::Network,
                &format!("failed during the call: {}", root_cause(&*error.error)),
            )),
            Ok(Err(error)) => Outcome::Unknown(fault(Class::Network, &format!("went away during the call ({error})"))),
            Err(_) => {
                Outcome::Unknown(fault(Class::Timeout, &format!("gave no answer within {}", Period(self.timeout))))
            }
        };
        self.abandon(&session).await;
        outcome
    }
}

type HttpError = rmcp::transport::streamable_http_client::StreamableHttpError<reqwest::Error>;

fn never_arrived(error: &(dyn std::error::Error + 'static)) -> bool {
    match error.downcast_ref::<HttpError>() {
        Some(HttpError::Client(error)) => error.is_connect(),
        Some(HttpError::SessionExpired) => true,
        _ => false,
    }
}

/// The outer errors repeat the URL, which may be a secret.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let error = match error.downcast_ref::<HttpError>() {
        Some(HttpError::Client(inner)) => inner,
        _ => error,
    };
    std::iter::successors(Some(error), |error| std::error::Error::source(*error))
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

fn spec(tool: &Tool) -> ToolSpec {
    let hints = tool.annotations.as_ref();
    let hint = match hints.map(|hints| (hints.read_only_hint, hints.idempotent_hint)) {
        Some((Some(true), _)) => Effect::None,
        Some((_, Some(true))) => Effect::Idempotent,
        _ => Effect::Once,
    };
    let schema = Value::Object((*tool.input_schema).clone());
    let parameters =
        if json::too_deep(&schema) { Err("it is nested too deep".to_owned()) } else { Schema::try_from(schema) };
    let parameters = parameters.unwrap_or_else(|why| {
        tracing::warn!(
            tool = &*tool.name,
            why,
            "an MCP tool's schema cannot be used, so only its server checks its arguments"
        );
        Schema::any_object()
    });
    ToolSpec { description: tool.description.as_deref().unwrap_or_default().to_owned(), parameters, hint: Some(hint) }
}
