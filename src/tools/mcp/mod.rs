//! The tools of an MCP server, over stdio or streamable HTTP. All use of rmcp is in this folder.

mod client;
mod failure;
mod server;

use std::collections::BTreeMap;
use std::path::PathBuf;

use async_trait::async_trait;
use rienda_actors::definition::ToolSpec;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json;
use rienda_actors::schema::Schema;
use rienda_actors::settings::Effect;
use rienda_actors::time::Period;
use rienda_actors::world::{Outcome, ToolCall};
use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult, MetaObject, RequestMetaObject, Tool};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use self::failure::Failure;
use self::server::{Server, Session};
use super::{Adapter, LARGEST_RESULT, Verdict, result};
use crate::config::file;

pub struct McpServer {
    server: Server,
}

impl McpServer {
    pub fn new(name: &str, config: &file::Mcp, folder: PathBuf) -> Result<Self, String> {
        Ok(Self { server: Server::new(name, config, folder)? })
    }

    async fn send(&self, session: &Session, call: &ToolCall) -> Result<Outcome, ServiceError> {
        let tool = call.tool.split_once('.').map_or("", |(_, tool)| tool);
        if tool == "*" {
            let tools = session.client.list_all_tools().await?;
            let listed: BTreeMap<_, _> =
                tools.iter().map(|tool| (format!("{}.{}", self.server.name, tool.name), spec(tool))).collect();
            return Ok(Outcome::Done(json!(listed)));
        }
        let mut request = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(call.args.as_object().cloned().unwrap_or_default());
        let meta = [("rienda/call_id".to_owned(), json!(call.id)), ("rienda/job_id".to_owned(), json!(call.job.id))];
        request.meta = Some(RequestMetaObject(MetaObject(meta.into_iter().collect())));
        let response = session.client.peer().call_tool_once(request).await?;
        self.server.note_answer();
        Ok(match response {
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
        let said = self.server.secrets.redact(&blocks.collect::<Vec<_>>().join("\n"));
        let done = || {
            let whole = answer
                .structured_content
                .as_ref()
                .map_or(said.clone(), |it| self.server.secrets.redact(&it.to_string()));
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
        let deadline = Instant::now() + self.server.timeout;
        let session = match self.server.session(deadline).await {
            Ok(session) => session,
            Err(fault) => return Outcome::NotRun(fault),
        };
        let Failure { verdict, fault, ends_session } = match timeout_at(deadline, self.send(&session, call)).await {
            Ok(Ok(outcome)) => return outcome,
            Ok(Err(error)) => Failure::from(error),
            Err(_) => Failure::lost(Class::Timeout, format!("gave no answer within {}", Period(self.server.timeout))),
        };
        let fault = match ends_session {
            true => self.server.abandon(&session, fault).await,
            false => self.server.explain(fault, ""),
        };
        verdict.outcome(|| Value::Null, || fault)
    }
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
        if json::too_deep(&schema) { Err("it is nested too deep".to_owned()) } else { Schema::mended(schema) };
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
