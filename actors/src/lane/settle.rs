//! What a lane learns from the outcome of a request.

use std::time::Duration;

use super::block::{Block, Cause};
use super::daily::next_midnight;
use super::meter::{Reading, Unit};
use super::{Grant, Lane, SHORT_WAIT};
use crate::fault::{Class, Fault};
use crate::time::{DAY, MINUTE, Timestamp, between};
use crate::usage::Usage;

/// From a halt to its first probe.
const FIRST_PROBE: Duration = Duration::from_secs(30);
/// The rest after a 429 that states no wait. It doubles while nothing succeeds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// Refusals that last this long are worth an alert.
const LASTING: Duration = Duration::from_secs(120);

/// What came of a grant.
#[derive(Clone, Debug)]
pub enum Feedback {
    /// The request was never sent.
    Unused,
    /// It was sent, and nobody waited for the answer.
    Abandoned,
    /// The other side did its part, whether or not the job liked the answer.
    Served {
        usage: Option<Usage>,
        readings: Vec<Reading>,
    },
    Failed {
        fault: Fault,
        readings: Vec<Reading>,
    },
}

impl<W> Lane<W> {
    /// Returns a corrected fault if the lane knows better, as for a 429 on a request that can never fit.
    pub fn settle(&mut self, grant: &Grant, feedback: Feedback, now: Timestamp) -> Option<Fault> {
        self.advance(now);
        let feedback = match feedback {
            Feedback::Failed { fault, .. } if fault.is_shortage() => Feedback::Unused,
            Feedback::Failed { fault, .. } if fault.is_echo => Feedback::Abandoned,
            feedback => feedback,
        };
        self.in_flight = self.in_flight.saturating_sub(1);
        self.settle_tokens(grant, &feedback);
        let feedback = match feedback {
            // A few inputs that a model cannot answer must not open the breaker on all the others.
            Feedback::Failed { fault, readings } if fault.bad_sample => Feedback::Served { usage: None, readings },
            other => other,
        };
        let is_news = grant.epoch == self.epoch;
        if let Some(block) = self.memory.block.as_mut().filter(|_| is_news) {
            block.probing = false;
        }
        match feedback {
            Feedback::Unused => self.pace.search.refused(),
            Feedback::Abandoned => {}
            Feedback::Served { readings, .. } => {
                self.pace.search.succeeded();
                self.refused_since = None;
                if is_news && grant.probe {
                    self.reopen();
                } else if is_news {
                    self.breaker.record(false);
                }
                self.read(grant, &readings);
            }
            Feedback::Failed { fault, readings } => {
                // We counted the refused request and the provider did not, so take the limits and not `remaining`.
                let limits: Vec<_> = readings.iter().map(|reading| Reading { remaining: None, ..*reading }).collect();
                self.read(grant, &limits);
                if fault.class == Class::RateLimit {
                    if is_news {
                        self.pace.search.refused();
                    }
                    // Several providers refuse what can never fit with an ordinary 429.
                    if let Some((name, limit)) = self.pace.told_below(grant.reserved.size) {
                        let Fault { class, message, .. } = self.never_fits(grant.reserved.size, name, limit.get());
                        return Some(Fault { class, message, ..fault });
                    }
                }
                // A halt counts even from an old epoch: no credit or a bad key holds whenever the request was sent.
                let is_halted = self.memory.block.as_ref().is_some_and(|block| block.cause == Cause::Halt);
                if is_news || (fault.halts() && !is_halted) {
                    self.fail(&fault);
                }
            }
        }
        None
    }

    fn settle_tokens(&mut self, grant: &Grant, feedback: &Feedback) {
        let reserved = grant.reserved;
        let used = match feedback {
            Feedback::Unused => None,
            // The probes of a halted lane must not use up its day.
            Feedback::Failed { fault, .. } if fault.halts() => None,
            Feedback::Served { usage: Some(usage), .. } => {
                self.pace.estimator.learn(reserved.size, *usage);
                Some(*usage)
            }
            Feedback::Failed { fault, .. } if fault.status.is_some_and(|status| status >= 400) => {
                Some(Usage::default())
            }
            // With no word on its usage, a request keeps all that it reserved.
            _ => Some(reserved.estimate()),
        };
        let counted = |unit: Unit| used.map_or(0.0, |used| unit.of(used));
        self.pace.settle(&reserved, counted);
        self.count_daily(|unit| counted(unit) - unit.of(reserved.estimate()));
    }

    fn read(&mut self, grant: &Grant, readings: &[Reading]) {
        for reading in readings {
            if !reading.per_day {
                self.pace.read(&grant.reserved, reading);
                continue;
            }
            self.told_daily.insert(if reading.unit == Unit::Requests { "rpd" } else { "tpd" }, *reading);
            if reading.remaining == Some(0) && self.memory.block.is_none() {
                let share = reading.unit.of(grant.estimate()) / reading.limit.get() as f64;
                let fault = Fault::new(Class::DailyQuota, "its headers say that the day's limit is used up");
                self.fail(&Fault { wait_s: Some(DAY.as_secs_f64() * share), ..fault });
            }
        }
    }

    fn fail(&mut self, fault: &Fault) {
        let now = self.now;
        let cause = match fault.class {
            _ if fault.halts() => Cause::Halt,
            Class::RateLimit => Cause::RateLimit,
            Class::DailyQuota => Cause::DailyQuota,
            Class::Invalid => return,
            _ => Cause::Outage,
        };
        let block = match (&self.memory.block, cause) {
            (Some(block), _) if block.cause == cause && block.until.is_none() => block.prolonged(fault, now),
            // A probe that found an outage has not shown that the earlier trouble is over.
            (Some(block), Cause::Outage) => {
                Block { class: block.class, message: block.message.clone(), ..block.prolonged(fault, now) }
            }
            (_, Cause::Halt) => Block::probed(cause, fault, FIRST_PROBE, now),
            (_, Cause::RateLimit) => Block::until(cause, fault, now + self.slow_down(fault), now),
            (_, Cause::DailyQuota) => match (&self.policy.day_zone, fault.wait()) {
                (Some(zone), _) => Block::until(cause, fault, next_midnight(now, zone), now),
                (None, Some(wait)) => Block::until(cause, fault, now + wait.max(SHORT_WAIT), now),
                (None, None) => Block::probed(cause, fault, MINUTE, now),
            },
            (None, Cause::Outage) => {
                self.breaker.record(true);
                self.last_failure = Some(fault.to_string());
                match self.policy.breaker.filter(|policy| self.breaker.trips(policy)) {
                    Some(policy) => Block::probed(cause, fault, policy.cooldown.0, now),
                    None => return,
                }
            }
        };
        let is_new = self.memory.block.as_ref().is_none_or(|old| old.cause != block.cause);
        let refused_for = self.refused_since.map(|since| between(since, block.until.unwrap_or(now)));
        self.set_block(Some(block));
        let worth_telling = match cause {
            Cause::RateLimit => refused_for.is_some_and(|time| time >= LASTING),
            _ => is_new,
        };
        if worth_telling {
            self.raise(cause, fault.class);
        }
    }

    /// Returns how long to rest.
    fn slow_down(&mut self, fault: &Fault) -> Duration {
        let unstated = (SHORTEST_PAUSE * 2u32.pow(self.pace.search.streak().min(8))).min(MINUTE);
        let pause = fault.wait().unwrap_or(unstated);
        self.refused_since.get_or_insert(self.now);
        self.pace.slow_down(pause);
        pause
    }
}
