//! The bill of a request that no journal has: one through the gateway.

use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use super::quote::Quote;
use crate::budget::{Limit, Payer, Unpaid, charge};
use crate::extent::Extent;
use crate::fault::Fault;
use crate::id::JobId;
use crate::job::overrun;
use crate::lane::LaneId;
use crate::money::Money;
use crate::store::{Bookings, Result, Settlement, StoreError};
use crate::usage::Usage;

/// Short, since nobody settles a tab after a kill, and jobs must not wait long for its money. A request that ends later
/// is still settled.
const EXPECTED_BACK: Duration = Duration::from_secs(120);

/// Opens a [`Tab`] for each attempt at one request.
pub struct Till {
    context: Arc<Context>,
    payer: Arc<Payer>,
    limits: Vec<Limit>,
    quote: Option<Quote>,
}

impl Till {
    pub(crate) async fn new(context: Arc<Context>, payer: Arc<Payer>, provider: &str) -> Result<Self> {
        let limits =
            if context.settings().counts_money() { context.limits(&payer, provider).await? } else { Vec::new() };
        if !limits.is_empty() && !context.keeps_budgets() {
            return Err(StoreError(
                "budgets wait until every host is upgraded; `rienda status` names the others".into(),
            ));
        }
        Ok(Self { context, payer, limits, quote: None })
    }

    pub fn payer(&self) -> &Payer {
        &self.payer
    }

    pub fn has_budget(&self) -> bool {
        !self.limits.is_empty()
    }

    /// Under a budget, call this before [`open`](Self::open). The error says why the request can never be sent.
    pub fn quote(&mut self, model: &LaneId, extent: Result<Extent, String>) -> Result<(), String> {
        self.quote = Some(Quote::new(&self.context, self.limits.clone(), model, extent)?);
        Ok(())
    }

    /// Once this returns a tab, the request's worst case is durably set aside.
    pub async fn open(&self, model: &LaneId) -> Result<Result<Tab, Unpaid>> {
        let context = &self.context;
        let mut tab = Tab {
            context: context.clone(),
            payer: self.payer.clone(),
            model: model.clone(),
            hold: None,
            is_sent: false,
        };
        let Some(quote) = &self.quote else { return Ok(Ok(tab)) };
        loop {
            let hold = JobId::new(context.now(), &mut *context.rng()).to_string();
            let draw = Some(quote.draw(context, hold.clone(), EXPECTED_BACK));
            // Set before the commit, so that `Drop` gives the money back if the caller leaves during it.
            tab.hold = Some((hold, quote.worst));
            if context.store.book(Bookings { draw, ..Bookings::default() }, Vec::new()).await? {
                quote.drawn(context);
                return Ok(Ok(tab));
            }
            tab.hold = None;
            if let Some(unpaid) = quote.lack(context).await? {
                return Ok(Err(unpaid));
            }
        }
    }

    /// Returns when a hold may have been given back.
    pub async fn refund(&self) {
        let mut news = self.context.news.subscribe();
        tokio::time::sleep(Duration::from_millis(25)).await;
        drop(tokio::time::timeout(Duration::from_secs(1), news.changed()).await);
    }
}

/// One attempt's bill, settled however it ends. If it is sent and then dropped unclosed, it costs its worst case.
pub struct Tab {
    context: Arc<Context>,
    payer: Arc<Payer>,
    model: LaneId,
    hold: Option<(String, Money)>,
    is_sent: bool,
}

impl Tab {
    pub fn sending(&mut self) {
        self.is_sent = true;
    }

    /// Returns the usage with its cost.
    pub fn close(mut self, usage: Option<Usage>, fault: Option<&Fault>) -> Option<Usage> {
        let usage = charge(self.context.settings().price(&self.model), self.reserved(), usage, fault);
        self.settle(usage.and_then(|usage| usage.cost).unwrap_or_default());
        usage
    }

    fn reserved(&self) -> Option<Money> {
        self.hold.as_ref().map(|(_, reserved)| *reserved)
    }

    /// Books the cost with no retry, since a repeat could count twice. If that fails, the worst case stays counted.
    fn settle(&mut self, cost: Money) {
        let (context, alerts) = (self.context.clone(), Vec::from_iter(overrun(&self.model, self.reserved(), cost)));
        let hold = self.hold.take().map(|(hold, _)| hold);
        let Some(runtime) = tokio::runtime::Handle::try_current().ok().filter(|_| hold.is_some() || cost > Money::ZERO)
        else {
            return;
        };
        let books = || self.payer.books(&self.model, &context.settings().zone, context.now());
        let also = if cost > Money::ZERO { books() } else { Vec::new() };
        let bookings = Bookings { settlements: vec![Settlement { hold, cost, also }], draw: None };
        runtime.spawn(async move {
            let has_alerts = !alerts.is_empty();
            if let Err(error) = context.store.book(bookings.clone(), alerts).await {
                tracing::warn!(%error, %cost, "cannot store what a request through the gateway cost");
            }
            context.booked(&bookings, has_alerts);
        });
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        if let Some(reserved) = self.reserved() {
            self.settle(if self.is_sent { reserved } else { Money::ZERO });
        }
    }
}
