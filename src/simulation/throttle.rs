//! A provider's own limits: on its rate, and on how fast traffic grows.

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

/// A second may carry `floor` requests or twice what the second before it did, and never over `ceiling`.
#[derive(Clone, Debug)]
pub struct Throttle {
    floor: usize,
    ceiling: usize,
    /// It refuses one request for no reason, once it has taken this many.
    stray: Option<usize>,
    pub taken: Vec<Duration>,
    pub refused: Vec<Duration>,
}

impl Throttle {
    pub fn new(floor: usize, ceiling: usize, stray: Option<usize>) -> Self {
        Self { floor, ceiling, stray, taken: Vec::new(), refused: Vec::new() }
    }

    pub fn admits(&mut self, at: Duration) -> bool {
        let within = |span| self.taken.iter().rev().take_while(|taken| **taken + span > at).count();
        let (now, before) = (within(SECOND), within(SECOND * 2) - within(SECOND));
        let is_stray = self.stray.take_if(|after| *after <= self.taken.len()).is_some();
        let admits = !is_stray && now < (before * 2).max(self.floor).min(self.ceiling);
        if admits { &mut self.taken } else { &mut self.refused }.push(at);
        admits
    }
}
