//! What a usage says of its bill, beyond the totals. The APIs' names do not clash, so one reading serves all.

use rienda_actors::conversation::{Parts, Usage};
use rienda_actors::money::Money;
use serde_json::Value;

use super::{items, number};

/// Completes the totals that were read from `reported`.
pub fn itemised(totals: Usage, reported: &Value) -> Usage {
    let of_kind = |details: [&str; 2], kind: &str| details.map(|it| number(&reported[it][kind])).into_iter().sum();
    let of_audio = |details: &str| -> u64 {
        items(&reported[details]).filter(|it| it["modality"] == "AUDIO").map(|it| number(&it["tokenCount"])).sum()
    };
    let sum = |one: u64, other: u64| u32::try_from(one + other).unwrap_or(u32::MAX);
    let (input, output) =
        (["prompt_tokens_details", "input_tokens_details"], ["completion_tokens_details", "output_tokens_details"]);
    let parts = Parts {
        long_cache_write: sum(number(&reported["cache_creation"]["ephemeral_1h_input_tokens"]), 0),
        audio_input: sum(
            of_kind(input, "audio_tokens"),
            of_audio("promptTokensDetails").saturating_sub(of_audio("cacheTokensDetails")),
        ),
        reasoning: sum(of_kind(output, "reasoning_tokens"), number(&reported["thoughtsTokenCount"])),
        audio_output: sum(of_kind(output, "audio_tokens"), of_audio("candidatesTokensDetails")),
    };
    Usage { parts, cost: whole_cost(reported), ..totals }
}

/// The total cost, where xAI or OpenRouter states it. With the user's own key, OpenRouter's `cost` is only its fee.
fn whole_cost(reported: &Value) -> Option<Money> {
    let amount = |value: &Value| Money::try_from(value.as_f64()?).ok();
    if let Some(ticks) = reported["cost_in_usd_ticks"].as_u64() {
        return Some(Money::from_ticks(ticks));
    }
    let upstream = match reported["is_byok"] == true {
        true => amount(&reported["cost_details"]["upstream_inference_cost"])?,
        false => Money::ZERO,
    };
    Some(amount(&reported["cost"])? + upstream)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_whole_cost_is_taken() {
        let cost = |reported| whole_cost(&reported).map(f64::from);
        let details = json!({"upstream_inference_cost": 0.5});
        assert_eq!(cost(json!({"cost": 0.25, "cost_details": details})), Some(0.25));
        assert_eq!(cost(json!({"cost": 0.25, "is_byok": true, "cost_details": details})), Some(0.75));
        assert_eq!(cost(json!({"cost_in_usd_ticks": 12_500_000})), Some(0.00125));
        for partial in [json!({"cost": 0.25, "is_byok": true}), json!({"cost": -1}), json!({"cost": {"total": 1}})] {
            assert_eq!(cost(partial), None);
        }
    }

    #[test]
    fn each_api_names_its_dearer_tokens() {
        let parts = |reported| itemised(Usage::default(), &reported).parts;
        let expected = Parts { audio_input: 5, reasoning: 7, ..Parts::default() };
        let chat =
            json!({"prompt_tokens_details": {"audio_tokens": 5}, "completion_tokens_details": {"reasoning_tokens": 7}});
        let modalities = json!([{"modality": "TEXT", "tokenCount": 9}, {"modality": "AUDIO", "tokenCount": 5}]);
        assert_eq!(parts(chat), expected);
        assert_eq!(parts(json!({"promptTokensDetails": modalities, "thoughtsTokenCount": 7})), expected);
        assert_eq!(parts(json!({"cache_creation": {"ephemeral_1h_input_tokens": 3}})).long_cache_write, 3);
    }
}
