//! Queries, and the way from their rows to the store's types. Each is one statement, so one snapshot.

use rienda_actors::job::{JobId, Queue, State};
use rienda_actors::store::{
    Batches, Counts, Filter, Group, Keyed, Listed, Past, Stored, StoredBatch, Tally, Unsent, Wait,
};
use rienda_actors::time::Timestamp;
use tokio_postgres::types::ToSql;

use super::link::{Connections, Params, QueryError};
use crate::store::decode::{self, Columns};
use crate::store::query::{self, PAGE_BYTES};

type Result<T> = std::result::Result<T, QueryError>;

const JOURNAL: &str = "ARRAY(SELECT entry FROM journal WHERE job = j.n ORDER BY seq) AS journal";
pub const BATCH_JOBS: &str = "batches b JOIN batch_rows r ON r.batch = b.n JOIN jobs j ON j.n = r.job";

impl Columns for tokio_postgres::Row {
    type Error = QueryError;

    fn text(&self, name: &str) -> Result<Option<&[u8]>> {
        Ok(self.try_get::<_, Option<&str>>(name)?.map(str::as_bytes))
    }

    fn number(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.try_get(name).or_else(|_| self.try_get(name).map(|narrow: Option<i32>| narrow.map(i64::from)))?)
    }

    fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.try_get(name)?)
    }
}

pub fn time(micros: i64) -> Timestamp {
    decode::time(Some(micros)).unwrap_or(Timestamp::MAX)
}

fn state(row: &tokio_postgres::Row) -> Result<State> {
    Ok(decode::state(row.try_get::<_, &str>(0)?.as_bytes()))
}

/// The whole jobs that meet a condition, each with its `n`.
pub async fn stored(
    link: &Connections,
    columns: &str,
    condition: &str,
    params: Params<'_>,
) -> Result<Vec<(i64, Stored)>> {
    let sql = format!("SELECT {columns}, {JOURNAL} FROM jobs j WHERE {condition}");
    let read = |found: &tokio_postgres::Row| {
        let input = decode::json(found.text("input")?);
        let job = Stored { row: decode::row(found)?, input, journal: found.try_get("journal")? };
        Ok((found.try_get("n")?, job))
    };
    link.search(&sql, params).await?.iter().map(read).collect()
}

/// Takes the cursor and the most rows, and then the values of the filter's conditions.
pub fn page_query(columns: &str, filter: &Filter) -> String {
    let (source, cursor) = query::listed(filter);
    let mut page = format!("SELECT {columns}, {cursor} AS cursor FROM {source} AND {cursor} > $1");
    for (place, (condition, _)) in (3..).zip(query::conditions(filter)) {
        page += &format!(" AND {condition}").replace('?', &format!("${place}"));
    }
    format!(
        "SELECT * FROM (
             SELECT *, sum(octet_length(input) + octet_length(detail))
                 OVER (ORDER BY cursor ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
             FROM ({page} ORDER BY {cursor} LIMIT $2) AS page) AS sized
         WHERE coalesce(bytes_before, 0) < {PAGE_BYTES} ORDER BY cursor"
    )
}

pub async fn list(link: &Connections, columns: &str, filter: &Filter, after: i64, limit: usize) -> Result<Vec<Listed>> {
    let (limit, conditions) = (i64::try_from(limit).unwrap_or(i64::MAX), query::conditions(filter));
    let mut values: Vec<&(dyn ToSql + Sync)> = vec![&after, &limit];
    values.extend(conditions.iter().map(|(_, value)| value as &(dyn ToSql + Sync)));
    let read = |found: &tokio_postgres::Row| {
        let input = decode::json(found.text("input")?);
        Ok(Listed { cursor: found.try_get("cursor")?, row: decode::row(found)?, input })
    };
    link.search(&page_query(columns, filter), &values).await?.iter().map(read).collect()
}

pub async fn recall(link: &Connections, past: &Past) -> Result<Vec<Vec<String>>> {
    let sql = format!("{} SELECT {JOURNAL} FROM past j ORDER BY finished_at, n", query::PAST);
    let [since, through] = [past.since, past.through].map(Timestamp::as_microsecond);
    link.rows(&sql, &[&past.thread, &since, &through, &(past.jobs as i64)])
        .await?
        .iter()
        .map(|row| Ok(row.try_get(0)?))
        .collect()
}

pub async fn counts(link: &Connections, batch: Option<&str>) -> Result<Counts> {
    let found = match batch {
        Some(batch) => {
            link.search(&format!("SELECT j.state, count(*) FROM {BATCH_JOBS} WHERE b.name = $1 GROUP BY 1"), &[&batch])
                .await?
        }
        None => link.rows("SELECT state, sum(jobs)::bigint FROM counts GROUP BY 1", &[]).await?,
    };
    let read = |row: &tokio_postgres::Row| Ok((state(row)?, row.try_get::<_, i64>(1)?.unsigned_abs()));
    Ok(decode::counts(found.iter().map(read).collect::<Result<Vec<_>>>()?))
}

pub async fn batches(link: &Connections, which: &Batches, table: &str) -> Result<Vec<StoredBatch>> {
    let (sql, texts) = query::batches(which, table);
    let read = |row: &tokio_postgres::Row| {
        let (n, name, digest, created_at) = (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?, row.try_get(3)?);
        let (about, is_sample, max_cost, max_dead) =
            (row.try_get(4)?, row.try_get(5)?, row.try_get(6)?, row.try_get(7)?);
        Ok(decode::batch((n, name, digest, created_at, about, is_sample, max_cost, max_dead, row.try_get(8)?)))
    };
    link.search(&sql, &Vec::from_iter(texts.into_iter().map(|text| text as _))).await?.iter().map(read).collect()
}

pub async fn waits(link: &Connections, group: &Group) -> Result<Vec<Wait>> {
    let (sql, name) = query::waits(group, BATCH_JOBS);
    let read = |row: &tokio_postgres::Row| {
        let (state, queue) = (state(row)?, row.try_get::<_, Option<String>>(1)?);
        let example = row.try_get::<_, String>(2)?.into();
        let reason = row.try_get::<_, Option<&str>>(4)?.map(decode::reason);
        Ok(Wait { state, queue: queue.map(Queue), reason, example, is_circular: row.try_get(3)? })
    };
    link.search(&sql, &[&name]).await?.iter().map(read).collect::<Result<_>>().map(query::foremost)
}

pub async fn uninvited(link: &Connections, guest: &str, limit: usize) -> Result<Vec<(Group, u64)>> {
    let read = |row: &tokio_postgres::Row| Ok(query::uninvited(row.try_get(0)?, row.try_get(1)?, row.try_get(2)?));
    link.rows(query::UNINVITED, &[&guest, &(limit as i64)]).await?.iter().map(read).collect()
}

pub async fn known_keys(link: &Connections, task: &str, keys: &[String]) -> Result<Vec<(Keyed, JobId)>> {
    let sql = "SELECT asked, digest, job_id FROM unnest($2::text[]) AS asked, unnest(spellings(asked)) AS spelling,
               LATERAL (SELECT * FROM job_keys WHERE task = $1 AND key = spelling LIMIT 1) AS known";
    let read = |row: &tokio_postgres::Row| {
        Ok((Keyed { key: row.try_get(0)?, digest: row.try_get(1)? }, row.try_get::<_, String>(2)?.into()))
    };
    link.search(sql, &[&task, &keys]).await?.iter().map(read).collect()
}

pub async fn unsent_alerts(link: &Connections) -> Result<Vec<Unsent>> {
    let read = |row: &tokio_postgres::Row| {
        Ok(decode::unsent(row.try_get(0)?, row.try_get(1)?, row.try_get(2)?, row.try_get(3)?))
    };
    let sql = "SELECT topic, latest, unsent, last_sent FROM alerts WHERE unsent > 0 ORDER BY topic";
    link.rows(sql, &[]).await?.iter().map(read).collect()
}

pub async fn tallies(link: &Connections, since: Timestamp) -> Result<Vec<Tally>> {
    let read = |row: &tokio_postgres::Row| {
        Ok(Tally { period: time(row.try_get(0)?), series: row.try_get(1)?, amount: row.try_get(2)? })
    };
    let sql = "SELECT period, series, amount FROM tallies WHERE period >= $1 ORDER BY period";
    link.rows(sql, &[&since.as_microsecond()]).await?.iter().map(read).collect()
}
