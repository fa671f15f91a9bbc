//! Nothing comes before its time: the end of a wait, a delayed job, or a call that needs approval.

use std::collections::{BTreeMap, BTreeSet};

use rienda_actors::job::{Entry, Hold, Record, Role};

use super::{Breach, Evidence, require};

pub fn audit(evidence: &Evidence) -> Result<(), Breach> {
    let (mut ends, mut unapproved, mut due) = (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
    for (job, Entry { at, record, .. }) in evidence.entries() {
        // Its time has then come for good, even if the clock is later set back.
        if evidence.jobs[job].row.run_at.is_some_and(|it| it <= *at) {
            due.insert(job);
        }
        if let Record::Planned { step, .. } | Record::Asked { step, .. } = record
            && step.role() == Role::Work
        {
            let is_delayed = evidence.workload.jobs.get(job).is_some_and(|job| job.delay.is_some());
            require(!is_delayed || due.contains(&job), job, || "it began before its time".into())?;
        }
        let is_up = |step| ends.get(&(job, step)).map(|end| end <= at);
        match record {
            Record::Awaited { step, until, signal: None } | Record::Held(Hold { step, until: Some(until), .. }) => {
                ends.insert((job, step), *until);
            }
            Record::Planned { step, tool, .. } if tool == "grant" => drop(unapproved.insert((job, step))),
            Record::Elapsed { step } => require(is_up(step) != Some(false), job, || format!("{step} woke early"))?,
            Record::Approved { step } => {
                require(is_up(step) != Some(true), job, || format!("{step} was approved too late"))?;
                unapproved.remove(&(job, step));
            }
            Record::Rejected { step, why } if why.contains("in time") => {
                require(is_up(step) == Some(true), job, || format!("{step} was not given its time to be approved"))?;
            }
            Record::Sent { step, .. } => {
                require(!unapproved.contains(&(job, step)), job, || format!("{step} was sent with no approval"))?;
            }
            _ => {}
        }
    }
    Ok(())
}
