//! Whether a request fits a budget, and how its job waits if not.

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::Account;
use crate::fault::Reason;
use crate::json;
use crate::lane::{Gate, LONGEST_WAIT, LaneState, Stall};
use crate::money::Money;
use crate::store::Balance;
use crate::summary::Queue;
use crate::time::{Timestamp, between};

#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub account: Account,
    pub most: Money,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Funding {
    /// The request fits this many times.
    Fits(usize),
    /// The request would fit if those in flight gave back all that they hold.
    Crowded,
    UsedUp,
}

impl Limit {
    pub fn funding(&self, need: Money, balance: Balance) -> Funding {
        let free = self.most - balance.used;
        match () {
            () if need <= free => {
                Funding::Fits(free.ticks().checked_div(need.ticks()).map_or(usize::MAX, |it| it as usize))
            }
            () if need <= self.most - balance.spent() => Funding::Crowded,
            () => Funding::UsedUp,
        }
    }

    /// For a request that is [`UsedUp`](Funding::UsedUp).
    pub fn explain(&self, balance: Balance) -> String {
        let (Self { account, most }, spent) = (self, balance.spent());
        format!("{account} is used up: {spent} of {most} is spent")
    }
}

/// What a parked job waits for. It is in the name of its queue, so this is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Expense {
    pub account: Account,
    pub need: Money,
    /// Once the budget is used up the job has something to do: to die, or to ask another provider.
    pub has_recourse: bool,
}

impl Expense {
    /// Rounds `need` down by at most an eighth, keeping it above the `room` that it did not fit. So similar requests
    /// share a queue, a large one holds up no small one, and none is kept from room that it would fit.
    pub fn new(account: Account, need: Money, room: Money) -> Self {
        let coarsest = need.ticks().max(1).ilog2().saturating_sub(3);
        let mut rounded = (0..=coarsest).rev().map(|bits| Money::from_ticks(need.ticks() >> bits << bits));
        Self { need: rounded.find(|need| *need > room).unwrap_or(need), has_recourse: account.is_fatal(), account }
    }

    /// The queue of jobs that can go on once any one of these expenses fits.
    pub fn queue(expenses: impl IntoIterator<Item = Self>) -> Queue {
        Queue::for_money(&json::encode(&Vec::from_iter(expenses)))
    }

    /// The expenses that a queue waits for. Empty for any other kind of queue, and for one of a later release.
    pub fn all_of(queue: &Queue) -> Vec<Self> {
        queue.money().and_then(|expenses| serde_json::from_str(expenses).ok()).unwrap_or_default()
    }

    /// `most` is `None` if the budget has been taken out of the config.
    pub fn gate(&self, most: Option<Money>, balance: Balance, zone: &TimeZone, now: Timestamp) -> Gate {
        let limit = Limit { account: self.account.clone(), most: most.unwrap_or(Money::MOST) };
        // A job that a lowered limit can never fit is let in at last, to die.
        let need = self.need.min(limit.most);
        let (message, until, is_hopeless) = match limit.funding(need, balance) {
            Funding::Fits(room) => return Gate { room, ..Gate::default() },
            Funding::UsedUp if self.has_recourse => return Gate { room: usize::MAX, ..Gate::default() },
            Funding::Crowded => (
                format!("what is left of {} is set aside for requests in flight", self.account),
                balance.held_until,
                false,
            ),
            Funding::UsedUp => {
                let until = self.account.renews_at(zone, now);
                let wait = until.map(|until| format!(" until {until:.0}")).unwrap_or_default();
                let (cause, remedy) = (limit.explain(balance), self.account.remedy());
                let is_far = until.is_none_or(|until| between(now, until) > LONGEST_WAIT);
                (
                    format!(
                        "{cause}, and the next request may cost more than the rest. Its jobs wait{wait}. To go on now, {remedy}"
                    ),
                    until,
                    is_far,
                )
            }
        };
        let hopeless_from = is_hopeless.then_some(Timestamp::MIN);
        let stall = Stall { until, hopeless_from, ..Stall::indefinite(LaneState::Sleeping, Reason::Budget, message) };
        Gate { room: 0, failing: false, stall: Some(stall) }
    }
}

/// Why a request is not sent.
#[derive(Clone, Debug)]
pub enum Unpaid {
    /// No wait would help.
    Never(String),
    /// Requests in flight may yet give back enough.
    Crowded(Expense),
    UsedUp {
        expense: Expense,
        why: String,
        until: Option<Timestamp>,
    },
}
