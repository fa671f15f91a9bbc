//! What a job's model requests have reserved, and what they have come to.

use std::collections::BTreeMap;

use crate::id::JobId;
use crate::lane::LaneId;
use crate::money::Money;
use crate::step::StepId;
use crate::summary::Offspring;

/// A request that has ended, and is not yet in the accounts.
#[derive(Debug)]
pub struct Bill {
    pub step: StepId,
    pub model: LaneId,
    pub reserved: Option<Money>,
    pub cost: Money,
}

#[derive(Debug, Default)]
pub struct Children {
    each: BTreeMap<JobId, Money>,
    all: Offspring,
}

impl super::Facts {
    pub fn children_cost(&self) -> Option<Offspring> {
        self.children.as_ref().map(|children| children.all)
    }

    /// Whether a child's cost needs a record. Not if it is zero, or once any child has had no price.
    pub fn is_news_of_cost(&self, cost: Option<Money>) -> bool {
        cost != Some(Money::ZERO) && !self.children_cost().is_some_and(|all| all.has_unpriced)
    }

    pub(super) fn count_child(&mut self, child: &JobId, cost: Option<Money>) {
        let Children { each, all } = &mut **self.children.get_or_insert_default();
        let before = each.insert(child.clone(), cost.unwrap_or_default()).unwrap_or_default();
        *all = Offspring {
            cost: all.cost - before + cost.unwrap_or_default(),
            has_unpriced: all.has_unpriced || cost.is_none(),
        };
    }

    pub fn reserved_for(&self, turn: &str) -> Option<Money> {
        self.asks.get(turn)?.reserved
    }

    /// Must be called while the turn is still in `asking`, so before whatever ends its request.
    pub(super) fn bill(&mut self, step: &StepId, cost: Option<Money>) {
        let reserved = self.asks.get_mut(step).and_then(|ask| ask.reserved.take());
        if let Some(model) = self.asking.get(step).filter(|_| reserved.or(cost).is_some()) {
            self.bills.push(Bill {
                step: step.clone(),
                model: model.clone(),
                reserved,
                cost: cost.unwrap_or_default(),
            });
        }
    }
}
