//! The page of one decision, for whoever has its link.
//!
//! Only a POST decides, since chat apps and mail scanners fetch the links that they see.

mod page;

use std::time::Duration;

use axum::extract::State;
use rienda_actors::CommandError;
use rienda_actors::job::{Command, DecisionLink, Question, Record, Sender, Via};
use rienda_actors::json::Json;
use rienda_actors::time::DAY;

use self::page::Page;
use super::Shared;
use super::extract::{Bytes, Path};
use crate::desk::DeskError;
use crate::desk::view::Job;
use crate::host::Host;
use crate::intake::webhook::same;

/// How long a link works, from when the job began to wait.
const LIFE: Duration = Duration::from_secs(7 * DAY.as_secs());

pub async fn show(State(host): Shared, Path(segment): Path<String>) -> Result<Page, Page> {
    let (job, question) = open(&host, &segment).await?;
    Ok(Page::asking(&job, &question, &host.engine.settings().zone))
}

pub async fn decide(State(host): Shared, Path(segment): Path<String>, form: Bytes) -> Result<Page, Page> {
    let (job, question) = open(&host, &segment).await?;
    let command = command(&question, &form.bytes)?;
    match host.desk.command(&job.id, &command, &Sender { via: Via::Link, client: None, hold: question.hold }).await {
        Ok(_) => Ok(Page::decided(&command)),
        Err(DeskError::Command(CommandError::Refused(why))) => {
            open(&host, &segment).await.and(Err(Page::refused(&why)))
        }
        Err(error) => Err(Page::unavailable(&error)),
    }
}

/// The link's question, if its seal is valid and the question is still open.
async fn open(host: &Host, segment: &str) -> Result<(Job, Question), Page> {
    let (link, seal) = DecisionLink::read(segment).ok_or_else(Page::not_a_link)?;
    let true_seal = host.loaded().seals.of_decision(&link).await.map_err(|error| Page::unavailable(&error))?;
    if !same(true_seal.as_bytes(), seal.as_bytes()) {
        return Err(Page::not_a_link());
    }
    let mut job = match host.desk.job_explained(&link.job).await {
        Err(DeskError::Command(CommandError::NoSuchJob(_))) => return Err(Page::closed("Its job is no longer kept.")),
        job => job.map_err(|error| Page::unavailable(&error))?,
    };
    let is_own =
        |question: &mut Question| question.hold == Some(link.hold) && DecisionLink::can_decide(question.reason);
    let question = job.questions.extract_if(.., is_own).next();
    match question {
        None => Err(Page::closed(what_closed(&job, link.hold))),
        Some(Question { since: Some(since), .. }) if since + LIFE <= host.engine.now() => Err(Page::expired()),
        Some(question) => Ok((job, question)),
    }
}

fn what_closed(job: &Job, hold: u32) -> &'static str {
    let (mut entries, mut holds) = (job.journal.iter().flatten(), 0);
    let held = entries.find_map(|entry| {
        let Record::Held(held) = &entry.record else { return None };
        holds += 1;
        (holds == hold).then_some(&held.step)
    });
    let ending = entries.find_map(|entry| match &entry.record {
        Record::Approved { step } if Some(step) == held => Some("Someone has approved the call."),
        Record::Rejected { step, .. } if Some(step) == held && entry.by.is_none() => {
            Some("Nobody approved the call in time.")
        }
        Record::Rejected { step, .. } if Some(step) == held => Some("Someone has rejected the call."),
        Record::Resolved { step, .. } if Some(step) == held => Some("Someone has settled whether the call ran."),
        _ => None,
    });
    ending.unwrap_or("The job no longer waits for this decision.")
}

fn command(question: &Question, form: &[u8]) -> Result<Command, Page> {
    let field =
        |name| form_urlencoded::parse(form).find(|(own, _)| own == name).map(|(_, value)| value.trim().to_owned());
    let call = question.call.as_ref().map(|call| call.id.clone());
    let result = field("result").filter(|text| !text.is_empty()).map(|text| Json::read_or_text(&text));
    match field("decision").filter(|decision| question.answers.contains(decision)).as_deref() {
        Some("approve") => Ok(Command::Approve { call }),
        Some("reject") => Ok(Command::Reject { call, why: None }),
        Some("ran") if question.needs_result && result.is_none() => {
            Err(Page::incomplete("The job goes on with what the call returned. Go back, and fill that in."))
        }
        Some("ran") => Ok(Command::Ran { call, result }),
        Some("not_run") => Ok(Command::NotRun { call }),
        _ => Err(Page::incomplete("The request has no `decision` that fits this question.")),
    }
}
