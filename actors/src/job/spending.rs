//! A job's part in its budgets: who pays for a request, how large it can be, and what to settle.

use super::Job;
use crate::alert::{Alert, AlertKind};
use crate::budget::Payer;
use crate::conversation::Conversation;
use crate::extent::Extent;
use crate::lane::LaneId;
use crate::money::Money;
use crate::settings::Settings;
use crate::step::StepId;
use crate::store::{Settlement, Sponsor, Write};
use crate::time::Timestamp;

impl Job {
    /// An agent that is a workflow's step is under its own budget too, and each run of it counts as a job.
    pub fn payer(&self, turn: &StepId) -> Payer {
        let (mut payer, run) = (Payer::of(&self.row), turn.parent().unwrap_or_default());
        let step = self.definition.task.steps().iter().find(|step| turn.is_within(&step.name));
        payer.sponsors.extend(step.and_then(|step| step.agent.clone()).map(|task| Sponsor {
            run: self.hold(run),
            task,
            thread: None,
            batch: None,
            since: self.row.created_at,
        }));
        payer
    }

    /// The name of a step's reservation. It is unique, since a step has one request in flight at a time.
    pub fn hold(&self, step: &str) -> String {
        format!("{} {step}", self.row.id)
    }

    pub fn reserved_for(&self, turn: &StepId) -> Option<Money> {
        self.facts.reserved_for(turn)
    }

    pub fn extent(&self, turn: &StepId, request: &Conversation, model: &LaneId) -> Result<Extent, String> {
        let agent = StepId::from(turn.parent().unwrap_or_default());
        let earlier = (1..).map_while(|turn| self.facts.answered(&agent.turn(turn)));
        let (reasoned, last) = earlier.fold((0, None), |(sum, _), it| (sum + it.usage.output_tokens, Some(it)));
        let is_extended = |last: &&super::facts::Answered| {
            last.model == *model && last.signed && !last.usage.is_guess && !self.facts.cuts.contains_key(&agent)
        };
        Extent::of_conversation(request, last.filter(is_extended).map(|last| last.usage.total()), reasoned)
    }

    /// Adds the requests that have ended since the last write.
    pub fn settle_in(&self, write: &mut Write, settings: &Settings, now: Timestamp) {
        for bill in &self.facts.bills {
            let (payer, is_charged) = (Payer::of(&self.row), bill.cost > Money::ZERO);
            write.bookings.settlements.push(Settlement {
                hold: bill.reserved.map(|_| self.hold(&bill.step)),
                cost: bill.cost,
                also: if is_charged { payer.books(&bill.model, &settings.zone, now) } else { Vec::new() },
            });
            write.alerts.extend(overrun(&bill.model, bill.reserved, bill.cost));
        }
    }
}

pub fn overrun(model: &LaneId, reserved: Option<Money>, cost: Money) -> Option<Alert> {
    let reserved = reserved.filter(|reserved| cost > *reserved)?;
    let text = format!(
        "A request to {model} cost {cost}, more than the {reserved} that was reserved as its worst case, so a budget \
         may be passed. Check that model's price and limits in the config."
    );
    let (provider, model) = (Some(model.provider().to_owned()), Some(model.model().to_owned()));
    Some(Alert { provider, model, ..Alert::new(AlertKind::Budget, text) })
}
