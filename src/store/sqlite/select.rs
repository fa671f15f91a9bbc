//! Runs the queries that both databases share.

use async_trait::async_trait;
use rienda_actors::store::Result;
use rusqlite::types::Value as Cell;
use rusqlite::{Params, Row, params_from_iter};

use super::Sqlite;
use super::read::BATCH_JOBS;
use super::rows::{self, Cached};
use crate::store::select::{Dialect, Select, Value, Values};

#[async_trait]
impl Select for Sqlite {
    fn dialect(&self) -> &'static Dialect {
        &Dialect {
            batch_jobs: BATCH_JOBS,
            thread_jobs: "jobs j INDEXED BY jobs_thread",
            index_hint: Some("INDEXED BY"),
            like: "LIKE",
        }
    }

    async fn rows(&self, sql: String, values: Values) -> Result<Vec<(i64, Vec<String>)>> {
        let read = |row: &Row| {
            let texts = (1..row.as_ref().column_count()).map(|column| rows::json(row, column));
            Ok((row.get::<_, Option<i64>>(0)?.unwrap_or(0), texts.collect::<rusqlite::Result<_>>()?))
        };
        self.read(move |db| db.all(&numbered(&sql), cells(values), read)).await
    }
}

/// SQLite would take `$2` for a name, and number it by its place in the text.
pub fn numbered(sql: &str) -> String {
    sql.replace('$', "?")
}

pub fn cells(values: Values) -> impl Params {
    params_from_iter(values.0.into_iter().map(|value| match value {
        Value::Number(number) => Cell::Integer(number),
        Value::Text(text) => Cell::Text(text),
    }))
}
