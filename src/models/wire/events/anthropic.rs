//! Anthropic Messages: a message begins empty, and its blocks are filled by number.

use std::collections::BTreeMap;

use rienda_actors::fault::Fault;
use rienda_actors::json::Json;
use serde_json::{Value, json};

use super::super::ending::no_answer;
use super::{Assembly, Event, Fields, append, text};

#[derive(Default)]
pub struct Message {
    fields: Fields,
    usage: Fields,
    blocks: Vec<Block>,
    /// The latest of `blocks` under each index.
    places: BTreeMap<Option<u64>, usize>,
}

#[derive(Default)]
struct Block {
    fields: Fields,
    /// A call's arguments as they were at its start, which stand unless `pieces` come.
    input: Option<Json>,
    pieces: String,
    is_incomplete: bool,
}

impl Assembly for Message {
    fn add(&mut self, event: &Event) -> Result<String, Fault> {
        let (value, index) = (&event.value, event.value["index"].as_u64());
        match text(&value["type"]) {
            // A proxy that retries in mid-stream would otherwise get the calls of both answers run.
            "message_start" if !self.blocks.is_empty() => return Err(no_answer("its stream began a second time")),
            "message_start" => {
                self.fields.update(&value["message"], &["content", "usage", "stop_reason"]);
                self.usage.update(&value["message"]["usage"], &[]);
                let blocks = (0..).zip(event.items("/message/content"));
                return Ok(blocks.map(|(index, block)| self.begin(Some(index), &block)).collect());
            }
            "content_block_start" => return Ok(self.begin(index, &event.exact("/content_block"))),
            "content_block_delta" => return Ok(self.block(index)?.add(&value["delta"])),
            "content_block_stop" if value["incomplete"] == true => self.block(index)?.is_incomplete = true,
            "message_delta" => {
                self.fields.update(&value["delta"], &["content", "usage"]);
                self.usage.update(&value["usage"], &[]);
            }
            _ => {}
        }
        Ok(String::new())
    }

    fn body(&self) -> Json {
        let content = Json::list(self.blocks.iter().filter(|block| !block.is_incomplete).map(Block::whole));
        let unended = (!self.fields.0.contains_key("stop_reason")).then(|| ("stop_reason", Json::default()));
        self.fields.with([("content", content), ("usage", self.usage.with([]))].into_iter().chain(unended))
    }
}

impl Message {
    fn begin(&mut self, index: Option<u64>, start: &Json) -> String {
        let (mut block, fields) = (Block { input: start.get("input"), ..Block::default() }, start.to_value());
        block.fields.update(&fields, &["input"]);
        self.places.insert(index, self.blocks.len());
        self.blocks.push(block);
        text(&fields["text"]).to_owned()
    }

    fn block(&mut self, index: Option<u64>) -> Result<&mut Block, Fault> {
        let place = self.places.get(&index).ok_or_else(|| no_answer("its stream adds to a block that never began"))?;
        Ok(&mut self.blocks[*place])
    }
}

impl Block {
    fn add(&mut self, delta: &Value) -> String {
        let fields = &mut self.fields.0;
        match text(&delta["type"]) {
            "text_delta" => {
                append(fields.entry("text").or_insert(Value::Null), text(&delta["text"]));
                return text(&delta["text"]).to_owned();
            }
            "thinking_delta" => append(fields.entry("thinking").or_insert(Value::Null), text(&delta["thinking"])),
            "input_json_delta" => self.pieces += text(&delta["partial_json"]),
            "citations_delta" => match fields.entry("citations").or_insert(Value::Null) {
                Value::Array(citations) => citations.push(delta["citation"].clone()),
                none => *none = json!([delta["citation"]]),
            },
            "signature_delta" | "compaction_delta" => self.fields.update(delta, &["type"]),
            _ => {}
        }
        String::new()
    }

    fn whole(&self) -> Json {
        let written = (!self.pieces.is_empty()).then(|| Json::read_or_text(&self.pieces));
        self.fields.with(written.or(self.input.clone()).map(|input| ("input", input)))
    }
}
