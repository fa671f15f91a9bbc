//! How fast a healthy lane may send: every limit, the ramp, and the rate found from 429s.
//!
//! Where hosts share the lane, every rate is that of the whole lane and follows what all of them
//! send. Only the buckets are this host's own, and refill at its part of those rates.

use std::num::NonZeroU64;
use std::time::Duration;

use super::bucket::Spell;
use super::estimate::{Estimator, Size};
use super::meter::{Meter, Reading, Unit};
use super::policy::LanePolicy;
use super::ramp::Ramp;
use super::search::Search;
use super::status::{LimitStatus, Source};
use crate::usage::Usage;

const SHOWN_OVER: f64 = 5.0;
/// From this share of a limit on, a refusal is about the limit and not about the ramp.
const NEAR_THE_TOP: f64 = 0.8;

/// What was set aside for one request.
#[derive(Clone, Copy, Debug)]
pub struct Reservation {
    /// The estimated input and output tokens.
    tokens: (u64, u64),
    pub size: Size,
    at: f64,
    /// Each meter's running total, this request included.
    totals: [f64; 4],
}

impl Reservation {
    pub fn estimate(&self) -> Usage {
        Usage::new(self.tokens.0, self.tokens.1)
    }
}

#[derive(Debug)]
pub struct Pace {
    meters: [Meter; 4],
    ramp: Option<Ramp>,
    /// The lane's age in seconds. Unlike the clock, it never goes back.
    age: f64,
    /// Requests per second, averaged over [`SHOWN_OVER`] seconds.
    pub shown_rate: f64,
    pub others_shown_rate: f64,
    /// This host's part of the lane, from 0 to 1.
    pub part: f64,
    /// What the other hosts send per second, and what this one has ever sent, for each meter.
    pub others: [f64; 4],
    pub own_totals: [f64; 4],
    pub search: Search,
    pub estimator: Estimator,
}

impl Pace {
    pub fn new() -> Self {
        Self {
            meters: Unit::ALL.map(Meter::new),
            ramp: None,
            age: 0.0,
            shown_rate: 0.0,
            others_shown_rate: 0.0,
            part: 1.0,
            others: [0.0; 4],
            own_totals: [0.0; 4],
            search: Search::default(),
            estimator: Estimator::default(),
        }
    }

    /// Takes up a policy, and keeps what it has learnt.
    pub fn configure(&mut self, policy: &LanePolicy) {
        let limits = policy.limits;
        for (meter, limit) in self.meters.iter_mut().zip([limits.rpm, limits.tpm, limits.input_tpm, limits.output_tpm])
        {
            meter.configured = limit;
        }
        self.ramp = policy.ramp.map(|policy| Ramp::new(policy, self.ramp.take()));
    }

    pub fn elapse(&mut self, seconds: f64) {
        let spell = |others| Spell { seconds, part: self.part, others };
        for (meter, others) in self.meters.iter_mut().zip(self.others) {
            meter.elapse(spell(others), self.estimator.typical);
        }
        let [requests, tokens, ..] = self.others.map(spell);
        self.ramp.iter_mut().for_each(|ramp| ramp.elapse(requests, tokens, self.estimator.mean()));
        self.age += seconds;
        self.search.elapse(requests);
        self.shown_rate *= (-seconds / SHOWN_OVER).exp();
        self.others_shown_rate = requests.average(self.others_shown_rate, SHOWN_OVER);
    }

    /// The seconds until the next request may go and the limit that says so, unless it may go now.
    pub fn wait(&self) -> Option<(f64, &'static str)> {
        let meters = self.meters.iter().map(|meter| (meter.seconds_to_wait(), meter.unit.per_minute()));
        let ramp = self.ramp.iter().map(|ramp| (ramp.seconds_to_wait(), "ramp"));
        let waits = meters.chain(ramp).chain([(self.search.seconds_to_wait(), "rpm")]);
        let (seconds, name) = waits.filter(|(seconds, _)| *seconds > 1e-6).max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some((seconds / self.part, name))
    }

    /// Requests per second that the limits allow, with the ramp left out.
    fn ceiling(&self) -> f64 {
        let typical = self.estimator.typical;
        let meters = self.meters.iter().filter_map(|meter| Some(meter.rate()? / meter.unit.of(typical).max(1.0)));
        meters.chain(self.search.rate()).fold(f64::INFINITY, f64::min)
    }

    /// Requests per second that the ramp allows, while it is what holds the lane back.
    pub fn ramp_rate(&self) -> Option<f64> {
        self.ramp.as_ref().map(|ramp| ramp.rate(self.estimator.mean())).filter(|rate| *rate < self.ceiling())
    }

    /// Requests per second; infinite if nothing limits them.
    pub fn rate(&self) -> f64 {
        self.ramp_rate().unwrap_or_else(|| self.ceiling())
    }

    /// This host's part of [`rate`](Self::rate).
    pub fn own_rate(&self) -> f64 {
        self.rate() * self.part.max(f64::MIN_POSITIVE)
    }

    pub fn reserve(&mut self, size: Size) -> Reservation {
        let estimate = self.estimator.estimate(size);
        self.estimator.typical = estimate;
        self.ramp.iter_mut().for_each(Ramp::take_request);
        self.search.sent();
        self.shown_rate += 1.0 / SHOWN_OVER;
        let totals = self.charge(|unit| unit.of(estimate));
        Reservation { tokens: (estimate.input_tokens, estimate.output_tokens), size, at: self.age, totals }
    }

    /// Replaces a reservation with what the request really counted as.
    pub fn settle(&mut self, reserved: &Reservation, counted: impl Fn(Unit) -> f64) {
        self.charge(|unit| counted(unit) - unit.of(reserved.estimate()));
    }

    /// Returns each meter's running total.
    fn charge(&mut self, amount: impl Fn(Unit) -> f64) -> [f64; 4] {
        self.own_totals.iter_mut().zip(Unit::ALL).for_each(|(total, unit)| *total += amount(unit));
        self.ramp.iter_mut().for_each(|ramp| ramp.take_tokens(amount(Unit::Tokens)));
        self.meters.each_mut().map(|meter| meter.charge(amount(meter.unit)))
    }

    /// Begins an episode of 429s, with a rest of this length.
    pub fn slow_down(&mut self, pause: Duration) {
        let (pause, size) = (pause.as_secs_f64(), self.estimator.mean());
        let top = self.ceiling() * NEAR_THE_TOP;
        let is_climbing = top.is_finite() && self.ramp_rate().is_some_and(|rate| rate < top);
        let accepted = self.search.slow_down(pause, is_climbing);
        let ceiling = self.ceiling();
        if let Some(ramp) = &mut self.ramp {
            ramp.rest(accepted, pause, size);
            self.search.allow_for(ramp.climb_to(ceiling, size));
        }
    }

    pub fn read(&mut self, reserved: &Reservation, reading: &Reading) {
        for (meter, total) in self.meters.iter_mut().zip(reserved.totals) {
            if meter.unit == reading.unit {
                meter.read(reading, reserved.at, total, self.estimator.typical);
            }
        }
    }

    /// Makes the ramp climb again from its foot.
    pub fn start_over(&mut self) {
        self.ramp.iter_mut().for_each(|ramp| ramp.fall_to(0.0, 0.0));
    }

    /// A configured limit per minute that is smaller than this one request.
    pub fn configured_below(&self, size: Size) -> Option<(&'static str, NonZeroU64)> {
        self.below(size, |meter| meter.configured)
    }

    /// A limit per minute, told by headers, that is smaller than this one request.
    pub fn told_below(&self, size: Size) -> Option<(&'static str, NonZeroU64)> {
        self.below(size, Meter::told)
    }

    fn below(&self, size: Size, limit: fn(&Meter) -> Option<NonZeroU64>) -> Option<(&'static str, NonZeroU64)> {
        // Take the lower of two guesses and no output, since an overestimate would kill a job that fits.
        let input_tokens = self.estimator.estimate(size).input_tokens.min(size.plain_tokens());
        let least = Usage::new(input_tokens, 0);
        self.meters.iter().find_map(|meter| {
            let limit = limit(meter).filter(|limit| meter.unit.of(least) > limit.get() as f64)?;
            Some((meter.unit.per_minute(), limit))
        })
    }

    pub fn limits(&self) -> Vec<LimitStatus> {
        let found =
            |rate: f64| LimitStatus { name: "rpm".into(), limit: rate * 60.0, source: Source::Refusals, used: None };
        let binds = |rate: &f64| self.meters[0].rate().is_none_or(|known| *rate < known);
        self.meters.iter().filter_map(Meter::status).chain(self.search.rate().filter(binds).map(found)).collect()
    }
}
