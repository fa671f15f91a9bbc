//! Keeps a command connected to a daemon, and hosts one where the command may and none is up.

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::Instant;

use super::client::Client;
use super::exit::{Exit, Result};
use super::{Context, log};
use crate::daemon::{Daemon, Folder, Loaded, Role, Signals};

/// How long a daemon may be away, as in a restart, before a command that only waits gives up.
const RESTART_TIME: Duration = Duration::from_secs(10);
/// How long another process may hold the folder without answering.
const STARTUP_TIME: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(50);

pub struct Link {
    pub client: Client,
    /// The config, if this command may host the daemon.
    hosts: Option<PathBuf>,
    daemon: Option<(Daemon, Signals)>,
}

impl Link {
    pub fn new(context: &Context, may_host: bool) -> Result<Self> {
        Ok(Self { client: context.client()?, hosts: may_host.then(|| context.config_path.clone()), daemon: None })
    }

    pub fn is_hosting(&self) -> bool {
        self.daemon.is_some()
    }

    /// Makes a request that must not be made twice, so it is repeated only if it reached no daemon.
    pub async fn once<T>(&mut self, request: impl AsyncFnMut(&Client) -> Result<T>) -> Result<T> {
        self.persist(false, request).await
    }

    /// Makes a request that takes up where it left off, across any number of daemons.
    pub async fn resuming<T>(&mut self, request: impl AsyncFnMut(&Client) -> Result<T>) -> Result<T> {
        self.persist(true, request).await
    }

    async fn persist<T>(&mut self, resumes: bool, mut request: impl AsyncFnMut(&Client) -> Result<T>) -> Result<T> {
        let patience = match (&self.hosts, resumes) {
            (Some(_), _) => STARTUP_TIME,
            (None, true) => RESTART_TIME,
            (None, false) => Duration::ZERO,
        };
        let mut away_since = None;
        loop {
            let began = Instant::now();
            let outcome = match &mut self.daemon {
                None => request(&self.client).await,
                Some((daemon, signals)) => tokio::select! {
                    outcome = request(&self.client) => outcome,
                    error = daemon.failed() => Err(error.into()),
                    _ = signals.next() => {
                        log::note("Stopping once the calls in flight have settled. The jobs stay stored.\nThe same `run --file` resumes a file, and `rienda serve` resumes every job.");
                        Err(Exit::NotDone)
                    }
                },
            };
            let error = match outcome {
                Err(error @ Exit::NoDaemon(_)) => error,
                Err(error @ Exit::Disconnected(_)) if resumes => error,
                other => return other,
            };
            if began.elapsed() > PAUSE * 10 {
                away_since = None;
            }
            if away_since.get_or_insert_with(Instant::now).elapsed() >= patience {
                return Err(error);
            }
            if !self.try_to_host().await? {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    async fn try_to_host(&mut self) -> Result<bool> {
        let Some(path) = self.hosts.as_ref().filter(|_| self.daemon.is_none()) else { return Ok(false) };
        let loaded = Loaded::read(path)?;
        let Some(folder) = Folder::lock(&loaded.config.state_dir())? else { return Ok(false) };
        let signals = Signals::register()?;
        self.daemon = Some((Daemon::start(loaded, folder, Role::Guest).await?, signals));
        Ok(true)
    }

    pub async fn close(self) {
        if let Some((daemon, _)) = self.daemon {
            daemon.stop().await;
        }
    }
}
