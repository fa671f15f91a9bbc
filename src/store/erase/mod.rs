//! Erasure: what is found and changed alike in both databases, and what each does in its own way.
//!
//! The jobs themselves go after their copies, children first. So an erasure that is cut short finds the rest
//! when it is repeated.

mod copies;
mod families;

use async_trait::async_trait;
use rienda_actors::job::JobId;
use rienda_actors::json::hash;
use rienda_actors::store::{Result, Sweep, Topic};
use rienda_actors::time::Timestamp;

pub use self::families::Choice;
use self::families::Families;
use super::files::FileStore;
use super::select::{Select, Values};

/// What stands for a result or an input that is gone.
pub const ERASED: &str = r#"{"erased":true}"#;
/// No key, thread or signal that a user names can begin so.
const MARK: &str = "\u{1f}erased ";
/// The most jobs or signals in one commit.
const PORTION: usize = 500;

/// What is kept of a name once its job has gone. `erased_name` is the same in PostgreSQL, and this is a stored format.
pub fn erased_name(name: &str) -> String {
    if name.starts_with(MARK) { name.to_owned() } else { format!("{MARK}{}", hash(name)) }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scrub {
    /// Scrub now, however long that holds up other writes.
    Thorough,
    /// Scrub only if something was removed since the last time, and only as far as holds up no other write for long.
    Routine,
}

#[async_trait]
pub trait Eraser: Select + FileStore {
    /// A statement in the words that both databases know.
    async fn change(&self, sql: &'static str, values: Values) -> Result<()>;

    /// Removes those of the jobs with these `n` that are finished, as retention would, and says how many. Beyond
    /// that, their keys bring no input back, and their files are not kept for another job to take up.
    async fn remove(&self, jobs: Vec<i64>) -> Result<u64>;

    /// Removes the signals of these topics that no job has taken. Digests of their keys stay.
    async fn drop_signals(&self, topics: Vec<String>) -> Result<()>;

    /// Takes what has been removed out of the bytes on the disk, where the database lets that be done.
    async fn scrub(&self, scrub: Scrub) -> Result<()>;
}

/// All but the scrub. Returns how many jobs were erased, and the unfinished ones whose families were left.
pub async fn erase(store: &dyn Eraser, choice: &Choice) -> Result<(u64, Vec<JobId>)> {
    let Families { jobs, batches, unfinished } = families::find(store, choice).await?;
    let mut topics = copies::remove(store, &jobs).await?;
    if let Choice::Client(client) = choice {
        topics.extend(signals_of(store, client).await?);
        store.change("UPDATE files SET untaken = 0 WHERE whole AND client = $1", Values::of(client)).await?;
    }
    for topics in topics.chunks(PORTION) {
        store.drop_signals(topics.to_vec()).await?;
    }
    let mut erased = 0;
    for portion in Vec::from_iter(jobs.into_keys().rev()).chunks(PORTION) {
        erased += store.remove(portion.to_vec()).await?;
    }
    for batch in &batches {
        remove_if_empty(store, batch).await?;
    }
    // With nothing old enough to expire, these sweeps remove only what referred to the jobs: alerts, notes and files.
    let never = Timestamp::UNIX_EPOCH;
    while store.sweep(Sweep { jobs_before: never, keys_before: never, tallies_before: never }).await? {}
    store.sweep_files(never).await?;
    Ok((erased, unfinished))
}

async fn signals_of(store: &dyn Select, client: &str) -> Result<Vec<String>> {
    let sql = "SELECT count(*), topic FROM posts WHERE is_free AND substr(topic, 1, length($1)) = $1 GROUP BY topic";
    let found = store.select(sql.into(), Values::of(&Topic::signal(Some(client), "").0)).await?;
    Ok(found.into_iter().map(|(_, [topic])| topic).collect())
}

/// An empty batch is removed too, since it holds its file's name and the titles of its columns.
async fn remove_if_empty(store: &dyn Eraser, batch: &str) -> Result<()> {
    let select: &dyn Select = store;
    let left = format!("SELECT j.n FROM {} WHERE b.name = $1 LIMIT 1", store.dialect().batch_jobs);
    if select.number(left, Values::of(batch)).await?.is_some() {
        return Ok(());
    }
    store
        .change("DELETE FROM batch_rows WHERE batch = (SELECT n FROM batches WHERE name = $1)", Values::of(batch))
        .await?;
    store.change("DELETE FROM batches WHERE name = $1", Values::of(batch)).await
}
