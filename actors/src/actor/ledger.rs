//! What a provider keeps in the store: its pause, and its lanes' halts and daily counts.
//!
//! It is written as changes to whatever the store holds, since several hosts may keep the same one.
//! This runs beside the actor, so that a store that is down delays grants and not `status`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::context::{Context, persist};
use super::peers::Notice;
use crate::alert::Alert;
use crate::lane::{Credit, Draw, Gate, Lane, LaneId, Memory, Stall, TOOLS};
use crate::settings::Settings;
use crate::store::Note;
use crate::time::{MINUTE, Timestamp, between};

/// This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    pub paused: bool,
    pub lanes: BTreeMap<LaneId, Memory>,
    /// When each topic last had an alert, so that trouble which every host meets is reported once.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    alerted: BTreeMap<String, Timestamp>,
}

pub enum Change {
    Paused(bool),
    Lane { id: LaneId, from: Box<Memory>, to: Box<Memory> },
    Draw(LaneId, Draw),
}

pub type Deferred = Box<dyn FnOnce() + Send>;

/// Changes to store, and the answers that must wait until they are stored. An empty one asks for
/// what other hosts have stored.
#[derive(Default)]
pub struct Save {
    pub changes: Vec<Change>,
    pub alerts: Vec<Alert>,
    pub then: Vec<Deferred>,
}

/// What the store holds now.
pub struct Synced {
    pub saved: Saved,
    /// How many changes were stored since the last report.
    pub changes: usize,
    pub credits: Vec<(LaneId, Credit)>,
}

pub fn note_name(provider: &str) -> String {
    format!("provider/{provider}")
}

impl Saved {
    pub fn read(provider: &str, note: Option<&str>) -> Self {
        note.map_or(Ok(Self::default()), serde_json::from_str).unwrap_or_else(|error| {
            tracing::error!(provider, %error, "its stored halts and counts cannot be read; going on without");
            Self::default()
        })
    }

    /// The lanes that the config names, or that have a past.
    pub fn known_lanes(&self, provider: &str, settings: &Settings) -> Vec<LaneId> {
        let models = settings.tasks.values().flat_map(|task| task.all_agents()).flat_map(|agent| agent.models());
        let tools = settings.tools.keys().filter(|_| provider == TOOLS).map(|tool| LaneId::of_tool(tool));
        let named = models.filter(|model| model.provider() == provider).map(|model| settings.pooled(model));
        named.chain(tools).chain(self.lanes.keys().cloned()).collect()
    }

    /// The lane as it was left.
    pub fn lane<W>(&self, id: &LaneId, settings: &Settings, now: Timestamp) -> Lane<W> {
        let mut lane = Lane::new(id.clone(), settings.lane(id), self.lanes.get(id).cloned().unwrap_or_default(), now);
        if self.paused {
            lane.pause();
        }
        lane
    }

    /// The provider is stalled if it is paused, or if every lane that it has is.
    pub fn whole_gate<'a>(&self, provider: &str, lanes: impl Iterator<Item = Option<&'a Gate>>) -> Gate {
        if self.paused {
            return Gate { room: 0, failing: false, stall: Some(Stall::paused(provider, provider)) };
        }
        let stalled: Option<Vec<_>> = lanes.map(|gate| gate.filter(|gate| gate.stall.is_some())).collect();
        stalled.into_iter().flatten().max_by_key(|gate| gate.room).cloned().unwrap_or_default()
    }

    fn apply(&mut self, changes: &[Change], now: Timestamp) -> Vec<(LaneId, Credit)> {
        let mut credits = Vec::new();
        for change in changes {
            match change {
                Change::Paused(paused) => self.paused = *paused,
                Change::Lane { id, from, to } => self.lanes.entry(id.clone()).or_default().merge(from, to, now),
                Change::Draw(id, draw) => {
                    credits.push((id.clone(), self.lanes.entry(id.clone()).or_default().draw(draw, now)));
                }
            }
        }
        self.lanes.retain(|_, memory| *memory != Memory::default());
        credits
    }

    fn keep_untold(&mut self, alerts: &mut Vec<Alert>, now: Timestamp) {
        self.alerted.retain(|_, at| between(*at, now).max(between(now, *at)) < MINUTE);
        alerts.retain(|alert| *self.alerted.entry(alert.topic()).or_insert(now) == now);
    }
}

pub struct Ledger {
    context: Arc<Context>,
    provider: String,
    /// The provider's note, as it was last read or written.
    stored: Option<String>,
}

impl Ledger {
    pub async fn open(context: Arc<Context>, provider: String) -> Self {
        let mut ledger = Self { context, provider, stored: None };
        ledger.read().await;
        ledger
    }

    fn name(&self) -> String {
        note_name(&self.provider)
    }

    async fn read(&mut self) {
        let name = self.name();
        self.stored = persist(|| self.context.store.note(&name)).await;
    }

    pub fn saved(&self) -> Saved {
        Saved::read(&self.provider, self.stored.as_deref())
    }

    /// Redrives a lane in the store, when it has no actor on this host.
    pub async fn redrive(mut self, id: LaneId) {
        let saved = self.saved();
        let Some(from) = saved.lanes.get(&id).cloned().map(Box::new) else { return };
        let mut lane = saved.lane::<()>(&id, &self.context.settings(), self.context.now());
        lane.redrive();
        self.write(&[Change::Lane { id, from, to: Box::new(lane.memory().clone()) }], &[]).await;
        self.context.notify(Notice::Provider(self.provider.clone()));
    }

    pub async fn keep(mut self, mut queue: mpsc::UnboundedReceiver<Save>, report: impl Fn(Synced)) {
        while let Some(mut save) = queue.recv().await {
            while let Ok(later) = queue.try_recv() {
                save.changes.extend(later.changes);
                save.alerts.extend(later.alerts);
                save.then.extend(later.then);
            }
            let is_shared = self.context.peers.is_some();
            let mut credits = Vec::new();
            if !save.changes.is_empty() || !save.alerts.is_empty() {
                credits = self.write(&save.changes, &save.alerts).await;
                self.context.notify(Notice::Provider(self.provider.clone()));
            } else if is_shared {
                self.read().await;
            }
            if is_shared {
                report(Synced { saved: self.saved(), changes: save.changes.len(), credits });
            }
            save.then.into_iter().for_each(|then| then());
        }
    }

    async fn write(&mut self, changes: &[Change], alerts: &[Alert]) -> Vec<(LaneId, Credit)> {
        loop {
            let (mut saved, mut alerts, now) = (self.saved(), alerts.to_vec(), self.context.now());
            let credits = saved.apply(changes, now);
            if self.context.peers.is_some() {
                saved.keep_untold(&mut alerts, now);
            }
            let note = Note { name: self.name(), was: self.stored.clone(), value: crate::json::encode(&saved), alerts };
            if persist(|| self.context.swap_note(note.clone())).await {
                self.stored = Some(note.value);
                return credits;
            }
            self.read().await;
        }
    }
}
