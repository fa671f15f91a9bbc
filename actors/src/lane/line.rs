//! Who gets the next permit.

use std::cmp::Reverse;
use std::time::Duration;

use super::estimate::Size;
use super::turns::{Party, Turns};
use crate::time::{Timestamp, between};

/// After this long, a waiter is passed only by a higher priority.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub size: Size,
    pub priority: i32,
    pub party: Party,
    /// Zero for a job that has not begun; else one more than its failures at this step.
    pub progress: u32,
    /// The job was started for this very lane, so a long line does not send it back to the store.
    pub invited: bool,
}

#[derive(Debug)]
pub struct Waiter<W> {
    pub request: Request,
    pub since: Timestamp,
    pub who: W,
}

/// The requests that wait for a permit. The line is short, because the backlog stays in the store.
#[derive(Debug)]
pub struct Line<W> {
    waiters: Vec<Waiter<W>>,
    turns: Turns,
}

impl<W> Line<W> {
    pub fn new() -> Self {
        Self { waiters: Vec::new(), turns: Turns::default() }
    }

    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn push(&mut self, waiter: Waiter<W>) {
        self.waiters.push(waiter);
    }

    pub fn arrivals(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.waiters.iter_mut().map(|waiter| &mut waiter.since)
    }

    pub fn pop_any(&mut self) -> Option<Waiter<W>> {
        self.waiters.pop()
    }

    /// Parties take turns, and within one, work that has begun goes first. While requests are failing that order
    /// turns round, so that an outage opens the breaker before it uses up the attempts of any one job.
    pub fn pop_best(&mut self, failing: bool, now: Timestamp) -> Option<Waiter<W>> {
        let has_rivals = self.waiters.array_windows().any(|[one, next]| one.request.party != next.request.party);
        let place = |waiter: &Waiter<W>| {
            let progress = i64::from(waiter.request.progress);
            let turn = (between(waiter.since, now) < PATIENCE).then_some(if failing { progress } else { -progress });
            (Reverse(waiter.request.priority), has_rivals.then(|| self.turns.place(waiter.request.party)), turn)
        };
        let (best, _) = self.waiters.iter().enumerate().min_by_key(|(_, waiter)| place(waiter))?;
        self.turns.take(self.waiters[best].request.party);
        Some(self.waiters.remove(best))
    }
}
