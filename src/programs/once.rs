//! `rienda once`: a tool whose sending is done by the program that asked for it.
//!
//! The program waits for its turn, runs the command when it is told that the intent is durable, and
//! reports how that ended.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use rienda_actors::fault::process::{ABANDONED, SIGNALLED, UNCLAIMED};
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json::Json;
use rienda_actors::program::{CallResult, Ended, ONCE};
use rienda_actors::world::{Outcome, ToolCall};
use serde_json::json;
use tokio::sync::oneshot;

use super::sessions::{Session, Sessions};
use crate::tools::{Adapter, exit};

#[derive(Default)]
pub(super) struct Runners {
    /// The programs' requests to run a command, by key, each waiting for its call id.
    waiting: Mutex<Vec<(String, oneshot::Sender<String>)>>,
    /// By call id: where the outcome goes.
    running: Mutex<HashMap<String, oneshot::Sender<Outcome>>>,
}

impl Runners {
    /// Whatever was running is now in doubt.
    pub fn close(&self) {
        self.waiting.lock().clear();
        self.running.lock().clear();
    }
}

pub enum Turn {
    /// Run the command now, and report under this call id.
    Run(String),
    Settled(CallResult),
}

impl Session {
    /// `report` tells how the last [`Turn::Run`] ended: its call id, exit status and output.
    pub async fn once(&self, key: String, report: Option<(String, Option<u16>, String)>) -> Result<Turn, Ended> {
        let (go, told_to_run) = oneshot::channel();
        self.runners.waiting.lock().retain(|(_, runner)| !runner.is_closed());
        self.runners.waiting.lock().push((key.clone(), go));
        if let Some((call_id, status, stdout)) = report
            && let Some(tool) = self.runners.running.lock().remove(&call_id)
        {
            tool.send(outcome(status, stdout)).map_err(|_| Ended)?;
        }
        tokio::select! {
            Ok(call_id) = told_to_run => Ok(Turn::Run(call_id)),
            result = self.link.call(ONCE.into(), json!({"key": key}).into(), Some(key)) => result.map(Turn::Settled),
        }
    }
}

fn outcome(status: Option<u16>, stdout: String) -> Outcome {
    match status.map(exit::read_code) {
        Some((verdict, fault)) => verdict.outcome(|| Json::of(&stdout), || fault),
        None => Outcome::Unknown(Fault::new(Class::Server, format!("{SIGNALLED} a signal"))),
    }
}

pub struct OnceTool(pub Arc<Sessions>);

impl OnceTool {
    /// Tells one of the waiting requests to run the command.
    fn hand_over(&self, call: &ToolCall) -> Option<oneshot::Receiver<Outcome>> {
        let session = self.0.of_job(&call.job.id)?;
        let (report, reported) = oneshot::channel();
        session.runners.running.lock().insert(call.id.clone(), report);
        let mut waiting = session.runners.waiting.lock();
        let mut runners = waiting.extract_if(.., |(key, _)| call.args.get("key").is_some_and(|own| own.text() == *key));
        runners.any(|(_, runner)| runner.send(call.id.clone()).is_ok()).then_some(reported)
    }
}

#[async_trait]
impl Adapter for OnceTool {
    async fn call(&self, call: &ToolCall) -> Outcome {
        match self.hand_over(call) {
            None => Outcome::NotRun(Fault::new(Class::Network, UNCLAIMED)),
            Some(reported) => {
                let unreported = |_| Outcome::Unknown(Fault::new(Class::Network, ABANDONED));
                reported.await.unwrap_or_else(unreported)
            }
        }
    }
}
