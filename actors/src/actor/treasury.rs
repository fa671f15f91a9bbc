//! Watches the budgets that are in use. It lets waiting jobs in as there is room, and raises the alerts.
//!
//! It guards nothing: only the store's draw decides what may be spent. So it may be late, or be lost in a crash.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::context::{Context, persist};
use crate::alert::{Alert, AlertKind};
use crate::budget::{Account, Expense, Funding, Limit, Toll};
use crate::job::Queue;
use crate::lane::Gate;
use crate::money::Money;
use crate::store::{Balance, Bookings, Note, Result};
use crate::time::{MINUTE, between};

/// The least time between two reviews: while jobs wait for money, and while only alerts are at stake.
const PAUSES: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(100));

#[derive(Default)]
pub struct Treasury {
    docket: Mutex<Docket>,
    nudge: Notify,
}

#[derive(Default)]
struct Docket {
    /// The accounts with requests in flight.
    drawn_on: BTreeSet<Account>,
    refused: BTreeSet<Expense>,
    queues: Vec<Queue>,
    /// Grows whenever a limit may have changed.
    edition: u64,
}

/// The gate of each queue that waits for money.
pub struct Review {
    pub gates: BTreeMap<Queue, Gate>,
    edition: u64,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Low,
    UsedUp,
}

impl Treasury {
    pub fn watch(&self, limits: &[Limit]) {
        let mut docket = self.docket.lock();
        for Limit { account, .. } in limits.iter().filter(|limit| !limit.account.is_fatal()) {
            if !docket.drawn_on.contains(account) {
                docket.drawn_on.insert(account.clone());
            }
        }
    }

    pub fn note_refusal(&self, expense: Expense) {
        self.docket.lock().refused.insert(expense);
        self.nudge.notify_one();
    }

    /// Sets the queues in which jobs wait for money.
    pub fn attend(&self, queues: Vec<Queue>) {
        let mut docket = self.docket.lock();
        if !(queues.is_empty() && docket.queues.is_empty()) {
            docket.queues = queues;
            self.nudge.notify_one();
        }
    }

    /// A limit may have changed, so all that was found before is void.
    pub fn reconsider(&self) {
        self.docket.lock().edition += 1;
        self.nudge.notify_one();
    }

    pub fn is_current(&self, review: &Review) -> bool {
        self.docket.lock().edition == review.edition
    }
}

impl Context {
    /// Wakes whoever waits for money or alerts, once these bookings are durable.
    pub fn booked(&self, bookings: &Bookings, has_alerts: bool) {
        self.alerted.send_if_modified(|()| has_alerts);
        if bookings.settlements.iter().any(|settlement| settlement.hold.is_some()) {
            self.treasury.nudge.notify_one();
            self.news.send_replace(());
        }
    }
}

/// Never returns, and sleeps for as long as nothing is spent and nobody waits.
pub async fn keep(context: Arc<Context>, report: impl Fn(Review)) {
    let (treasury, mut due) = (&context.treasury, None);
    loop {
        match due {
            Some(at) => drop(timeout(between(context.now(), at).min(MINUTE), treasury.nudge.notified()).await),
            None => treasury.nudge.notified().await,
        }
        let review = persist(|| review(&context)).await;
        let stalls = review.gates.values().filter_map(|gate| gate.stall.as_ref());
        due = stalls.filter_map(|stall| stall.until).min();
        let has_waiters = !review.gates.is_empty();
        if has_waiters {
            report(review);
        }
        sleep(if has_waiters { PAUSES.0 } else { PAUSES.1 }).await;
    }
}

async fn review(context: &Context) -> Result<Review> {
    let (drawn_on, refused, queues, edition) = {
        let mut docket = context.treasury.docket.lock();
        (
            std::mem::take(&mut docket.drawn_on),
            std::mem::take(&mut docket.refused),
            docket.queues.clone(),
            docket.edition,
        )
    };
    let (settings, now) = (context.settings(), context.now());
    let expenses: Vec<_> = queues.iter().map(Expense::all_of).collect();
    let asked = || expenses.iter().flatten().chain(&refused);
    let accounts: BTreeSet<_> = asked().map(|expense| &expense.account).chain(&drawn_on).collect();
    let keys = accounts.iter().map(|account| account.key(&settings.zone, now)).collect();
    let balances = if accounts.is_empty() { Vec::new() } else { context.store.balances(keys, now).await? };

    let mut standing = BTreeMap::new();
    for (account, balance) in accounts.into_iter().zip(balances) {
        let most = match account {
            Account::Batch { name, .. } => context.batch(name).await?.and_then(|batch| batch.max_cost),
            _ => settings.budgets.most(account),
        };
        standing.insert(account, (most, balance));
        let Some(most) = most.filter(|_| !account.is_fatal()) else { continue };
        let limit = Limit { account: account.clone(), most };
        if balance.held > Money::ZERO {
            context.treasury.watch(std::slice::from_ref(&limit));
        }
        let mut needs = asked().filter(|expense| expense.account == *account).map(|expense| expense.need.min(most));
        let is_used_up = needs.any(|need| limit.funding(need, balance) == Funding::UsedUp);
        raise(context, &limit, balance, is_used_up).await?;
    }
    let gate = |expense: &Expense| {
        let (most, balance) = standing.get(&expense.account).copied().unwrap_or_default();
        expense.gate(most, balance, &settings.zone, now)
    };
    // The jobs of a queue that cannot be read find out for themselves what they wait for.
    let gates = expenses.iter().map(|any| any.iter().map(gate).max_by_key(|gate| gate.room).unwrap_or_default());
    let mut gates: BTreeMap<_, _> = queues.iter().cloned().zip(gates).collect();
    for (queue, gate) in &mut gates {
        if let Some(Toll { batch }) = Toll::of(queue) {
            *gate = Toll::gate(context.batch(&batch).await?.as_deref());
        }
    }
    Ok(Review { gates, edition })
}

/// Alerts on a budget. A note keeps the last level told, so each is told once per period and limit, by one host.
async fn raise(context: &Context, limit: &Limit, balance: Balance, is_used_up: bool) -> Result<()> {
    let (Limit { account, most }, spent, remedy) = (limit, balance.spent(), limit.account.remedy());
    let (level, text) = match is_used_up {
        true => (Level::UsedUp, format!("Work has stopped, since {}. To go on, {remedy}.", limit.explain(balance))),
        false if spent.ticks() * 5 >= most.ticks() * 4 && spent > Money::ZERO => (
            Level::Low,
            format!("{spent} of {most} is spent of {account}. Work stops at its end, unless you {remedy}."),
        ),
        false => return Ok(()),
    };
    let key = account.key(&context.settings().zone, context.now());
    let name = format!("budget/{}", key.name);
    let was = context.store.note(&name).await?;
    let told = was.as_deref().and_then(|note| serde_json::from_str::<(_, Money, Level)>(note).ok());
    if told.is_some_and(|(period, of, told)| (key.period, *most) == (period, of) && told >= level) {
        return Ok(());
    }
    let (provider, task) = match account {
        Account::Provider(name, _) => (Some(name.clone()), None),
        Account::Task(name, _) => (None, Some(name.clone())),
        _ => (None, None),
    };
    let value = crate::json::encode(&(key.period, most, level));
    tracing::warn!(detail = text, "budget {}", if level == Level::Low { "low" } else { "used up" });
    let budget = Some(format!("{} of the {most} of {account}", if level == Level::Low { "80%" } else { "100%" }));
    let alerts = vec![Alert { provider, task, budget, ..Alert::new(AlertKind::Budget, text) }];
    context.swap_note(Note { name, was, value, alerts }).await.map(drop)
}
