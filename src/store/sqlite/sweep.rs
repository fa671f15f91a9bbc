//! Retention, a little at a time so that it never holds up other writes for long.

use rienda_actors::store::Sweep;
use rusqlite::{Connection, Result, params};

use super::rows::Cached;
use super::{erase, scrub};

const PORTION: usize = 500;

pub fn sweep(db: &Connection, sweep: Sweep) -> Result<bool> {
    let changes_before = db.total_changes();
    let is_more = remove_portion(db, sweep)?;
    if db.total_changes() > changes_before {
        scrub::note_removal(db)?;
    }
    Ok(is_more)
}

fn remove_portion(db: &Connection, sweep: Sweep) -> Result<bool> {
    let (jobs_before, keys_before) = (sweep.jobs_before.as_microsecond(), sweep.keys_before.as_microsecond());
    // A child stays while its parent can be retried and ask for it again. The `rtrim` serves to cut out the last
    // ancestor.
    let expired = db.all(
        "SELECT n FROM jobs INDEXED BY jobs_expiring
         WHERE state IN ('done', 'cancelled') AND unsettled = 0 AND finished_at < ?
             AND (ancestors IS NULL OR NOT EXISTS (
                 SELECT 1 FROM jobs p WHERE p.state NOT IN ('done', 'cancelled')
                     AND p.id = substr(jobs.ancestors, length(rtrim(jobs.ancestors, replace(jobs.ancestors, ' ', ''))) + 1)))
         LIMIT ?",
        params![jobs_before, PORTION as i64],
        |row| row.get::<_, i64>(0),
    )?;
    expired.iter().try_for_each(|n| erase::remove_job(db, *n, false))?;
    if expired.len() == PORTION {
        return Ok(true);
    }

    db.run("DELETE FROM tallies WHERE period < ?", [sweep.tallies_before.as_microsecond()])?;
    db.run("DELETE FROM alerts WHERE unsent = 0 AND last_sent < ?", [jobs_before])?;
    erase::tidy(db)?;
    let posts = db.run(
        "DELETE FROM posts WHERE n IN
             (SELECT n FROM posts p WHERE at < ? AND NOT EXISTS (SELECT 1 FROM waits WHERE post = p.n) LIMIT ?)",
        params![jobs_before, PORTION as i64],
    )?;
    // One statement with `(task, key) IN` would walk every key of the task.
    let job_keys = db.all(
        "SELECT task, key FROM job_keys WHERE finished_at < ? LIMIT ?",
        params![keys_before, PORTION as i64],
        |row| <(String, String)>::try_from(row),
    )?;
    for (task, key) in &job_keys {
        db.run("DELETE FROM job_keys WHERE task = ? AND key = ?", [task, key])?;
    }
    let effect_keys = db.run(
        "DELETE FROM effect_keys WHERE rowid IN (SELECT rowid FROM effect_keys WHERE finished_at < ? LIMIT ?)",
        params![keys_before, PORTION as i64],
    )?;
    let empty = db.all(
        "SELECT n FROM batches b WHERE created_at < ? AND NOT EXISTS (SELECT 1 FROM intakes WHERE batch = b.n)
             AND NOT EXISTS (SELECT 1 FROM batch_rows r JOIN jobs j ON j.n = r.job WHERE r.batch = b.n)
         LIMIT ?",
        params![jobs_before, PORTION as i64],
        |row| row.get::<_, i64>(0),
    )?;
    for n in &empty {
        db.run("DELETE FROM batch_rows WHERE batch = ?", [n])?;
        db.run("DELETE FROM batches WHERE n = ?", [n])?;
    }
    let accounts = super::accounts::sweep(db, keys_before, PORTION)?;
    Ok([accounts, posts, job_keys.len(), effect_keys, empty.len()].contains(&PORTION))
}
