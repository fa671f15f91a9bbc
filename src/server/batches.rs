//! Files of jobs.

use std::io::Seek;

use axum::Json;
use axum::body::Body as RequestBody;
use axum::extract::State;
use futures_util::StreamExt;
use rienda_actors::definition::{Definition, Task};
use rienda_actors::store::Attach;
use tokio::io::AsyncWriteExt;

use super::extract::{Body, Query};
use super::view::{self, BatchName, SubmitBatch};
use super::{ApiError, Shared};
use crate::intake::Order;
use crate::intake::batch::{Batch, LARGEST_FILE, scratch_failed};

pub async fn submit(
    State(host): Shared,
    Query(query): Query<SubmitBatch>,
    body: RequestBody,
) -> Result<Json<view::Batch>, ApiError> {
    let scratch = host.loaded().config.state_dir();
    // Read first: a client that is refused while it still writes sees a broken pipe and no reason.
    let file = receive(body, &scratch).await?;
    let order = Order::new(&host.engine.settings(), &query.task, query.priority.unwrap_or(0), query.model)?;
    let output_columns = output_columns(&order.definition);
    let batch = Batch {
        order,
        file_name: query.file_name.unwrap_or_else(|| "the body".into()),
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
    }))
}

pub async fn close(State(host): Shared, Body(name): Body<BatchName>) -> Result<Json<BatchName>, ApiError> {
    host.engine.store().close_batch(&name.batch).await?;
    Ok(Json(name))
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

fn output_columns(definition: &Definition) -> Vec<String> {
    let last_agent = match &definition.task {
        Task::Agent(agent) => Some(&**agent),
        task => task.steps().last().and_then(|step| definition.agents.get(step.agent.as_ref()?)),
    };
    let properties = last_agent.and_then(|agent| agent.output_schema.as_ref()?.as_json()["properties"].as_object());
    properties.into_iter().flat_map(|properties| properties.keys().cloned()).collect()
}
