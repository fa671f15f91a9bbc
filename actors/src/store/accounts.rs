//! Sums of money by name and period, and the holds that requests in flight have on them.
//!
//! A draw adds a request's worst case at once, and its settlement puts the true cost in its place. So a request
//! of which nothing more is ever heard stays counted, with no further write.

use crate::money::Money;
use crate::time::Timestamp;

/// The store does not look inside the name.
#[derive(Clone, Debug, PartialEq)]
pub struct AccountKey {
    pub name: String,
    pub period: Timestamp,
    /// It is swept as the key of a job that ended then would be. It is never before `period`.
    pub ends_at: Timestamp,
}

/// The part of a [`Write`](super::Write) that a job with no price has no use for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bookings {
    pub settlements: Vec<Settlement>,
    /// It is judged before the settlements, and made after them.
    pub draw: Option<Box<Draw>>,
}

impl Bookings {
    pub fn is_empty(&self) -> bool {
        self.settlements.is_empty() && self.draw.is_none()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Draw {
    /// No other hold that is open has this name.
    pub hold: String,
    pub amount: Money,
    /// From then on, none of it is expected back.
    pub until: Timestamp,
    /// It is refused unless each of these accounts has that much room below its limit. No account is named twice.
    pub limits: Vec<(AccountKey, Money)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settlement {
    pub hold: Option<String>,
    pub cost: Money,
    /// Those of these that the hold is not on are charged the cost as well.
    pub also: Vec<AccountKey>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Balance {
    pub used: Money,
    /// The part of `used` that may still come back.
    pub held: Money,
    /// When the first of those holds is no longer expected to.
    pub held_until: Option<Timestamp>,
}

impl Balance {
    pub fn spent(self) -> Money {
        self.used - self.held
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub name: String,
    pub period: Timestamp,
    pub used: Money,
}
