//! Starts the runs of `[schedules.NAME]`.
//!
//! A run is a batch named after its schedule and its time. Starting it again after a crash finds
//! that batch, so it fires once. Where hosts share the store, one of them keeps each schedule.

#[cfg(test)]
mod tests;
mod timetable;

use std::io::{Cursor, Read};
use std::time::Duration;

use rienda_actors::alert::{Alert, AlertKind};
use rienda_actors::clock::is_ahead;
use rienda_actors::store::{self, Attach, Clash, Group, Note};
use rienda_actors::time::{DAY, MINUTE, Timestamp, between};
use rienda_actors::{Engine, json};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::timetable::{Timetable, Turn};
use super::batch::{Batch, LARGEST_FILE};
use super::{Order, Refusal};
use crate::config::Config;

/// The pause before looking again at an unfinished last run, a store that failed, or which host keeps the schedule.
const PATIENCE: Duration = Duration::from_secs(1);
const REMEMBERED_SKIPS: usize = 20;

/// What a schedule has done. This is a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// Every run through this time has been started or skipped.
    handled: Timestamp,
    /// Where `handled` stood when the clock was last set back, until the clock is there again.
    #[serde(skip_serializing_if = "Option::is_none")]
    reached: Option<Timestamp>,
    /// The cron pattern and time zone that `handled` refers to.
    times: String,
    pub last_batch: Option<String>,
    pub skipped: u64,
    /// The latest skips.
    pub skips: Vec<Skip>,
    /// The note that this was read from.
    #[serde(skip)]
    stored: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Skip {
    pub due: Timestamp,
    pub runs: u64,
    pub why: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScheduleStatus {
    pub name: String,
    pub task: String,
    pub next_run: Option<Timestamp>,
    pub last_batch: Option<String>,
    pub skipped: u64,
    pub skips: Vec<Skip>,
}

/// It also names the duty of keeping the schedule.
pub fn note_name(schedule: &str) -> String {
    format!("schedule/{schedule}")
}

async fn history(engine: &Engine, name: &str) -> store::Result<History> {
    let note = engine.store().note(&note_name(name)).await?;
    let history = note.as_deref().map_or(Ok(History::default()), serde_json::from_str).unwrap_or_else(|error| {
        tracing::error!(schedule = name, %error, "its history cannot be read, so it starts from now");
        History::default()
    });
    Ok(History { stored: note, ..history })
}

pub async fn statuses(engine: &Engine, config: &Config) -> store::Result<Vec<ScheduleStatus>> {
    let mut statuses = Vec::new();
    for (name, schedule) in &config.file.schedules {
        let (timetable, mut history) = (Timetable { name, schedule }, history(engine, name).await?);
        history.follow_clock(engine.now(), config.file.daemon.keep.0);
        history.adopt(&timetable, engine.now());
        let History { handled, last_batch, skipped, skips, .. } = history;
        let next_run = timetable.next_start(handled);
        statuses.push(ScheduleStatus {
            name: name.clone(),
            task: schedule.run.clone(),
            next_run,
            last_batch,
            skipped,
            skips,
        });
    }
    Ok(statuses)
}

/// Never returns.
pub async fn run_all(engine: &Engine, config: &Config, up_since: Timestamp) {
    let keep = async |name, schedule| {
        let keeper = Keeper { engine, config, timetable: Timetable { name, schedule }, up_since };
        loop {
            let pause =
                keeper.take_turn().await.inspect_err(|error| tracing::warn!(schedule = name, %error, "schedule waits"));
            // Timers do not notice the wall clock being set, so a long sleep is taken in parts.
            tokio::time::sleep(pause.unwrap_or(PATIENCE).min(MINUTE)).await;
        }
    };
    futures_util::future::join_all(config.file.schedules.iter().map(|(name, schedule)| keep(name, schedule))).await;
    std::future::pending().await
}

struct Keeper<'a> {
    engine: &'a Engine,
    config: &'a Config,
    timetable: Timetable<'a>,
    up_since: Timestamp,
}

impl Keeper<'_> {
    /// Returns how long to sleep.
    async fn take_turn(&self) -> store::Result<Duration> {
        let (name, now) = (self.timetable.name, self.engine.now());
        if !self.engine.leads(&note_name(name)) {
            return Ok(PATIENCE);
        }
        let mut history = history(self.engine, name).await?;
        if history.follow_clock(now, self.config.file.daemon.keep.0) | history.adopt(&self.timetable, now) {
            return self.save(&history, None).await;
        }
        let mut turn = self.timetable.turn(history.handled, self.up_since, false, now);
        if let (Turn::Run(_), Some(batch)) = (&turn, &history.last_batch) {
            let counts = self.engine.store().counts(Some(batch)).await?;
            let is_busy = counts.iter().any(|(state, jobs)| !state.is_finished() && *jobs > 0);
            turn = self.timetable.turn(history.handled, self.up_since, is_busy, now);
        }
        let mut alert = None;
        match turn {
            Turn::Sleep(until) => return Ok(until.map_or(MINUTE, |until| between(now, until))),
            Turn::AwaitLastRun => return Ok(PATIENCE),
            Turn::Skip { through, runs, why } => history.skip(name, through, runs, why.to_owned()),
            Turn::Run(due) => match self.start(&history, due).await {
                // The batch exists with other rows: it was started before a crash, and the file has changed.
                Ok(batch) | Err(Refusal::Clash(Clash::Batch(batch))) => {
                    (history.handled, history.last_batch) = (due, Some(batch));
                }
                Err(Refusal::Store(error)) => return Err(error),
                Err(refusal) => {
                    let text = format!(
                        "The run of schedule {name} that was due at {due:.0} could not start, and is skipped: {refusal}\n\
                         Mend the cause, and make it up with `rienda submit {}`.",
                        self.timetable.schedule.run
                    );
                    let task = Some(self.timetable.schedule.run.clone());
                    alert = Some(Alert { task, ..Alert::new(AlertKind::ScheduleFailed, text) });
                    history.skip(name, due, 1, refusal.to_string());
                }
            },
        }
        self.save(&history, alert).await
    }

    async fn save(&self, history: &History, alert: Option<Alert>) -> store::Result<Duration> {
        let (name, was) = (note_name(self.timetable.name), history.stored.clone());
        // If another host has written meanwhile, the next turn reads that.
        let note = Note { name, was, value: json::encode(history), alerts: alert.into_iter().collect() };
        self.engine.swap_note(note).await.map(|_| Duration::ZERO)
    }

    /// A clock that was ahead may have started this run long before its time, and that batch must not count for it.
    async fn batch_name(&self, history: &History, due: Timestamp) -> store::Result<String> {
        let name = self.timetable.run_name(due);
        if history.reached.is_none() {
            return Ok(name);
        }
        let earlier = self.engine.store().list(&Group::Batch(name.clone()).filter(), 0, 1).await?;
        let was_early = earlier.iter().any(|job| is_ahead(job.row.created_at, self.engine.now()));
        Ok(if was_early { format!("{name}-again") } else { name })
    }

    /// Returns the name of the run's batch.
    async fn start(&self, history: &History, due: Timestamp) -> Result<String, Refusal> {
        let schedule = self.timetable.schedule;
        let (file_name, rows): (String, Box<dyn Rows>) = match &schedule.file {
            Some(path) => {
                let unreadable = |why: String| Refusal::Invalid(format!("cannot read {}: {why}", path.display()));
                let file = std::fs::File::open(self.config.folder().join(path))
                    .map_err(|error| unreadable(error.to_string()))?;
                if file.metadata().is_ok_and(|file| file.len() > LARGEST_FILE) {
                    return Err(unreadable(format!("it is larger than {}", crate::text::size(LARGEST_FILE))));
                }
                (path.display().to_string(), Box::new(file))
            }
            None => (
                "input.json".into(),
                Box::new(Cursor::new(json!([schedule.input.clone().unwrap_or(json!({}))]).to_string())),
            ),
        };
        let batch = Batch {
            order: Order::unchecked(&self.engine.settings(), &schedule.run, schedule.priority)?
                .of(self.engine, schedule.client.as_deref())?,
            file_name,
            encoding: None,
            // Nobody is there to be asked about a row that looks like a total.
            every_row: true,
            name: Some(self.batch_name(history, due).await.map_err(Refusal::Store)?),
            attach: Attach::ByName,
            key_field: schedule.key_field.clone(),
            thread: None,
            scratch: self.config.state_dir(),
            choices: Default::default(),
        };
        let queued = batch.submit(self.engine, rows).await?;
        tracing::info!(
            schedule = self.timetable.name,
            batch = queued.name,
            jobs = queued.created,
            "scheduled run started"
        );
        Ok(queued.name)
    }
}

impl History {
    /// Goes on from `now` if the clock was set back, and makes up no run a second time once it is put
    /// forward again. Says whether anything changed.
    fn follow_clock(&mut self, now: Timestamp, keep: Duration) -> bool {
        // Only a run's batch keeps it from firing twice. If retention may have removed that, a wait of up to a day is
        // safer.
        let back = between(now, self.handled);
        if back > MINUTE && (back < keep || back > DAY) {
            (self.reached, self.handled) = (Some(self.handled), now);
            return true;
        }
        self.reached
            .take_if(|reached| *reached <= now)
            .inspect(|reached| self.handled = self.handled.max(*reached))
            .is_some()
    }

    /// A schedule that is new, or was moved to other times, has missed nothing. Returns whether this one is.
    fn adopt(&mut self, timetable: &Timetable, now: Timestamp) -> bool {
        let is_new = self.times != timetable.times();
        if is_new {
            (self.times, self.handled) = (timetable.times(), self.handled.max(now));
        }
        is_new
    }

    fn skip(&mut self, schedule: &str, due: Timestamp, runs: u64, why: String) {
        tracing::warn!(schedule, %due, runs, why, "scheduled run skipped");
        (self.handled, self.skipped) = (due, self.skipped + runs);
        self.skips.push(Skip { due, runs, why });
        self.skips.drain(..self.skips.len().saturating_sub(REMEMBERED_SKIPS));
    }
}

/// A schedule's file, or its one input.
trait Rows: Read + std::io::Seek + Send {}

impl<T: Read + std::io::Seek + Send> Rows for T {}
