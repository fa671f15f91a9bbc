//! When to send a failed request again.

use std::num::NonZeroU8;
use std::time::Duration;

use rand::{Rng, RngExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fault::{Class, Fault};
use crate::lane::LONGEST_WAIT;
use crate::time::{MINUTE, Period, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Backoff {
    Exponential,
    Fixed,
}

/// A retry policy in which every part is optional, so that one can be laid over another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    /// Requests for each step, the first included. The default is 4.
    pub attempts: Option<NonZeroU8>,
    /// How the delay grows. The default is `exponential`.
    pub backoff: Option<Backoff>,
    /// The first delay. The default is 1s.
    pub base: Option<Period>,
    /// The longest delay. The default is 60s, or `base` if that is longer.
    pub max: Option<Period>,
    /// Takes up to half off each delay, at random. The default is true.
    pub jitter: Option<bool>,
    /// In place of `attempts`, for a hook that is owed.
    #[serde(skip)]
    pub persists_until: Option<Timestamp>,
}

impl Retry {
    pub fn over(self, below: Self) -> Self {
        Self {
            attempts: self.attempts.or(below.attempts),
            backoff: self.backoff.or(below.backoff),
            base: self.base.or(below.base),
            max: self.max.or(below.max),
            jitter: self.jitter.or(below.jitter),
            persists_until: self.persists_until.or(below.persists_until),
        }
    }

    /// Requests sent per step, the first included.
    pub fn attempts(&self) -> u32 {
        self.attempts.map_or(4, |attempts| attempts.get().into())
    }

    pub fn is_spent(&self, spent: u32, now: Timestamp) -> bool {
        self.persists_until.map_or(spent >= self.attempts(), |until| now >= until)
    }

    /// When to send the next attempt, after `spent` of them have failed, the first sent at `first`.
    /// `None` once there is none left.
    pub fn next_at(
        &self,
        fault: &Fault,
        spent: u32,
        first: Timestamp,
        now: Timestamp,
        rng: &mut impl Rng,
    ) -> Option<Timestamp> {
        if self.is_spent(spent, now) {
            return None;
        }
        match fault.wait() {
            // A short wait that is asked for again and again would fill the journal in a day.
            wait if self.persists_until.is_some() => {
                return Some(now + wait.unwrap_or_default().min(LONGEST_WAIT).max(self.delay(spent, rng)));
            }
            // Retry at once: the lane itself waits out a long limit, and probes it.
            Some(wait) if wait > LONGEST_WAIT && fault.class == Class::RateLimit => return Some(now),
            Some(wait) => return Some(now + wait.min(LONGEST_WAIT)),
            None => {}
        }
        let at = now + self.delay(spent, rng);
        // A minute limit that names no wait must get its minute before the step is given up.
        let is_last_chance = fault.class == Class::RateLimit && spent + 1 == self.attempts();
        Some(if is_last_chance { at.max(first.min(now) + MINUTE) } else { at })
    }

    /// The pause after `failures` failures. Jitter takes off up to half.
    pub fn delay(&self, failures: u32, rng: &mut impl Rng) -> Duration {
        let base = self.base.map_or(Duration::from_secs(1), |base| base.0);
        let full = match self.backoff.unwrap_or(Backoff::Exponential) {
            Backoff::Exponential => base.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))),
            Backoff::Fixed => base,
        };
        let capped = full.min(self.max.map_or(MINUTE.max(base), |max| max.0));
        if self.jitter.unwrap_or(true) { capped.mul_f64(rng.random_range(0.5..=1.0)) } else { capped }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;

    const START: Timestamp = Timestamp::UNIX_EPOCH;
    const STEADY: Retry =
        Retry { attempts: None, backoff: None, base: None, max: None, jitter: Some(false), persists_until: None };

    fn next(fault: &Fault, spent: u32) -> Option<i64> {
        STEADY.next_at(fault, spent, START, START, &mut StdRng::seed_from_u64(0)).map(Timestamp::as_second)
    }

    #[test]
    fn delays_double_until_the_attempts_are_spent() {
        let fault = Fault::new(Class::Server, "");
        assert_eq!([1, 2, 3, 4].map(|spent| next(&fault, spent)), [Some(1), Some(2), Some(4), None]);
    }

    #[test]
    fn a_silent_rate_limit_gets_a_minute_before_the_last_attempt() {
        let fault = Fault::new(Class::RateLimit, "");
        assert_eq!([2, 3].map(|spent| next(&fault, spent)), [Some(2), Some(60)]);
    }

    #[test]
    fn a_stated_wait_is_obeyed_unless_it_is_useless_or_huge() {
        let waiting = |wait| Fault { wait_s: Some(wait), ..Fault::new(Class::Overloaded, "") };
        let waits = [90.0, 0.0, -5.0, f64::NAN, 1e300].map(|wait| next(&waiting(wait), 1));
        assert_eq!(waits, [90, 1, 1, 1, 600].map(Some));
    }

    #[test]
    fn jitter_stays_between_half_and_all_of_the_capped_delay() {
        let rng = &mut StdRng::seed_from_u64(1);
        for failures in (1..300).cycle().take(3000) {
            let (jittered, full) = (Retry::default().delay(failures, rng), STEADY.delay(failures, rng));
            assert!(full <= MINUTE && jittered <= full && jittered >= full / 2);
        }
    }
}
