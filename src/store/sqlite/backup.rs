//! A copy of a database that is in use, and the opening of one that was put back.

use std::io::Read;
use std::path::Path;

use anyhow::Context;
use rienda_actors::store::RESTORED;
use rienda_actors::time::Timestamp;
use rusqlite::Connection;

use super::schema;

/// Copies one snapshot into the empty file `to`. Writes go on meanwhile.
pub fn back_up(database: &Path, to: &Path) -> anyhow::Result<()> {
    schema::open_reader(database)?
        .execute("VACUUM INTO ?", [to.to_str().context("the state folder's name is not UTF-8")?])?;
    mark_as_backup(&Connection::open(to)?)
}

/// Whoever opens the backup later will put its unfinished jobs on hold.
pub fn mark_as_backup(db: &Connection) -> anyhow::Result<()> {
    db.execute("INSERT OR REPLACE INTO notes (name, value) VALUES (?, ?)", [RESTORED, &Timestamp::now().to_string()])?;
    Ok(db.execute_batch("PRAGMA journal_mode = DELETE")?)
}

/// A backup has no write-ahead log. One that lies beside it is left from the database that it
/// replaced, and SQLite would play it into the wrong file.
pub fn has_own_log(database: &Path) -> std::io::Result<bool> {
    const USES_NO_LOG: u8 = 1;
    let mut header = Vec::new();
    std::fs::File::open(database)?.take(19).read_to_end(&mut header)?;
    Ok(header.get(18) != Some(&USES_NO_LOG) && database.with_extension("db-wal").exists())
}

pub fn set_stale_log_aside(database: &Path) -> std::io::Result<()> {
    let log = database.with_extension("db-wal");
    if !has_own_log(database)? && log.exists() {
        std::fs::rename(log, database.with_extension("db-wal-replaced"))?;
    }
    Ok(())
}
