//! Dispatch. Every query here is a seek in an index, whatever the size of the backlog.

use rienda_actors::job::{Queue, State};
use rienda_actors::store::{Claim, Claimed, Group, Stored, Want};
use rienda_actors::time::Timestamp;
use rusqlite::{Connection, Result, params};

use super::read::BATCH_JOBS;
use super::rows::{self, Cached};
use crate::store::{decode, query};

/// The writer reads jobs up to this size itself, which is quicker than a trip to a reader.
const SMALL: usize = 8 << 10;
/// `octet_length` reads no text.
const BYTES: &str = "SELECT coalesce((SELECT octet_length(body) FROM inputs WHERE job = ?1), 0)
                          + (SELECT coalesce(sum(octet_length(entry)), 0) FROM journal WHERE job = ?1)";

/// A job that was claimed, and is read already if it is small.
#[derive(Clone)]
pub struct Taken {
    queue: Queue,
    n: i64,
    pub stored: Option<Stored>,
}

/// The jobs that a claim may take. Its guest, or null, is `?2`.
fn ready(claim: &Claim) -> String {
    let seen = if claim.guest.is_some() { "jobs_invited WHERE guest = ?2" } else { "jobs_ready WHERE ?2 IS NULL" };
    format!("jobs INDEXED BY {seen} AND queue IS NOT NULL AND blocked = 0 AND behind IS NULL")
}

/// Returns the claimed jobs beside a [`Claimed`] that does not hold them yet.
pub fn claim(db: &Connection, claim: &Claim) -> Result<(Vec<Taken>, Claimed)> {
    wake(db, claim.now)?;
    let mut jobs = Vec::new();
    for want in &claim.wants {
        let mut room = want.bytes;
        for n in best(db, claim, want, want.jobs.min(claim.limit - jobs.len()))? {
            if room == 0 {
                break;
            }
            let bytes = db.one(BYTES, [n], |row| row.get::<_, i64>(0))?.unwrap_or_default() as usize;
            room = room.saturating_sub(bytes);
            db.run(
                "UPDATE jobs SET state = 'running', reason = NULL, queue = NULL, wake_at = NULL,
                     version = version + 1, claim = version + 1, host = ?, format = max(format, ?)
                 WHERE n = ?",
                params![claim.host, claim.format.0, n],
            )?;
            let stored = if bytes <= SMALL { rows::stored(db, "n", n)? } else { None };
            jobs.push(Taken { queue: want.queue.clone(), n, stored });
        }
    }
    let next_wake = db.one("SELECT min(wake_at) FROM jobs WHERE wake_at IS NOT NULL", [], |row| row.get(0))?;
    let next_wake = decode::time(next_wake.flatten());
    Ok((jobs, Claimed { backlog: backlog(db, claim)?, next_wake, ..Claimed::default() }))
}

/// Wakes a portion at a time, so that many sleepers hold up no other write. The rest are left for the next wake.
fn wake(db: &Connection, now: Timestamp) -> Result<()> {
    let sql = "SELECT n, CASE WHEN blocked THEN thread END FROM jobs WHERE wake_at <= ? ORDER BY wake_at LIMIT 500";
    for (n, thread) in
        db.all(sql, [now.as_microsecond()], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1).ok())))?
    {
        db.run("UPDATE jobs SET state = 'queued', queue = '', wake_at = NULL, behind = NULL WHERE n = ?", [n])?;
        thread.map(|thread| super::write::pass_thread_on(db, &thread)).transpose()?;
    }
    Ok(())
}

impl Taken {
    /// For a reader, once the claim is committed.
    pub fn read(self, db: &Connection) -> Result<Self> {
        let stored = if self.stored.is_some() { self.stored } else { rows::stored(db, "n", self.n)? };
        Ok(Self { stored, ..self })
    }

    /// `None` if someone has ended the job since.
    pub fn into_job(self) -> Option<(Queue, Stored)> {
        Some((self.queue, self.stored.filter(|job| job.row.summary.state == State::Running)?))
    }
}

fn best(db: &Connection, claim: &Claim, want: &Want, limit: usize) -> Result<Vec<i64>> {
    let queued = format!("{} AND queue = ?1 AND priority >= ?3", ready(claim));
    let sql = if want.untried_first {
        format!(
            "WITH top AS (SELECT max(priority) FROM {queued}),
                  least AS (SELECT min(progress) FROM {queued} AND priority = (SELECT * FROM top))
             SELECT n FROM {queued} AND priority = (SELECT * FROM top) AND progress = (SELECT * FROM least) ORDER BY n"
        )
    } else {
        format!("SELECT n FROM {queued} ORDER BY priority DESC, progress DESC, n")
    };
    // With a bound LIMIT, SQLite would compile the statement anew for each value.
    db.statement(&sql)?
        .query_map(params![want.queue.0, claim.guest, want.least_priority], |row| row.get(0))?
        .take(limit)
        .collect()
}

fn backlog(db: &Connection, claim: &Claim) -> Result<Vec<(Queue, i32)>> {
    let first = |comparison: &str, queue: &str| -> Result<_> {
        let sql = format!(
            "SELECT queue, n, priority FROM {} AND queue {comparison} ?1 ORDER BY queue, priority DESC LIMIT 1",
            ready(claim)
        );
        let read =
            |row: &rusqlite::Row| Ok((row.get::<_, String>(0).ok(), row.get::<_, i64>(1)?, row.get(2).unwrap_or(0)));
        loop {
            match db.one(&sql, params![queue, claim.guest], read)? {
                // A damaged queue name. The job goes to the immediate queue, from which its actor finds where it
                // belongs.
                Some((None, n, _)) => db.run("UPDATE jobs SET queue = '' WHERE n = ?", [n]).map(drop)?,
                found => return Ok(found.and_then(|(queue, _, priority)| Some((queue?, priority)))),
            }
        }
    };
    let (mut queues, mut next) = (Vec::new(), first(">=", "")?);
    while let Some((queue, priority)) = next {
        next = first(">", &queue)?;
        queues.push((Queue(queue), priority));
    }
    Ok(queues)
}

pub fn invite(db: &Connection, guest: &str, group: &Group) -> Result<u64> {
    let (sql, name) = query::invite(group, BATCH_JOBS, "");
    db.run(&sql, [name, guest]).map(|invited| invited as u64)
}
