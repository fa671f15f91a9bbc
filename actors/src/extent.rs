//! The most that a request can cost, from what it holds and what it asks for.

use serde_json::{Map, Value};

use crate::conversation::{Conversation, Message, Turn};
use crate::definition::Agent;
use crate::json::encode;
use crate::lane::LaneId;
use crate::money::Money;
use crate::price::{PriceList, Rates, Tier};

/// The tokens that a vendor puts around any request.
const HIDDEN: u64 = 100;
/// The tokens that a vendor adds for tools or a schema, and again for each tool that it describes itself.
const HIDDEN_FOR_TOOLS: u64 = 1000;

const OUTPUT_CAPS: [&str; 5] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "max_tokens_to_sample"];
const COPIES: [&str; 4] = ["n", "best_of", "candidateCount", "candidate_count"];
/// Gemini's settings are within these.
const SETTINGS: [&str; 2] = ["generationConfig", "generation_config"];
/// With these the vendor runs tools or further models, for fees and tokens that nothing in the request limits.
const UNBOUNDED: [&str; 10] = [
    "web_search_options",
    "search_parameters",
    "mcp_servers",
    "container",
    "context_management",
    "plugins",
    "models",
    "fallbacks",
    "prediction",
    "data_sources",
];
/// These choose a tier or a region with prices of its own.
const TIERS: [&str; 4] = ["service_tier", "serviceTier", "speed", "inference_geo"];
const PLAIN_TIERS: [&str; 6] = ["auto", "default", "standard", "standard_only", "flex", "global"];
/// The prefixes of the types of tools that the caller runs, and not the vendor.
const OWN_TOOLS: [&str; 9] =
    ["function", "custom", "namespace", "bash_", "text_editor_", "computer", "memory_", "local_shell", "apply_patch"];
/// These bring in tokens that the request's bytes do not show: media, and what the vendor has stored.
const OPAQUE: [&str; 18] = [
    "image_url",
    "video_url",
    "audio_url",
    "input_audio",
    "file",
    "file_id",
    "file_url",
    "file_data",
    "fileData",
    "inline_data",
    "inlineData",
    "source",
    "previous_response_id",
    "conversation",
    "cachedContent",
    "cached_content",
    "item_reference",
    "encrypted_content",
];
/// Fields that hold the caller's own schemas and arguments, in which any key may appear.
const FREE_FORM: [&str; 8] =
    ["tools", "functions", "response_format", "schema", "args", "metadata", "responseSchema", "responseJsonSchema"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extent {
    /// An upper bound, from the bytes: no tokenizer makes more than one token of a byte.
    input_tokens: u64,
    is_opaque: bool,
    max_tokens: Option<u64>,
    copies: u64,
    /// The request may be charged the higher rates of audio, or of a long-lived cache.
    is_dear: bool,
    tier: Tier,
}

impl Extent {
    /// A body as it will be sent, and its length. The error says what in it has no bound.
    pub fn of_body(body: &Map<String, Value>, bytes: usize) -> Result<Self, String> {
        let set = |name: &str| body.get(name).filter(|value| !value.is_null());
        if let Some(name) = UNBOUNDED.into_iter().find(|name| set(name).is_some()) {
            return Err(format!("nothing bounds the cost of `{name}`"));
        }
        let is_plain = |tier: &Value| PLAIN_TIERS.iter().any(|plain| tier == plain);
        if let Some(name) = TIERS.into_iter().find(|name| set(name).is_some_and(|tier| !is_plain(tier))) {
            return Err(format!("this `{name}` has prices of its own"));
        }
        let tools =
            set("tools").map_or(&[][..], |tools| tools.as_array().map_or(std::slice::from_ref(tools), Vec::as_slice));
        if let Some(name) = tools.iter().find_map(vendors_own) {
            return Err(format!(
                "the vendor runs the tool `{}`, and nothing bounds its cost",
                crate::json::clip(name, 40)
            ));
        }
        let settings = || SETTINGS.into_iter().filter_map(|name| set(name)?.as_object()).chain([body]);
        let largest = |names: &[&str]| {
            let given =
                settings().flat_map(|it| names.iter().filter_map(|name| it.get(*name))).filter(|it| !it.is_null());
            // To some servers, zero and less mean no limit, and text is read as a number.
            given.map(|it| it.as_f64().filter(|it| *it > 0.0).map_or(u64::MAX, |it| it.ceil() as u64)).max()
        };
        let copies = largest(&COPIES).unwrap_or(1);
        let prompts = set("prompt").and_then(Value::as_array).map_or(1, Vec::len) as u64;
        let described =
            tools.iter().filter(|it| it["type"].as_str().is_some_and(|kind| kind.contains('_'))).count() as u64;
        let has_schema = ["tools", "functions", "response_format", "output_config", "output_format", "text"].map(set);
        let is_opaque = has_key(body, &OPAQUE) || set("prompt").is_some_and(Value::is_object);
        let hidden = if has_schema.iter().any(Option::is_some) { HIDDEN_FOR_TOOLS * (1 + described) } else { HIDDEN };
        Ok(Self {
            input_tokens: bytes as u64 + hidden,
            is_opaque,
            max_tokens: largest(&OUTPUT_CAPS).filter(|cap| *cap < u64::MAX),
            copies: copies.saturating_mul(prompts.max(1)),
            is_dear: is_opaque || has_key(body, &["ttl", "modalities", "responseModalities", "response_modalities"]),
            tier: Tier::Standard,
        })
    }

    pub fn at(self, tier: Tier) -> Self {
        Self { tier, ..self }
    }

    /// A request that no model answers in words, such as an embedding.
    pub fn without_output(self) -> Self {
        Self { copies: 0, ..self }
    }

    /// A job's request. `counted` is what the provider reported for the turn before, in and out, if this request
    /// only adds to that one. Otherwise `reasoned` is the output of the earlier turns, which may be read again.
    pub fn of_conversation(request: &Conversation, counted: Option<u64>, reasoned: u64) -> Result<Self, String> {
        let params = Self::of_body(&request.params, encode(&request.params).len())?;
        let last_turn = request.messages.iter().rposition(|it| matches!(it, Message::Turn(_)));
        let (counted, since) = counted.zip(last_turn).unzip();
        let uncounted = &request.messages[since.unwrap_or(0)..];
        let in_results = |turn: &Turn| turn.results.iter().any(|result| result.value.mentions_files());
        let has_files = |message: &Message| match message {
            Message::Earlier(earlier) => earlier.attached.mentions_files() || earlier.turns.iter().any(in_results),
            Message::Turn(turn) => in_results(turn),
            Message::User(_) => false,
        };
        let has_files = uncounted.iter().any(has_files) || (counted.is_none() && request.attached.mentions_files());
        let input_tokens = match counted {
            Some(counted) => counted + HIDDEN + uncounted.iter().map(|it| it.size() as u64).sum::<u64>(),
            None => {
                let schema = request.output_schema.as_ref().map(|schema| encode(schema.as_json()).len());
                let names = request.tools.iter().map(|(name, _)| name.len());
                let described =
                    names.chain(schema).reduce(|a, b| a + b).map_or(0, |bytes| bytes as u64 + HIDDEN_FOR_TOOLS);
                request.size() + described + params.input_tokens + reasoned
            }
        };
        Ok(Self {
            input_tokens,
            is_opaque: params.is_opaque || has_files,
            max_tokens: params.max_tokens.max(request.max_tokens.map(u64::from)),
            is_dear: params.is_dear || has_files || request.attached.mentions_files(),
            ..params
        })
    }

    /// At the highest rates that it could meet. The error says what the config lacks.
    pub fn worst_case(&self, model: &LaneId, prices: &PriceList) -> Result<Money, String> {
        let lacking = |what: &str, line: &str| {
            format!("{what} under [providers.{}] add\nmodels.{}.{line}", model.provider(), encode(&model.model()))
        };
        let unpriced = || {
            lacking(
                &format!("{model} has no price;"),
                "price = { input = 3.0, output = 15.0 }   # yours, for a million tokens",
            )
        };
        let price = prices.at(model.model(), self.tier).ok_or_else(unpriced)?;
        let input = match self.is_opaque {
            true => price.max_input_tokens.ok_or_else(|| {
                lacking(
                    "only the model's own limit bounds a file or a reference;",
                    "max_input_tokens = 200_000   # the model's",
                )
            })?,
            false => self.input_tokens,
        };
        let output = match self.max_tokens.filter(|_| !prices.reasons_past_cap).or(price.max_output_tokens) {
            _ if self.copies == 0 => 0,
            Some(each) => each.saturating_mul(self.copies),
            None if prices.reasons_past_cap => {
                return Err(lacking(
                    "this vendor's `max_tokens` leaves reasoning out;",
                    "max_output_tokens = 64_000   # the model's",
                ));
            }
            None => {
                return Err(lacking(
                    "the output has no limit. Set `max_tokens`, or else",
                    "max_output_tokens = 64_000   # the model's",
                ));
            }
        };
        let dearest = |plain: Money, dear: Money| if self.is_dear { plain.max(dear) } else { plain };
        let cost = |it: &Rates| {
            price.of([
                (
                    input,
                    dearest(it.input.max(it.cached_input).max(it.cache_write), it.long_cache_write.max(it.audio_input)),
                ),
                (output, dearest(it.output.max(it.reasoning), it.audio_output)),
            ])
        };
        Ok(price.rates_up_to(input).map(cost).max().unwrap_or_default())
    }
}

/// Whether an agent's requests to one of its models can be under a budget. The error says what the config lacks.
pub fn check_agent(agent: &Agent, model: &LaneId, prices: &PriceList) -> Result<(), String> {
    let (max_tokens, params) = (agent.max_tokens.map(u32::from), agent.params.clone());
    let extent = Extent::of_conversation(&Conversation { max_tokens, params, ..Conversation::default() }, None, 0)?;
    if extent.max_tokens.is_none() {
        return Err("its answers have no limit; under the agent add\nmax_tokens = 4096".into());
    }
    Extent { is_opaque: extent.is_opaque || agent.attach.is_some(), ..extent }.worst_case(model, prices).map(drop)
}

/// The name of a tool that the vendor would run. Gemini's have no type, and are named by their one key.
fn vendors_own(tool: &Value) -> Option<&str> {
    match tool["type"].as_str() {
        Some(kind) => Some(kind).filter(|kind| !OWN_TOOLS.iter().any(|own| kind.starts_with(own))),
        None if tool.get("name").is_some() => None,
        None => tool.as_object()?.keys().map(String::as_str).find(|key| !key.starts_with("function")),
    }
}

/// Whether any of `names` appears at any depth, as a key or as a `type`.
fn has_key(object: &Map<String, Value>, names: &[&str]) -> bool {
    fn within(value: &Value, names: &[&str]) -> bool {
        match value {
            Value::Object(fields) => has_key(fields, names),
            Value::Array(items) => items.iter().any(|item| within(item, names)),
            _ => false,
        }
    }
    let is_call = object.get("type").is_some_and(|kind| kind == "tool_use");
    !is_call
        && object.iter().filter(|(_, value)| !value.is_null()).any(|(key, value)| {
            let name = if key == "type" { value.as_str().unwrap_or_default() } else { key };
            names.contains(&name) || (!FREE_FORM.contains(&key.as_str()) && within(value, names))
        })
}
