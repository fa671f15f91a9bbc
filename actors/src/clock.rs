//! How far the wall clock is believed.
//!
//! A clock that was set forward looks just like a daemon that was off. So any gap between two readings
//! is left out of the time by which things are erased, until the time after it has stood for a day.

use std::time::Duration;

use jiff::fmt::serde::timestamp::microsecond::required as micros;
use serde::{Deserialize, Serialize};

use crate::time::{DAY, HOUR, Timestamp, between};

/// Readings that differ by more than this are a jump, and not drift or the time between two looks.
pub const JUMP: Duration = HOUR;
/// A reading that is sooner than this after the last is not worth a write.
const STEP: Duration = Duration::from_secs(15 * 60);
/// The longest gap that is taken for a daemon that was off, as between runs from cron.
const LONGEST_REST: Duration = Duration::from_secs(45 * DAY.as_secs());

/// Whether a time that has supposedly passed was taken from a clock that has since been set back.
pub fn is_ahead(past: Timestamp, now: Timestamp) -> bool {
    between(now, past) > JUMP
}

/// What a store has seen of its hosts' clocks. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    #[serde(with = "micros")]
    seen: Timestamp,
    /// The forward jumps that are not yet a day old, oldest first.
    #[serde(default)]
    jumps: Vec<Jump>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Jump {
    from: Timestamp,
    to: Timestamp,
}

/// What a reading says of the clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Movement {
    Steady,
    Forward { from: Timestamp },
    Back { from: Timestamp },
}

impl Timeline {
    pub fn new(now: Timestamp) -> Self {
        Self { seen: now, jumps: Vec::new() }
    }

    /// Hosts that disagree keep undoing each other's jumps, so the earliest of their clocks counts.
    pub fn observe(&mut self, now: Timestamp) -> Movement {
        let from = self.seen;
        let movement = if is_ahead(from, now) {
            self.jumps.iter_mut().for_each(|jump| jump.to = jump.to.min(now));
            Movement::Back { from }
        } else if is_ahead(now, from) {
            if between(from, now) > LONGEST_REST {
                // So long a gap must not count toward the day that earlier jumps have to last.
                let gap = between(from, now);
                self.jumps.iter_mut().for_each(|jump| (jump.from, jump.to) = (jump.from + gap, jump.to + gap));
            }
            self.jumps.push(Jump { from, to: now });
            Movement::Forward { from }
        } else {
            Movement::Steady
        };
        if movement != Movement::Steady || between(from, now) >= STEP {
            self.seen = now;
        }
        self.jumps.retain(|jump| is_ahead(jump.to, jump.from) && between(jump.to, now) < DAY);
        movement
    }

    /// The time by which things may be erased, given the reading that was last observed.
    pub fn believed(&self, now: Timestamp) -> Timestamp {
        now - self.jumps.iter().map(|jump| between(jump.from, jump.to)).sum::<Duration>()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const YEAR: i64 = 365 * 24;

    fn hour(hour: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + hour * 3600).unwrap()
    }

    /// The hour that is believed after each of these readings, the first being at hour 0.
    fn believed(readings: impl IntoIterator<Item = i64>) -> Vec<i64> {
        let mut timeline = Timeline::new(hour(0));
        let read = |now| {
            timeline.observe(now);
            timeline.believed(now).duration_since(hour(0)).as_hours()
        };
        readings.into_iter().map(hour).map(read).collect()
    }

    #[test]
    fn a_jump_is_believed_once_it_has_stood_for_a_day() {
        assert_eq!(believed(YEAR..=YEAR + 24), (0..24).chain([YEAR + 24]).collect::<Vec<_>>());
    }

    #[test]
    fn a_clock_that_is_put_right_leaves_no_trace() {
        assert_eq!(believed([YEAR, 1, 2, YEAR + 30, 3]), [0, 1, 2, 2, 3]);
    }

    #[test]
    fn one_wild_reading_does_not_confirm_another() {
        assert_eq!(believed([YEAR, 2 * YEAR, 5 * YEAR, 1]), [0, 0, 0, 1]);
    }

    #[test]
    fn a_clock_that_is_put_half_right_begins_its_day_anew() {
        assert_eq!(believed([YEAR, 500, 501, 524]), [0, 0, 1, 501]);
    }

    #[test]
    fn a_daemon_that_runs_now_and_then_lags_by_a_day_or_by_one_run() {
        assert_eq!(believed([168, 336, 504]), [0, 168, 336]);
        assert_eq!(believed((1..=7).map(|run| run * 6)), [0, 0, 0, 0, 6, 12, 18]);
    }

    #[test]
    fn of_hosts_that_disagree_the_earlier_is_believed() {
        for error in [YEAR, -YEAR] {
            let readings = (1..100).flat_map(|now| [now + error.min(0), now + error.max(0)]);
            assert_eq!(believed(readings), (1..100).flat_map(|now| [now + error.min(0); 2]).collect::<Vec<_>>());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn one_wrong_start_at_a_time_never_ages_anything(starts in prop::collection::vec((0..200i64, 2..YEAR), 1..30)) {
            let mut now = 0;
            let mut timeline = Timeline::new(hour(now));
            for (off, error) in starts {
                now += off;
                timeline.observe(hour(now));
                timeline.observe(hour(now + error));
                prop_assert!(timeline.believed(hour(now + error)) <= hour(now) && timeline.jumps.len() <= 24);
                timeline.observe(hour(now));
            }
        }
    }
}
