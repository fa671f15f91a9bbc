//! Requests about batches, and files of results.

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Url};
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json::Json;
use rienda_actors::time::Timestamp;
use rienda_actors::vendor::LineResponse;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::io::StreamReader;

use super::Vendor;
use crate::models::wire::{GEMINI_VERSION, url_below};
use crate::models::{Api, Author, Incoming, LARGEST_ANSWER, Outgoing, Response, failure};
use crate::text::size;

/// Gemini's answers all come within the batch, and twice over.
const LARGEST_RESPONSE: usize = 512 << 20;
/// Sent as a gateway client's requests, since their failures say nothing of the model's own lane.
const AUTHOR: Author = Author::Client(None);

pub struct Content {
    pub media_type: HeaderValue,
    pub length: u64,
    pub body: reqwest::Body,
}

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

impl From<Json> for Content {
    fn from(json: Json) -> Self {
        Self { media_type: JSON, length: json.as_str().len() as u64, body: json.to_string().into() }
    }
}

/// The fault for a response that cannot be read, though the request may well have had its effect.
pub fn unreadable(what: &str) -> Fault {
    Fault::new(Class::Server, format!("the answer is no {what}"))
}

fn with_query<'a>(mut url: Url, query: impl IntoIterator<Item = (&'a str, &'a str)>) -> Url {
    query.into_iter().for_each(|(name, value)| _ = url.query_pairs_mut().append_pair(name, value));
    url
}

impl Vendor {
    /// Always below `base_url`, whatever URL a response names, so that the key goes nowhere else.
    pub(super) fn url(&self, path: &[&str]) -> Url {
        let provider = &self.provider;
        let version = match provider.api {
            Api::Anthropic => Some("v1"),
            Api::Gemini => Some(provider.options.version.as_deref().unwrap_or(GEMINI_VERSION)),
            _ => None,
        };
        with_query(url_below(&provider.base_url, version, path), provider.version_query())
    }

    /// A parameter with no value is left out.
    pub(super) async fn list(&self, path: &[&str], query: [(&str, Option<&str>); 2]) -> Result<Response<Json>, Fault> {
        let query = query.into_iter().filter_map(|(name, value)| Some((name, value?)));
        self.ask(Method::GET, with_query(self.url(path), query), None).await
    }

    pub(super) async fn ask(
        &self,
        method: Method,
        url: Url,
        content: Option<Content>,
    ) -> Result<Response<Json>, Fault> {
        let mut incoming = self.open(method, url, content).await?;
        self.gather(&mut incoming).await?;
        let Response { status, headers, body } = incoming.head;
        Ok(Response { status, headers, body: Json::read(body).unwrap_or_default() })
    }

    /// What is gone already counts as deleted.
    pub(super) async fn delete(&self, path: &[&str]) -> Result<(), Fault> {
        match self.ask(Method::DELETE, self.url(path), None).await {
            Err(fault) if fault.status != Some(404) => Err(fault),
            _ => Ok(()),
        }
    }

    /// Streams a file of JSON lines. An unreadable line is skipped, and later shows as a missing answer.
    pub(super) async fn download(&self, path: &[&str]) -> Result<BoxStream<'_, Result<Json, Fault>>, Fault> {
        let mut incoming = self.open(Method::GET, self.url(path), None).await?;
        if !incoming.head.is_success() {
            self.gather(&mut incoming).await?;
        }
        incoming.lift_deadline();
        let pieces = stream::try_unfold(incoming, async |mut incoming| {
            let piece = incoming.piece().await.map_err(|fault| std::io::Error::other(fault.message))?;
            std::io::Result::Ok(piece.map(|piece| (piece.bytes, incoming)))
        });
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), 4 * LARGEST_ANSWER);
        let lines = FramedRead::new(StreamReader::new(Box::pin(pieces)), codec);
        let broken = |error| self.redacted(Fault::new(Class::Network, format!("the results broke off: {error}")));
        Ok(lines.map_err(broken).try_filter_map(|line| std::future::ready(Ok(Json::read(line).ok()))).boxed())
    }

    /// An error that came inside a batch, read as if it had been the answer to a request.
    pub(super) fn fault_in(&self, LineResponse { status, body }: LineResponse) -> Fault {
        let (tree, headers) = (serde_json::from_str(&body).unwrap_or_default(), Default::default());
        let response = Response { status, headers, body: body.into_bytes() };
        self.redacted(failure::classify(self.provider.api, &response, &tree, Timestamp::now()))
    }

    async fn open(&self, method: Method, url: Url, content: Option<Content>) -> Result<Incoming, Fault> {
        let mut headers = self.provider.headers.clone();
        let content = content.or_else(|| (method == Method::POST).then(|| Json::object::<&str>([]).into()));
        let body = content.map_or_else(reqwest::Body::default, |Content { media_type, length, body }| {
            headers.extend([(CONTENT_TYPE, media_type), (CONTENT_LENGTH, length.into())]);
            body
        });
        self.provider
            .open(Outgoing { author: AUTHOR, method, url, headers, body })
            .await
            .map_err(|it| self.redacted(it))
    }

    /// Leaves the body in `head`, unless that or its status is a failure.
    async fn gather(&self, incoming: &mut Incoming) -> Result<(), Fault> {
        while let Some(piece) = incoming.piece().await.map_err(|fault| self.redacted(fault))? {
            incoming.head.body.extend_from_slice(&piece.bytes);
            if incoming.head.body.len() > LARGEST_RESPONSE {
                return Err(Fault::new(
                    Class::Server,
                    format!("the answer is larger than {}", size(LARGEST_RESPONSE as u64)),
                ));
            }
        }
        if incoming.head.is_success() {
            Ok(())
        } else {
            incoming.conclude(None).answer.map(drop).map_err(|it| self.redacted(it))
        }
    }

    fn redacted(&self, fault: Fault) -> Fault {
        failure::redacted(fault, &self.provider.secrets)
    }
}
