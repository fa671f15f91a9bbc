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
    /// The account is swept when the key of a job that ended at this time would be. Never before `period`.
    pub ends_at: Timestamp,
}

/// The money in a [`Write`](super::Write). It is empty for a job with no price.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bookings {
    pub settlements: Vec<Settlement>,
    /// Checked against its limits before the settlements, and applied after them.
    pub draw: Option<Box<Draw>>,
}

impl Bookings {
    pub fn is_empty(&self) -> bool {
        self.settlements.is_empty() && self.draw.is_none()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Draw {
    /// The name of the new hold, which no other open hold has.
    pub hold: String,
    pub amount: Money,
    /// After this time, none of the amount is expected back.
    pub until: Timestamp,
    /// The draw is refused unless each of these accounts has room for `amount`. No account is named twice.
    pub limits: Vec<(AccountKey, Money)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settlement {
    pub hold: Option<String>,
    pub cost: Money,
    /// Further accounts to charge the cost to. Any that the hold is on is charged only once.
    pub also: Vec<AccountKey>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Balance {
    pub used: Money,
    /// The part of `used` that may still come back.
    pub held: Money,
    /// When the first of the open holds stops being expected back.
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
