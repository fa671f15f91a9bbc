//! What is known of a job without reading its journal. This is a stored format.

use serde::{Deserialize, Serialize};

use crate::fault::{Fault, Reason};
use crate::id::JobId;
use crate::json::Json;
use crate::lane::{LaneId, Party};
use crate::money::Money;
use crate::step::StepId;
use crate::time::Timestamp;
use crate::usage::Usage;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    #[default]
    Queued,
    /// It has an actor.
    Running,
    /// It waits for a person.
    Held,
    Done,
    Dead,
    Cancelled,
}

impl State {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Dead | Self::Cancelled)
    }
}

/// What a queued job waits for: room on any one of some lanes, or money. Each share of a queue is a queue too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queue(pub String);

impl Queue {
    const SUSPECTS: &str = "suspects";
    const MONEY: &str = "$";
    /// Separates a queue's name from its share. Neither a lane's name nor JSON can hold it.
    const SHARE: &str = " \u{1f}";

    /// For jobs that need no lane to take their next step.
    pub fn immediate() -> Self {
        Self(String::new())
    }

    /// For jobs whose next request goes into a vendor's batch. They need no room on its lane.
    pub fn for_vendor_batch() -> Self {
        Self("vendor_batch".into())
    }

    /// For jobs that were caught in several crashes of the daemon, and resume this many at a time.
    pub fn suspects(width: usize) -> Self {
        Self(if width == 1 { Self::SUSPECTS.into() } else { format!("{}-{width}", Self::SUSPECTS) })
    }

    /// For a suspect beside which no other job may start.
    pub fn alone() -> Self {
        Self::suspects(0)
    }

    /// `None` unless it is a queue of suspects.
    pub fn width(&self) -> Option<usize> {
        match self.0.strip_prefix(Self::SUSPECTS)? {
            "" => Some(1),
            width => width.strip_prefix('-')?.parse().ok(),
        }
    }

    pub fn is_suspects(&self) -> bool {
        self.width().is_some()
    }

    pub fn of(lanes: &[LaneId]) -> Self {
        Self(lanes.iter().map(LaneId::as_str).collect::<Vec<_>>().join(" "))
    }

    pub fn only(lane: &LaneId) -> Self {
        Self(lane.to_string())
    }

    /// The first `equals` of the lanes are as good as each other.
    pub fn among(lanes: &[LaneId], equals: usize) -> Self {
        if equals > 1 { Self(format!("{} ={equals}", Self::of(lanes).0)) } else { Self::of(lanes) }
    }

    /// For jobs that wait for a budget. The treasury says when there is room.
    pub fn for_money(expenses: &str) -> Self {
        Self(format!("{}{expenses}", Self::MONEY))
    }

    pub fn money(&self) -> Option<&str> {
        self.parts().0.strip_prefix(Self::MONEY)
    }

    /// The share of the queue for a client's batch, or its lone jobs. The immediate and suspects' queues have none.
    pub fn within(&self, client: Option<&str>, batch: Option<&str>) -> Self {
        if client.or(batch).is_none() || self.0.is_empty() || self.is_suspects() {
            return self.clone();
        }
        Self(format!("{}{}{}:{}", self.0, Self::SHARE, client.unwrap_or_default(), Party::of(client, batch).batch))
    }

    /// The queue that it is a share of.
    pub fn whole(&self) -> Self {
        Self(self.parts().0.to_owned())
    }

    pub fn client(&self) -> Option<&str> {
        Some(self.parts().1?.0).filter(|client| !client.is_empty())
    }

    pub fn party(&self) -> Party {
        let batch = self.parts().1.and_then(|(_, batch)| batch.parse().ok());
        Party { batch: batch.unwrap_or(0), ..Party::of(self.client(), None) }
    }

    fn parts(&self) -> (&str, Option<(&str, &str)>) {
        self.0.split_once(Self::SHARE).map_or((&self.0, None), |(whole, share)| (whole, share.split_once(':')))
    }

    /// The lanes that are as good as each other. Empty unless there are several.
    pub fn equals(&self) -> impl Iterator<Item = LaneId> {
        let equals = self.0.split(' ').find_map(|word| word.strip_prefix('=')?.parse().ok());
        self.lanes().take(equals.unwrap_or(0))
    }

    /// In order of preference.
    pub fn lanes(&self) -> impl Iterator<Item = LaneId> {
        self.0.split(' ').filter(|_| !self.0.starts_with(Self::MONEY)).filter_map(|lane| lane.parse().ok())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub state: State,
    pub reason: Option<Reason>,
    pub queue: Option<Queue>,
    /// When it moves to the immediate queue: the end of its sleep, or its deadline.
    pub wake_at: Option<Timestamp>,
    /// Zero for a job that has not begun; else one more than its failures at this step.
    pub progress: u32,
    /// A call's outcome is still unknown, so retention must keep the job.
    pub unsettled: bool,
    pub finished_at: Option<Timestamp>,
    pub detail: Detail,
}

/// The part of a summary that no query looks into.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Json::is_null")]
    pub output: Json,
    /// The model that last answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<LaneId>,
    /// The model that a fallback stood in for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_from: Option<LaneId>,
    pub usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<Offspring>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failure>,
    #[serde(skip_serializing_if = "Crashes::is_clean")]
    pub crashes: Crashes,
    /// It is held because it cannot be read, and not for anything in its journal.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_set_aside: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<OpenHook>,
    /// The job has a question for a person, whatever its state. Stores copy this to where it can be indexed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_person: bool,
    /// The job whose output it took, in place of running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reused_from: Option<JobId>,
}

/// A hook that its own job did not deliver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenHook {
    pub step: StepId,
    /// `None` if not even its arguments could be made.
    pub call_id: Option<String>,
    /// The job that goes on trying it.
    pub courier: Option<JobId>,
    /// Why the hook failed, if it has no courier.
    pub error: Option<String>,
}

impl Detail {
    /// The job's cost with that of its children. `None` if a price is unknown.
    pub fn cost(&self) -> Option<Money> {
        let children = self.children.unwrap_or_default();
        Some(self.usage.known_cost().filter(|_| !children.has_unpriced)? + children.cost)
    }
}

/// What the children that a job has waited for have cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offspring {
    pub cost: Money,
    pub has_unpriced: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub at: Timestamp,
    pub step: String,
    pub attempt: u32,
    /// The model or tool that was asked.
    pub target: String,
    #[serde(flatten)]
    pub fault: Fault,
}

/// Crashes since the job last got an answer to anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Crashes {
    pub caught_in: u32,
    pub blamed_for: u32,
}

impl Crashes {
    const SUSPICIOUS: u32 = 3;

    pub fn add(&mut self, blamed: bool) {
        self.caught_in += 1;
        self.blamed_for += u32::from(blamed);
    }

    fn is_clean(&self) -> bool {
        self.caught_in == 0
    }

    pub fn is_suspect(self) -> bool {
        self.caught_in >= Self::SUSPICIOUS
    }

    /// How many crashes the job was caught in after it became a suspect.
    pub fn beyond_suspicion(self) -> u32 {
        self.caught_in.saturating_sub(Self::SUSPICIOUS)
    }

    /// The job is given up in good order, with its undos and its `on_dead`.
    pub fn is_fatal(self) -> bool {
        self.blamed_for >= 3
    }

    /// Even giving it up crashes, so it is marked dead without being run.
    pub fn is_beyond_help(self) -> bool {
        self.blamed_for >= 5
    }
}
