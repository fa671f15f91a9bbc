//! `/metrics` and the report.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use rienda_actors::time::Period;
use serde::Deserialize;

use super::extract::Query;
use super::{ApiError, Shared};
use crate::observe::costs::{By, Costs};
use crate::observe::report::TrafficReport;

pub async fn metrics(State(host): Shared) -> Result<impl IntoResponse, ApiError> {
    Ok((
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        host.observatory.metrics(&host.engine, host.started_at).await?,
    ))
}

#[derive(Deserialize)]
pub struct Window {
    since: Period,
}

pub async fn report(State(host): Shared, Query(window): Query<Window>) -> Result<Json<TrafficReport>, ApiError> {
    Ok(Json(host.desk.report(window.since.0).await?))
}

#[derive(Deserialize)]
pub struct Breakdown {
    since: Period,
    by: By,
}

pub async fn costs(
    State(host): Shared,
    Query(Breakdown { since, by }): Query<Breakdown>,
) -> Result<Json<Costs>, ApiError> {
    Ok(Json(host.desk.costs(since.0, by).await?))
}
