//! Finds the job that crashes the daemon, by halves.
//!
//! Jobs that were caught in several crashes at one step resume in ever smaller groups, the smallest first.
//! Each is cleared by its next outcome. The last one left runs alone, and only a crash then counts against it.

use std::time::Duration;

use crate::format::{Feature, Format};
use crate::job::{Crashes, Queue};
use crate::time::MINUTE;

/// The jobs that one daemon was running when it died, by what they had been through before.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lineup {
    all: usize,
    suspects: usize,
    /// The jobs that this crash makes suspects.
    newcomers: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sentence {
    pub is_blamed: bool,
    pub queue: Queue,
}

fn is_newcomer(mut crashes: Crashes) -> bool {
    let was_suspect = crashes.is_suspect();
    crashes.add(false);
    crashes.is_suspect() && !was_suspect
}

impl Lineup {
    pub fn of(jobs: impl IntoIterator<Item = Crashes>) -> Self {
        jobs.into_iter().fold(Self::default(), |lineup, job| Self {
            all: lineup.all + 1,
            suspects: lineup.suspects + usize::from(job.is_suspect()),
            newcomers: lineup.newcomers + usize::from(is_newcomer(job)),
        })
    }

    pub fn sentence(self, job: Crashes, format: Format) -> Sentence {
        let queue = match job.is_suspect() {
            false if !is_newcomer(job) => Queue::immediate(),
            _ if !format.allows(Feature::Halving) => Queue::suspects(1),
            false => Queue::suspects(self.newcomers.div_ceil(2)),
            true if self.suspects == 1 => Queue::alone(),
            true => Queue::suspects(self.suspects.div_ceil(2)),
        };
        Sentence { is_blamed: job.is_suspect() && self.all == 1, queue }
    }
}

/// How long all other jobs wait for one that runs alone. It doubles with each crash, so that an innocent
/// in a long call costs little, and a culprit that is slow to strike is still found.
pub fn solitude(crashes: Crashes) -> Duration {
    MINUTE * 2u32.pow(crashes.beyond_suspicion().saturating_sub(1).min(10))
}

/// Why a job waits in a queue that takes this many at a time.
pub fn explain(width: usize) -> String {
    format!(
        "the daemon died several times while this job was at the same step. To find a job that may be the cause, \
         such jobs resume {} at a time",
        width.max(1)
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::actor::dispatch::Dispatch;
    use crate::settings::Settings;

    /// The culprit crashes the daemon before any other gets an answer, and a few fresh jobs come with each start.
    /// Returns each job's record once the culprit is given up.
    fn hunt(together: usize, culprit: usize) -> Vec<Crashes> {
        let mut jobs = vec![(Crashes::default(), Some(Queue::immediate())); together];
        let settings = Settings { max_running_bytes: 1 << 20, ..Settings::default() };
        while !jobs[culprit].0.is_fatal() {
            jobs.extend(vec![(Crashes::default(), Some(Queue::immediate())); 3]);
            let mut dispatch = Dispatch::default();
            dispatch.set_backlog(jobs.iter().filter_map(|(_, queue)| Some((queue.clone()?, 0))).collect());
            let waiting = |queue: Queue| {
                let jobs = &jobs;
                (0..jobs.len()).filter(move |job| jobs[*job].1.as_ref() == Some(&queue))
            };
            let running: Vec<_> = dispatch
                .wants(&settings, usize::MAX)
                .into_iter()
                .flat_map(|want| waiting(want.queue).take(want.jobs))
                .collect();
            assert!(!running.is_empty(), "nothing runs");
            let lineup = Lineup::of(running.iter().map(|job| jobs[*job].0));
            for job in &running {
                let Sentence { is_blamed, queue } = lineup.sentence(jobs[*job].0, Format::NEWEST);
                jobs[*job].1 = running.contains(&culprit).then_some(queue);
                if running.contains(&culprit) {
                    jobs[*job].0.add(is_blamed);
                }
            }
            assert!(jobs[culprit].0.caught_in < 30, "the culprit is never found");
        }
        jobs.into_iter().map(|(crashes, _)| crashes).collect()
    }

    #[test]
    fn the_culprit_is_found_by_halves_and_no_other_is_blamed() {
        for (together, culprit) in [(1, 0), (2, 1), (7, 3), (100, 0), (100, 57), (250, 249)] {
            let jobs = hunt(together, culprit);
            let blamed: Vec<_> = (0..jobs.len()).filter(|job| jobs[*job].blamed_for > 0).collect();
            assert_eq!(blamed, [culprit]);
            assert!(jobs[culprit].caught_in <= 10 + (together + 9).ilog2(), "{together}: {:?}", jobs[culprit]);
        }
    }

    #[test]
    fn beside_an_older_host_suspects_go_to_the_one_queue_that_it_knows() {
        let suspect = Crashes { caught_in: 3, blamed_for: 0 };
        let queue = |format| Lineup::of([suspect; 100]).sentence(suspect, format).queue.0;
        assert_eq!([Format::FIRST, Format::NEWEST].map(queue), ["suspects", "suspects-50"]);
    }
}
