//! Dispatch. Every query here is a seek in an index, whatever the size of the backlog.

use rienda_actors::job::Queue;
use rienda_actors::store::{Claim, Claimed, Want};
use rusqlite::{Connection, Result, params};

use super::rows::{self, Cached};

macro_rules! ready {
    ($columns:literal, $rest:literal) => {
        concat!(
            "SELECT ",
            $columns,
            " FROM jobs WHERE queue IS NOT NULL AND blocked = 0 AND behind IS NULL AND ",
            $rest
        )
    };
}

pub fn claim(db: &Connection, claim: &Claim) -> Result<Claimed> {
    let wake = "UPDATE jobs SET queue = ?, wake_at = NULL, behind = NULL WHERE wake_at <= ?";
    db.run(wake, params![Queue::immediate().0, claim.now.as_microsecond()])?;

    let mut jobs = Vec::new();
    for want in &claim.wants {
        for n in best(db, want, want.jobs.min(claim.limit - jobs.len()))? {
            db.run(
                "UPDATE jobs SET state = 'running', reason = NULL, queue = NULL, wake_at = NULL,
                     version = version + 1, claim = version + 1, host = ?
                 WHERE n = ?",
                params![claim.host, n],
            )?;
            jobs.extend(rows::stored(db, "n", n)?.map(|stored| (want.queue.clone(), stored)));
        }
    }
    let next_wake = db.one("SELECT min(wake_at) FROM jobs WHERE wake_at IS NOT NULL", [], |row| row.get(0))?;
    let next_wake = rows::maybe_time(next_wake.flatten())?;
    Ok(Claimed { jobs, backlog: backlog(db)?, passed_over: Vec::new(), next_wake })
}

fn best(db: &Connection, want: &Want, limit: usize) -> Result<Vec<i64>> {
    let sql = if want.untried_first {
        concat!(
            "WITH top AS (",
            ready!("max(priority)", "queue = ?1"),
            "), least AS (",
            ready!("min(progress)", "queue = ?1 AND priority = (SELECT * FROM top)"),
            ") ",
            ready!(
                "n",
                "queue = ?1 AND priority = (SELECT * FROM top) AND progress = (SELECT * FROM least) ORDER BY n"
            ),
        )
    } else {
        ready!("n", "queue = ?1 ORDER BY priority DESC, progress DESC, n")
    };
    // With a bound LIMIT, SQLite would compile the statement anew for each value.
    db.statement(sql)?.query_map([&want.queue.0], |row| row.get(0))?.take(limit).collect()
}

fn backlog(db: &Connection) -> Result<Vec<Queue>> {
    let mut queues = Vec::new();
    let mut next = db.one(ready!("queue", "true ORDER BY queue LIMIT 1"), [], |row| row.get::<_, String>(0))?;
    while let Some(queue) = next {
        next = db.one(ready!("queue", "queue > ? ORDER BY queue LIMIT 1"), [&queue], |row| row.get(0))?;
        queues.push(Queue(queue));
    }
    Ok(queues)
}
