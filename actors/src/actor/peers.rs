//! What this host knows of the others, and its own lease. A host that is alone has none of this.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{broadcast, mpsc};
use tokio::time::Instant;

use crate::event::Event;
use crate::fleet::{HostId, HostReport, HostState, HostStatus, Lease, Membership, Roll};
use crate::format::Format;
use crate::job::JobId;
use crate::lane::{Bid, LaneId, Table};
use crate::time::Timestamp;

/// Notices beyond this many are dropped.
const UNSENT_NOTICES: usize = 4096;
/// How many seconds hosts keep their order for the slots of a lane that do not divide evenly.
const TURN: i64 = 10;

/// News for the other hosts. Other releases read it: add to it, and change nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// There are jobs to claim.
    #[serde(rename = "stir")]
    NewWork,
    /// An operator wrote to this job.
    Changed(JobId),
    /// A wait of this job may have a post.
    Mail(JobId),
    /// This provider's halts, pauses or counts have changed.
    Provider(String),
    Event(Arc<Event>),
    /// Any job may have changed, and the notice for it was lost.
    Missed,
}

impl Notice {
    /// Without these, a job in a long call would miss its cancel or mail. A beat makes up for other notices, or they
    /// can be spared.
    pub fn must_arrive(&self) -> bool {
        matches!(self, Self::Changed(_) | Self::Mail(_) | Self::Missed)
    }
}

/// The hosts that the store listed at one beat, with their reports parsed.
#[derive(Debug, Default)]
pub struct Census {
    me: HostId,
    at: Timestamp,
    hosts: Vec<(Lease, HostReport)>,
    /// This host has been in touch for long enough that the others could be too. When the store has been
    /// away, every lease has run out, and says nothing of its host.
    is_settled: bool,
}

impl Census {
    pub fn new(me: &str, roll: Roll, is_settled: bool) -> Self {
        let read = |lease: Lease| {
            let report = serde_json::from_str(&lease.report).unwrap_or_else(|error| {
                tracing::error!(host = lease.host, %error, "a host's report cannot be read; upgrade this host");
                HostReport::default()
            });
            (lease, report)
        };
        let hosts = roll.hosts.into_iter().filter(|lease| !lease.report.is_empty()).map(read).collect();
        Self { me: me.to_owned(), at: roll.at, hosts, is_settled }
    }

    fn living(&self) -> impl Iterator<Item = (&HostId, &HostReport)> {
        self.hosts.iter().filter(|(lease, _)| lease.until > self.at).map(|(lease, report)| (&lease.host, report))
    }

    /// The newest format that all hosts read which are alive, or may be.
    pub fn format(&self) -> Format {
        let living = self.hosts.iter().filter(|(lease, _)| lease.until > self.at || !self.is_settled);
        living.map(|(_, report)| report.format).min().unwrap_or_default()
    }

    pub fn table(&self, lane: &LaneId) -> Table {
        let bids = self.living().filter_map(|(host, report)| Some((host, *report.bids.get(lane)?)));
        let mut table = Table { turn: (self.at.as_second() / TURN).unsigned_abs() as usize, ..Table::default() };
        for (host, bid) in bids {
            table.place += usize::from(*host < self.me);
            if *host == self.me { table.mine = bid } else { table.others.push(bid) }
        }
        table
    }

    pub fn is_busy(&self) -> bool {
        self.living().any(|(_, report)| report.bids.values().any(Bid::is_active))
    }

    /// Whether another host is taking jobs.
    pub fn has_relief(&self) -> bool {
        self.living().any(|(host, report)| *host != self.me && !report.draining)
    }

    /// A duty falls to the oldest host that offers to do it.
    fn leads(&self, duty: &str) -> bool {
        self.living().find(|(_, report)| report.duties.contains(duty)).is_some_and(|(host, _)| *host == self.me)
    }

    pub fn hosts(&self) -> Vec<HostStatus> {
        let status = |(lease, report): &(Lease, HostReport)| {
            let (state, running) = match report.draining {
                _ if lease.until <= self.at => (HostState::Silent, 0),
                true => (HostState::Draining, report.running),
                false => (HostState::Up, report.running),
            };
            let (about, format) = (report.about.clone(), report.format);
            HostStatus { id: lease.host.clone(), about, format, state, running, lease_until: lease.until }
        };
        self.hosts.iter().map(status).collect()
    }
}

/// This host's own lease, by its own timer. It ends no later here than it does in the store.
struct Tenure {
    until: Instant,
    /// Grows whenever it is renewed too late.
    term: u64,
    census: Arc<Census>,
}

pub struct Peers {
    pub membership: Membership,
    tenure: Mutex<Tenure>,
    /// The bids for the next report. A lane puts its bid here only once it takes no more than it bids.
    pub bids: Mutex<BTreeMap<LaneId, Bid>>,
    outbox: mpsc::Sender<Notice>,
    /// The outbox had no room for a notice that must arrive.
    has_overflowed: AtomicBool,
    /// The events of all hosts.
    pub events: broadcast::Sender<Arc<Event>>,
}

impl Peers {
    pub fn new(membership: Membership) -> (Self, mpsc::Receiver<Notice>) {
        let (outbox, unsent) = mpsc::channel(UNSENT_NOTICES);
        let tenure = Mutex::new(Tenure { until: Instant::now(), term: 0, census: Arc::default() });
        let (bids, has_overflowed) = Default::default();
        (Self { membership, tenure, bids, outbox, has_overflowed, events: broadcast::Sender::new(1024) }, unsent)
    }

    /// The longest time between two beats.
    pub fn period(&self) -> Duration {
        (self.membership.lease / 10).min(Duration::from_secs(1))
    }

    /// Shorter than `lease` by the time that another host takes to notice a lapse and move the jobs.
    pub fn lease_lasts(&self) -> Duration {
        self.membership.lease - self.period() * 2
    }

    /// After a beat that was begun at `asked`. Returns whether the lease had run out before it.
    pub fn renew(&self, asked: Instant, census: Arc<Census>) -> bool {
        let mut tenure = self.tenure.lock();
        let was_over = tenure.until <= Instant::now();
        *tenure = Tenure { until: asked + self.lease_lasts(), term: tenure.term + u64::from(was_over), census };
        was_over
    }

    /// `None` while this host has no lease.
    pub fn term(&self) -> Option<u64> {
        let tenure = self.tenure.lock();
        (Instant::now() < tenure.until).then_some(tenure.term)
    }

    pub fn census(&self) -> Arc<Census> {
        self.tenure.lock().census.clone()
    }

    pub fn leads(&self, duty: &str) -> bool {
        self.term().is_some() && self.census().leads(duty)
    }

    pub fn notify(&self, notice: Notice) {
        if self.outbox.try_send(notice).is_err_and(|full| full.into_inner().must_arrive()) {
            self.has_overflowed.store(true, Ordering::Relaxed);
        }
    }

    /// What stands in for the notices that the outbox had no room for.
    pub fn take_overflow(&self) -> Option<Notice> {
        self.has_overflowed.swap(false, Ordering::Relaxed).then_some(Notice::Missed)
    }

    pub fn publish(&self, event: &Arc<Event>) {
        if self.census().living().any(|(host, report)| report.is_watched && *host != self.membership.host) {
            self.notify(Notice::Event(event.clone()));
        }
        drop(self.events.send(event.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Beside this host, there is one with this report whose lease ends at this second.
    fn format_beside(report: &str, until: i64, is_settled: bool) -> Format {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mine = crate::json::encode(&HostReport { format: Format::NEWEST, ..HostReport::default() });
        let hosts = vec![
            Lease { host: "me".into(), until: at(20), report: mine },
            Lease { host: "other".into(), until: at(until), report: report.into() },
        ];
        Census::new("me", Roll { at: at(10), hosts, lapsed: Vec::new() }, is_settled).format()
    }

    #[test]
    fn the_format_is_the_oldest_that_a_living_host_reads() {
        assert_eq!(Census::default().format(), Format::FIRST, "before the first beat");
        assert_eq!(format_beside("{}", 20, true), Format::FIRST, "a host that names none");
        assert_eq!(format_beside("garbled", 20, true), Format::FIRST);
        assert_eq!(format_beside(r#"{"format": 99}"#, 20, true), Format::NEWEST);
        assert_eq!(format_beside("", 10, false), Format::NEWEST, "a host that has left");
        assert_eq!(format_beside("{}", 5, true), Format::NEWEST, "a host that has died");
        assert_eq!(format_beside("{}", 5, false), Format::FIRST, "a host that may be back after an outage");
    }
}
