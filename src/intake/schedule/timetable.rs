//! When a schedule runs, as a pure function of the time and of what it last did.

use std::time::Duration;

use jiff::tz::TimeZone;
use rienda_actors::time::{MINUTE, Timestamp, between};

use crate::config::file::{Missed, Overlap, Schedule};

pub struct Timetable<'a> {
    pub name: &'a str,
    pub schedule: &'a Schedule,
}

#[derive(Debug, PartialEq)]
pub enum Turn {
    /// Nothing is due before this, if ever.
    Sleep(Option<Timestamp>),
    AwaitLastRun,
    Run(Timestamp),
    /// Passes over `runs` runs, the last of them due at `through`.
    Skip {
        through: Timestamp,
        runs: u64,
        why: &'static str,
    },
}

/// A run that is later than this was missed.
const LATE: Duration = MINUTE;
/// The most missed runs that are counted, or with `missed = "all"` made up.
const MOST_MISSED: usize = 1000;

impl Timetable<'_> {
    fn zone(&self) -> TimeZone {
        self.schedule.timezone.as_ref().map_or(TimeZone::UTC, |zone| zone.0.clone())
    }

    fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let whole = Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone());
        self.schedule.cron.0.find_next_occurrence(&whole, false).ok().map(|next| next.timestamp())
    }

    /// Jitter comes from the run's own name, so that a restart does not draw it again. It ends before
    /// the next run is due, or the two would start together and one would be passed over.
    fn start_of(&self, run: Timestamp) -> Timestamp {
        let Some(jitter) = self.schedule.jitter else { return run };
        let room = self.after(run).map_or(jitter.0, |next| jitter.0.min(between(run, next)));
        let draw = u32::from_str_radix(&rienda_actors::json::hash(self.run_name(run))[..8], 16).unwrap_or(0);
        run.checked_add(room.mul_f64(f64::from(draw) / f64::from(u32::MAX))).unwrap_or(run)
    }

    /// Differs for a schedule that runs at other times.
    pub fn times(&self) -> String {
        format!("{} {}", self.schedule.cron.0, self.zone().iana_name().unwrap_or_default())
    }

    pub fn run_name(&self, run: Timestamp) -> String {
        format!("{}@{run:.0}", self.name)
    }

    pub fn next_start(&self, handled: Timestamp) -> Option<Timestamp> {
        self.after(handled).map(|run| self.start_of(run))
    }

    /// Every run through `handled` has been started or skipped. `up_since` is when this daemon began
    /// to watch, and `is_busy` whether the last run has unfinished jobs.
    pub fn turn(&self, handled: Timestamp, up_since: Timestamp, is_busy: bool, now: Timestamp) -> Turn {
        let runs = std::iter::successors(self.after(handled), |run| self.after(*run));
        let due: Vec<_> = runs.take_while(|run| self.start_of(*run) <= now).take(MOST_MISSED * 2).collect();
        let Some(&first) = due.first() else { return Turn::Sleep(self.next_start(handled)) };
        let was_missed = |run: &&Timestamp| {
            let start = self.start_of(**run);
            // A daemon may have started under a clock that has since been set back.
            (start < up_since && up_since <= now)
                || (between(start, now) > LATE && self.schedule.overlap != Overlap::Queue)
        };
        let passed_over = match self.schedule.missed {
            Missed::Skip => due.iter().take_while(was_missed).count().max(due.len() - 1),
            Missed::Once => due.len() - 1,
            Missed::All => due.len().saturating_sub(MOST_MISSED),
        };
        let is_catching_up = self.schedule.missed == Missed::All && (due.len() > 1 || was_missed(&&first));
        match self.schedule.overlap {
            _ if passed_over > 0 => {
                let through = due[passed_over - 1];
                let has_queued = self.schedule.overlap == Overlap::Queue && !was_missed(&&through);
                Turn::Skip { through, runs: passed_over as u64, why: if has_queued { "overlap" } else { "missed" } }
            }
            Overlap::Skip if is_busy && !is_catching_up => Turn::Skip { through: first, runs: 1, why: "overlap" },
            Overlap::Skip | Overlap::Queue if is_busy => Turn::AwaitLastRun,
            _ => Turn::Run(first),
        }
    }
}
