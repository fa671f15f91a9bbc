//! Gemini: a batch is a long-running operation, with its lines and their answers inside it.
//!
//! Larger ones could go as files, but an upload is sent to whatever URL the server names, and the key must not be.

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use reqwest::Method;
use rienda_actors::fault::Fault;
use rienda_actors::json::Json;
use rienda_actors::vendor::{Line, LineResponse, Standing};

use super::requests::{JSON, unreadable};
use super::{Capacity, Clue, Described, Dialect, Packed, Page, Vendor, error_line, number_at, text_at};
use crate::models::Response;

pub struct Gemini;

#[async_trait]
impl Dialect for Gemini {
    /// The vendor limits only the bytes. All the answers are in memory at once, which limits the lines.
    fn capacity(&self) -> Capacity {
        Capacity { lines: 2000, bytes: 19_000_000 }
    }

    fn framing(&self, id: &str) -> [String; 3] {
        [format!(r#"{{"metadata":{{"key":"{id}"}},"request":"#), "}".into(), ",".into()]
    }

    fn path(&self) -> &'static [&'static str] {
        &["batches"]
    }

    async fn create(&self, vendor: &Vendor, packed: &Packed, _: &str) -> Result<Json, Fault> {
        let head = format!(r#"{{"batch":{{"displayName":"{}","inputConfig":{{"requests":{{"requests":["#, packed.mark);
        let method = format!("{}:batchGenerateContent", packed.model.model().trim_start_matches("models/"));
        let batch = packed.within(JSON, head, "]}}}}".into())?;
        Ok(vendor.ask(Method::POST, vendor.url(&["models", &method]), Some(batch)).await?.body)
    }

    fn describe(&self, batch: &Json) -> Described {
        let id = text_at(batch, "/name").map(|name| name.trim_start_matches("batches/").to_owned());
        Described { id, clue: Clue::Label(text_at(batch, "/metadata/displayName")), made_at: None }
    }

    async fn page(&self, vendor: &Vendor, after: Option<&str>) -> Result<Page, Fault> {
        let Response { headers, body, .. } =
            vendor.list(self.path(), [("pageSize", Some("20")), ("pageToken", after)]).await?;
        // Google leaves the field out when the list is empty.
        let batches = body.is_object().then(|| body.get("operations").unwrap_or_default().items().collect());
        Ok(Page {
            batches: batches.ok_or_else(|| unreadable("list of batches"))?,
            next: text_at(&body, "/nextPageToken"),
            headers,
        })
    }

    fn standing(&self, vendor: &Vendor, batch: &Json) -> Standing {
        let metadata = batch.get("metadata").unwrap_or_default();
        let count = |which| number_at(&metadata, &format!("/batchStats/{which}RequestCount")).unwrap_or(0);
        // The wire says `BATCH_STATE_`, and the guide `JOB_STATE_`.
        match text_at(&metadata, "/state").as_deref().and_then(|state| state.rsplit('_').next()) {
            Some("SUCCEEDED") => Standing::Completed,
            Some("CANCELLED" | "EXPIRED") => Standing::Stopped,
            Some("FAILED") => {
                let error = batch.get("error").unwrap_or(Json::of("the batch failed, and does not say why"));
                Standing::Refused(vendor.fault_in(failed(error)))
            }
            _ => Standing::Running { finished: count("successful").saturating_add(count("failed")) },
        }
    }

    async fn results<'a>(&self, vendor: &'a Vendor, id: &str) -> Result<BoxStream<'a, Result<Json, Fault>>, Fault> {
        let batch = vendor.batch(id).await?;
        let within = |place: &str| batch.pointer(&format!("{place}/inlinedResponses/inlinedResponses"));
        let lines = within("/metadata/output").or_else(|| within("/response")).unwrap_or_default();
        Ok(stream::iter(Vec::from_iter(lines.items().map(Ok))).boxed())
    }

    fn line(&self, result: &Json) -> Line {
        let response = match (result.get("response").filter(Json::is_object), result.get("error").unwrap_or_default()) {
            (Some(answer), _) => Some(LineResponse { status: 200, body: answer.to_string() }),
            (None, error) if number_at(&error, "/code") == Some(CANCELLED) => None,
            (None, error) => Some(failed(error)),
        };
        Line { id: text_at(result, "/metadata/key").unwrap_or_default(), response }
    }

    async fn cancel(&self, vendor: &Vendor, id: &str) -> Result<(), Fault> {
        vendor.ask(Method::POST, vendor.url(&["batches", &format!("{id}:cancel")]), None).await.map(drop)
    }
}

const CANCELLED: u64 = 1;

/// The error's code may be gRPC's, and not an HTTP status.
fn failed(error: Json) -> LineResponse {
    let status = match number_at(&error, "/code") {
        Some(status @ 400..600) => status as u16,
        Some(3 | 9 | 11) => 400,
        Some(16) => 401,
        Some(7) => 403,
        Some(5) => 404,
        Some(8) => 429,
        Some(14) => 503,
        Some(4) => 504,
        _ => 500,
    };
    error_line(status, error)
}
