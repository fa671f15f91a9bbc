//! Posts spans to a collector as OTLP over HTTP. A collector that is slow or down costs spans, never time.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prost::Message;
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use rienda_actors::time::MINUTE;
use secrecy::ExposeSecret;
use tokio::sync::{mpsc, watch};

use super::GATHERING;
use super::spans::{Spans, text};
use crate::config::Config;
use crate::config::file::Traces;
use crate::config::secret::Secrets;
use crate::http::{self, Broken};

pub const QUEUE: usize = 4096;
const BATCH: usize = 512;
const TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: usize = 64 << 10;
const VERSION: &str = env!("CARGO_PKG_VERSION");

impl Traces {
    /// Looks up the secrets.
    pub fn collector(&self) -> Result<Collector, String> {
        let secrets = &mut Secrets::default();
        let mut url = http::parse_url(self.url.resolve(secrets)?.expose_secret())?;
        if url.path() == "/" {
            url.set_path("/v1/traces");
        }
        let service = self.service_name.as_deref().unwrap_or("rienda").to_owned();
        Ok(Collector { url, headers: http::headers(&self.headers, secrets)?, service })
    }
}

pub struct Collector {
    url: Url,
    headers: HeaderMap,
    service: String,
}

enum Undelivered {
    ForNow(String),
    Refused { spans: u64, why: String },
}

impl Collector {
    async fn post(&self, spans: &[Span]) -> Result<(), Undelivered> {
        let client = http::client(&self.url, TIMEOUT).map_err(Undelivered::ForNow)?;
        let request = client.post(self.url.clone()).headers(self.headers.clone()).timeout(TIMEOUT);
        let sent = request.header(CONTENT_TYPE, "application/x-protobuf").body(self.encode(spans)).send().await;
        let mut response = sent.map_err(|error| Undelivered::ForNow(Broken::new(error, TIMEOUT).fault.message))?;
        let why = format!("the collector answered {}", response.status());
        match response.status().as_u16() {
            200..300 => {}
            // The only ones that OTLP lets a sender retry.
            429 | 502..=504 => return Err(Undelivered::ForNow(why)),
            _ => return Err(Undelivered::Refused { spans: spans.len() as u64, why }),
        }
        let body = http::read_body(&mut response, LARGEST_ANSWER).await.bytes;
        match ExportTraceServiceResponse::decode(&*body).ok().and_then(|answer| answer.partial_success) {
            Some(part) if part.rejected_spans > 0 => {
                let why = rienda_actors::json::clip(&part.error_message, 300);
                Err(Undelivered::Refused { spans: part.rejected_spans.unsigned_abs().min(spans.len() as u64), why })
            }
            _ => Ok(()),
        }
    }

    fn encode(&self, spans: &[Span]) -> Vec<u8> {
        let attributes = [text("service.name", Some(&self.service)), text("service.version", Some(VERSION))];
        let resource = Resource { attributes: attributes.into_iter().flatten().collect(), ..Resource::default() };
        let scope = InstrumentationScope { name: "rienda".into(), version: VERSION.into(), ..Default::default() };
        let scope_spans = vec![ScopeSpans { scope: Some(scope), spans: spans.to_vec(), ..ScopeSpans::default() }];
        let resource_spans = vec![ResourceSpans { resource: Some(resource), scope_spans, ..ResourceSpans::default() }];
        ExportTraceServiceRequest { resource_spans }.encode_to_vec()
    }
}

/// What one reading of the config gives, if it turns traces on.
struct Setup {
    spans: Spans,
    collector: Collector,
}

struct Outbox {
    queue: mpsc::Receiver<Span>,
    /// Taken from the queue and not yet delivered. It outlasts a post that a reload or a stop cuts off.
    batch: Vec<Span>,
}

pub struct Tracer {
    setup: Mutex<Option<Arc<Setup>>>,
    queue: mpsc::Sender<Span>,
    outbox: tokio::sync::Mutex<Outbox>,
    dropped: Counter,
}

impl Tracer {
    pub fn new(config: &Config, dropped: Counter) -> Self {
        let (sender, queue) = mpsc::channel(QUEUE);
        let outbox = Outbox { queue, batch: Vec::new() };
        let tracer = Self { setup: Mutex::default(), queue: sender, outbox: outbox.into(), dropped };
        tracer.configure(config);
        tracer
    }

    fn configure(&self, config: &Config) {
        let collector = config.file.traces.as_ref().map(Traces::collector);
        // The error is dropped, since loading the config has reported it already.
        let collector = collector.and_then(Result::ok);
        *self.setup.lock() = collector.map(|collector| Arc::new(Setup { spans: Spans::new(&config.file), collector }));
    }

    fn setup(&self) -> Option<Arc<Setup>> {
        self.setup.lock().clone()
    }

    /// Makes the span only if traces are on and the queue has room.
    pub fn record(&self, make: impl FnOnce(&Spans) -> Span) {
        let Some(setup) = self.setup() else { return };
        match self.queue.try_reserve() {
            Ok(place) => place.send(make(&setup.spans)),
            Err(_full) => _ = self.dropped.inc(),
        }
    }

    /// Never returns.
    pub async fn keep(&self, mut reloads: watch::Receiver<Arc<impl AsRef<Config>>>) {
        loop {
            tokio::select! {
                () = self.export() => {}
                _ = reloads.changed() => self.configure((**reloads.borrow_and_update()).as_ref()),
            }
        }
    }

    /// Never returns.
    async fn export(&self) {
        let Some(setup) = self.setup() else { return std::future::pending().await };
        let (outbox, mut pause) = (&mut *self.outbox.lock().await, GATHERING);
        loop {
            if outbox.batch.is_empty() {
                outbox.batch.extend(outbox.queue.recv().await);
            }
            tokio::time::sleep(pause).await;
            pause = match self.send(&setup.collector, outbox).await {
                Ok(()) => GATHERING,
                Err(why) => {
                    tracing::warn!(why, "cannot deliver spans; they are kept while there is room");
                    (pause * 2).min(MINUTE)
                }
            };
        }
    }

    pub async fn flush(&self) {
        if let Some(setup) = self.setup()
            && let Err(why) = self.send(&setup.collector, &mut *self.outbox.lock().await).await
        {
            tracing::warn!(why, "cannot deliver the last spans, which are lost");
        }
    }

    /// Sends what is queued, in batches, until one of them is not full.
    async fn send(&self, collector: &Collector, Outbox { queue, batch }: &mut Outbox) -> Result<(), String> {
        loop {
            let room = BATCH - batch.len();
            batch.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(room));
            if batch.is_empty() {
                return Ok(());
            }
            match collector.post(batch).await {
                Ok(()) => {}
                Err(Undelivered::ForNow(why)) => return Err(why),
                Err(Undelivered::Refused { spans, why }) => {
                    self.dropped.inc_by(spans);
                    tracing::warn!(spans, why, "the collector refused spans; check `url` and `headers` in [traces]");
                }
            }
            if std::mem::take(batch).len() < BATCH {
                return Ok(());
            }
        }
    }
}
