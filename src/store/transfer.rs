//! Copies a whole state between SQLite and PostgreSQL, whose tables have the same columns.
//!
//! These futures hold SQLite statements, so they are not `Send`.

use std::path::Path;
use std::pin::pin;

use anyhow::{Context, bail, ensure};
use futures_util::TryStreamExt;
use rienda_actors::json::encode;
use rienda_actors::store::{CLOCK, PROBE};
use rusqlite::Connection;
use rusqlite::types::{Value as Cell, ValueRef};
use serde::Serialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use tokio_postgres::{IsolationLevel, Transaction};

use super::{Postgres, sqlite};

/// All but `counts` and `file_holds`, which are derived. Files come last, or copying the jobs would mark them as taken
/// up.
const TABLES: [&str; 17] = [
    "definitions",
    "jobs",
    "inputs",
    "journal",
    "job_keys",
    "effect_keys",
    "batches",
    "batch_rows",
    "notes",
    "alerts",
    "tallies",
    "accounts",
    "holds",
    "posts",
    "waits",
    "files",
    "file_chunks",
];
/// The one column that is neither text nor a number. In a row it is `\x` and hex, as PostgreSQL writes it.
const BYTES: &str = "bytes";
/// Tables whose `n` is never used twice, since other rows may point at one that was removed.
const NUMBERED: [&str; 4] = ["jobs", "batches", "posts", "waits"];
const PORTION_BYTES: usize = 1 << 20;
/// A slow disk under the SQLite file must not look like a host that has frozen.
const PATIENCE: &str = "SET LOCAL idle_in_transaction_session_timeout = '10min'; SET LOCAL tcp_user_timeout = '10min'";

/// By the names of its columns, in SQLite's order.
type Row = Map<String, Value>;

/// The same for the same rows in any order.
#[derive(Debug, Default, PartialEq)]
struct Fingerprint {
    rows: u64,
    sum: u128,
}

impl Fingerprint {
    fn add(&mut self, row: &Row) {
        let digest = Sha256::digest(encode(row));
        let head = digest.iter().take(16).fold(0, |head, byte| head << 8 | u128::from(*byte));
        (self.rows, self.sum) = (self.rows + 1, self.sum.wrapping_add(head));
    }
}

#[derive(Debug, Serialize)]
pub struct Moved {
    pub jobs: u64,
    pub unfinished: u64,
    pub keys: u64,
    /// Of all tables.
    pub rows: u64,
}

/// Copies into an empty database, and commits only if every row reads back the same. A database that
/// already holds exactly this copy is left as it is, so that a move that was cut short can be repeated.
pub async fn move_up(file: &Path, postgres: &Postgres) -> anyhow::Result<Moved> {
    let (from, mut connection) = (sqlite::open_alone(file)?, postgres.connect().await?);
    let to = connection.client()?.transaction().await?;
    let lock = format!("LOCK hosts, {}", TABLES.join(", "));
    to.batch_execute(&format!("{PATIENCE}; SET LOCAL idle_in_transaction_session_timeout = 0; {lock}")).await?;
    let is_up: bool =
        to.query_one("SELECT EXISTS (SELECT FROM hosts WHERE lease_until > now())", &[]).await?.try_get(0)?;
    ensure!(!is_up, "a daemon is using that database; stop it first");

    // A daemon that has only been started has left these notes, and nothing that is worth keeping.
    let worth_keeping =
        |table| if table == "notes" { format!("WHERE name NOT IN ('{CLOCK}', '{PROBE}')") } else { String::new() };
    let any_row = TABLES.map(|table| format!("EXISTS (SELECT FROM {table} {})", worth_keeping(table))).join(" OR ");
    let was_empty: bool = to.query_one(&format!("SELECT NOT ({any_row})"), &[]).await?.try_get(0)?;
    if was_empty {
        to.batch_execute("DELETE FROM notes").await?;
        fill(&from, &to).await?;
    }
    let mut rows = 0;
    for table in TABLES {
        let (mut here, mut there) = (Fingerprint::default(), Fingerprint::default());
        let mut statement = from.prepare(&format!("SELECT * FROM {table}"))?;
        statement.query_and_then([], read)?.try_for_each(|row| row.map(|row| here.add(&row)))?;
        each_row(&to, table, &columns(&from, table)?, |row| {
            there.add(&row);
            Ok(())
        })
        .await?;
        match here == there {
            true => rows += here.rows,
            false if was_empty => bail!("the copy of `{table}` differs from the original, so nothing was moved"),
            false => bail!("that database already holds other jobs or notes; name an empty one in `database`"),
        }
    }
    to.commit().await?;
    let totals = "SELECT count(*), count(*) - count(finished_at),
                      (SELECT count(*) FROM job_keys) + (SELECT count(*) FROM effect_keys) FROM jobs";
    let totals = from.query_row(totals, [], |row| <(i64, i64, i64)>::try_from(row))?;
    let [jobs, unfinished, keys] = <[i64; 3]>::from(totals).map(i64::unsigned_abs);
    Ok(Moved { jobs, unfinished, keys, rows })
}

async fn fill(from: &Connection, to: &Transaction<'_>) -> anyhow::Result<()> {
    for table in TABLES {
        let insert =
            format!("INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $1::text::json)");
        let mut statement = from.prepare(&format!("SELECT * FROM {table}"))?;
        let mut rows = statement.query_and_then([], read)?.peekable();
        while rows.peek().is_some() {
            let (mut portion, mut bytes) = (Vec::new(), 0);
            while bytes < PORTION_BYTES
                && let Some(row) = rows.next()
            {
                let row = encode(&row?);
                bytes += row.len();
                portion.push(row);
            }
            let portion = format!("[{}]", portion.join(","));
            to.execute(&insert, &[&portion]).await.with_context(|| format!("cannot copy `{table}`"))?;
        }
    }
    for table in NUMBERED {
        let sql = "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = ?";
        let next: i64 = from.query_row(sql, [table], |row| row.get(0))?;
        to.execute("SELECT setval(pg_get_serial_sequence($1, 'n'), $2, false)", &[&table, &next]).await?;
    }
    let recount = "DELETE FROM counts; INSERT INTO counts SELECT 0, state, count(*) FROM jobs GROUP BY state";
    Ok(to.batch_execute(&format!("{recount}; ANALYZE {}", TABLES.join(", "))).await?)
}

/// Copies one snapshot into the empty file `to`, as a backup like any other. Writes go on meanwhile.
pub async fn back_up(postgres: &Postgres, file: &Path) -> anyhow::Result<()> {
    let (mut connection, mut db) = (postgres.connect().await?, sqlite::open_alone(file)?);
    let from = connection.client()?.build_transaction().isolation_level(IsolationLevel::RepeatableRead).start().await?;
    let to = db.transaction()?;
    from.batch_execute(&format!("{PATIENCE}; SET LOCAL enable_seqscan = on")).await?;
    for table in TABLES {
        let columns = columns(&to, table)?;
        let mut insert =
            to.prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns.len()].join(", ")))?;
        let cell = |(column, value): (String, Value)| match value {
            Value::String(text) if column == BYTES => hex::decode(text.trim_start_matches(r"\x")).map(Cell::Blob),
            Value::String(text) => Ok(Cell::Text(text)),
            other => Ok(other.as_i64().map_or(Cell::Null, Cell::Integer)),
        };
        let write = |row: Row| {
            let cells = row.into_iter().map(cell).collect::<Result<Vec<_>, _>>()?;
            Ok(insert.execute(rusqlite::params_from_iter(cells)).map(drop)?)
        };
        each_row(&from, table, &columns, write).await?;
        if table == "journal" {
            to.execute(r#"INSERT INTO hold_files SELECT job, entry FROM journal WHERE instr(entry, '"$file":')"#, [])?;
        }
    }
    to.execute_batch(
        "UPDATE jobs SET host = '' WHERE host <> '';
         UPDATE counts SET jobs = (SELECT count(*) FROM jobs WHERE jobs.state = counts.state);
         DELETE FROM sqlite_sequence",
    )?;
    for table in NUMBERED {
        let last: i64 = from.query_one(&format!("SELECT last_value FROM {table}_n_seq"), &[]).await?.try_get(0)?;
        to.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, last))?;
    }
    to.commit()?;
    sqlite::mark_as_backup(&db)
}

fn columns(db: &Connection, table: &str) -> rusqlite::Result<Vec<String>> {
    Ok(db.prepare(&format!("SELECT * FROM {table}"))?.column_names().map(str::to_owned).collect())
}

fn read(row: &rusqlite::Row) -> anyhow::Result<Row> {
    let cell = |(index, name): (usize, &str)| {
        let value = match row.get_ref(index)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => number.into(),
            ValueRef::Blob(bytes) => format!(r"\x{}", hex::encode(bytes)).into(),
            text => text.as_str()?.into(),
        };
        Ok((name.to_owned(), value))
    };
    row.as_ref().column_names().enumerate().map(cell).collect()
}

/// With booleans as SQLite has them.
async fn each_row(
    db: &Transaction<'_>,
    table: &str,
    columns: &[String],
    mut take: impl FnMut(Row) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    db.batch_execute("SET LOCAL bytea_output = hex").await?;
    let sql = format!("SELECT to_json(it)::text FROM (SELECT {} FROM {table}) AS it", columns.join(", "));
    let mut rows = pin!(db.query_raw(&sql, std::iter::empty::<i64>()).await?);
    while let Some(found) = rows.try_next().await? {
        let mut row: Row = serde_json::from_str(found.try_get(0)?)?;
        row.values_mut().for_each(|value| value.as_bool().into_iter().for_each(|is| *value = u8::from(is).into()));
        take(row)?;
    }
    Ok(())
}
