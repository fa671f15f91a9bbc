//! Opens the store that the config names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use rienda_actors::fleet::Fleet;
use rienda_actors::store::{Store, StoreError};
use secrecy::{ExposeSecret, SecretString};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::folder::{Folder, database_path, host_path};
use crate::config::Config;
use crate::config::secret::Secrets;
use crate::store::erase::Eraser;
use crate::store::files::FileStore;
use crate::store::select::Select;
use crate::store::transfer::{self, Moved};
use crate::store::{Postgres, Sqlite};

pub struct Location {
    state_dir: PathBuf,
    url: Option<Result<SecretString, String>>,
}

impl Location {
    pub fn of(config: &Config) -> Self {
        let url = config.file.daemon.database.as_ref().map(|url| url.resolve(&mut Secrets::default()));
        Self { state_dir: config.state_dir(), url }
    }

    /// Why the config's `database` cannot be looked up.
    pub fn missing_secret(&self) -> Option<&String> {
        self.url.as_ref()?.as_ref().err()
    }

    pub fn has_same_url(&self, other: &Self) -> bool {
        self.url().ok() == other.url().ok()
    }

    /// Whether a daemon has left anything in the state folder that its lock guards.
    pub fn has_had_daemon(&self) -> bool {
        self.file().exists() || host_path(&self.state_dir).exists()
    }

    fn file(&self) -> PathBuf {
        database_path(&self.state_dir)
    }

    /// An unset variable is an error and never means SQLite, where this host would ignore the fleet's shared limits.
    fn url(&self) -> anyhow::Result<Option<&str>> {
        match &self.url {
            Some(Err(why)) => bail!("`database` cannot be used: {why}"),
            url => Ok(url.iter().flatten().map(ExposeSecret::expose_secret).next()),
        }
    }

    fn shared(&self) -> anyhow::Result<Option<&str>> {
        let url = self.url()?;
        ensure!(
            url.is_none() || !self.file().exists(),
            "`database` is set, and {} still holds jobs and keys of its own. Run `rienda migrate` to take them \
             along, or move that file away to start without them",
            self.file().display()
        );
        Ok(url)
    }

    /// Creates the database or brings it up to date.
    pub async fn open(&self, _locked: &Folder) -> anyhow::Result<Database> {
        Ok(match self.shared()? {
            None => Database::File(Arc::new(Sqlite::open(&self.file())?), self.file()),
            Some(url) => Database::Shared(Arc::new(Postgres::open(url).await?)),
        })
    }

    /// Opens the database and brings it up to date. `None` if there is none yet. A SQLite file needs its folder's lock.
    pub async fn open_existing(&self, locked: Option<&Folder>) -> anyhow::Result<Option<Database>> {
        match (self.shared()?, locked) {
            (None, Some(folder)) if self.file().exists() => self.open(folder).await.map(Some),
            (None, _) => Ok(None),
            (Some(url), _) => match Postgres::visit(url).await? {
                (store, true) => Ok(Some(Database::Shared(Arc::new(store.migrate().await?)))),
                (_, false) => Ok(None),
            },
        }
    }

    /// Opens the database for reading, and migrates nothing. `None` if there is none yet.
    pub async fn visit(&self) -> anyhow::Result<Option<Database>> {
        let Some(url) = self.shared()? else {
            let file = self.file();
            let exists = file.try_exists().with_context(|| format!("cannot read {}", file.display()))?;
            return Ok(exists.then(|| Database::File(Arc::new(Sqlite::visit(&file)), file)));
        };
        let (store, exists) = Postgres::visit(url).await?;
        Ok(exists.then(|| Database::Shared(Arc::new(store))))
    }

    /// Moves the state folder's SQLite database into PostgreSQL. Returns what moved, and where the file is kept.
    pub async fn migrate(&self, _locked: &Folder) -> anyhow::Result<(Moved, PathBuf)> {
        let url = self.url()?.context("the config names no `database` to move to; set it under [daemon]")?;
        let file = self.file();
        ensure!(file.exists(), "there is no {} to move; `rienda serve` starts without one", file.display());
        let moved = transfer::move_up(&file, &Postgres::open(url).await?).await?;
        // The file is renamed, since its unfinished jobs would run a second time if a daemon opened it again.
        let kept = file.with_extension("db-migrated");
        std::fs::rename(&file, &kept)
            .with_context(|| format!("it is copied, but {} cannot be renamed", file.display()))?;
        Ok((moved, kept))
    }
}

#[derive(Clone)]
pub enum Database {
    File(Arc<Sqlite>, PathBuf),
    Shared(Arc<Postgres>),
}

impl Database {
    /// Stands in for a database that no daemon has made yet.
    pub fn empty() -> anyhow::Result<Self> {
        Ok(Self::File(Arc::new(Sqlite::in_memory()?), PathBuf::new()))
    }

    pub fn store(&self) -> Arc<dyn Store> {
        match self {
            Self::File(store, _) => store.clone(),
            Self::Shared(store) => store.clone(),
        }
    }

    pub fn files(&self) -> Arc<dyn FileStore> {
        match self {
            Self::File(store, _) => store.clone(),
            Self::Shared(store) => store.clone(),
        }
    }

    pub fn select(&self) -> Arc<dyn Select> {
        match self {
            Self::File(store, _) => store.clone(),
            Self::Shared(store) => store.clone(),
        }
    }

    pub fn eraser(&self) -> Arc<dyn Eraser> {
        match self {
            Self::File(store, _) => store.clone(),
            Self::Shared(store) => store.clone(),
        }
    }

    pub fn fleet(&self) -> Option<Arc<dyn Fleet>> {
        match self {
            Self::File(..) => None,
            Self::Shared(store) => Some(store.clone()),
        }
    }

    pub fn failures(&self) -> watch::Receiver<Option<StoreError>> {
        match self {
            Self::File(store, _) => store.failures(),
            Self::Shared(store) => store.failures(),
        }
    }

    /// Copies one snapshot into the empty file `to`. It blocks.
    pub fn back_up(&self, to: &Path) -> anyhow::Result<()> {
        match self {
            Self::File(_, file) => crate::store::back_up(file, to),
            Self::Shared(store) => Handle::current().block_on(transfer::back_up(store, to)),
        }
    }
}
