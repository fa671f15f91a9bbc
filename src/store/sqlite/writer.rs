//! The one thread that writes. Whatever has queued up during one fsync is committed by the next.

use std::sync::mpsc;
use std::thread::JoinHandle;

use rienda_actors::store::{Result, StoreError};
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::{oneshot, watch};

use super::explain;

/// Bounds how long the first of a group waits for the last.
const LARGEST_GROUP: usize = 1024;

/// One change, and the caller that waits for it to be durable.
trait Change: Send {
    fn apply(&mut self, db: &Connection) -> rusqlite::Result<()>;
    fn answer(self: Box<Self>, committed: Result<()>);
}

type Queued = Box<dyn Change>;

struct Pending<F, T> {
    change: Option<F>,
    result: Option<T>,
    caller: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnOnce(&Connection) -> rusqlite::Result<T> + Send> Change for Pending<F, T> {
    fn apply(&mut self, db: &Connection) -> rusqlite::Result<()> {
        self.result = self.change.take().map(|change| change(db)).transpose()?;
        Ok(())
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        let Self { caller, result, .. } = *self;
        // A caller that stopped waiting needs no answer.
        drop(caller.send(committed.and_then(|()| result.ok_or_else(stopped))));
    }
}

pub struct Writer {
    running: Option<(mpsc::Sender<Queued>, JoinHandle<()>)>,
    pub failures: watch::Sender<Option<StoreError>>,
}

impl Writer {
    pub fn start(db: Connection) -> std::io::Result<Self> {
        let ((changes, queue), failures) = (mpsc::channel(), watch::Sender::default());
        let told = failures.clone();
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || serve(db, &queue, &told))?;
        Ok(Self { running: Some((changes, thread)), failures })
    }

    pub async fn commit<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (caller, answer) = oneshot::channel();
        let (changes, _) = self.running.as_ref().ok_or_else(stopped)?;
        changes.send(Box::new(Pending { change: Some(change), result: None, caller })).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}

impl Drop for Writer {
    /// Lets SQLite close in good order, which folds the log into the database file.
    fn drop(&mut self) {
        if let Some((changes, thread)) = self.running.take() {
            drop(changes);
            if thread.join().is_err() {
                tracing::error!("{}", stopped());
            }
        }
    }
}

fn stopped() -> StoreError {
    StoreError("the database writer has stopped; restart the daemon".into())
}

fn serve(mut db: Connection, queue: &mpsc::Receiver<Queued>, failures: &watch::Sender<Option<StoreError>>) {
    let mut is_down = false;
    while let Ok(first) = queue.recv() {
        let mut group = vec![first];
        let changes_before = db.total_changes();
        let committed = commit(&mut db, &mut group, queue).map_err(|error| explain(&error));
        match &committed {
            Err(error) if !is_down => tracing::error!(%error, "cannot write; no job is accepted and no effect starts"),
            // A commit that changed nothing succeeds on a full disk too.
            Ok(()) if is_down && db.total_changes() > changes_before => {
                tracing::warn!("the database takes writes again")
            }
            _ => {}
        }
        is_down = committed.is_err() || (is_down && db.total_changes() == changes_before);
        if let Err(error) = &committed {
            failures.send_replace(Some(error.clone()));
            // Fail the queued changes too, or they would sit out the same lock, one timeout after another.
            group.extend(queue.try_iter());
        }
        group.into_iter().for_each(|change| change.answer(committed.clone()));
    }
}

fn commit(db: &mut Connection, group: &mut Vec<Queued>, queue: &mpsc::Receiver<Queued>) -> rusqlite::Result<()> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    group.extend(queue.try_iter().take(LARGEST_GROUP));
    group.iter_mut().try_for_each(|change| change.apply(&transaction))?;
    transaction.commit()
}
