//! Runs the queries that both databases share.

use async_trait::async_trait;
use rienda_actors::store::Result;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::read::BATCH_JOBS;
use super::{Postgres, link};
use crate::store::select::{Dialect, Select, Value, Values};

/// One part for each of the three indexes on `thread`.
const THREAD_JOBS: &str = "(SELECT n, thread FROM jobs WHERE finished_at IS NULL
    UNION ALL SELECT n, thread FROM jobs WHERE state = 'done'
    UNION ALL SELECT n, thread FROM jobs WHERE state IN ('dead', 'cancelled')) j";

#[async_trait]
impl Select for Postgres {
    fn dialect(&self) -> &'static Dialect {
        &Dialect { batch_jobs: BATCH_JOBS, thread_jobs: THREAD_JOBS, index_hint: None, like: "ILIKE" }
    }

    async fn rows(&self, sql: String, values: Values) -> Result<Vec<(i64, Vec<String>)>> {
        let read = |row: &Row| {
            let texts =
                (1..row.len()).map(|column| row.try_get::<_, Option<String>>(column).map(Option::unwrap_or_default));
            Ok((row.try_get::<_, Option<i64>>(0)?.unwrap_or(0), texts.collect::<Result<_, _>>()?))
        };
        self.link
            .search(&sql, &params(&values))
            .await?
            .iter()
            .map(read)
            .collect::<Result<_, _>>()
            .map_err(link::explain)
    }
}

pub fn params(values: &Values) -> Vec<&(dyn ToSql + Sync)> {
    let params = values.0.iter().map(|value| match value {
        Value::Number(number) => number as &(dyn ToSql + Sync),
        Value::Text(text) => text,
    });
    params.collect()
}
