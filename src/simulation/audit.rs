//! The promises, checked against what the outside saw.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rienda_actors::fault::Reason;
use rienda_actors::job::{JobId, Record, State};
use rienda_actors::store::Stored;

use super::operator::journal;
use super::outside::{self, Seen};
use super::store::number_of;
use super::streams::VOID;
use super::workload::{LONG_KEEP, UNDOABLE, Workload};

/// A broken promise: the job that it concerns, and how.
type Breach = (usize, String);

fn require(holds: bool, job: usize, otherwise: impl FnOnce() -> String) -> Result<(), Breach> {
    if holds { Ok(()) } else { Err((job, otherwise())) }
}

/// `jobs` are in the order of their numbers, and include those that were swept.
pub fn audit(
    workload: &Workload,
    outside: &outside::State,
    accepted: &[JobId],
    jobs: &[Stored],
    has_recovered: bool,
) -> Result<(), String> {
    if let Some([first, _]) = jobs.array_windows().find(|[one, next]| number_of(one) == number_of(next)) {
        return Err(format!("job {}: its key was forgotten, so it ran again{}", number_of(first), story(first)));
    }
    if !jobs.iter().map(|job| &job.row.id).eq(accepted) || jobs.len() != workload.jobs.len() {
        return Err(format!(
            "{} jobs were submitted, {} accepted and {} stored",
            workload.jobs.len(),
            accepted.len(),
            jobs.len()
        ));
    }
    let seen = &outside.seen;
    let stuck = jobs.iter().position(|job| !job.row.summary.state.is_finished());
    require(has_recovered, stuck.unwrap_or(0), || "it made no progress after the faults stopped".into())
        .and_then(|()| sweeps(workload, &outside.swept))
        .and_then(|()| stops(seen, accepted))
        .and_then(|()| streams(jobs))
        .and_then(|()| effects(workload, seen, jobs))
        .and_then(|()| limits(workload, seen))
        .and_then(|()| threads(workload, seen))
        .and_then(|()| attempts(workload, seen, jobs))
        .map_err(|(job, why)| format!("job {job}: {why}{}", story(&jobs[job])))
}

fn story(job: &Stored) -> String {
    let journal = journal(job).into_iter().map(|entry| format!("\n  {:.3} {:?}", entry.at, entry.record));
    format!("\n{:?}{}", job.row.summary.state, journal.collect::<String>())
}

fn sweeps(workload: &Workload, swept: &[Stored]) -> Result<(), Breach> {
    swept.iter().try_for_each(|job| {
        let is_over = matches!(job.row.summary.state, State::Done | State::Cancelled);
        require(is_over && workload.keep < LONG_KEEP, number_of(job), || "it was swept before its time".into())
    })
}

fn stops(seen: &[Seen], accepted: &[JobId]) -> Result<(), Breach> {
    accepted.iter().enumerate().try_for_each(|(number, id)| {
        let was_left = seen.iter().any(|event| matches!(event, Seen::LeftRunning { job } if job == id));
        require(!was_left, number, || "a graceful stop left it running".into())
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

/// No effect happens while it already stands, whatever its call id; undos take back only what stands,
/// latest first; and how a job ended agrees with what stands.
fn effects(workload: &Workload, seen: &[Seen], jobs: &[Stored]) -> Result<(), Breach> {
    let (mut standing, mut tried, mut ids) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let (mut seats, mut unkeyed) = (BTreeMap::new(), BTreeSet::new());
    for event in seen {
        match event {
            Seen::Called { job, tool, .. } => drop(tried.insert((*job, tool.clone()))),
            // It may never have been called: a crash can come between an intent and its send.
            Seen::GivenUp { job, step } => {
                tried.extend(step.strip_suffix(".undo").map(|step| (*job, format!("un{step}"))))
            }
            Seen::Unkeyed { job } => drop(unkeyed.insert(*job)),
            Seen::Cancelled { job } => {
                require(jobs[*job].row.summary.state != State::Done, *job, || "it was cancelled, and is done".into())?
            }
            Seen::Effect { job, tool, call_id, args } => {
                let (job, seat) = (*job, workload.jobs[*job].seat);
                require(ids.insert(call_id), job, || format!("{tool} had its effect twice under {call_id}"))?;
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

/// From its first request until it finishes, a job has its thread, and the oldest gets it first.
fn threads(workload: &Workload, seen: &[Seen]) -> Result<(), Breach> {
    let (mut holders, mut ever_finished) = (BTreeMap::new(), BTreeSet::new());
    for event in seen {
        match event {
            Seen::Finished { job } => {
                holders.retain(|_, holder| holder != job);
                ever_finished.insert(*job);
            }
            Seen::Asked { job, .. } | Seen::Called { job, .. } => {
                let Some(thread) = &workload.jobs[*job].thread else { continue };
                let holder = *holders.entry(thread).or_insert(*job);
                require(holder == *job, *job, || format!("it ran while job {holder} had its thread"))?;
                let mut earlier = (0..*job).filter(|earlier| workload.jobs[*earlier].thread.as_ref() == Some(thread));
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
        let (mut intents, mut spent, mut lane) = (0, BTreeMap::<_, u32>::new(), None);
        for entry in journal(job) {
            match entry.record {
                Record::Asked { model, .. } => (intents, lane) = (intents + 1, Some(model)),
                Record::Sent { .. } => (intents, lane) = (intents + 1, None),
                // After a rewind the steps run anew, and so may their undos.
                Record::Retried { .. }
                | Record::Rewound { .. }
                | Record::Released
                | Record::Resolved { by_check: false, .. } => spent.clear(),
                Record::Failed { step, free: false, .. } => {
                    let spent = spent.entry((step.clone(), lane.clone())).and_modify(|spent| *spent += 1).or_insert(1);
                    require(*spent <= workload.attempts, number, || format!("{step} spent {spent} attempts"))?;
                }
                _ => {}
            }
        }
        let sent = seen
            .iter()
            .filter(|it| matches!(it, Seen::Asked { job, .. } | Seen::Called { job, .. } if *job == number))
            .count();
        require(sent <= intents, number, || format!("it sent {sent} requests on {intents} intents"))?;
    }
    Ok(())
}
