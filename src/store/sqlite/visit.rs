//! Reading a database that this process does not own: it makes no file, migrates nothing and holds up no daemon.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use reqwest::Url;
use rusqlite::{Connection, OpenFlags};

use super::{Query, backup, schema};

/// A try fails only if a daemon starts and stops during it.
const TRIES: usize = 5;

/// Runs `query` on one snapshot. It blocks.
///
/// SQLite makes a write-ahead log to read a database that has none, which a user who may only read cannot do,
/// and any other would leave behind. So such a file is read as immutable, and again if it changed meanwhile.
pub fn read<T>(path: &Path, query: impl Query<T> + Clone) -> anyhow::Result<T> {
    let stamp = || path.metadata().and_then(|file| Ok((file.modified()?, file.len())));
    for _ in 0..TRIES {
        let before = match stamp() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(query(&empty()?)?),
            before => before?,
        };
        let is_at_rest = !backup::has_own_log(path)?;
        let found = open(path, is_at_rest).and_then(|db| Ok(query.clone()(&db)?));
        if !is_at_rest || stamp()? == before {
            return found;
        }
    }
    bail!("it keeps changing; try again")
}

fn open(path: &Path, is_immutable: bool) -> anyhow::Result<Connection> {
    let mut url = Url::from_file_path(std::path::absolute(path)?).map_err(|()| anyhow!("its path makes no URL"))?;
    url.set_query(is_immutable.then_some("immutable=1"));
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(url.as_str(), flags)?;
    // The version and the rows must be of one snapshot, since a daemon may be migrating.
    db.execute_batch("PRAGMA temp_store = MEMORY; BEGIN")?;
    match schema::version(&db)? {
        0 => empty(),
        version => schema::disguise(&db, version).map(|()| db).context("cannot read its older schema"),
    }
}

fn empty() -> anyhow::Result<Connection> {
    schema::prepare(Connection::open_in_memory()?)
}
