//! A lane that several hosts use: who may have how much of it.
//!
//! Each host publishes what it wants and what it holds, and then reads the others. It takes no more
//! than it has published, and no more than they leave. Of two hosts that reach for the same part, the
//! later sees the earlier, so the parts never add up to more than the whole, with no lock.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Lane;
use super::block::Cause;
use super::daily::next_midnight;
use super::memory::{Credit, Draw, Memory};
use super::meter::Unit;
use crate::time::{Timestamp, between};

/// How much of a host's demand is kept at each beat, so that it fades gradually.
const FADE: f64 = 0.7;
/// A host asks for enough of a daily limit to last this many seconds.
const DRAW_LASTS: f64 = 2.0;
/// From one host's probe to the next's, by when the first has told the others what it found.
const PROBE_STAGGER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Portion {
    /// The part of every limit per minute, and of the ramp: from 0 to 1.
    pub(super) rate: f64,
    /// Requests in flight.
    pub(super) slots: f64,
}

/// What a host tells the others of one lane. Other releases read it: add to it, and change nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bid {
    wants: Portion,
    holds: Portion,
    in_flight: u64,
    /// Per second since its last bid, for each of [`Unit::ALL`].
    sending: [f64; 4],
}

impl Bid {
    pub fn is_active(&self) -> bool {
        self.wants.slots > 0.1 || self.sending[0] > 0.0
    }
}

/// The bids for one lane, as one beat read them.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub mine: Bid,
    /// In an order that every host agrees on.
    pub others: Vec<Bid>,
    /// How many of the others come before this host.
    pub place: usize,
    /// Rotates the order of the hosts now and then, on all of them alike.
    pub turn: usize,
}

impl Table {
    /// This host's fair part of `whole`, as the span that it has when all parts are laid end to end.
    /// Whoever wants less than an equal part gets what it wants, and what nobody wants is spread evenly.
    fn fair_span(&self, whole: f64, wanted: Portion, of: fn(Portion) -> f64) -> (f64, f64) {
        let mut wants: Vec<_> = self.others.iter().map(|bid| of(bid.wants)).collect();
        wants.insert(self.place, of(wanted));
        let hosts = wants.len();
        wants.rotate_left(self.turn % hosts);
        let place = (self.place + hosts - self.turn % hosts) % hosts;

        let mut ascending = wants.clone();
        ascending.sort_by(f64::total_cmp);
        let (mut left, mut ceiling) = (whole, 0.0);
        for (served, want) in ascending.into_iter().enumerate() {
            ceiling = left / (hosts - served) as f64;
            left -= want.min(ceiling);
        }
        let part = |want: &f64| want.min(ceiling) + left / hosts as f64;
        let start: f64 = wants[..place].iter().map(part).sum();
        (start, start + part(&wants[place]))
    }

    fn of_others(&self, of: impl Fn(&Bid) -> f64) -> f64 {
        self.others.iter().map(of).sum()
    }
}

/// One host's standing on a shared lane.
#[derive(Debug, Default)]
pub struct Share {
    /// What this host may use now.
    pub portion: Portion,
    pub others_in_flight: u64,
    pub probe_delay: Duration,
    last_bid: Bid,
    /// When `last_bid` was made, and the lane's running totals then.
    last_totals: Option<(Timestamp, [f64; 4])>,
    credits: Vec<Credit>,
    is_drawing: bool,
}

impl<W> Lane<W> {
    /// Makes this one host's part of a shared lane. It grants little or nothing until it has conferred.
    pub fn shared(mut self) -> Self {
        (self.share, self.pace.part) = (Some(Share::default()), 0.0);
        self
    }

    /// Takes the part that the other hosts leave, and returns what to tell them next.
    pub fn confer(&mut self, table: &Table, now: Timestamp) -> Option<Bid> {
        self.advance(now);
        let (share, totals) = (self.share.as_mut()?, self.pace.own_totals);
        let (then, old_totals) = share.last_totals.replace((now, totals)).unwrap_or((now, totals));
        let seconds = between(then, now).as_secs_f64().max(0.05);
        let sending: [f64; 4] = std::array::from_fn(|unit| ((totals[unit] - old_totals[unit]) / seconds).max(0.0));

        let (waiting, in_flight, last) = (self.line.len() as f64, self.in_flight as f64, share.last_bid);
        let wants = Portion {
            rate: ((sending[0] * 1.2 + waiting * 2.0) / self.pace.rate()).min(1.0).max(last.wants.rate * FADE),
            slots: (in_flight + waiting).max(last.wants.slots * FADE),
        };
        let all_slots = self.policy.limits.concurrency.map_or(0.0, |limit| limit.get() as f64);
        let rate = table.fair_span(1.0, wants, |it| it.rate);
        // Rounding the ends of each span, and not its length, hands out every slot exactly once.
        let slots = table.fair_span(all_slots, wants, |it| it.slots.round());
        let fair = Portion { rate: rate.1 - rate.0, slots: (slots.1 + 1e-6).floor() - (slots.0 + 1e-6).floor() };

        // Stay within the last bid too: it may still be on its way to the other hosts.
        let take = |whole: f64, of: fn(Portion) -> f64| {
            let left = whole - table.of_others(|bid| of(bid.holds));
            of(fair).min(of(table.mine.holds)).min(of(last.holds)).min(left).max(0.0)
        };
        share.portion = Portion { rate: take(1.0, |it| it.rate), slots: take(all_slots, |it| it.slots) };
        share.others_in_flight = table.others.iter().map(|bid| bid.in_flight).fold(0, u64::saturating_add);
        share.probe_delay = PROBE_STAGGER * table.place as u32;
        self.pace.part = share.portion.rate;
        self.pace.others = std::array::from_fn(|unit| table.of_others(|bid| bid.sending[unit]));

        let holds = Portion { slots: fair.slots.max(in_flight), ..fair };
        share.last_bid = Bid { wants, holds, in_flight: self.in_flight, sending };
        Some(share.last_bid)
    }

    /// Takes up a halt, a wait or a recovery that another host has found.
    pub fn adopt_block(&mut self, stored: &Memory, now: Timestamp) {
        self.advance(now);
        match (self.memory.lasting_block(now), stored.lasting_block(now)) {
            (mine, theirs) if mine == theirs => {}
            (_, None) => self.reopen(),
            (mine, Some(theirs)) => {
                if let (None, Cause::RateLimit, Some(until)) = (mine, theirs.cause, theirs.until) {
                    self.pace.slow_down(between(now, until));
                }
                self.set_block(Some(theirs));
            }
        }
    }

    /// Takes up the daily counts of all hosts, and the credit that this host has drawn.
    pub fn adopt_counts(&mut self, stored: &Memory, credits: impl Iterator<Item = Credit>) {
        self.watching_the_day(|lane| {
            (lane.memory.requests_today, lane.memory.tokens_today) = (stored.requests_today, stored.tokens_today);
            for credit in credits {
                lane.add_credit(credit.unit, credit.amount);
                lane.share.iter_mut().for_each(|share| share.is_drawing = false);
            }
        });
    }

    /// What is left of this host's part of a daily limit. Negative if answers were larger than guessed.
    pub(super) fn credit(&self, unit: Unit) -> f64 {
        let is_of_today = |credit: &&Credit| {
            self.policy.day_zone.as_ref().is_none_or(|zone| self.now < next_midnight(credit.at, zone))
        };
        let credits = self.share.iter().flat_map(|share| &share.credits);
        credits.filter(|credit| credit.unit == unit).find(is_of_today).map_or(0.0, |credit| credit.amount)
    }

    pub(super) fn add_credit(&mut self, unit: Unit, amount: f64) {
        let credit = Credit { unit, amount: self.credit(unit) + amount, at: self.now };
        if let Some(share) = &mut self.share {
            share.credits.retain(|old| old.unit != unit);
            share.credits.push(credit);
        }
    }

    /// What must be drawn before the next request may go.
    pub(super) fn lacking(&self) -> Option<Draw> {
        self.share.as_ref()?;
        self.allowances().find_map(|(_, unit, allowance, _)| {
            let spare = self.typical(unit) * self.pace.shown_rate * DRAW_LASTS;
            let least = self.typical(unit) - self.credit(unit);
            (least > 0.0).then(|| Draw { unit, limit: allowance.limit, zone: allowance.zone.cloned(), least, spare })
        })
    }

    /// A draw on a daily limit, if one is needed. The caller must answer it through
    /// [`adopt_counts`](Self::adopt_counts).
    pub fn take_draw(&mut self) -> Option<Draw> {
        let draw = self.lacking().filter(|_| !self.line.is_empty() && self.out_for_the_day().is_none())?;
        (!std::mem::replace(&mut self.share.as_mut()?.is_drawing, true)).then_some(draw)
    }
}
