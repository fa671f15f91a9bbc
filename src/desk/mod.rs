//! Reading and settling jobs. Each operation is written once, for the routes and for commands with no daemon.

pub mod batches;
mod browse;
mod erase;
pub mod forecast;
mod read;
mod settle;
mod signals;
mod standalone;
pub mod view;

use std::sync::Arc;

use async_trait::async_trait;
use rienda_actors::job::{Command, JobId, Sender};
use rienda_actors::settings::Settings;
use rienda_actors::store::{Filter, Post, Posted, Store, StoreError};
use rienda_actors::time::Timestamp;
use rienda_actors::{Clerk, CommandError, Engine, Gates, client};

pub use self::read::LARGEST_PAGE;
pub use self::standalone::{Outlook, Purpose, Standalone};
use crate::observe::Observatory;
use crate::state::Database;

#[derive(Debug, thiserror::Error)]
pub enum DeskError {
    /// The caller must change something.
    #[error("{0}")]
    Invalid(String),
    #[error("there is no batch `{0}`; `rienda batches` lists them")]
    NoSuchBatch(String),
    #[error("there is no thread `{0}`; `rienda jobs --json` shows each job's")]
    NoSuchThread(String),
    #[error(transparent)]
    Command(#[from] CommandError),
}

impl From<StoreError> for DeskError {
    fn from(error: StoreError) -> Self {
        Self::Command(error.into())
    }
}

pub type Result<T> = std::result::Result<T, DeskError>;

#[derive(Clone)]
pub struct Desk {
    keeper: Arc<dyn Keeper>,
    observatory: Arc<Observatory>,
    database: Database,
}

impl Desk {
    pub fn new(keeper: Arc<dyn Keeper>, observatory: Arc<Observatory>, database: Database) -> Self {
        Self { keeper, observatory, database }
    }
}

/// The filter as the store needs it, with the thread's name scoped to its client.
fn stored(filter: &Filter) -> Filter {
    let thread = filter.thread.as_ref().map(|thread| client::scoped(filter.client.as_deref(), thread));
    Filter { thread, ..filter.clone() }
}

/// Whoever has the jobs: a daemon's engine, or with none a clerk.
#[async_trait]
pub trait Keeper: Send + Sync {
    fn store(&self) -> &dyn Store;
    fn now(&self) -> Timestamp;
    fn settings(&self) -> Arc<Settings>;
    async fn gates(&self) -> Gates;
    async fn command(&self, id: &JobId, command: &Command, by: &Sender) -> std::result::Result<(), CommandError>;
    async fn post(&self, post: Post) -> std::result::Result<Posted, StoreError>;
}

#[async_trait]
impl Keeper for Engine {
    fn store(&self) -> &dyn Store {
        self.store()
    }

    fn now(&self) -> Timestamp {
        self.now()
    }

    fn settings(&self) -> Arc<Settings> {
        self.settings()
    }

    async fn gates(&self) -> Gates {
        self.gates().await.unwrap_or_default()
    }

    async fn command(&self, id: &JobId, command: &Command, by: &Sender) -> std::result::Result<(), CommandError> {
        self.command(id, command, by).await
    }

    async fn post(&self, post: Post) -> std::result::Result<Posted, StoreError> {
        self.post(post).await
    }
}

#[async_trait]
impl Keeper for Clerk {
    fn store(&self) -> &dyn Store {
        self.store()
    }

    fn now(&self) -> Timestamp {
        self.now()
    }

    fn settings(&self) -> Arc<Settings> {
        self.settings()
    }

    async fn gates(&self) -> Gates {
        self.gates()
    }

    async fn command(&self, id: &JobId, command: &Command, by: &Sender) -> std::result::Result<(), CommandError> {
        self.command(id, command, by).await
    }

    async fn post(&self, post: Post) -> std::result::Result<Posted, StoreError> {
        self.post(post).await
    }
}
