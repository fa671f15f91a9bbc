//! What a tool's answer holds, as text and as a result.

use rienda_actors::json;
use rienda_actors::world::Outcome;
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

use super::digits;
use crate::config::secret::Secrets;
use crate::tools::{LARGEST_RESULT, result};

/// The result is the structured content, or else the text. Text that adds to structured content is a remark.
pub fn done(answer: &CallToolResult, secrets: &Secrets) -> Outcome {
    let limited = |text: String| {
        let text = secrets.redact(&text);
        result(&text[..text.floor_char_boundary(LARGEST_RESULT)], text.len() <= LARGEST_RESULT)
    };
    let blocks = answer.content.iter().map(text_of);
    let Some(structured) = answer.structured_content.as_ref().filter(|it| !it.is_null() || answer.content.is_empty())
    else {
        return Outcome::Done(limited(blocks.collect::<Vec<_>>().join("\n")));
    };
    let mut added: Vec<_> = blocks.collect();
    let exact = digits::restored(structured);
    let structured = &exact.to_value();
    if let Some(items) = structured["result"].as_array()
        && items.len() == added.len()
        && items.iter().zip(&added).all(|(item, text)| says(text, item))
    {
        // Python's SDK wraps a list this way and repeats each item as a text block, so those add nothing.
        added.clear();
    }
    let only_field = structured.as_object().filter(|it| it.len() == 1).and_then(|it| it.values().next());
    added
        .retain(|text| !text.trim().is_empty() && !only_field.into_iter().chain([structured]).any(|it| says(text, it)));
    match (limited(exact.to_string()), added.is_empty()) {
        (result, true) => Outcome::Done(result),
        (result, false) => Outcome::Remarked(result, limited(added.join("\n")).text().into_owned()),
    }
}

/// All that an answer marked `isError` says.
pub fn error(answer: &CallToolResult) -> String {
    let mut said: Vec<_> = answer.content.iter().map(text_of).collect();
    let structured = answer.structured_content.as_ref().map(digits::restored);
    said.extend(structured.filter(|it| !said.iter().any(|text| says(text, &it.to_value()))).map(|it| it.to_string()));
    said.join("\n")
}

fn says(text: &str, value: &Value) -> bool {
    value == text || json::read::<Value>(text).is_ok_and(|parsed| parsed == *value)
}

fn text_of(block: &ContentBlock) -> String {
    let block = json!(block);
    if let Some(text) = block["text"].as_str().or(block["resource"]["text"].as_str()) {
        return text.to_owned();
    }
    let about = [&block["uri"], &block["resource"]["uri"], &block["name"], &block["description"]];
    match about.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" | ") {
        about if about.is_empty() => format!("[{} left out]", json::text(&block["type"])),
        about => format!("[resource: {about}]"),
    }
}
