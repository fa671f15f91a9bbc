//! What lies under rmcp's transports: the reader of a server's stdout, and the HTTP client.
//!
//! rmcp passes over a message that it cannot parse, and over an error without the call's id, which is how
//! many servers turn a request away. Either would leave the call to time out. So messages are mended
//! first, and a response that is no answer to its request fails that request with its status.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use futures_util::{StreamExt, TryStreamExt, future, stream};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use rienda_actors::json;
use rienda_actors::time::Timestamp;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::common::http_header::{EVENT_STREAM_MIME_TYPE, HEADER_SESSION_ID, JSON_MIME_TYPE};
use rmcp::transport::streamable_http_client::{StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse};
use sse_stream::{Sse, SseStream};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::io::StreamReader;

use super::digits;
use crate::http;
use crate::models::failure::wait;

/// The same as rmcp's own limit.
const LARGEST_MESSAGE: usize = 16 << 20;

pub type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

fn mended(message: &[u8]) -> String {
    digits::with_result_marked(String::from_utf8_lossy(&json::mend(message)).into_owned())
}

/// A line past the limit goes on in pieces, for rmcp to refuse.
pub fn mended_lines(stdout: impl AsyncRead + Send + Unpin + 'static) -> impl AsyncRead + Send + Unpin {
    let lines = stream::try_unfold(BufReader::new(stdout), |mut stdout| async {
        let mut line = Vec::new();
        let length = (&mut stdout).take(LARGEST_MESSAGE as u64).read_until(b'\n', &mut line).await?;
        io::Result::Ok((length > 0).then(|| (Bytes::from(mended(&line)), stdout)))
    });
    StreamReader::new(lines.fuse().boxed())
}

fn mended_events(events: BoxedSseResponse) -> BoxedSseResponse {
    events.map_ok(|event| Sse { data: event.data.map(|data| mended(data.as_bytes())), ..event }).boxed()
}

/// The stream is cut off after [`LARGEST_MESSAGE`] bytes.
fn events_in(response: reqwest::Response) -> BoxedSseResponse {
    let mut length = 0;
    let pieces = response.bytes_stream().take_while(move |piece| {
        length += piece.as_ref().map_or(0, Bytes::len);
        future::ready(length <= LARGEST_MESSAGE)
    });
    mended_events(SseStream::from_bytes_stream(pieces).boxed())
}

/// A response that holds no answer to its request. It reaches the caller inside [`HttpError::Io`].
#[derive(Debug, thiserror::Error)]
#[error("{status}: {body}")]
pub struct Unanswered {
    pub status: u16,
    pub body: String,
    pub wait: Option<Duration>,
}

#[derive(Clone)]
pub struct Client(pub reqwest::Client);

impl StreamableHttpClient for Client {
    type Error = reqwest::Error;

    /// `_token` is unused, since any token is among the `headers`.
    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let mut request = self.0.post(&*uri).headers(headers.into_iter().collect());
        if let Some(session) = &session {
            request = request.header(HEADER_SESSION_ID, &**session);
        }
        let request = request.header(ACCEPT, format!("{EVENT_STREAM_MIME_TYPE}, {JSON_MIME_TYPE}"));
        let body = digits::unmarked(&json::encode(&message)).into_owned();
        let mut response = request.header(CONTENT_TYPE, JSON_MIME_TYPE).body(body).send().await?;

        let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let is_events =
            header(CONTENT_TYPE.as_str()).is_some_and(|it| it.to_lowercase().starts_with(EVENT_STREAM_MIME_TYPE));
        let (status, opened) = (response.status().as_u16(), header(HEADER_SESSION_ID));
        let asked = if let JsonRpcMessage::Request(request) = message { Some(request.id) } else { None };
        match status {
            202 | 204 => return Ok(StreamableHttpPostResponse::Accepted),
            200..300 if asked.is_none() => return Ok(StreamableHttpPostResponse::Accepted),
            200..300 if is_events => return Ok(StreamableHttpPostResponse::Sse(events_in(response), opened)),
            404 if session.is_some() => return Err(HttpError::SessionExpired),
            _ => {}
        }

        let body = http::read_body(&mut response, LARGEST_MESSAGE).await;
        match (status, body.error) {
            (200..300, Some(error)) => return Err(error.into()),
            (200..300, _) if body.is_over_limit => {
                return Err(HttpError::ResponseBodyTooLarge { max_size: LARGEST_MESSAGE });
            }
            _ => {}
        }
        let body = mended(&body.bytes);
        let answer = serde_json::from_str(&body).ok().filter(|answer| match answer {
            JsonRpcMessage::Response(_) => status < 300,
            // A 401, 403 or 429 says more than any error code in the body.
            JsonRpcMessage::Error(error) => asked.is_some() && error.id == asked && ![401, 403, 429].contains(&status),
            _ => false,
        });
        answer.map(|answer| StreamableHttpPostResponse::Json(answer, opened)).ok_or_else(|| {
            let wait = wait::stated(response.headers(), &json::parse_or_text(&body), "", Timestamp::now());
            io::Error::other(Unanswered { status, body, wait }).into()
        })
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.0.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        self.0.get_stream(uri, session, last_event, token, headers).await.map(mended_events)
    }
}
