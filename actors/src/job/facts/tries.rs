//! What is known of the requests of one step to one model or tool.

use crate::clock::is_ahead;
use crate::fault::Fault;
use crate::job::record::Then;
use crate::time::Timestamp;

#[derive(Debug, Default)]
pub struct Tries {
    pub sent: u32,
    /// Those that count against the retry policy.
    pub spent: u32,
    pub first_sent: Option<Timestamp>,
    pub last_sent: Option<Timestamp>,
    not_before: Option<Timestamp>,
    pub last_fault: Option<Fault>,
    pub gave_up: bool,
}

impl Tries {
    /// A wait that began under a clock which was ahead ends when the store wakes the job.
    pub fn waits_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.not_before.filter(|until| *until > now && !self.last_sent.is_some_and(|sent| is_ahead(sent, now)))
    }

    pub(super) fn send(&mut self, at: Timestamp) {
        self.sent += 1;
        self.first_sent.get_or_insert(at);
        self.last_sent = Some(at);
        self.not_before = None;
    }

    /// Returns which attempt it was.
    pub(super) fn fail(&mut self, fault: &Fault, free: bool, then: Then) -> u32 {
        let attempt = self.spent + 1;
        self.spent += u32::from(!free);
        self.last_fault = Some(fault.clone());
        self.gave_up = then == Then::GaveUp;
        self.not_before = if let Then::RetryAt(at) = then { Some(at) } else { None };
        attempt
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::Class;
    use crate::time::DAY;

    #[test]
    fn a_wait_from_a_clock_that_was_ahead_ends_with_the_next_send() {
        let (now, mut tries) = (Timestamp::UNIX_EPOCH, Tries::default());
        tries.send(now + DAY * 365);
        tries.fail(&Fault::new(Class::Server, ""), false, Then::RetryAt(now + DAY * 366));
        tries.send(now);
        assert_eq!(tries.waits_until(now), None);
    }
}
