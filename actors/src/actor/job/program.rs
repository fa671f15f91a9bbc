//! Serves what a running program asks of its job.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::oneshot;

use super::driver::{Driver, Saved, Step};
use super::strand::{Activity, Who};
use crate::actor::{answer, supervisor, tell};
use crate::job::{Next, Record, Replay, Served, Wish};
use crate::lane::LaneId;
use crate::program::{self, CallResult, Link, Request};
use crate::time::{Timestamp, between};

/// How long a new effect waits for the recorded ones, which a parallel part of the program may be
/// about to repeat.
const CATCH_UP: Duration = Duration::from_secs(3);
/// A whole journal is read into memory at each start.
const MOST_RECORDS: usize = 50_000;

/// One start of a program.
pub struct Running {
    /// The number of the strand that waits for it.
    start: u64,
    replay: Replay,
    /// By step.
    calls: BTreeMap<String, (Wish, Vec<oneshot::Sender<CallResult>>)>,
    /// When it last asked for something.
    last_request: Timestamp,
    pub met_stall: bool,
}

impl Driver {
    pub(super) fn start_program(&mut self, start: u64) -> Link {
        let (replay, last_request) = (Replay::default(), self.env.context.now());
        self.program =
            Some(Box::new(Running { start, replay, calls: BTreeMap::new(), last_request, met_stall: false }));
        Link { actor: self.myself.clone(), start }
    }

    /// Once a program has ended, only those of its calls go on that are already on their way.
    pub(super) fn forget_ended_program(&mut self) {
        let main = self.strands.get(&Who::Main).map(|strand| strand.number);
        self.program.take_if(|program| main != Some(program.start));
        if self.program.is_none() {
            self.strands.retain(|who, strand| *who == Who::Main || strand.activity.has_open_intent());
        }
    }

    pub async fn on_program(&mut self, start: u64, request: Request) -> Step {
        let now = self.env.context.now();
        let Some(program) = self.program.as_mut().filter(|program| program.start == start) else { return Ok(()) };
        match request {
            Request::Call { reply, .. } if self.job.records() > MOST_RECORDS => {
                answer(
                    reply,
                    Err(format!("a job's journal holds at most {MOST_RECORDS} records; split the work into jobs")),
                );
            }
            Request::Call { tool, args, name, reply } => {
                let wish = program.replay.place(tool, args, name);
                let who = Who::Call(wish.step.clone());
                program.last_request = now;
                program.calls.entry(wish.step.clone()).or_insert((wish, Vec::new())).1.push(reply);
                // A call that waited for this one to be repeated need wait no longer.
                let sleeping =
                    self.strands.iter().filter(|(_, it)| matches!(it.activity, Activity::Sleeping)).map(|(who, _)| who);
                let new = Some(&who).filter(|who| !self.strands.contains_key(who));
                sleeping.chain(new).cloned().collect::<Vec<_>>().into_iter().for_each(|who| self.rest(who));
            }
            Request::Replay { digest, model, reply } => {
                program.last_request = now;
                answer(reply, program.replay.next_answer(&self.job, &digest));
                if let Some(model) = model {
                    let program = LaneId::of_tool(&program::tool_name(&self.job.row.task));
                    tell(&self.env.supervisor, supervisor::Message::Uses { program, model });
                }
            }
            Request::Keep { .. } if self.job.records() > MOST_RECORDS => {}
            Request::Keep { digest, model, recording, usage, reply } => {
                program.replay.answered(&digest);
                self.job.record(Record::Relayed { digest, model, recording, usage }, now);
                self.flush_outcomes().await?;
                self.make_room(true);
                answer(reply, ());
            }
            Request::Failed { model, attempt, fault } => {
                self.job.record(Record::RelayFailed { model, attempt, fault }, now);
                self.flush_outcomes().await?;
            }
            Request::Stalled => program.met_stall = true,
            Request::Stderr(text) => self.job.record(Record::Printed { stderr: text }, now),
        }
        Ok(())
    }

    pub(super) async fn serve_call(&mut self, step: String) -> Step {
        let (who, settings, now) = (Who::Call(step.clone()), self.env.context.settings(), self.env.context.now());
        let Some((program, (wish, _))) = self.program.as_ref().and_then(|it| Some((it, it.calls.get(&step)?))) else {
            self.strands.remove(&who);
            return Ok(());
        };
        if let Some(diverged) = program.replay.divergence(&self.job, wish, &settings) {
            let patience = between(now, program.last_request + CATCH_UP).min(CATCH_UP);
            if !patience.is_zero() {
                return self.sleep(who, patience).await;
            }
            self.job.record(diverged, now);
            return self.stop_program().await;
        }
        match self.job.serve(wish, &settings, now) {
            Served::Next(Next::Perform(work)) => self.ask_permit(who, work),
            Served::Next(Next::Sleep { until, .. }) => self.sleep(who, between(now, until)).await?,
            Served::Next(_) | Served::Hold => self.stop_program().await?,
            Served::Answer(result) => {
                if let Saved::Yes = self.flush().await? {
                    self.strands.remove(&who);
                    let waiters = self.program.as_mut().and_then(|program| program.calls.remove(&step));
                    waiters
                        .into_iter()
                        .flat_map(|(_, waiters)| waiters)
                        .for_each(|reply| answer(reply, result.clone()));
                }
            }
        }
        Ok(())
    }

    /// The job's own plan then finds what must be held.
    async fn stop_program(&mut self) -> Step {
        if let Saved::Yes = self.flush().await? {
            self.rest(Who::Main);
        }
        Ok(())
    }
}
