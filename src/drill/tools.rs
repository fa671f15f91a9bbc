//! Stands in for every tool, and counts what each call did at the other end.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use rienda_actors::definition::whole_server;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::job::{JobId, Record, StepId};
use rienda_actors::settings::Effect;
use rienda_actors::store::Store;
use rienda_actors::world::{Outcome, ToolCall, Tools};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};

use super::made_up::MadeUp;
use super::rehearsal::journal;
use super::trouble::ToolTrouble;

pub struct Ledger {
    pub store: Arc<dyn Store>,
    /// The job that is drilled.
    pub job: JobId,
    pub made_up: Arc<MadeUp>,
    /// The id of the call that is to fail, and how.
    pub trouble: Option<(String, ToolTrouble)>,
    pub crash: Arc<Notify>,
    /// By call id, which for a child is that of the call that made it. Checks and listings are left out.
    pub calls: Mutex<BTreeMap<String, Account>>,
}

#[derive(Clone, Debug, Default)]
pub struct Account {
    pub tool: String,
    pub sends: u32,
    pub effects: u32,
    result: Option<Value>,
}

impl Ledger {
    /// The truthful answer, if this call is a `check` asking after another.
    async fn finding(&self, call: &ToolCall) -> Option<Value> {
        let asked_after = call.args.get("call_id")?;
        let result = self.calls.lock().await.get(&*asked_after.text())?.result.clone();
        Some(json!({"ran": result.is_some(), "result": result}))
    }

    /// What the call returned, if it ran.
    pub async fn result(&self, call: &str) -> Option<Value> {
        self.calls.lock().await.get(call)?.result.clone()
    }

    /// The step and the id of the drilled job's own call behind this one, which may be a child's or a courier's.
    async fn origin(&self, call: &ToolCall) -> Option<(StepId, String)> {
        let journal = journal(&self.store.load(&self.job).await.ok()??).ok()?;
        let spawning = journal.iter().find_map(|record| match record {
            Record::Spawned { step, child, .. } if *child == call.job.id => Some(step),
            _ => None,
        });
        journal.iter().find_map(|record| match record {
            Record::Planned { step, call_id, .. } if *call_id == call.id || Some(step) == spawning => {
                Some((step.clone(), call_id.clone()))
            }
            _ => None,
        })
    }

    /// Takes the config's word for what a tool does, unless the config itself belies it.
    fn effect(&self, tool: &str, step: &StepId) -> Effect {
        let policy = self.made_up.settings.tool(tool);
        match policy.and_then(|policy| policy.effect).unwrap_or_default() {
            Effect::None if self.made_up.step_of(step).is_some_and(|step| step.undo.is_some()) => Effect::Once,
            effect => effect,
        }
    }

    /// Returns what goes wrong with the call, and else its result.
    async fn receive(&self, call: &ToolCall) -> Result<Value, ToolTrouble> {
        let (step, id) = self.origin(call).await.unwrap_or_else(|| (StepId::default(), call.id.clone()));
        let mut calls = self.calls.lock().await;
        let account = calls.entry(id.clone()).or_default();
        (account.tool, account.sends) = (call.tool.clone(), account.sends + 1);
        let trouble = self.trouble.as_ref().filter(|(struck, _)| *struck == id).map(|(_, trouble)| *trouble);
        let trouble = trouble.filter(|trouble| account.sends == 1 || *trouble == ToolTrouble::Refusal);
        if let Some(trouble @ (ToolTrouble::Refusal | ToolTrouble::Unreachable)) = trouble {
            return Err(trouble);
        }
        account.effects = match self.effect(&call.tool, &step) {
            Effect::None => 0,
            Effect::Idempotent => 1,
            Effect::Once => account.effects + 1,
        };
        let result = account.result.insert(self.made_up.result(&step)).clone();
        trouble.map_or(Ok(result), Err)
    }
}

#[async_trait]
impl Tools for Ledger {
    async fn call(&self, call: ToolCall) -> Outcome {
        if let Some(server) = whole_server(&call.tool) {
            return Outcome::Done(self.made_up.listing(server).into());
        }
        if let Some(finding) = self.finding(&call).await {
            return Outcome::Done(finding.into());
        }
        match self.receive(&call).await {
            Ok(result) => Outcome::Done(result.into()),
            Err(ToolTrouble::Refusal) => Outcome::Refused(Fault::new(Class::Invalid, "the tool said no")),
            Err(ToolTrouble::Unreachable) => Outcome::NotRun(Fault::new(Class::Network, "connection refused")),
            Err(ToolTrouble::TimeoutAfterActing) => {
                let timeout = self.made_up.settings.tool(&call.tool).map(|policy| policy.timeout).unwrap_or_default();
                tokio::time::sleep(timeout).await;
                Outcome::Unknown(crate::http::timed_out(timeout))
            }
            Err(ToolTrouble::CrashAfterActing) => {
                self.crash.notify_one();
                std::future::pending().await
            }
        }
    }
}
