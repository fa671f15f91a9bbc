//! One limit per minute: as configured, as headers tell it, and as other clients leave it.

use std::num::NonZeroU64;
use std::time::Duration;

use super::bucket::{Bucket, Spell};
use super::status::{LimitStatus, Source};
use crate::usage::Usage;

/// The share of a limit that is used. The rest absorbs jitter between here and the provider.
const HEADROOM: f64 = 0.98;

/// What a limit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Requests,
    Tokens,
    InputTokens,
    OutputTokens,
}

impl Unit {
    pub const ALL: [Self; 4] = [Self::Requests, Self::Tokens, Self::InputTokens, Self::OutputTokens];

    /// What a request of this usage counts as.
    pub fn of(self, usage: Usage) -> f64 {
        match self {
            Self::Requests => 1.0,
            Self::Tokens => usage.total() as f64,
            Self::InputTokens => usage.input_tokens as f64,
            Self::OutputTokens => usage.output_tokens as f64,
        }
    }

    /// The name of its limit per minute.
    pub fn per_minute(self) -> &'static str {
        match self {
            Self::Requests => "rpm",
            Self::Tokens => "tpm",
            Self::InputTokens => "input_tpm",
            Self::OutputTokens => "output_tpm",
        }
    }
}

/// What a response's headers say of one limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub unit: Unit,
    pub per_day: bool,
    pub limit: NonZeroU64,
    pub remaining: Option<u64>,
    /// Until the limit is whole again.
    pub reset: Option<Duration>,
}

/// The provider's count at the moment of one of our requests.
#[derive(Clone, Copy, Debug)]
struct Sample {
    /// The age of the lane, in seconds.
    at: f64,
    remaining: f64,
    sent: f64,
}

#[derive(Debug)]
pub struct Meter {
    pub unit: Unit,
    pub configured: Option<NonZeroU64>,
    told: Option<NonZeroU64>,
    bucket: Bucket,
    /// The running total sent by all of our hosts, so that two samples show how much of a change was ours.
    sent: f64,
    last_sample: Option<Sample>,
    /// Per second: how fast the provider's count refills, net of what other clients take.
    refill: Option<f64>,
    /// Per second: what other clients leave to us, while they leave less than all.
    share: Option<f64>,
}

impl Meter {
    pub fn new(unit: Unit) -> Self {
        let bucket = Bucket::default();
        Self { unit, configured: None, told: None, bucket, sent: 0.0, last_sample: None, refill: None, share: None }
    }

    /// The lowest limit known, per minute.
    fn lowest(&self) -> Option<(f64, Source)> {
        let whole = |limit: NonZeroU64| limit.get() as f64;
        let known = [
            (self.configured.map(whole), Source::Config),
            (self.told.map(whole), Source::Headers),
            (self.share.map(|share| share * 60.0), Source::Shared),
        ];
        let known = known.into_iter().filter_map(|(limit, source)| Some((limit?, source)));
        known.min_by(|a, b| a.0.total_cmp(&b.0))
    }

    pub fn status(&self) -> Option<LimitStatus> {
        let (limit, source) = self.lowest()?;
        Some(LimitStatus { name: self.unit.per_minute().into(), limit, source, used: None })
    }

    /// Per second.
    pub fn rate(&self) -> Option<f64> {
        self.lowest().map(|(limit, _)| limit / 60.0 * HEADROOM)
    }

    pub fn told(&self) -> Option<NonZeroU64> {
        self.told
    }

    pub fn elapse(&mut self, spell: Spell, typical: Usage) {
        self.sent += spell.others * spell.seconds;
        if let Some(rate) = self.rate() {
            self.bucket.refill(spell, rate, self.unit.of(typical));
        }
    }

    pub fn seconds_to_wait(&self) -> f64 {
        self.rate().map_or(0.0, |rate| self.bucket.seconds_to_wait(rate))
    }

    /// Takes `amount`, or gives it back if it is negative. Returns the running total.
    pub fn charge(&mut self, amount: f64) -> f64 {
        match self.rate() {
            Some(rate) if amount >= 0.0 => self.bucket.take(amount, rate),
            Some(rate) => self.bucket.refund(-amount, rate),
            None => {}
        }
        self.sent += amount;
        self.sent
    }

    /// Learns from the headers of a request that was granted `at`, when the running total was `sent`.
    pub fn read(&mut self, reading: &Reading, at: f64, sent: f64, typical: Usage) {
        self.told = Some(reading.limit);
        let Some(remaining) = reading.remaining else { return };
        let sample = Sample { at, remaining: remaining as f64, sent };
        let (limit, whole_rate) = (reading.limit.get() as f64, reading.limit.get() as f64 / 60.0);
        // Some providers round what is left to a thousand tokens.
        let noise = if self.unit == Unit::Requests { 1.0 } else { self.unit.of(typical).max(1000.0) };
        // A quota that is nearly full cannot show how fast it refills.
        if limit - sample.remaining <= whole_rate * 0.25 + noise * 3.0 {
            (self.last_sample, self.refill, self.share) = (None, None, None);
            return;
        }
        let last = *self.last_sample.get_or_insert(sample);
        let seconds = at - last.at;
        if seconds >= (20.0 * noise / whole_rate).clamp(0.5, 30.0) {
            let seen = (sample.remaining - last.remaining + sample.sent - last.sent) / seconds;
            self.refill = Some(self.refill.map_or(seen, |refill| refill * 0.6 + seen * 0.4));
            self.last_sample = Some(sample);
        }
        // What is left may be spent by the reset. That is all there is to go by where a window
        // refills at once and not gradually.
        let spendable = sample.remaining / reading.reset.map_or(60.0, |reset| reset.as_secs_f64().max(1.0));
        let caution = if sample.remaining < whole_rate * 0.2 { 0.9 } else { 1.0 };
        let share = self.refill.map(|refill| (refill * caution).max(spendable).max(whole_rate * 0.05));
        self.share = share.filter(|share| *share < whole_rate * 0.97);
    }
}
