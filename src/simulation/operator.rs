//! Whoever submits the jobs, and a person who tells the truth and has no sense of timing.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use parking_lot::Mutex;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rienda_actors::Engine;
use rienda_actors::fault::Reason;
use rienda_actors::job::{Command, Entry, JobId, OpenHold, Record, Sender, State, is_courier, open_holds};
use rienda_actors::store::{Delay, Filter, Store, Stored};
use rienda_actors::time::{HOUR, MINUTE};
use tokio::time::sleep;

use super::graph::COLLECTOR;
use super::outside::{Outside, Seen, receipt};
use super::signals;
use crate::intake::{Order, new_job};
use crate::store::Sqlite;

/// It outlives each daemon, and takes up where it was cut off.
pub struct Operator {
    pub outside: Arc<Outside>,
    pub store: Arc<Sqlite>,
    /// The jobs that were acknowledged, by number.
    pub accepted: Mutex<Vec<JobId>>,
}

pub fn journal(job: &Stored) -> Vec<Entry> {
    job.journal.iter().map(|entry| serde_json::from_str(entry).unwrap()).collect()
}

impl Operator {
    /// Returns once every job has been accepted, the faults have stopped, and all are finished.
    pub async fn work(&self, engine: &Engine) {
        let jobs = &self.outside.workload.jobs;
        let ordinary = jobs.iter().take_while(|job| job.task != COLLECTOR).count();
        tokio::join!(self.submit_up_to(engine, ordinary), self.meddle(engine), self.signal(engine));
        self.tidy_up(engine).await;
        self.submit_up_to(engine, jobs.len()).await;
        self.see_through(engine).await;
    }

    async fn submit_up_to(&self, engine: &Engine, jobs: usize) {
        loop {
            let number = self.accepted.lock().len();
            if number >= jobs {
                return;
            }
            if let longest @ 1.. = self.outside.workload.arrival_ms {
                self.outside.pause_up_to(longest).await;
            }
            let accepted = self.submit(engine, number).await;
            self.accepted.lock().extend(accepted);
        }
    }

    async fn submit(&self, engine: &Engine, number: usize) -> Option<JobId> {
        let job = &self.outside.workload.jobs[number];
        let new =
            new_job(engine.new_id(), &job.input(number).into(), Some(format!("key-{number}")), job.thread.clone())
                .unwrap();
        let mut order = Order::unchecked(&engine.settings(), job.task, job.priority).unwrap();
        order.terms.delay = job.delay.map(|delay| Delay::Apart(self.outside.plausible_time() + delay));
        order.submit(engine, vec![new]).await.ok()?.0.pop()
    }

    /// Children too, each with its number.
    fn known_jobs(&self) -> Vec<(usize, JobId)> {
        let (accepted, state) = (self.accepted.lock(), self.outside.state());
        accepted.iter().cloned().enumerate().chain((state.submitted..).zip(state.children.iter().cloned())).collect()
    }

    async fn signal(&self, engine: &Engine) {
        while self.outside.state().trouble > 0.0 && !self.outside.workload.graphs.is_empty() {
            self.outside.pause_up_to(10_000).await;
            signals::send(&self.outside, engine).await;
        }
    }

    async fn meddle(&self, engine: &Engine) {
        while self.outside.state().trouble > 0.0 {
            self.outside.pause_up_to(1500).await;
            let known = self.known_jobs();
            let (whim, chosen) = {
                let mut state = self.outside.state();
                (state.rng.random_range(0..100), known.choose(&mut state.rng).cloned())
            };
            let Some((job, id)) = chosen else { continue };
            let command = match whim {
                0..3 => Command::Cancel,
                3..25 => Command::Retry { model: None },
                25 => Command::Discard,
                26 => Command::Reject { call: None, why: None },
                27..32 => {
                    engine.set_paused("p", whim == 27).await;
                    continue;
                }
                32 => {
                    self.nudge_clock();
                    continue;
                }
                33..36 => {
                    let is_right = self.outside.state().gross_clock_error.is_zero();
                    let years = self.outside.workload.wrong_years;
                    self.misdate(engine, if is_right { years } else { 0 }).await;
                    continue;
                }
                36..50 => {
                    let Outside { config, workload, .. } = &*self.outside;
                    config.send_modify(|it| *it = it.edited(workload, &mut self.outside.state().rng));
                    continue;
                }
                // As a webhook that is delivered again.
                50..56 if job < self.outside.workload.jobs.len() => {
                    self.submit(engine, job).await;
                    continue;
                }
                _ => {
                    self.settle_hold(engine, &id).await;
                    continue;
                }
            };
            if engine.command(&id, &command, &Sender::CLI).await.is_ok() && matches!(command, Command::Cancel) {
                self.outside.state().seen.push(Seen::Cancelled { job });
            }
        }
    }

    fn nudge_clock(&self) {
        let mut state = self.outside.state();
        let jump = SignedDuration::from_secs(state.rng.random_range(-600..3600));
        // As when a host wakes from sleep: the time has really passed for everyone else.
        state.land(|_| jump.is_positive());
        state.clock_error += jump;
        state.seen.push(Seen::Upset);
    }

    /// Makes the clock wrong by this many years, or right. An error lasts until a daemon has noted it.
    async fn misdate(&self, engine: &Engine, years: i64) {
        while !self.outside.state().gross_clock_error.is_zero() && engine.read_clock().await.is_err() {
            self.outside.pause_up_to(500).await;
        }
        let (mut state, error) = (self.outside.state(), SignedDuration::from_hours(years * 365 * 24));
        let was = std::mem::replace(&mut state.gross_clock_error, error);
        if was != error {
            // A check waits by the clock for a call to land, so a jump forward would cut that wait short.
            state.land(|_| error > was);
            state.seen.push(Seen::Upset);
        }
    }

    /// Looks at the other end before it gives a verdict, as the alert says to.
    async fn settle_hold(&self, engine: &Engine, id: &JobId) {
        let Some(job) = self.store.load(id).await.unwrap() else { return };
        let journal = journal(&job);
        let mut commands = Vec::new();
        for (index, entry) in journal.iter().enumerate() {
            let Record::Planned { step, call_id, args, .. } = &entry.record else { continue };
            let last = journal[index..].iter().rev().find(|later| {
                matches!(&later.record, Record::Sent { step: it, .. } | Record::Returned { step: it, .. } | Record::Resolved { step: it, .. } if it == step)
            });
            let is_told = journal[index..].iter().any(|later| match &later.record {
                Record::Held(hold) => hold.step == *step,
                Record::Skipped { step: it, .. } | Record::Undelivered { step: it, .. } => it == step,
                Record::Finished { state: State::Dead, .. } => is_courier(&job.row.task),
                _ => false,
            });
            let mut state = self.outside.state();
            if is_told
                && last.is_some_and(|last| matches!(last.record, Record::Sent { .. }))
                && !state.is_landing(call_id)
            {
                let call = Some(call_id.clone());
                commands.push(match state.has_had_effect(call_id) {
                    true => Command::Ran { call, result: Some(receipt(call_id, args).into()) },
                    false if state.happens(0.3) => Command::Fail { call },
                    false => Command::NotRun { call },
                });
            }
        }
        // Only what is held or finished stays as it was seen until the verdict arrives.
        let is_at_rest = |state: State| state == State::Held || state.is_finished();
        if self.store.load(id).await.unwrap().is_some_and(|job| is_at_rest(job.row.summary.state)) {
            for OpenHold { reason, call } in open_holds(journal.iter().map(|entry| &entry.record)) {
                if call.as_ref().is_some_and(|call| call.tool == "grant") && self.lets_approvals_run_out(&job) {
                    continue;
                }
                let call = call.map(|call| call.id);
                commands.push(if reason == Reason::Diverged {
                    Command::Release { call }
                } else {
                    Command::Approve { call }
                });
            }
            for command in commands {
                drop(engine.command(id, &command, &Sender::CLI).await);
            }
        }
    }

    /// Once the faults have stopped, unless a clock that was far ahead has set the time.
    fn lets_approvals_run_out(&self, job: &Stored) -> bool {
        let soon = self.outside.plausible_time() + HOUR;
        self.outside.state().trouble == 0.0 && journal(job).iter().all(|entry| entry.at < soon)
    }

    async fn tidy_up(&self, engine: &Engine) {
        self.misdate(engine, 0).await;
        self.outside.config.send_modify(|edition| (edition.missing_tool, edition.are_budgets_raised) = (None, true));
        // Only a pause needs lifting: halts and breakers must end by their own probes.
        let is_paused =
            async || self.store.note("provider/p").await.unwrap().is_some_and(|it| it.contains(r#""paused":true"#));
        let is_told = engine.lanes().await.iter().any(|lane| lane.state == rienda_actors::lane::LaneState::Paused);
        if is_told || is_paused().await {
            engine.set_paused("p", false).await;
        }
        // Hosts beat all the while, so waiting out every halt would make their seeds slow.
        if self.outside.workload.hosts > 1 && self.outside.state().rng.random_bool(0.9) {
            for provider in ["p", "q", "tools"] {
                engine.set_paused(provider, false).await;
            }
        }
        self.see_through(engine).await;
    }

    async fn see_through(&self, engine: &Engine) {
        for round in 1.. {
            let counts = self.store.counts(None).await.unwrap();
            if counts.iter().all(|(state, jobs)| state.is_finished() || *jobs == 0) {
                return;
            }
            let held = Filter { state: Some(State::Held), ..Filter::default() };
            for job in self.store.list(&held, 0, usize::MAX).await.unwrap() {
                self.settle_hold(engine, &job.row.id).await;
            }
            sleep(Duration::from_secs(round).min(MINUTE * 10)).await;
        }
    }
}
