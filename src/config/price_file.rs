//! Reads a price file in LiteLLM's format: one JSON object of models, with prices for one token.

use std::collections::BTreeMap;
use std::sync::Arc;

use rienda_actors::money::Money;
use rienda_actors::price::{Price, PriceBook, Rates};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

type Entry = Map<String, Value>;

/// An entry whose prices are missing or are not amounts is left out. Missing is not free.
pub fn parse(text: &str) -> serde_json::Result<PriceBook> {
    // Entries are parsed one at a time, since a tree of them all would take many times the file's size.
    let entries: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
    let (mut book, mut aliases) = (PriceBook::new(), Vec::new());
    for (name, entry) in entries {
        let Ok(entry) = serde_json::from_str::<Entry>(entry.get()) else { continue };
        match (price(&entry), entry.get("alias_of").and_then(Value::as_str)) {
            (Some(price), _) => drop(book.insert(name.to_lowercase(), Arc::new(Price { entry: Some(name), ..price }))),
            (None, other) => aliases.extend(other.map(|other| (name.to_lowercase(), other.to_lowercase()))),
        }
    }
    for (alias, other) in aliases {
        book.extend(book.get(&other).cloned().map(|price| (alias, price)));
    }
    Ok(book)
}

fn price(entry: &Entry) -> Option<Price> {
    let mut tiers = match entry.get("tiered_pricing").and_then(Value::as_array) {
        Some(ranges) if !ranges.is_empty() => ranges.iter().map(by_range).collect::<Option<Vec<_>>>()?,
        _ => by_suffix(entry)?,
    };
    tiers.sort_by_key(|(above, _)| *above);
    let count = |key| entry.get(key).and_then(Value::as_f64).map(|tokens| tokens as u64).filter(|tokens| *tokens > 0);
    Some(Price {
        rates: tiers.remove(0).1,
        long_context: tiers,
        per_request: entry.get("input_cost_per_request").map_or(Some(Money::ZERO), |fee| amount(fee, 1.0))?,
        batch_factor: batch_factor(entry),
        entry: None,
        max_input_tokens: count("max_input_tokens"),
        max_output_tokens: count("max_output_tokens"),
    })
}

/// The batch price as a fraction of the usual one: the larger, if input and output differ.
fn batch_factor(entry: &Entry) -> Option<f64> {
    let factor = |key: &str| Some(entry.get(&format!("{key}_batches"))?.as_f64()? / entry.get(key)?.as_f64()?);
    let factors = ["input_cost_per_token", "output_cost_per_token"].into_iter().filter_map(factor);
    factors.filter(|factor| factor.is_finite() && *factor > 0.0).reduce(f64::max)
}

fn by_range(tier: &Value) -> Option<(u64, Rates)> {
    Some((tier["range"][0].as_f64()? as u64, rates(|key| tier.get(key))?))
}

/// A key such as `output_cost_per_token_above_200k_tokens` replaces its plain form from that size on.
fn by_suffix(entry: &Entry) -> Option<Vec<(u64, Rates)>> {
    let size_in = |key: &String| key.strip_suffix("k_tokens")?.rsplit_once("_above_")?.1.parse::<u32>().ok();
    let mut sizes: Vec<_> = entry.keys().filter_map(size_in).chain([0]).collect();
    sizes.sort_unstable();
    sizes.dedup();
    let tier = |place: usize| {
        let sized =
            |key: &str| sizes[1..=place].iter().rev().find_map(|k| entry.get(&format!("{key}_above_{k}k_tokens")));
        Some((u64::from(sizes[place]) * 1000, rates(|key| sized(key).or(entry.get(key)))?))
    };
    (0..sizes.len()).map(tier).collect()
}

fn rates<'a>(find: impl Fn(&str) -> Option<&'a Value>) -> Option<Rates> {
    let rate =
        |key, otherwise: Option<Money>| find(key).filter(|it| !it.is_null()).map_or(otherwise, |it| amount(it, 1e6));
    let (input, output) = (rate("input_cost_per_token", None)?, rate("output_cost_per_token", None)?);
    let cache_write = rate("cache_creation_input_token_cost", Some(input))?;
    Some(Rates {
        input,
        cached_input: rate("cache_read_input_token_cost", Some(input))?,
        cache_write,
        long_cache_write: rate("cache_creation_input_token_cost_above_1hr", Some(cache_write))?,
        audio_input: rate("input_cost_per_audio_token", Some(input))?,
        output,
        reasoning: rate("output_cost_per_reasoning_token", Some(output))?,
        audio_output: rate("output_cost_per_audio_token", Some(output))?,
    })
}

fn amount(each: &Value, times: f64) -> Option<Money> {
    (each.as_f64()? * times).try_into().ok()
}

#[cfg(test)]
mod tests {
    use rienda_actors::conversation::Usage;
    use serde_json::json;

    use super::*;

    fn cost(book: &PriceBook, name: &str, usage: Usage) -> f64 {
        book[name].cost(&usage).into()
    }

    #[test]
    fn tiers_come_by_suffix_or_by_range() {
        let file = json!({
            "Big": {
                "input_cost_per_token": 1e-6_f64.next_down(), "output_cost_per_token": 2e-6, "max_output_tokens": 2048.0,
                "cache_read_input_token_cost": 1e-7, "input_cost_per_token_above_128k_tokens": 3e-6,
                "output_cost_per_token_above_256k_tokens": 4e-6, "input_cost_per_token_above_128k_tokens_batches": 1.0,
            },
            "ranged": {"tiered_pricing": [
                {"range": [1000.0, 9000], "input_cost_per_token": 2e-6, "output_cost_per_token": 0},
                {"range": [0, 1000.0], "input_cost_per_token": 1e-6, "output_cost_per_token": 0},
            ]},
            "another": {"alias_of": "Big"},
        });
        let book = parse(&file.to_string()).unwrap();
        assert_eq!(cost(&book, "big", Usage::new(128_000, 1000).with_cache(28_000, 0)), 0.1048);
        assert_eq!(cost(&book, "big", Usage::new(200_000, 1000)), 0.602);
        assert_eq!(cost(&book, "another", Usage::new(300_000, 1000)), 0.904);
        assert_eq!([1000, 1001].map(|input| cost(&book, "ranged", Usage::new(input, 5))), [0.001, 0.002002]);
        assert_eq!((book["big"].entry.as_deref(), book["big"].max_output_tokens), (Some("Big"), Some(2048)));
    }

    #[test]
    fn what_has_no_usable_price_is_left_out() {
        let file = json!({
            "prose": {"input_cost_per_token": "per token", "output_cost_per_token": 0},
            "half": {"output_cost_per_token": 1e-6},
            "negative": {"input_cost_per_token": -1, "output_cost_per_token": -1},
            "circle": {"alias_of": "circle"},
            "list": [1],
            "free": {"input_cost_per_token": 0, "output_cost_per_token": 0.0, "cache_read_input_token_cost": null},
        });
        assert_eq!(Vec::from_iter(parse(&file.to_string()).unwrap().keys()), ["free"]);
    }
}
