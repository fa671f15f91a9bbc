//! Finds a limit that nobody states, from the 429s that it causes.

use super::bucket::{Bucket, Spell};
use super::ramp::Climb;

/// Seconds without a 429 in which the found rate doubles. It grows ever faster, and is forgotten
/// after four times as long, so recovery is bounded however deep the slowdown was. A slow lane takes
/// up to three times this, since each refusal is a larger share of its few requests.
const RECOVERY: f64 = 40.0;

/// The provider's bucket is empty at each 429. What it took between two of them, over the time
/// between them, is therefore the rate at which it refills. The time that the ramp cost is left out,
/// or each rest would lower the rate that the next one finds.
#[derive(Debug, Default)]
pub struct Search {
    /// Requests per second, over about the last second.
    pace: f64,
    /// Requests sent and not refused since the last episode of 429s began.
    taken: f64,
    episode: Option<Episode>,
    /// Episodes since the last success.
    streak: u32,
    bucket: Bucket,
}

#[derive(Clone, Copy, Debug)]
struct Episode {
    /// Requests per second to go on at, if the episode showed any.
    rate: Option<f64>,
    age: f64,
    pause: f64,
    /// The ramp's way from the end of the pause back up to `rate`.
    climb: Climb,
    /// The lane was refused while it climbed to `rate`, and gets one more try at that rate.
    is_excused: bool,
}

impl Episode {
    fn recovery(self) -> f64 {
        self.rate.map_or(RECOVERY, |rate| (20.0 / rate).clamp(RECOVERY, RECOVERY * 3.0))
    }

    fn active(self) -> f64 {
        (self.age - self.pause - self.climb.seconds).max(0.0)
    }

    /// The episode's age, less the time that the ramp has cost.
    fn span(self) -> f64 {
        self.age - self.climb.lag(self.age - self.pause)
    }
}

impl Search {
    /// Requests per second.
    pub fn rate(&self) -> Option<f64> {
        let episode = self.episode?;
        // Each accepted request adds a little, so that rare 429s unrelated to our rate do not add up to a slowdown.
        let earned = 1.0 + 0.0025 * self.taken.clamp(0.0, 40.0);
        Some(episode.rate? * earned * (episode.active() / episode.recovery()).powi(2).exp2())
    }

    pub fn streak(&self) -> u32 {
        self.streak
    }

    pub fn elapse(&mut self, spell: Spell) {
        if let Some(rate) = self.rate() {
            self.bucket.refill(spell, rate, 1.0);
        }
        self.pace = spell.average(self.pace, 1.0);
        self.taken += spell.others * spell.seconds;
        let older = self.episode.map(|episode| Episode { age: episode.age + spell.seconds, ..episode });
        self.episode = older.filter(|episode| episode.active() < episode.recovery() * 4.0);
    }

    pub fn seconds_to_wait(&self) -> f64 {
        self.rate().map_or(0.0, |rate| self.bucket.seconds_to_wait(rate))
    }

    pub fn sent(&mut self) {
        self.pace += 1.0;
        self.taken += 1.0;
        if let Some(rate) = self.rate() {
            self.bucket.take(1.0, rate);
        }
    }

    pub fn refused(&mut self) {
        self.taken -= 1.0;
    }

    pub fn succeeded(&mut self) {
        self.streak = 0;
    }

    /// The lane has reopened. An episode whose pause was cut short is dropped, or it would hold the lane back still.
    pub fn reopened(&mut self) {
        self.streak = 0;
        self.episode.take_if(|episode| episode.age < episode.pause);
    }

    /// Begins an episode: the first 429 of a burst, after which the lane rests for `pause` seconds.
    /// Returns the requests per second that the provider is known to accept.
    ///
    /// Two kinds of refusal are blamed on how fast traffic grew, and lower no rate: one that comes straight
    /// after a pause, and the first while the lane `is_climbing` to a rate that was stated or found.
    pub fn slow_down(&mut self, pause: f64, is_climbing: bool) -> f64 {
        let (current, last) = (self.rate(), self.episode.filter(|last| last.age > 0.0));
        let measured = last.map(|last| self.taken.max(0.0) / last.span());
        let was_excused = last.is_some_and(|last| last.is_excused);
        let is_too_soon = last.is_some_and(|last| last.climb.began_too_high(last.age - last.pause));
        let is_too_steep = is_too_soon || (is_climbing && !was_excused);
        let rate = match last.zip(measured) {
            // A refusal after nothing was taken says nothing of our rate.
            _ if self.streak > 0 || self.taken < 1.0 => current,
            _ if is_too_steep => last.and_then(|last| last.rate),
            Some((last, measured)) => {
                // `pace` alone will not do: it has decayed to almost nothing if the refusal arrives late.
                let ceiling = current.unwrap_or(self.pace.max(measured)).min(self.pace.max(1.0));
                // Idle spells would pass for a low limit, so one episode cuts only so deep.
                let floor = (ceiling * 0.25 * (1.0 - last.pause / last.age)).max(0.1 / pause.max(1.0));
                Some(measured.min(ceiling).max(floor) * 0.95)
            }
            None => Some((self.pace * 0.85).max(1.0)),
        };
        let is_excused = if is_too_soon { was_excused } else { is_too_steep };
        self.episode = Some(Episode { rate, age: 0.0, pause, climb: Climb::default(), is_excused });
        self.taken = 0.0;
        self.streak += 1;
        if is_too_steep { 0.0 } else { measured.map_or(self.pace, |measured| measured.min(self.pace)) }
    }

    /// Notes the ramp's climb to the rate of the episode that has just begun.
    pub fn allow_for(&mut self, climb: Climb) {
        self.episode.iter_mut().for_each(|episode| episode.climb = climb);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten requests were taken in the 100 s after one refusal, and the next is heard of when the lane has long been quiet.
    fn refused_late(pause: f64) -> Search {
        let mut search = Search::default();
        search.slow_down(1.0, false);
        (0..10).for_each(|_| search.sent());
        search.succeeded();
        search.elapse(Spell { seconds: 100.0, part: 1.0, others: 0.0 });
        search.slow_down(pause, false);
        search
    }

    #[test]
    fn a_late_refusal_leaves_about_the_rate_that_was_taken() {
        let rate = refused_late(60.0).rate().unwrap();
        assert!((0.09..0.25).contains(&rate), "{rate}");
    }

    #[test]
    fn a_found_rate_outlasts_a_reopening_only_if_its_rest_was_over() {
        for (pause, is_kept) in [(90_000.0, false), (5.0, true)] {
            let mut search = refused_late(pause);
            search.elapse(Spell { seconds: 10.0, part: 1.0, others: 0.0 });
            search.reopened();
            assert_eq!(search.rate().is_some(), is_kept, "{pause}");
        }
    }
}
