//! The SQL that both stores share.

use rienda_actors::store::{Batches, Filter, Group, Wait};

/// A job's summary, then its input and `n`.
pub const COLUMNS: &str = "j.id, j.task, j.key, j.thread, j.batch, j.priority, j.created_at, j.definition, j.version,
    j.claim, j.state, j.reason, j.queue, j.wake_at, j.progress, j.unsettled, j.finished_at, j.detail, j.host,
    j.format, j.run_at, j.ancestors, j.sponsors, j.client, (SELECT body FROM inputs WHERE job = j.n) AS input, j.n";

/// A page ends early at this size, so that large jobs take no more memory than small ones.
pub const PAGE_BYTES: usize = 4 << 20;

/// What a list reads from, ready for more conditions, and the column of its cursor.
/// After a join with `batches`, PostgreSQL would no longer know the rows' order, and would sort them all for each page.
pub fn listed(filter: &Filter) -> (&'static str, &'static str) {
    match filter.batch {
        Some(_) => ("batch_rows r CROSS JOIN jobs j WHERE j.n = r.job", "r.position"),
        None => ("jobs j WHERE true", "j.n"),
    }
}

/// Each condition of the filter, with the value for its `?`.
pub fn conditions(filter: &Filter) -> Vec<(&'static str, &str)> {
    let all = [
        ("j.id = ?", filter.id.as_ref().map(|id| id.as_str())),
        ("j.state = ?", filter.state.map(<&str>::from)),
        (
            if filter.any_queued { "(j.reason = ? OR j.queue IS NOT NULL)" } else { "j.reason = ?" },
            filter.reason.map(<&str>::from),
        ),
        ("j.task = ?", filter.task.as_deref()),
        (
            if filter.is_unfinished { "j.thread = ? AND j.finished_at IS NULL" } else { "j.thread = ?" },
            filter.thread.as_deref(),
        ),
        ("j.client = ?", filter.client.as_deref()),
        ("r.batch = (SELECT n FROM batches WHERE name = ?)", filter.batch.as_deref()),
    ];
    all.into_iter().filter_map(|(condition, value)| Some((condition, value?))).collect()
}

/// Whether job `j` waits for another job. A delayed job is `blocked` too, but only until its time comes.
const IS_BEHIND: &str = "(j.behind IS NOT NULL OR (j.blocked AND NOT coalesce(j.wake_at = j.run_at, false)))";

/// The table `past`, with the `n` and `finished_at` of the jobs of a [`Past`](rienda_actors::store::Past).
pub const PAST: &str = "WITH done AS (
        SELECT n, finished_at FROM jobs WHERE thread = $1 AND state = 'done' AND finished_at > $2 AND finished_at <= $3
        ORDER BY finished_at DESC LIMIT $4
    ), others AS (
        SELECT n, finished_at FROM jobs WHERE thread = $1 AND state IN ('dead', 'cancelled') AND finished_at <= $3
            AND finished_at > (SELECT CASE WHEN count(*) = $4 THEN min(finished_at) ELSE $2 END FROM done)
        ORDER BY finished_at DESC LIMIT $4
    ), past AS (SELECT * FROM done UNION ALL SELECT * FROM others)";

/// The posts that have been paired with the waits of the job `$1`.
pub const MAIL: &str = "SELECT w.name, p.data, p.at FROM jobs j CROSS JOIN waits w CROSS JOIN posts p
    WHERE j.id = $1 AND w.job = j.n AND p.n = w.post ORDER BY w.post";

/// Whether the wait `w` is open and its job can go on. A job that was ended without its journal leaves its waits open.
const IS_LIVE: &str = "w.post IS NULL AND j.n = w.job AND j.state IN ('queued', 'running')";

/// Counts the open waits of each topic from `$1` up to `$2`.
pub fn audiences() -> String {
    format!(
        "SELECT w.topic, count(*), max(w.n) FROM waits w CROSS JOIN jobs j
         WHERE w.topic >= $1 AND w.topic < $2 AND {IS_LIVE} GROUP BY 1"
    )
}

/// An upper bound for the names that begin with this prefix.
pub fn past_prefix(prefix: &str) -> String {
    format!("{prefix}{}", char::MAX)
}

/// The open waits on the topic `$1` after wait `$2`, of the guest `$3` unless that is empty, and at most `$4`.
pub fn waiters() -> String {
    format!(
        "SELECT w.n, j.id, w.name FROM waits w CROSS JOIN jobs j
         WHERE w.topic = $1 AND w.n > $2 AND {IS_LIVE} AND $3 IN ('', j.guest) ORDER BY w.n LIMIT $4"
    )
}

/// Returns the query of `table`, and the texts for its parameters.
pub fn batches<'a>(which: &'a Batches, table: &str) -> (String, Vec<&'a String>) {
    let (condition, limit, texts) = match which {
        Batches::Named(name) => ("name = $1".into(), 1, vec![name]),
        Batches::Like(digests) => {
            let places: Vec<_> = (1..=digests.len()).map(|place| format!("${place}")).collect();
            (format!("digest IN ({})", places.join(", ")), 1, digests.iter().collect())
        }
        Batches::Before { cursor, limit } => (format!("n < {cursor}"), *limit, Vec::new()),
    };
    let sql = format!(
        "SELECT n, name, digest, created_at, about, is_sample, max_cost, max_dead,
             CASE WHEN max_dead IS NULL THEN false
                  ELSE max_dead <= (SELECT count(*) FROM jobs WHERE state = 'dead' AND batch = b.name) END
         FROM {table} b WHERE {condition} ORDER BY n DESC LIMIT {limit}"
    );
    (sql, texts)
}

/// Stands for `batches` in the schema of the first release.
pub const FIRST_BATCHES: &str = "(SELECT *, CAST(NULL AS text) AS about, false AS is_sample,
    CAST(NULL AS bigint) AS max_cost, CAST(NULL AS bigint) AS max_dead FROM batches)";

/// The table `chain`: each unfinished job of the group, those that it is behind, and the children that it awaits.
/// Also its one parameter.
fn chain<'a>(group: &'a Group, batch_jobs: &str) -> (String, &'a str) {
    let (jobs, name) = match group {
        Group::Job(id) => ("jobs j WHERE j.id".to_owned(), id.as_str()),
        Group::Batch(name) => (format!("{batch_jobs} WHERE b.name"), name.as_str()),
    };
    let sql = format!(
        "WITH RECURSIVE chain (n) AS (
             SELECT j.n FROM {jobs} = $1 AND j.finished_at IS NULL
             UNION
             SELECT coalesce(j.behind, child.n,
                 (SELECT n FROM jobs WHERE thread = j.thread AND finished_at IS NULL AND blocked = false))
             FROM chain CROSS JOIN jobs j LEFT JOIN waits w ON w.job = j.n
                 LEFT JOIN jobs child ON child.id = w.topic AND child.finished_at IS NULL
             WHERE j.n = chain.n AND ({IS_BEHIND} OR child.n IS NOT NULL)
         )"
    );
    (sql, name)
}

/// Invites the guest `$2` to the chain, and to all jobs that are ahead of it in its threads. `locking` is appended to
/// the query that chooses the rows. Returns the statement, and its first parameter.
pub fn invite<'a>(group: &'a Group, batch_jobs: &str, locking: &str) -> (String, &'a str) {
    let (chain, name) = chain(group, batch_jobs);
    let sql = format!(
        "{chain}, latest (thread, n) AS (
             SELECT j.thread, max(j.n) FROM chain CROSS JOIN jobs j WHERE j.n = chain.n AND j.blocked GROUP BY 1
         ), needed (n) AS (
             SELECT n FROM chain
             UNION ALL
             SELECT j.n FROM latest CROSS JOIN jobs j
             WHERE j.thread = latest.thread AND j.finished_at IS NULL AND j.n < latest.n
         )
         UPDATE jobs SET guest = $2 WHERE n IN (
             SELECT j.n FROM needed CROSS JOIN jobs j WHERE j.n = needed.n AND coalesce(j.guest, '') <> $2 {locking})"
    );
    (sql, name)
}

/// A batch's name if there is one, a job's id, and a count.
pub const UNINVITED: &str = "SELECT min(batch), min(id), count(*) FROM jobs
    WHERE state = 'queued' AND coalesce(guest, '') <> $1 GROUP BY coalesce(batch, id) ORDER BY 3 DESC, 2 LIMIT $2";

pub fn uninvited(batch: Option<String>, id: String, jobs: i64) -> (Group, u64) {
    (batch.map_or(Group::Job(id.into()), Group::Batch), jobs.unsigned_abs())
}

/// What the jobs of the chain wait for. Returns the query, and its one parameter.
pub fn waits<'a>(group: &'a Group, batch_jobs: &str) -> (String, &'a str) {
    let (chain, name) = chain(group, batch_jobs);
    let sql = format!(
        "{chain} SELECT state, queue, min(id), {IS_BEHIND}, reason FROM chain CROSS JOIN jobs j
         WHERE j.n = chain.n GROUP BY 1, 2, 4, 5"
    );
    (sql, name)
}

/// Of the rows of [`waits`], the jobs that are behind no other. If there are none, the rest wait in a cycle.
pub fn foremost(waits: Vec<Wait>) -> Vec<Wait> {
    let (behind, ahead): (Vec<_>, Vec<_>) = waits.into_iter().partition(|wait| wait.is_circular);
    if ahead.is_empty() { behind } else { ahead }
}
