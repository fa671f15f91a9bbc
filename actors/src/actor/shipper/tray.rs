//! When a model's waiting requests are sent, and how many at a time. Its clock is the shipper's polls.
//!
//! A vendor caps the tokens queued with it, and does not say at how many. So a refusal halves the next batch or, if
//! others are running, waits for one of them to end. Each batch that is accepted doubles the size again.

use crate::store::Audience;

/// A batch goes after this many polls, even if requests keep coming.
const MOST_POLLS: u32 = 10;
/// The longest pause after refusals, in polls.
const LONGEST_REST: u32 = 20;

#[derive(Debug, Default)]
pub struct Tray {
    /// The cursor of the newest request at the last poll.
    newest: i64,
    /// For how many polls requests have been waiting.
    polls: u32,
    /// The cap on a batch's size. `None` until a batch is refused.
    most_lines: Option<usize>,
    last_taken: String,
    refusals: u32,
    rest: u32,
    /// The vendor's queue was full with this many batches running.
    full_at: Option<usize>,
    /// Why the requests still wait.
    pub trouble: Option<String>,
}

impl Tray {
    /// Once for each poll at which requests wait. Returns how many to send now, at most.
    pub fn look(&mut self, waiting: &Audience, running: usize, capacity: usize) -> Option<usize> {
        let most = self.most_lines.map_or(capacity, |most| most.min(capacity));
        let is_quiet = std::mem::replace(&mut self.newest, waiting.newest) == waiting.newest;
        let is_due = is_quiet || self.polls >= MOST_POLLS || waiting.waits >= most as u64;
        self.polls += 1;
        self.full_at.take_if(|full| running < *full);
        let is_resting = self.rest > 0 || self.full_at.is_some();
        self.rest = self.rest.saturating_sub(1);
        (is_due && !is_resting).then_some(most)
    }

    pub fn sent(&mut self, has_left_some: bool) {
        (self.polls, self.trouble) = (if has_left_some { MOST_POLLS } else { 0 }, None);
    }

    /// Notes that the vendor accepted the batch with this mark. Marks grow with time, so each batch counts once.
    pub fn taken(&mut self, mark: &str) {
        if *mark > *self.last_taken {
            mark.clone_into(&mut self.last_taken);
            (self.most_lines, self.refusals) = (self.most_lines.map(|most| most.saturating_mul(2)), 0);
        }
    }

    /// `crowd` is how many other batches are running, if it was refused for the vendor's queue.
    pub fn refused(&mut self, lines: usize, crowd: usize, why: String) {
        (self.polls, self.trouble) = (MOST_POLLS, Some(why));
        if crowd > 0 {
            self.full_at = Some(crowd);
        } else {
            self.most_lines = Some((lines / 2).max(1));
            // Back off further only once there is nothing left to halve, since a smaller batch may pass.
            self.refusals += u32::from(lines <= 1);
            self.rest = 2u32.saturating_pow(self.refusals).min(LONGEST_REST) - 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Topic;

    const CAPACITY: usize = 1000;

    fn look(tray: &mut Tray, waits: u64, newest: i64, running: usize) -> Option<usize> {
        tray.look(&Audience { topic: Topic(String::new()), waits, newest }, running, CAPACITY)
    }

    #[test]
    fn a_batch_goes_when_it_is_quiet_full_or_ten_polls_old() {
        let tray = &mut Tray::default();
        assert_eq!([3, 5, 5].map(|count| look(tray, count, count as i64, 0)), [None, None, Some(CAPACITY)]);
        tray.sent(false);
        assert_eq!((6..).position(|newest| look(tray, 2, newest, 1).is_some()), Some(10));
        tray.sent(false);
        assert_eq!(look(tray, 1500, 2000, 2), Some(CAPACITY));
        tray.sent(true);
        assert_eq!(look(tray, 501, 2001, 3), Some(CAPACITY));
    }

    #[test]
    fn a_full_queue_waits_for_a_batch_to_end() {
        let tray = &mut Tray::default();
        tray.refused(500, 2, "full".into());
        assert_eq!([2, 2, 2, 1].map(|running| look(tray, 500, 1, running)), [None, None, None, Some(CAPACITY)]);
    }

    #[test]
    fn refusals_halve_a_batch_and_then_rest_and_each_success_doubles_it() {
        let (tray, mut tries) = (&mut Tray::default(), Vec::new());
        tray.refused(8, 0, "down".into());
        for poll in 0..60 {
            if let Some(most) = look(tray, 8, 1, 0) {
                tries.push((poll, most));
                tray.refused(most, 0, "down".into());
            }
        }
        assert_eq!(tries, [(0, 4), (1, 2), (2, 1), (4, 1), (8, 1), (16, 1), (32, 1), (52, 1)]);
        ["a", "b", "a", "c"].into_iter().for_each(|mark| tray.taken(mark));
        assert_eq!((0..20).find_map(|_| look(tray, 8, 1, 0)), Some(8));
    }
}
