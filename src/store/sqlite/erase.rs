//! Removes a job, for retention and for erasure. Only digests of its keys stay.

use async_trait::async_trait;
use rienda_actors::store;
use rusqlite::{Connection, Result, params};

use super::rows::{self, Cached};
use super::select::{cells, numbered};
use super::{Access, Sqlite, links, scrub};
use crate::store::erase::{ERASED, Eraser, Scrub, erased_name};
use crate::store::select::Values;

#[async_trait]
impl Eraser for Sqlite {
    async fn change(&self, sql: &'static str, values: Values) -> store::Result<()> {
        self.commit(move |db| db.run(&numbered(sql), cells(values)).map(drop)).await
    }

    async fn remove(&self, jobs: Vec<i64>) -> store::Result<u64> {
        let erase = |db: &Connection| {
            scrub::note_removal(db)?;
            jobs.into_iter().map(|n| erase_job(db, n).map(u64::from)).sum()
        };
        self.commit(erase).await
    }

    async fn drop_signals(&self, topics: Vec<String>) -> store::Result<()> {
        let drop_free = |db: &Connection, topic: &String| {
            let free = db.all("SELECT n FROM posts WHERE topic = ? AND is_free", [topic], |row| row.get(0))?;
            free.into_iter().try_for_each(|post| links::use_up(db, post))
        };
        self.commit(move |db| topics.iter().try_for_each(|topic| drop_free(db, topic))).await
    }

    async fn scrub(&self, how: Scrub) -> store::Result<()> {
        if !matches!(self.0, Access::File(..)) || (how == Scrub::Routine && !self.read(scrub::is_due).await?) {
            return Ok(());
        }
        self.commit(move |db| scrub::scrub(db, how)).await?
    }
}

/// Returns false if it is not finished, as after a `dead retry`.
fn erase_job(db: &Connection, n: i64) -> Result<bool> {
    if db.one("SELECT 1 FROM jobs WHERE n = ? AND finished_at IS NOT NULL", [n], |_| Ok(()))?.is_none() {
        return Ok(false);
    }
    db.run("UPDATE files SET untaken = 0 WHERE id IN (SELECT file FROM file_holds WHERE job = ?)", [n])?;
    db.run("UPDATE effect_keys SET args_digest = '' WHERE job = ?", [n])?;
    db.run("UPDATE jobs SET behind = NULL WHERE behind = ?", [n])?;
    let paired = db.all("SELECT post FROM waits WHERE job = ? AND post IS NOT NULL", [n], |row| row.get(0))?;
    paired.into_iter().try_for_each(|post| links::use_up(db, post))?;
    remove_job(db, n, true).map(|()| true)
}

pub fn remove_job(db: &Connection, n: i64, is_erased: bool) -> Result<()> {
    // The keys of gathered messages are found through the index on `finished_at`, which they share with the job's
    // creation.
    let keys = "SELECT key FROM jobs WHERE n = ?1 AND key IS NOT NULL
                UNION SELECT k.key FROM jobs j CROSS JOIN job_keys k INDEXED BY job_keys_expiring
                WHERE j.n = ?1 AND j.thread IS NOT NULL AND k.finished_at = j.created_at AND k.job_id = j.id";
    for key in db.all(keys, [n], |row| rows::json(row, 0))? {
        db.run(
            "UPDATE OR REPLACE job_keys SET key = ?3, state = j.state, created_at = j.created_at,
                 finished_at = j.finished_at, is_erased = is_erased OR ?4
             FROM jobs j WHERE j.n = ?1 AND job_keys.task = j.task AND job_keys.key IN (?2, ?3)",
            params![n, key, erased_name(&key), is_erased],
        )?;
    }
    let named = |row: &rusqlite::Row| Ok((row.get::<_, i64>(0)?, rows::json(row, 1)?));
    for (row, key) in db.all("SELECT rowid, key FROM effect_keys WHERE job = ?", [n], named)? {
        db.run(
            "UPDATE OR REPLACE effect_keys SET key = ?, result = ?, finished_at = (SELECT finished_at FROM jobs WHERE n = job)
             WHERE rowid = ?",
            params![erased_name(&key), ERASED, row],
        )?;
    }
    for sql in [
        "DELETE FROM file_holds WHERE job = ?",
        "DELETE FROM waits WHERE job = ?",
        "DELETE FROM journal WHERE job = ?",
        "DELETE FROM inputs WHERE job = ?",
        "DELETE FROM jobs WHERE n = ?",
    ] {
        db.run(sql, [n])?;
    }
    Ok(())
}

/// Takes away what still speaks of jobs that have gone.
pub fn tidy(db: &Connection) -> Result<()> {
    db.run(
        "UPDATE alerts SET latest = json_set(latest, '$.text', ?1)
         WHERE CASE WHEN json_valid(latest) THEN latest ->> 'job' IS NOT NULL AND latest ->> 'text' <> ?1
             AND NOT EXISTS (SELECT 1 FROM jobs WHERE id = latest ->> 'job') END",
        ["This was about a job that has since been removed"],
    )?;
    let unused = "DELETE FROM notes WHERE name > 'thread/' AND name < 'thread0'
                      AND NOT EXISTS (SELECT 1 FROM jobs WHERE thread = substr(name, 8))";
    db.run(unused, []).map(drop)
}
