//! One server for the three Batch APIs, with the oddities that each has been seen to have.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::support::{Mock, Reply, Request};

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Answered,
    Invalid,
    Overloaded,
    Expired,
    /// The results have no line for it.
    Missing,
}

pub struct Vendor {
    pub api: &'static str,
    pub mock: Mock,
    state: Arc<Mutex<State>>,
}

pub struct State {
    /// By how often the prompt has come before, and the prompt.
    pub ending: fn(usize, &str) -> Ending,
    /// Batches stay in progress until they are cancelled.
    pub is_slow: bool,
    pub hangs_once_made: bool,
    /// OpenAI takes a larger batch, and then fails it.
    pub most_lines: usize,
    api: &'static str,
    uploads: BTreeMap<String, Vec<Value>>,
    batches: Vec<Batch>,
}

#[derive(Default)]
struct Batch {
    label: Value,
    upload: String,
    lines: Vec<Line>,
    is_cancelled: bool,
    is_deleted: bool,
}

struct Line {
    id: Value,
    prompt: String,
    /// The tool that is to be called.
    tool: Value,
    ending: Ending,
}

impl Vendor {
    pub fn new(api: &'static str) -> Self {
        let (uploads, batches, ending) = (BTreeMap::new(), Vec::new(), |_, _: &str| Ending::Answered);
        let state = State { ending, is_slow: false, hangs_once_made: false, most_lines: 100, api, uploads, batches };
        let state = Arc::new(Mutex::new(state));
        let served = state.clone();
        Self { api, mock: Mock::new(move |request| served.lock().serve(request)), state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// In all of its batches so far.
    pub fn lines(&self) -> usize {
        self.state().batches.iter().map(|batch| batch.lines.len()).sum()
    }

    /// How many batches it still has the texts of.
    pub fn copies(&self) -> usize {
        self.state().batches.iter().filter(|batch| !batch.is_deleted).count()
    }

    pub fn add_a_strangers(&self, lines: usize) {
        let line = |n| Line {
            id: json!(format!("r{n}")),
            prompt: "theirs".into(),
            tool: Value::Null,
            ending: Ending::Answered,
        };
        self.state().batches.push(Batch { lines: (0..lines).map(line).collect(), ..Batch::default() });
    }
}

fn lines_of(lines: impl Iterator<Item = Value>) -> Reply {
    Reply::with_headers(200, &[], lines.map(|line| format!("{line}\n")).collect::<String>())
}

impl State {
    fn serve(&mut self, request: &Request) -> Reply {
        let path = request.path.split('?').next().unwrap().trim_start_matches("/v1/").trim_start_matches("messages/");
        let (words, body) = (Vec::from_iter(path.split(['/', ':'])), request.json());
        let number = |id: &str| id.rsplit('_').next().unwrap().parse::<usize>().unwrap();
        let answer = match (&*request.method, &words[..]) {
            ("POST", ["files"]) => {
                let (form, id) = (String::from_utf8_lossy(&request.body), format!("in_{}", self.uploads.len()));
                self.uploads.insert(id.clone(), form.lines().flat_map(serde_json::from_str).collect());
                json!({"id": id})
            }
            ("POST", ["batches"] | ["models", "m", "batchGenerateContent"]) => {
                self.create(&body);
                if std::mem::take(&mut self.hangs_once_made) {
                    return Reply::never();
                }
                self.describe(self.batches.len() - 1)
            }
            ("GET", ["batches"]) => {
                let all = Vec::from_iter((0..self.batches.len()).rev().map(|it| self.describe(it)));
                json!({"data": all, "operations": all, "has_more": false})
            }
            ("GET", ["batches", id]) => self.describe(number(id)),
            ("GET", ["batches", id, "results"]) => return lines_of(self.results(number(id), |_| true)),
            ("GET", ["files", id, "content"]) => {
                return lines_of(self.results(number(id), |it| (it == Ending::Answered) == id.starts_with("out")));
            }
            ("POST", ["batches", id, "cancel"]) => {
                self.batches[number(id)].is_cancelled = true;
                json!({})
            }
            ("DELETE", [_, id]) => {
                let is_it = |(at, batch): &(usize, &mut Batch)| batch.upload == *id || format!("batch_{at}") == *id;
                self.batches.iter_mut().enumerate().filter(is_it).for_each(|(_, batch)| batch.is_deleted = true);
                json!({})
            }
            _ => panic!("no such route: {request:?}"),
        };
        Reply::json(200, answer)
    }

    fn create(&mut self, body: &Value) {
        let upload = body["input_file_id"].as_str().unwrap_or_default().to_owned();
        let inline = || body.get("requests").unwrap_or(&body["batch"]["inputConfig"]["requests"]["requests"]);
        let line = |line: &Value| {
            let request = ["body", "params", "request"].iter().find_map(|it| line.get(it)).unwrap();
            assert_ne!(request["stream"], true);
            let places = ["/messages/0/content/0/text", "/messages/0/content", "/contents/0/parts/0/text"];
            let prompt = places.iter().find_map(|it| request.pointer(it)).unwrap().as_str().unwrap().to_owned();
            let tool = request["tools"][0]["function"]["name"].clone();
            let earlier = self.batches.iter().flat_map(|batch| &batch.lines).filter(|line| line.prompt == prompt);
            Line {
                id: line.get("custom_id").unwrap_or(&line["metadata"]["key"]).clone(),
                ending: (self.ending)(earlier.count(), &prompt),
                tool: if request["messages"][1].is_null() { tool } else { Value::Null },
                prompt,
            }
        };
        let lines = self.uploads.get(&upload).or_else(|| inline().as_array()).unwrap().iter().map(line).collect();
        let label = body.get("metadata").unwrap_or(&body["batch"]["displayName"]).clone();
        self.batches.push(Batch { label, upload, lines, ..Batch::default() });
    }

    fn describe(&self, number: usize) -> Value {
        let (batch, id, now) = (&self.batches[number], format!("batch_{number}"), jiff::Timestamp::now());
        let has = |ending| batch.lines.iter().any(|line| line.ending == ending);
        let [openai, anthropic, gemini] = match () {
            () if batch.lines.len() > self.most_lines => ["failed"; 3],
            () if batch.is_cancelled => ["cancelled", "ended", "BATCH_STATE_CANCELLED"],
            () if self.is_slow => ["in_progress", "in_progress", "BATCH_STATE_RUNNING"],
            () if has(Ending::Expired) => ["expired", "ended", "BATCH_STATE_EXPIRED"],
            () => ["completed", "ended", "BATCH_STATE_SUCCEEDED"],
        };
        match self.api {
            "openai" => json!({
                "id": id, "status": openai, "metadata": batch.label, "created_at": now.as_second(),
                "input_file_id": batch.upload,
                // Where there is no such file, some servers send null and some an empty name.
                "output_file_id": (has(Ending::Answered) && openai != "failed").then(|| format!("out_{number}")),
                "error_file_id": if has(Ending::Invalid) { format!("errors_{number}") } else { String::new() },
                "errors": {"data": [{"code": "token_limit_exceeded", "message": "Enqueued token limit reached"}]},
            }),
            "anthropic" => json!({
                "id": id, "processing_status": anthropic, "created_at": now,
                "request_counts": {if anthropic == "ended" { "succeeded" } else { "processing" }: batch.lines.len()},
            }),
            _ => json!({"name": format!("batches/{id}"), "metadata": {
                "displayName": batch.label, "state": gemini,
                "output": {"inlinedResponses": {"inlinedResponses": Vec::from_iter(self.results(number, |_| true))}},
            }}),
        }
    }

    /// The last first.
    fn results(&self, number: usize, is_wanted: impl Fn(Ending) -> bool) -> impl Iterator<Item = Value> {
        let lines = self.batches[number].lines.iter().rev();
        lines.filter(move |line| is_wanted(line.ending)).filter_map(|line| line.result(self.api))
    }
}

impl Line {
    /// An answer uses 10 tokens and makes 5.
    fn result(&self, api: &str) -> Option<Value> {
        let (Self { id, prompt, tool, ending }, why) = (self, "no such parameter");
        let text = format!("done {prompt}");
        let openai = |status: u16, body| json!({"custom_id": id, "response": {"status_code": status, "body": body}});
        let anthropic = |result| json!({"custom_id": id, "result": result});
        let errored = |kind| json!({"type": "errored", "error": {"error": {"type": kind, "message": why}}});
        let gemini = |field: &str, value| json!({"metadata": {"key": id}, field: value});
        Some(match (api, ending) {
            (_, Ending::Missing) | ("gemini", Ending::Expired) => return None,
            ("openai", Ending::Answered) => {
                let call = json!({"id": "c0", "type": "function", "function": {"name": tool, "arguments": "{}"}});
                let message = if tool.is_null() { json!({"content": text}) } else { json!({"tool_calls": [call]}) };
                let usage = json!({"prompt_tokens": 10, "completion_tokens": 5});
                openai(200, json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}))
            }
            ("openai", Ending::Invalid) => openai(400, json!({"error": {"message": why}})),
            ("openai", Ending::Overloaded) => openai(503, json!({"error": {"message": "overloaded"}})),
            ("openai", Ending::Expired) => {
                json!({"custom_id": id, "response": null, "error": {"code": "batch_expired"}})
            }
            ("anthropic", Ending::Answered) => anthropic(json!({"type": "succeeded", "message": {
                "content": [{"type": "text", "text": text}], "stop_reason": "end_turn",
                "usage": {"input_tokens": 10, "output_tokens": 5},
            }})),
            ("anthropic", Ending::Invalid) => anthropic(errored("invalid_request_error")),
            ("anthropic", Ending::Overloaded) => anthropic(errored("overloaded_error")),
            ("anthropic", Ending::Expired) => anthropic(json!({"type": "expired"})),
            (_, Ending::Invalid) => gemini("error", json!({"code": 3, "message": why})),
            (_, Ending::Overloaded) => gemini("error", json!({"code": 14, "message": "overloaded"})),
            _ => gemini(
                "response",
                json!({
                    "candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": "STOP"}],
                    "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5},
                }),
            ),
        })
    }
}
