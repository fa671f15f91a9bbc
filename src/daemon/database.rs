//! Opens the store that the config names, and joins the hosts that share it.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use rienda_actors::fleet::{About, Membership};
use rienda_actors::job::JobId;
use rienda_actors::store::{Store, StoreError};
use rienda_actors::time::Timestamp;
use secrecy::ExposeSecret;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::folder::database_path;
use super::{Folder, Loaded, Role, alerts};
use crate::intake::schedule;
use crate::store::transfer::{self, Moved};
use crate::store::{Postgres, Sqlite};

#[derive(Clone)]
pub enum Database {
    File(Arc<Sqlite>, PathBuf),
    Shared(Arc<Postgres>),
}

impl Database {
    pub async fn open(loaded: &Loaded) -> anyhow::Result<Self> {
        let file = database_path(&loaded.config.state_dir());
        let Some(url) = url(loaded)? else { return Ok(Self::File(Arc::new(Sqlite::open(&file)?), file)) };
        ensure!(
            !file.exists(),
            "`database` is set, and {} still holds jobs and keys of its own. Run `rienda migrate` to take them \
             along, or move that file away to start without them",
            file.display()
        );
        Ok(Self::Shared(Arc::new(Postgres::open(url).await?)))
    }

    pub fn store(&self) -> Arc<dyn Store> {
        match self {
            Self::File(store, _) => store.clone(),
            Self::Shared(store) => store.clone(),
        }
    }

    pub fn failures(&self) -> watch::Receiver<Option<StoreError>> {
        match self {
            Self::File(store, _) => store.failures(),
            Self::Shared(store) => store.failures(),
        }
    }

    /// The caller must have the state folder's lock, which proves that the folder's last host has ended.
    pub fn join(&self, loaded: watch::Receiver<Arc<Loaded>>, role: Role) -> anyhow::Result<Option<Membership>> {
        let Self::Shared(fleet) = self else { return Ok(None) };
        let (first, started_at) = (loaded.borrow().clone(), Timestamp::now());
        let host = JobId::new(started_at, &mut rand::rng()).to_string();
        let record = first.config.state_dir().join("rienda.host");
        let predecessor =
            succeed(&record, &host).with_context(|| format!("cannot keep this host's id in {}", record.display()))?;
        let name = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        Ok(Some(Membership {
            fleet: fleet.clone(),
            host,
            predecessor,
            lease: first.config.file.daemon.lease.0,
            about: About { name, version: env!("CARGO_PKG_VERSION").into(), pid: std::process::id(), started_at },
            duties: Arc::new(move || duties(&loaded.borrow(), role)),
        }))
    }

    /// Copies one snapshot into the empty file `to`. It blocks.
    pub fn back_up(&self, to: &Path) -> anyhow::Result<()> {
        match self {
            Self::File(_, file) => crate::store::back_up(file, to),
            Self::Shared(store) => Handle::current().block_on(transfer::back_up(store, to)),
        }
    }
}

/// A variable that is not set must never mean SQLite, where the host would have the limits to itself.
fn url(loaded: &Loaded) -> anyhow::Result<Option<&str>> {
    match &loaded.database {
        Some(Err(why)) => bail!("`database` cannot be used: {why}"),
        url => Ok(url.iter().flatten().map(ExposeSecret::expose_secret).next()),
    }
}

/// Records the host's id, and returns the one before it.
fn succeed(record: &Path, host: &str) -> std::io::Result<Option<String>> {
    let last = match std::fs::read_to_string(record) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        last => Some(last?).filter(|last| !last.is_empty()),
    };
    std::fs::write(record, host).map(|()| last)
}

fn duties(loaded: &Loaded, role: Role) -> BTreeSet<String> {
    let schedules = loaded.config.file.schedules.keys().filter(|_| role == Role::Service);
    let alerts = matches!(loaded.alerts, Some(Ok(_))).then(|| alerts::DUTY.to_owned());
    schedules.map(|name| schedule::note_name(name)).chain(alerts).collect()
}

/// Moves the state folder's SQLite database into PostgreSQL. Returns what moved, and where the file is kept.
pub async fn migrate(loaded: &Loaded, _locked: &Folder) -> anyhow::Result<(Moved, PathBuf)> {
    let url = url(loaded)?.context("the config names no `database` to move to; set it under [daemon]")?;
    let file = database_path(&loaded.config.state_dir());
    ensure!(file.exists(), "there is no {} to move; `rienda serve` starts without one", file.display());
    let moved = transfer::move_up(&file, &Postgres::open(url).await?).await?;
    // Its unfinished jobs would run a second time if a daemon opened it again.
    let kept = file.with_extension("db-migrated");
    std::fs::rename(&file, &kept).with_context(|| format!("it is copied, but {} cannot be renamed", file.display()))?;
    Ok((moved, kept))
}
