//! What is known of the requests of one step to one model or tool.

use crate::clock::is_ahead;
use crate::fault::Fault;
use crate::job::record::Then;
use crate::time::Timestamp;

#[derive(Debug, Default)]
pub struct Tries {
    pub sent: u32,
    /// The failed sends that count against the retry policy.
    pub spent: u32,
    pub first_sent: Option<Timestamp>,
    pub last_sent: Option<Timestamp>,
    /// When its wait for the next try began, and when that ends.
    wait: Option<(Timestamp, Timestamp)>,
    pub last_fault: Option<Fault>,
    pub gave_up: bool,
}

impl Tries {
    /// Ignores a wait that began in the future, as after the clock was set back. The store's wake-up ends that.
    pub fn waits_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.wait.filter(|(began, until)| *until > now && !is_ahead(*began, now)).map(|(_, until)| until)
    }

    pub(super) fn send(&mut self, at: Timestamp) {
        self.sent += 1;
        self.first_sent.get_or_insert(at);
        self.last_sent = Some(at);
        self.wait = None;
    }

    /// Returns which attempt it was.
    pub(super) fn fail(&mut self, fault: &Fault, free: bool, then: Then, at: Timestamp) -> u32 {
        let attempt = self.spent + 1;
        self.spent += u32::from(!free);
        self.last_fault = Some(fault.clone());
        self.gave_up = then == Then::GaveUp;
        self.wait = if let Then::RetryAt(until) = then { Some((at, until)) } else { None };
        attempt
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::Class;
    use crate::time::DAY;

    #[test]
    fn a_wait_that_began_under_a_clock_that_was_ahead_is_over() {
        let (now, mut tries) = (Timestamp::UNIX_EPOCH, Tries::default());
        tries.send(now);
        tries.fail(&Fault::new(Class::Server, ""), false, Then::RetryAt(now + DAY * 366), now + DAY * 365);
        assert_eq!([now, now + DAY * 365].map(|now| tries.waits_until(now)), [None, Some(now + DAY * 366)]);
    }
}
