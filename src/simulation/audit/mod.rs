//! The promises, checked against what the outside saw.

mod batches;
mod children;
mod hooks;
mod orders;
mod signals;
mod spending;
mod steps;
mod timers;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rienda_actors::alert::Alert;
use rienda_actors::job::{Entry, JobId, Record, State, Summary, is_courier};
use rienda_actors::store::{Row, Stored};

use super::operator::journal;
use super::outside::{self, Seen};
use super::streams::VOID;
use super::workload::{Job, LONG_KEEP, Workload};

pub struct Evidence<'a> {
    pub workload: &'a Workload,
    pub outside: &'a outside::State,
    /// In the order of their numbers, with children and those that were swept.
    pub jobs: &'a [Stored],
    pub alerts: &'a [Alert],
}

impl Evidence<'_> {
    /// Every job's entries, in the order of their commits.
    fn entries(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let seen = self.outside.seen.iter();
        seen.filter_map(|seen| if let Seen::Wrote { job, entry } = seen { Some((*job, &**entry)) } else { None })
    }
}

/// A broken promise: the job that it concerns, and how.
type Breach = (usize, String);

fn require(holds: bool, job: usize, otherwise: impl FnOnce() -> String) -> Result<(), Breach> {
    if holds { Ok(()) } else { Err((job, otherwise())) }
}

pub fn audit(evidence: &Evidence, accepted: &[JobId], has_recovered: bool) -> Result<(), String> {
    let Evidence { workload, outside, jobs, .. } = *evidence;
    let (seen, number_of) = (&outside.seen, |job| outside.number_of_stored(job));
    if let Some([first, _]) = jobs.array_windows().find(|[one, next]| number_of(one) == number_of(next)) {
        return Err(format!("job {}: its key was forgotten, so it ran again{}", number_of(first), story(first, jobs)));
    }
    if !has_recovered {
        let stuck = jobs.iter().filter(|job| !job.row.summary.state.is_finished());
        let stories: String = stuck.map(|job| format!("\njob {}{}", number_of(job), story(job, jobs))).collect();
        return Err(format!("jobs made no progress after the faults stopped{stories}"));
    }
    if !jobs.iter().map(|job| &job.row.id).eq(accepted.iter().chain(&outside.children))
        || accepted.len() != workload.jobs.len()
    {
        let (submitted, accepted, made) = (workload.jobs.len(), accepted.len(), outside.children.len());
        return Err(format!(
            "{submitted} jobs were submitted, {accepted} accepted, {made} made and {} stored",
            jobs.len()
        ));
    }
    sweeps(workload, outside)
        .and_then(|()| stops(seen, jobs))
        .and_then(|()| streams(jobs))
        .and_then(|()| calls(seen, jobs))
        .and_then(|()| orders::audit(evidence))
        .and_then(|()| children::audit(evidence))
        .and_then(|()| steps::audit(evidence))
        .and_then(|()| signals::audit(evidence))
        .and_then(|()| timers::audit(evidence))
        .and_then(|()| hooks::audit(evidence))
        .and_then(|()| batches::audit(evidence))
        .and_then(|()| spending::audit(evidence))
        .and_then(|()| limits(workload, seen))
        .and_then(|()| threads(workload, seen))
        .and_then(|()| attempts(workload, seen, jobs))
        .map_err(|(job, why)| format!("job {job}: {why}{}", story(&jobs[job], jobs)))
}

/// With those of its children.
fn story(job: &Stored, jobs: &[Stored]) -> String {
    let children = jobs.iter().filter(|child| child.row.ancestors.last() == Some(&job.row.id));
    [job].into_iter().chain(children).map(own_story).collect()
}

fn own_story(job: &Stored) -> String {
    let journal = journal(job).into_iter().map(|entry| format!("\n  {:.3} {:?}", entry.at, entry.record));
    let Row { id, task, thread, summary: Summary { state, queue, wake_at, .. }, .. } = &job.row;
    format!("\n{id} of {task} in {thread:?} is {state}, in {queue:?} until {wake_at:?}{}", journal.collect::<String>())
}

fn sweeps(workload: &Workload, outside: &outside::State) -> Result<(), Breach> {
    outside.swept.iter().try_for_each(|job| {
        let is_due = matches!(job.row.summary.state, State::Done | State::Cancelled) && workload.keep < LONG_KEEP;
        require(is_due, outside.number_of_stored(job), || "it was swept before its time".into())
    })
}

fn stops(seen: &[Seen], jobs: &[Stored]) -> Result<(), Breach> {
    jobs.iter().enumerate().try_for_each(|(number, stored)| {
        let was_left = seen.iter().any(|event| matches!(event, Seen::LeftRunning { job } if *job == stored.row.id));
        require(!was_left, number, || "a graceful stop left it running".into())
    })
}

/// No call id has two effects, and no cancel that was accepted is lost.
fn calls(seen: &[Seen], jobs: &[Stored]) -> Result<(), Breach> {
    let mut ids = BTreeSet::new();
    seen.iter().try_for_each(|event| match event {
        Seen::Effect { job, tool, call_id, .. } => {
            require(ids.insert(call_id), *job, || format!("{tool} had its effect twice under {call_id}"))
        }
        Seen::Cancelled { job } => {
            require(jobs[*job].row.summary.state != State::Done, *job, || "it was cancelled, and is done".into())
        }
        _ => Ok(()),
    })
}

/// Nothing of a stream that broke is taken for an answer, so no call comes from one.
fn streams(jobs: &[Stored]) -> Result<(), Breach> {
    jobs.iter().enumerate().try_for_each(|(number, job)| {
        let is_void = |record: Record| match record {
            Record::Answered { answer, .. } => answer.text != "said",
            Record::Planned { args, .. } => args.get(VOID).is_some(),
            _ => false,
        };
        require(!journal(job).into_iter().any(|it| is_void(it.record)), number, || "it used half an answer".into())
    })
}

fn limits(workload: &Workload, seen: &[Seen]) -> Result<(), Breach> {
    const WINDOW: Duration = Duration::from_secs(10);
    // A permit is good for a second, the window may hold a request at each end, and each host has a first.
    let most = |rpm: u32| (f64::from(rpm) / 60.0 * (WINDOW.as_secs_f64() + 1.2)) as usize + 1 + workload.hosts;
    for calm in seen.split(|event| matches!(event, Seen::Upset)) {
        let mut times = Vec::new();
        for event in calm {
            if let Seen::Asked { job, provider, at, in_flight, rpm, concurrency } = event
                && provider == "p"
            {
                times.retain(|earlier| *earlier + WINDOW > *at);
                times.push(*at);
                require(times.len() <= most(*rpm), *job, || format!("{} requests in ten seconds", times.len()))?;
                require(in_flight <= concurrency, *job, || format!("{in_flight} requests in flight"))?;
            }
        }
    }
    Ok(())
}

/// From its first request until it finishes, a job has its thread, and the oldest gets it first. A delayed
/// job has no place among them until its time.
fn threads(workload: &Workload, seen: &[Seen]) -> Result<(), Breach> {
    let (mut holders, mut ever_finished) = (BTreeMap::new(), BTreeSet::new());
    for event in seen {
        match event {
            Seen::Finished { job } => {
                holders.retain(|_, holder| holder != job);
                ever_finished.insert(*job);
            }
            Seen::Asked { job, .. } | Seen::Called { job, .. } => {
                let Some(thread) = workload.jobs.get(*job).and_then(|job| job.thread.as_ref()) else { continue };
                let holder = *holders.entry(thread).or_insert(*job);
                require(holder == *job, *job, || format!("it ran while job {holder} had its thread"))?;
                let is_in_line = |it: &Job| it.thread.as_ref() == Some(thread) && it.delay.is_none();
                let mut earlier = (0..*job).filter(|earlier| is_in_line(&workload.jobs[*earlier]));
                require(earlier.all(|earlier| ever_finished.contains(&earlier)), *job, || {
                    "it passed an older job of its thread".into()
                })?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Every request had an intent, and no step spent more attempts than it has before a person stepped in.
fn attempts(workload: &Workload, seen: &[Seen], jobs: &[Stored]) -> Result<(), Breach> {
    for (number, job) in jobs.iter().enumerate() {
        let (mut intents, mut spent, mut lanes) = (0, BTreeMap::<_, u32>::new(), BTreeMap::new());
        for entry in journal(job) {
            match entry.record {
                Record::Asked { step, model, .. } => {
                    intents += 1;
                    lanes.insert(step, model);
                }
                Record::Sent { .. } => intents += 1,
                // After a rewind the steps run anew, and so may their undos.
                Record::Retried { .. }
                | Record::Rewound { .. }
                | Record::Released
                | Record::Resolved { by_check: false, .. } => spent.clear(),
                // A courier has a day, and not a number of attempts.
                Record::Failed { step, free: false, .. } if !is_courier(&job.row.task) => {
                    let lane = lanes.get(&step).cloned();
                    let spent = spent.entry((step.clone(), lane)).and_modify(|spent| *spent += 1).or_insert(1);
                    require(*spent <= workload.attempts, number, || format!("{step} spent {spent} attempts"))?;
                }
                _ => {}
            }
        }
        let sent = seen
            .iter()
            .filter(|it| matches!(it, Seen::Asked { job, .. } | Seen::Called { job, .. } | Seen::Batched { job, .. } if *job == number))
            .count();
        require(sent <= intents, number, || format!("it sent {sent} requests on {intents} intents"))?;
    }
    Ok(())
}
