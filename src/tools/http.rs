//! A tool that is an HTTP endpoint.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, Url};
use rienda_actors::fault::{Class, Fault};
use rienda_actors::format::Feature;
use rienda_actors::json::{self, Json};
use rienda_actors::template::{JsonTemplate, Template};
use rienda_actors::time::Timestamp;
use rienda_actors::world::{Outcome, ToolCall};
use secrecy::ExposeSecret;

use super::outcomes::Answered;
use super::{Adapter, LARGEST_RESULT, OutcomeKind, fetched, filled, form, passed, reads_input, scope, unkept, unmade};
use crate::config::file::{self, Outcomes};
use crate::config::secret::{FilledTemplate, SecretTemplate, Secrets};
use crate::files::{Enclosed, Encoding, FileError, Files, HEAD, media_extension};
use crate::http::{self, Broken};
use crate::intake::webhook::{Signature, Signer};
use crate::models::failure::wait;

const FORM: &[u8] = b"application/x-www-form-urlencoded";

pub struct HttpTool {
    method: Method,
    url: FilledTemplate,
    /// A GET has no body, so arguments that its URL does not place go in the query.
    args_in_query: bool,
    headers: Vec<(String, FilledTemplate)>,
    body: Option<JsonTemplate>,
    signer: Option<Box<Signer>>,
    timeout: Duration,
    outcomes: Outcomes,
    /// The secrets in headers. Only these are redacted from a result, which may rightly repeat its own URL, as links
    /// do.
    credentials: Secrets,
    secrets: Secrets,
    files: Files,
    reads_input: bool,
}

impl HttpTool {
    pub fn new(config: &file::Tool, url: &SecretTemplate, files: Files) -> Result<Self, String> {
        let mut credentials = Secrets::default();
        let headers = config.headers.iter().map(|(name, value)| Ok((name.clone(), value.resolve(&mut credentials)?)));
        let headers = headers.collect::<Result<_, String>>()?;
        let (method, mut secrets) =
            (config.method.as_ref().map_or(Method::POST, |it| it.0.clone()), credentials.clone());
        let signer = config
            .sign
            .as_ref()
            .map(|secret| Signer::new(secret.resolve(&mut secrets)?.expose_secret()))
            .transpose()?;
        Ok(Self {
            signer: signer.map(Box::new),
            args_in_query: method == Method::GET && url.templates().all(Template::is_literal),
            url: url.resolve(&mut secrets)?,
            method,
            headers,
            body: config.body.clone(),
            timeout: config.timeout.0,
            outcomes: config.outcomes.clone(),
            credentials,
            secrets,
            files,
            reads_input: reads_input(config.body.iter().flat_map(JsonTemplate::reads)),
        })
    }

    async fn request(&self, call: &ToolCall) -> Result<RequestBuilder, Outcome> {
        let passed = passed(call, self.reads_input);
        let files = self.files.of(call.job.client.as_deref());
        let (enclosed, time_left) = fetched(self.timeout, files.within(&passed)).await.map_err(Outcome::NotRun)?;
        let (request, body) = self.compose(call, &enclosed).map_err(|why| {
            let fault = crate::resources::unsent(why, None);
            if fault.is_shortage() { Outcome::NotRun(fault) } else { unmade(&fault.message) }
        })?;
        let (request, time_left) = match &self.signer {
            Some(signer) => {
                let (text, encoding) = body.clone().unwrap_or((String::new(), Encoding::Base64));
                let signing = async {
                    let (pieces, _) = enclosed.pieces(text, |_| encoding).await?;
                    let sign = async |signature: Signature, piece: axum::body::Bytes| Ok(signature.over(&piece));
                    Ok(pieces.try_fold(signer.begin(&call.id, Timestamp::now()), sign).await?.headers())
                };
                let (headers, time_left) = Box::pin(fetched(time_left, signing)).await.map_err(Outcome::NotRun)?;
                (headers.into_iter().fold(request, |request, (name, value)| request.header(name, value)), time_left)
            }
            None => (request, time_left),
        };
        let Some((text, encoding)) = body else { return Ok(request.timeout(time_left)) };
        let ((body, length), time_left) =
            fetched(time_left, enclosed.splice(text, |_| encoding)).await.map_err(Outcome::NotRun)?;
        Ok(request.header(CONTENT_LENGTH, length).body(body).timeout(time_left))
    }

    /// Returns the body separately, with the encoding of its files. Only in the body do files have a `data` field.
    fn compose(
        &self,
        call: &ToolCall,
        enclosed: &Enclosed,
    ) -> Result<(RequestBuilder, Option<(String, Encoding)>), String> {
        let with_data = filled(call, |value| enclosed.fill(value, |file| Some(("data", enclosed.marker(file)))));
        let call = &filled(call, |value| enclosed.fill(value, |_| None));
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
        let request = http::client(&url, self.timeout)?.request(self.method.clone(), url);
        let body = match &self.body {
            Some(body) => body.render(&super::scope(&with_data))?,
            None if self.method == Method::GET => return Ok((request.headers(headers), None)),
            None => with_data.args,
        };
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        headers.remove(CONTENT_LENGTH);
        let body = match is_form {
            false => (body.to_string(), Encoding::Base64),
            true if body.is_object() => {
                let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form::body(&body)).finish();
                (form, Encoding::FormBase64)
            }
            true => return Err("a form is made from a table of fields".into()),
        };
        Ok((request.headers(headers), Some(body)))
    }

    /// Stores an answer that began with `head`, and returns it as a value.
    async fn keep(
        &self,
        call: &ToolCall,
        extension: &str,
        head: http::Body,
        rest: Response,
    ) -> Result<Json, FileError> {
        let pieces = stream::iter([head.error.map_or(Ok(head.bytes.into()), Err)]).chain(rest.bytes_stream());
        let (files, name) = (self.files.of(call.job.client.as_deref()), format!("{}.{extension}", call.tool));
        files.take(&name, pieces.map_err(http::cause)).await.map(|file| Json::of(&file))
    }
}

#[async_trait]
impl Adapter for HttpTool {
    async fn call(&self, call: &ToolCall) -> Outcome {
        let sent = match self.request(call).await {
            Ok(request) => request.send().await,
            Err(unsent) => return unsent,
        };
        let mut response = match sent.map_err(|error| Broken::new(error, self.timeout)) {
            Ok(response) => response,
            Err(Broken { fault, may_have_arrived: true }) => return Outcome::Unknown(fault),
            Err(Broken { fault, .. }) => return Outcome::NotRun(fault),
        };
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let ((usual, class), head) = (read_status(status.as_u16()), http::read_head(&mut response, HEAD).await);
        let may_be_file = status.is_success() && call.job.format.allows(Feature::Files);
        let (text, is_whole) = match media_extension(&head.bytes).filter(|_| may_be_file) {
            Some(extension) => match self.keep(call, extension, head, response).await {
                Ok(file) => (file.to_string(), true),
                Err(error) => return unkept(&error),
            },
            // The status stands, whatever becomes of the body.
            None => {
                let body = http::read_rest(head, &mut response, LARGEST_RESULT).await;
                (http::text(body.bytes, &headers).await, !body.is_over_limit && body.error.is_none())
            }
        };
        let failed = || {
            let said = if text.trim().is_empty() { status.canonical_reason().unwrap_or("no message") } else { &text };
            let wait = wait::stated(&headers, &json::parse_or_text(&text), "", Timestamp::now());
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
