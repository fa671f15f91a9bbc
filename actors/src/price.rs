//! What a model's tokens cost, and which price is a model's.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::money::Money;
use crate::usage::Usage;

/// The part of the usual rates that OpenAI, Anthropic and Google charge in a batch.
const BATCH_FACTOR: f64 = 0.5;

/// The way in which a model is asked.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Tier {
    /// Each request is answered at once.
    #[default]
    Standard,
    /// Through the vendor's Batch API, which is cheaper and may take a day.
    Batch,
}

/// Each rate is for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rates {
    pub input: Money,
    pub cached_input: Money,
    pub cache_write: Money,
    /// For a cache that lasts an hour.
    pub long_cache_write: Money,
    pub audio_input: Money,
    pub output: Money,
    pub reasoning: Money,
    pub audio_output: Money,
}

impl Rates {
    /// One rate for every kind of input token, and one for every kind of output.
    pub fn flat(input: Money, output: Money) -> Self {
        let (cached_input, cache_write, long_cache_write, audio_input) = (input, input, input, input);
        Self {
            input,
            cached_input,
            cache_write,
            long_cache_write,
            audio_input,
            output,
            reasoning: output,
            audio_output: output,
        }
    }

    fn times(self, factor: f64) -> Self {
        let scaled = |rate: Money| Money::from_ticks((rate.ticks() as f64 * factor).round() as i64);
        Self {
            input: scaled(self.input),
            cached_input: scaled(self.cached_input),
            cache_write: scaled(self.cache_write),
            long_cache_write: scaled(self.long_cache_write),
            audio_input: scaled(self.audio_input),
            output: scaled(self.output),
            reasoning: scaled(self.reasoning),
            audio_output: scaled(self.audio_output),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Price {
    pub rates: Rates,
    /// Once the input has more tokens than this, the whole request takes these rates. Shortest first.
    pub long_context: Vec<(u64, Rates)>,
    pub per_request: Money,
    /// The part of its rates that a request in a vendor's batch pays.
    pub batch_factor: Option<f64>,
    /// Its name in a price file.
    pub entry: Option<String>,
    pub max_input_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
}

impl Price {
    pub fn cost(&self, usage: &Usage) -> Money {
        let (rates, parts) = (self.rates_up_to(usage.input_tokens).last().unwrap_or(&self.rates), usage.parts);
        let long_writes = usage.cache_write_tokens.min(parts.long_cache_write.into());
        let input = [
            (usage.cached_input_tokens, rates.cached_input),
            (long_writes, rates.long_cache_write),
            (usage.cache_write_tokens - long_writes, rates.cache_write),
            (parts.audio_input.into(), rates.audio_input),
            (u64::MAX, rates.input),
        ];
        let output = [
            (parts.reasoning.into(), rates.reasoning),
            (parts.audio_output.into(), rates.audio_output),
            (u64::MAX, rates.output),
        ];
        self.of(apportion(usage.input_tokens, input).chain(apportion(usage.output_tokens, output)))
    }

    /// The rates that a request with up to this much input can meet.
    pub fn rates_up_to(&self, input_tokens: u64) -> impl Iterator<Item = &Rates> {
        let reached = self.long_context.iter().filter(move |(above, _)| input_tokens > *above);
        std::iter::once(&self.rates).chain(reached.map(|(_, rates)| rates))
    }

    /// The cost of one request with so many tokens at each rate. Only the sum is rounded up.
    pub fn of(&self, tokens: impl IntoIterator<Item = (u64, Money)>) -> Money {
        let each = tokens.into_iter().map(|(tokens, rate)| u128::from(tokens) * rate.ticks() as u128);
        Money::from_ticks(each.sum::<u128>().div_ceil(1_000_000)) + self.per_request
    }
}

/// Each part takes what it claims of the tokens that are left, so the parts never come to more than the whole.
fn apportion(mut left: u64, parts: impl IntoIterator<Item = (u64, Money)>) -> impl Iterator<Item = (u64, Money)> {
    parts.into_iter().map(move |(claimed, rate)| {
        let tokens = claimed.min(left);
        left -= tokens;
        (tokens, rate)
    })
}

/// The entries of a price file, by their names in lower case.
pub type PriceBook = BTreeMap<String, Arc<Price>>;

/// The prices of one provider's models.
#[derive(Clone, Debug, Default)]
pub struct PriceList {
    /// The prices of the models that the config says something about.
    pub own: BTreeMap<String, Arc<Price>>,
    pub book: Arc<PriceBook>,
    /// What may stand before a model's name in the book, best first.
    pub prefixes: Vec<String>,
    /// The provider's `max_tokens` leaves reasoning out, so only a model's own limit bounds a request.
    pub reasons_past_cap: bool,
    /// The batch discount does not stack with that for cached input.
    pub discounts_once: bool,
}

impl PriceList {
    /// Only an exact name matches. A guess could price a new model as an old one, or as free.
    pub fn get(&self, model: &str) -> Option<&Arc<Price>> {
        let listed = |prefix| self.book.get(&format!("{prefix}{model}").to_lowercase());
        self.own.get(model).or_else(|| self.prefixes.iter().find_map(listed))
    }

    pub fn at(&self, model: &str, tier: Tier) -> Option<Cow<'_, Price>> {
        let mut price = Cow::Borrowed(&**self.get(model)?);
        if tier == Tier::Batch {
            let Price { rates, long_context, batch_factor, .. } = price.to_mut();
            for rates in long_context.iter_mut().map(|(_, rates)| rates).chain([rates]) {
                let lower = rates.times(batch_factor.unwrap_or(BATCH_FACTOR));
                let cached_input =
                    if self.discounts_once { rates.cached_input.min(lower.input) } else { lower.cached_input };
                *rates = Rates { cached_input, ..lower };
            }
        }
        Some(price)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::usage::Parts;

    fn money(amount: f64) -> Money {
        amount.try_into().unwrap()
    }

    fn price() -> Price {
        let rates = Rates {
            cached_input: money(0.3),
            cache_write: money(3.75),
            long_cache_write: money(6.0),
            reasoning: money(20.0),
            ..Rates::flat(money(3.0), money(15.0))
        };
        Price { rates, long_context: vec![(200_000, Rates::flat(money(6.0), money(22.5)))], ..Price::default() }
    }

    #[test]
    fn each_kind_of_token_has_its_rate() {
        let parts = Parts { long_cache_write: 1000, reasoning: 100, ..Parts::default() };
        let usage = Usage { parts, ..Usage::new(10_000, 300).with_cache(4000, 3000) };
        assert_eq!(price().cost(&usage), money(0.009 + 0.0012 + 0.0075 + 0.006 + 0.003 + 0.002));
    }

    #[test]
    fn a_long_input_reprices_the_whole_request() {
        assert_eq!(price().cost(&Usage::new(200_000, 1000)), money(0.615));
        assert_eq!(price().cost(&Usage::new(200_001, 1000)), money(1.222506));
    }

    #[test]
    fn a_batch_pays_half_unless_its_price_says_otherwise() {
        let own = [("m", price()), ("dear", Price { batch_factor: Some(0.8), ..price() })];
        let mut list = PriceList { own: own.map(|(name, it)| (name.into(), it.into())).into(), ..PriceList::default() };
        let cost = |list: &PriceList, model, usage| list.at(model, Tier::Batch).unwrap().cost(&usage);
        assert_eq!(cost(&list, "m", Usage::new(200_001, 1000)), money(0.611253));
        assert_eq!(cost(&list, "dear", Usage::new(1000, 1000)), money(0.0144));
        let cached = Usage::new(10_000, 0).with_cache(10_000, 0);
        assert_eq!(cost(&list, "m", cached), money(0.0015));
        list.discounts_once = true;
        assert_eq!(cost(&list, "m", cached), money(0.003));
    }

    #[test]
    fn parts_that_a_server_overstates_cost_no_more_than_the_whole() {
        let parts = Parts { reasoning: u32::MAX, audio_output: u32::MAX, ..Parts::default() };
        assert_eq!(price().cost(&Usage { parts, ..Usage::new(0, 100) }), money(0.002));
        assert_eq!(price().cost(&Usage::new(u64::MAX, u64::MAX)), Money::MOST);
    }
}
