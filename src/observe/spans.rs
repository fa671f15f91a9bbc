//! Requests and jobs as spans, in OpenTelemetry's GenAI conventions.
//!
//! No span holds a prompt, an argument or a result, nor an error's message, which may quote them.

use std::collections::{BTreeMap, BTreeSet};

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use rienda_actors::job::{JobId, State};
use rienda_actors::lane::TOOLS;
use rienda_actors::store::Row;
use rienda_actors::time::Timestamp;
use rienda_actors::world::Observed;
use sha2::{Digest, Sha256};

use super::labels::Labelled;
use crate::config::file::File;
use crate::models::Api;

/// What spans need of the config.
pub struct Spans {
    apis: BTreeMap<String, Api>,
    workflows: BTreeSet<String>,
}

impl Spans {
    pub fn new(file: &File) -> Self {
        let apis = file.providers.iter().map(|(name, provider)| (name.clone(), provider.api)).collect();
        Self { apis, workflows: file.workflows.keys().cloned().collect() }
    }

    /// The root of the job's trace, or for a child a span within its parent's. It is sent last, when the job ends.
    pub fn job(&self, job: &Row) -> Span {
        let (operation, name_key) = if self.workflows.contains(&job.task) {
            ("invoke_workflow", "gen_ai.workflow.name")
        } else {
            ("invoke_agent", "gen_ai.agent.name")
        };
        let (summary, trace_id, span_id) = (&job.summary, trace_id(job), span_id(&job.id));
        let error = summary.reason.filter(|_| summary.state == State::Dead).map(<&str>::from);
        let attributes = [
            text("gen_ai.operation.name", Some(operation)),
            text(name_key, Some(&job.task)),
            text("error.type", error),
            text("rienda.job.id", Some(job.id.as_str())),
            text("rienda.job.state", Some(summary.state.into())),
        ];
        Span {
            trace_id,
            span_id,
            parent_span_id: job.ancestors.last().map(self::span_id).unwrap_or_default(),
            name: format!("{operation} {}", job.task),
            kind: SpanKind::Internal.into(),
            start_time_unix_nano: nanos(job.created_at),
            end_time_unix_nano: nanos(summary.finished_at.unwrap_or(job.created_at)),
            attributes: attributes.into_iter().flatten().collect(),
            status: error.map(failed),
            ..Span::default()
        }
    }

    pub fn request(&self, request: &Observed, labelled: &Labelled) -> Span {
        let (provider, target) = (request.lane.provider(), request.lane.model());
        let (is_tool, failure) = (provider == TOOLS, labelled.failure.as_ref());
        let (vendor, operation) = match self.apis.get(provider) {
            _ if is_tool => (None, "execute_tool"),
            Some(Api::Simulated) | None => (Some(provider), "chat"),
            Some(api) => {
                let (vendor, operation) = api.wire().vendor().traced_as;
                (Some(vendor), operation)
            }
        };
        let error = failure.map(|it| &*it.class);
        let attributes = [
            text("gen_ai.operation.name", Some(operation)),
            text("gen_ai.provider.name", vendor),
            text(if is_tool { "gen_ai.tool.name" } else { "gen_ai.request.model" }, Some(target)),
            number("gen_ai.usage.input_tokens", request.usage.map(|it| it.input_tokens)),
            number("gen_ai.usage.output_tokens", request.usage.map(|it| it.output_tokens)),
            text("error.type", error),
            number("http.response.status_code", request.fault.and_then(|it| it.status)),
            text("rienda.error.code", failure.and_then(|it| it.code.as_deref())),
            text("rienda.request_id", request.fault.and_then(|it| it.request_id.as_deref())),
            text("rienda.provider", Some(provider)),
            text("rienda.job.id", request.job.map(|(job, _)| job.id.as_str())),
            text("rienda.step", request.job.map(|(_, step)| step)),
            number("rienda.attempt", Some(request.attempt)),
            number("rienda.waited_ms", Some(request.waited.as_millis())),
            request.is_fallback.then(|| attribute("rienda.fallback", Value::BoolValue(true))),
        ];
        let (trace_id, parent_span_id) = match request.job {
            Some((job, _)) => (trace_id(job), span_id(&job.id)),
            None => (rand::random::<[u8; 16]>().into(), Vec::new()),
        };
        Span {
            trace_id,
            span_id: rand::random::<[u8; 8]>().into(),
            parent_span_id,
            name: format!("{operation} {target}"),
            kind: if is_tool { SpanKind::Internal } else { SpanKind::Client }.into(),
            start_time_unix_nano: nanos(request.sent_at),
            end_time_unix_nano: nanos(request.sent_at + request.took),
            attributes: attributes.into_iter().flatten().collect(),
            status: error.map(failed),
            ..Span::default()
        }
    }
}

/// Derived from the root job's id, so that it stays the same across restarts.
fn trace_id(job: &Row) -> Vec<u8> {
    Sha256::digest(job.ancestors.first().unwrap_or(&job.id).as_str())[..16].to_vec()
}

fn span_id(job: &JobId) -> Vec<u8> {
    Sha256::digest(job.as_str())[16..24].to_vec()
}

fn failed(why: &str) -> Status {
    Status { code: StatusCode::Error.into(), message: why.to_owned() }
}

fn nanos(at: Timestamp) -> u64 {
    at.as_nanosecond().try_into().unwrap_or_default()
}

pub fn text(key: &str, value: Option<&str>) -> Option<KeyValue> {
    Some(attribute(key, Value::StringValue(value?.to_owned())))
}

fn number(key: &str, value: Option<impl TryInto<i64>>) -> Option<KeyValue> {
    Some(attribute(key, Value::IntValue(value?.try_into().ok()?)))
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}
