//! rmcp takes arguments and gives results as trees, which cannot hold a long number. One goes through it as a
//! marked string, and becomes a number again on the other side.

use std::borrow::Cow;
use std::io;
use std::sync::LazyLock;

use regex_lite::Regex;
use rienda_actors::json::{Json, has_long_number};
use serde_json::{Map, Value};
use tokio::io::AsyncWrite;
use tokio_util::bytes::BytesMut;
use tokio_util::codec::{Encoder, FramedWrite};
use tokio_util::io::SinkWriter;

/// Random, so that no text from outside can pass for a number.
static MARK: LazyLock<String> = LazyLock::new(|| hex::encode(rand::random::<[u8; 16]>()));
static MARKED: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!(r#""{}([^"]+)""#, *MARK)).expect("hex digits"));

pub fn marked(object: &Json) -> Map<String, Value> {
    object.fields().into_iter().map(|(name, field)| (name.into_owned(), mark(&field))).collect()
}

fn mark(json: &Json) -> Value {
    match json {
        _ if !has_long_number(json.as_str()) => json.to_value(),
        _ if json.is_object() => marked(json).into(),
        _ if json.is_list() => json.items().map(|item| mark(&item)).collect(),
        number => format!("{}{number}", *MARK).into(),
    }
}

/// Only structured content is marked, since rmcp reads the other numbers itself.
pub fn with_result_marked(message: String) -> String {
    let rewritten = || {
        let whole = Json::read(&message).ok().filter(|it| !it.is_too_deep())?;
        let content = whole.get("result")?.get("structuredContent").filter(|it| has_long_number(it.as_str()))?;
        let mut tree = whole.to_value();
        tree["result"]["structuredContent"] = mark(&content);
        Some(format!("{tree}\n"))
    };
    has_long_number(&message).then(rewritten).flatten().unwrap_or(message)
}

pub fn restored(structured: &Value) -> Json {
    Json::read_or_text(&unmarked(&structured.to_string()))
}

pub fn unmarked(messages: &str) -> Cow<'_, str> {
    if messages.contains(&*MARK) { MARKED.replace_all(messages, "$1") } else { messages.into() }
}

/// For a server's stdin. rmcp writes whole messages, and this takes each write whole.
pub fn unmarking(stdin: impl AsyncWrite + Unpin) -> impl AsyncWrite + Unpin {
    SinkWriter::new(FramedWrite::new(stdin, Unmarker))
}

struct Unmarker;

impl Encoder<&[u8]> for Unmarker {
    type Error = io::Error;

    fn encode(&mut self, messages: &[u8], out: &mut BytesMut) -> io::Result<()> {
        out.extend_from_slice(unmarked(str::from_utf8(messages).map_err(io::Error::other)?).as_bytes());
        Ok(())
    }
}
