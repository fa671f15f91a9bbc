//! Hears what a running program asks of its job.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::Message;
use super::driver::{Driven, Driver};
use crate::actor::{answer, supervisor, tell};
use crate::budget::{Payer, Unpaid};
use crate::job::{Record, StepId};
use crate::lane::LaneId;
use crate::program::{self, CallResult, Digests, Link, Request};

/// Bounds a program's journal, which is read into memory whole at each start.
const MOST_RECORDS: usize = 50_000;

/// One start of a program.
pub struct Running {
    /// The number of the activity that waits for it.
    start: u64,
    callers: BTreeMap<StepId, Vec<oneshot::Sender<CallResult>>>,
    pub met_stall: bool,
    pub unpaid: Option<Unpaid>,
}

impl Driver {
    pub(super) fn start_program(&mut self, start: u64) -> Link {
        self.job.start_replay(&self.env.context.settings(), self.env.context.now());
        self.program = Some(Box::new(Running { start, callers: BTreeMap::new(), met_stall: false, unpaid: None }));
        let myself = self.myself.clone();
        let job = Arc::new(move |request| tell(&myself, Message::Program(start, Box::new(request))));
        Link {
            job,
            payer: Arc::new(Payer::of(&self.job.row)),
            first_start: self.job.first_start().unwrap_or(self.env.context.now()),
        }
    }

    pub(super) fn forget_ended_program(&mut self) {
        self.program.take_if(|program| self.activities.get(&StepId::run()).is_none_or(|it| it.number != program.start));
    }

    pub async fn on_program(&mut self, start: u64, request: Request) -> Driven {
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
                program.callers.entry(self.job.add_call(tool, args, name, now)).or_default().push(reply);
            }
            Request::Replay { digests, model, reply } => {
                answer(reply, self.job.replay_answer(&digests, now));
                if let Some(model) = model {
                    let program = LaneId::of_tool(&program::tool_name(&self.job.row.task));
                    tell(&self.env.supervisor, supervisor::Message::Uses { program, model });
                }
            }
            Request::Keep { .. } if self.job.records() > MOST_RECORDS => {}
            Request::Keep { digests: Digests { exact: digest, masked }, model, recording, usage, reply } => {
                self.job.keep_answer(Record::Relayed { digest, masked, model, recording, usage }, now);
                self.flush_outcomes().await?;
                self.make_room(true);
                answer(reply, ());
            }
            Request::Failed { model, attempt, fault } => {
                self.job.keep_answer(Record::RelayFailed { model, attempt, fault }, now)
            }
            Request::Unpaid(unpaid) => (program.met_stall, program.unpaid) = (true, Some(unpaid)),
            Request::Stalled => program.met_stall = true,
            Request::Stderr(text) => self.job.record(Record::Printed { stderr: text }, now),
        }
        Ok(())
    }

    /// The program sees nothing that is not durable.
    pub(super) async fn reply(&mut self, step: &StepId, result: CallResult) -> Driven {
        self.flush().await?;
        self.job.replied(step);
        let callers = self.program.as_mut().and_then(|program| program.callers.remove(step));
        callers.into_iter().flatten().for_each(|caller| answer(caller, result.clone()));
        Ok(())
    }
}
