//! Which budgets a request falls under, and what each of them has room for.

mod account;
mod expense;
mod toll;

use std::collections::BTreeMap;

use jiff::tz::TimeZone;

pub use self::account::{Account, Line, Term};
pub use self::expense::{Expense, Funding, Limit, Unpaid};
pub use self::toll::Toll;
use crate::fault::Fault;
use crate::lane::LaneId;
use crate::money::{Budget, Money};
use crate::price::Price;
use crate::store::{AccountKey, Row, Sponsor};
use crate::time::Timestamp;
use crate::usage::Usage;

/// Whose bill a request goes on.
#[derive(Clone, Debug, Default)]
pub struct Payer {
    pub client: Option<String>,
    /// The batch that the job works for.
    pub batch: Option<String>,
    /// The job's ancestors, the job, and last the agent of a workflow's step.
    pub sponsors: Vec<Sponsor>,
}

impl Payer {
    pub fn of(row: &Row) -> Self {
        let (task, thread, batch) = (row.task.clone(), row.thread.clone(), row.batch.clone());
        let own = Sponsor { run: row.id.to_string(), task, thread, batch, since: row.created_at };
        let sponsors = row.sponsors.iter().cloned().chain([own]).collect();
        Self { client: row.client.clone(), batch: row.working_batch().map(str::to_owned), sponsors }
    }

    fn batch_account(&self) -> Option<Account> {
        Some(Account::Batch { name: self.batch.clone()?, since: self.sponsors.first()?.since })
    }

    /// The accounts that count a cost whether or not it is under a budget. A batch may be given one later.
    pub fn books(&self, model: &LaneId, zone: &TimeZone, now: Timestamp) -> Vec<AccountKey> {
        let (task, batch) = (self.sponsors.first().map(|it| it.task.clone()), self.batch.clone());
        let line = Account::Report(Line(task, model.to_string(), self.client.clone(), batch));
        [line].into_iter().chain(self.batch_account()).map(|account| account.key(zone, now)).collect()
    }
}

/// The budgets in the config. An entry that sets none is left out.
#[derive(Clone, Debug, Default)]
pub struct Budgets {
    pub providers: BTreeMap<String, Budget>,
    pub tasks: BTreeMap<String, Budget>,
    pub clients: BTreeMap<String, Budget>,
}

impl Budgets {
    pub fn is_empty(&self) -> bool {
        self.providers.is_empty() && self.tasks.is_empty() && self.clients.is_empty()
    }

    /// `None` for an account that the config does not limit.
    pub fn most(&self, account: &Account) -> Option<Money> {
        let of_term = |budget: &Budget, term: &Term| if *term == Term::Day { budget.day } else { budget.month };
        match account {
            Account::Provider(name, term) => of_term(self.providers.get(name)?, term),
            Account::Task(name, term) => of_term(self.tasks.get(name)?, term),
            Account::Client(name, term) => of_term(self.clients.get(name)?, term),
            Account::Thread { task, .. } => self.tasks.get(task)?.thread_day,
            Account::Job { task, .. } => self.tasks.get(task)?.job,
            Account::Batch { .. } | Account::Report(_) => None,
        }
    }

    /// The limits that a request is under, each once and the provider's last. `max_cost` is that of the payer's batch.
    pub fn over(&self, payer: &Payer, provider: &str, max_cost: Option<Money>) -> Vec<Limit> {
        let both = |name: &str, account: fn(String, Term) -> Account| {
            [Term::Day, Term::Month].map(|term| account(name.to_owned(), term))
        };
        let mut accounts = Vec::new();
        for Sponsor { run, task, thread, since, .. } in
            payer.sponsors.iter().filter(|it| self.tasks.contains_key(&it.task))
        {
            accounts.push(Account::Job { task: task.clone(), run: run.clone(), since: *since });
            // A child has no thread of its own, and works for that of its parent.
            let thread = payer.sponsors[0].thread.as_ref().or(thread.as_ref());
            accounts.extend(thread.map(|thread| Account::of_thread(task, thread)));
            accounts.extend(both(task, Account::Task));
        }
        accounts.extend(payer.client.iter().flat_map(|client| both(client, Account::Client)));
        accounts.extend(both(provider, Account::Provider));

        let of_batch = max_cost.and_then(|most| Some(Limit { account: payer.batch_account()?, most }));
        let mut limits = Vec::from_iter(of_batch);
        for limit in accounts.into_iter().filter_map(|account| Some(Limit { most: self.most(&account)?, account })) {
            if !limits.contains(&limit) {
                limits.push(limit);
            }
        }
        limits
    }
}

/// The usage with its cost. `reserved` is the worst case that a budget set aside for the request.
pub fn charge(
    price: Option<&Price>,
    reserved: Option<Money>,
    usage: Option<Usage>,
    fault: Option<&Fault>,
) -> Option<Usage> {
    let Some(usage) = usage else {
        return reserved.filter(|_| !fault.is_some_and(Fault::is_free)).map(Usage::charged);
    };
    let counted = usage.cost.or_else(|| Some(price?.cost(&usage)));
    Some(Usage { cost: if usage.is_guess { reserved.or(counted) } else { counted.or(reserved) }, ..usage })
}

#[cfg(test)]
mod tests;
