//! Even pacing at a rate that may change at any moment.

/// The most that a refund may leave in a bucket, in seconds of its rate.
const MOST_SAVED: f64 = 0.25;

/// Some time that has passed on a lane.
#[derive(Clone, Copy)]
pub struct Spell {
    pub seconds: f64,
    /// This host's part of the lane during that time, from 0 to 1.
    pub part: f64,
    /// What other hosts sent per second.
    pub others: f64,
}

impl Spell {
    /// Carries forward a rate that is averaged over `memory` seconds.
    pub fn average(self, rate: f64, memory: f64) -> f64 {
        self.others + (rate - self.others) * (-self.seconds / memory).exp()
    }
}

/// A request goes when nothing is owed, and its cost is then owed in full. The provider's own bucket
/// is therefore full at each request, however small that bucket and however large the request.
#[derive(Debug, Default)]
pub struct Bucket {
    level: f64,
}

impl Bucket {
    /// `rate` is per second, and `typical` the cost of a usual request.
    pub fn refill(&mut self, spell: Spell, rate: f64, typical: f64) {
        // What was saved at a higher rate would be a burst at this one.
        let saved = self.level.min(rate * MOST_SAVED);
        let (seconds, rate) = (spell.seconds, rate * spell.part);
        // A little credit makes up for late timers. It is a tenth of what a one-second window has
        // to spare beyond one request, so at one request a second there is none.
        let credit = (rate - typical).max(0.0) * 0.1;
        self.level = (self.level + seconds * rate).min(credit.max(saved));
    }

    /// The debt is capped at about a minute of the rate, by when the provider's window has moved on.
    pub fn take(&mut self, cost: f64, rate: f64) {
        self.level = (self.level - cost).max(-(rate * 62.0).max(1.0));
    }

    /// Gives back what a request did not use, short of allowing a burst.
    pub fn refund(&mut self, unused: f64, rate: f64) {
        self.level = (self.level + unused).min((rate * MOST_SAVED).max(self.level));
    }

    pub fn seconds_to_wait(&self, rate: f64) -> f64 {
        (-self.level / rate).max(0.0)
    }
}
