//! Sends one request, and tells its lane what came of it.

use std::sync::Arc;

use futures_util::FutureExt;

use crate::actor::lanes::Permit;
use crate::conversation::{Answer, Usage};
use crate::fault::Fault;
use crate::job::Action;
use crate::lane::{Feedback, LaneId};
use crate::live::Draft;
use crate::settings::Effect;
use crate::world::{Outcome, Setup};

pub enum Sent {
    Asked(Result<Answer, Fault>, Option<Usage>),
    Called(Outcome),
}

/// Each request in flight keeps this future, and an `async fn` would have room for its arguments twice. What
/// follows the response is boxed for the same reason.
#[expect(clippy::manual_async_fn)]
pub fn send(
    setup: Setup,
    lane: LaneId,
    action: Action,
    mut permit: Permit,
    draft: Option<Draft>,
) -> impl Future<Output = Sent> {
    async move {
        permit.sending();
        match action {
            Action::Ask { conversation, .. } => {
                let asking = setup.models.ask(&lane, Arc::unwrap_or_clone(conversation), draft.unwrap_or_default());
                let (answer, usage) = asking.then(|reply| Box::pin(permit.conclude(reply))).await;
                Sent::Asked(answer, usage)
            }
            Action::Call { call, effect } => {
                let conclude = async move |outcome| {
                    permit.feedback(feedback(&outcome, effect)).await;
                    Sent::Called(outcome)
                };
                setup.tools.call(call).then(|outcome| Box::pin(conclude(outcome))).await
            }
        }
    }
}

fn feedback(outcome: &Outcome, effect: Effect) -> Feedback {
    let fault = match outcome {
        // A refusal shows that the tool works, so the lane counts it as served.
        Outcome::Done(_) | Outcome::Remarked(..) | Outcome::Refused(_) => None,
        Outcome::Errored(_) if effect == Effect::None => None,
        Outcome::NotRun(fault) | Outcome::Errored(fault) | Outcome::Unknown(fault) => Some(fault.clone()),
    };
    let served = Feedback::Served { usage: None, readings: Vec::new() };
    fault.map_or(served, |fault| Feedback::Failed { fault, readings: Vec::new() })
}

impl Sent {
    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Self::Asked(answer, _) => answer.as_ref().err(),
            Self::Called(Outcome::Done(_) | Outcome::Remarked(..)) => None,
            Self::Called(Outcome::NotRun(it) | Outcome::Refused(it) | Outcome::Errored(it) | Outcome::Unknown(it)) => {
                Some(it)
            }
        }
    }

    pub fn usage(&self) -> Option<Usage> {
        if let Self::Asked(_, usage) = self { *usage } else { None }
    }
}
