//! An answer that a vendor's batch has for a job reaches that job, and is not asked for again meanwhile.

use std::collections::BTreeSet;

use rienda_actors::job::{Record, State};
use rienda_actors::json;

use super::{Breach, Evidence, require};
use crate::simulation::outside::Seen;

pub fn audit(&Evidence { outside, .. }: &Evidence) -> Result<(), Breach> {
    // Each job's turns, by the hash that ends a line's id.
    let mut owed = BTreeSet::<(usize, &str)>::new();
    // The marks of the batches that each job has joined since it last ended. It may end before one is made.
    let mut joined = BTreeSet::<(usize, &str)>::new();
    for event in &outside.seen {
        match event {
            Seen::Batched { job, line, is_answered } => {
                let turn = (*job, line.rsplit('-').next().unwrap());
                require(!owed.contains(&turn), *job, || format!("{line} asks for an answer that was paid for"))?;
                let is_awaited = joined.contains(&(*job, line.split('-').next().unwrap()));
                owed.extend((*is_answered && is_awaited).then_some(turn));
            }
            Seen::Wrote { job, entry } => match &entry.record {
                Record::Answered { step, .. } => {
                    owed.retain(|(own, turn)| own != job || !json::hash(&**step).starts_with(turn));
                }
                Record::Batched { batch: Some(mark), .. } => drop(joined.insert((*job, mark))),
                Record::Finished { state, .. } => {
                    joined.retain(|(own, _)| own != job);
                    let unread = owed.extract_if(.., |(own, _)| own == job).count();
                    require(unread == 0 || *state != State::Done, *job, || "an answer never reached it".into())?;
                }
                _ => {}
            },
            _ => {}
        }
    }
    Ok(())
}
