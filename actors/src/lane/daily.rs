//! Configured limits per day.

use std::num::NonZeroU64;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::time::{self, DAY, HOUR, Timestamp};

/// The next midnight in `zone`, which daylight saving can put 23 or 25 hours after the last.
pub fn next_midnight(now: Timestamp, zone: &TimeZone) -> Timestamp {
    let tomorrow = now.to_zoned_datetime(zone.clone()).tomorrow().and_then(|day| day.start_of_day());
    tomorrow.map_or(now + DAY, |midnight| midnight.timestamp())
}

/// How much of one daily limit is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    used: f64,
    at: Timestamp,
}

impl Tally {
    /// Usage dated by a clock that was ahead counts as used now. A lead of up to an hour stays: it may be
    /// another host's, and moving it back over midnight would reset that day twice.
    pub fn correct_time(&mut self, now: Timestamp) {
        if time::between(now, self.at) > HOUR {
            self.at = now;
        }
    }

    /// Takes up one host's change, unless that only corrected the time: other hosts may have counted since.
    pub fn merge(&mut self, from: Self, to: Self) {
        if to.used != from.used || to.at > from.at {
            *self = to;
        }
    }
}

/// A daily limit, and when it resets.
#[derive(Clone, Copy)]
pub struct Allowance<'a> {
    pub limit: NonZeroU64,
    pub zone: Option<&'a TimeZone>,
}

impl Allowance<'_> {
    fn refill_per_second(self) -> f64 {
        self.limit.get() as f64 / DAY.as_secs_f64()
    }

    pub fn used(self, tally: Tally, now: Timestamp) -> f64 {
        match self.zone {
            Some(zone) if now >= next_midnight(tally.at, zone) => 0.0,
            Some(_) => tally.used,
            None => (tally.used - time::between(tally.at, now).as_secs_f64() * self.refill_per_second()).max(0.0),
        }
    }

    /// `amount` is negative for a refund.
    pub fn add(self, tally: Tally, amount: f64, now: Timestamp) -> Tally {
        Tally { used: (self.used(tally, now) + amount).max(0.0), at: now.max(tally.at) }
    }

    /// When there will be room for `amount`, if there is none now.
    pub fn full_until(self, tally: Tally, amount: f64, now: Timestamp) -> Option<Timestamp> {
        let limit = self.limit.get() as f64;
        let excess = self.used(tally, now) + amount.min(limit) - limit;
        (excess > 1e-6).then(|| match self.zone {
            Some(zone) => next_midnight(tally.at, zone),
            None => now + time::seconds(excess / self.refill_per_second()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pacific_day_ends_at_midnight_on_both_sides_of_daylight_saving() {
        let zone = TimeZone::get("America/Los_Angeles").unwrap();
        let after = |now: &str| next_midnight(now.parse().unwrap(), &zone).to_string();
        assert_eq!(after("2026-03-08T07:59:00Z"), "2026-03-08T08:00:00Z");
        assert_eq!(after("2026-03-08T08:00:00Z"), "2026-03-09T07:00:00Z");
        assert_eq!(after("2026-11-01T07:00:00Z"), "2026-11-02T08:00:00Z");
    }

    #[test]
    fn a_day_with_no_zone_refills_evenly() {
        let allowance = Allowance { limit: NonZeroU64::new(200).unwrap(), zone: None };
        let now = Timestamp::UNIX_EPOCH;
        let spent = allowance.add(Tally::default(), 200.0, now);
        assert_eq!(allowance.full_until(spent, 1.0, now).map(Timestamp::as_second), Some(432));
    }
}
