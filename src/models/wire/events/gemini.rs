//! Gemini: each chunk is a whole response that holds the next parts.

use rienda_actors::fault::Fault;
use rienda_actors::json::Json;
use serde_json::{Value, json};

use super::super::ending::no_answer;
use super::super::items;
use super::{Assembly, Event, Fields, first_choice, text};

#[derive(Default)]
pub struct Candidate {
    response: Fields,
    fields: Fields,
    parts: Vec<Part>,
}

enum Part {
    Text {
        text: String,
        is_thought: bool,
    },
    /// A call, or anything that is signed. A signature holds only for its part as it came.
    Whole(Json),
}

impl Assembly for Candidate {
    fn add(&mut self, event: &Event) -> Result<String, Fault> {
        self.response.update(&event.value, &["candidates"]);
        let Some((place, candidate)) = first_choice(&event.value["candidates"]) else { return Ok(String::new()) };
        self.fields.update(candidate, &["content"]);
        let (mut said, mut exact) = (String::new(), None);
        for (number, part) in items(&candidate["content"]["parts"]).enumerate() {
            if part["functionCall"]["willContinue"] == true {
                return Err(no_answer("its call comes in pieces; take `streamFunctionCallArguments` out of `params`"));
            }
            let (more, is_thought) = (text(&part["text"]), part["thought"] == true);
            said += if is_thought { "" } else { more };
            match self.parts.last_mut() {
                _ if !is_only_text(part) => {
                    let parts = exact.get_or_insert_with(|| event.items(&format!("/candidates/{place}/content/parts")));
                    self.parts.push(Part::Whole(parts.get(number).cloned().unwrap_or_default()));
                }
                Some(Part::Text { text, is_thought: was }) if *was == is_thought => *text += more,
                _ if more.is_empty() => {}
                _ => self.parts.push(Part::Text { text: more.to_owned(), is_thought }),
            }
        }
        Ok(said)
    }

    fn body(&self) -> Json {
        let parts = self.parts.iter().map(|part| match part {
            Part::Text { text, is_thought: true } => json!({"text": text, "thought": true}).into(),
            Part::Text { text, .. } => json!({"text": text}).into(),
            Part::Whole(part) => part.clone(),
        });
        let content = Json::object([("role", Json::of("model")), ("parts", Json::list(parts))]);
        self.response.with([("candidates", Json::list([self.fields.with([("content", content)])]))])
    }
}

fn is_only_text(part: &Value) -> bool {
    part.as_object().into_iter().flatten().all(|(name, value)| name == "text" || name == "thought" || value.is_null())
}
