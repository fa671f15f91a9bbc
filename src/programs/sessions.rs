//! The programs that are running now, each behind a key that dies with that start of it.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rienda_actors::job::JobId;
use rienda_actors::json;
use rienda_actors::program::Link;
use rienda_actors::world::JobFacts;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use super::masks::Masks;
use super::once::Runners;

/// How a program reaches the daemon.
#[derive(Clone, Debug)]
pub struct ProgramPort {
    pub address: SocketAddr,
    /// A folder that holds `rienda` and nothing else.
    pub bin: PathBuf,
}

pub struct Session {
    pub job: JobFacts,
    pub link: Link,
    pub providers: Vec<String>,
    pub masks: Masks,
    pub ended: CancellationToken,
    pub(super) runners: Runners,
}

/// The sessions outlive reloads of the config.
#[derive(Default)]
pub struct Sessions {
    pub port: SetOnce<ProgramPort>,
    /// By the hash of their keys, so that the time a look-up takes says nothing of a key.
    open: Mutex<HashMap<String, Arc<Session>>>,
}

/// Dropping it ends the session.
pub struct Open<'a> {
    pub key: String,
    sessions: &'a Sessions,
}

impl Sessions {
    /// Waits briefly, since the port opens while the daemon starts, or after the reload that adds the first program.
    pub(super) async fn port(&self) -> Option<ProgramPort> {
        tokio::time::timeout(Duration::from_secs(5), self.port.wait()).await.ok().cloned()
    }

    pub(super) fn open(&self, job: JobFacts, link: Link, providers: Vec<String>, masks: Masks) -> Open<'_> {
        let key = format!("rienda-{}", hex::encode(rand::random::<[u8; 24]>()));
        let (ended, runners) = Default::default();
        self.open.lock().insert(json::hash(&key), Arc::new(Session { job, link, providers, masks, ended, runners }));
        Open { key, sessions: self }
    }

    pub fn by_key(&self, key: &str) -> Option<Arc<Session>> {
        self.open.lock().get(&json::hash(key)).cloned()
    }

    pub(super) fn of_job(&self, job: &JobId) -> Option<Arc<Session>> {
        self.open.lock().values().find(|session| session.job.id == *job).cloned()
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if let Some(session) = self.sessions.open.lock().remove(&json::hash(&self.key)) {
            session.runners.close();
            session.ended.cancel();
        }
    }
}
