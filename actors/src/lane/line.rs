//! Who gets the next permit.

use std::cmp::Reverse;
use std::time::Duration;

use super::estimate::Size;
use crate::time::{Timestamp, between};

/// After this long, a waiter is passed only by a higher priority.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub size: Size,
    pub priority: i32,
    /// Zero for a job that has not begun; else one more than its failures at this step.
    pub progress: u32,
    /// It was started for this very lane, so it is not sent back for a long line.
    pub invited: bool,
}

#[derive(Debug)]
pub struct Waiter<W> {
    pub request: Request,
    pub since: Timestamp,
    pub who: W,
}

/// Short, because the backlog stays in the store.
#[derive(Debug)]
pub struct Line<W>(Vec<Waiter<W>>);

impl<W> Line<W> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, waiter: Waiter<W>) {
        self.0.push(waiter);
    }

    pub fn arrivals(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.0.iter_mut().map(|waiter| &mut waiter.since)
    }

    pub fn pop_any(&mut self) -> Option<Waiter<W>> {
        self.0.pop()
    }

    /// Work that has begun goes first. While requests are failing the order turns round, so that an
    /// outage opens the breaker before it uses up the attempts of any one job.
    pub fn pop_best(&mut self, failing: bool, now: Timestamp) -> Option<Waiter<W>> {
        let place = |waiter: &Waiter<W>| {
            let progress = i64::from(waiter.request.progress);
            let turn = (between(waiter.since, now) < PATIENCE).then_some(if failing { progress } else { -progress });
            (Reverse(waiter.request.priority), turn)
        };
        let (best, _) = self.0.iter().enumerate().min_by_key(|(_, waiter)| place(waiter))?;
        Some(self.0.remove(best))
    }
}
