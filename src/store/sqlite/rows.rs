//! Between SQLite's rows and the store's types.

use std::str::FromStr;

use rienda_actors::job::{Queue, Summary};
use rienda_actors::store::{Row, Stored};
use rienda_actors::time::Timestamp;
use rusqlite::types::Type;
use rusqlite::{CachedStatement, Connection, OptionalExtension, Params, Result};

use crate::store::query::COLUMNS;

/// Places among the [`COLUMNS`].
pub const INPUT: usize = 19;
pub const N: usize = 20;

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

pub fn unreadable(error: impl std::error::Error + Send + Sync + 'static) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, Type::Text, Box::new(error))
}

pub fn time(micros: i64) -> Result<Timestamp> {
    Timestamp::from_microsecond(micros).map_err(unreadable)
}

pub fn maybe_time(micros: Option<i64>) -> Result<Option<Timestamp>> {
    micros.map(time).transpose()
}

pub fn word<T: FromStr<Err = strum::ParseError>>(text: &str) -> Result<T> {
    text.parse().map_err(unreadable)
}

pub fn row(row: &rusqlite::Row) -> Result<Row> {
    Ok(Row {
        id: row.get::<_, String>(0)?.into(),
        task: row.get(1)?,
        key: row.get(2)?,
        thread: row.get(3)?,
        batch: row.get(4)?,
        priority: row.get(5)?,
        created_at: time(row.get(6)?)?,
        definition: row.get(7)?,
        version: row.get(8)?,
        claim: row.get(9)?,
        host: row.get(18)?,
        summary: Summary {
            state: word(row.get_ref(10)?.as_str()?)?,
            reason: row.get_ref(11)?.as_str_or_null()?.map(word).transpose()?,
            queue: row.get::<_, Option<String>>(12)?.map(Queue),
            wake_at: maybe_time(row.get(13)?)?,
            progress: row.get(14)?,
            unsettled: row.get(15)?,
            finished_at: maybe_time(row.get(16)?)?,
            detail: serde_json::from_str(row.get_ref(17)?.as_str()?).map_err(unreadable)?,
        },
    })
}

pub fn journal(db: &Connection, job: i64) -> Result<Vec<String>> {
    db.all("SELECT entry FROM journal WHERE job = ? ORDER BY seq", [job], |row| row.get(0))
}

/// The job whose unique `column` has this value.
pub fn stored(db: &Connection, column: &str, value: impl rusqlite::ToSql) -> Result<Option<Stored>> {
    db.one(&format!("SELECT {COLUMNS} FROM jobs j WHERE j.{column} = ?"), [value], |found| {
        Ok(Stored { row: row(found)?, input: found.get(INPUT)?, journal: journal(db, found.get(N)?)? })
    })
}
