//! JSON-RPC's envelopes. Each message that is made here is one line.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use rienda_actors::json::Json;
use serde_json::{Value, json};

/// On the answer to a call that waits, so that whoever loses the answer can still name its job.
pub const JOB_HEADER: &str = "rienda-job";

#[derive(Clone, Copy)]
pub enum Code {
    NotJson = -32700,
    NotARequest = -32600,
    NoSuchMethod = -32601,
    BadParams = -32602,
    Internal = -32603,
    HeaderMismatch = -32020,
    UnknownVersion = -32022,
}

pub struct Request {
    pub id: Json,
    pub method: String,
    pub params: Json,
    /// Only versions with no handshake name themselves in a request.
    pub version: Option<String>,
    pub progress_token: Option<Json>,
}

impl Request {
    /// `None` for a message that takes no answer. The error is the answer to one that cannot be read.
    pub fn read(bytes: &[u8]) -> Result<Option<Self>, String> {
        let refuse = |code, why: &str| error(&Json::default(), code, why, None);
        let message = Json::read(bytes).map_err(|why| refuse(Code::NotJson, &format!("it is not JSON: {why}")))?;
        let fields = message.fields();
        let field = |name| fields.iter().find(|(own, _)| own == name).map(|(_, value)| value.clone());
        match (field("id"), field("method").and_then(|method| Some(method.string()?.into_owned()))) {
            (Some(id), Some(method)) => {
                let params = field("params").unwrap_or_default();
                let meta = params.get("_meta").unwrap_or_default();
                let version = meta.get("io.modelcontextprotocol/protocolVersion").map(|it| it.text().into_owned());
                Ok(Some(Self { id, method, params, version, progress_token: meta.get("progressToken") }))
            }
            (None, Some(_)) => Ok(None),
            (_, None) if field("result").or(field("error")).is_some() => Ok(None),
            (_, None) => Err(refuse(Code::NotARequest, "send one object with a `method` at a time")),
        }
    }

    /// One of its parameters.
    pub fn text(&self, name: &str) -> Option<String> {
        Some(self.params.get(name)?.string()?.into_owned())
    }

    pub fn result(&self, result: &Json) -> String {
        let kind = self.version.as_ref().map(|_| ("resultType".into(), Json::of("complete")));
        let result = Json::object(result.fields().into_iter().chain(kind));
        format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, self.id)
    }

    pub fn error(&self, code: Code, message: &str) -> String {
        error(&self.id, code, message, None)
    }

    /// A progress message, or `None` if the request asked for none.
    pub fn progress(&self, progress: u32, message: &str) -> Option<String> {
        let token = self.progress_token.clone()?;
        let params =
            Json::object([("progressToken", token), ("progress", Json::of(&progress)), ("message", Json::of(message))]);
        Some(format!(r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{params}}}"#))
    }
}

pub fn error(id: &Json, code: Code, message: &str, data: Option<Value>) -> String {
    let mut error = json!({"code": code as i32, "message": message});
    data.into_iter().for_each(|data| error["data"] = data);
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

pub fn respond(status: StatusCode, message: String) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], message).into_response()
}
