//! The provider actor: it owns one provider's lanes, grants permits and hears outcomes. It makes no
//! request itself.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::{mpsc, oneshot};

use super::context::Context;
use super::lanes::{Permit, Stage};
use super::ledger::{Change, Deferred, Ledger, Save, Saved, Synced};
use super::peers::Census;
use super::{Alarm, Owned, answer, supervisor, tell};
use crate::fault::{Class, Fault};
use crate::lane::{Denial, Feedback, Gate, Grant, Lane, LaneId, LaneStatus, Request, TOOLS};

/// Bounds a provider's lanes, since callers of the gateway can name any model.
const MOST_LANES: usize = 1000;

type Waiter = oneshot::Sender<Result<Permit, Denial>>;

pub(crate) enum Message {
    Join {
        lane: LaneId,
        request: Request,
        reply: Waiter,
    },
    Settle {
        lane: LaneId,
        grant: Grant,
        feedback: Feedback,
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
    Beat(Arc<Census>),
    /// Another host has written to the ledger.
    Refresh,
    Synced(Synced),
}

/// Each permit holds a receiver, so this is closed when none is out.
pub type PermitsOut = tokio::sync::watch::Sender<()>;

pub(crate) struct Provider {
    pub name: String,
    pub permits_out: PermitsOut,
    pub context: Arc<Context>,
    pub supervisor: ActorRef<supervisor::Message>,
}

pub struct State {
    lanes: BTreeMap<LaneId, (Lane<Waiter>, Option<Gate>)>,
    /// The gate last announced for the provider as a whole.
    whole: Gate,
    /// The state as last sent to the ledger, or received from it.
    saved: Saved,
    /// How many changes the ledger has not yet confirmed. Until that is zero, its reports are out of date.
    unsynced: usize,
    saves: mpsc::UnboundedSender<Save>,
    ledger: Option<Owned>,
    /// The term of the host's lease in which the lanes got their shares.
    term: Option<u64>,
    alarm: Alarm,
}

impl Actor for Provider {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        Ok(State {
            lanes: BTreeMap::new(),
            whole: Gate::default(),
            saved: Saved::default(),
            unsynced: 0,
            // `post_start` opens the ledger, since this runs on the supervisor's task and must not wait.
            saves: mpsc::unbounded_channel().0,
            ledger: None,
            term: self.context.term(),
            alarm: Alarm::default(),
        })
    }

    async fn post_start(&self, myself: ActorRef<Message>, state: &mut State) -> Result<(), ActorProcessingErr> {
        // After a crash, the requests that the last actor allowed still count against `concurrency`.
        // The wait is bounded, since a program's permit may be out for hours.
        if tokio::time::timeout(crate::time::MINUTE, self.permits_out.closed()).await.is_err() {
            tracing::warn!(provider = self.name, "going on while requests from before its crash are still in flight");
        }
        if let Some(peers) = &self.context.peers {
            peers.bids.lock().retain(|lane, _| lane.provider() != self.name);
        }
        let ledger = Ledger::open(self.context.clone(), self.name.clone()).await;
        let ((saves, queue), reader) = (mpsc::unbounded_channel(), myself.clone());
        (state.saved, state.saves) = (ledger.saved(), saves);
        state.ledger = Some(Owned::spawn(ledger.keep(queue, move |synced| tell(&reader, Message::Synced(synced)))));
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
        // ractor does not supervise the ledger's task, and without it no grant would be stored.
        if state.saves.is_closed() {
            return Err("its ledger has panicked".into());
        }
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
            Message::Settle { lane, grant, feedback, reply } => {
                let reread = self.lane(state, &lane).settle(&grant, feedback, now);
                self.serve(&myself, state, &lane);
                self.announce_whole(state);
                reply.into_iter().for_each(|reply| answer(reply, reread.clone()));
            }
            Message::Pause(paused, reply) => {
                state.set_paused(paused);
                state.save(Save { changes: vec![Change::Paused(paused)], ..Save::default() });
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
            Message::Beat(census) => {
                self.confer(state, &census);
                self.serve_all(&myself, state, None);
                state.save(Save::default());
            }
            Message::Refresh => state.save(Save::default()),
            Message::Synced(synced) => {
                self.adopt(state, synced);
                self.serve_all(&myself, state, None);
            }
        }
        Ok(())
    }
}

impl Provider {
    fn confer(&self, state: &mut State, census: &Arc<Census>) {
        // A beat that waited in the mailbox may be from before a gap in the lease.
        let Some(peers) = self.context.peers.as_ref().filter(|peers| Arc::ptr_eq(&peers.census(), census)) else {
            return;
        };
        let now = self.context.now();
        let bids = state
            .lanes
            .iter_mut()
            .filter_map(|(id, (lane, _))| Some((id.clone(), lane.confer(&census.table(id), now)?)));
        peers.bids.lock().extend(bids);
        state.term = peers.term();
    }

    /// Takes up what other hosts have stored.
    fn adopt(&self, state: &mut State, Synced { saved, changes, credits }: Synced) {
        state.unsynced -= changes;
        let (is_current, now) = (state.unsynced == 0, self.context.now());
        if is_current && saved.paused != state.saved.paused {
            state.set_paused(saved.paused);
        }
        let ids: BTreeSet<_> = state.lanes.keys().chain(saved.lanes.keys()).cloned().collect();
        for id in ids {
            let (lane, stored) = (self.lane(state, &id), saved.lanes.get(&id).cloned().unwrap_or_default());
            lane.adopt_counts(&stored, credits.iter().filter(|(lane, _)| *lane == id).map(|(_, credit)| *credit));
            if is_current {
                lane.adopt_block(&stored, now);
            }
            let memory = lane.memory().clone();
            state.saved.lanes.insert(id, memory);
        }
    }

    /// Opens lanes before their first request, so that `status` shows them.
    fn open_known_lanes(&self, state: &mut State) {
        for id in state.saved.known_lanes(&self.name, &self.context.settings()) {
            self.lane(state, &id);
        }
    }

    fn lane<'a>(&self, state: &'a mut State, id: &LaneId) -> &'a mut Lane<Waiter> {
        let (lane, _) = state.lanes.entry(id.clone()).or_insert_with(|| {
            let mut lane = state.saved.lane(id, &self.context.settings(), self.context.now());
            // A program's lane is not shared, since its `concurrency` guards the host that it runs on.
            if self.context.peers.is_some() && !(self.name == TOOLS && crate::program::is_start(id.model())) {
                lane = lane.shared();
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
            state.save(Save { then: vec![Box::new(|| answer(reply, ()))], ..Save::default() });
        }
    }

    fn announce_whole(&self, state: &mut State) {
        let whole = state.saved.whole_gate(&self.name, state.lanes.values().map(|(_, gate)| gate.as_ref()));
        if whole != state.whole {
            state.whole = whole.clone();
            tell(&self.supervisor, supervisor::Message::Gate(LaneId::whole(&self.name), whole));
        }
    }

    /// Answers every waiter that can be answered, and tells the supervisor and the store what changed.
    fn serve(&self, myself: &ActorRef<Message>, state: &mut State, id: &LaneId) {
        let Some((lane, announced)) = state.lanes.get_mut(id) else { return };
        let now = self.context.now();
        // Without a lease, other hosts may have taken this one's shares. The next beat serves the waiters.
        let has_lease = state.term.is_some() && state.term == self.context.term();
        let mut answers: Vec<Deferred> = Vec::new();
        while has_lease && let Some((reply, verdict)) = lane.poll(now) {
            let permit = |grant| Permit {
                lane: id.clone(),
                grant,
                provider: myself.clone(),
                _out: self.permits_out.subscribe(),
                stage: Stage::Granted,
                client: None,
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
        if let Some(at) = lane.wake_at().filter(|_| has_lease) {
            let myself = myself.clone();
            state.alarm.set(at, now, move || tell(&myself, Message::Alarm));
        }

        // A request is counted against the day before it is sent, or a crash would forget it.
        let (mut changes, told) = (Vec::new(), state.saved.lanes.entry(id.clone()).or_default());
        if lane.memory() != told {
            let from = Box::new(std::mem::replace(told, lane.memory().clone()));
            changes.push(Change::Lane { id: id.clone(), from, to: Box::new(told.clone()) });
        }
        if changes.is_empty() {
            answers.drain(..).for_each(|answer| answer());
        }
        changes.extend(lane.take_draw().map(|draw| Change::Draw(id.clone(), draw)));
        let alerts = lane.take_alerts();
        if !changes.is_empty() || !alerts.is_empty() {
            state.save(Save { changes, alerts, then: answers });
        }
    }
}

impl State {
    fn set_paused(&mut self, paused: bool) {
        self.saved.paused = paused;
        self.lanes.values_mut().for_each(|(lane, _)| if paused { lane.pause() } else { lane.resume() });
    }

    fn save(&mut self, save: Save) {
        self.unsynced += save.changes.len();
        // The ledger lives as long as this state does.
        drop(self.saves.send(save));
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
