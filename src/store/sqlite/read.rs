//! Queries, which run on connections of their own and never hold up the writer.

use rienda_actors::job::{JobId, Queue};
use rienda_actors::store::{Batches, Counts, Filter, Group, Keyed, Listed, Past, StoredBatch, Tally, Unsent, Wait};
use rienda_actors::time::Timestamp;
use rusqlite::{Connection, Result, ToSql, params};

use super::rows::{self, Cached};
use crate::store::decode::{self, Columns};
use crate::store::erase::erased_name;
use crate::store::query::{self, COLUMNS, PAGE_BYTES};

/// The jobs of a batch, in the order of its rows. `CROSS JOIN` fixes the order of the tables.
pub const BATCH_JOBS: &str = "batches b CROSS JOIN batch_rows r ON r.batch = b.n CROSS JOIN jobs j ON j.n = r.job";

pub fn list(db: &Connection, filter: &Filter, after: i64, limit: usize) -> Result<Vec<Listed>> {
    let (source, cursor) = query::listed(filter);
    let conditions = query::conditions(filter);
    let mut sql = format!("SELECT {COLUMNS}, {cursor} FROM {source} AND {cursor} > ?");
    let mut values: Vec<&dyn ToSql> = vec![&after];
    for (condition, value) in &conditions {
        sql += &format!(" AND {condition}");
        values.push(value);
    }
    let mut statement = db.statement(&format!("{sql} ORDER BY {cursor}"))?;
    let mut found = statement.query(&*values)?;
    let (mut page, mut bytes) = (Vec::new(), 0);
    while page.len() < limit
        && bytes < PAGE_BYTES
        && let Some(row) = found.next()?
    {
        let cursor = row.get(row.as_ref().column_count() - 1)?;
        let job = Listed { cursor, row: decode::row(row)?, input: decode::json(row.text("input")?) };
        bytes += job.input.len() + row.text("detail")?.unwrap_or_default().len();
        page.push(job);
    }
    Ok(page)
}

pub fn recall(db: &Connection, past: &Past) -> Result<Vec<Vec<String>>> {
    let sql = query::PAST.replace("FROM jobs", "FROM jobs INDEXED BY jobs_thread")
        + " SELECT n FROM past ORDER BY finished_at, n";
    let values = params![past.thread, past.since.as_microsecond(), past.through.as_microsecond(), past.jobs as i64];
    db.all(&sql, values, |row| row.get(0))?.into_iter().map(|job| rows::journal(db, job)).collect()
}

pub fn counts(db: &Connection, batch: Option<&str>) -> Result<Counts> {
    let read = |row: &rusqlite::Row| Ok((rows::state(row, 0)?, row.get::<_, i64>(1)?.unsigned_abs()));
    let found = match batch {
        Some(batch) => {
            db.all(&format!("SELECT j.state, count(*) FROM {BATCH_JOBS} WHERE b.name = ? GROUP BY 1"), [batch], read)?
        }
        None => db.all("SELECT state, jobs FROM counts", [], read)?,
    };
    Ok(decode::counts(found))
}

pub fn batches(db: &Connection, which: &Batches) -> Result<Vec<StoredBatch>> {
    // A command with no daemon reads an older schema as it is.
    let table = if db.column_exists(None::<&str>, "batches", "about")? { "batches" } else { query::FIRST_BATCHES };
    let (sql, texts) = query::batches(which, table);
    db.all(&sql, rusqlite::params_from_iter(texts), |row| row.try_into().map(decode::batch))
}

pub fn waits(db: &Connection, group: &Group) -> Result<Vec<Wait>> {
    let (sql, name) = query::waits(group, BATCH_JOBS);
    let waits = db.all(&sql, [name], |row| {
        let (state, queue) = (rows::state(row, 0)?, row.get_ref(1)?.as_bytes_or_null()?);
        let queue = queue.map(|name| Queue(String::from_utf8_lossy(name).into()));
        let reason = row.get_ref(4)?.as_bytes_or_null()?.map(|word| decode::reason(&String::from_utf8_lossy(word)));
        Ok(Wait { state, queue, reason, example: row.get::<_, String>(2)?.into(), is_circular: row.get(3)? })
    })?;
    Ok(query::foremost(waits))
}

pub fn uninvited(db: &Connection, guest: &str, limit: usize) -> Result<Vec<(Group, u64)>> {
    let read = |row: &rusqlite::Row| Ok(query::uninvited(row.get(0)?, row.get(1)?, row.get(2)?));
    db.all(query::UNINVITED, params![guest, limit as i64], read)
}

pub fn known_keys(db: &Connection, task: &str, keys: &[String]) -> Result<Vec<(Keyed, JobId)>> {
    let sql = "SELECT ?2, digest, job_id FROM job_keys WHERE task = ?1 AND key IN (?2, ?3)";
    let read =
        |row: &rusqlite::Row| Ok((Keyed { key: row.get(0)?, digest: row.get(1)? }, row.get::<_, String>(2)?.into()));
    keys.iter().filter_map(|key| db.one(sql, [task, key, &erased_name(key)], read).transpose()).collect()
}

pub fn unsent_alerts(db: &Connection) -> Result<Vec<Unsent>> {
    db.all("SELECT topic, latest, unsent, last_sent FROM alerts WHERE unsent > 0 ORDER BY rowid", [], |row| {
        Ok(decode::unsent(row.get(0)?, &rows::json(row, 1)?, row.get(2)?, row.get(3)?))
    })
}

pub fn tallies(db: &Connection, since: Timestamp) -> Result<Vec<Tally>> {
    db.all(
        "SELECT period, series, amount FROM tallies WHERE period >= ? ORDER BY period",
        [since.as_microsecond()],
        |row| {
            Ok(Tally {
                period: decode::time(row.get(0)?).unwrap_or(Timestamp::MAX),
                series: row.get(1)?,
                amount: row.get(2)?,
            })
        },
    )
}
