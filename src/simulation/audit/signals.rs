//! Each signal is taken once, by a wait for its name, and no wait runs out while one lies ready.

use std::collections::BTreeMap;
use std::ops::Range;

use rienda_actors::job::{Record, StepId};
use rienda_actors::time::Timestamp;

use super::{Breach, Evidence, require};
use crate::simulation::outside::Seen;
use crate::simulation::workload::LONG_KEEP;

struct Wait<'a> {
    job: usize,
    step: &'a StepId,
    name: &'a str,
    until: Timestamp,
    /// Places among all that was seen.
    open: Range<usize>,
    ran_out: bool,
    took: Option<usize>,
}

pub fn audit(&Evidence { workload, outside, .. }: &Evidence) -> Result<(), Breach> {
    let (waits, mut takers) = (waits(&outside.seen), BTreeMap::new());
    for (wait, signal) in waits.iter().filter_map(|wait| Some((wait, wait.took?))) {
        require(takers.insert(signal, wait).is_none(), wait.job, || format!("signal {signal} was taken twice"))?;
    }
    for (now, event) in outside.seen.iter().enumerate() {
        let &Seen::Signalled { number, name, at } = event else { continue };
        let Some(taker) = takers.get(&number) else {
            // The last job takes all that are left, unless they were past keeping.
            require(workload.keep < LONG_KEEP, outside.submitted - 1, || format!("signal {number} was lost"))?;
            continue;
        };
        require(taker.name == name, taker.job, || format!("{} took signal {number}, which is {name}", taker.step))?;
        let rivals = || waits.iter().filter(|wait| wait.name == name);
        // Another wait may have had the signal for a while, and then been given up.
        let is_alone = |wait: &Wait| {
            rivals().filter(|other| other.open.start < wait.open.end && wait.open.start < other.open.end).count() == 1
        };
        let was_ready = |wait: &Wait| now < wait.open.start && wait.open.end < taker.open.start && at <= wait.until;
        if let Some(wait) = rivals().find(|wait| wait.ran_out && was_ready(wait) && is_alone(wait)) {
            return Err((wait.job, format!("{} ran out while signal {number} lay ready", wait.step)));
        }
    }
    Ok(())
}

fn waits(seen: &[Seen]) -> Vec<Wait<'_>> {
    let mut waits = Vec::<Wait>::new();
    for (now, event) in seen.iter().enumerate() {
        let &Seen::Wrote { job, ref entry } = event else { continue };
        let mut open = waits.iter_mut().filter(|wait| wait.job == job && wait.open.end == usize::MAX);
        match &entry.record {
            // It begins again if the clock was set back.
            Record::Awaited { step, until, signal: Some(name) } => match open.find(|wait| wait.step == step) {
                Some(wait) => wait.until = *until,
                None => waits.push(Wait {
                    job,
                    step,
                    name,
                    until: *until,
                    open: now..usize::MAX,
                    ran_out: false,
                    took: None,
                }),
            },
            Record::Returned { step, result, .. } if let Some(wait) = open.find(|wait| wait.step == step) => {
                (wait.open.end, wait.took) = (now, Some(result.parse().unwrap()));
            }
            Record::Elapsed { step } if let Some(wait) = open.find(|wait| wait.step == step) => {
                (wait.open.end, wait.ran_out) = (now, true);
            }
            Record::Aborted(_) => open.for_each(|wait| wait.open.end = now),
            _ => {}
        }
    }
    waits
}
