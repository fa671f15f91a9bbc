//! A model request under a budget: its worst case is drawn in the same write as its intent.

use super::activity::Stage;
use super::driver::{Driven, Driver, Flow};
use crate::actor::context::persist;
use crate::actor::quote::Quote;
use crate::budget::{Account, Expense, Toll, Unpaid};
use crate::fault::Reason;
use crate::format::Feature;
use crate::job::{Action, Record, Role, StepId, WaitOn, Work};
use crate::lane::LaneId;
use crate::time::MINUTE;

impl Driver {
    /// `None` under no budget. The inner error is what the step waits for instead.
    pub(super) async fn quote(
        &mut self,
        step: &StepId,
        work: &Work,
        lane: &LaneId,
    ) -> Driven<Result<Option<Quote>, WaitOn>> {
        let (Action::Ask { conversation, tier, .. }, context) = (&work.action, &self.env.context) else {
            return Ok(Ok(None));
        };
        let payer = self.job.payer(step);
        let limits = persist(|| context.limits(&payer, lane.provider())).await;
        if limits.is_empty() {
            return Ok(Ok(None));
        }
        if !self.job.row.format.allows(Feature::Budgets) {
            return Ok(Err(WaitOn::Time(context.now() + MINUTE, Some(Reason::Budget))));
        }
        match Quote::new(context, limits, lane, self.job.extent(step, conversation, lane).map(|it| it.at(*tier))) {
            Ok(quote) => Ok(Ok(Some(quote))),
            Err(why) => self.wait_or_die(step, Unpaid::Never(why)).map(Err).ok_or(Flow::Replan),
        }
    }

    /// What a job that has not begun waits for, if its batch has reached `max_dead`.
    pub(super) async fn toll(&self, step: &StepId) -> Option<WaitOn> {
        let name = self.job.row.batch.as_ref().filter(|_| !self.job.has_begun() && step.role() == Role::Work)?;
        let batch = Box::pin(persist(|| self.env.context.batch(name))).await?;
        batch.has_reached_max_dead.then(|| WaitOn::Lane(Toll { batch: name.clone() }.queue(), Some(Reason::Budget)))
    }

    /// Handles a draw that the store refused: the step tries another provider, waits for money, or is given up.
    pub(super) async fn on_short(&mut self, step: &StepId, work: &Work, quote: &Quote) -> Driven<WaitOn> {
        self.reload().await?;
        let mut unpaid = persist(|| quote.lack(&self.env.context)).await.ok_or(Flow::Replan)?;
        if let Unpaid::Crowded(expense) | Unpaid::UsedUp { expense, .. } = &mut unpaid
            && let Account::Provider(provider, _) = &expense.account
        {
            expense.has_recourse =
                work.lanes.iter().any(|lane| lane.provider() != provider && !self.is_barred(step, lane));
        }
        match unpaid {
            Unpaid::UsedUp { expense, .. } if expense.has_recourse => {
                self.barred.push((step.clone(), Expense { has_recourse: false, ..expense }));
                Err(Flow::Replan)
            }
            unpaid => match self.wait_or_die(step, unpaid) {
                Some(on) => Ok(on),
                // Saved at once, or the next step's refused draw would wipe it, and the two would take turns for ever.
                None => self.flush().await.and(Err(Flow::Replan)),
            },
        }
    }

    /// Whether the step has just found the budget of this lane's provider used up.
    pub(super) fn is_barred(&self, step: &StepId, lane: &LaneId) -> bool {
        let bars = |expense: &Expense| matches!(&expense.account, Account::Provider(provider, _) if provider == lane.provider());
        self.barred.iter().any(|(own, expense)| own == step && bars(expense))
    }

    /// What the step waits for, unless it has been given up.
    fn wait_or_die(&mut self, step: &StepId, unpaid: Unpaid) -> Option<WaitOn> {
        let others: Vec<_> = self.barred.extract_if(.., |(own, _)| own == step).map(|(_, expense)| expense).collect();
        match unpaid {
            Unpaid::Never(why) => {
                self.job.record(Record::Unaffordable { step: step.clone(), why }, self.env.context.now());
                None
            }
            Unpaid::Crowded(expense) | Unpaid::UsedUp { expense, .. } => {
                Some(WaitOn::Lane(Expense::queue(others.into_iter().chain([expense])), Some(Reason::Budget)))
            }
        }
    }

    /// A program has failed after the gateway refused it for a budget. To start it again at once would be no use.
    pub(super) fn hold_back_program(&mut self, unpaid: Unpaid) {
        if let Some(on) = self.wait_or_die(&StepId::run(), unpaid) {
            self.begin(StepId::run(), Stage::TurnedAway(on));
        }
    }
}
