//! Opens the database and brings its schema up to date.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, ensure};
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

/// The schema's version is how many of these have run. Append to change it; never edit one that
/// has been released.
const MIGRATIONS: &[&str] = &[
    include_str!("001.sql"),
    include_str!("002.sql"),
    concat!(
        include_str!("003.sql"),
        include_str!("003-batches.sql"),
        include_str!("003-files.sql"),
        include_str!("003-links.sql"),
        include_str!("003-money.sql"),
        include_str!("003-people.sql")
    ),
];

pub fn open_writer(path: &Path) -> anyhow::Result<Connection> {
    // Created here for its mode, which SQLite gives its side files too. Closing a file drops the process's locks on it,
    // so this must come before any connection.
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    super::backup::set_stale_log_aside(path)?;
    prepare(Connection::open(path)?)
}

/// An error if it is newer than this build reads.
pub fn version(db: &Connection) -> anyhow::Result<i64> {
    let version: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let known = MIGRATIONS.len();
    ensure!(
        version <= known as i64,
        "a newer Rienda wrote it (schema version {version}; this one reads up to {known}). Upgrade Rienda"
    );
    Ok(version)
}

/// Gives an older schema the columns that reading a job needs, for this connection only.
pub fn disguise(db: &Connection, version: i64) -> rusqlite::Result<()> {
    if version < 3 {
        db.execute_batch(
            "CREATE TEMP VIEW jobs AS SELECT *, 1 AS format, NULL AS run_at, NULL AS ancestors, NULL AS sponsors,
                 NULL AS client FROM main.jobs",
        )
    } else {
        Ok(())
    }
}

pub fn prepare(mut db: Connection) -> anyhow::Result<Connection> {
    let version = version(&db)?;
    // With `NORMAL`, a power cut could lose commits that were already acknowledged.
    db.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA secure_delete = ON;
         PRAGMA cache_size = -8000;
         PRAGMA wal_autocheckpoint = 4000;
         PRAGMA journal_size_limit = 33554432;",
    )?;
    db.set_prepared_statement_cache_capacity(96);
    for (applied, migration) in (1..).zip(MIGRATIONS).filter(|(applied, _)| *applied > version) {
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute_batch(migration).with_context(|| format!("cannot move it to schema version {applied}"))?;
        transaction.pragma_update(None, "user_version", applied)?;
        transaction.commit()?;
    }
    Ok(db)
}

pub fn open_reader(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)
}
