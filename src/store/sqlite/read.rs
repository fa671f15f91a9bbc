//! Queries, which run on connections of their own and never hold up the writer.

use rienda_actors::job::{Queue, State};
use rienda_actors::store::{Counts, Filter, Group, Listed, Tally, Unsent, Wait};
use rienda_actors::time::Timestamp;
use rusqlite::{Connection, Result, ToSql, params};
use strum::VariantArray;

use super::rows::{self, COLUMNS, Cached, INPUT, N};

/// The jobs of a batch, in the order of its rows. `CROSS JOIN` fixes the order of the tables.
const BATCH_JOBS: &str = "batches b CROSS JOIN batch_rows r ON r.batch = b.n CROSS JOIN jobs j ON j.n = r.job";
/// A page ends early at this size, so that large jobs take no more memory than small ones.
const PAGE_BYTES: usize = 4 << 20;

pub fn list(db: &Connection, filter: &Filter, after: i64, limit: usize) -> Result<Vec<Listed>> {
    let (tables, cursor) = if filter.batch.is_some() { (BATCH_JOBS, "r.position") } else { ("jobs j", "j.n") };
    let conditions = [
        ("j.id", filter.id.as_ref().map(|id| id.as_str())),
        ("j.state", filter.state.map(<&str>::from)),
        ("j.reason", filter.reason.map(<&str>::from)),
        ("j.task", filter.task.as_deref()),
        ("j.thread", filter.thread.as_deref()),
        ("b.name", filter.batch.as_deref()),
    ];
    let mut sql = format!("SELECT {COLUMNS}, {cursor} FROM {tables} WHERE {cursor} > ?");
    let mut values: Vec<&dyn ToSql> = vec![&after];
    for (column, value) in conditions.iter().filter(|(_, value)| value.is_some()) {
        sql += &format!(" AND {column} = ?");
        values.push(value);
    }
    let mut statement = db.statement(&format!("{sql} ORDER BY {cursor}"))?;
    let mut found = statement.query(&*values)?;
    let (mut page, mut bytes) = (Vec::new(), 0);
    while page.len() < limit
        && bytes < PAGE_BYTES
        && let Some(row) = found.next()?
    {
        let job = Listed { cursor: row.get(N + 1)?, row: rows::row(row)?, input: row.get(INPUT)? };
        bytes += job.input.len() + row.get_ref("detail")?.as_bytes()?.len();
        page.push(job);
    }
    Ok(page)
}

pub fn recall(db: &Connection, thread: &str, limit: usize) -> Result<Vec<Vec<String>>> {
    let sql = "SELECT n FROM jobs INDEXED BY jobs_thread WHERE thread = ? AND state = 'done' ORDER BY finished_at DESC LIMIT ?";
    let latest = db.all(sql, params![thread, limit as i64], |row| row.get(0))?;
    latest.into_iter().rev().map(|job| rows::journal(db, job)).collect()
}

pub fn counts(db: &Connection, batch: Option<&str>) -> Result<Counts> {
    let read = |row: &rusqlite::Row| Ok((rows::word(row.get_ref(0)?.as_str()?)?, row.get::<_, i64>(1)?.unsigned_abs()));
    let found = match batch {
        Some(batch) => {
            db.all(&format!("SELECT j.state, count(*) FROM {BATCH_JOBS} WHERE b.name = ? GROUP BY 1"), [batch], read)?
        }
        None => db.all("SELECT state, jobs FROM counts", [], read)?,
    };
    Ok(State::VARIANTS.iter().map(|state| (*state, 0)).chain(found).collect())
}

pub fn waits(db: &Connection, group: &Group) -> Result<Vec<Wait>> {
    let (jobs, name) = match group {
        Group::Job(id) => ("jobs j WHERE j.id = ?".to_owned(), id.as_str()),
        Group::Batch(name) => (format!("{BATCH_JOBS} WHERE b.name = ?"), name.as_str()),
    };
    let sql = format!(
        "WITH RECURSIVE chain (n) AS (
             SELECT j.n FROM {jobs} AND j.finished_at IS NULL
             UNION
             SELECT coalesce(j.behind, (SELECT n FROM jobs WHERE thread = j.thread AND finished_at IS NULL AND blocked = 0))
             FROM chain CROSS JOIN jobs j USING (n) WHERE j.blocked OR j.behind IS NOT NULL
         )
         SELECT state, queue, min(id), blocked OR behind IS NOT NULL FROM chain CROSS JOIN jobs USING (n) GROUP BY 1, 2, 4"
    );
    let waits = db.all(&sql, [name], |row| {
        let (state, queue) = (rows::word(row.get_ref(0)?.as_str()?)?, row.get::<_, Option<String>>(1)?.map(Queue));
        Ok(Wait { state, queue, example: row.get::<_, String>(2)?.into(), is_circular: row.get(3)? })
    })?;
    let (behind, ahead): (Vec<_>, Vec<_>) = waits.into_iter().partition(|wait| wait.is_circular);
    Ok(if ahead.is_empty() { behind } else { ahead })
}

pub fn unsent_alerts(db: &Connection) -> Result<Vec<Unsent>> {
    db.all("SELECT latest, unsent, last_sent FROM alerts WHERE unsent > 0 ORDER BY rowid", [], |row| {
        let alert = serde_json::from_str(row.get_ref(0)?.as_str()?).map_err(rows::unreadable)?;
        Ok(Unsent { alert, count: row.get::<_, i64>(1)?.unsigned_abs(), last_sent: rows::maybe_time(row.get(2)?)? })
    })
}

pub fn tallies(db: &Connection, since: Timestamp) -> Result<Vec<Tally>> {
    db.all(
        "SELECT period, series, amount FROM tallies WHERE period >= ? ORDER BY period",
        [since.as_microsecond()],
        |row| Ok(Tally { period: rows::time(row.get(0)?)?, series: row.get(1)?, amount: row.get(2)? }),
    )
}
