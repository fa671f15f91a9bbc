//! The tools as an assistant sees them, and what it reads of a job.

use rienda_actors::definition::{Field, FieldKind};
use rienda_actors::job::State;
use rienda_actors::json::Json;
use serde_json::{Map, Value, json};

use super::waiting::PATIENCE;
use crate::desk::view::Job;
use crate::host::Offer;

pub const WAIT: &str = "rienda_wait";
pub const CANCEL: &str = "rienda_cancel";
/// The one parameter of a task that names no field.
const WHOLE: &str = "input";

pub fn list(offers: &[Offer]) -> Vec<Value> {
    let id = json!({"type": "string", "description": "The job's id."});
    let timeout = json!({
        "type": "number", "minimum": 0, "maximum": PATIENCE.as_secs(),
        "description": "How many seconds to wait. With 0 it only looks. The default is the most.",
    });
    let wait = json!({
        "name": WAIT,
        "description": "Waits for a job that an earlier call has started, and gives its result or its state.",
        "inputSchema": {"type": "object", "properties": {"id": id, "timeout": timeout}, "required": ["id"]},
        "annotations": {"readOnlyHint": true},
    });
    let cancel = json!({
        "name": CANCEL,
        "description": "Stops a job that is not finished, and undoes the steps that can be undone.",
        "inputSchema": {"type": "object", "properties": {"id": id}, "required": ["id"]},
        "annotations": {"idempotentHint": true},
    });
    offers.iter().filter(|offer| ![WAIT, CANCEL].contains(&&*offer.name)).map(tool).chain([wait, cancel]).collect()
}

fn tool(Offer { name, kind, description, fields }: &Offer) -> Value {
    let mut properties = Map::from_iter(fields.iter().map(|field| (field.name.clone(), property(field))));
    let mut required = Vec::from_iter(fields.iter().filter(|field| field.required).map(|field| &*field.name));
    // Assistants send only the parameters that are declared.
    if fields.is_empty() {
        properties.insert(WHOLE.into(), json!({"description": "What the task is to work on: text, or any JSON."}));
        required.extend((*kind == "agent").then_some(WHOLE));
    }
    json!({
        "name": name,
        "description": description.clone().unwrap_or_else(|| format!("Runs the {kind} `{name}`, and gives its result.")),
        "inputSchema": {"type": "object", "properties": properties, "required": required},
    })
}

fn property(field: &Field) -> Value {
    match field.kind {
        FieldKind::Any => json!({"description": "Text, a number or any other JSON."}),
        FieldKind::Object => json!({"type": "object"}),
        // OpenAI refuses a list with no `items`.
        FieldKind::List => json!({"type": "array", "items": {}}),
        FieldKind::File => {
            json!({"description": "A file's value, as Rienda's POST /v1/files gave it, or a list of them."})
        }
    }
}

/// The job's input, for a call with these arguments.
pub fn input(offer: &Offer, arguments: Json) -> Result<Json, String> {
    match &*arguments.fields() {
        [(name, whole)] if offer.fields.is_empty() && name == WHOLE => Ok(whole.clone()),
        [] if offer.fields.is_empty() && offer.kind == "agent" => Err(format!("`{WHOLE}` is missing")),
        [] => Ok(json!({}).into()),
        _ => Ok(arguments),
    }
}

/// A tool's result. Some assistants read only its text, and others only its structure.
pub fn outcome(job: &Job, is_error: bool) -> Json {
    let (id, why) = (&job.id, job.message.as_deref().unwrap_or_default());
    let again = format!("Call {WAIT} with this id for its result, or {CANCEL} to stop it.");
    let text = match job.state {
        State::Done => job.output.text().into_owned(),
        State::Dead => format!("Job {id} has failed: {why}"),
        State::Cancelled => format!("Job {id} was cancelled."),
        // Not the job's own message, which has the command that approves it: an assistant with a shell would run that.
        State::Held => format!("Job {id} waits for a person's decision. {again}"),
        State::Queued | State::Running => format!("Job {id} is not finished yet, and goes on. {again}"),
    };
    let last = if job.state == State::Done { ("output", job.output.clone()) } else { ("message", Json::of(&text)) };
    let structure =
        Json::object([("id", Json::of(id)), ("state", Json::of(&job.state)), ("reason", Json::of(&job.reason)), last]);
    Json::object([("content", content(&text)), ("structuredContent", structure), ("isError", Json::of(&is_error))])
}

/// A tool's result and not a protocol error, so that the model reads it and can do better.
pub fn failure(why: &str) -> Json {
    Json::object([("content", content(why)), ("isError", Json::of(&true))])
}

fn content(text: &str) -> Json {
    json!([{"type": "text", "text": text}]).into()
}
