//! The HTTP client under rmcp's transport.
//!
//! Servers that turn a request away often answer with a JSON-RPC error that has no id, or one of their
//! own. rmcp cannot tell whose that is, and would leave the call to time out. Here it is still plain:
//! it came in the response to that call.

use std::collections::HashMap;
use std::sync::Arc;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcError, JsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse};

pub type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct Client(pub reqwest::Client);

impl StreamableHttpClient for Client {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let asked = if let JsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
        match self.0.post_message(uri, message, session, token, headers).await? {
            StreamableHttpPostResponse::Json(JsonRpcMessage::Error(JsonRpcError { id, error, .. }), _)
                if id.is_none() || id != asked =>
            {
                // rmcp has dropped the status. The official servers word their 400s so, and the code is no
                // guide: Python's has given "invalid request" for a call that was cut off.
                let status = if error.message.starts_with("Bad Request") { "HTTP 400: " } else { "" };
                Err(HttpError::UnexpectedServerResponse(format!("{status}{error}").into()))
            }
            response => Ok(response),
        }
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
        self.0.get_stream(uri, session, last_event, token, headers).await
    }
}
