//! Takes what has been deleted out of the database's files.
//!
//! `secure_delete` writes zeros over a deleted row. It misses the log, and the stale copies that a page keeps of rows
//! which have moved to another. Only writing the whole file anew leaves none of those.

use rienda_actors::store::{self, StoreError};
use rusqlite::{Connection, Result};

use super::explain;
use super::rows::Cached;
use crate::store::erase::Scrub;

/// No other write gets through while the file is written anew, which up to this size takes well under a second.
const LARGEST_ROUTINE: i64 = 16 << 20;

/// Called by a change that has deleted someone's data, so that a routine scrub follows.
pub fn note_removal(db: &Connection) -> Result<()> {
    db.run("INSERT OR IGNORE INTO notes (name, value) VALUES ('unscrubbed', '')", []).map(drop)
}

pub fn is_due(db: &Connection) -> Result<bool> {
    Ok(db.one("SELECT 1 FROM notes WHERE name = 'unscrubbed'", [], |_| Ok(()))?.is_some())
}

/// Neither step can be taken inside a transaction, so this ends the writer's, and begins another for the rest of its
/// group. The inner error fails no other change.
pub fn scrub(db: &Connection, how: Scrub) -> Result<store::Result<()>> {
    db.execute_batch("COMMIT")?;
    let scrubbed = rewrite(db, how);
    db.execute_batch("BEGIN IMMEDIATE")?;
    Ok(match scrubbed {
        Ok(true) => db.run("DELETE FROM notes WHERE name = 'unscrubbed'", []).map(|_| Ok(()))?,
        Ok(false) => Err(StoreError("something is reading the database, such as a backup; let that end".into())),
        Err(error) => Err(explain(&error)),
    })
}

/// Returns false if a reader has kept the log from being emptied.
fn rewrite(db: &Connection, how: Scrub) -> Result<bool> {
    let size: i64 =
        db.query_row("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", [], |row| row.get(0))?;
    let patience: i64 = db.pragma_query_value(None, "busy_timeout", |row| row.get(0))?;
    if how == Scrub::Thorough || size <= LARGEST_ROUTINE {
        db.execute_batch("VACUUM")?;
    }
    // Every write waits while the checkpoint does, so a routine scrub gives up soon and leaves it to the next.
    db.pragma_update(None, "busy_timeout", if how == Scrub::Routine { 200 } else { patience })?;
    let is_busy = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    db.pragma_update(None, "busy_timeout", patience)?;
    Ok(!is_busy?)
}
