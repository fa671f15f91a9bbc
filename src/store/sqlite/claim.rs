//! Dispatch. Every query here is a seek in an index, whatever the size of the backlog.

use rienda_actors::job::Queue;
use rienda_actors::store::{Claim, Claimed, Group, Want};
use rusqlite::{Connection, Result, params};

use super::read::BATCH_JOBS;
use super::rows::{self, Cached};
use crate::store::{decode, query};

/// The jobs that a claim may take. Its guest, or null, is `?2`.
fn ready(claim: &Claim) -> String {
    let seen = if claim.guest.is_some() { "jobs_invited WHERE guest = ?2" } else { "jobs_ready WHERE ?2 IS NULL" };
    format!("jobs INDEXED BY {seen} AND queue IS NOT NULL AND blocked = 0 AND behind IS NULL")
}

pub fn claim(db: &Connection, claim: &Claim) -> Result<Claimed> {
    let wake = "UPDATE jobs SET queue = ?, wake_at = NULL, behind = NULL WHERE wake_at <= ?";
    db.run(wake, params![Queue::immediate().0, claim.now.as_microsecond()])?;

    let mut jobs = Vec::new();
    for want in &claim.wants {
        for n in best(db, claim, want, want.jobs.min(claim.limit - jobs.len()))? {
            db.run(
                "UPDATE jobs SET state = 'running', reason = NULL, queue = NULL, wake_at = NULL,
                     version = version + 1, claim = version + 1, host = ?, format = max(format, ?)
                 WHERE n = ?",
                params![claim.host, claim.format.0, n],
            )?;
            jobs.extend(rows::stored(db, "n", n)?.map(|stored| (want.queue.clone(), stored)));
        }
    }
    let next_wake = db.one("SELECT min(wake_at) FROM jobs WHERE wake_at IS NOT NULL", [], |row| row.get(0))?;
    let next_wake = decode::time(next_wake.flatten());
    Ok(Claimed { jobs, backlog: backlog(db, claim)?, passed_over: Vec::new(), next_wake })
}

fn best(db: &Connection, claim: &Claim, want: &Want, limit: usize) -> Result<Vec<i64>> {
    let queued = format!("{} AND queue = ?1", ready(claim));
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
    db.statement(&sql)?.query_map(params![want.queue.0, claim.guest], |row| row.get(0))?.take(limit).collect()
}

fn backlog(db: &Connection, claim: &Claim) -> Result<Vec<Queue>> {
    let first = |comparison: &str, queue: &str| -> Result<_> {
        let sql = format!("SELECT queue, n FROM {} AND queue {comparison} ?1 ORDER BY queue LIMIT 1", ready(claim));
        let read = |row: &rusqlite::Row| Ok((row.get::<_, String>(0).ok(), row.get::<_, i64>(1)?));
        loop {
            match db.one(&sql, params![queue, claim.guest], read)? {
                // Its queue is not text. From the immediate one, its actor finds where it belongs.
                Some((None, n)) => db.run("UPDATE jobs SET queue = '' WHERE n = ?", [n]).map(drop)?,
                found => return Ok(found.and_then(|(queue, _)| queue)),
            }
        }
    };
    let (mut queues, mut next) = (Vec::new(), first(">=", "")?);
    while let Some(queue) = next {
        next = first(">", &queue)?;
        queues.push(Queue(queue));
    }
    Ok(queues)
}

pub fn invite(db: &Connection, guest: &str, group: &Group) -> Result<u64> {
    let (sql, name) = query::invite(group, BATCH_JOBS, "");
    db.run(&sql, [name, guest]).map(|invited| invited as u64)
}
