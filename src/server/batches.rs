//! Files of jobs.

use std::collections::BTreeMap;
use std::io::Seek;

use axum::body::Body as RequestBody;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use futures_util::StreamExt;
use rienda_actors::job::Sender;
use rienda_actors::price::Tier;
use rienda_actors::store::{Attach, Group};
use rienda_actors::time;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use super::extract::{Body, Path, Query};
use super::view::{self, BatchName, Definitions, InUse, SubmitBatch, Survey};
use super::{ApiError, Shared, access};
use crate::desk::LARGEST_PAGE;
use crate::desk::batches::{BatchPage, BatchStatus};
use crate::desk::view::Page;
use crate::host::Caller;
use crate::intake::batch::{Batch, Choices, LARGEST_FILE, Sight, Uses, output_columns, scratch_failed};
use crate::intake::{rows, stored_definition};
use crate::sheet::{self, Sheet};

const PAGE: usize = 1000;

pub async fn submit(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Extension(sender): Extension<Sender>,
    Query(query): Query<SubmitBatch>,
    body: RequestBody,
) -> Result<Json<view::Batch>, ApiError> {
    let scratch = host.loaded().config.state_dir();
    // Read first: a client that is refused while it still writes sees a broken pipe and no reason.
    let file = receive(body, &scratch).await?;
    let order = access::order(&host, &caller, &query.task, query.priority.unwrap_or(0), query.model)?;
    let order = order.at_tier(&host.engine.settings(), query.tier)?.at(&host.engine, query.run_at.as_deref())?;
    let begins = order.terms.delay.map(|delay| time::show(delay.until(), &host.engine.settings().zone));
    let (definition, loaded) = (order.definition.clone(), host.loaded());
    if query.reuse && query.thread.is_some() {
        return Err(ApiError::bad_request("the jobs of a thread see its history, so none can reuse another's result"));
    }
    let choices = Choices {
        reuse: query.reuse.then(|| Sight::of(&Uses::of(&definition).with_tools(&definition, &loaded.config.file))),
        redo: query.redo.map(|redo| (redo, sender)),
        sheet: query.sheet,
        sample: query.sample,
        max_dead: query.max_dead,
        most_rows: query.most_rows,
    };
    let encoding = query.encoding.as_deref().map(rows::encoding).transpose().map_err(ApiError::bad_request)?;
    let batch = Batch {
        order: order.capped(&host.engine, query.max_cost)?,
        file_name: query.file_name.unwrap_or_else(|| "the body".into()),
        encoding,
        every_row: query.every_row,
        name: query.batch,
        // A caller that does not wait prints no results, so a finished batch need not stay open for it to ask again.
        attach: if query.wait { Attach::UntilClosed } else { Attach::WhileUnfinished },
        key_field: query.key_field,
        thread: query.thread,
        scratch,
        choices,
    };
    let queued = batch.submit(&host.engine, file).await?;
    Ok(Json(view::Batch {
        batch: queued.name,
        rows: queued.rows,
        created: queued.created,
        columns: queued.columns,
        output_columns: output_columns(&definition),
        begins,
        sampled: queued.sampled,
        table: queued.table,
        tier: definition.all_agents().map(|agent| agent.tier).find(|tier| *tier == Tier::Batch).unwrap_or_default(),
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    before: Option<i64>,
    limit: Option<u32>,
}

pub async fn list(
    State(host): Shared,
    Query(Paging { before, limit }): Query<Paging>,
) -> Result<Json<BatchPage>, ApiError> {
    Ok(Json(host.desk.batches(before, limit.unwrap_or(20).clamp(1, LARGEST_PAGE)).await?))
}

pub async fn read(State(host): Shared, Path(name): Path<String>) -> Result<Json<BatchStatus>, ApiError> {
    let batch = host.desk.batch(&name).await?;
    let forecast = host.desk.forecast(&batch, &host.engine.lanes().await).await?;
    Ok(Json(BatchStatus { forecast, ..batch }))
}

/// Reads the batch that is named `close`, whose path is also that of the route which closes batches.
pub async fn read_the_one_named_close(host: Shared) -> Result<Json<BatchStatus>, ApiError> {
    read(host, Path("close".into())).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    format: sheet::Format,
}

pub async fn download(
    State(host): Shared,
    Path(name): Path<String>,
    Query(Wanted { format }): Query<Wanted>,
) -> Result<impl IntoResponse, ApiError> {
    let unwritten = |error| ApiError::unavailable(format!("cannot write the results: {error}"));
    let (scratch, filter) = (host.loaded().config.state_dir(), Group::Batch(name.clone()).filter());
    let (mut sheet, mut after) =
        (Sheet::new(format, host.desk.batch(&name).await?.about, &scratch).map_err(unwritten)?, 0);
    while let Page { jobs, next: Some(next) } = host.desk.page(&filter, after, LARGEST_PAGE).await? {
        jobs.iter().try_for_each(|job| sheet.push(job)).map_err(unwritten)?;
        after = next;
    }
    let write = move || {
        let mut file = tempfile::tempfile_in(scratch)?;
        sheet.finish(&file).and_then(|_| file.rewind()).map(|()| file)
    };
    let file = tokio::task::spawn_blocking(write).await.map_err(std::io::Error::other).flatten().map_err(unwritten)?;
    let disposition = format!("attachment; filename=\"results.{format}\"");
    let body = RequestBody::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10));
    Ok(([(CONTENT_TYPE, format.media_type().to_owned()), (CONTENT_DISPOSITION, disposition)], body))
}

pub async fn close(State(host): Shared, Body(name): Body<BatchName>) -> Result<Json<BatchName>, ApiError> {
    host.engine.store().close_batch(&name.batch).await?;
    Ok(Json(name))
}

/// What a task is now, and what it was for some stored jobs.
pub async fn definitions(
    State(host): Shared,
    Body(Survey { task, group }): Body<Survey>,
) -> Result<Json<Definitions>, ApiError> {
    let (mut counts, mut after) = (BTreeMap::<_, (u64, u64)>::new(), 0);
    while let Some(group) = &group
        && let page @ [.., last] = &*host.engine.store().list(&group.filter(), after, PAGE).await?
    {
        after = last.cursor;
        for job in page {
            let (jobs, unfinished) = counts.entry(job.row.definition.clone()).or_default();
            *jobs += 1;
            *unfinished += u64::from(!job.row.summary.state.is_finished());
        }
    }
    let mut stored = Vec::new();
    for (hash, (jobs, unfinished)) in counts {
        stored.extend(stored_definition(&host.engine, &hash).await?.map(|definition| InUse {
            definition,
            jobs,
            unfinished,
        }));
    }
    let current = host.engine.settings().tasks.get(&task).cloned();
    Ok(Json(Definitions { config: host.loaded().config.digest(), current, stored }))
}

async fn receive(body: RequestBody, scratch: &std::path::Path) -> Result<std::fs::File, ApiError> {
    let mut file = tokio::fs::File::from_std(tempfile::tempfile_in(scratch).map_err(scratch_failed)?);
    let (mut chunks, mut size) = (body.into_data_stream(), 0);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| ApiError::bad_request(format!("the file broke off: {error}")))?;
        size += chunk.len() as u64;
        if size > LARGEST_FILE {
            return Err(ApiError::too_large(LARGEST_FILE));
        }
        file.write_all(&chunk).await.map_err(scratch_failed)?;
    }
    file.flush().await.map_err(scratch_failed)?;
    let mut file = file.into_std().await;
    file.rewind().map_err(scratch_failed)?;
    Ok(file)
}
