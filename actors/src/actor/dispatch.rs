//! Decides how many jobs to take from each queue. The backlog itself stays in the store.

use std::collections::{BTreeMap, BTreeSet};

use super::holdings::Holdings;
use super::shares::{Share, deal};
use super::suspects;
use crate::fault::Reason;
use crate::job::Queue;
use crate::lane::{Gate, LaneId, LaneState, Stall, TOOLS, Turns};
use crate::settings::Settings;
use crate::store::Want;

/// The most that is claimed from one queue at a time.
const BATCH: usize = 256;
/// How many empty queues are still claimed from, which saves their next job a round trip.
const REMEMBERED: usize = 16;

/// The latest gate from each lane: how much room it has, and why it is stalled.
#[derive(Clone, Debug, Default)]
pub struct Gates {
    lanes: BTreeMap<LaneId, Gate>,
    /// The treasury's latest gate for each queue that waits for money.
    purses: BTreeMap<Queue, Gate>,
    /// The models that each program has asked for since the daemon started.
    uses: BTreeMap<LaneId, BTreeSet<LaneId>>,
    pub draining: bool,
    /// Another host takes jobs, so they do not wait for this one's drain.
    pub has_relief: bool,
    /// A job suspected of crashing the daemon runs alone, or is about to.
    is_isolating: bool,
}

impl Gates {
    fn of(&self, queue: &Queue, settings: &Settings) -> Vec<Gate> {
        if self.draining {
            let message = "the daemon is draining. To go on: rienda drain --resume".into();
            return vec![Gate {
                room: 0,
                failing: false,
                stall: Some(Stall::indefinite(LaneState::Paused, Reason::Paused, message)),
            }];
        }
        self.of_lanes(queue, settings)
    }

    fn of_lanes(&self, queue: &Queue, settings: &Settings) -> Vec<Gate> {
        if queue.money().is_some() {
            let unknown = || {
                let message = "it waits for a budget; `rienda status` shows them".into();
                let stall =
                    Stall { hopeless_from: None, ..Stall::indefinite(LaneState::Sleeping, Reason::Budget, message) };
                Gate { room: 0, failing: false, stall: Some(stall) }
            };
            return vec![self.purses.get(&queue.whole()).cloned().unwrap_or_else(unknown)];
        }
        queue
            .lanes()
            .map(|lane| self.in_the_way(&lane, settings).unwrap_or_else(|| self.get(&lane, settings)))
            .collect()
    }

    fn get(&self, lane: &LaneId, settings: &Settings) -> Gate {
        self.lanes.get(&settings.pooled(lane)).cloned().unwrap_or_default()
    }

    /// The lane of the client whose share this is, if it has one and its jobs wait to ask a model.
    fn client_lane(share: &Queue, settings: &Settings) -> Option<LaneId> {
        settings.client_lane(share.client()).filter(|_| share.lanes().next().is_some_and(|it| it.provider() != TOOLS))
    }

    /// For a program, the gate of a stalled model that it would ask. Before it has asked any, that is
    /// certain only if all of its providers are stalled.
    fn in_the_way(&self, program: &LaneId, settings: &Settings) -> Option<Gate> {
        let providers = settings.programs.get(program)?;
        let stalled = |lane: &LaneId| {
            Some(self.get(lane, settings)).filter(|it| it.stall.as_ref().is_some_and(|stall| stall.diverts))
        };
        match self.uses.get(program) {
            Some(models) => models.iter().filter_map(stalled).min_by_key(|gate| gate.room),
            None => {
                let all: Option<Vec<_>> = providers.iter().map(|name| stalled(&LaneId::whole(name))).collect();
                all?.into_iter().max_by_key(|gate| gate.room)
            }
        }
    }

    /// The gate of the lane that a job from this queue would end up asking.
    fn serving(&self, queue: &Queue, settings: &Settings) -> Gate {
        let gates = self.of(queue, settings);
        if gates.is_empty() {
            return Gate { room: queue.width().map_or(BATCH, |width| width.max(1)), ..Gate::default() };
        }
        let is_passed_over = |gate: &Gate| gate.stall.as_ref().is_some_and(|stall| stall.diverts);
        // A lane that wants a probe takes one job, and must not keep the rest from their fallback.
        let open = gates.iter().find(|gate| !is_passed_over(gate)).filter(|gate| gate.room > 0);
        let probed = gates.iter().take_while(|gate| is_passed_over(gate)).find(|gate| gate.room > 0);
        open.or(probed).cloned().unwrap_or(Gate { room: 0, ..Gate::default() })
    }

    /// Why nothing in this queue can go now: the stall of each of its lanes. Empty if something can.
    pub fn stalls(&self, queue: &Queue, settings: &Settings) -> Vec<Stall> {
        if let Some(stall) = Self::client_lane(queue, settings).and_then(|lane| self.get(&lane, settings).stall) {
            return vec![stall];
        }
        let gates = if self.has_relief { self.of_lanes(queue, settings) } else { self.of(queue, settings) };
        let stalls: Option<Vec<_>> = gates.into_iter().map(|gate| gate.stall).collect();
        stalls.filter(|stalls| !stalls.is_empty()).unwrap_or_else(|| self.after_crashes(queue).into_iter().collect())
    }

    fn after_crashes(&self, queue: &Queue) -> Option<Stall> {
        let isolating =
            "a job that may have crashed the daemon is being tried alone; `rienda jobs --state running` shows it";
        let message = queue.width().map(suspects::explain).or_else(|| self.is_isolating.then(|| isolating.into()))?;
        Some(Stall { hopeless_from: None, ..Stall::indefinite(LaneState::Paused, Reason::Crash, message) })
    }

    /// False only if no queue has a stall with this reason.
    pub fn may_stall(&self, reason: Reason) -> bool {
        let mut stalls = self.lanes.values().filter_map(|gate| gate.stall.as_ref());
        matches!(reason, Reason::Crash | Reason::Budget)
            || (reason == Reason::Paused && self.draining)
            || stalls.any(|it| it.reason == reason)
    }
}

/// What a job was started for.
#[derive(Clone)]
pub struct Invitation {
    pub queue: Queue,
    /// Of several equal lanes, the one that had most room.
    pub seat: Option<LaneId>,
    /// A job that first waits for its client's lane must keep no other client from the model's.
    client: Option<LaneId>,
}

impl Invitation {
    /// The queue whose room the job takes up, until it has had a permit.
    fn counted_under(&self) -> Queue {
        self.client.as_ref().or(self.seat.as_ref()).map_or_else(|| self.queue.clone(), Queue::only)
    }
}

/// A queue as it was at the last look.
struct Known {
    shares: Vec<Share>,
    /// The share to ask for while none is known to hold jobs.
    likeliest: Queue,
    turns: Turns,
}

#[derive(Default)]
pub struct Dispatch {
    pub gates: Gates,
    pub holdings: Holdings,
    queues: BTreeMap<Queue, Known>,
    /// Jobs that were started from each queue and have not yet had a permit.
    invited: BTreeMap<Queue, usize>,
    turn: usize,
    /// Equal lanes with equal room take turns.
    seated: usize,
}

impl Dispatch {
    pub fn set_gate(&mut self, lane: LaneId, gate: Gate) {
        self.gates.lanes.insert(lane, gate);
    }

    pub fn note_use(&mut self, program: LaneId, model: LaneId) {
        let models = self.gates.uses.entry(program).or_default();
        if models.len() < REMEMBERED {
            models.insert(model);
        }
    }

    pub fn forget_provider(&mut self, provider: &str) {
        self.gates.lanes.retain(|lane, _| lane.provider() != provider);
    }

    /// Returns whether a share that was empty now holds jobs.
    pub fn set_backlog(&mut self, backlog: Vec<(Queue, i32)>) -> bool {
        let before: BTreeSet<_> =
            self.queues.values_mut().flat_map(|it| it.shares.drain(..)).map(|it| it.queue).collect();
        let is_news = backlog.iter().any(|(share, _)| !before.contains(share));
        for (share, priority) in backlog {
            let new = || Known { shares: Vec::new(), likeliest: share.clone(), turns: Turns::default() };
            self.queues.entry(share.whole()).or_insert_with(new).shares.push(Share::new(share, priority));
        }
        if self.queues.len() > self.waiting().count() + REMEMBERED {
            self.queues.retain(|_, known| !known.shares.is_empty());
        }
        // Drop the gate of a queue that has emptied: it says nothing of that queue's next job.
        self.gates.purses.retain(|queue, _| self.queues.get(queue).is_some_and(|known| !known.shares.is_empty()));
        is_news
    }

    pub fn set_purses(&mut self, purses: BTreeMap<Queue, Gate>) {
        // Invited jobs have not yet drawn their money, so the treasury has not counted them.
        let less_invited = |(queue, gate): (Queue, Gate)| {
            let room = gate.room.min(BATCH).saturating_sub(self.invited(&queue));
            (queue, Gate { room, ..gate })
        };
        self.gates.purses = purses.into_iter().map(less_invited).collect();
    }

    pub fn waiting_for_money(&self) -> Vec<Queue> {
        self.waiting().filter(|queue| queue.money().is_some()).cloned().collect()
    }

    fn waiting(&self) -> impl Iterator<Item = &Queue> {
        self.queues.iter().filter(|(_, known)| !known.shares.is_empty()).map(|(queue, _)| queue)
    }

    pub fn invite(&mut self, share: Queue, settings: &Settings) -> Invitation {
        let (queue, client) = (share.whole(), Gates::client_lane(&share, settings));
        // Money, unlike a lane's room, is gone once it is taken.
        self.gates.purses.get_mut(&queue).into_iter().for_each(|purse| purse.room = purse.room.saturating_sub(1));
        self.queues.get_mut(&queue).into_iter().for_each(|known| known.likeliest.clone_from(&share));
        let mut seats = self.seats(&queue, settings);
        if let Some(first) = self.seated.checked_rem(seats.len()) {
            seats.rotate_left(first);
            self.seated = self.seated.wrapping_add(1);
        }
        let seat = seats.into_iter().max_by_key(|(_, room)| *room).map(|(lane, _)| lane);
        let invitation = Invitation { queue, seat, client };
        *self.invited.entry(invitation.counted_under()).or_default() += 1;
        invitation
    }

    fn invited(&self, queue: &Queue) -> usize {
        self.invited.get(queue).copied().unwrap_or(0)
    }

    /// The room on each of a queue's equal lanes. With none that works it is empty, and the fallbacks serve.
    fn seats(&self, queue: &Queue, settings: &Settings) -> Vec<(LaneId, usize)> {
        let gates: Vec<_> = queue.equals().map(|lane| (self.gates.get(&lane, settings), lane)).collect();
        if self.gates.draining || gates.iter().all(|(gate, _)| gate.stall.as_ref().is_some_and(|it| it.diverts)) {
            return Vec::new();
        }
        let room = |(gate, lane): (Gate, LaneId)| {
            let room = gate.room.saturating_sub(self.invited(&Queue::only(&lane)));
            (lane, room)
        };
        gates.into_iter().map(room).collect()
    }

    pub fn admit(&mut self, invitation: &Invitation) {
        self.invited.entry(invitation.counted_under()).and_modify(|invited| *invited -= 1);
        self.invited.retain(|_, invited| *invited > 0);
    }

    /// The least width (jobs at a time) among the queues of crash suspects that have waiting or invited jobs.
    fn narrowest(&self) -> Option<usize> {
        self.waiting().chain(self.invited.keys()).filter_map(Queue::width).min()
    }

    pub fn present_gates(&self) -> Gates {
        Gates { is_isolating: self.narrowest() == Queue::alone().width(), ..self.gates.clone() }
    }

    /// What to claim from a queue, for all of its shares together.
    fn want(&self, queue: &Queue, narrowest: Option<usize>, waiting: usize, settings: &Settings) -> Option<Want> {
        if (queue.is_suspects() || narrowest == Queue::alone().width()) && queue.width() != narrowest {
            return None;
        }
        let gate = self.gates.serving(queue, settings);
        let seated = self.seats(queue, settings).into_iter().map(|(_, room)| room).reduce(usize::saturating_add);
        let on_their_way = if queue.money().is_some() { 0 } else { self.invited(queue) };
        let jobs = seated.unwrap_or(gate.room.saturating_sub(on_their_way));
        let bytes = self.holdings.allowance(queue, waiting.max(1), settings.max_running_bytes);
        let (untried_first, least_priority) = (gate.failing, i32::MIN);
        (jobs > 0 && bytes > 0).then(|| Want { queue: queue.clone(), jobs, bytes, untried_first, least_priority })
    }

    /// What the share's client may start, if it has limits of its own.
    fn room_of_client(&self, share: &Queue, settings: &Settings) -> Option<usize> {
        let lane = Gates::client_lane(share, settings)?;
        Some(self.gates.get(&lane, settings).room.saturating_sub(self.invited(&Queue::only(&lane))))
    }

    /// Whether a share that is known to hold jobs has room.
    pub fn has_work(&self, settings: &Settings) -> bool {
        let (narrowest, waiting) = (self.narrowest(), self.waiting().count());
        self.queues.iter().any(|(queue, known)| {
            known.shares.iter().any(|share| self.room_of_client(&share.queue, settings) != Some(0))
                && self.want(queue, narrowest, waiting, settings).is_some()
        })
    }

    /// Queues take turns to be first, so none starves at `max_running`. `limit` is the room that this leaves.
    pub fn wants(&mut self, settings: &Settings, limit: usize) -> Vec<Want> {
        let (narrowest, waiting) = (self.narrowest(), self.waiting().count());
        let wholes: Vec<_> =
            self.queues.keys().filter_map(|queue| self.want(queue, narrowest, waiting, settings)).collect();
        let mut wants = Vec::new();
        for whole in wholes {
            let Some(mut known) = self.queues.remove(&whole.queue) else { continue };
            let guess = [Share::new(known.likeliest.clone(), 0)];
            let shares = if known.shares.is_empty() { &guess[..] } else { &known.shares };
            let hands = deal(shares, whole.jobs.min(limit), |it| self.room_of_client(it, settings), &mut known.turns);
            wants.extend(hands.iter().map(|hand| Want {
                queue: hand.queue.clone(),
                jobs: hand.jobs,
                bytes: whole.bytes.div_ceil(hands.len()),
                untried_first: whole.untried_first,
                least_priority: hand.least_priority,
            }));
            self.queues.insert(whole.queue, known);
        }
        self.turn = self.turn.wrapping_add(1);
        let first = self.turn.checked_rem(wants.len()).unwrap_or(0);
        wants.rotate_left(first);
        wants
    }
}
