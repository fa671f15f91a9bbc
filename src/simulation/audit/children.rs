//! Each child is made once, and its parent hears how it really ended.

use std::collections::{BTreeMap, BTreeSet};

use rienda_actors::job::{Kinship, Record, State, StepId};

use super::{Breach, Evidence, require};

#[derive(Default)]
struct Family<'a> {
    made: BTreeSet<usize>,
    /// The child of each job's step, until an undo takes that step back.
    of_step: BTreeMap<(usize, &'a StepId), usize>,
    /// Those of them that the job has yet to hear of.
    awaited: BTreeSet<(usize, &'a StepId)>,
    /// The child that has each key.
    of_key: BTreeMap<&'a str, usize>,
    keys: BTreeMap<(usize, &'a StepId), &'a str>,
    /// How each job ended, unless it has been retried since.
    ends: BTreeMap<usize, State>,
    /// Those that have died since they were last called.
    have_died: BTreeSet<usize>,
    have_just_crashed: BTreeSet<usize>,
}

pub fn audit(evidence: &Evidence) -> Result<(), Breach> {
    let mut family = Family::default();
    evidence.entries().try_for_each(|(job, entry)| family.read(job, &entry.record, evidence))?;
    let mut children = evidence.outside.submitted..evidence.jobs.len();
    children.try_for_each(|child| require(family.made.contains(&child), child, || "no record made it".into()))
}

impl<'a> Family<'a> {
    fn read(&mut self, job: usize, record: &'a Record, evidence: &Evidence) -> Result<(), Breach> {
        let is_given_up = self.have_just_crashed.remove(&job);
        let stored =
            |id: &str| evidence.outside.number_of_child(id).ok_or((job, format!("its child {id} was not stored")));
        match record {
            Record::Planned { step, key: Some(key), tool, .. } if tool == "share" => {
                self.keys.insert((job, step), key);
            }
            Record::Owed { courier, .. } => drop(self.made.insert(stored(courier.as_str())?)),
            Record::Spawned { step, child, how, .. } => {
                let child = stored(child.as_str())?;
                let parent = evidence.jobs[child].row.ancestors.last();
                require(parent == Some(&evidence.jobs[job].row.id), child, || format!("its parent is not job {job}"))?;
                self.spawn(job, step, child, *how)?;
            }
            Record::Returned { step, result, .. } if self.awaited.remove(&(job, step)) => {
                let child = self.of_step[&(job, step)];
                let is_true = self.ends.get(&child) == Some(&State::Done)
                    && *result == evidence.jobs[child].row.summary.detail.output;
                require(is_true, job, || format!("{step} has a result that job {child} did not give"))?;
            }
            Record::Failed { step, .. } if self.awaited.remove(&(job, step)) => {
                let child = self.of_step[&(job, step)];
                let is_true = self.have_died.contains(&child) || self.ends.get(&child) == Some(&State::Cancelled);
                require(is_true, job, || format!("{step} failed, and its child, job {child}, did not"))?;
                self.of_key.retain(|_, holder| *holder != child);
            }
            Record::Planned { step, .. } if let Some(undone) = step.strip_suffix(".undo") => {
                let child = self.of_step.iter().find(|((of, it), _)| *of == job && ***it == *undone).map(|it| *it.1);
                self.of_key.retain(|_, holder| Some(*holder) != child);
            }
            Record::Rewound { undone } => {
                self.of_step.retain(|(of, step), _| *of != job || !undone.iter().any(|it| step.is_within(it)));
            }
            Record::Crashed { .. } => drop(self.have_just_crashed.insert(job)),
            Record::Retried { .. } => drop(self.ends.remove(&job)),
            Record::Finished { state, .. } => {
                let is_discard = self.ends.insert(job, *state).is_some();
                self.have_died.extend((*state == State::Dead).then_some(job));
                let left = self.awaited.iter().find(|(of, _)| *of == job).filter(|_| !is_given_up && !is_discard);
                require(left.is_none(), job, || format!("it ended before it heard of {}", left.unwrap().1))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn spawn(&mut self, job: usize, step: &'a StepId, child: usize, how: Kinship) -> Result<(), Breach> {
        let earlier = self.of_step.insert((job, step), child);
        if how == Kinship::Resumed {
            require(earlier == Some(child), job, || format!("{step} resumed job {child}, which is not its child"))?;
        } else {
            // A child that was cancelled cannot be resumed.
            let is_first = earlier.is_none_or(|earlier| self.ends.get(&earlier) == Some(&State::Cancelled));
            require(self.made.insert(child) && is_first, job, || format!("{step} made a second child, job {child}"))?;
        }
        self.have_died.remove(&child);
        self.awaited.extend((how != Kinship::Detached).then_some((job, step)));
        let holder = self.keys.get(&(job, step)).and_then(|key| self.of_key.insert(key, child));
        require(holder.is_none(), job, || format!("{step} made a child under the key of job {}", holder.unwrap()))
    }
}
