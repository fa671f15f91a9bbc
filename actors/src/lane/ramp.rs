//! Grows a lane's requests and tokens with what it really sends, for providers that limit acceleration.

use std::f64::consts::LN_2;

use super::bucket::{Bucket, Spell};
use super::policy::RampPolicy;

/// After a 429 the lane goes on at no more than this share of the rate that was accepted.
const AFTER_REFUSAL: f64 = 0.7;
/// A provider that lets traffic double every `double_every` measures it over a shorter window than that.
/// This is the shortest one assumed, as a share of `double_every`: after a pause so long, the ramp starts over.
const SHORTEST_VIEW: f64 = 0.25;

#[derive(Debug)]
pub struct Ramp {
    double_every: f64,
    requests: Slope,
    tokens: Slope,
}

/// The way back up after a rest, for a lane that is busy throughout.
#[derive(Clone, Copy, Debug, Default)]
pub struct Climb {
    pub seconds: f64,
    memory: f64,
    is_from_foot: bool,
}

impl Climb {
    /// Whether a refusal this many seconds into the climb shows that it began too high: so early, the rate
    /// has not yet made up for the cut of [`AFTER_REFUSAL`].
    pub fn began_too_high(self, seconds: f64) -> bool {
        !self.is_from_foot && seconds < self.seconds.min(-AFTER_REFUSAL.ln() * self.memory)
    }

    /// How much of the climb's first `seconds` would have been saved by sending at their final rate throughout.
    pub fn lag(self, seconds: f64) -> f64 {
        let seconds = seconds.min(self.seconds);
        if seconds > 0.0 { seconds + self.memory * (-seconds / self.memory).exp_m1() } else { 0.0 }
    }
}

/// Allows twice the recent rate of one unit. That average forgets half its past every `double_every`,
/// so a busy lane doubles in that time, and an idle one halves. Rates are per second.
#[derive(Debug, Default)]
struct Slope {
    foot: f64,
    recent: f64,
    bucket: Bucket,
}

impl Slope {
    fn rate(&self) -> f64 {
        (self.recent * 2.0).max(self.foot)
    }

    fn elapse(&mut self, spell: Spell, memory: f64, typical: f64) {
        self.bucket.refill(spell, self.rate(), typical);
        self.recent = spell.average(self.recent, memory);
    }

    /// An amount raises the rate at which it is paid off, so none holds a lane up for over `double_every`.
    fn charge(&mut self, amount: f64, memory: f64) {
        if amount > 0.0 {
            self.recent = self.recent.max(self.foot / 2.0) + amount / memory;
            self.bucket.take(amount, self.rate());
        } else {
            self.recent = (self.recent + amount / memory).max(0.0);
            self.bucket.refund(-amount, self.rate());
        }
    }

    fn seconds_to_wait(&self) -> f64 {
        self.bucket.seconds_to_wait(self.rate())
    }

    fn fall_to(&mut self, rate: f64) {
        self.recent = self.recent.min(rate / 2.0);
    }
}

/// Rates are in requests per second, and `size` is the tokens of a usual request.
impl Ramp {
    /// Keeps the rates that the `old` ramp had reached.
    pub fn new(policy: RampPolicy, old: Option<Self>) -> Self {
        let (requests, tokens) = old.map(|old| (old.requests, old.tokens)).unwrap_or_default();
        Self {
            double_every: policy.double_every.0.as_secs_f64().max(0.001),
            requests: Slope { foot: f64::from(policy.start_rpm.get()) / 60.0, ..requests },
            tokens: Slope { foot: policy.start_tpm() as f64 / 60.0, ..tokens },
        }
    }

    pub fn rate(&self, size: f64) -> f64 {
        self.requests.rate().min(self.tokens.rate() / size)
    }

    /// Seconds over which the averages are taken.
    fn memory(&self) -> f64 {
        self.double_every / LN_2
    }

    pub fn elapse(&mut self, requests: Spell, tokens: Spell, size: f64) {
        self.requests.elapse(requests, self.memory(), 1.0);
        self.tokens.elapse(tokens, self.memory(), size);
    }

    pub fn seconds_to_wait(&self) -> f64 {
        self.requests.seconds_to_wait().max(self.tokens.seconds_to_wait())
    }

    pub fn take_request(&mut self) {
        self.requests.charge(1.0, self.memory());
    }

    /// A negative amount gives tokens back.
    pub fn take_tokens(&mut self, tokens: f64) {
        self.tokens.charge(tokens, self.memory());
    }

    /// Climbs again from `rate`, or from the foot if that is higher.
    pub fn fall_to(&mut self, rate: f64, size: f64) {
        self.requests.fall_to(rate);
        self.tokens.fall_to(rate * size);
    }

    /// Falls to what a provider that `accepted` a rate will remember of it after a `pause`.
    pub fn rest(&mut self, accepted: f64, pause: f64, size: f64) {
        let remembered = 1.0 - pause / (self.double_every * SHORTEST_VIEW);
        self.fall_to(accepted * remembered.clamp(0.0, AFTER_REFUSAL), size);
    }

    pub fn climb_to(&self, rate: f64, size: f64) -> Climb {
        let doublings = if rate.is_finite() { (rate / self.rate(size)).log2().max(0.0) } else { 0.0 };
        let is_from_foot = self.rate(size) <= self.requests.foot.min(self.tokens.foot / size);
        Climb { seconds: doublings * self.double_every, memory: self.memory(), is_from_foot }
    }
}
