//! What a model wrote, read in the light of what it was asked, and alike for every API.
//!
//! This happens before an answer is journalled, so a kinder reading never changes what a job has already decided.

use rienda_actors::conversation::{Answer, AskedCall, Conversation, Message};
use rienda_actors::fault::Fault;
use rienda_actors::json::{self, Json};
use rienda_actors::schema::Schema;
use serde_json::Value;

use super::sloppy;
use super::wire::{Aliases, bad_sample};

/// How chat templates begin a call. In an answer's text, one is a call that the server failed to recognise.
const CALL_MARKS: [&str; 6] =
    ["<tool_call>", "<function=", "[TOOL_CALLS]", "<|python_tag|>", "<|tool_call", "<｜tool▁call"];

/// The part of a conversation that is kept while its request is in flight, to read the answer by.
pub struct Question {
    tools: Vec<(String, Schema)>,
    output_schema: Option<Schema>,
    has_acted: bool,
}

impl Question {
    pub fn new(conversation: &Conversation) -> Self {
        let acted = |it: &Message| matches!(it, Message::Turn(turn) if turn.results.iter().any(|it| !it.is_error));
        Self {
            tools: conversation.tools.iter().map(|(name, tool)| (name.clone(), tool.parameters.clone())).collect(),
            output_schema: conversation.output_schema.clone(),
            has_acted: conversation.messages.iter().any(acted),
        }
    }

    pub fn read(&self, mut answer: Answer) -> Result<Answer, Fault> {
        answer.calls.iter_mut().for_each(|call| self.read_call(call));
        if !answer.calls.is_empty() || answer.unfinished {
            return Ok(answer);
        }
        let text = sloppy::without_thinking(&answer.text);
        answer.text = match &self.output_schema {
            _ if self.is_stray_call(text) => return Err(bad_sample("the model wrote a tool call as text")),
            // A model whose tool has done the work may have nothing to add.
            _ if text.trim().is_empty() && self.has_acted => String::new(),
            _ if text.trim().is_empty() => return Err(bad_sample("it is empty")),
            Some(schema) => match sloppy::answer(text, schema) {
                Some(found) if passes_as_an_echo(&found.to_value(), schema) => {
                    return Err(bad_sample("it repeats the schema"));
                }
                found => found.map_or_else(|| text.to_owned(), |found| found.to_string()),
            },
            None => text.to_owned(),
        };
        Ok(answer)
    }

    fn is_stray_call(&self, text: &str) -> bool {
        let marked = |line: &str| CALL_MARKS.iter().any(|mark| line.trim_start().starts_with(mark));
        self.tools
            .iter()
            .any(|(name, _)| text.contains(name) && (text.lines().any(marked) || self.spells_call(text, name)))
    }

    /// Whether the text is a call as some chat templates write it: only the tool's name and its arguments, with no
    /// mark.
    fn spells_call(&self, text: &str, tool: &str) -> bool {
        let unfenced = text.trim().trim_matches('`').trim_start_matches("json");
        let Ok(call) = json::read::<Value>(unfenced) else { return false };
        let is_the_output =
            self.output_schema.as_ref().is_some_and(|it| it.as_json()["properties"].get("name").is_some());
        call["name"] == tool && (call["arguments"].is_object() || call["parameters"].is_object()) && !is_the_output
    }

    fn read_call(&self, call: &mut AskedCall) {
        // Models leak their template's namespace and tokens into a name, and copy `SERVER.TOOL` from a prompt.
        let bare = call.name.split("<|").next().unwrap_or_default().trim();
        let bare = ["functions.", "default_api.", "default_api:"].iter().fold(bare, |it, to| it.trim_start_matches(to));
        let bare = bare.replace('.', "__");
        let Some((name, schema)) = self.tools.iter().find(|(name, _)| *name == bare) else { return };
        call.name = name.clone();
        call.args = Aliases::of(schema).restore(&call.args);
        let fits = |args: &Json| schema.check(&args.to_value()).is_ok();
        if call.args.is_object() && !fits(&call.args) {
            call.args = Some(unquoted(&call.args, schema)).filter(fits).unwrap_or(call.args.clone());
        }
    }
}

/// Small models answer with the schema itself, which fits if no property is required.
fn passes_as_an_echo(answer: &Value, schema: &Schema) -> bool {
    let properties = schema.as_json().get("properties");
    properties.is_some() && answer.get("properties") == properties && schema.check(answer).is_ok()
}

/// Models put a number, a list or an object in quotes, which come off where the schema wants no string.
fn unquoted(args: &Json, schema: &Schema) -> Json {
    Json::object(args.fields().into_iter().map(|(name, value)| {
        let wants_other = schema.as_json()["properties"][&*name]["type"].as_str().is_some_and(|kind| kind != "string");
        let meant = value.string().filter(|_| wants_other).map(|text| Json::read_or_text(&text));
        (name, meant.unwrap_or(value))
    }))
}
