//! A conversation as it goes back to a server, which may refuse what it let its own model write.
//!
//! A turn must come out the same in every later request, since caches and signatures cover it.

use std::collections::BTreeSet;

use rienda_actors::conversation::{AskedCall, Exchange, Message, ToolResult, Turn};
use rienda_actors::json::{self, Json};
use serde_json::{Value, json};

use super::files::{self, Attachment};
use super::parameters::Aliases;
use super::{Api, Request};

/// Servers refuse an empty message, and some a conversation that skips one.
const SILENCE: &str = "(no answer)";

pub enum Entry<'a> {
    User(&'a str, Vec<Attachment>),
    Assistant(&'a str),
    Turn(Replay<'a>),
}

pub struct Replay<'a> {
    /// The turn as it came, if this model gave it in this format and its signatures still hold.
    pub raw: Option<&'a Value>,
    pub text: Option<&'a str>,
    pub calls: Vec<Call>,
}

pub struct Call {
    /// Unique within the conversation.
    pub id: String,
    pub came_with_id: bool,
    pub name: String,
    /// Always an object.
    pub args: Value,
    pub result: ToolResult,
    /// The files in the result.
    pub files: Vec<Attachment>,
}

impl<'a> Request<'a> {
    /// `api` is the name of `format` in an [`Answer`](rienda_actors::conversation::Answer).
    pub(super) fn history(&self, format: Api, api: &str) -> Vec<Entry<'a>> {
        let (messages, mut ids, mut entries) = (&self.conversation.messages, BTreeSet::new(), Vec::new());
        let prompt = messages.iter().position(|message| matches!(message, Message::User(_)));
        let remembered = format.remembered_files(self.conversation, self.files);
        let attachments = |value, is_earlier: bool| {
            let mut files = files::attached(value, self.files).unwrap_or_default();
            files.retain(|file| !is_earlier || remembered.contains(&file.id));
            Attachment::all(files, self.files)
        };
        for (index, message) in messages.iter().enumerate() {
            match message {
                Message::Earlier(Exchange { prompt, attached, turns, answer }) => {
                    entries.push(Entry::User(prompt, attachments(attached, true)));
                    // Some servers refuse calls in a request that offers no tool.
                    for turn in turns.iter().filter(|_| !self.conversation.tools.is_empty()) {
                        entries.push(self.replay(turn, api, entries.len(), &mut ids, Some(&remembered)));
                    }
                    entries.push(Entry::Assistant(if answer.trim().is_empty() { SILENCE } else { answer }));
                }
                Message::User(text) if Some(index) == prompt => {
                    entries.push(Entry::User(text, attachments(&self.conversation.attached, false)));
                }
                Message::User(text) => entries.push(Entry::User(text, Vec::new())),
                Message::Turn(turn) => entries.push(self.replay(turn, api, entries.len(), &mut ids, None)),
            }
        }
        entries
    }

    /// With `only`, no other file is sent.
    fn replay(
        &self,
        turn: &'a Turn,
        api: &str,
        index: usize,
        ids: &mut BTreeSet<String>,
        only: Option<&BTreeSet<String>>,
    ) -> Entry<'a> {
        let answer = &*turn.answer;
        let text = Some(&*answer.text).filter(|text| !text.trim().is_empty());
        if text.is_none() && answer.calls.is_empty() && !answer.unfinished {
            return Entry::Assistant(SILENCE);
        }
        let raw = (turn.signed_for.as_ref() == Some(self.model) && answer.api == api).then_some(&answer.raw);
        let call = |(asked, result): (&AskedCall, &ToolResult)| {
            let given = asked.id.clone().filter(|_| raw.is_some());
            let mut returned = files::returned(result, self.files);
            returned.retain(|file| only.is_none_or(|only| only.contains(&file.id)));
            // Nine letters and digits, which is the only form that every provider takes.
            let made_up = (0..).map(|number| format!("c{index:04}{number:04}"));
            Call {
                came_with_id: given.is_some(),
                id: given.into_iter().chain(made_up).find(|id| ids.insert(id.clone())).unwrap_or_default(),
                name: asked
                    .name
                    .chars()
                    .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' })
                    .take(64)
                    .collect(),
                args: self.shown_args(asked, api),
                result: with_unread_args(asked, result),
                files: Attachment::all(returned, self.files),
            }
        };
        Entry::Turn(Replay { raw, text, calls: answer.calls.iter().zip(&turn.results).map(call).collect() })
    }

    fn shown_args(&self, asked: &AskedCall, api: &str) -> Value {
        let tool = self.conversation.tools.iter().find(|(name, _)| *name == asked.name);
        match tool.filter(|_| self.needs_aliases(api)) {
            _ if !asked.args.is_object() => json!({}),
            Some((_, tool)) => Aliases::of(&tool.parameters).apply(&asked.args).to_value(),
            None => asked.args.to_value(),
        }
    }
}

/// Arguments that are no object cannot go back in the call, and the model must see them to correct them.
fn with_unread_args(asked: &AskedCall, result: &ToolResult) -> ToolResult {
    if asked.args.is_object() {
        return result.clone();
    }
    let sent = json::clip(&asked.args.text(), 500);
    ToolResult { value: Json::of(&format!("{}. You sent: {sent}", result.value.text())), ..*result }
}

impl Call {
    /// For a call as it came, in a format whose `arguments` are the text of an object.
    pub fn mend_text(&self, call: &mut Value) {
        call["name"] = json!(self.name);
        let parsed = call["arguments"].as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        if !parsed.is_some_and(|args| args.is_object()) {
            call["arguments"] = json!(self.args.to_string());
        }
    }

    pub fn result_text(&self) -> String {
        match (self.result.is_error, self.result.value.text()) {
            (true, text) => format!("Error: {text}"),
            (false, text) if text.trim().is_empty() => "(done, with no output)".into(),
            (false, text) => text.into_owned(),
        }
    }
}
