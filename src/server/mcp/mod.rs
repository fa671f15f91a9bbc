//! The MCP server: each task is a tool. It keeps no session, so any host answers any request.
//!
//! It does not use `rmcp`'s server half. Five methods need little of that, its code would be memory in every daemon,
//! and it reads arguments into a tree that rounds long numbers.

mod calls;
pub mod rpc;
mod tools;
mod waiting;

use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use rienda_actors::job::Sender;
use serde_json::json;

use self::rpc::{Code, Request};
use super::Shared;
use super::extract::Bytes;
use crate::host::Caller;

/// The protocol version that has no `initialize`, and that each request names instead.
const STATELESS: &str = "2026-07-28";
/// Newest first.
const WITH_HANDSHAKE: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const INSTRUCTIONS: &str = "Each tool but rienda_wait and rienda_cancel starts a job, which is stored and outlasts \
    this conversation. If a call answers with a job that is not finished, pass its id to rienda_wait. To call the tool \
    again would start a second job.";

pub async fn handle(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Extension(sender): Extension<Sender>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request = match Request::read(&body.bytes) {
        Ok(Some(request)) => request,
        Ok(None) => return StatusCode::ACCEPTED.into_response(),
        Err(refusal) => return rpc::respond(StatusCode::BAD_REQUEST, refusal),
    };
    if let Err(refusal) = check(&request, &headers) {
        return rpc::respond(StatusCode::BAD_REQUEST, refusal);
    }
    let (server, capabilities) =
        (json!({"name": "rienda", "version": env!("CARGO_PKG_VERSION")}), json!({"tools": {}}));
    let result = match &*request.method {
        "initialize" => {
            let asked = request.text("protocolVersion");
            let version = WITH_HANDSHAKE.into_iter().find(|known| Some(*known) == asked.as_deref());
            json!({
                "protocolVersion": version.unwrap_or(WITH_HANDSHAKE[0]),
                "capabilities": capabilities, "serverInfo": server, "instructions": INSTRUCTIONS,
            })
        }
        "server/discover" => json!({
            "supportedVersions": versions(), "capabilities": capabilities, "instructions": INSTRUCTIONS,
            "ttlMs": 0, "cacheScope": "private", "_meta": {"io.modelcontextprotocol/serverInfo": server},
        }),
        "ping" => json!({}),
        "tools/list" => {
            json!({"tools": tools::list(&host.loaded().offers(&caller)), "ttlMs": 0, "cacheScope": "private"})
        }
        "tools/call" => return calls::call(host, &caller, &sender, request).await,
        _ => {
            let status = if request.version.is_some() { StatusCode::NOT_FOUND } else { StatusCode::OK };
            return rpc::respond(status, request.error(Code::NoSuchMethod, "this server has only tools"));
        }
    };
    rpc::respond(StatusCode::OK, request.result(&result.into()))
}

fn versions() -> Vec<&'static str> {
    [STATELESS].into_iter().chain(WITH_HANDSHAKE).collect()
}

fn check(request: &Request, headers: &HeaderMap) -> Result<(), String> {
    if let Some(version) = request.version.as_deref().filter(|version| !versions().contains(version)) {
        let data = json!({"supported": versions(), "requested": version});
        return Err(rpc::error(&request.id, Code::UnknownVersion, "this version of MCP is not known", Some(data)));
    }
    // The headers must agree with the body, since a proxy may have let the request through on what they say.
    let differs = |header, own: Option<&str>| headers.get(header).is_some_and(|said| said.to_str().ok() != own);
    let is_other_tool = request.method == "tools/call" && differs("mcp-name", request.text("name").as_deref());
    if differs("mcp-method", Some(&request.method)) || is_other_tool {
        return Err(request.error(Code::HeaderMismatch, "`Mcp-Method` or `Mcp-Name` differs from the body"));
    }
    Ok(())
}
