//! What a running daemon's routes and background work share.

pub mod alerts;
mod callers;
mod loaded;
pub mod vitals;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use hmac::{Hmac, KeyInit, Mac};
use rienda_actors::Engine;
use rienda_actors::store::StoreError;
use rienda_actors::time::Timestamp;
use tokio::sync::{OnceCell, watch};

pub use self::callers::Caller;
pub use self::loaded::Loaded;
use crate::config::ConfigError;
use crate::desk::Desk;
use crate::observe::Observatory;
use crate::state::{Database, PARTIAL_BACKUP};

pub struct Host {
    pub engine: Engine,
    pub desk: Desk,
    pub observatory: Arc<Observatory>,
    database: Database,
    /// Why the store takes no writes just now.
    trouble: watch::Sender<Option<StoreError>>,
    loaded: watch::Sender<Arc<Loaded>>,
    /// For links that need no token.
    link_key: OnceCell<String>,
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
        let (desk, started_at) = (Desk::new(Arc::new(engine.clone()), observatory.clone()), engine.now());
        Self {
            engine,
            desk,
            observatory,
            database,
            trouble: watch::Sender::default(),
            loaded,
            link_key: OnceCell::new(),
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

    /// What shows that a link to `subject` was made by a host of this store.
    pub async fn seal(&self, subject: &str) -> Result<String, StoreError> {
        let key = self.link_key.get_or_try_init(|| crate::store::shared_key(self.engine.store(), "link_key")).await?;
        let mac = Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length");
        Ok(hex::encode(&mac.chain_update(subject).finalize().into_bytes()[..16]))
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
