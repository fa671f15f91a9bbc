//! The tasks that keep a host in its fleet: they beat, send notices and hear those of the others.

use std::sync::Arc;
use std::time::Duration;

use ractor::ActorRef;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::peers::{Census, Notice, Peers};
use super::supervisor::Message;
use super::tell;
use crate::fleet::{HostId, HostReport};
use crate::format::Format;
use crate::json;

/// The time between beats while any lane is in use, since hosts' shares of a lane move one step a beat.
const QUICK_BEAT: Duration = Duration::from_millis(250);
/// The pause between two messages, so that a flood of notices goes out in few.
const GATHER: Duration = Duration::from_millis(10);
const LARGEST_MESSAGE: usize = 1024;

#[derive(Serialize, Deserialize)]
struct Envelope {
    from: HostId,
    notices: Vec<Notice>,
}

/// Never returns while the supervisor lives.
pub async fn keep(peers: Arc<Peers>, unsent: mpsc::Receiver<Notice>, supervisor: ActorRef<Message>) {
    tokio::join!(biased; beat(&peers, &supervisor), speak(&peers, unsent), listen(&peers, &supervisor));
}

async fn beat(peers: &Peers, supervisor: &ActorRef<Message>) {
    let (me, lasts) = (&peers.membership, peers.lease_lasts());
    let (mut in_touch_since, mut has_had_lease, mut format) = (None, false, Format::NEWEST);
    loop {
        let (reply, answer) = oneshot::channel();
        tell(supervisor, Message::Report(reply));
        let Ok(load) = answer.await else { return };
        let report = HostReport {
            about: me.about.clone(),
            format: Format::NEWEST,
            is_watched: peers.events.receiver_count() > 0,
            duties: (me.duties)(),
            bids: peers.bids.lock().clone(),
            ..load
        };
        let asked = Instant::now();
        let answer = timeout(lasts / 2, me.fleet.beat(&me.host, lasts, json::encode(&report))).await;
        // Warn only of a timeout: the store logs its own errors, but cannot know that this wait was given up.
        if answer.is_err() && in_touch_since.is_some() {
            tracing::warn!("the database is too slow to renew this host's lease; without one, no effect starts");
        }
        if let Ok(Ok(mut roll)) = answer {
            if peers.term().is_none() {
                in_touch_since = None;
            }
            // A store outage ends every lease, so give the other hosts time to renew before counting them lapsed.
            let is_settled = in_touch_since.get_or_insert(asked).elapsed() >= lasts / 2;
            let lapsed = if is_settled { std::mem::take(&mut roll.lapsed) } else { Vec::new() };
            let census = Arc::new(Census::new(&me.host, roll, is_settled));
            if peers.renew(asked, census.clone()) && std::mem::replace(&mut has_had_lease, true) {
                tracing::warn!("this host was silent for longer than its lease; its jobs may have moved");
                tell(supervisor, Message::CatchUp);
            }
            if std::mem::replace(&mut format, census.format()) != format {
                match format.withheld().join("; ") {
                    none if none.is_empty() => tracing::info!("no older host is left, so every feature is on"),
                    features => tracing::warn!(features, "some features wait until every host is upgraded"),
                }
            }
            tell(supervisor, Message::Beat(census, lapsed));
        } else {
            in_touch_since = None;
        }
        sleep(if peers.census().is_busy() { peers.period().min(QUICK_BEAT) } else { peers.period() }).await;
    }
}

async fn speak(peers: &Peers, mut unsent: mpsc::Receiver<Notice>) {
    let mut notices = Vec::new();
    while unsent.recv_many(&mut notices, LARGEST_MESSAGE).await > 0 {
        notices.dedup_by(|later, earlier| matches!((later, earlier), (Notice::NewWork, Notice::NewWork)));
        if let Err(error) = say(peers, &mut notices).await {
            tracing::debug!(%error, "notices to the other hosts were lost");
            if notices.drain(..).any(|notice| notice.must_arrive()) {
                sleep(peers.period()).await;
                peers.notify(Notice::Missed);
            }
        }
        sleep(GATHER).await;
    }
}

/// Empties `notices` once they are sent.
pub async fn say(peers: &Peers, notices: &mut Vec<Notice>) -> crate::store::Result<()> {
    notices.extend(peers.take_overflow());
    let envelope = Envelope { from: peers.membership.host.clone(), notices: std::mem::take(notices) };
    peers.membership.fleet.say(json::encode(&envelope)).await.inspect_err(|_| *notices = envelope.notices)
}

async fn listen(peers: &Peers, supervisor: &ActorRef<Message>) {
    loop {
        let heard = peers.membership.fleet.hear().await;
        // A message that was missed or cannot be read, as from a later release, may be about any job.
        let Some(Envelope { from, notices }) = heard.and_then(|message| serde_json::from_str(&message).ok()) else {
            tell(supervisor, Message::CatchUp);
            continue;
        };
        for notice in notices.into_iter().filter(|_| from != peers.membership.host) {
            match notice {
                Notice::NewWork => tell(supervisor, Message::NewWork),
                Notice::Changed(job) => tell(supervisor, Message::Changed(job)),
                Notice::Mail(job) => tell(supervisor, Message::Mail(job)),
                Notice::Provider(name) => tell(supervisor, Message::ProviderChanged(name)),
                Notice::Missed => tell(supervisor, Message::CatchUp),
                Notice::Event(event) => drop(peers.events.send(event)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;
    use crate::fleet::{About, Fleet, Membership, Roll};
    use crate::store::{Result, StoreError};

    /// Fails this many times, and passes on what is said after that.
    struct Post(Mutex<usize>, mpsc::UnboundedSender<String>);

    #[async_trait::async_trait]
    impl Fleet for Post {
        async fn beat(&self, _: &str, _: Duration, _: String) -> Result<Roll> {
            std::future::pending().await
        }

        async fn say(&self, message: String) -> Result<()> {
            let mut failures = self.0.lock();
            let Some(left) = failures.checked_sub(1) else {
                self.1.send(message).unwrap();
                return Ok(());
            };
            *failures = left;
            Err(StoreError("the connection broke".into()))
        }

        async fn hear(&self) -> Option<String> {
            std::future::pending().await
        }
    }

    #[tokio::test]
    async fn a_change_that_could_not_be_told_is_owned_up_to() {
        for (failures, notices_ahead) in [(2, 0), (0, 10_000)] {
            let (post, mut said) = mpsc::unbounded_channel();
            let (peers, unsent) = Peers::new(Membership {
                fleet: Arc::new(Post(Mutex::new(failures), post)),
                host: "a".into(),
                predecessor: None,
                lease: Duration::from_millis(100),
                about: About::default(),
                duties: Arc::new(Default::default),
            });
            (0..notices_ahead).for_each(|_| peers.notify(Notice::NewWork));
            peers.notify(Notice::Changed("job".to_owned().into()));
            tokio::select! {
                () = speak(&peers, unsent) => unreachable!(),
                message = timeout(crate::time::MINUTE, said.recv()) => assert!(message.unwrap().unwrap().contains("missed")),
            }
        }
    }
}
