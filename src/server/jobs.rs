//! Submitting, reading, waiting for and cancelling jobs.

use std::ops::RangeInclusive;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use rienda_actors::job::{self, Command, JobId, Sender, Via};
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Body, Path, Query};
use super::filter::filtered_query;
use super::view::{ErrorBody, Submit};
use super::{ApiError, Shared, access, follow, live};
use crate::desk::LARGEST_PAGE;
use crate::desk::view::{Job, Page};
use crate::host::{Caller, Host};
use crate::intake::new_job;

pub fn within(name: &str, value: u32, range: RangeInclusive<u32>) -> Result<u32, ApiError> {
    let outside = || ApiError::bad_request(format!("`{name}` must be from {} to {}", range.start(), range.end()));
    range.contains(&value).then_some(value).ok_or_else(outside)
}

/// Submit a job
///
/// The job is durable before this answers.
#[utoipa::path(post, path = "/v1/jobs", request_body = Submit,
    params(("Idempotency-Key" = Option<String>, Header, description = "The job's key. It lasts `keep` and 30 days more.")),
    responses(
        (status = 201, description = "A new job.", body = Job),
        (status = 200, description = "The job that already has this key.", body = Job),
        (status = 422, description = "The key was used with another input.", body = ErrorBody),
        (status = "default", description = "The request was refused, and nothing was stored.", body = ErrorBody),
    ))]
pub async fn submit(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    Body(submit): Body<Submit>,
) -> Result<(StatusCode, Json<Job>), ApiError> {
    let header =
        headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).trim_matches('"').to_owned());
    if header.is_some() && submit.key.is_some() && header != submit.key {
        return Err(ApiError::bad_request("`key` and `Idempotency-Key` differ; send one of them"));
    }
    let (id, is_new) = accept(&host, &caller, Submit { key: header.or(submit.key), ..submit }).await?;
    let mut job = host.desk.job(&id).await?;
    // No `stream_url` on the socket: no browser reaches it, and what the command line prints ends up in logs.
    if !matches!(caller, Caller::Socket) {
        job.stream_url = Some(live::link(&host, &id, &headers).await?);
    }
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(job)))
}

/// Stores a job as the caller's own, and says whether it is new.
pub async fn accept(host: &Host, caller: &Caller, submit: Submit) -> Result<(JobId, bool), ApiError> {
    let engine = &host.engine;
    let order = access::order(host, caller, &submit.task, submit.priority.unwrap_or(0), submit.model)?;
    let order = order.at_tier(&engine.settings(), submit.tier)?.at(engine, submit.run_at.as_deref())?;
    let job = new_job(engine.new_id(), &submit.input, submit.key, submit.thread).map_err(ApiError::bad_request)?;
    let lacking = |why| ApiError::bad_request(order.unfit(why, &submit.input));
    order.definition.input_check().check(&submit.input).map_err(lacking)?;
    let (ids, created) = order.submit(engine, vec![job]).await?;
    let id = ids.into_iter().next().ok_or_else(|| ApiError::unavailable("the store returned no job"))?;
    Ok((id, created > 0))
}

filtered_query! {
    pub struct Listing {
        /// The `next` of the page before.
        after: Option<i64>,
        /// The default is 100.
        #[param(minimum = 1, maximum = 1000)]
        limit: Option<u32>,
    }
}

/// List jobs
///
/// A batch's come in the order of its rows, and others oldest first.
#[utoipa::path(get, path = "/v1/jobs", params(Listing), responses(
    (status = 200, description = "One page.", body = Page),
    (status = "default", description = "The request was refused.", body = ErrorBody),
))]
pub async fn list(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Query(listing): Query<Listing>,
) -> Result<Json<Page>, ApiError> {
    let mut filter = listing.filter();
    filter.client = caller.confined_to().map(str::to_owned).or(filter.client);
    let limit = within("limit", listing.limit.unwrap_or(100), 1..=LARGEST_PAGE)?;
    Ok(Json(host.desk.page(&filter, listing.after.unwrap_or(0), limit).await?))
}

/// Read a job, with its journal
#[utoipa::path(get, path = "/v1/jobs/{id}", params(("id" = String, Path)), responses(
    (status = 200, description = "The job.", body = Job),
    (status = "default", description = "The request was refused.", body = ErrorBody),
))]
pub async fn read(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Extension(sender): Extension<Sender>,
    Path(id): Path<JobId>,
) -> Result<Json<Job>, ApiError> {
    // A prompt comes from the config, which a client must not read. The command line needs only the journal.
    let is_explained = caller.is_operator() && sender.via != Via::Cli;
    Ok(Json(if is_explained { host.desk.job_explained(&id).await? } else { host.desk.job_with_journal(&id).await? }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Patience {
    /// In seconds. The default is 30.
    #[param(maximum = 300)]
    timeout: Option<u32>,
}

/// Wait for a job
///
/// Answers when the job has finished or is held, or when the time is up. Look at its `state`.
#[utoipa::path(get, path = "/v1/jobs/{id}/wait", params(("id" = String, Path), Patience), responses(
    (status = 200, description = "The job as it is now.", body = Job),
    (status = "default", description = "The request was refused.", body = ErrorBody),
))]
pub async fn wait(
    State(host): Shared,
    Path(id): Path<JobId>,
    Query(patience): Query<Patience>,
) -> Result<Json<Job>, ApiError> {
    let timeout = Duration::from_secs(within("timeout", patience.timeout.unwrap_or(30), 0..=300)?.into());
    let (deadline, mut events) = (tokio::time::Instant::now() + timeout, host.engine.events());
    loop {
        let job = host.desk.job(&id).await?;
        if job.state.is_finished() || job.state == job::State::Held || tokio::time::Instant::now() >= deadline {
            return Ok(Json(job));
        }
        follow::until_rest(&mut events, &id, deadline).await;
    }
}

/// Cancel a job
///
/// It starts no new call, lets one in flight settle, and undoes its finished steps.
#[utoipa::path(post, path = "/v1/jobs/{id}/cancel", params(("id" = String, Path)), responses(
    (status = 200, description = "The job, which may still be settling or undoing.", body = Job),
    (status = 409, description = "It is already done or dead.", body = ErrorBody),
    (status = "default", description = "The request was refused.", body = ErrorBody),
))]
pub async fn cancel(
    State(host): Shared,
    Extension(by): Extension<Sender>,
    Path(id): Path<JobId>,
) -> Result<Json<Job>, ApiError> {
    Ok(Json(host.desk.command(&id, &Command::Cancel, &by).await?))
}
