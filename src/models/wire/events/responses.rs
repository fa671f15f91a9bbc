//! OpenAI Responses: each item comes whole when it is done, so its pieces are only for those who watch.

use rienda_actors::fault::Fault;
use rienda_actors::json::Json;
use serde_json::json;

use super::super::ending::no_answer;
use super::{Assembly, Event, Fields, text};

#[derive(Default)]
pub struct Response {
    /// From the last event. The first has them too, with a status that cannot be relied on.
    fields: Fields,
    begun: usize,
    done: Vec<Item>,
}

struct Item {
    index: Option<u64>,
    id: String,
    whole: Json,
}

impl Assembly for Response {
    fn add(&mut self, event: &Event) -> Result<String, Fault> {
        let value = &event.value;
        match text(&value["type"]) {
            // A proxy that retries in mid-stream would otherwise get the calls of both answers run.
            "response.created" if !self.done.is_empty() => return Err(no_answer("its stream began a second time")),
            "response.output_text.delta" => return Ok(text(&value["delta"]).to_owned()),
            "response.output_item.added" if value["item"].is_object() => self.begun += 1,
            "response.output_item.done" if value["item"].is_object() => {
                let id = [&value["item"]["id"], &value["item"]["call_id"]].map(text).concat();
                self.done.push(Item { index: value["output_index"].as_u64(), id, whole: event.exact("/item") });
            }
            kind @ ("response.completed" | "response.incomplete") => {
                self.fields.update(&json!({"status": kind.trim_start_matches("response.")}), &[]);
                self.fields.update(&value["response"], &["output"]);
                self.settle_output(event.items("/response/output"));
                if kind == "response.completed" && self.done.len() < self.begun {
                    return Err(no_answer("its stream ended with an item unfinished"));
                }
            }
            _ => {}
        }
        Ok(String::new())
    }

    fn body(&self) -> Json {
        let output = Json::list(self.done.iter().map(|item| item.whole.clone()));
        let unended = self.fields.0.is_empty().then(|| ("status", Json::of("in_progress")));
        self.fields.with([("output", output)].into_iter().chain(unended))
    }
}

impl Response {
    /// The last event should list the items again. Some servers list none there, and some send them only there.
    fn settle_output(&mut self, listed: Vec<Json>) {
        self.done.sort_by_key(|item| item.index);
        self.done.dedup_by(|a, b| !a.id.is_empty() && (a.index, &a.id) == (b.index, &b.id));
        if listed.len() > self.done.len() {
            self.done = listed.into_iter().map(|whole| Item { index: None, id: String::new(), whole }).collect();
        }
    }
}
