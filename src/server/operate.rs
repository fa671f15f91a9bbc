//! What an operator asks of the daemon.

use std::time::Duration;

use axum::extract::State;
use axum::{Extension, Json};
use rienda_actors::job::{Command, JobId, Sender};
use rienda_actors::lane::{LaneStatus, TOOLS};
use serde::Deserialize;

use super::extract::{Body, Path};
use super::view::{Drain, Reloaded, Status};
use super::{ApiError, Shared};
use crate::desk::view::{Changed, Erased, Erasure, ForMany, Job};
use crate::host::vitals;
use crate::intake::{check_provider, schedule};
use crate::observe::costs;

const HEALTH_TIME: Duration = Duration::from_secs(3);

pub async fn status(State(host): Shared) -> Result<Json<Status>, ApiError> {
    let (tools, lanes) = host.engine.lanes().await.into_iter().partition(LaneStatus::is_tool);
    Ok(Json(Status {
        version: env!("CARGO_PKG_VERSION").into(),
        pid: std::process::id(),
        started_at: host.started_at,
        listen: host.listen,
        draining: host.engine.gates().await.is_some_and(|gates| gates.draining),
        jobs: host.desk.counts().await?,
        lanes,
        tools,
        hosts: host.engine.hosts(),
        budgets: costs::budgets(&host.engine).await?,
        vendor_batches: host.engine.shipments().await?,
        withheld: host.engine.format().withheld(),
        inbox: host.desk.inbox_size().await?,
        disabled: host.loaded().disabled.clone(),
        trouble: host.trouble().map(|error| error.0),
        schedules: schedule::statuses(&host.engine, &host.loaded().config).await?,
    }))
}

pub async fn health(State(host): Shared) -> Result<&'static str, ApiError> {
    let checks = async {
        host.engine.gates().await.ok_or_else(|| ApiError::unavailable("the supervisor has ended"))?;
        Ok(vitals::check(&host).await.map(|()| "ok\n")?)
    };
    tokio::time::timeout(HEALTH_TIME, checks)
        .await
        .map_err(|_| ApiError::unavailable("the supervisor or the store does not answer"))?
}

pub async fn reload(State(host): Shared) -> Result<Json<Reloaded>, ApiError> {
    let loaded = host.reload().await.map_err(|error| ApiError::bad_request(format!("nothing was changed\n{error}")))?;
    Ok(Json(Reloaded { disabled: loaded.disabled.clone() }))
}

pub async fn drain(State(host): Shared, Body(Drain { draining }): Body<Drain>) -> Result<Json<Status>, ApiError> {
    host.engine.drain(draining).await;
    status(State(host)).await
}

pub async fn backup(State(host): Shared) -> Result<axum::body::Body, ApiError> {
    let copy = host.back_up().await.map_err(|error| ApiError::unavailable(format!("{error:#}")))?;
    Ok(axum::body::Body::from_stream(tokio_util::io::ReaderStream::with_capacity(
        tokio::fs::File::from_std(copy),
        256 << 10,
    )))
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Pause,
    Resume,
}

pub async fn provider(
    State(host): Shared,
    Path((name, action)): Path<(String, Action)>,
) -> Result<Json<Vec<LaneStatus>>, ApiError> {
    if name != TOOLS {
        check_provider(&host.engine.settings(), &name).map_err(ApiError::not_found)?;
    }
    let setting = tokio::time::timeout(Duration::from_secs(10), host.engine.set_paused(&name, action == Action::Pause));
    setting.await.map_err(|_| {
        ApiError::unavailable("it is in force, but the store has not taken it yet; see the daemon's log")
    })?;
    Ok(Json(host.engine.lanes().await.into_iter().filter(|lane| lane.provider == name).collect()))
}

pub async fn command(
    State(host): Shared,
    Extension(by): Extension<Sender>,
    Path(id): Path<JobId>,
    Body(command): Body<Command>,
) -> Result<Json<Job>, ApiError> {
    Ok(Json(host.desk.command(&id, &command, &by).await?))
}

pub async fn commands(
    State(host): Shared,
    Extension(by): Extension<Sender>,
    Body(request): Body<ForMany>,
) -> Result<Json<Changed>, ApiError> {
    Ok(Json(host.desk.command_many(&request, &by).await?))
}

/// The erasure goes on if the caller hangs up, as a proxy may while a large database is rewritten.
pub async fn erase(State(host): Shared, Body(erasure): Body<Erasure>) -> Result<Json<Erased>, ApiError> {
    let erasing = tokio::spawn(async move {
        let erased = host.desk.erase(&erasure).await;
        // A job may have been waiting for a key that an erased job held.
        host.engine.look_for_work();
        erased
    });
    Ok(Json(erasing.await.map_err(ApiError::unavailable)??))
}
