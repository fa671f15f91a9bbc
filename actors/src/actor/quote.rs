//! A request's worst case and the budgets that it must fit, for jobs and for the gateway alike.

use std::time::Duration;

use super::context::Context;
use crate::budget::{Account, Expense, Funding, Limit, Payer, Unpaid};
use crate::extent::Extent;
use crate::format::Feature;
use crate::lane::LaneId;
use crate::money::Money;
use crate::store::{Draw, Result};

pub struct Quote {
    pub worst: Money,
    limits: Vec<Limit>,
}

impl Context {
    pub async fn limits(&self, payer: &Payer, provider: &str) -> Result<Vec<Limit>> {
        let max_cost = match &payer.batch {
            Some(batch) => self.batch(batch).await?.and_then(|batch| batch.max_cost),
            None => None,
        };
        Ok(self.settings().budgets.over(payer, provider, max_cost))
    }

    /// False while an older host is up, which would not know the records and queues of budgets.
    pub fn keeps_budgets(&self) -> bool {
        self.format().allows(Feature::Budgets)
    }
}

impl Quote {
    /// `limits` is not empty. The error says why the request can never be sent.
    pub fn new(
        context: &Context,
        limits: Vec<Limit>,
        model: &LaneId,
        extent: Result<Extent, String>,
    ) -> Result<Self, String> {
        let settings = context.settings();
        let worst = extent.and_then(|extent| extent.worst_case(model, settings.prices(model.provider())));
        let worst = worst.map_err(|why| format!("the request is under {}, and {why}", limits[0].account))?;
        match limits.iter().find(|limit| worst > limit.most) {
            Some(Limit { account, most }) => Err(format!(
                "the request may cost {worst}, and can never fit {account}, which is {most}. Lower `max_tokens`, or {}",
                account.remedy()
            )),
            None => Ok(Self { worst, limits }),
        }
    }

    /// Reserves the worst case under the name `hold`, which is expected to be settled within `lasts`.
    pub fn draw(&self, context: &Context, hold: String, lasts: Duration) -> Box<Draw> {
        let (settings, now) = (context.settings(), context.now());
        let limits = self.limits.iter().map(|it| (it.account.key(&settings.zone, now), it.most)).collect();
        Box::new(Draw { hold, amount: self.worst, until: now + lasts, limits })
    }

    /// Follows the write of its draw. If it came before, a review could find nothing held, and stop watching.
    pub fn drawn(&self, context: &Context) {
        context.treasury.watch(&self.limits);
    }

    /// Why the draw was refused. `None` if there is room by now.
    pub async fn lack(&self, context: &Context) -> Result<Option<Unpaid>> {
        let (settings, now, need) = (context.settings(), context.now(), self.worst);
        let keys = self.limits.iter().map(|limit| limit.account.key(&settings.zone, now)).collect();
        let balances = self.limits.iter().zip(context.store.balances(keys, now).await?);
        let outlooks = balances.map(|(limit, balance)| (limit, balance, limit.funding(need, balance)));
        let short = outlooks.filter(|(.., funding)| !matches!(funding, Funding::Fits(_)));
        // Providers' budgets rank last, since they are the only ones that another provider gets round.
        let gravest = short.min_by_key(|(limit, _, funding)| {
            (matches!(limit.account, Account::Provider(..)), *funding != Funding::UsedUp, !limit.account.is_fatal())
        });
        Ok(gravest.map(|(limit, balance, funding)| {
            let (account, taken) =
                (&limit.account, if funding == Funding::UsedUp { balance.spent() } else { balance.used });
            let expense = Expense::new(account.clone(), need, limit.most - taken);
            let why = format!("{}, and the next request may cost {need}", limit.explain(balance));
            match funding {
                Funding::UsedUp if account.is_fatal() => {
                    Unpaid::Never(format!("{why}. To allow more, {}", account.remedy()))
                }
                Funding::UsedUp => {
                    context.treasury.note_refusal(expense.clone());
                    Unpaid::UsedUp { expense, why, until: account.renews_at(&settings.zone, now) }
                }
                _ => Unpaid::Crowded(expense),
            }
        }))
    }
}
