//! The provider actor: it owns one provider's lanes, grants permits and hears outcomes. It makes no
//! request itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use super::context::{Context, persist};
use super::lanes::Permit;
use super::{Alarm, Owned, answer, supervisor, tell};
use crate::alert::Alert;
use crate::fault::{Class, Fault};
use crate::lane::{Denial, Gate, Grant, Lane, LaneId, LaneStatus, Memory, Report, Request, Stall, TOOLS};

/// Callers of the gateway choose the names of models.
const MOST_LANES: usize = 1000;

type Waiter = oneshot::Sender<Result<Permit, Denial>>;

pub enum Message {
    Join {
        lane: LaneId,
        request: Request,
        reply: Waiter,
    },
    Settle {
        lane: LaneId,
        grant: Grant,
        report: Report,
        reply: Option<oneshot::Sender<Option<Fault>>>,
    },
    /// Answered once it is durable.
    Pause(bool, oneshot::Sender<()>),
    Redrive(LaneId, oneshot::Sender<()>),
    Reconfigure,
    Status(oneshot::Sender<Vec<LaneStatus>>),
    /// Answered once all that came before is durable.
    Flush(oneshot::Sender<()>),
    Alarm,
}

/// What survives a restart. This is a stored format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Saved {
    paused: bool,
    lanes: BTreeMap<LaneId, Memory>,
}

type Deferred = Box<dyn FnOnce() + Send>;

/// A new state to store, and the answers that must not be given before it is.
struct Save {
    note: String,
    alerts: Vec<Alert>,
    then: Vec<Deferred>,
}

/// Each permit holds a receiver, so this is closed when none is out.
pub type PermitsOut = tokio::sync::watch::Sender<()>;

pub struct Provider {
    pub name: String,
    pub permits_out: PermitsOut,
    pub context: Arc<Context>,
    pub supervisor: ActorRef<supervisor::Message>,
}

pub struct State {
    lanes: BTreeMap<LaneId, (Lane<Waiter>, Option<Gate>)>,
    /// The gate last announced for the provider as a whole.
    whole: Gate,
    saved: Saved,
    alarm: Alarm,
    saves: mpsc::UnboundedSender<Save>,
    _saver: Owned,
}

impl Actor for Provider {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        let (saves, queue) = mpsc::unbounded_channel();
        let _saver = Owned::spawn(save_in_order(self.context.clone(), self.note_name(), queue));
        Ok(State {
            lanes: BTreeMap::new(),
            whole: Gate::default(),
            saved: Saved::default(),
            alarm: Alarm::default(),
            saves,
            _saver,
        })
    }

    async fn post_start(&self, myself: ActorRef<Message>, state: &mut State) -> Result<(), ActorProcessingErr> {
        // After a crash, the requests that the last actor allowed still count against `concurrency`.
        // The wait is bounded, since a program's permit may be out for hours.
        if tokio::time::timeout(crate::time::MINUTE, self.permits_out.closed()).await.is_err() {
            tracing::warn!(provider = self.name, "going on while requests from before its crash are still in flight");
        }
        let name = self.note_name();
        if let Some(note) = persist(|| self.context.store.note(&name)).await {
            state.saved = serde_json::from_str(&note).unwrap_or_else(|error| {
                tracing::error!(provider = self.name, %error, "its stored halts and counts cannot be read; starting without");
                Saved::default()
            });
        }
        self.open_known_lanes(state);
        self.serve_all(&myself, state, None);
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let now = self.context.now();
        match message {
            Message::Join { lane, request, reply } => {
                let id = self.context.settings().pooled(&lane);
                if state.lanes.len() >= MOST_LANES && !state.lanes.contains_key(&id) && self.name != TOOLS {
                    let message = format!("a provider serves at most {MOST_LANES} models between restarts");
                    answer(reply, Err(Denial::NeverFits(Fault::new(Class::Invalid, message))));
                    return Ok(());
                }
                if let Some((reply, denial)) = self.lane(state, &id).join(request, reply, now) {
                    answer(reply, Err(denial));
                }
                self.serve(&myself, state, &id);
            }
            Message::Settle { lane, grant, report, reply } => {
                let reread = self.lane(state, &lane).settle(&grant, report, now);
                self.serve(&myself, state, &lane);
                self.announce_whole(state);
                reply.into_iter().for_each(|reply| answer(reply, reread.clone()));
            }
            Message::Pause(paused, reply) => {
                state.saved.paused = paused;
                state.lanes.values_mut().for_each(|(lane, _)| if paused { lane.pause() } else { lane.resume() });
                self.serve_all(&myself, state, Some(reply));
            }
            Message::Redrive(lane, reply) => {
                let id = self.context.settings().pooled(&lane);
                self.lane(state, &id).redrive();
                self.serve(&myself, state, &id);
                answer(reply, ());
            }
            Message::Reconfigure => {
                let settings = self.context.settings();
                state.lanes.iter_mut().for_each(|(id, (lane, _))| lane.configure(settings.lane(id)));
                self.open_known_lanes(state);
                self.serve_all(&myself, state, None);
            }
            Message::Status(reply) => {
                answer(reply, state.lanes.values_mut().map(|(lane, _)| lane.status(now)).collect())
            }
            Message::Flush(reply) => self.serve_all(&myself, state, Some(reply)),
            Message::Alarm => {
                state.alarm.rang();
                self.serve_all(&myself, state, None);
            }
        }
        Ok(())
    }
}

impl Provider {
    fn note_name(&self) -> String {
        format!("provider/{}", self.name)
    }

    /// Opens the lanes that the config names or that have a past, so that `status` shows them.
    fn open_known_lanes(&self, state: &mut State) {
        let settings = self.context.settings();
        let models = settings.tasks.values().flat_map(|task| task.all_agents()).flat_map(|agent| agent.models());
        let tools = settings.tools.keys().filter(|_| self.name == TOOLS).map(|tool| LaneId::of_tool(tool));
        let named = models.filter(|model| model.provider() == self.name).map(|model| settings.pooled(model));
        for id in named.chain(tools).chain(state.saved.lanes.keys().cloned()).collect::<Vec<_>>() {
            self.lane(state, &id);
        }
    }

    fn lane<'a>(&self, state: &'a mut State, id: &LaneId) -> &'a mut Lane<Waiter> {
        let (lane, _) = state.lanes.entry(id.clone()).or_insert_with(|| {
            let memory = state.saved.lanes.get(id).cloned().unwrap_or_default();
            let mut lane = Lane::new(id.clone(), self.context.settings().lane(id), memory, self.context.now());
            if state.saved.paused {
                lane.pause();
            }
            (lane, None)
        });
        lane
    }

    fn serve_all(&self, myself: &ActorRef<Message>, state: &mut State, when_saved: Option<oneshot::Sender<()>>) {
        for id in state.lanes.keys().cloned().collect::<Vec<_>>() {
            self.serve(myself, state, &id);
        }
        self.announce_whole(state);
        if let Some(reply) = when_saved {
            state.save(Vec::new(), vec![Box::new(|| answer(reply, ()))]);
        }
    }

    /// Stalled if it is paused, or if every lane that it has is.
    fn announce_whole(&self, state: &mut State) {
        let gates = state.lanes.values().map(|(_, gate)| gate.as_ref().filter(|gate| gate.stall.is_some()));
        let stalled = gates.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max_by_key(|gate| gate.room));
        let whole = match state.saved.paused {
            true => Gate { room: 0, failing: false, stall: Some(Stall::paused(&self.name, &self.name)) },
            false => stalled.cloned().unwrap_or_default(),
        };
        if whole != state.whole {
            state.whole = whole.clone();
            tell(&self.supervisor, supervisor::Message::Gate(LaneId::whole(&self.name), whole));
        }
    }

    /// Answers every waiter that can be answered, and tells the supervisor and the store what changed.
    fn serve(&self, myself: &ActorRef<Message>, state: &mut State, id: &LaneId) {
        let Some((lane, announced)) = state.lanes.get_mut(id) else { return };
        let now = self.context.now();
        let mut answers: Vec<Deferred> = Vec::new();
        while let Some((reply, verdict)) = lane.poll(now) {
            let permit = |grant| Permit {
                lane: id.clone(),
                grant,
                provider: myself.clone(),
                _out: self.permits_out.subscribe(),
                if_dropped: Some(Report::Unused),
            };
            let verdict = verdict.map(permit);
            answers.push(Box::new(|| answer(reply, verdict)));
        }

        // The supervisor hears first, so that it does not send a denied job straight back.
        let gate = lane.gate();
        if announced.as_ref() != Some(&gate) {
            log_change(id, announced.as_ref(), &gate);
            tell(&self.supervisor, supervisor::Message::Gate(id.clone(), announced.insert(gate).clone()));
        }
        if let Some(at) = lane.wake_at() {
            let myself = myself.clone();
            state.alarm.set(at, now, move || tell(&myself, Message::Alarm));
        }

        // A request is counted against the day before it is sent, or a crash would forget it.
        let alerts = lane.take_alerts();
        let blank = Memory::default();
        if lane.memory() == state.saved.lanes.get(id).unwrap_or(&blank) && alerts.is_empty() {
            return answers.into_iter().for_each(|answer| answer());
        }
        state.saved.lanes.insert(id.clone(), lane.memory().clone());
        state.saved.lanes.retain(|_, memory| *memory != blank);
        state.save(alerts, answers);
    }
}

impl State {
    fn save(&self, alerts: Vec<Alert>, then: Vec<Deferred>) {
        // The saver lives as long as this state does.
        drop(self.saves.send(Save { note: crate::json::encode(&self.saved), alerts, then }));
    }
}

fn log_change(lane: &LaneId, old: Option<&Gate>, new: &Gate) {
    let state = |gate: &Gate| gate.stall.as_ref().map(|stall| stall.state);
    match (old.map(state), &new.stall) {
        (Some(was), _) if was == state(new) => {}
        (Some(_), Some(stall)) => tracing::warn!(%lane, detail = stall.message, "lane {}", stall.state),
        (Some(_), None) => tracing::info!(%lane, "lane ready"),
        (None, _) => {}
    }
}

/// Runs beside the actor, so that a store that is down delays grants and not `status`.
async fn save_in_order(context: Arc<Context>, name: String, mut queue: mpsc::UnboundedReceiver<Save>) {
    while let Some(mut save) = queue.recv().await {
        while let Ok(later) = queue.try_recv() {
            save.note = later.note;
            save.alerts.extend(later.alerts);
            save.then.extend(later.then);
        }
        persist(|| context.set_note(&name, save.note.clone(), save.alerts.clone())).await;
        save.then.into_iter().for_each(|then| then());
    }
}
