//! What an operator asks of the daemon.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use futures_util::future::join_all;
use rienda_actors::CommandError;
use rienda_actors::clock::is_ahead;
use rienda_actors::job::{self, Command, JobId};
use rienda_actors::lane::{LaneStatus, TOOLS};
use rienda_actors::store::Filter;
use serde::Deserialize;

use super::extract::{Body, Path};
use super::view::{Changed, Drain, ForMany, Job, Reloaded, Status};
use super::{ApiError, Shared, jobs};
use crate::daemon::{Host, vitals};
use crate::intake::{check_provider, schedule};

/// How many jobs' commands share a commit.
const PAGE: usize = 256;
const HEALTH_TIME: Duration = Duration::from_secs(3);

pub async fn status(State(host): Shared) -> Result<Json<Status>, ApiError> {
    let (tools, lanes) = host.engine.lanes().await.into_iter().partition(LaneStatus::is_tool);
    Ok(Json(Status {
        version: env!("CARGO_PKG_VERSION").into(),
        pid: std::process::id(),
        started_at: host.started_at,
        listen: host.listen,
        draining: host.engine.gates().await.is_some_and(|gates| gates.draining),
        jobs: host.engine.store().counts(None).await?,
        lanes,
        tools,
        hosts: host.engine.hosts(),
        withheld: host.engine.format().withheld(),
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

fn check(host: &Host, command: &Command) -> Result<(), ApiError> {
    if let Command::Retry { model: Some(model) } = command {
        check_provider(&host.engine.settings(), model.provider())?;
    }
    Ok(())
}

pub async fn command(
    State(host): Shared,
    Path(id): Path<JobId>,
    Body(command): Body<Command>,
) -> Result<Json<Job>, ApiError> {
    check(&host, &command)?;
    host.engine.command(&id, &command).await?;
    jobs::find(&host.engine, &id).await.map(Json)
}

pub async fn commands(
    State(host): Shared,
    Body(ForMany { filter, command }): Body<ForMany>,
) -> Result<Json<Changed>, ApiError> {
    check(&host, &command)?;
    if let Some(batch) = &filter.batch
        && host.engine.store().counts(Some(batch)).await?.values().all(|jobs| *jobs == 0)
    {
        return Err(ApiError::not_found(format!("there is no batch `{batch}`; `rienda jobs --json` shows each job's")));
    }
    let state = if matches!(command, Command::Release { .. }) { job::State::Held } else { job::State::Dead };
    let filter = Filter { state: Some(state), ..filter };
    let (mut jobs, mut after, began) = (Vec::new(), 0, host.engine.now());
    loop {
        let page = host.engine.store().list(&filter, after, PAGE).await?;
        let Some(last) = page.last() else { return Ok(Json(Changed { jobs })) };
        after = last.cursor;
        // A job that several rows share must not be retried again if it dies meanwhile.
        let meanwhile = |at| at > began && !is_ahead(at, host.engine.now());
        let earlier = page.into_iter().filter(|job| !job.row.summary.finished_at.is_some_and(meanwhile));
        let ids: Vec<_> = earlier.map(|job| job.row.id).collect();
        for (outcome, id) in
            join_all(ids.iter().map(|id| host.engine.command(id, &command))).await.into_iter().zip(&ids)
        {
            match outcome {
                Ok(()) => jobs.push(id.clone()),
                Err(CommandError::Store(error)) => return Err(error.into()),
                Err(error) => tracing::info!(job = %id, %error, "a job was passed over"),
            }
        }
    }
}
