//! What a running daemon's routes and background work share.

pub mod alerts;
mod brake;
mod callers;
mod links;
mod loaded;
pub mod passes;
mod seals;
mod spare_port;
mod tasks;
pub mod vitals;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use rienda_actors::Engine;
use rienda_actors::store::StoreError;
use rienda_actors::time::Timestamp;
use tokio::sync::watch;

use self::brake::Brake;
pub use self::callers::Caller;
pub use self::loaded::Loaded;
use self::spare_port::SparePort;
pub use self::tasks::Offer;
use crate::config::ConfigError;
use crate::desk::Desk;
use crate::observe::Observatory;
use crate::state::{Database, PARTIAL_BACKUP};

pub struct Host {
    pub engine: Engine,
    pub desk: Desk,
    pub observatory: Arc<Observatory>,
    pub database: Database,
    trouble: watch::Sender<Option<StoreError>>,
    loaded: watch::Sender<Arc<Loaded>>,
    pub brake: Brake,
    pub spare_port: SparePort,
    pub started_at: Timestamp,
    pub listen: Option<SocketAddr>,
}

impl Host {
    pub fn new(
        engine: Engine,
        observatory: Arc<Observatory>,
        database: Database,
        loaded: watch::Sender<Arc<Loaded>>,
        listen: Option<SocketAddr>,
    ) -> Self {
        let (desk, started_at) =
            (Desk::new(Arc::new(engine.clone()), observatory.clone(), database.clone()), engine.now());
        Self {
            engine,
            desk,
            observatory,
            database,
            trouble: watch::Sender::default(),
            loaded,
            brake: Brake::default(),
            spare_port: SparePort::default(),
            started_at,
            listen,
        }
    }

    pub fn loaded(&self) -> Arc<Loaded> {
        self.loaded.borrow().clone()
    }

    pub fn reloads(&self) -> watch::Receiver<Arc<Loaded>> {
        self.loaded.subscribe()
    }

    /// Why the store takes no writes just now.
    pub fn trouble(&self) -> Option<StoreError> {
        self.trouble.borrow().clone()
    }

    /// A copy of the database, in a file that is gone once it is closed.
    pub async fn back_up(&self) -> anyhow::Result<std::fs::File> {
        let (database, state_dir) = (self.database.clone(), self.loaded().config.state_dir());
        let copying = tokio::task::spawn_blocking(move || {
            let copy = tempfile::NamedTempFile::with_prefix_in(PARTIAL_BACKUP, &state_dir)?;
            database.back_up(copy.path())?;
            anyhow::Ok(copy.reopen()?)
        });
        copying.await?.context("cannot copy the database; the state folder needs room for one copy of it")
    }

    /// Reads the config again. If it is wrong, nothing changes.
    pub async fn reload(&self) -> Result<Arc<Loaded>, ConfigError> {
        let old = self.loaded();
        let new = Arc::new(old.read_again()?);
        let (was, is) = (&old.config.file.daemon, &new.config.file.daemon);
        let fixed = [
            ("state_dir", was.state_dir != is.state_dir),
            ("socket_group", was.socket_group != is.socket_group),
            ("listen", was.listen != is.listen),
            ("database", !old.database.has_same_url(&new.database)),
            ("lease", was.lease != is.lease),
        ];
        if let Some((key, _)) = fixed.iter().find(|(_, has_changed)| *has_changed) {
            return Err(ConfigError(format!("error: `{key}` has changed, which takes a restart")));
        }
        self.engine.reconfigure(new.setup.clone()).await;
        self.loaded.send_replace(new.clone());
        tracing::info!("config reloaded");
        new.disabled.iter().chain(&new.shortfall).for_each(|note| tracing::warn!("{note}"));
        Ok(new)
    }
}
