//! Asks a server to hold its model to the `output_schema`, in each API's own words.

use rienda_actors::schema::{Schema, walk};
use serde_json::{Value, json};

use super::closed::{Closed, close};
use super::{Api, Request};

/// OpenAI requires a name for the schema.
const NAME: &str = "answer";
/// Anthropic's limits.
const MOST_OPTIONAL: usize = 24;
const MOST_UNIONS: usize = 16;

/// The `params` that choose a format themselves, by their paths. Ours would be merged with them, or clash.
const OWN_FORMATS: [&str; 16] = [
    "/response_format",
    "/text/format",
    "/output_config/format",
    "/output_format",
    "/generationConfig/responseMimeType",
    "/generationConfig/responseSchema",
    "/generationConfig/responseJsonSchema",
    "/generationConfig/response_mime_type",
    "/generation_config",
    // Those of llama.cpp and vLLM.
    "/json_schema",
    "/grammar",
    "/structured_outputs",
    "/guided_json",
    "/guided_choice",
    "/guided_regex",
    "/guided_grammar",
];

impl Api {
    /// Returns whether it added the schema to the request.
    pub fn ask_for_schema(self, request: &Request, body: &mut Value) -> bool {
        let conversation = request.conversation;
        let Some(schema) = conversation.output_schema.as_ref().filter(|_| self.may_enforce(request)) else {
            return false;
        };
        let (schema, strict) = match self.closed(schema) {
            // OpenAI's strict mode would have an optional property made required, and the model would invent a value.
            Some(Closed { schema, tally }) => (schema, tally.optional == 0),
            None if conversation.structured == Some(true) => (schema.as_json().clone(), false),
            None => return false,
        };
        match self {
            Self::Openai | Self::Simulated => {
                let format = json!({"name": NAME, "strict": strict, "schema": schema});
                body["response_format"] = json!({"type": "json_schema", "json_schema": format});
            }
            Self::OpenaiResponses => {
                body["text"]["format"] =
                    json!({"type": "json_schema", "name": NAME, "strict": strict, "schema": schema});
            }
            Self::Anthropic => body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema}),
            Self::Gemini => {
                body["generationConfig"]["responseMimeType"] = json!("application/json");
                body["generationConfig"]["responseJsonSchema"] = schema;
            }
        }
        true
    }

    fn may_enforce(self, request: &Request) -> bool {
        let conversation = request.conversation;
        let params = json!(conversation.params);
        // Held to a schema, the models of vLLM and Ollama never call a tool, and nothing says so.
        let would_mute_tools = matches!(self, Self::Openai | Self::OpenaiResponses)
            && conversation.offers_tools()
            && !request.goes_to_openai();
        conversation.structured.unwrap_or(!would_mute_tools)
            && !OWN_FORMATS.iter().any(|it| params.pointer(it).is_some())
    }

    fn closed(self, schema: &Schema) -> Option<Closed> {
        const GEMINI: [&str; 4] = ["minimum", "maximum", "minItems", "maxItems"];
        const OPENAI: [&str; 4] = ["exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern"];
        let written = schema.as_modern_json();
        match self {
            Self::Openai | Self::OpenaiResponses | Self::Simulated => close(written, &[GEMINI, OPENAI].concat()),
            Self::Gemini => close(written, &GEMINI),
            Self::Anthropic => {
                let mut closed = close(written, &[])?;
                // It refuses an `enum` beside a list of types.
                walk(&mut closed.schema, &mut |keywords| {
                    if keywords.contains_key("enum") {
                        keywords.retain(|keyword, value| keyword != "type" || !value.is_array());
                    }
                });
                (closed.tally.optional <= MOST_OPTIONAL && closed.tally.unions <= MOST_UNIONS).then_some(closed)
            }
        }
    }
}
