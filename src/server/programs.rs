//! `call`, `once`, waits and history, for a running program and with its key.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use rienda_actors::json;
use rienda_actors::pause::{self, Pause};
use rienda_actors::program::{CallResult, Ended};
use rienda_actors::world::JobFacts;

use super::extract::Body;
use super::view::{CallTool, Called, History, Once, OnceTurn};
use super::{ApiError, Shared, bearer};
use crate::desk::view::ThreadName;
use crate::host::Host;
use crate::intake::check_name;
use crate::programs::{Session, Turn};

pub struct Program(Arc<Session>);

impl FromRequestParts<Arc<Host>> for Program {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, host: &Arc<Host>) -> Result<Self, ApiError> {
        let unknown = || {
            ApiError::new(
                StatusCode::UNAUTHORIZED,
                "unauthorized",
                "this takes the $RIENDA_KEY of a program that is still running",
            )
        };
        bearer(&parts.headers).and_then(|key| host.loaded().sessions.by_key(key)).map(Self).ok_or_else(unknown)
    }
}

impl From<Ended> for ApiError {
    fn from(ended: Ended) -> Self {
        Self::new(StatusCode::GONE, "refused", ended)
    }
}

fn settled(result: CallResult) -> Result<json::Json, ApiError> {
    result.map_err(|why| ApiError::new(StatusCode::CONFLICT, "refused", why))
}

pub async fn call(session: Program, Body(CallTool { tool, args }): Body<CallTool>) -> Result<Json<Called>, ApiError> {
    if args.is_too_deep() || check_name("tool", &tool).is_err() || tool.starts_with(':') {
        return Err(ApiError::bad_request(format!(
            "name a tool in the config, with arguments nested at most {} deep",
            json::MAX_DEPTH
        )));
    }
    session.result_of(tool, args).await
}

/// A sleep, or a wait for a signal.
pub async fn wait(session: Program, Body(pause): Body<Pause>) -> Result<Json<Called>, ApiError> {
    session.result_of(pause::TOOL.into(), json::Json::of(&pause)).await
}

/// The job's own messages, and the jobs that came before it in its thread.
pub async fn history(State(host): Shared, Program(session): Program) -> Result<Json<History>, ApiError> {
    let JobFacts { thread, client, input, earlier_inputs, .. } = session.job.clone();
    let earlier = match thread {
        Some(name) => host.desk.thread(&ThreadName { name, client }).await?,
        None => Vec::new(),
    };
    Ok(Json(History { inputs: earlier_inputs.into_iter().chain([input]).collect(), earlier }))
}

impl Program {
    async fn result_of(&self, tool: String, args: json::Json) -> Result<Json<Called>, ApiError> {
        let result = self.0.link.call(tool.clone(), args, None).await?;
        // A call that is refused before it is planned leaves no record, and the program may keep quiet about it.
        if let Err(detail) = &result {
            tracing::warn!(job = self.0.job.id.as_str(), tool, detail, "program's call refused");
        }
        let result = settled(result)?;
        self.0.masks.learn(&result);
        Ok(Json(Called { result }))
    }
}

pub async fn once(Program(session): Program, Body(Once { key, ran }): Body<Once>) -> Result<Json<OnceTurn>, ApiError> {
    check_name("key", &key).map_err(ApiError::bad_request)?;
    Ok(Json(match session.once(key, ran.map(|ran| (ran.call_id, ran.exit_status, ran.stdout))).await? {
        Turn::Run(call_id) => OnceTurn::Run { call_id },
        Turn::Settled(result) => OnceTurn::Done { stdout: settled(result)?.text().into_owned() },
    }))
}
