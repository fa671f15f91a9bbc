//! Between SQLite's rows and the store's types.

use std::sync::LazyLock;

use rienda_actors::job::State;
use rienda_actors::store::Stored;
use rusqlite::{CachedStatement, Connection, OptionalExtension, Params, Result};

use crate::store::decode::{self, Columns};
use crate::store::query::COLUMNS;

/// Statements through the connection's cache.
pub trait Cached {
    fn statement(&self, sql: &str) -> Result<CachedStatement<'_>>;
    fn run(&self, sql: &str, params: impl Params) -> Result<usize>;
    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&rusqlite::Row) -> Result<T>,
    ) -> Result<Option<T>>;
    fn all<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&rusqlite::Row) -> Result<T>) -> Result<Vec<T>>;
}

impl Cached for Connection {
    fn statement(&self, sql: &str) -> Result<CachedStatement<'_>> {
        #[cfg(test)]
        super::tests::note_statement(sql);
        self.prepare_cached(sql)
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.statement(sql)?.execute(params)
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&rusqlite::Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.statement(sql)?.query_row(params, read).optional()
    }

    fn all<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&rusqlite::Row) -> Result<T>) -> Result<Vec<T>> {
        self.statement(sql)?.query_map(params, read)?.collect()
    }
}

impl Columns for rusqlite::Row<'_> {
    type Error = rusqlite::Error;

    fn text(&self, name: &str) -> Result<Option<&[u8]>> {
        Ok(self.get_ref(place(name))?.as_bytes_or_null()?)
    }

    fn number(&self, name: &str) -> Result<Option<i64>> {
        self.get(place(name))
    }

    fn flag(&self, name: &str) -> Result<bool> {
        self.get(place(name))
    }
}

/// A column's index among the [`COLUMNS`]. SQLite would look a name up anew for each row.
fn place(name: &str) -> usize {
    static NAMES: LazyLock<Vec<&str>> =
        LazyLock::new(|| COLUMNS.split(',').filter_map(|column| column.rsplit([' ', '.']).next()).collect());
    NAMES.iter().position(|known| *known == name).unwrap_or(usize::MAX)
}

pub fn json(row: &rusqlite::Row, column: usize) -> Result<String> {
    Ok(decode::json(row.get_ref(column)?.as_bytes_or_null()?))
}

pub fn state(row: &rusqlite::Row, column: usize) -> Result<State> {
    Ok(decode::state(row.get_ref(column)?.as_bytes()?))
}

pub fn journal(db: &Connection, job: i64) -> Result<Vec<String>> {
    db.all("SELECT entry FROM journal WHERE job = ? ORDER BY seq", [job], |row| json(row, 0))
}

/// The job whose unique `column` has this value.
pub fn stored(db: &Connection, column: &str, value: impl rusqlite::ToSql) -> Result<Option<Stored>> {
    db.one(&format!("SELECT {COLUMNS} FROM jobs j WHERE j.{column} = ?"), [value], |found| {
        let (row, input) = (decode::row(found)?, decode::json(found.text("input")?));
        Ok(Stored { row, input, journal: journal(db, found.get(place("n"))?)? })
    })
}
