//! Reads "too long" in each server's words, with whatever figures it gives.

use std::sync::LazyLock;

use regex_lite::Regex;
use rienda_actors::fault::TooLong;

use super::evidence::Evidence;
use super::rules::When::{self, All, Code, Is, Says, Status};
use crate::text::pattern;

const TOO_LONG: &[When] = &[
    Code(&["context_length_exceeded", "exceed_context_size_error", "model_max_prompt_tokens_exceeded"]),
    Says(&["context length", "context window", "context size", "context limit"]),
    Says(&["prompt is too long", "input is too long", "tokens) is too long", "maximum prompt length"]),
    Says(&["maximum number of tokens allowed", "model token limit", "longer than the maximum model length"]),
    Says(&["reduce the length of the messages", "range of input length", "`inputs` tokens + `max_new_tokens`"]),
    // Too many bytes, in one message or in all.
    All(&[Code(&["string_above_max_length"]), Says(&[".content", ".output"])]),
    All(&[Status(&[413]), Is(|evidence| !Says(&["per min", "per day", "(tpm)"]).fits(evidence))]),
    Says(&["request payload size exceeds"]),
];

/// Patterns for the context window's size, in a message with its commas removed. The first match decides.
const WINDOW: &[&str] = &[
    r"maximum (?:context|prompt|model) length (?:is|of) (\d+)",
    r"context (?:size|length) (?:\(|of only )(\d+)",
    r"(\d+) maximum context length",
    r"tokens allowed \(?(\d+)",
    r"(?:token limit:|limit of|>|<=) (\d+)",
    r"input length should be \[\d+ (\d+)",
];
const INPUT: &[&str] = &[
    r"(\d+) (?:in the messages|in your prompt|input tokens|`inputs` tokens)",
    r"(?:resulted in|contains|too long:|token count of|context limit:|\(requested:) (\d+)",
    r"(?:token count|request|input|prompt) \((?:length )?(\d+)",
];
/// The room for the answer, where that counts toward the window.
const OUTPUT: &[&str] =
    &[r"(\d+) (?:(?:in|for) the (?:completion|output)|output tokens|`max_new_tokens`)", r"(?:\+|is too large:) (\d+)"];

/// `None` too if the room for the answer is all of the window, which no cut can mend.
pub fn too_long(evidence: &Evidence) -> Option<TooLong> {
    static FIGURES: LazyLock<[Vec<Regex>; 3]> =
        LazyLock::new(|| [WINDOW, INPUT, OUTPUT].map(|wordings| wordings.iter().copied().map(pattern).collect()));
    TOO_LONG.iter().find(|when| when.fits(evidence))?;
    let said = evidence.wording.replace(',', "");
    let [window, input, output] =
        FIGURES.each_ref().map(|wordings| wordings.iter().find_map(|it| it.captures(&said)?[1].parse::<u32>().ok()));
    let field = |name: &str| u32::try_from(evidence.error[name].as_u64()?).ok();
    let window = field("n_ctx").or(window).filter(|_| evidence.status != 413);
    let limit = window.map(|window| window.saturating_sub(output.unwrap_or(0)));
    (limit != Some(0)).then(|| TooLong { limit, tokens: field("n_prompt_tokens").or(input) })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::models::{Api, Response};

    fn read(status: u16, error: Value) -> Option<(Option<u32>, Option<u32>)> {
        let response = Response { status, headers: Default::default(), body: Vec::new() };
        let fault = super::super::classify_own(Api::Openai, &response, &json!({"error": error}), Default::default());
        fault.too_long.map(|TooLong { limit, tokens }| (limit, tokens))
    }

    #[test]
    fn each_servers_words_give_the_limit_and_the_tokens() {
        for message in [
            "prompt is too long: 9000 tokens > 8000 maximum",
            "input length and `max_tokens` exceed context limit: 9000 + 2000 > 10000, decrease input length",
            "This model's maximum context length is 8000 tokens. However, your messages resulted in 9000 tokens.",
            "Input tokens exceed the configured limit of 8,000 tokens. Your messages resulted in 9,000 tokens. \
             Please reduce the length of the messages.",
            "maximum context length is 10000 tokens. However, you requested 11000 tokens (9000 in the messages, 2000 \
             in the completion).",
            "'max_tokens' is too large: 2000. This model's maximum context length is 10000 tokens and your request \
             has 9000 input tokens (2000 > 10000 - 9000).",
            "maximum context length is 10000 tokens. However, you requested 2000 output tokens and your prompt \
             contains at least 9000 input tokens, for a total of at least 11000 tokens.",
            "The input token count (9000) exceeds the maximum number of tokens allowed (8000).",
            "This model's maximum prompt length is 8000 but the request contains 9000 tokens.",
            "Prompt contains 9000 tokens and 0 draft tokens, too large for model with 8000 maximum context length",
            "Your request exceeded model token limit: 8000 (requested: 9000)",
            "The input (9000 tokens) is longer than the model's context length (8000 tokens).",
            "Input prompt (9000 tokens) is too long and exceeds limit of 8000",
            "request (9000 tokens) exceeds the available context size (8000 tokens), try increasing it",
            "`inputs` tokens + `max_new_tokens` must be <= 10000. Given: 9000 `inputs` tokens and 2000 `max_new_tokens`",
        ] {
            assert_eq!(read(400, json!({"message": message})), Some((Some(8000), Some(9000))), "{message}");
        }
        let fields = json!({"type": "exceed_context_size_error", "n_ctx": 8000, "n_prompt_tokens": 9000});
        assert_eq!(read(500, fields), Some((Some(8000), Some(9000))));
        let routed = "maximum context length is 9000 tokens. However, you requested about 9900 tokens (8000 of text \
                      input, 900 of tool input, 1000 in the output).";
        assert_eq!(read(400, json!({"message": routed})), Some((Some(8000), None)));
    }

    #[test]
    fn some_servers_give_no_figures() {
        for (status, code, message) in [
            (400, "context_length_exceeded", "Your input exceeds the context window of this model."),
            (400, "ValidationException", "Input is too long for requested model."),
            (400, "string_above_max_length", "Invalid 'input[2].output': string too long. Expected at most 1048576"),
            (413, "request_too_large", "Request exceeds the limit of 33554432 bytes."),
            (500, "server_error", "Context size has been exceeded."),
        ] {
            assert_eq!(read(status, json!({"code": code, "message": message})), Some((None, None)), "{message}");
        }
    }

    #[test]
    fn what_no_cut_can_mend_is_not_too_long() {
        for (status, message) in [
            (
                400,
                "maximum context length is 6000 tokens. You requested 6500 (500 in the messages, 6000 in the completion)",
            ),
            (400, "max_tokens: 90000 > 64000, which is the maximum allowed number of output tokens"),
            (400, "Invalid 'tools[0].function.description': string too long."),
            (413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 9000"),
            (429, "Too many tokens in this context window of a minute, please wait"),
            (500, "error parsing tool call: raw='the context window'"),
        ] {
            assert_eq!(read(status, json!({"message": message})), None, "{message}");
        }
    }
}
