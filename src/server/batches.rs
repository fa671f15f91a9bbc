//! Files of jobs.

use std::collections::BTreeMap;
use std::io::Seek;

use axum::body::Body as RequestBody;
use axum::extract::State;
use axum::{Extension, Json};
use futures_util::StreamExt;
use rienda_actors::store::Attach;
use rienda_actors::time;
use tokio::io::AsyncWriteExt;

use super::extract::{Body, Query};
use super::view::{self, BatchName, Definitions, InUse, SubmitBatch, Survey};
use super::{ApiError, Shared, access};
use crate::host::Caller;
use crate::intake::batch::{Batch, LARGEST_FILE, scratch_failed};
use crate::intake::{rows, stored_definition};

const PAGE: usize = 1000;

pub async fn submit(
    State(host): Shared,
    Extension(caller): Extension<Caller>,
    Query(query): Query<SubmitBatch>,
    body: RequestBody,
) -> Result<Json<view::Batch>, ApiError> {
    let scratch = host.loaded().config.state_dir();
    // Read first: a client that is refused while it still writes sees a broken pipe and no reason.
    let file = receive(body, &scratch).await?;
    let order = access::order(&host, &caller, &query.task, query.priority.unwrap_or(0), query.model)?;
    let order = order.at(&host.engine, query.run_at.as_deref())?;
    let begins = order.terms.delay.map(|delay| time::show(delay.until(), &host.engine.settings().zone));
    let output_columns = view::output_columns(&order.definition);
    let encoding = query.encoding.as_deref().map(rows::encoding).transpose().map_err(ApiError::bad_request)?;
    let batch = Batch {
        order: order.capped(&host.engine, query.max_cost)?,
        file_name: query.file_name.unwrap_or_else(|| "the body".into()),
        encoding,
        every_row: query.every_row,
        name: query.batch,
        // Whoever does not wait prints no results, so there are none to be lost and asked for again.
        attach: if query.wait { Attach::UntilClosed } else { Attach::WhileUnfinished },
        key_field: query.key_field,
        thread: query.thread,
        scratch,
    };
    let queued = batch.submit(&host.engine, file).await?;
    Ok(Json(view::Batch {
        batch: queued.name,
        rows: queued.rows,
        created: queued.created,
        columns: queued.columns,
        output_columns,
        begins,
    }))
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
