//! A few read-only connections, each opened when it is first needed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rienda_actors::store::{Result, StoreError};
use rusqlite::Connection;
use tokio::sync::{Mutex, Semaphore};

use super::{Query, explain, schema};

const READERS: usize = 4;

pub struct Readers {
    path: PathBuf,
    idle: Arc<Mutex<Vec<Connection>>>,
    turns: Arc<Semaphore>,
}

impl Readers {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), idle: Arc::default(), turns: Arc::new(Semaphore::new(READERS)) }
    }

    pub async fn read<T: Send + 'static>(&self, query: impl Query<T>) -> Result<T> {
        let ended = |error: &dyn std::error::Error| StoreError(format!("a database read was cut short: {error}"));
        let turn = self.turns.clone().acquire_owned().await.map_err(|error| ended(&error))?;
        let (idle, path) = (self.idle.clone(), self.path.clone());
        let reading = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let reused = idle.blocking_lock().pop();
            let mut db = reused.map_or_else(|| schema::open_reader(&path), Ok)?;
            let found = query(&*db.transaction()?)?;
            idle.blocking_lock().push(db);
            Ok(found)
        });
        reading.await.map_err(|error| ended(&error))?.map_err(|error| explain(&error))
    }
}
