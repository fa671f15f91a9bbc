//! The lists that the console shows.

use axum::extract::State;
use axum::{Extension, Json};
use rienda_actors::job::JobId;
use serde::Serialize;

use super::extract::Query;
use super::filter::filtered_query;
use super::jobs::within;
use super::{ApiError, Shared};
use crate::desk::LARGEST_PAGE;
use crate::desk::view::{Cause, Findings};
use crate::host::{Caller, Host, Offer};
use crate::intake::check_name;
use crate::store::search::{Among, Search};

filtered_query! {
    pub struct Wanted {
        q: Option<String>,
        #[param(value_type = Option<String>)]
        parent: Option<JobId>,
        before: Option<i64>,
        limit: Option<u32>,
        #[serde(default)]
        whole: bool,
    }
}

pub async fn search(State(host): Shared, Query(mut wanted): Query<Wanted>) -> Result<Json<Findings>, ApiError> {
    find(&host, wanted.parent.take().map_or(Among::All, Among::ChildrenOf), wanted).await
}

pub async fn threads(State(host): Shared, Query(wanted): Query<Wanted>) -> Result<Json<Findings>, ApiError> {
    find(&host, Among::Threads, wanted).await
}

pub async fn inbox(State(host): Shared, Query(wanted): Query<Wanted>) -> Result<Json<Findings>, ApiError> {
    find(&host, Among::Inbox, wanted).await
}

async fn find(host: &Host, among: Among, wanted: Wanted) -> Result<Json<Findings>, ApiError> {
    let (filter, Wanted { q, parent, before, limit, whole, .. }) = (wanted.filter(), wanted);
    if parent.is_some() || (filter.batch.is_some() && among != Among::All) {
        return Err(ApiError::bad_request("`batch` and `parent` go only with /v1/search, and only one at a time"));
    }
    let text = q.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
    text.iter().try_for_each(|text| check_name("search", text)).map_err(ApiError::bad_request)?;
    let limit = within("limit", limit.unwrap_or(50), 1..=LARGEST_PAGE)? as usize;
    Ok(Json(host.desk.search(Search { among, filter, text, before, limit }, whole).await?))
}

#[derive(Serialize)]
pub struct Causes {
    causes: Vec<Cause>,
}

pub async fn dead(State(host): Shared) -> Result<Json<Causes>, ApiError> {
    Ok(Json(Causes { causes: host.desk.causes().await? }))
}

#[derive(Serialize)]
pub struct Tasks {
    tasks: Vec<Offer>,
}

pub async fn tasks(State(host): Shared, Extension(caller): Extension<Caller>) -> Json<Tasks> {
    Json(Tasks { tasks: host.loaded().offers(&caller) })
}
