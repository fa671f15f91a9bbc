//! Several hosts on one store. They meet only there: each renews a lease, and reads the others'.
//!
//! A lease decides when a host's jobs may be taken. What makes that safe is the fence on every
//! write, so a lease that is judged wrongly costs time, and never a second effect.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::format::Format;
pub use crate::id::HostId;
use crate::lane::{Bid, LaneId};
use crate::store::Result;
use crate::time::{HOUR, Timestamp};

/// The host of a store that is not shared.
pub const ALONE: &str = "";

#[async_trait]
pub trait Fleet: Send + Sync {
    /// Commits the host's report with a lease that `lasts` from now, and only then reads the roll.
    async fn beat(&self, host: &str, lasts: Duration, report: String) -> Result<Roll>;

    /// Tells every host that listens, this one included.
    async fn say(&self, message: String) -> Result<()>;

    /// The next message, or `None` if some may have been missed. It has one caller at a time.
    async fn hear(&self) -> Option<String>;
}

/// All times are by the store's clock.
#[derive(Clone, Debug)]
pub struct Roll {
    pub at: Timestamp,
    /// Oldest first. A host whose lease has run out stays listed for some minutes.
    pub hosts: Vec<Lease>,
    /// Hosts that have running jobs and no lease.
    pub lapsed: Vec<HostId>,
}

#[derive(Clone, Debug)]
pub struct Lease {
    pub host: HostId,
    pub until: Timestamp,
    /// A [`HostReport`] as JSON. Empty once the host has left.
    pub report: String,
}

/// How one daemon takes part.
#[derive(Clone)]
pub struct Membership {
    pub fleet: Arc<dyn Fleet>,
    pub host: HostId,
    /// An earlier run that is known to have ended, and so cannot wake.
    pub predecessor: Option<HostId>,
    /// The longest that a silent host keeps its jobs.
    pub lease: Duration,
    pub about: About,
    /// The work that only one host may do, and that this one now could.
    pub duties: Arc<dyn Fn() -> BTreeSet<String> + Send + Sync>,
}

impl Membership {
    /// For a [`Clerk`](crate::Clerk). It takes no job, share or duty, so the hosts never count it, and its
    /// lease bounds nothing.
    pub fn visitor(fleet: Arc<dyn Fleet>, predecessor: Option<HostId>) -> Self {
        let (about, duties) = (About::default(), Arc::new(BTreeSet::new));
        Self { fleet, host: "visitor".into(), predecessor, lease: HOUR * 24, about, duties }
    }

    /// Reads the roll without joining it: the beat has no lease and no report.
    pub(crate) async fn roll(&self) -> Result<Roll> {
        self.fleet.beat(&self.host, Duration::ZERO, String::new()).await
    }

    /// Ends the lease of a host that has stopped.
    pub(crate) async fn retire(&self, host: &str) -> Result<()> {
        self.fleet.beat(host, Duration::ZERO, String::new()).await.map(drop)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    pub name: String,
    pub version: String,
    pub pid: u32,
    pub started_at: Timestamp,
}

/// What a host tells the others at each beat. Other releases read it: add to it, and change nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostReport {
    pub about: About,
    /// The newest format that the host reads.
    pub format: Format,
    pub running: usize,
    pub draining: bool,
    /// Someone follows its events, and wants those of the other hosts too.
    pub is_watched: bool,
    pub duties: BTreeSet<String>,
    pub bids: BTreeMap<LaneId, Bid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HostState {
    Up,
    Draining,
    /// Its lease has run out.
    Silent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostStatus {
    pub id: HostId,
    #[serde(flatten)]
    pub about: About,
    /// The newest format that the host reads.
    #[serde(default)]
    pub format: Format,
    pub state: HostState,
    /// How many jobs it runs.
    pub running: usize,
    pub lease_until: Timestamp,
}
