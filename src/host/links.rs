//! Puts links to decisions into alerts and hooks as those are sent. No sealed link is ever stored.

use async_trait::async_trait;
use rienda_actors::alert::Alert;
use rienda_actors::fault::Fault;
use rienda_actors::job::{self, BLANK_SEAL, DecisionLink};
use rienda_actors::json::Json;
use rienda_actors::store::Result;
use rienda_actors::world::{Outcome, ToolCall, Tools};

use super::Host;
use super::seals::Seals;

impl Seals {
    pub async fn of_decision(&self, DecisionLink { job, hold }: &DecisionLink) -> Result<String> {
        self.of(&format!("decision {job} {hold}")).await
    }
}

/// `None` unless the alert asks for a decision that is still open.
pub async fn for_alert(host: &Host, alert: &Alert) -> Result<Option<String>> {
    let settings = host.engine.settings();
    let (Some(public_url), Some(job), Some(step)) = (&settings.public_url, &alert.job, &alert.step) else {
        return Ok(None);
    };
    let Some(stored) = host.engine.store().load(&job.clone().into()).await? else { return Ok(None) };
    let journal = Vec::from_iter(stored.journal.iter().filter_map(|entry| serde_json::from_str(entry).ok()));
    let asked =
        job::questions(&journal, None).into_iter().find(|it| *it.step == **step && DecisionLink::can_decide(it.reason));
    let Some(hold) = asked.and_then(|question| question.hold) else { return Ok(None) };
    let link = DecisionLink { job: stored.row.id, hold };
    Ok(Some(link.url(public_url, &host.loaded().seals.of_decision(&link).await?)))
}

/// Wraps tools so that the decision links in a call get their seals as it is sent.
pub struct Sealing<T>(pub T, pub Seals);

#[async_trait]
impl<T: Tools> Tools for Sealing<T> {
    async fn call(&self, call: ToolCall) -> Outcome {
        if call.needs_seal { Box::pin(self.call_sealed(call)).await } else { self.0.call(call).await }
    }
}

impl<T: Tools> Sealing<T> {
    async fn call_sealed(&self, call: ToolCall) -> Outcome {
        let (mut args, mut seals) = (call.args.to_string(), Vec::new());
        for link in DecisionLink::unsealed(&call.job.id, call.args.as_str()) {
            let seal = match self.1.of_decision(&link).await {
                Ok(seal) => seal,
                Err(error) => {
                    return Outcome::NotRun(Fault::shortage(format!("its link cannot be made just now: {error}")));
                }
            };
            args = args.replace(&link.segment(BLANK_SEAL), &link.segment(&seal));
            seals.push(seal);
        }
        let args = Json::stored(&args).unwrap_or(call.args);
        let outcome = self.0.call(ToolCall { args, ..call }).await;
        if seals.is_empty() { outcome } else { without(&seals, outcome) }
    }
}

/// Blanks the seals in an outcome, since chat APIs echo the message that they were sent, and outcomes are stored.
fn without(seals: &[String], outcome: Outcome) -> Outcome {
    let blank = |text: String| seals.iter().fold(text, |text, seal| text.replace(seal, BLANK_SEAL));
    let clean = |fault: Fault| Fault { message: blank(fault.message), code: fault.code.map(blank), ..fault };
    match outcome {
        Outcome::Done(_) | Outcome::Remarked(..) => Outcome::Done(Json::of("(not kept, since it may repeat the link)")),
        Outcome::NotRun(fault) => Outcome::NotRun(clean(fault)),
        Outcome::Refused(fault) => Outcome::Refused(clean(fault)),
        Outcome::Errored(fault) => Outcome::Errored(clean(fault)),
        Outcome::Unknown(fault) => Outcome::Unknown(clean(fault)),
    }
}
