//! A tool that is an HTTP endpoint.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Method, RequestBuilder, Url};
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json;
use rienda_actors::template::{JsonTemplate, Template};
use rienda_actors::time::Timestamp;
use rienda_actors::world::{Outcome, ToolCall};

use super::outcomes::Answered;
use super::{Adapter, LARGEST_RESULT, OutcomeKind, form, scope, unmade};
use crate::config::file::{self, Outcomes};
use crate::config::secret::{FilledTemplate, SecretTemplate, Secrets};
use crate::http::{self, Broken};
use crate::models::failure::wait;

const FORM: &[u8] = b"application/x-www-form-urlencoded";

pub struct HttpTool {
    method: Method,
    url: FilledTemplate,
    /// A GET has no body, so arguments that its URL does not place go in the query.
    args_in_query: bool,
    headers: Vec<(String, FilledTemplate)>,
    body: Option<JsonTemplate>,
    timeout: Duration,
    outcomes: Outcomes,
    /// Those in headers. A result may rightly repeat its own URL, as links do.
    credentials: Secrets,
    secrets: Secrets,
}

impl HttpTool {
    pub fn new(config: &file::Tool, url: &SecretTemplate) -> Result<Self, String> {
        let mut credentials = Secrets::default();
        let headers = config.headers.iter().map(|(name, value)| Ok((name.clone(), value.resolve(&mut credentials)?)));
        let headers = headers.collect::<Result<_, String>>()?;
        let (method, mut secrets) =
            (config.method.as_ref().map_or(Method::POST, |it| it.0.clone()), credentials.clone());
        Ok(Self {
            args_in_query: method == Method::GET && url.templates().all(Template::is_literal),
            url: url.resolve(&mut secrets)?,
            method,
            headers,
            body: config.body.clone(),
            timeout: config.timeout.0,
            outcomes: config.outcomes.clone(),
            credentials,
            secrets,
        })
    }

    fn request(&self, call: &ToolCall) -> Result<RequestBuilder, String> {
        let scope = scope(call);
        let mut url: Url = http::parse_url(&self.url.render(&scope, Template::url)?)?;
        let query = if self.args_in_query { form::query(&call.args) } else { Vec::new() };
        for (name, value) in query {
            url.query_pairs_mut().append_pair(&name, &value);
        }
        let mut headers = HeaderMap::from_iter([http::header("idempotency-key", &call.id)?]);
        for (name, value) in &self.headers {
            let (name, value) = http::header(name, &value.render(&scope, Template::text)?)?;
            headers.insert(name, value);
        }
        let is_form = headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().to_ascii_lowercase().starts_with(FORM));
        let request =
            http::client(&url, self.timeout)?.request(self.method.clone(), url).headers(headers).timeout(self.timeout);
        let body = match &self.body {
            Some(body) => &body.render(&scope)?,
            None if self.method == Method::GET => return Ok(request),
            None => &call.args,
        };
        if !is_form {
            return Ok(request.json(body));
        }
        Ok(request
            .form(&form::body(Some(body).filter(|it| it.is_object()).ok_or("a form is made from a table of fields")?)))
    }
}

#[async_trait]
impl Adapter for HttpTool {
    async fn call(&self, call: &ToolCall) -> Outcome {
        let sent = match self.request(call) {
            Ok(request) => request.send().await,
            Err(why) => {
                let fault = crate::resources::unsent(why, None);
                return if fault.is_shortage() { Outcome::NotRun(fault) } else { unmade(&fault.message) };
            }
        };
        let mut response = match sent.map_err(|error| Broken::new(error, self.timeout)) {
            Ok(response) => response,
            Err(Broken { fault, may_have_arrived: true }) => return Outcome::Unknown(fault),
            Err(Broken { fault, .. }) => return Outcome::NotRun(fault),
        };
        // The status stands, whatever becomes of the body.
        let (status, body) = (response.status(), http::read_body(&mut response, LARGEST_RESULT).await);
        let (usual, class) = read_status(status.as_u16());
        let is_whole = !body.is_over_limit && body.error.is_none();
        let text = http::text(body.bytes, response.headers()).await;
        let failed = || {
            let said = if text.trim().is_empty() { status.canonical_reason().unwrap_or("no message") } else { &text };
            let wait = wait::stated(response.headers(), &json::parse_or_text(&text), "", Timestamp::now());
            let (status, wait_s) = (Some(status.as_u16()), wait.map(|wait| wait.as_secs_f64()));
            Fault { status, wait_s, ..Fault::new(class, self.secrets.redact(said)) }
        };
        let answered = Answered { code: status.as_u16(), usual, text: &self.credentials.redact(&text), is_whole };
        answered.outcome(&self.outcomes, failed)
    }
}

/// What a status usually says of a call, and the class of its fault if it failed.
pub(super) fn read_status(status: u16) -> (OutcomeKind, Class) {
    match status {
        200..300 => (OutcomeKind::Done, Class::Server),
        429 => (OutcomeKind::NotRun, Class::RateLimit),
        408 => (OutcomeKind::NotRun, Class::Server),
        // A proxy, or Google, has given up on a request that was under way.
        499 => (OutcomeKind::Unknown, Class::Server),
        400..500 => (OutcomeKind::Refused, Class::Server),
        503 | 529 => (OutcomeKind::Unknown, Class::Overloaded),
        _ => (OutcomeKind::Unknown, Class::Server),
    }
}
