//! What has been spent, read from the accounts that commit with each request's outcome.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use rienda_actors::Engine;
use rienda_actors::budget::{Account, Line, Term};
use rienda_actors::money::Money;
use rienda_actors::store::{Result, Store};
use rienda_actors::time::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum By {
    Task,
    Model,
    Client,
    Batch,
    Day,
}

/// The JSON that `report --by` prints.
#[derive(Debug, Serialize, Deserialize)]
pub struct Costs {
    pub by: By,
    /// The first day that is counted, in the daemon's zone.
    pub since: Date,
    pub total: Money,
    /// Days in order, and otherwise the dearest first.
    pub rows: Vec<CostRow>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CostRow {
    /// `None` for what had no client or batch, and for the gateway's requests that had no task.
    pub name: Option<String>,
    pub cost: Money,
}

impl Costs {
    pub async fn read(store: &dyn Store, since: Date, by: By) -> Result<Self> {
        let first = TimeZone::UTC.to_timestamp(since.into()).unwrap_or(Timestamp::UNIX_EPOCH);
        let mut sums = BTreeMap::<_, Money>::new();
        for statement in store.statements(Line::PREFIX, first).await? {
            let Ok(Account::Report(Line(task, model, client, batch))) = serde_json::from_str(&statement.name) else {
                tracing::debug!(statement.name, "the report passes over an account of a later version");
                continue;
            };
            let name = match by {
                By::Task => task,
                By::Model => Some(model),
                By::Client => client,
                By::Batch => batch,
                By::Day => Some(statement.period.strftime("%F").to_string()),
            };
            *sums.entry(name).or_default() += statement.used;
        }
        let mut rows: Vec<_> = sums.into_iter().map(|(name, cost)| CostRow { name, cost }).collect();
        rows.sort_by_key(|row| (by != By::Day).then_some(std::cmp::Reverse(row.cost)));
        Ok(Self { by, since, total: rows.iter().map(|row| row.cost).sum(), rows })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BudgetStatus {
    /// `provider`, `task` or `client`.
    pub owner: String,
    pub name: String,
    pub period: Term,
    pub limit: Money,
    pub spent: Money,
    /// The worst cases of the requests in flight.
    pub reserved: Money,
    pub renews_at: Option<Timestamp>,
}

pub async fn budgets(engine: &Engine) -> Result<Vec<BudgetStatus>> {
    let (settings, now) = (engine.settings(), engine.now());
    let (budgets, zone, mut statuses, mut keys) = (&settings.budgets, &settings.zone, Vec::new(), Vec::new());
    for (owner, named, account) in [
        ("provider", &budgets.providers, Account::Provider as fn(_, _) -> _),
        ("task", &budgets.tasks, Account::Task),
        ("client", &budgets.clients, Account::Client),
    ] {
        for (name, period) in named.keys().flat_map(|name| [(name, Term::Day), (name, Term::Month)]) {
            let (account, spent, reserved) = (account(name.clone(), period), Money::ZERO, Money::ZERO);
            let Some(limit) = budgets.most(&account) else { continue };
            let (owner, name, renews_at) = (owner.to_owned(), name.clone(), account.renews_at(zone, now));
            statuses.push(BudgetStatus { owner, name, period, limit, spent, reserved, renews_at });
            keys.push(account.key(zone, now));
        }
    }
    let balances = if keys.is_empty() { Vec::new() } else { engine.store().balances(keys, now).await? };
    Ok(statuses
        .into_iter()
        .zip(balances)
        .map(|(it, balance)| BudgetStatus { spent: balance.spent(), reserved: balance.held, ..it })
        .collect())
}
