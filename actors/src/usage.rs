//! The tokens that a model counted, and what they cost.

use serde::{Deserialize, Serialize};

use crate::money::Money;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The part of `input_tokens` that the provider read from its cache.
    #[serde(default)]
    pub cached_input_tokens: u64,
    /// The part of `input_tokens` that the provider wrote to its cache.
    #[serde(default)]
    pub cache_write_tokens: u64,
    /// In a reply, what the provider said that it cost. From then on, what it was charged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Money>,
    #[serde(skip)]
    pub parts: Parts,
    /// The provider reported nothing, and these are its lane's estimates.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_guess: bool,
}

/// Tokens that may have a price of their own. They matter only until the request has its cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parts {
    pub long_cache_write: u32,
    pub audio_input: u32,
    pub reasoning: u32,
    pub audio_output: u32,
}

impl Usage {
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// The parts never come to more than the whole, whatever a server says.
    pub fn with_cache(self, read: u64, written: u64) -> Self {
        let cached_input_tokens = read.min(self.input_tokens);
        Self { cached_input_tokens, cache_write_tokens: written.min(self.input_tokens - cached_input_tokens), ..self }
    }

    /// A request of which nothing is known but what it is charged.
    pub fn charged(cost: Money) -> Self {
        Self { cost: Some(cost), ..Self::default() }
    }

    /// `None` if some of its tokens had no price.
    pub fn known_cost(self) -> Option<Money> {
        self.cost.or((self.total() == 0).then_some(Money::ZERO))
    }

    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        let sum = self.known_cost().zip(more.known_cost()).map(|(so_far, more)| so_far + more);
        self.cost = self.cost.or(more.cost).and(sum);
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cached_input_tokens = self.cached_input_tokens.saturating_add(more.cached_input_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
    }
}
