//! Every way in which a provider can stop a lane: a wait, an outage, the day's quota or a halt.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::LONGEST_WAIT;
use crate::fault::{Class, Fault};
use crate::time::{MINUTE, Timestamp, between};

/// Ordered by gravity, the gravest last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    RateLimit,
    Outage,
    DailyQuota,
    Halt,
}

/// Ends at `until`, or when a probe succeeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub cause: Cause,
    pub class: Class,
    pub message: String,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
    pub probe_at: Timestamp,
    /// From the last probe to the next.
    pub gap: Duration,
    #[serde(skip)]
    pub probing: bool,
}

impl Block {
    /// Lasts for a known time. Providers do state waits that are wrong, so a long one is probed.
    pub fn until(cause: Cause, fault: &Fault, until: Timestamp, now: Timestamp) -> Self {
        Self { until: Some(until), ..Self::probed(cause, fault, LONGEST_WAIT, now) }
    }

    /// Lasts until a probe succeeds. The first goes after `gap`.
    pub fn probed(cause: Cause, fault: &Fault, gap: Duration, now: Timestamp) -> Self {
        let (class, message) = (fault.class, fault.to_string());
        let probe_at = now + gap.max(fault.wait().unwrap_or_default()).min(LONGEST_WAIT);
        Self { cause, class, message, since: now, until: None, probe_at, gap, probing: false }
    }

    /// The same trouble goes on, so it is probed half as often.
    pub fn prolonged(&self, fault: &Fault, now: Timestamp) -> Self {
        let gap = self.gap.saturating_mul(2).clamp(Duration::from_millis(100), LONGEST_WAIT);
        Self { since: self.since, until: self.until, ..Self::probed(self.cause, fault, gap, now) }
    }

    pub fn set_back(&mut self, jump: Duration) {
        [&mut self.since, &mut self.probe_at].into_iter().chain(&mut self.until).for_each(|at| *at -= jump);
    }

    /// No probe is put off for longer than [`LONGEST_WAIT`], so a later one was set by a clock that was
    /// ahead, and is brought back. Hosts' clocks may differ by a minute.
    pub fn correct_times(&mut self, now: Timestamp) {
        if between(now, self.probe_at) > LONGEST_WAIT + MINUTE {
            let since = self.since.min(now);
            self.set_back(between(now + self.gap.min(LONGEST_WAIT), self.probe_at));
            self.since = since;
        }
        if between(now, self.since) > MINUTE {
            self.since = now;
        }
    }

    pub fn wants_probe(&self, now: Timestamp, delay: Duration) -> bool {
        !self.probing && now >= self.probe_at + delay
    }

    /// When the block next ends or wants a probe, if no request settles first.
    pub fn next_change(&self, now: Timestamp, delay: Duration) -> Option<Timestamp> {
        let probe = Some(self.probe_at + delay).filter(|at| !self.probing && now < *at);
        self.until.into_iter().chain(probe).min()
    }
}
