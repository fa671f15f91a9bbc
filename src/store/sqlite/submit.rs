//! Stores new jobs, or finds the ones that they repeat.

use rienda_actors::job::JobId;
use rienda_actors::json::encode;
use rienda_actors::money::Money;
use rienda_actors::store::{self, Accepted, Attach, Clash, Frozen, NewBatch, NewJob, Submission};
use rusqlite::{Connection, ErrorCode, Result, params};

use super::rows::Cached;

type Outcome = store::Result<store::Result<Accepted, Clash>>;

/// A refusal undoes this submission alone, and not the others in its commit.
pub fn submit(db: &Connection, submission: Submission) -> Result<Outcome> {
    db.run("SAVEPOINT submit", [])?;
    let outcome = match insert_all(db, submission) {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => Err(super::explain(&error)),
        outcome => outcome?,
    };
    if !matches!(outcome, Ok(Ok(_))) {
        db.run("ROLLBACK TO submit", [])?;
    }
    db.run("RELEASE submit", [])?;
    Ok(outcome)
}

pub fn define(db: &Connection, definition: &Frozen) -> Result<usize> {
    db.run("INSERT OR IGNORE INTO definitions (hash, body) VALUES (?, ?)", [&definition.hash, &definition.body])
}

fn insert_all(db: &Connection, mut submission: Submission) -> Result<Outcome> {
    let mut accepted = Accepted { batch: None, jobs: Vec::new(), created: 0 };
    let mut batch_n = None;
    if let Some(batch) = &submission.batch {
        let max_cost = submission.max_cost.map(Money::ticks);
        if let Some(earlier) = earlier_batch(db, batch)? {
            if let (Ok(name), Some(_)) = (&earlier, max_cost) {
                db.run("UPDATE batches SET max_cost = ? WHERE name = ?", params![max_cost, name])?;
            }
            return Ok(Ok(earlier.map(|name| Accepted { batch: Some(name), ..accepted })));
        }
        let at = submission.at.as_microsecond();
        db.run(
            "INSERT INTO batches (name, digest, created_at, max_cost) VALUES (?, ?, ?, ?)",
            params![batch.name, batch.digest, at, max_cost],
        )?;
        (accepted.batch, batch_n) = (Some(batch.name.clone()), Some(db.last_insert_rowid()));
    }
    define(db, &submission.definition)?;
    let jobs = std::mem::replace(&mut submission.jobs, Box::new(std::iter::empty()));
    for (position, job) in (1..).zip(jobs) {
        let job = match job {
            Ok(job) => job,
            Err(error) => return Ok(Err(error)),
        };
        let (n, id) = match by_key(db, &submission, &job)? {
            Some(Ok(known)) => known,
            Some(Err(clash)) => return Ok(Ok(Err(clash))),
            None => {
                accepted.created += 1;
                (insert(db, &submission, &job)?, job.id)
            }
        };
        match batch_n {
            Some(batch) => {
                db.run("INSERT INTO batch_rows (batch, position, job) VALUES (?, ?, ?)", [batch, position, n])?;
            }
            None => accepted.jobs.push(id),
        }
    }
    // A repeat must change no row, or the writer would take it for proof that a full disk has room again.
    db.run("UPDATE counts SET jobs = jobs + ?1 WHERE state = 'queued' AND ?1 > 0", [accepted.created as i64])?;
    Ok(Ok(Ok(accepted)))
}

fn earlier_batch(db: &Connection, batch: &NewBatch) -> Result<Option<Result<String, Clash>>> {
    if batch.attach == Attach::ByName {
        let digest =
            db.one("SELECT digest FROM batches WHERE name = ?", [&batch.name], |row| row.get::<_, String>(0))?;
        let name = batch.name.clone();
        return Ok(digest
            .map(|digest| if batch.digests().any(|own| *own == digest) { Ok(name) } else { Err(Clash::Batch(name)) }));
    }
    let open = db.one(
        "SELECT name FROM (SELECT * FROM batches WHERE digest IN (SELECT value FROM json_each(?1))
                           ORDER BY n DESC LIMIT 1) b
         WHERE EXISTS (SELECT 1 FROM batch_rows r JOIN jobs j ON j.n = r.job
                       WHERE r.batch = b.n AND (j.finished_at IS NULL OR (?2 AND NOT b.closed)))",
        params![encode(&Vec::from_iter(batch.digests())), batch.attach == Attach::UntilClosed],
        |row| row.get(0),
    )?;
    Ok(open.map(Ok))
}

fn by_key(db: &Connection, submission: &Submission, job: &NewJob) -> Result<Option<Result<(i64, JobId), Clash>>> {
    let Some(keyed) = &job.key else { return Ok(None) };
    let known = db.one(
        "SELECT k.digest, k.job_id, j.n FROM job_keys k LEFT JOIN jobs j ON j.id = k.job_id WHERE k.task = ? AND k.key = ?",
        [&submission.task, &keyed.key],
        |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?, row.get::<_, Option<i64>>(2)?)),
    )?;
    Ok(match known {
        None => None,
        Some((digest, ..)) if !keyed.digest.is_empty() && digest != keyed.digest => {
            Some(Err(Clash::Key(keyed.key.clone())))
        }
        Some((_, id, Some(n))) => Some(Ok((n, id.into()))),
        Some((_, id, None)) => Some(Ok((restore_outline(db, submission, job, &keyed.key)?, id.into()))),
    })
}

/// The key has outlived its job. What the key remembers of it goes back in until the next sweep, so
/// that there is a job to show.
fn restore_outline(db: &Connection, submission: &Submission, job: &NewJob, key: &str) -> Result<i64> {
    db.run(
        r#"INSERT INTO jobs (id, task, key, priority, created_at, definition, state, finished_at, client, detail)
           SELECT job_id, task, key, 0, created_at, ?3, state, finished_at, ?4,
                  '{"message": "its output and journal are past `keep`, and were removed"}'
           FROM job_keys WHERE task = ?1 AND key = ?2"#,
        params![submission.task, key, submission.definition.hash, submission.client],
    )?;
    db.run(
        "UPDATE counts SET jobs = jobs + 1 WHERE state = (SELECT state FROM jobs WHERE n = last_insert_rowid())",
        [],
    )?;
    store_input(db, &job.input)
}

fn insert(db: &Connection, submission: &Submission, job: &NewJob) -> Result<i64> {
    let Submission { task, definition, priority, at, batch, .. } = submission;
    let (summary, run_at) = (submission.summary(), submission.run_at());
    let is_busy = job.thread.as_ref().map(|thread| super::write::thread_is_busy(db, thread)).transpose()?;
    if let Some(keyed) = &job.key {
        let sql = "INSERT INTO job_keys (task, key, digest, job_id) VALUES (?, ?, ?, ?)";
        db.run(sql, [task, &keyed.key, &keyed.digest, job.id.as_str()])?;
    }
    db.run(
        "INSERT INTO jobs (id, task, key, thread, batch, priority, created_at, definition, state, reason, queue, wake_at,
                           run_at, blocked, client)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'queued', ?, ?, ?, ?, ?, ?)",
        params![
            job.id.as_str(),
            task,
            job.key.as_ref().map(|keyed| &keyed.key),
            job.thread,
            batch.as_ref().map(|batch| &batch.name),
            priority,
            at.as_microsecond(),
            definition.hash,
            summary.reason.map(<&str>::from),
            summary.queue.map(|queue| queue.0),
            summary.wake_at.map(|at| at.as_microsecond()),
            run_at.map(|at| at.as_microsecond()),
            is_busy.is_some_and(|is_busy| is_busy || run_at.is_some()),
 submission.client,
        ],
    )?;
    store_input(db, &job.input)
}

/// For the job that was just inserted, whose `n` it returns.
pub fn store_input(db: &Connection, input: &str) -> Result<i64> {
    let n = db.last_insert_rowid();
    db.run("INSERT INTO inputs (job, body) VALUES (?, ?)", params![n, input])?;
    Ok(n)
}
