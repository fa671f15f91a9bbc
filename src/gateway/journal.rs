//! Journals a program's requests. It sees the end of an answer only once that is stored, and never pays for a stored
//! one again.

use std::sync::Arc;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use rienda_actors::conversation::Usage;
use rienda_actors::fault::Fault;
use rienda_actors::lane::LaneId;
use rienda_actors::program::{Digests, Ended, Recording};

use super::call::Call;
use super::refusal::Refusal;
use crate::models;
use crate::programs::Session;

/// The place of one request in its program's journal.
#[derive(Clone)]
pub struct Journal {
    pub session: Arc<Session>,
    digests: Digests,
    model: Option<LaneId>,
}

impl Journal {
    pub fn new(session: Arc<Session>, call: &Call) -> Self {
        let digests = Digests { exact: call.digest(), masked: call.masked_digest(&session) };
        Self { session, digests, model: call.lane.clone() }
    }

    pub async fn replay(&self) -> Result<Option<Response>, Ended> {
        let recording = self.session.link.replay(self.digests.clone(), self.model.clone()).await?;
        Ok(recording.as_deref().map(play))
    }

    /// Returns once it is durable.
    pub async fn keep(&self, response: &models::Response, usage: Usage) -> Result<(), Ended> {
        let text = std::str::from_utf8(&response.body).ok();
        let recording = Recording {
            status: response.status,
            content_type: response.content_type().map(str::to_owned),
            body: text.map_or_else(|| hex::encode(&response.body), str::to_owned),
            is_binary: text.is_none(),
        };
        self.session.link.keep(self.digests.clone(), self.model.clone(), Arc::new(recording), usage).await
    }

    /// An error is listed among the job's failures and not replayed, since a later start may well fare better.
    pub fn failed(&self, attempt: u32, fault: &Fault) {
        if let Some(model) = &self.model {
            self.session.link.failed(model.clone(), attempt, fault.clone());
        }
    }
}

impl From<Ended> for Refusal {
    fn from(_: Ended) -> Self {
        Self::new(StatusCode::GONE, "this start of the program has ended, or its journal is full")
    }
}

fn play(recording: &Recording) -> Response {
    let body = if recording.is_binary {
        hex::decode(&recording.body).unwrap_or_default()
    } else {
        recording.body.clone().into()
    };
    let status = StatusCode::from_u16(recording.status).unwrap_or_default();
    let content_type = recording.content_type.as_deref().unwrap_or("application/octet-stream");
    (status, [("content-type", content_type), ("x-rienda-replayed", "true")], Body::from(body)).into_response()
}
