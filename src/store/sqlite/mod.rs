//! The store on SQLite: one writer that commits in groups, and a few readers beside it.

mod accounts;
mod backup;
mod claim;
mod erase;
mod files;
mod intake;
mod links;
mod read;
mod readers;
mod rows;
mod schema;
mod scrub;
mod select;
mod submit;
mod sweep;
#[cfg(test)]
mod tests;
mod visit;
mod write;
mod writer;

use std::path::{Path, PathBuf};

use anyhow::Context;
use async_trait::async_trait;
use rienda_actors::alert::Alert;
use rienda_actors::job::JobId;
use rienda_actors::store::{
    Accepted, AccountKey, Audience, Balance, Batches, Bookings, Claim, Claimed, Clash, Counts, Filter, Group, Keyed,
    Letter, Listed, Note, Past, Post, Posted, Result, Statement, Store, StoreError, Stored, StoredBatch, Submission,
    Sweep, Tally, Topic, Unsent, Wait, Waiter, Write, Written,
};
use rienda_actors::time::Timestamp;
use rusqlite::{Connection, ErrorCode, Transaction, params};
use tokio::sync::{Mutex, watch};

pub use self::backup::{back_up, mark_as_backup};
use self::readers::Readers;
use self::rows::Cached;
use self::writer::Writer;

pub struct Sqlite(Access);

enum Access {
    /// The readers come first, so that the writer's is the last connection to close.
    File(Readers, Writer),
    /// No thread is involved, so a paused clock stands still during a query.
    Memory(Mutex<Connection>),
    /// Another process may own the file, or there may be none yet.
    Visit(PathBuf),
}

/// For whoever is the file's only writer.
pub fn open_alone(path: &Path) -> anyhow::Result<Connection> {
    let mut db = schema::open_writer(path).with_context(|| format!("cannot open {}", path.display()))?;
    intake::resume(&mut db).map_err(|error| explain(&error)).context("cannot finish storing a batch")?;
    Ok(db)
}

impl Sqlite {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Ok(Self(Access::File(Readers::new(path), Writer::start(open_alone(path)?)?)))
    }

    /// Read-only. A process that has the file open in another way must not use this, since closing a file drops the
    /// process's locks on it.
    pub fn visit(path: &Path) -> Self {
        Self(Access::Visit(path.to_owned()))
    }

    /// For drills and simulations.
    pub fn in_memory() -> anyhow::Result<Self> {
        Ok(Self(Access::Memory(Mutex::new(schema::prepare(Connection::open_in_memory()?)?))))
    }

    /// Changes with each commit that fails.
    pub fn failures(&self) -> watch::Receiver<Option<StoreError>> {
        match &self.0 {
            Access::File(_, writer) => writer.failures.subscribe(),
            Access::Memory(_) | Access::Visit(_) => watch::channel(None).1,
        }
    }

    /// Runs `query` on one snapshot of the database.
    async fn read<T: Send + 'static>(&self, query: impl Query<T> + Clone) -> Result<T> {
        match &self.0 {
            Access::File(readers, _) => readers.read(query).await,
            Access::Memory(_) => self.commit(query).await,
            Access::Visit(path) => {
                let file = path.clone();
                let reading = async { tokio::task::spawn_blocking(move || visit::read(&file, query)).await? };
                reading.await.map_err(|error| StoreError(format!("cannot read {}: {error:#}", path.display())))
            }
        }
    }

    async fn commit<T: Send + 'static>(&self, change: impl Query<T>) -> Result<T> {
        match &self.0 {
            Access::File(_, writer) => writer.commit(change).await,
            Access::Visit(_) => Err(StoreError("the database is open only for reading".into())),
            Access::Memory(db) => {
                let mut db = db.lock().await;
                let commit =
                    |transaction: Transaction| change(&transaction).and_then(|it| transaction.commit().map(|()| it));
                db.transaction().and_then(commit).map_err(|error| explain(&error))
            }
        }
    }
}

trait Query<T>: FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static {}

impl<T, F: FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static> Query<T> for F {}

fn explain(error: &rusqlite::Error) -> StoreError {
    StoreError(match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            "another process has locked the database; end its transaction, and work goes on by itself".into()
        }
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            format!("the database's disk is full or failing ({error}); make room, and work goes on by itself")
        }
        _ => format!("the database failed: {error}"),
    })
}

#[async_trait]
impl Store for Sqlite {
    async fn submit(&self, submission: Submission) -> Result<Result<Accepted, Clash>> {
        self.take_in(submission).await
    }

    async fn write(&self, write: Write) -> Result<Written> {
        let detail = rienda_actors::json::encode(&write.summary.detail);
        self.commit(move |db| write::write(db, &write, &detail)).await
    }

    async fn post(&self, post: Post) -> Result<Posted> {
        self.commit(move |db| links::post(db, &post)).await
    }

    async fn mail(&self, job: &JobId) -> Result<Vec<Letter>> {
        let job = job.clone();
        self.read(move |db| links::mail(db, &job)).await
    }

    async fn audiences(&self, prefix: &str) -> Result<Vec<Audience>> {
        let prefix = prefix.to_owned();
        self.read(move |db| links::audiences(db, &prefix)).await
    }

    async fn waiters(&self, topic: &Topic, guest: Option<&str>, after: i64, limit: usize) -> Result<Vec<Waiter>> {
        let (topic, guest) = (topic.clone(), guest.unwrap_or_default().to_owned());
        self.read(move |db| links::waiters(db, &topic, &guest, after, limit)).await
    }

    async fn claim(&self, claim: Claim) -> Result<Claimed> {
        let (mut taken, claimed) = self.commit(move |db| claim::claim(db, &claim)).await?;
        if taken.iter().any(|job| job.stored.is_none()) {
            taken = self.read(|db| taken.into_iter().map(|job| job.read(db)).collect()).await?;
        }
        Ok(Claimed { jobs: taken.into_iter().filter_map(claim::Taken::into_job).collect(), ..claimed })
    }

    async fn invite(&self, guest: &str, group: &Group) -> Result<u64> {
        let (guest, group) = (guest.to_owned(), group.clone());
        self.commit(move |db| claim::invite(db, &guest, &group)).await
    }

    async fn uninvited(&self, guest: &str, limit: usize) -> Result<Vec<(Group, u64)>> {
        let guest = guest.to_owned();
        self.read(move |db| read::uninvited(db, &guest, limit)).await
    }

    async fn definitions(&self) -> Result<Vec<String>> {
        self.read(|db| db.all("SELECT hash FROM definitions", [], |row| row.get(0))).await
    }

    async fn known_keys(&self, task: &str, keys: Vec<String>) -> Result<Vec<(Keyed, JobId)>> {
        let task = task.to_owned();
        self.read(move |db| read::known_keys(db, &task, &keys)).await
    }

    async fn load(&self, id: &JobId) -> Result<Option<Stored>> {
        let id = id.clone();
        self.read(move |db| rows::stored(db, "id", id.as_str())).await
    }

    async fn definition(&self, hash: &str) -> Result<Option<String>> {
        let hash = hash.to_owned();
        self.read(|db| db.one("SELECT body FROM definitions WHERE hash = ?", [hash], |row| rows::json(row, 0))).await
    }

    async fn list(&self, filter: &Filter, after: i64, limit: usize) -> Result<Vec<Listed>> {
        let filter = filter.clone();
        self.read(move |db| read::list(db, &filter, after, limit)).await
    }

    async fn recall(&self, past: &Past) -> Result<Vec<Vec<String>>> {
        let past = past.clone();
        self.read(move |db| read::recall(db, &past)).await
    }

    async fn counts(&self, batch: Option<&str>) -> Result<Counts> {
        let batch = batch.map(str::to_owned);
        self.read(move |db| read::counts(db, batch.as_deref())).await
    }

    async fn waits(&self, group: &Group) -> Result<Vec<Wait>> {
        let group = group.clone();
        self.read(move |db| read::waits(db, &group)).await
    }

    async fn batches(&self, which: Batches) -> Result<Vec<StoredBatch>> {
        self.read(move |db| read::batches(db, &which)).await
    }

    async fn close_batch(&self, batch: &str) -> Result<()> {
        let batch = batch.to_owned();
        self.commit(|db| db.run("UPDATE batches SET closed = 1 WHERE name = ?", [batch]).map(drop)).await
    }

    async fn note(&self, name: &str) -> Result<Option<String>> {
        let name = name.to_owned();
        self.read(|db| db.one("SELECT value FROM notes WHERE name = ?", [name], |row| row.get(0))).await
    }

    async fn swap_note(&self, Note { name, was, value, alerts }: Note) -> Result<bool> {
        let swap = move |db: &Connection| {
            let changed = match &was {
                Some(was) => db.run("UPDATE notes SET value = ? WHERE name = ? AND value = ?", [&value, &name, was])?,
                None => db.run("INSERT OR IGNORE INTO notes (name, value) VALUES (?, ?)", [&name, &value])?,
            };
            if changed == 0 { Ok(false) } else { write::raise(db, &alerts).map(|()| true) }
        };
        self.commit(swap).await
    }

    async fn unsent_alerts(&self) -> Result<Vec<Unsent>> {
        self.read(read::unsent_alerts).await
    }

    async fn alerts_sent(&self, topic: &str, count: u64, at: Timestamp) -> Result<()> {
        let topic = topic.to_owned();
        let sql = "UPDATE alerts SET unsent = max(unsent - ?, 0), last_sent = ? WHERE topic = ?";
        self.commit(move |db| db.run(sql, params![count as i64, at.as_microsecond(), topic]).map(drop)).await
    }

    async fn book(&self, bookings: Bookings, alerts: Vec<Alert>) -> Result<bool> {
        let book = move |db: &Connection| match accounts::has_room(db, &bookings)? {
            true => accounts::book(db, &bookings).and_then(|()| write::raise(db, &alerts)).map(|()| true),
            false => Ok(false),
        };
        self.commit(book).await
    }

    async fn balances(&self, keys: Vec<AccountKey>, now: Timestamp) -> Result<Vec<Balance>> {
        self.read(move |db| accounts::balances(db, &keys, now)).await
    }

    async fn statements(&self, prefix: &str, since: Timestamp) -> Result<Vec<Statement>> {
        let prefix = prefix.to_owned();
        self.read(move |db| accounts::statements(db, &prefix, since)).await
    }

    async fn add_tallies(&self, tallies: Vec<Tally>) -> Result<()> {
        let sql = "INSERT INTO tallies (period, series, amount) VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET amount = amount + ?3";
        let add = move |db: &Connection, it: &Tally| {
            db.run(sql, params![it.period.as_microsecond(), it.series, it.amount]).map(drop)
        };
        self.commit(move |db| tallies.iter().try_for_each(|tally| add(db, tally))).await
    }

    async fn tallies(&self, since: Timestamp) -> Result<Vec<Tally>> {
        self.read(move |db| read::tallies(db, since)).await
    }

    async fn sweep(&self, sweep: Sweep) -> Result<bool> {
        self.commit(move |db| sweep::sweep(db, sweep)).await
    }
}
