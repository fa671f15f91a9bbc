//! Turns what a job has recorded into the one write that makes it durable.

use super::Job;
use super::facts::Call;
use super::need::Need;
use super::record::{Entry, Hold, Record};
use crate::alert::{Alert, AlertKind};
use crate::fault::Reason;
use crate::json;
use crate::step::StepId;
use crate::store::{Frozen, Row, Write};
use crate::summary::{Detail, Queue, State, Summary};
use crate::time::Timestamp;

/// What a step waits for while its job has no actor.
#[derive(Clone, Debug)]
pub enum WaitOn {
    Lane(Queue, Option<Reason>),
    /// The call that has this step's key.
    Key(StepId),
    Time(Timestamp, Option<Reason>),
    Person(Hold),
}

impl From<Need> for WaitOn {
    fn from(need: Need) -> Self {
        match need {
            Need::Send(work) => Self::Lane(work.queue(), None),
            Need::Time(until, reason) => Self::Time(until, reason),
            Need::Person(hold) => Self::Person(hold),
            Need::Outcome | Need::Recall { .. } | Need::Reply(_) => Self::Lane(Queue::immediate(), None),
        }
    }
}

/// Where a job is left by a write, unless it has finished.
#[derive(Clone, Debug)]
pub enum Place {
    Running,
    Parked(Vec<WaitOn>),
}

impl Place {
    /// The queue that the job joins. Its row has only one, so a lane that is merely busy goes before one
    /// that is stalled, and its other steps get their turn when it is started.
    pub fn queue(&self) -> Option<(&Queue, Option<Reason>)> {
        let lanes =
            self.waits().filter_map(|on| if let WaitOn::Lane(queue, why) = on { Some((queue, *why)) } else { None });
        lanes.min_by_key(|(_, stall)| stall.is_some())
    }

    /// The first time that a step waits for.
    pub fn wake(&self) -> Option<(Timestamp, Option<Reason>)> {
        let times = self.waits().filter_map(|on| if let WaitOn::Time(at, why) = on { Some((*at, *why)) } else { None });
        times.min_by_key(|(at, _)| *at)
    }

    fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.waits().filter_map(|on| if let WaitOn::Person(hold) = on { Some(hold) } else { None })
    }

    /// The step whose key the job stays behind. A call that is held may itself be what has that key.
    fn behind(&self) -> Option<&StepId> {
        let step = self.waits().find_map(|on| if let WaitOn::Key(step) = on { Some(step) } else { None });
        step.filter(|_| self.queue().is_none() && self.holds().next().is_none())
    }

    fn waits(&self) -> std::slice::Iter<'_, WaitOn> {
        if let Self::Parked(waits) = self { waits.iter() } else { [].iter() }
    }
}

impl Job {
    pub fn write(&self, place: &Place, now: Timestamp) -> Write {
        Write {
            entries: self.unsaved.iter().map(json::encode).collect(),
            definition: self.redefined.then(|| Frozen::new(&self.definition)),
            keys: self.facts.calls.key_changes.clone(),
            behind: place.behind().and_then(|step| self.facts.calls.get(step)).and_then(Call::effect_key),
            alerts: self.unsaved.iter().filter_map(|entry| alert(&self.row, &entry.record)).collect(),
            ..Write::of_summary(&self.row, self.summary(place, now))
        }
    }

    /// Notes that [`write`](Self::write) was committed, and returns the entries that it held.
    pub fn saved(&mut self, summary: Summary) -> Vec<Entry> {
        self.row.version += 1;
        self.row.summary = summary;
        self.saved += self.unsaved.len();
        self.facts.calls.key_changes.clear();
        self.redefined = false;
        std::mem::take(&mut self.unsaved)
    }

    fn summary(&self, place: &Place, now: Timestamp) -> Summary {
        let facts = &self.facts;
        let mut summary = Summary {
            progress: self.progress(),
            unsettled: facts.calls.open().any(|(_, call)| call.is_unsettled()),
            detail: Detail {
                output: self.output.clone(),
                model: facts.model.clone(),
                fallback_from: facts.fallback_from.clone(),
                usage: facts.usage,
                failures: facts.failures.clone(),
                crashes: facts.crashes,
                ..Detail::default()
            },
            ..Summary::default()
        };
        if let Some(end) = &facts.end {
            summary.detail.message = end.message.clone();
            return Summary { state: end.state, reason: end.reason, finished_at: Some(end.at), ..summary };
        }
        if let Place::Running = place {
            return Summary { state: State::Running, ..summary };
        }
        // A call in doubt goes on past the deadline, and must not be woken by it again and again.
        let deadline = self.deadline().filter(|deadline| *deadline > now || !summary.unsettled);
        let wake_at = place.wake().map(|(at, _)| at).into_iter().chain(deadline).min();
        match (place.queue(), place.wake()) {
            (Some((queue, reason)), _) => Summary { queue: Some(queue.clone()), reason, wake_at, ..summary },
            _ if place.behind().is_some() => Summary { queue: Some(Queue::immediate()), wake_at, ..summary },
            (_, Some((_, reason))) => Summary { reason, wake_at, ..summary },
            _ => {
                let (first, others) = (place.holds().next(), place.holds().skip(1).count());
                summary.detail.message = first.map(|first| match others {
                    0 => first.message.clone(),
                    _ => format!("{}. `rienda show {}` has {others} more to decide", first.message, self.row.id),
                });
                Summary { state: State::Held, reason: first.map(|hold| hold.reason), ..summary }
            }
        }
    }
}

/// The alert that a record calls for.
pub fn alert(row: &Row, record: &Record) -> Option<Alert> {
    let (id, task) = (&row.id, &row.task);
    let (kind, what) = match record {
        Record::Held(hold) => {
            let kind = if hold.reason == Reason::Approval { AlertKind::Approval } else { AlertKind::InDoubt };
            (kind, format!("is held: {}", hold.message))
        }
        Record::Skipped { step, in_doubt: true, why } => {
            (AlertKind::InDoubt, format!("went on without step {step}: {why}"))
        }
        Record::Finished { state: State::Dead, reason: Some(reason), message } => {
            let kind = if *reason == Reason::UndoFailed { AlertKind::UndoFailed } else { AlertKind::DeadLetter };
            let message = message.as_deref().unwrap_or_default().trim_end_matches('.');
            (kind, format!("is dead ({reason}): {message}. To try again: `rienda dead retry {id}`"))
        }
        _ => return None,
    };
    let text = format!("Job {id} of {task} {what}");
    Some(Alert { kind, text, provider: None, model: None, job: Some(id.to_string()), task: Some(task.clone()) })
}
