//! A body is read as a tree, which rounds long numbers. A call's arguments are then taken from its text again.

use rienda_actors::conversation::AskedCall;
use rienda_actors::json::{Json, has_long_number};

use crate::models::Api;

impl Api {
    /// For arguments that came as an object. Those that came as its text have lost nothing.
    pub fn restore_digits(self, calls: &mut [AskedCall], body: &[u8]) {
        let may_have_lost = !calls.is_empty() && has_long_number(body);
        let Some(body) = may_have_lost.then(|| Json::read(body).ok()).flatten() else { return };
        let listed = |pointer| body.pointer(pointer).unwrap_or_default().items().collect::<Vec<_>>().into_iter();
        let of_type = |kind: &'static str| move |item: &Json| item.get("type").is_some_and(|it| it.text() == kind);
        let (sent, pointer): (Vec<_>, _) = match self {
            Self::Openai | Self::Simulated => {
                (listed("/choices/0/message/tool_calls").collect(), "/function/arguments")
            }
            Self::OpenaiResponses => (listed("/output").filter(of_type("function_call")).collect(), "/arguments"),
            Self::Anthropic => (listed("/content").filter(of_type("tool_use")).collect(), "/input"),
            Self::Gemini => {
                let calls = listed("/candidates/0/content/parts").filter_map(|part| part.get("functionCall"));
                (calls.filter(|call| !call.is_null()).collect(), "/args")
            }
        };
        for (call, sent) in calls.iter_mut().zip(sent) {
            // Copied, since a slice of the body would keep all of it in memory.
            if let Some(args) = sent.pointer(pointer).filter(|args| *args != call.args && args.rounded() == call.args) {
                call.args = Json::of(&args);
            }
        }
    }
}
