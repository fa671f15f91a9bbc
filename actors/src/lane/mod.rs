//! One model's or tool's limits and health, as a pure state machine.
//!
//! The caller [`join`](Lane::join)s the line, [`poll`](Lane::poll)s until there is no verdict left,
//! sleeps until [`wake_at`](Lane::wake_at), and [`settle`](Lane::settle)s every grant exactly once.
//! The time comes in as an argument, and may jump either way.

mod block;
mod breaker;
mod bucket;
mod daily;
mod estimate;
mod line;
mod memory;
mod meter;
mod pace;
mod policy;
mod ramp;
mod report;
mod search;
mod settle;
mod share;
mod shortage;
mod status;
#[cfg(test)]
mod tests;
mod turns;

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::time::Duration;

use self::block::{Block, Cause};
use self::breaker::Breaker;
use self::daily::{Allowance, Tally};
pub use self::estimate::Size;
pub use self::line::Request;
use self::line::{Line, Waiter};
pub use self::memory::{Credit, Draw, Memory};
pub use self::meter::{Reading, Unit};
use self::pace::{Pace, Reservation};
pub use self::policy::{BreakerPolicy, LaneId, LanePolicy, Limits, RampPolicy, TOOLS};
pub use self::settle::Feedback;
use self::share::Share;
pub use self::share::{Bid, Table};
pub use self::status::{Gate, LaneState, LaneStatus, LimitStatus, Remedy, Source, Stall};
pub use self::turns::{Party, Turns};
use crate::alert::Alert;
use crate::fault::{Class, Fault};
use crate::time::{self, Timestamp, between};
use crate::usage::Usage;

/// No lane goes longer than this without a probe, whatever it was told.
pub const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// Up to this long a job waits in memory. Beyond it, it is parked in the store.
pub const SHORT_WAIT: Duration = Duration::from_secs(2);
/// Beyond this long a job with a fallback uses it.
pub const DIVERTING_WAIT: Duration = Duration::from_secs(30);

/// Permission to send one request.
#[derive(Clone, Copy, Debug)]
pub struct Grant {
    reserved: Reservation,
    /// The lane's epoch when it was granted.
    epoch: u64,
    /// The request tests a stalled lane, so its failure costs the job no attempt.
    pub probe: bool,
}

impl Grant {
    pub fn estimate(&self) -> Usage {
        self.reserved.estimate()
    }
}

#[derive(Clone, Debug)]
pub enum Denial {
    /// Many are waiting; come back through the store's queue.
    Busy,
    Stalled(Stall),
    /// The request is larger than a whole limit.
    NeverFits(Fault),
}

pub type Admission = Result<Grant, Denial>;

/// `W` is whatever the caller needs to answer a waiter.
#[derive(Debug)]
pub struct Lane<W> {
    id: LaneId,
    policy: LanePolicy,
    now: Timestamp,
    paused: bool,
    memory: Memory,
    /// `None` if this host has the lane to itself.
    share: Option<Share>,
    /// Grows whenever a block begins or ends. The outcome of a grant from an older epoch settles only its
    /// tokens, unless it halts the lane. That is why one burst of 429s causes only one slowdown.
    epoch: u64,
    pace: Pace,
    breaker: Breaker,
    last_failure: Option<String>,
    in_flight: u64,
    line: Line<W>,
    /// Daily limits that headers told, by name.
    told_daily: BTreeMap<&'static str, Reading>,
    /// Since when 429s have come with no success between them.
    refused_since: Option<Timestamp>,
    alerts: Vec<Alert>,
    last_alert: Option<(Cause, Timestamp)>,
}

impl<W> Lane<W> {
    pub fn new(id: LaneId, policy: LanePolicy, memory: Memory, now: Timestamp) -> Self {
        let mut lane = Self {
            id,
            policy: LanePolicy::default(),
            now,
            paused: false,
            memory,
            share: None,
            epoch: 0,
            pace: Pace::new(),
            breaker: Breaker::default(),
            last_failure: None,
            in_flight: 0,
            line: Line::new(),
            told_daily: BTreeMap::new(),
            refused_since: None,
            alerts: Vec::new(),
            last_alert: None,
        };
        lane.configure(policy);
        lane
    }

    /// Takes up a new reading of the config, which may hold the key or URL that ends a halt.
    pub fn configure(&mut self, policy: LanePolicy) {
        self.pace.configure(&policy);
        self.policy = policy;
        if let Some(block) = &mut self.memory.block
            && matches!(block.class, Class::Auth | Class::Invalid)
        {
            block.probe_at = self.now;
        }
    }

    pub fn pause(&mut self) {
        self.paused = true;
    }

    /// Lifts a pause, and whatever else stops the lane.
    pub fn resume(&mut self) {
        self.paused = false;
        self.reopen();
    }

    /// Restarts the ramp and probes an open-ended block now: dead jobs are being retried, so the trouble may be over.
    pub fn redrive(&mut self) {
        self.pace.start_over();
        if let Some(block) = self.memory.block.as_mut().filter(|block| block.until.is_none()) {
            block.probe_at = self.now;
        }
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn take_alerts(&mut self) -> Vec<Alert> {
        std::mem::take(&mut self.alerts)
    }

    /// Joins the line, or is turned away at once.
    pub fn join(&mut self, request: Request, who: W, now: Timestamp) -> Option<(W, Denial)> {
        self.advance(now);
        if let Some((name, limit)) = self.pace.configured_below(request.size) {
            return Some((who, Denial::NeverFits(self.never_fits(request.size, name, limit.get()))));
        }
        if !request.invited && self.stall().is_none() && self.line.len() >= self.appetite() * 2 {
            return Some((who, Denial::Busy));
        }
        self.line.push(Waiter { request, since: now, who });
        None
    }

    /// The next waiter that can be answered now.
    pub fn poll(&mut self, now: Timestamp) -> Option<(W, Admission)> {
        self.advance(now);
        self.memory.correct_times(now);
        if self.line.is_empty() {
            return None;
        }
        let probe = self.wants_probe();
        if !probe && let Some(stall) = self.stall() {
            let is_short = stall.until.is_some_and(|until| between(now, until) <= SHORT_WAIT);
            let waiter = if is_short { None } else { self.line.pop_any() };
            return waiter.map(|waiter| (waiter.who, Err(Denial::Stalled(stall))));
        }
        if self.is_full() || self.pace.wait().is_some() || self.lacking().is_some() {
            return None;
        }
        let waiter = self.line.pop_best(self.is_failing(), now)?;
        let reserved = self.pace.reserve(waiter.request.size);
        self.count_daily(|unit| unit.of(reserved.estimate()));
        self.in_flight += 1;
        if let Some(block) = &mut self.memory.block {
            block.probing = true;
        }
        Some((waiter.who, Ok(Grant { reserved, epoch: self.epoch, probe })))
    }

    /// When to poll again, if nothing else happens first.
    pub fn wake_at(&self) -> Option<Timestamp> {
        let paced = self.pace.wait().filter(|_| !self.line.is_empty());
        let paced = paced.map(|(seconds, _)| self.now + time::seconds(seconds));
        let blocked = self.memory.block.as_ref().and_then(|block| block.next_change(self.now, self.probe_delay()));
        [paced, blocked, self.out_for_the_day().map(|(until, _)| until)].into_iter().flatten().min()
    }

    fn advance(&mut self, now: Timestamp) {
        if now < self.now {
            self.set_back(between(now, self.now));
        }
        self.pace.elapse(between(self.now, now).as_secs_f64());
        self.now = now;
        if self.memory.block.as_ref().is_some_and(|block| block.until.is_some_and(|until| until <= now)) {
            self.set_block(None);
        }
    }

    /// A clock that is set back must not lengthen a wait, or the quiet after an alert.
    fn set_back(&mut self, jump: Duration) {
        self.memory.block.iter_mut().for_each(|block| block.set_back(jump));
        let alerted = self.last_alert.iter_mut().map(|(_, at)| at);
        alerted.chain(&mut self.refused_since).chain(self.line.arrivals()).for_each(|at| *at -= jump);
    }

    fn set_block(&mut self, block: Option<Block>) {
        self.memory.block = block;
        self.epoch += 1;
    }

    /// Starts afresh, from the foot of the ramp.
    fn reopen(&mut self) {
        self.set_block(None);
        self.breaker = Breaker::default();
        self.pace.start_over();
        self.pace.search.reopened();
        (self.refused_since, self.last_alert) = (None, None);
    }

    fn wants_probe(&self) -> bool {
        let may_send = !self.paused && self.policy.disabled.is_none() && self.out_for_the_day().is_none();
        may_send && self.memory.block.as_ref().is_some_and(|block| block.wants_probe(self.now, self.probe_delay()))
    }

    fn probe_delay(&self) -> Duration {
        self.share.as_ref().map_or(Duration::ZERO, |share| share.probe_delay)
    }

    fn is_failing(&self) -> bool {
        self.breaker.is_failing() || self.memory.block.is_some() || self.pace.search.streak() > 1
    }

    /// While every request is refused, they go one at a time.
    fn concurrency(&self) -> u64 {
        let own = |limit: NonZeroU64| self.share.as_ref().map_or(limit.get(), |share| share.portion.slots as u64);
        let most = if self.pace.search.streak() > 1 { 1 } else { u64::MAX };
        self.policy.limits.concurrency.map_or(most, own).min(most)
    }

    fn is_full(&self) -> bool {
        self.in_flight >= self.concurrency()
    }

    /// How many waiters keep the lane busy while the next are fetched. A power of two, so that a
    /// slowly changing rate does not keep sending the supervisor new gates.
    fn appetite(&self) -> usize {
        let jobs = (self.pace.own_rate() * 0.1 + 1.0).min(self.concurrency() as f64).min(256.0);
        (jobs as usize).next_power_of_two()
    }

    /// The configured daily limits, with their names and tallies.
    fn allowances(&self) -> impl Iterator<Item = (&'static str, Unit, Allowance<'_>, Tally)> {
        let (limits, zone) = (self.policy.limits, self.policy.day_zone.as_ref());
        let both = [
            ("rpd", Unit::Requests, limits.rpd, self.memory.requests_today),
            ("tpd", Unit::Tokens, limits.tpd, self.memory.tokens_today),
        ];
        both.into_iter()
            .filter_map(move |(name, unit, limit, tally)| Some((name, unit, Allowance { limit: limit?, zone }, tally)))
    }

    /// If a configured daily limit is used up: until when, and that limit's name.
    fn out_for_the_day(&self) -> Option<(Timestamp, &'static str)> {
        let full = self.allowances().filter_map(|(name, unit, allowance, tally)| {
            let lacking = Some(self.typical(unit) - self.credit(unit)).filter(|lacking| *lacking > 0.0)?;
            Some((allowance.full_until(tally, lacking, self.now)?, name))
        });
        full.max()
    }

    /// What the next request is likely to count as.
    fn typical(&self, unit: Unit) -> f64 {
        unit.of(self.pace.estimator.typical).max(1.0)
    }

    fn count_daily(&mut self, amount: impl Fn(Unit) -> f64) {
        let counted = self.allowances().filter(|(_, unit, ..)| amount(*unit) != 0.0);
        let counted: Vec<_> =
            counted.map(|(_, unit, it, tally)| (unit, it.add(tally, amount(unit), self.now))).collect();
        self.watching_the_day(|lane| {
            for (unit, tally) in counted {
                match lane.share {
                    // The tally of a shared lane already holds what this host has drawn.
                    Some(_) => lane.add_credit(unit, -amount(unit)),
                    None => *lane.memory.today(unit) = tally,
                }
            }
        });
    }

    /// Alerts if `change` uses up a daily limit.
    fn watching_the_day(&mut self, change: impl FnOnce(&mut Self)) {
        let was_out = self.out_for_the_day().is_some();
        change(self);
        if !was_out && self.out_for_the_day().is_some() {
            self.raise(Cause::DailyQuota, Class::DailyQuota);
        }
    }

    fn never_fits(&self, size: Size, name: &str, limit: u64) -> Fault {
        let (tokens, lane) = (size.plain_tokens(), &self.id);
        let message = format!(
            "a request of about {tokens} tokens can never fit the {name} limit of {limit} on {lane}; \
             shorten the input or raise the limit"
        );
        Fault::new(Class::Invalid, message).with_code("request_too_large")
    }
}
