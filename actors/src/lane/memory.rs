//! What a lane keeps across a restart, and has in common with the same lane on other hosts.

use std::num::NonZeroU64;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::block::Block;
use super::daily::{Allowance, Tally};
use super::meter::Unit;
use crate::time::Timestamp;

/// This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub(super) block: Option<Block>,
    pub(super) requests_today: Tally,
    pub(super) tokens_today: Tally,
}

/// A host's request for part of a daily limit, which is counted as used before the host uses it.
#[derive(Clone, Debug)]
pub struct Draw {
    pub(super) unit: Unit,
    pub(super) limit: NonZeroU64,
    pub(super) zone: Option<TimeZone>,
    /// The amount that the next request lacks.
    pub(super) least: f64,
    /// More to take if there is plenty, so that the host need not ask again soon.
    pub(super) spare: f64,
}

/// The answer to a [`Draw`], and what is left of it.
#[derive(Clone, Copy, Debug)]
pub struct Credit {
    pub(super) unit: Unit,
    pub(super) amount: f64,
    pub(super) at: Timestamp,
}

impl Memory {
    pub(super) fn today(&mut self, unit: Unit) -> &mut Tally {
        if unit == Unit::Requests { &mut self.requests_today } else { &mut self.tokens_today }
    }

    /// Takes up one host's change. If another host changed the block first, the graver cause wins.
    pub fn merge(&mut self, from: &Self, to: &Self, now: Timestamp) {
        let gravity = |memory: &Self| memory.lasting_block(now).map(|block| block.cause);
        if self.lasting_block(now) == from.lasting_block(now) || gravity(to) > gravity(self) {
            self.block = to.lasting_block(now);
        }
        self.requests_today.merge(from.requests_today, to.requests_today);
        self.tokens_today.merge(from.tokens_today, to.tokens_today);
        self.correct_times(now);
    }

    /// Brings back the times that a clock which was ahead has left in the future.
    pub(super) fn correct_times(&mut self, now: Timestamp) {
        self.block.iter_mut().for_each(|block| block.correct_times(now));
        self.requests_today.correct_time(now);
        self.tokens_today.correct_time(now);
    }

    /// The block as another host would read it: `None` if it has run out, and with no probe in flight.
    pub(super) fn lasting_block(&self, now: Timestamp) -> Option<Block> {
        let block = self.block.as_ref().filter(|block| block.until.is_none_or(|until| until > now))?;
        Some(Block { probing: false, ..block.clone() })
    }

    /// Gives less to spare as the day's limit runs low, so that little is left unused on any host.
    pub fn draw(&mut self, draw: &Draw, now: Timestamp) -> Credit {
        let (allowance, tally) = (Allowance { limit: draw.limit, zone: draw.zone.as_ref() }, self.today(draw.unit));
        let mut amount = 0.0;
        if allowance.full_until(*tally, draw.least, now).is_none() {
            let beyond = draw.limit.get() as f64 - allowance.used(*tally, now) - draw.least;
            amount = draw.least + draw.spare.min(beyond / 16.0).max(0.0).floor();
            *tally = allowance.add(*tally, amount, now);
        }
        Credit { unit: draw.unit, amount, at: now }
    }
}
