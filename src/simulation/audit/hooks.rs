//! Every hook that is owed is delivered once and in its thread's order, or else a person is told.

use std::collections::BTreeMap;

use rienda_actors::alert::AlertKind;
use rienda_actors::definition::Occasion;
use rienda_actors::job::{Entry, Record, Role, State, StepId};

use super::{Breach, Evidence, require};
use crate::simulation::outside::Seen;

struct Hook<'a> {
    job: usize,
    step: &'a StepId,
    couriers: Vec<usize>,
    call_ids: Vec<&'a str>,
}

pub fn audit(evidence: &Evidence) -> Result<(), Breach> {
    let (hooks, mut latest) = (planned(evidence), BTreeMap::new());
    (0..evidence.jobs.len()).try_for_each(|job| owed(evidence, job, &hooks))?;
    for hook @ Hook { job, step, call_ids, .. } in &hooks {
        let is_delivery = |seen: &Seen| matches!(seen, Seen::Effect { call_id, .. } if call_ids.contains(&&**call_id));
        let seen = evidence.outside.seen.iter().enumerate();
        let deliveries: Vec<_> = seen.filter(|(_, seen)| is_delivery(seen)).map(|(at, _)| at).collect();
        require(deliveries.len() <= 1, *job, || format!("{step} was delivered twice"))?;
        if is_left_to_a_person(evidence, hook) {
            continue;
        }
        let at = *deliveries.first().ok_or((*job, format!("{step} was not delivered, and nobody was told")))?;
        let row = &evidence.jobs[*job].row;
        if let Some((before, earlier)) = latest.insert(row.thread.as_deref().unwrap_or(row.id.as_str()), (at, hook)) {
            // A retry plans a job's next hooks at once, and then waits for its turn in the thread.
            let was_retried =
                |(of, entry): (usize, &Entry)| of == earlier.job && matches!(entry.record, Record::Retried { .. });
            let is_in_order = before < at || (earlier.job != *job && evidence.entries().any(was_retried));
            require(is_in_order, *job, || format!("{step} overtook {} of job {}", earlier.step, earlier.job))?;
        }
    }
    Ok(())
}

/// In the order in which they came to be owed.
fn planned<'a>(evidence: &'a Evidence) -> Vec<Hook<'a>> {
    let mut hooks = Vec::<Hook>::new();
    for (job, entry) in evidence.entries() {
        let (Record::Planned { step, .. } | Record::Owed { step, .. }) = &entry.record else { continue };
        let is_delivery = *step == StepId::delivery();
        let is_it =
            |hook: &&mut Hook| (hook.job, hook.step) == (job, step) || (is_delivery && hook.couriers.contains(&job));
        match (hooks.iter_mut().find(is_it), &entry.record) {
            (Some(hook), Record::Planned { call_id, .. }) => hook.call_ids.push(call_id),
            (Some(hook), Record::Owed { courier, .. }) => {
                hook.couriers.extend(evidence.outside.number_of_child(courier.as_str()));
            }
            (None, Record::Planned { call_id, .. }) if step.role() == Role::Hook => {
                hooks.push(Hook { job, step, couriers: Vec::new(), call_ids: vec![call_id] });
            }
            _ => {}
        }
    }
    hooks
}

/// Each occasion has all of its hooks.
fn owed(evidence: &Evidence, job: usize, hooks: &[Hook]) -> Result<(), Breach> {
    let task = &evidence.jobs[job].row.task;
    let [on_done, on_dead, on_held] =
        evidence.workload.graph(task).map_or(if task == "order" { [0, 1, 1] } else { [0; 3] }, |graph| graph.hooks);
    let (mut round, mut holds, mut has_just_crashed) = (1, 0, false);
    for (_, entry) in evidence.entries().filter(|(of, _)| *of == job) {
        round += u32::from(matches!(entry.record, Record::Retried { .. }));
        holds += u32::from(matches!(entry.record, Record::Held(_)));
        let (occasion, number, count) = match entry.record {
            Record::Held(_) => (Occasion::Held, holds, on_held),
            Record::Finished { state: State::Done, .. } => (Occasion::Done, 1, on_done),
            // One that is beyond help is not run at all.
            Record::Finished { state: State::Dead, .. } if !has_just_crashed => (Occasion::Dead, round, on_dead),
            _ => (Occasion::Done, 0, 0),
        };
        has_just_crashed = matches!(entry.record, Record::Crashed { .. });
        for step in (0..count).map(|index| StepId::hook(occasion, number, index)) {
            let is_planned = hooks.iter().any(|hook| (hook.job, hook.step) == (job, &step));
            require(is_planned, job, || format!("{step} was never called"))?;
        }
    }
    Ok(())
}

/// It was alerted, or a person has given up its courier.
fn is_left_to_a_person(evidence: &Evidence, hook: &Hook) -> bool {
    let is_alerted = |job: usize, step: &str| {
        let about = (AlertKind::HookFailed, Some(evidence.jobs[job].row.id.as_str()), Some(step));
        evidence.alerts.iter().any(|alert| (alert.kind, alert.job.as_deref(), alert.step.as_deref()) == about)
    };
    let is_cancelled =
        |job: usize| evidence.entries().any(|(of, entry)| of == job && entry.record == Record::CancelAsked);
    is_alerted(hook.job, hook.step) || hook.couriers.iter().any(|&it| is_alerted(it, "delivery") || is_cancelled(it))
}
