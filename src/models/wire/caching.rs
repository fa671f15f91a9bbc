//! Marks the prefixes that will be sent again, for Claude. Other models cache unasked.
//!
//! A write costs more than plain input, so nothing is marked that only this request holds.

use serde_json::{Value, json};

use super::{Api, Request};

const MARK: &str = "cache_control";

impl Api {
    /// Returns whether it added a cache mark.
    pub fn ask_for_caching(self, request: &Request, body: &mut Value) -> bool {
        let conversation = request.conversation;
        let system = match self {
            Self::Anthropic => "/system",
            Self::Openai if request.goes_to("openrouter.ai") && request.model.model().contains("claude") => {
                "/messages/0/content"
            }
            _ => return false,
        };
        // Beside the user's own cache marks, ours could be too many, or in the wrong order of lifetimes.
        if conversation.params.contains_key("system") || has_mark(&json!(conversation.params)) {
            return false;
        }
        let mark = json!({"type": "ephemeral"});
        // Tools come before the system prompt, so its mark covers them.
        let shared = match conversation.system.as_ref().filter(|it| conversation.shares_system && !it.trim().is_empty())
        {
            Some(text) => body.pointer_mut(system).map(|system| {
                *system = json!([{"type": "text", "text": text}]);
                &mut system[0]
            }),
            None if self == Self::Anthropic => body["tools"].as_array_mut().and_then(|tools| tools.last_mut()),
            None => None,
        };
        let is_shared = shared.map(|last| last[MARK] = mark.clone()).is_some();
        // A mark on the request itself applies to the last message, and so changes no message that a signature covers.
        let goes_on = !conversation.tools.is_empty() || conversation.is_continued;
        if goes_on {
            body[MARK] = mark;
        }
        is_shared || goes_on
    }
}

fn has_mark(params: &Value) -> bool {
    match params {
        Value::Object(fields) => fields.contains_key(MARK) || fields.values().any(has_mark),
        Value::Array(items) => items.iter().any(has_mark),
        _ => false,
    }
}
