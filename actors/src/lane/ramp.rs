//! Grows a lane's rate with what it really sends, for providers that limit acceleration.

use std::f64::consts::LN_2;

use super::bucket::{Bucket, Spell};
use super::policy::RampPolicy;

/// Allows twice the recent rate. That average forgets half its past every `double_every`, so a busy
/// lane doubles in that time, and an idle one halves.
#[derive(Debug)]
pub struct Ramp {
    pub policy: RampPolicy,
    /// Requests per second.
    recent: f64,
    /// Tokens in a recent request.
    size: Option<f64>,
    bucket: Bucket,
}

impl Ramp {
    pub fn new(policy: RampPolicy) -> Self {
        Self { policy, recent: 0.0, size: None, bucket: Bucket::default() }
    }

    /// Requests per second.
    pub fn rate(&self) -> f64 {
        (self.recent * 2.0).max(f64::from(self.policy.start_rpm.get()) / 60.0)
    }

    /// Seconds over which the average is taken.
    fn memory(&self) -> f64 {
        self.policy.double_every.0.as_secs_f64().max(0.001) / LN_2
    }

    pub fn elapse(&mut self, spell: Spell) {
        self.bucket.refill(spell, self.rate(), 1.0);
        self.recent = spell.average(self.recent, self.memory());
    }

    pub fn seconds_to_wait(&self) -> f64 {
        self.bucket.seconds_to_wait(self.rate())
    }

    /// A request far larger than recent ones counts as several, so that tokens ramp too.
    pub fn take(&mut self, tokens: f64) {
        let (rate, memory, size) = (self.rate(), self.memory(), self.size.unwrap_or(tokens));
        let cost = (tokens / (size * 2.0).max(1.0)).clamp(1.0, (rate * 5.0).max(1.0));
        self.size = Some(size + (tokens - size) * (2.0 / (rate * memory)).min(1.0));
        self.bucket.take(cost, rate);
        self.recent = self.recent.max(self.floor()) + 1.0 / memory;
    }

    /// Climbs again from `rate`, or from the start if that is higher.
    pub fn fall_to(&mut self, rate: f64) {
        self.recent = self.recent.min(rate / 2.0);
    }

    fn floor(&self) -> f64 {
        f64::from(self.policy.start_rpm.get()) / 120.0
    }
}
