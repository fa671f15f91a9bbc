//! Turns what a job has recorded into the one write that makes it durable.

use super::Job;
use super::courier::is_courier;
use super::facts::Call;
use super::need::{Awaiting, Need};
use super::record::{Entry, Hold, Record};
use crate::alert::{Alert, AlertKind};
use crate::fault::Reason;
use crate::format::Feature;
use crate::json;
use crate::step::StepId;
use crate::store::{Frozen, Links, Row, WaitState, Write};
use crate::summary::{Detail, Queue, State, Summary};
use crate::time::Timestamp;

/// What a step waits for while its job has no actor.
#[derive(Clone, Debug)]
pub enum WaitOn {
    Lane(Queue, Option<Reason>),
    /// Another call, which holds this step's key.
    Key(StepId),
    Time(Timestamp, Option<Reason>),
    Post(Box<Awaiting>),
    Person(Hold),
}

impl From<Need> for WaitOn {
    fn from(need: Need) -> Self {
        match need {
            Need::Send(work) => Self::Lane(work.queue(), None),
            Need::Time(until, reason) => Self::Time(until, reason),
            Need::Person(hold) => Self::Person(hold),
            Need::Post(awaiting) if awaiting.nudge.is_none() => Self::Post(awaiting),
            Need::Outcome | Need::Recall { .. } | Need::Reply(_) | Need::Spawn(_) | Need::Post(_) | Need::Backlog => {
                Self::Lane(Queue::immediate(), None)
            }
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

    /// The first time at which some wait is over.
    pub fn wake(&self) -> Option<Timestamp> {
        let ends = self.posts().filter_map(|post| post.until).chain(self.holds().filter_map(|hold| hold.until));
        ends.chain(self.sleep().map(|(at, _)| at)).min()
    }

    pub fn posts(&self) -> impl Iterator<Item = &Awaiting> {
        self.waits().filter_map(|on| if let WaitOn::Post(post) = on { Some(&**post) } else { None })
    }

    /// The first time that a step waits for.
    fn sleep(&self) -> Option<(Timestamp, Option<Reason>)> {
        let times = self.waits().filter_map(|on| if let WaitOn::Time(at, why) = on { Some((*at, *why)) } else { None });
        times.min_by_key(|(at, _)| *at)
    }

    fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.waits().filter_map(|on| if let WaitOn::Person(hold) = on { Some(hold) } else { None })
    }

    /// The step whose key the job waits for. Not if the job has a hold, since its own held call may have that key.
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
        let write = Write::of_summary(&self.row, self.summary(place, now));
        let (mut children, mut waits) = (self.unborn.clone(), self.facts.calls.wait_changes.clone());
        children.iter_mut().for_each(|child| child.queue = self.row.share_of(&child.queue));
        for change in &mut waits {
            if let WaitState::Open(topic) = &mut change.to {
                *topic = topic.of(self.row.client.as_deref());
            }
        }
        Write {
            links: Links { children, waits, listens: place.posts().next().is_some(), ..write.links },
            entries: self.unsaved.iter().map(json::encode).collect(),
            definition: self.redefined.then(|| Frozen::new(&self.definition)),
            keys: self.facts.calls.key_changes.clone(),
            behind: place.behind().and_then(|step| self.facts.calls.get(step)).and_then(Call::effect_key),
            alerts: self.unsaved.iter().filter_map(|entry| alert(&self.row, &entry.record)).collect(),
            ..write
        }
    }

    /// Notes that [`write`](Self::write) was committed, and returns the entries that it held.
    pub fn saved(&mut self, summary: Summary) -> Vec<Entry> {
        self.row.version += 1;
        self.row.summary = summary;
        self.saved += self.unsaved.len();
        self.facts.calls.saved();
        (self.unborn, self.redefined) = (Vec::new(), false);
        self.facts.bills = Vec::new();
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
                children: facts.children_cost(),
                failures: facts.failures.clone(),
                crashes: facts.crashes,
                hooks: facts.hooks.open.clone(),
                needs_person: facts.needs_person() && self.row.format.allows(Feature::Chats),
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
        // A call in doubt outlives the deadline, so a deadline that has passed must not keep waking the job.
        let deadline = self.deadline().filter(|deadline| *deadline > now || !summary.unsettled);
        let wake_at = place.wake().into_iter().chain(deadline).min();
        let (first, others) = (place.holds().next(), place.holds().skip(1).count());
        let to_decide = first.map(|first| match others {
            0 => first.message.clone(),
            _ => format!("{}. `rienda show {}` has {others} more to decide", first.message, self.row.id),
        });
        let (reason, message) = match (place.queue(), place.posts().next(), place.sleep()) {
            (Some((queue, reason)), ..) => {
                return Summary { queue: Some(self.row.share_of(queue)), reason, wake_at, ..summary };
            }
            _ if place.behind().is_some() => return Summary { queue: Some(Queue::immediate()), wake_at, ..summary },
            (_, Some(post), _) => (Some(post.reason), Some(post.message.clone())),
            (_, _, Some((_, reason))) => (reason, None),
            _ => {
                summary.detail.message = to_decide;
                let may_end =
                    self.row.format.allows(Feature::Chats) && place.holds().any(|it| it.reason == Reason::Approval);
                return Summary {
                    state: State::Held,
                    reason: first.map(|hold| hold.reason),
                    wake_at: wake_at.filter(|_| may_end),
                    ..summary
                };
            }
        };
        summary.detail.message =
            message.into_iter().chain(to_decide).reduce(|wait, hold| format!("{wait}, and {hold}"));
        Summary { reason, wake_at, ..summary }
    }
}

/// The alert that a record calls for.
pub fn alert(row: &Row, record: &Record) -> Option<Alert> {
    let (id, task) = (&row.id, &row.task);
    let (kind, step, what) = match record {
        Record::Held(hold) => {
            let kind = if hold.reason == Reason::Approval { AlertKind::Approval } else { AlertKind::InDoubt };
            (kind, &*hold.step, format!("is held: {}", hold.message))
        }
        Record::Skipped { step, in_doubt: true, why } => {
            (AlertKind::InDoubt, &**step, format!("went on without step {step}: {why}"))
        }
        Record::Undelivered { step, why } => {
            let why = why.trim_end_matches('.');
            (AlertKind::HookFailed, &**step, format!("did not deliver its hook {step}: {why}. See `rienda show {id}`"))
        }
        Record::Finished { state: State::Dead, reason: Some(reason), message } => {
            let (kind, step) = match reason {
                _ if is_courier(task) => (AlertKind::HookFailed, "delivery"),
                Reason::UndoFailed => (AlertKind::UndoFailed, ""),
                _ => (AlertKind::DeadLetter, ""),
            };
            let message = message.as_deref().unwrap_or_default().trim_end_matches('.');
            (kind, step, format!("is dead ({reason}): {message}. To try again: `rienda dead retry {id}`"))
        }
        _ => return None,
    };
    let step = (!step.is_empty() && row.format.allows(Feature::Chats)).then(|| step.to_owned());
    let (job, text) = (Some(id.to_string()), format!("Job {id} of {task} {what}"));
    Some(Alert { job, task: Some(task.clone()), step, ..Alert::new(kind, text) })
}
