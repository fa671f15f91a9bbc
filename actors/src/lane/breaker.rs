//! Decides when a lane's failures are an outage.

use super::policy::BreakerPolicy;

const WINDOW: u32 = 20;

/// The breaker while it is closed. Open and half-open are a [`Block`](super::block::Block).
///
/// Failures in a row catch a dead provider quickly; their share catches one that is half alive.
#[derive(Debug, Default)]
pub struct Breaker {
    in_a_row: u32,
    /// One bit for each of the last requests, set for a failure.
    recent: u32,
    seen: u32,
}

impl Breaker {
    pub fn record(&mut self, failed: bool) {
        self.in_a_row = if failed { self.in_a_row.saturating_add(1) } else { 0 };
        self.recent = (self.recent << 1 | u32::from(failed)) & ((1 << WINDOW) - 1);
        self.seen = (self.seen + 1).min(WINDOW);
    }

    pub fn is_failing(&self) -> bool {
        self.in_a_row > 0
    }

    pub fn trips(&self, policy: &BreakerPolicy) -> bool {
        let share = f64::from(self.recent.count_ones()) / f64::from(WINDOW);
        self.in_a_row >= policy.failures.get() || (self.seen == WINDOW && share >= policy.error_rate)
    }
}
