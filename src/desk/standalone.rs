//! The desk of a command that finds no daemon.

use std::collections::BTreeMap;
use std::sync::Arc;

use rienda_actors::Clerk;
use rienda_actors::fleet::Membership;
use rienda_actors::job::State;
use rienda_actors::store::{RESTORED, StoreError};
use rienda_actors::world::World;

use super::{Desk, Result};
use crate::config::{Config, Disabled};
use crate::observe::Observatory;
use crate::state::{Database, Folder, Location, SystemClock};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It takes no lock, and writes nothing.
    Read,
    /// It has the state folder, as a daemon would, and recovers first.
    Settle,
}

pub struct Standalone {
    desk: Desk,
    clerk: Arc<Clerk>,
    /// `None` if no daemon has created the database yet.
    database: Option<Database>,
    has_alerts: bool,
    /// Declared last, so that the lock is released only after the store has closed.
    _folder: Option<Folder>,
}

/// What the jobs themselves do not show of a store that has no daemon.
#[derive(Default)]
pub struct Outlook {
    pub is_missing: bool,
    /// It is a backup whose unfinished jobs are not held yet.
    pub is_restored: bool,
    /// Jobs whose state is `running`, though no host can be running them.
    pub cut_off: u64,
    /// Jobs that go on by themselves once a daemon is up.
    pub ready: u64,
    pub has_relief: bool,
    pub unsent_alerts: u64,
}

impl Standalone {
    /// `None` if a daemon has come up meanwhile.
    pub async fn open(config: &Config, purpose: Purpose) -> anyhow::Result<Option<Self>> {
        let (location, mut folder) = (Location::of(config), None);
        if purpose == Purpose::Settle && location.has_had_daemon() {
            let Some(taken) = Folder::take(&config.state_dir()).await? else { return Ok(None) };
            folder = Some(taken);
        }
        let database = match purpose {
            Purpose::Read => location.visit().await?,
            Purpose::Settle => location.open_existing(folder.as_ref()).await?,
        };
        let in_use = database.clone().map_or_else(Database::empty, Ok)?;
        let store = in_use.store();
        let predecessor = folder.as_ref().map(Folder::last_host).transpose()?.flatten();
        let membership = database.as_ref().and_then(Database::fleet).map(|it| Membership::visitor(it, predecessor));
        let observatory = Arc::new(Observatory::new(config, store.clone()));
        let world =
            World { store, clock: Arc::new(SystemClock), observer: observatory.clone(), membership, guest: None };
        // This shell may lack secrets that the daemon has, so none is looked up and nothing is disabled.
        let settings = config.settings(&Disabled { providers: BTreeMap::new(), tools: BTreeMap::new() });
        let clerk = Arc::new(Clerk::open(world, Arc::new(settings), rand::make_rng()).await?);
        let (desk, has_alerts) = (Desk::new(clerk.clone(), observatory, in_use), config.file.alerts.is_some());
        let opened = Self { desk, clerk, database, has_alerts, _folder: folder };
        if purpose == Purpose::Settle {
            opened.attend(async |_| Ok(opened.clerk.recover().await?)).await?;
        }
        Ok(Some(opened))
    }

    /// Without a store, whatever is written here is gone when the command ends.
    pub fn has_store(&self) -> bool {
        self.database.is_some()
    }

    /// Gives up at the store's first failure, which a daemon would wait out.
    pub async fn attend<T>(&self, work: impl AsyncFnOnce(&Desk) -> Result<T>) -> Result<T> {
        tokio::select! {
            biased;
            Some(error) = self.next_failure() => Err(error.into()),
            outcome = work(&self.desk) => outcome,
        }
    }

    async fn next_failure(&self) -> Option<StoreError> {
        let mut failures = self.database.as_ref()?.failures();
        failures.changed().await.ok()?;
        failures.borrow().clone()
    }

    /// Stores the report's figures of the jobs that were ended here.
    pub async fn close(self) -> Result<Outlook> {
        self.desk.observatory.flush().await;
        let Some(database) = &self.database else { return Ok(Outlook { is_missing: true, ..Outlook::default() }) };
        let (store, counts) = (self.clerk.store(), self.desk.counts().await?);
        let count = |state| counts.get(&state).copied().unwrap_or(0);
        let alerts = if self.has_alerts { store.unsent_alerts().await? } else { Vec::new() };
        Ok(Outlook {
            is_missing: false,
            is_restored: store.note(RESTORED).await?.is_some_and(|taken_at| !taken_at.is_empty()),
            cut_off: if database.fleet().is_some() { 0 } else { count(State::Running) },
            ready: count(State::Queued) + count(State::Running),
            has_relief: self.clerk.has_relief(),
            unsent_alerts: alerts.iter().map(|unsent| unsent.count).sum(),
        })
    }
}
