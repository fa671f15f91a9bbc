//! OpenAI: a file of lines goes up, and a file of answers and one of errors come down.

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Method;
use reqwest::header::HeaderValue;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json::Json;
use rienda_actors::time::Timestamp;
use rienda_actors::vendor::{Line, LineResponse, Shipment, Standing};
use serde_json::json;

use super::requests::unreadable;
use super::{Capacity, Clue, Described, Dialect, Packed, Page, Vendor, error_line, number_at, page_of, text_at};

/// JSON lines hold no carriage return, so none can be taken for the end of a part.
const BOUNDARY: &str = "rienda-batch";
const FORM: HeaderValue = HeaderValue::from_static("multipart/form-data; boundary=rienda-batch");

pub struct Openai {
    pub endpoint: &'static str,
}

fn file_name(mark: &str) -> String {
    format!("rienda-{mark}.jsonl")
}

#[async_trait]
impl Dialect for Openai {
    fn capacity(&self) -> Capacity {
        Capacity { lines: 50_000, bytes: 190_000_000 }
    }

    fn framing(&self, id: &str) -> [String; 3] {
        [
            format!(r#"{{"custom_id":"{id}","method":"POST","url":"{}","body":"#, self.endpoint),
            "}\n".into(),
            String::new(),
        ]
    }

    fn path(&self) -> &'static [&'static str] {
        &["batches"]
    }

    async fn upload(&self, vendor: &Vendor, packed: &Packed) -> Result<String, Fault> {
        let part = |name: &str| format!("--{BOUNDARY}\r\nContent-Disposition: form-data; name=\"{name}\"");
        let head = format!(
            "{}\r\n\r\nbatch\r\n{}; filename=\"{}\"\r\nContent-Type: application/jsonl\r\n\r\n",
            part("purpose"),
            part("file"),
            file_name(&packed.mark)
        );
        let form = packed.within(FORM, head, format!("\r\n--{BOUNDARY}--\r\n"))?;
        let file = vendor.ask(Method::POST, vendor.url(&["files"]), Some(form)).await?.body;
        text_at(&file, "/id").ok_or_else(|| unreadable("file"))
    }

    async fn create(&self, vendor: &Vendor, packed: &Packed, upload: &str) -> Result<Json, Fault> {
        let batch = json!({
            "input_file_id": upload, "endpoint": self.endpoint, "completion_window": "24h", "metadata": {"rienda": packed.mark},
        });
        Ok(vendor.ask(Method::POST, vendor.url(self.path()), Some(Json::from(batch).into())).await?.body)
    }

    fn describe(&self, batch: &Json) -> Described {
        let made_at =
            number_at(batch, "/created_at").and_then(|second| Timestamp::from_second(second.try_into().ok()?).ok());
        Described { id: text_at(batch, "/id"), clue: Clue::Label(text_at(batch, "/metadata/rienda")), made_at }
    }

    async fn page(&self, vendor: &Vendor, after: Option<&str>) -> Result<Page, Fault> {
        page_of(vendor.list(self.path(), [("limit", Some("100")), ("after", after)]).await?)
    }

    fn standing(&self, vendor: &Vendor, batch: &Json) -> Standing {
        let count = |which| number_at(batch, &format!("/request_counts/{which}")).unwrap_or(0);
        match text_at(batch, "/status").as_deref() {
            Some("validating") => Standing::Validating,
            Some("completed") => Standing::Completed,
            // The lines that a batch finished before it stopped have been paid for, and must be read.
            Some("expired" | "cancelled") => Standing::Stopped,
            Some("failed") if text_at(batch, "/output_file_id").is_some() => Standing::Stopped,
            Some("failed") => {
                let error =
                    batch.pointer("/errors/data/0").unwrap_or(Json::of("the batch failed, and does not say why"));
                let fault = vendor.fault_in(error_line(400, error));
                let is_queue_full = fault.code.as_deref() == Some("token_limit_exceeded");
                Standing::Refused(if is_queue_full {
                    Fault { class: Class::RateLimit, too_long: None, ..fault }
                } else {
                    fault
                })
            }
            _ => Standing::Running { finished: count("completed") + count("failed") },
        }
    }

    async fn results<'a>(&self, vendor: &'a Vendor, id: &str) -> Result<BoxStream<'a, Result<Json, Fault>>, Fault> {
        let batch = vendor.batch(id).await?;
        let files = ["/output_file_id", "/error_file_id"].map(|file| text_at(&batch, file));
        let download = move |file: String| async move { vendor.download(&["files", &file, "content"]).await };
        Ok(stream::iter(files.into_iter().flatten()).then(download).try_flatten().boxed())
    }

    fn line(&self, result: &Json) -> Line {
        let status = number_at(result, "/response/status_code").and_then(|status| status.try_into().ok());
        let response = match (status.zip(result.pointer("/response/body")), text_at(result, "/error/code").as_deref()) {
            (_, Some("batch_expired" | "batch_cancelled")) => None,
            (Some((status, body)), _) if !body.is_null() => Some(LineResponse { status, body: body.to_string() }),
            _ => Some(error_line(
                status.filter(|status| *status >= 400).unwrap_or(500),
                result.get("error").unwrap_or_default(),
            )),
        };
        Line { id: text_at(result, "/custom_id").unwrap_or_default(), response }
    }

    /// A batch cannot be deleted, and holds no text. Its upload is known by its name if the batch was never made.
    async fn clean(&self, vendor: &Vendor, shipment: &Shipment) -> Result<(), Fault> {
        let files: Vec<_> = match &shipment.id {
            Some(id) => {
                let batch = vendor.batch(id).await?;
                ["/input_file_id", "/output_file_id", "/error_file_id"]
                    .iter()
                    .filter_map(|it| text_at(&batch, it))
                    .collect()
            }
            None => {
                let uploads = match vendor.list(&["files"], [("purpose", Some("batch")), ("order", Some("desc"))]).await
                {
                    Err(fault) if matches!(fault.status, Some(404 | 405 | 501)) => return Ok(()),
                    listed => page_of(listed?)?.batches,
                };
                let name = shipment.mark.as_deref().map(file_name);
                uploads
                    .iter()
                    .filter(|file| text_at(file, "/filename") == name)
                    .filter_map(|file| text_at(file, "/id"))
                    .collect()
            }
        };
        for file in files {
            vendor.delete(&["files", &file]).await?;
        }
        Ok(())
    }
}
