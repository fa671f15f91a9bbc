//! Talks to the daemon over its socket.

use std::path::Path;

use futures_util::{Stream, TryStreamExt};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::exit::{Exit, Result};
use crate::server::view::ErrorBody;
use crate::{http, state};

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    origin: String,
    /// Where the daemon is looked for, as error messages name it.
    place: String,
}

impl Client {
    pub fn new(state_dir: &Path) -> Result<Self> {
        let socket = state::socket_path(state_dir);
        Self::build(http::builder().unix_socket(&*socket), "http://rienda".into(), socket.display().to_string())
    }

    pub fn for_program(url: String, key: &str) -> Result<Self> {
        let key = http::header("authorization", &format!("Bearer {key}")).map_err(Exit::Usage)?;
        Self::build(http::builder().no_proxy().default_headers([key].into_iter().collect()), url.clone(), url)
    }

    fn build(builder: reqwest::ClientBuilder, origin: String, place: String) -> Result<Self> {
        let http = builder.tls_certs_only([]).pool_max_idle_per_host(0).build();
        Ok(Self { http: http.map_err(|error| Exit::Refused(http::cause(error)))?, origin, place })
    }

    /// Each segment is escaped.
    pub fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let path: String = segments
            .iter()
            .flat_map(|it| ["/".into(), utf8_percent_encode(it, NON_ALPHANUMERIC).to_string()])
            .collect();
        self.http.request(method, format!("{}/v1{path}", self.origin))
    }

    pub async fn check_health(&self) -> Result {
        self.send(self.http.get(format!("{}/healthz", self.origin))).await.map(drop)
    }

    pub async fn get<T: DeserializeOwned>(&self, segments: &[&str], query: &impl Serialize) -> Result<T> {
        self.json(self.request(Method::GET, segments).query(query)).await
    }

    pub async fn post<T: DeserializeOwned>(&self, segments: &[&str], body: &impl Serialize) -> Result<T> {
        self.json(self.request(Method::POST, segments).json(body)).await
    }

    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        parse(&self.send(request).await?.bytes().await.map_err(disconnected)?)
    }

    pub async fn lines(&self, request: RequestBuilder) -> Result<impl Stream<Item = Result<String>> + Unpin + use<>> {
        Ok(lines(self.send(request).await?))
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = self.reach(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let ErrorBody { error } = parse(&response.bytes().await.map_err(disconnected)?)?;
        Err(if error.code == "bad_request" { Exit::Usage(error.message) } else { Exit::Refused(error.message) })
    }

    /// The answer may have any status.
    pub async fn post_to_mcp(&self, message: Vec<u8>) -> Result<Response> {
        self.reach(self.http.post(format!("{}/mcp", self.origin)).body(message)).await
    }

    async fn reach(&self, request: RequestBuilder) -> Result<Response> {
        request
            .send()
            .await
            .map_err(|error| if error.is_connect() { self.no_daemon(error) } else { disconnected(error) })
    }

    fn no_daemon(&self, error: reqwest::Error) -> Exit {
        let (socket, cause) = (&self.place, http::cause(error));
        if cause.contains("Permission denied") {
            return Exit::Refused(format!(
                "this user may not open {socket}; run as the daemon's user, or join its `socket_group`"
            ));
        }
        Exit::NoDaemon(format!("no daemon answers at {socket}"))
    }
}

pub fn lines(response: Response) -> impl Stream<Item = Result<String>> + Unpin {
    let bytes = response.bytes_stream().map_err(|error| std::io::Error::other(http::cause(error)));
    FramedRead::new(StreamReader::new(bytes), LinesCodec::new()).map_err(|error| Exit::Disconnected(error.to_string()))
}

pub fn disconnected(error: reqwest::Error) -> Exit {
    Exit::Disconnected(http::cause(error))
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let unreadable = |error| {
        Exit::Refused(format!("the daemon's answer cannot be read ({error}); is it another version of Rienda?"))
    };
    serde_json::from_slice(bytes).map_err(unreadable)
}
