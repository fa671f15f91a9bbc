//! Amounts of money, which add up exactly. The currency is that of the prices.

use std::num::NonZeroU64;
use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};

/// Prices go down to a billionth for a token, and xAI bills in ticks of this size.
const TICKS_IN_ONE: i64 = 10_000_000_000;

/// Never negative. It is written as a plain number, such as `0.25`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "f64", into = "f64")]
#[schemars(with = "f64")]
pub struct Money(
    /// One more than its ticks, so that an amount that may be unknown takes no more room in every job.
    NonZeroU64,
);

impl Money {
    pub const ZERO: Self = Self(NonZeroU64::MIN);
    /// Sums stop here, far from the overflow of a database's integers.
    pub const MOST: Self = Self(NonZeroU64::MIN.saturating_add(100_000_000 * TICKS_IN_ONE as u64));

    pub fn from_ticks(ticks: impl TryInto<i64>) -> Self {
        let ticks = ticks.try_into().unwrap_or(i64::MAX).max(0).unsigned_abs();
        Self(NonZeroU64::MIN.saturating_add(ticks)).min(Self::MOST)
    }

    /// The amount in ticks, of which ten billion make one unit of the currency.
    pub fn ticks(self) -> i64 {
        self.0.get().cast_signed() - 1
    }
}

impl Default for Money {
    fn default() -> Self {
        Self::ZERO
    }
}

/// The most that a task may spend, at the configured prices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// For one job, with its children. Past it the job is dead.
    pub job: Option<Money>,
    /// For one thread in one day. Past it a job is dead.
    pub thread_day: Option<Money>,
    /// For a day in `[daemon] timezone`. Past it jobs wait.
    pub day: Option<Money>,
    /// For a calendar month there.
    pub month: Option<Money>,
}

impl TryFrom<f64> for Money {
    type Error = String;

    fn try_from(amount: f64) -> Result<Self, String> {
        match (0.0..=Self::MOST.into()).contains(&amount) {
            true => Ok(Self::from_ticks((amount * TICKS_IN_ONE as f64).round() as i64)),
            false => Err(format!("{amount} is not an amount of money; write a number from 0 to {}", Self::MOST)),
        }
    }
}

impl From<Money> for f64 {
    fn from(money: Money) -> Self {
        money.ticks() as f64 / TICKS_IN_ONE as f64
    }
}

impl std::str::FromStr for Money {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unread = |_| format!("`{text}` is not an amount of money; write a plain number, such as 2.50");
        text.parse::<f64>().map_err(unread)?.try_into()
    }
}

/// For a person: to the cent, or to four figures where that shows more.
impl std::fmt::Display for Money {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let decimals = self.ticks().checked_ilog10().map_or(2, |magnitude| 13usize.saturating_sub(magnitude as usize));
        let written = format!("{:.*}", decimals.clamp(2, 10), f64::from(*self));
        let cents_end = written.find('.').map_or(0, |point| point + 3);
        f.pad(&written[..written.trim_end_matches('0').len().max(cents_end)])
    }
}

impl Add for Money {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self::from_ticks(self.ticks() + more.ticks())
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, more: Self) {
        *self = *self + more;
    }
}

/// Saturates at zero.
impl Sub for Money {
    type Output = Self;

    fn sub(self, less: Self) -> Self {
        Self::from_ticks(self.ticks() - less.ticks())
    }
}

impl std::iter::Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn it_adds_up_where_floats_would_not() {
        let dime: Money = "0.1".parse().unwrap();
        assert_eq!(crate::json::encode(&[dime; 3].into_iter().sum::<Money>()), "0.3");
        assert_eq!((Money::MOST + Money::MOST, dime - Money::MOST), (Money::MOST, Money::ZERO));
    }

    #[test]
    fn it_is_shown_to_the_cent_or_to_four_figures() {
        let shown = |text: &str| text.parse::<Money>().unwrap().to_string();
        let amounts = ["0", "20", "0.5", "1234.567", "1.23456", "0.000012346", "1e-10"];
        assert_eq!(amounts.map(shown), ["0.00", "20.00", "0.50", "1234.57", "1.235", "0.00001235", "0.0000000001"]);
    }

    #[test]
    fn what_is_no_amount_is_refused() {
        for text in ["-1", "NaN", "inf", "1e9", "$5", "2,50", ""] {
            assert!(text.parse::<Money>().unwrap_err().contains("not an amount of money"), "{text}");
        }
    }

    proptest! {
        #[test]
        fn a_stored_amount_reads_back_the_same(ticks in 0..100_000 * TICKS_IN_ONE) {
            prop_assert_eq!(serde_json::from_str::<Money>(&crate::json::encode(&Money::from_ticks(ticks))).unwrap(), Money::from_ticks(ticks));
        }
    }
}
