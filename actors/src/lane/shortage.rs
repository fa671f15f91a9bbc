//! A request that this host lacked the files, memory or processes to send.

use crate::fault::{Class, Fault};

const CODE: &str = "own_shortage";

impl Fault {
    /// It counts against no lane and no job, and is tried again in a second.
    pub fn shortage(message: impl Into<String>) -> Self {
        Self { wait_s: Some(1.0), ..Self::unsent(message).with_code(CODE) }
    }

    pub fn is_shortage(&self) -> bool {
        // A provider cannot fake the code: its faults come with a status, or in another class.
        (self.class, self.status, self.code.as_deref()) == (Class::Network, None, Some(CODE))
    }
}
