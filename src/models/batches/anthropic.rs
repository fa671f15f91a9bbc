//! Anthropic: the lines go in the request that creates the batch, which has no label.

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use reqwest::Method;
use rienda_actors::fault::Fault;
use rienda_actors::json::Json;
use rienda_actors::vendor::{Line, LineResponse, Standing};

use super::requests::JSON;
use super::{Capacity, Clue, Described, Dialect, Packed, Page, Vendor, number_at, page_of, text_at};

const ENDINGS: [&str; 4] = ["succeeded", "errored", "canceled", "expired"];

pub struct Anthropic;

fn count(batch: &Json, which: &[&str]) -> u64 {
    which.iter().filter_map(|which| number_at(batch, &format!("/request_counts/{which}"))).fold(0, u64::saturating_add)
}

#[async_trait]
impl Dialect for Anthropic {
    fn capacity(&self) -> Capacity {
        Capacity { lines: 100_000, bytes: 250_000_000 }
    }

    fn framing(&self, id: &str) -> [String; 3] {
        [format!(r#"{{"custom_id":"{id}","params":"#), "}".into(), ",".into()]
    }

    fn path(&self) -> &'static [&'static str] {
        &["messages", "batches"]
    }

    async fn create(&self, vendor: &Vendor, packed: &Packed, _: &str) -> Result<Json, Fault> {
        let requests = packed.within(JSON, r#"{"requests":["#.into(), "]}".into())?;
        Ok(vendor.ask(Method::POST, vendor.url(self.path()), Some(requests)).await?.body)
    }

    fn describe(&self, batch: &Json) -> Described {
        let lines = count(batch, &ENDINGS).saturating_add(count(batch, &["processing"]));
        let made_at = text_at(batch, "/created_at").and_then(|at| at.parse().ok());
        Described { id: text_at(batch, "/id"), clue: Clue::Lines(lines), made_at }
    }

    async fn page(&self, vendor: &Vendor, after: Option<&str>) -> Result<Page, Fault> {
        page_of(vendor.list(self.path(), [("limit", Some("100")), ("after_id", after)]).await?)
    }

    fn standing(&self, _: &Vendor, batch: &Json) -> Standing {
        match text_at(batch, "/processing_status").as_deref() {
            Some("ended") => Standing::Completed,
            _ => Standing::Running { finished: count(batch, &ENDINGS) },
        }
    }

    async fn results<'a>(&self, vendor: &'a Vendor, id: &str) -> Result<BoxStream<'a, Result<Json, Fault>>, Fault> {
        vendor.download(&[self.path(), &[id, "results"]].concat()).await
    }

    fn line(&self, line: &Json) -> Line {
        let result = line.get("result").unwrap_or_default();
        let response = |status, field| LineResponse { status, body: result.get(field).unwrap_or_default().to_string() };
        let response = match text_at(&result, "/type").as_deref() {
            Some("succeeded") => Some(response(200, "message")),
            Some("canceled" | "expired") => None,
            _ => Some(response(status_of(text_at(&result, "/error/error/type").as_deref()), "error")),
        };
        Line { id: text_at(line, "/custom_id").unwrap_or_default(), response }
    }
}

/// The HTTP status that this kind of error has outside a batch, since a line's error comes with none.
fn status_of(kind: Option<&str>) -> u16 {
    match kind {
        Some("invalid_request_error") => 400,
        Some("authentication_error") => 401,
        Some("billing_error") => 402,
        Some("permission_error") => 403,
        Some("not_found_error") => 404,
        Some("request_too_large") => 413,
        Some("rate_limit_error") => 429,
        Some("timeout_error") => 504,
        Some("overloaded_error") => 529,
        _ => 500,
    }
}
