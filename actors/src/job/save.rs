//! Turns what a job has recorded into the one write that makes it durable.

use super::facts::{Call, Phase};
use super::record::{Entry, Record};
use super::summary::{Detail, Queue, State, Summary};
use super::{Job, Next};
use crate::alert::{Alert, AlertKind};
use crate::fault::Reason;
use crate::json;
use crate::store::{EffectKey, Frozen, KeyChange, KeyState, Row, Write};
use crate::time::Timestamp;

/// Where a job is left by a write, unless it has finished.
#[derive(Clone, Debug)]
pub enum Place {
    Running,
    Queued(Queue, Option<Reason>),
    Asleep(Timestamp, Option<Reason>),
    /// Behind the call that has the key of this step.
    Behind(String),
    Held,
}

impl From<&Next> for Place {
    /// Where a job with no actor waits to do this.
    fn from(next: &Next) -> Self {
        match next {
            Next::Perform(work) => Self::Queued(Queue::of(&work.lanes), None),
            Next::Recall { .. } => Self::Queued(Queue::immediate(), None),
            Next::Sleep { until, reason } => Self::Asleep(*until, *reason),
            Next::Rest => Self::Held,
        }
    }
}

impl Job {
    pub fn write(&self, place: &Place, now: Timestamp) -> Write {
        let definition = self.redefined.then(|| Frozen::new(&self.definition));
        let behind =
            if let Place::Behind(step) = place { self.facts.calls.get(step).and_then(effect_key) } else { None };
        Write {
            job: self.row.id.clone(),
            version: self.row.version,
            entries: self.unsaved.iter().map(json::encode).collect(),
            summary: self.summary(place, now),
            definition,
            keys: self.key_changes(),
            behind,
            alerts: self.unsaved.iter().filter_map(|entry| alert(&self.row, &entry.record)).collect(),
        }
    }

    /// Notes that [`write`](Self::write) was committed, and returns the entries that it held.
    pub fn saved(&mut self, summary: Summary) -> Vec<Entry> {
        self.row.version += 1;
        self.row.summary = summary;
        self.saved += self.unsaved.len();
        self.saved_keys = self.keys();
        self.redefined = false;
        std::mem::take(&mut self.unsaved)
    }

    fn summary(&self, place: &Place, now: Timestamp) -> Summary {
        let facts = &self.facts;
        let mut summary = Summary {
            progress: self.progress(),
            unsettled: facts.calls.values().any(Call::is_unsettled),
            detail: Detail {
                message: None,
                output: self.output.clone(),
                model: facts.model.clone(),
                fallback_from: facts.fallback_from.clone(),
                usage: facts.usage,
                failures: facts.failures.clone(),
                crashes: facts.crashes,
                is_set_aside: false,
            },
            ..Summary::default()
        };
        if let Some(end) = &facts.end {
            summary.detail.message = end.message.clone();
            return Summary { state: end.state, reason: end.reason, finished_at: Some(end.at), ..summary };
        }
        // A call in doubt goes on past the deadline, and must not be woken by it again and again.
        let deadline = self.deadline().filter(|deadline| *deadline > now || !summary.unsettled);
        match place {
            Place::Running => Summary { state: State::Running, ..summary },
            Place::Queued(queue, reason) => {
                Summary { queue: Some(queue.clone()), reason: *reason, wake_at: deadline, ..summary }
            }
            Place::Asleep(until, reason) => {
                Summary { reason: *reason, wake_at: Some(deadline.map_or(*until, |it| it.min(*until))), ..summary }
            }
            Place::Behind(_) => Summary { queue: Some(Queue::immediate()), wake_at: deadline, ..summary },
            Place::Held => {
                summary.detail.message = facts.hold.as_ref().map(|hold| hold.message.clone());
                Summary { state: State::Held, reason: facts.hold.as_ref().map(|hold| hold.reason), ..summary }
            }
        }
    }

    /// The keys that this job should have now, by its facts.
    pub(super) fn keys(&self) -> Vec<KeyChange> {
        let held = self.facts.calls.iter().filter_map(|(step, call)| {
            let key = effect_key(call)?;
            let to = match &call.phase {
                Phase::Done { result, borrowed: false } if !self.facts.is_undone(step) => {
                    KeyState::Settled { result: result.to_string() }
                }
                // Between sends that certainly did not run, the key is anyone's.
                _ if call.doubt || matches!(call.phase, Phase::InFlight(_)) => {
                    KeyState::Claimed { args_digest: json::digest(&call.args) }
                }
                _ => return None,
            };
            Some(KeyChange { key, call_id: call.id.clone(), to })
        });
        held.collect()
    }

    fn key_changes(&self) -> Vec<KeyChange> {
        let keys = self.keys();
        let freed = self.saved_keys.iter().filter(|old| keys.iter().all(|new| new.call_id != old.call_id));
        let freed = freed.filter(|old| !self.facts.standing.contains(&old.call_id));
        let freed = freed.map(|old| KeyChange { to: KeyState::Free, ..old.clone() });
        freed.chain(keys.iter().filter(|new| !self.saved_keys.contains(new)).cloned()).collect()
    }
}

fn effect_key(call: &Call) -> Option<EffectKey> {
    Some(EffectKey { tool: call.tool.clone(), key: call.key.clone()? })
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
