//! A client's request, made ready for its provider.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use axum::body::Bytes;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use rienda_actors::json;
use rienda_actors::lane::{LaneId, Size};
use serde::Deserialize;
use serde_json::Value;

use super::Refusal;
use crate::models::{Api, Author, Outgoing, Provider, Purpose};

/// Where the SDKs put their key. Gemini also takes it in the query.
static KEY_HEADERS: LazyLock<BTreeSet<&str>> =
    LazyLock::new(|| Api::real().flat_map(|api| api.wire().vendor().key_headers).copied().collect());
/// Headers that belong to one connection, or to the client's dealings with this host.
const NOT_FORWARDED: [&str; 15] = [
    "host",
    "connection",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
    "content-length",
    // The response must come uncompressed, so that its usage and errors can be read.
    "accept-encoding",
    "cookie",
    "set-cookie",
    "forwarded",
    // An SDK would follow a redirect, and take its token along.
    "location",
    "alt-svc",
];

/// The provider's name, and the rest as it was written.
pub fn split_path(path: &str) -> (&str, &str) {
    let path = path.strip_prefix("/gateway/").unwrap_or_default();
    path.split_once('/').unwrap_or((path, ""))
}

pub fn keys(head: &Parts) -> Vec<String> {
    let headers = KEY_HEADERS.iter().filter_map(|name| head.headers.get(*name)?.to_str().ok());
    let headers = headers.map(|value| {
        value.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or(value, |it| it.1)
    });
    let query =
        form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).filter(|(name, _)| name == "key");
    headers.map(str::to_owned).chain(query.map(|(_, key)| key.into_owned())).collect()
}

/// The headers that may pass through, in either direction.
pub fn passable(headers: &HeaderMap) -> HeaderMap {
    let passes = |name: &str| {
        !KEY_HEADERS.contains(name)
            && !NOT_FORWARDED.contains(&name)
            && !name.starts_with("proxy-")
            && !name.starts_with("x-forwarded-")
    };
    headers
        .iter()
        .filter(|(name, _)| passes(name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

pub struct Call {
    pub provider: String,
    pub request: Outgoing,
    /// `None` for a request that no model's limits count, such as a list of models.
    pub lane: Option<LaneId>,
    pub size: Size,
    /// The provider, path and query as the client wrote them, without its key.
    address: String,
}

/// All that is read of a body. The rest is skipped, and not built in memory.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    model: Option<String>,
    #[serde(alias = "max_completion_tokens", alias = "max_output_tokens")]
    max_tokens: Value,
}

impl Call {
    pub fn new(name: &str, provider: &Provider, head: &Parts, body: Bytes) -> Result<Self, Refusal> {
        let (_, path) = split_path(head.uri.path());
        let pairs = head.uri.query().unwrap_or_default().split('&');
        let is_key = |pair: &&str| form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| name == "key");
        let query = pairs.filter(|pair| !pair.is_empty() && !is_key(pair)).collect::<Vec<_>>().join("&");
        let outside = || {
            Refusal::new(
                StatusCode::BAD_REQUEST,
                "a path cannot hold `..`, or otherwise leave the provider's `base_url`",
            )
        };
        let url = below(provider, path, &query).ok_or_else(outside)?;

        let mut headers = passable(&head.headers);
        // The client knows which version of the API it speaks.
        let version = provider.api.wire().vendor().version_header.filter(|name| head.headers.contains_key(*name));
        let own = provider.headers.iter().filter(|(name, _)| version != Some(name.as_str()));
        own.for_each(|(name, value)| drop(headers.insert(name, value.clone())));

        let outline: Outline =
            json::read(&body).unwrap_or_else(|_| Outline { model: only_model(&body), ..Outline::default() });
        let in_path =
            path.split_once("models/").and_then(|(_, rest)| rest.split_once(':')).map(|(model, _)| model.to_owned());
        let mut known = Api::real().flat_map(|api| api.wire().vendor().paths);
        let purpose = known.find(|(end, _)| url.path().ends_with(end)).map(|(_, purpose)| *purpose);
        let is_limited = head.method == Method::POST && purpose != Some(Purpose::CountTokens);
        // Azure's URL may name a deployment and no model. Such a request still needs a lane, to be limited.
        let unnamed = purpose.map(|_| "default".to_owned());
        let model = in_path.or(outline.model).or(unnamed).filter(|_| is_limited);
        let lane = model.map(|model| format!("{name}/{model}").parse()).transpose();
        Ok(Self {
            provider: name.to_owned(),
            lane: lane.map_err(|why: String| Refusal::new(StatusCode::BAD_REQUEST, why))?,
            size: Size {
                bytes: text_bytes(&body),
                max_tokens: outline.max_tokens.as_u64().and_then(|it| it.try_into().ok()),
            },
            address: format!("{} {name}/{path}?{query}", head.method),
            request: Outgoing { author: Author::Client(purpose), method: head.method.clone(), url, headers, body },
        })
    }

    /// Whether sending it twice can do no more than cost twice.
    pub fn may_repeat(&self) -> bool {
        self.request.author != Author::Client(None) || self.request.method.is_safe()
    }

    /// The same for a request that a program repeats, even with its keys in another order.
    pub fn digest(&self) -> String {
        // The body is parsed without any mending, since the digests in stored journals were made that way.
        let sent = &self.request.body;
        let body = serde_json::from_slice(sent).map_or_else(|_| json::hash(sent), |body| json::digest(&body));
        json::hash(format!("{} {body}", self.address))
    }

    pub fn masked_digest(&self, session: &crate::programs::Session) -> Option<String> {
        let masked =
            session.masks.apply(str::from_utf8(&self.request.body).ok()?, rienda_actors::time::Timestamp::now())?;
        Some(json::hash(format!("masked {} {masked}", self.address)))
    }
}

/// Reads only the model, for a body that fails to parse because it names its output cap twice.
fn only_model(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Named {
        model: String,
    }
    json::read::<Named>(body).ok().map(|named| named.model)
}

/// An inline image is a long run of base64, and costs about as much as a page of text whatever its size.
fn text_bytes(body: &[u8]) -> u64 {
    const PAGE: usize = 4096;
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=-_\\".contains(byte);
    body.split(|byte| !is_base64(byte)).map(|run| run.len().min(PAGE) as u64 + 1).sum()
}

/// `None` for a path that a server might read as leading out of `base_url`.
fn below(provider: &Provider, path: &str, query: &str) -> Option<Url> {
    // Twice, since some servers decode twice.
    let decoded = percent_decode_str(&percent_decode_str(path).decode_utf8_lossy()).decode_utf8_lossy().into_owned();
    if decoded.contains(char::is_control)
        || decoded.split(['/', '\\', ';']).any(|segment| matches!(segment.trim(), "." | ".."))
    {
        return None;
    }
    let (mut url, base) = (provider.base_url.clone(), provider.base_url.path().trim_end_matches('/'));
    let path = provider.api.wire().vendor().path_below(&provider.base_url, path);
    url.set_path(&format!("{base}/{path}"));
    let version = provider.version_query().filter(|(name, _)| !query.contains(&format!("{name}=")));
    let version = version.map(|(name, version)| format!("{name}={version}"));
    let parts = [provider.base_url.query(), Some(query), version.as_deref()];
    let query = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("&");
    url.set_query(Some(&*query).filter(|query| !query.is_empty()));
    url.path().starts_with(&format!("{base}/")).then_some(url)
}
