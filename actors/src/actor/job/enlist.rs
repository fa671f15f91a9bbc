//! A model request for a vendor's batch. Its intent is all that the job does, and a shipper does the rest.

use std::time::Duration;

use super::commit::Saved;
use super::driver::{Driven, Driver, Flow};
use crate::fault::{Class, Fault, Reason};
use crate::format::Feature;
use crate::job::{Queue, Record, StepId, WaitOn, Work};
use crate::time::{DAY, MINUTE};

/// A batch may take two days, and may have to wait for the one before.
const EXPECTED_BACK: Duration = Duration::from_secs(4 * DAY.as_secs());

impl Driver {
    /// Returns `Ok` only if the step must wait for something else first, and otherwise replans.
    pub(super) async fn enlist(&mut self, step: &StepId, work: Work) -> Driven<WaitOn> {
        let context = self.env.context.clone();
        let setup = context.setup.borrow().clone();
        if !self.job.row.format.allows(Feature::VendorBatches) {
            return Ok(WaitOn::Time(context.now() + MINUTE, Some(Reason::Paused)));
        }
        let enabled = work.lanes.iter().filter(|lane| setup.settings.lane(lane).disabled.is_none());
        let Some(lane) = enabled.min_by_key(|lane| self.is_barred(step, lane)).cloned() else {
            return Ok(WaitOn::Lane(Queue::of(&work.lanes), Some(Reason::Paused)));
        };
        if setup.models.batch_api(lane.provider()).is_none() {
            let fault = Fault::new(Class::Invalid, format!("the provider `{}` has no Batch API", lane.provider()));
            return Err(self.fail_unsent(step, &work, lane, fault));
        }
        let quote = match self.quote(step, &work, &lane).await? {
            Ok(quote) => quote,
            Err(on) => return Ok(on),
        };
        let draw = quote.as_ref().map(|quote| quote.draw(&context, self.job.hold(step), EXPECTED_BACK));
        self.job.record(work.intent(step.clone(), &lane, draw.as_ref().map(|draw| draw.amount)), context.now());
        self.job.record(Record::Batched { step: step.clone(), batch: None }, context.now());
        // With no money to draw, the intent can go in the write that parks the job.
        if let Some(quote) = quote
            && let Saved::Short = self.save_intent(Some(&quote).zip(draw)).await?
        {
            return self.on_short(step, &work, &quote).await;
        }
        self.barred.retain(|(own, _)| own != step);
        Err(Flow::Replan)
    }
}
