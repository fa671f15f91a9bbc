//! The job write: journal, summary, keys, alerts, links and bookings, behind one fence.

use rienda_actors::alert::Alert;
use rienda_actors::job::State;
use rienda_actors::json::encode;
use rienda_actors::store::{KeyChange, KeyOwner, KeyState, Write, Written};
use rienda_actors::time::Timestamp;
use rusqlite::{Connection, Result, params};

use super::accounts;
use super::rows::{self, Cached};
use crate::store::erase::erased_name;

/// Every refusal comes before the first change, since nothing here can be rolled back on its own.
pub fn write(db: &Connection, write: &Write, detail: &str) -> Result<Written> {
    let sql =
        "SELECT n, state, thread, (SELECT max(seq) FROM journal WHERE job = n) FROM jobs WHERE id = ? AND version = ?";
    let found = db.one(sql, params![write.job.as_str(), write.version], |row| {
        let was = rows::state(row, 1)?;
        let thread = row.get_ref(2)?.as_bytes_or_null()?.map(|name| String::from_utf8_lossy(name).into_owned());
        Ok((row.get::<_, i64>(0)?, was, thread, row.get::<_, Option<i64>>(3)?))
    })?;
    let Some((n, was, thread, last_seq)) = found else { return Ok(Written::Stale) };
    for change in &write.keys {
        if let Some(owner) = other_owner(db, change)? {
            return Ok(Written::KeyTaken(owner));
        }
    }
    if !accounts::has_room(db, &write.bookings)? {
        return Ok(Written::Short);
    }

    accounts::book(db, &write.bookings)?;
    append(db, n, last_seq.unwrap_or(0), &write.entries)?;
    if let Some(definition) = &write.definition {
        super::submit::define(db, definition)?;
        db.run("UPDATE jobs SET definition = ? WHERE n = ?", params![definition.hash, n])?;
    }
    write.keys.iter().try_for_each(|change| change_key(db, n, change))?;
    raise(db, &write.alerts)?;

    let is = write.summary.state;
    if let Some(thread) = thread.as_ref().filter(|_| was.is_finished() && !is.is_finished()) {
        db.run("UPDATE jobs SET blocked = ? WHERE n = ?", params![thread_is_busy(db, thread)?, n])?;
    }
    if (was, is) == (State::Running, State::Running) {
        // Most writes are of this kind, and it touches no index.
        let sql = "UPDATE jobs SET version = version + 1, detail = ? WHERE n = ?";
        db.run(sql, params![detail, n])?;
        let sql = "UPDATE jobs SET unsettled = ?1, progress = ?2, needs_person = ?3
                   WHERE n = ?4 AND (unsettled, progress, needs_person) <> (?1, ?2, ?3)";
        let summary = &write.summary;
        db.run(sql, params![summary.unsettled, summary.progress, summary.detail.needs_person, n])?;
    } else {
        move_job(db, n, write, detail)?;
    }
    if let Some(thread) = thread.as_ref().filter(|_| is.is_finished() || write.links.joins_thread) {
        pass_thread_on(db, thread)?;
    }
    super::links::link(db, n, &write.links)?;
    Ok(Written::Committed)
}

pub fn append(db: &Connection, n: i64, last_seq: i64, entries: &[String]) -> Result<()> {
    for (seq, entry) in (last_seq + 1..).zip(entries) {
        db.run("INSERT INTO journal (job, seq, entry) VALUES (?, ?, ?)", params![n, seq, entry])?;
        if entry.contains(r#""$file":"#) {
            db.run("INSERT INTO hold_files VALUES (?, ?)", params![n, entry])?;
        }
    }
    Ok(())
}

fn move_job(db: &Connection, n: i64, write: &Write, detail: &str) -> Result<usize> {
    let summary = &write.summary;
    db.run(
        "UPDATE jobs SET version = version + 1, state = ?, reason = ?, queue = ?, wake_at = ?, progress = ?,
             unsettled = ?, finished_at = ?, detail = ?, needs_person = ?,
             behind = (SELECT job FROM effect_keys WHERE tool = ? AND key = ? AND result IS NULL)
         WHERE n = ?",
        params![
            <&str>::from(summary.state),
            summary.reason.map(<&str>::from),
            summary.queue.as_ref().map(|queue| &queue.0),
            summary.wake_at.map(Timestamp::as_microsecond),
            summary.progress,
            summary.unsettled,
            summary.finished_at.map(Timestamp::as_microsecond),
            detail,
            summary.detail.needs_person,
            write.behind.as_ref().map(|key| &key.tool),
            write.behind.as_ref().map(|key| &key.key),
            n,
        ],
    )
}

pub fn thread_is_busy(db: &Connection, thread: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM jobs WHERE thread = ? AND finished_at IS NULL AND blocked = 0";
    Ok(db.one(sql, [thread], |_| Ok(()))?.is_some())
}

/// Unblocks the thread's oldest unfinished job that is not delayed, unless one already has the thread. That one
/// may sleep until its `run_at` again, if the clock was set back.
pub fn pass_thread_on(db: &Connection, thread: &str) -> Result<usize> {
    db.run(
        "UPDATE jobs SET blocked = 0 WHERE blocked AND n =
             (SELECT n FROM jobs WHERE thread = ? AND finished_at IS NULL
                  AND NOT (blocked AND coalesce(wake_at = run_at, false))
              ORDER BY blocked, n LIMIT 1)",
        [thread],
    )
}

fn other_owner(db: &Connection, change: &KeyChange) -> Result<Option<KeyOwner>> {
    if !matches!(change.to, KeyState::Claimed { .. }) {
        return Ok(None);
    }
    db.one(
        "SELECT call_id, args_digest, result FROM effect_keys WHERE tool = ? AND key IN (?, ?) AND call_id <> ?",
        [&change.key.tool, &change.key.key, &erased_name(&change.key.key), &change.call_id],
        |row| Ok(KeyOwner { call_id: row.get(0)?, args_digest: row.get(1)?, result: row.get(2)? }),
    )
}

fn change_key(db: &Connection, job: i64, change: &KeyChange) -> Result<()> {
    let (tool, key, call_id) = (&change.key.tool, &change.key.key, &change.call_id);
    match &change.to {
        KeyState::Claimed { args_digest } => {
            let sql = "INSERT OR IGNORE INTO effect_keys (tool, key, call_id, job, args_digest) VALUES (?, ?, ?, ?, ?)";
            return db.run(sql, params![tool, key, call_id, job, args_digest]).map(drop);
        }
        KeyState::Settled { result } => db.run(
            "UPDATE effect_keys SET result = ? WHERE tool = ? AND key = ? AND call_id = ?",
            [result, tool, key, call_id],
        )?,
        KeyState::Free => {
            db.run("DELETE FROM effect_keys WHERE tool = ? AND key = ? AND call_id = ?", [tool, key, call_id])?
        }
    };
    db.run("UPDATE jobs SET behind = NULL WHERE behind = ?", [job]).map(drop)
}

pub fn raise(db: &Connection, alerts: &[Alert]) -> Result<()> {
    let sql = "INSERT INTO alerts (topic, latest, unsent) VALUES (?, ?, 1)
               ON CONFLICT (topic) DO UPDATE SET latest = excluded.latest, unsent = unsent + 1";
    alerts.iter().try_for_each(|alert| db.run(sql, [alert.topic(), encode(alert)]).map(drop))
}
