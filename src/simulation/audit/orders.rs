//! The effects of the tasks that every workload has.

use std::collections::{BTreeMap, BTreeSet};

use rienda_actors::fault::Reason;
use rienda_actors::job::{Record, State, Verdict};

use super::{Breach, Evidence, require};
use crate::simulation::outside::Seen;
use crate::simulation::workload::UNDOABLE;

pub const TASKS: [&str; 3] = ["helper", "order", "script"];

/// No effect happens while it already stands, whatever its call id; undos take back only what stands,
/// latest first; and how a job ended agrees with what stands.
pub fn audit(&Evidence { workload, outside, jobs, .. }: &Evidence) -> Result<(), Breach> {
    let (mut standing, mut tried) = (BTreeSet::new(), BTreeSet::new());
    let (mut seats, mut unkeyed) = (BTreeMap::new(), BTreeSet::new());
    for event in &outside.seen {
        match event {
            Seen::Called { job, tool, .. } => drop(tried.insert((*job, tool.clone()))),
            // It may never have been called: a crash can come between an intent and its send.
            Seen::Wrote { job, entry } if let Record::Resolved { step, verdict: Verdict::Fail, .. } = &entry.record => {
                tried.extend(step.strip_suffix(".undo").map(|step| (*job, format!("un{step}"))))
            }
            Seen::Unkeyed { job } => drop(unkeyed.insert(*job)),
            Seen::Effect { job, tool, args, .. } if TASKS.contains(&&*jobs[*job].row.task) => {
                let (job, seat) = (*job, workload.jobs[*job].seat);
                if let Some(step) = tool.strip_prefix("un") {
                    require(standing.remove(&(job, step.to_owned())), job, || {
                        format!("{step} was undone, and did not stand")
                    })?;
                    for later in UNDOABLE.iter().skip_while(|earlier| **earlier != step) {
                        let was_passed = standing.contains(&(job, (*later).to_owned()))
                            && !tried.contains(&(job, format!("un{later}")));
                        require(!was_passed, job, || format!("{step} was undone before {later}"))?;
                    }
                    seats.retain(|_, holder| step != "book" || *holder != job);
                } else if tool != "page" && tool != "apologise" {
                    let name = args.get("turn").map_or(tool.clone(), |turn| format!("{tool} {turn}"));
                    require(standing.insert((job, name.clone())), job, || {
                        format!("{name} had its effect again while it stood")
                    })?;
                    let is_guarded = tool == "book" && !unkeyed.contains(&job);
                    require(!is_guarded || seats.insert(seat, job).is_none(), job, || {
                        format!("seat {seat} was booked twice")
                    })?;
                }
            }
            _ => {}
        }
    }
    for (job, stored) in jobs.iter().enumerate().filter(|(_, stored)| stored.row.task == "order") {
        let (summary, stands) = (&stored.row.summary, |step: &&str| standing.contains(&(job, (*step).to_owned())));
        if summary.state == State::Done {
            require(["create", "reserve", "charge"].iter().all(stands), job, || {
                "it is done, and lacks an effect".into()
            })?;
        } else if summary.reason != Some(Reason::UndoFailed) && !summary.detail.crashes.is_beyond_help() {
            require(!UNDOABLE.iter().any(stands), job, || "it failed, and a step was not undone".into())?;
        }
    }
    Ok(())
}
