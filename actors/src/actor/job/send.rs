//! Sends one request, and tells its lane what came of it.

use std::sync::Arc;

use crate::actor::lanes::Permit;
use crate::conversation::{Answer, Usage};
use crate::fault::{Class, Fault};
use crate::job::Action;
use crate::lane::{Grant, LaneId, Report};
use crate::settings::Effect;
use crate::world::{Outcome, Reply, Setup};

pub enum Sent {
    Asked(Result<Answer, Fault>, Option<Usage>),
    Called(Outcome),
}

/// Each request in flight keeps this future, and an `async fn` would have room for its arguments twice.
#[expect(clippy::manual_async_fn)]
pub fn send(setup: Setup, lane: LaneId, action: Action, mut permit: Permit) -> impl Future<Output = Sent> {
    async move {
        permit.sending();
        let (mut sent, report) = match action {
            Action::Ask { conversation, .. } => {
                asked(setup.models.ask(&lane, Arc::unwrap_or_clone(conversation)).await, &permit.grant)
            }
            Action::Call { call, effect } => called(setup.tools.call(call).await, effect),
        };
        if let (Some(reread), Sent::Asked(answer, _)) = (permit.report(report).await, &mut sent) {
            *answer = Err(reread);
        }
        sent
    }
}

fn asked(Reply { answer, usage, exempt_tokens, readings }: Reply, grant: &Grant) -> (Sent, Report) {
    let counted = usage.map(|it| Usage { input_tokens: it.input_tokens.saturating_sub(exempt_tokens), ..it });
    let report = match &answer {
        // An answer that was cut short or refused is the job's trouble, not the lane's.
        Err(fault) if fault.class != Class::Invalid || usage.is_none() => {
            Report::Failed { fault: fault.clone(), readings }
        }
        _ => Report::Served { usage: counted, readings },
    };
    // Missing usage is never zero, or a token budget would mean nothing.
    let usage = usage.or(answer.is_ok().then(|| grant.estimate()));
    (Sent::Asked(answer, usage), report)
}

fn called(outcome: Outcome, effect: Effect) -> (Sent, Report) {
    let fault = match &outcome {
        // A refusal is an answer.
        Outcome::Done(_) | Outcome::Remarked(..) | Outcome::Refused(_) => None,
        Outcome::Errored(_) if effect == Effect::None => None,
        Outcome::NotRun(fault) | Outcome::Errored(fault) | Outcome::Unknown(fault) => Some(fault.clone()),
    };
    let served = Report::Served { usage: None, readings: Vec::new() };
    (Sent::Called(outcome), fault.map_or(served, |fault| Report::Failed { fault, readings: Vec::new() }))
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
