//! Amounts of money, which add up exactly. The currency is that of the prices.

use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};

/// Prices go down to a billionth for a token, and xAI bills in these.
const TICKS_IN_ONE: i64 = 10_000_000_000;

/// Never negative. It is written as a plain number, such as `0.25`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "f64", into = "f64")]
#[schemars(with = "f64")]
pub struct Money(i64);

impl Money {
    pub const ZERO: Self = Self(0);
    /// Sums stop here, far from the overflow of a database's integers.
    pub const MOST: Self = Self(100_000_000 * TICKS_IN_ONE);

    pub fn from_ticks(ticks: impl TryInto<i64>) -> Self {
        ticks.try_into().map_or(Self::MOST, |ticks: i64| Self(ticks.clamp(0, Self::MOST.0)))
    }

    /// Ten thousand million make one.
    pub fn ticks(self) -> i64 {
        self.0
    }
}

impl TryFrom<f64> for Money {
    type Error = String;

    fn try_from(amount: f64) -> Result<Self, String> {
        match (0.0..=Self::MOST.into()).contains(&amount) {
            true => Ok(Self((amount * TICKS_IN_ONE as f64).round() as i64)),
            false => Err(format!("{amount} is not an amount of money; write a number from 0 to {}", Self::MOST)),
        }
    }
}

impl From<Money> for f64 {
    fn from(money: Money) -> Self {
        money.0 as f64 / TICKS_IN_ONE as f64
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
        let decimals = self.0.checked_ilog10().map_or(2, |magnitude| 13usize.saturating_sub(magnitude as usize));
        let written = format!("{:.*}", decimals.clamp(2, 10), f64::from(*self));
        let cents_end = written.find('.').map_or(0, |point| point + 3);
        f.pad(&written[..written.trim_end_matches('0').len().max(cents_end)])
    }
}

impl Add for Money {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self::from_ticks(self.0 + more.0)
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, more: Self) {
        *self = *self + more;
    }
}

/// It stops at zero.
impl Sub for Money {
    type Output = Self;

    fn sub(self, less: Self) -> Self {
        Self::from_ticks(self.0 - less.0)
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
            prop_assert_eq!(serde_json::from_str::<Money>(&crate::json::encode(&Money(ticks))).unwrap(), Money(ticks));
        }
    }
}
