//! The tools of an MCP server, over stdio or streamable HTTP. All use of rmcp is in this folder.

mod client;
mod content;
mod digits;
mod errors;
mod failure;
mod media;
mod server;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::OnceLock;

use async_trait::async_trait;
use rienda_actors::definition::ToolSpec;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::format::Feature;
use rienda_actors::json::{self, Json};
use rienda_actors::schema::Schema;
use rienda_actors::settings::Effect;
use rienda_actors::time::Period;
use rienda_actors::world::{Outcome, ToolCall};
use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ErrorCode, MetaObject, RequestMetaObject, Tool,
};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use self::failure::CallError;
use self::server::{Server, Session};
use super::{Adapter, OutcomeKind, unkept};
use crate::config::file;
use crate::files::Files;
use crate::text::did_you_mean;

/// The codes with which a server may mean no.
const DECLINING: [ErrorCode; 3] = [ErrorCode::INVALID_PARAMS, ErrorCode::METHOD_NOT_FOUND, ErrorCode::INVALID_REQUEST];

pub struct McpServer {
    server: Server,
    /// What the config says of the effect of all tools, and of each that it names.
    effect: Option<Effect>,
    effects: BTreeMap<String, Option<Effect>>,
    trust_errors: bool,
    files: Files,
    /// The tools that the server first listed as read-only.
    read_only: OnceLock<BTreeSet<String>>,
}

impl McpServer {
    pub fn new(name: &str, config: &file::Mcp, folder: PathBuf, files: Files) -> Result<Self, String> {
        Ok(Self {
            server: Server::new(name, config, folder)?,
            effect: config.effect,
            effects: config.tools.iter().map(|(name, tool)| (name.clone(), tool.effect)).collect(),
            trust_errors: config.trust_errors,
            files,
            read_only: OnceLock::new(),
        })
    }

    async fn send(&self, session: &Session, call: &ToolCall) -> Result<Outcome, ServiceError> {
        let tool = call.tool.split_once('.').map_or("", |(_, tool)| tool);
        if tool == "*" {
            let tools = self.list(session).await?;
            let listed: BTreeMap<_, _> =
                tools.iter().map(|tool| (format!("{}.{}", self.server.name, tool.name), spec(tool))).collect();
            return Ok(Outcome::Done(Json::of(&listed)));
        }
        let mut request = CallToolRequestParams::new(tool.to_owned()).with_arguments(digits::marked(&call.args));
        let meta = [("rienda/call_id".to_owned(), json!(call.id)), ("rienda/job_id".to_owned(), json!(call.job.id))];
        request.meta = Some(RequestMetaObject(MetaObject(meta.into_iter().collect())));
        let response = match session.client.peer().call_tool_once(request).await {
            Err(ServiceError::McpError(error)) if DECLINING.contains(&error.code) => {
                let fault = Fault::new(Class::Server, error.message).with_code(error.code.0.to_string());
                return Ok(self.failed(session, tool, fault).await);
            }
            response => response?,
        };
        self.server.note_answer();
        Ok(match response {
            CallToolResponse::Complete(answer) if answer.is_error == Some(true) => {
                self.failed(session, tool, Fault::new(Class::Server, content::error(&answer))).await
            }
            CallToolResponse::Complete(answer) => self.done(call, tool, answer).await,
            _ => Outcome::Unknown(Fault::new(
                Class::Server,
                "the tool did not finish: it asks for input, or runs on as a task",
            )),
        })
    }

    async fn done(&self, call: &ToolCall, tool: &str, mut answer: CallToolResult) -> Outcome {
        let files = match call.job.format.allows(Feature::Files) {
            true => media::take(&mut answer, tool, &self.files.of(call.job.client.as_deref())).await,
            false => Ok(Vec::new()),
        };
        match (content::done(&answer, &self.server.secrets), files) {
            (_, Err(error)) => unkept(&error),
            (Outcome::Done(result), Ok(files)) => Outcome::Done(media::with_files(result, files)),
            (Outcome::Remarked(result, remark), Ok(files)) => {
                Outcome::Remarked(media::with_files(result, files), remark)
            }
            (other, _) => other,
        }
    }

    async fn list(&self, session: &Session) -> Result<Vec<Tool>, ServiceError> {
        let tools = session.client.list_all_tools().await?;
        let read_only = tools.iter().filter(|tool| hint(tool) == Effect::None).map(|tool| tool.name.to_string());
        if self.read_only.set(read_only.collect()).is_ok() {
            for tool in self.effects.keys().filter(|name| tools.iter().all(|tool| tool.name != **name)) {
                let (server, hint) = (&self.server.name, did_you_mean(tool, tools.iter().map(|tool| &*tool.name)));
                tracing::warn!(server, tool, "the config has settings for a tool that its MCP server lacks; {hint}");
            }
        }
        Ok(tools)
    }

    /// An error is a refusal only where the tool cannot have acted.
    async fn failed(&self, session: &Session, tool: &str, fault: Fault) -> Outcome {
        let said = self.server.secrets.redact(&fault.message);
        let is_harmless = errors::proves_that_nothing_ran(tool, &fault.message) || self.only_reads(session, tool).await;
        let (verdict, message) = match errors::is_about_the_result(&said) {
            _ if is_harmless => (OutcomeKind::Refused, said),
            true => (OutcomeKind::Errored, format!("the tool failed, and may have acted first: {said}")),
            false if self.trust_errors => (OutcomeKind::Refused, said),
            false => {
                let cure =
                    format!("if its errors never follow an effect, set `trust_errors` in [mcp.{}]", self.server.name);
                (OutcomeKind::Errored, format!("the tool failed, and may have acted first; {cure}. It said: {said}"))
            }
        };
        verdict.outcome(Json::default, || Fault { message, ..fault })
    }

    /// The server's read-only hint is believed here, even where it is not trusted with sending a call again.
    async fn only_reads(&self, session: &Session, tool: &str) -> bool {
        match self.effects.get(tool).copied().flatten().or(self.effect) {
            Some(Effect::None) => true,
            Some(Effect::Once) => false,
            Some(Effect::Idempotent) | None => {
                // A job lists the tools once, and may have done so before a restart or a reload.
                let is_known = self.read_only.get().is_some() || self.list(session).await.is_ok();
                is_known && self.read_only.get().is_some_and(|tools| tools.contains(tool))
            }
        }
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
        let CallError { verdict, fault, ends_session } = match timeout_at(deadline, self.send(&session, call)).await {
            Ok(Ok(outcome)) => return outcome,
            Ok(Err(error)) => CallError::from(error),
            Err(_) => CallError::lost(Class::Timeout, format!("gave no answer within {}", Period(self.server.timeout))),
        };
        let fault = match ends_session {
            true => self.server.abandon(&session, fault).await,
            false => self.server.explain(fault, ""),
        };
        verdict.outcome(Json::default, || fault)
    }
}

fn hint(tool: &Tool) -> Effect {
    match tool.annotations.as_ref().map(|hints| (hints.read_only_hint, hints.idempotent_hint)) {
        Some((Some(true), _)) => Effect::None,
        Some((_, Some(true))) => Effect::Idempotent,
        _ => Effect::Once,
    }
}

fn spec(tool: &Tool) -> ToolSpec {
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
    ToolSpec {
        description: tool.description.as_deref().unwrap_or_default().to_owned(),
        parameters,
        hint: Some(hint(tool)),
    }
}
