//! The pictures, PDFs and recordings in a tool's answer, which become files.

use std::future::ready;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream;
use rienda_actors::json::Json;
use rmcp::model::CallToolResult;
use serde_json::{Value, json};

use crate::files::{FileError, Files, media_extension};

/// Stores the answer's media, takes their blocks out of it, and returns the files that its structured content lacks.
pub async fn take(answer: &mut CallToolResult, tool: &str, files: &Files) -> Result<Vec<Json>, FileError> {
    let mut beside = Vec::new();
    for block in std::mem::take(&mut answer.content) {
        let fields = json!(block);
        let data = fields["data"].as_str().or(fields["resource"]["blob"].as_str()).unwrap_or_default();
        // Some servers break the lines.
        let bytes = BASE64_STANDARD.decode(data.replace(['\r', '\n'], "")).unwrap_or_default();
        let Some(extension) = media_extension(&bytes) else {
            answer.content.push(block);
            continue;
        };
        let name = fields["resource"]["uri"].as_str().map_or_else(|| format!("{tool}.{extension}"), str::to_owned);
        let file = files.take(&name, stream::once(ready(Ok(bytes.into())))).await?;
        if !answer.structured_content.as_mut().is_some_and(|structured| put(structured, data, &json!(file))) {
            beside.push(Json::of(&file));
        }
    }
    Ok(beside)
}

/// Servers repeat the base64 in their structured content, where a model would read it as text.
fn put(value: &mut Value, data: &str, file: &Value) -> bool {
    let mut was_there = false;
    match value {
        Value::String(text) if text == data => (*value, was_there) = (file.clone(), true),
        Value::Array(items) => items.iter_mut().for_each(|item| was_there |= put(item, data, file)),
        Value::Object(fields) => fields.values_mut().for_each(|field| was_there |= put(field, data, file)),
        _ => {}
    }
    was_there
}

/// A lone file is the result. Others go under `files`, beside the result's own fields or under `result`.
pub fn with_files(result: Json, files: Vec<Json>) -> Json {
    match &files[..] {
        [] => result,
        [file] if result.is_null() || result.text().is_empty() => file.clone(),
        _ if result.is_object() && result.get("files").is_none() => {
            Json::object(result.fields().into_iter().chain([("files".into(), Json::list(files))]))
        }
        _ => Json::object([("result", result), ("files", Json::list(files))]),
    }
}
