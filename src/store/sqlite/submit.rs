//! Stores new jobs, or finds the ones that they repeat.

use rienda_actors::job::JobId;
use rienda_actors::json::encode;
use rienda_actors::money::Money;
use rienda_actors::store::{self, Accepted, Attach, Clash, Ended, Frozen, NewBatch, NewJob, Redo, Submission};
use rusqlite::{Connection, ErrorCode, Result, params};

use super::rows::Cached;
use crate::store::admission::{Common, Earlier};
use crate::store::erase::{ERASED, erased_name};

pub type Outcome = store::Result<store::Result<Accepted, Clash>>;

/// A submission without its jobs.
#[derive(Clone)]
pub struct Head {
    pub common: Common,
    definition: Frozen,
    pub batch: Option<NewBatch>,
    max_cost: Option<Money>,
    /// Batches up to this `n` are known not to match, and are not searched again.
    pub passes_through: i64,
}

impl Head {
    pub fn of(submission: &Submission) -> Self {
        let Submission { definition, batch, max_cost, .. } = submission;
        let (common, definition, batch) = (Common::of(submission), definition.clone(), batch.clone());
        Self { common, definition, batch, max_cost: *max_cost, passes_through: 0 }
    }
}

/// Where a submission's jobs go.
#[derive(Clone)]
pub struct Target {
    pub common: Common,
    pub batch: Option<i64>,
}

pub enum Opened {
    Target(Target),
    /// It attaches to an earlier batch that needs none of its jobs, or is refused.
    Settled(store::Result<Accepted, Clash>),
}

/// A refusal undoes this submission alone, and not the others in its commit.
pub fn submit(db: &Connection, head: &Head, jobs: Vec<NewJob>) -> Result<Outcome> {
    db.run("SAVEPOINT submit", [])?;
    let stored = open(db, head).and_then(|opened| match opened {
        Opened::Target(target) => target.add(db, jobs, |_, clash| Err(clash)),
        Opened::Settled(outcome) => Ok(outcome),
    });
    let outcome = match stored {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => Err(super::explain(&error)),
        outcome => Ok(outcome?),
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

/// Makes or finds its batch.
pub fn open(db: &Connection, head: &Head) -> Result<Opened> {
    let mut target = Target { common: head.common.clone(), batch: None };
    if let Some(new) = &head.batch {
        target.common.redo_through = db.one("SELECT coalesce(max(n), 0) FROM jobs", [], |row| row.get(0))?.unwrap_or(0);
        match earlier_batch(db, new, head.passes_through)? {
            Some(earlier) => match attach(db, head, new, &earlier)? {
                Some(outcome) => return Ok(Opened::Settled(outcome)),
                None => target = Target { common: target.common.joining(&earlier), batch: Some(earlier.n) },
            },
            None => {
                let max_cost = head.max_cost.map(Money::ticks);
                db.run(
                    "INSERT INTO batches (name, digest, created_at, about, is_sample, max_cost, max_dead)
                     VALUES (?, ?, ?, ?, ?, ?, ?)",
                    params![new.name, new.digest, head.common.at, new.about, new.is_sample, max_cost, new.max_dead],
                )?;
                target.batch = Some(db.last_insert_rowid());
            }
        }
    }
    define(db, &head.definition).map(|_| Opened::Target(target))
}

/// Attaches to the earlier batch. `None` if that takes rows, so that the submission must go on.
pub fn attach(
    db: &Connection,
    head: &Head,
    new: &NewBatch,
    earlier: &Earlier,
) -> Result<Option<store::Result<Accepted, Clash>>> {
    if new.digests().all(|own| *own != earlier.digest) {
        return Ok(Some(Err(Clash::Batch(new.name.clone()))));
    }
    let takes_rows = earlier.takes_rows(&head.common);
    // A repeat must change no row, or the writer would take it for proof that a full disk has room again.
    db.run(
        "UPDATE batches SET max_cost = coalesce(?2, max_cost), max_dead = ?3, is_sample = is_sample AND ?4,
             closed = closed AND NOT ?5
         WHERE n = ?1 AND (?2 IS NOT NULL OR max_dead IS NOT ?3 OR ?5)",
        params![earlier.n, head.max_cost.map(Money::ticks), new.max_dead, new.is_sample, takes_rows],
    )?;
    Ok((!takes_rows).then(|| Ok(Accepted { batch: Some(earlier.name.clone()), jobs: Vec::new(), created: 0 })))
}

/// Searches the batches after `passes_through`, and may look at every row of one.
pub fn earlier_batch(db: &Connection, batch: &NewBatch, passes_through: i64) -> Result<Option<Earlier>> {
    let (columns, read) = (Earlier::COLUMNS, |row: &rusqlite::Row| row.try_into().map(|it: (_, _, _, _, _)| it.into()));
    if batch.attach == Attach::ByName {
        return db.one(&format!("SELECT {columns} FROM batches WHERE name = ?"), [&batch.name], read);
    }
    let sql = format!(
        "SELECT {columns} FROM (SELECT * FROM batches WHERE digest IN (SELECT value FROM json_each(?1)) AND n > ?4
                                ORDER BY n DESC LIMIT 1) b
         WHERE ?3 OR is_sample OR n IN (SELECT batch FROM intakes)
             OR EXISTS (SELECT 1 FROM batch_rows r JOIN jobs j ON j.n = r.job
                        WHERE r.batch = b.n AND (j.finished_at IS NULL OR (?2 AND NOT b.closed)))"
    );
    let (digests, attach) = (encode(&Vec::from_iter(batch.digests())), batch.attach);
    db.one(&sql, params![digests, attach == Attach::UntilClosed, attach == Attach::Always, passes_through], read)
}

/// The job that a key names, with its `n` unless retention has removed it.
struct Known {
    id: JobId,
    n: Option<i64>,
}

/// Refuses a key that has come with another input.
pub fn check_key(db: &Connection, task: &str, job: &NewJob) -> Result<Result<(), Clash>> {
    Ok(by_key(db, task, job)?.transpose().map(drop))
}

fn by_key(db: &Connection, task: &str, job: &NewJob) -> Result<Option<Result<Known, Clash>>> {
    let Some(keyed) = &job.key else { return Ok(None) };
    db.one(
        "SELECT k.digest, k.job_id, j.n FROM job_keys k LEFT JOIN jobs j ON j.id = k.job_id
         WHERE k.task = ? AND k.key IN (?, ?)",
        [task, &keyed.key, &erased_name(&keyed.key)],
        |row| match <(String, String, _)>::try_from(row)? {
            (digest, ..) if !keyed.digest.is_empty() && digest != keyed.digest => {
                Ok(Err(Clash::Key(keyed.key.clone())))
            }
            (_, id, n) => Ok(Ok(Known { id: id.into(), n })),
        },
    )
}

impl Target {
    /// `on_clash` may give another job in the place of one whose key has come with another input.
    pub fn add(
        &self,
        db: &Connection,
        jobs: Vec<NewJob>,
        on_clash: impl Fn(NewJob, Clash) -> Result<NewJob, Clash>,
    ) -> Result<Result<Accepted, Clash>> {
        let mut accepted = Accepted { batch: self.common.batch.clone(), jobs: Vec::new(), created: 0 };
        for (place, mut job) in (1..).zip(jobs) {
            let position = job.position.unwrap_or(place);
            if self.has_row(db, position)? {
                continue;
            }
            let known = match by_key(db, &self.common.task, &job)?.transpose() {
                Ok(Some(known)) if self.redoes(db, known.n)? => self.free_key(db, &job, known).map(|()| None)?,
                Ok(known) => known,
                Err(clash) => match on_clash(job, clash) {
                    Ok(other) => {
                        job = other;
                        None
                    }
                    Err(clash) => return Ok(Err(clash)),
                },
            };
            let (n, id) = match known {
                Some(Known { id, n: Some(n) }) => (n, id),
                Some(Known { id, n: None }) => (self.restore_outline(db, &job)?, id),
                None => {
                    accepted.created += 1;
                    (self.insert(db, &job)?, job.id)
                }
            };
            match self.batch {
                Some(batch) => {
                    db.run("INSERT OR REPLACE INTO batch_rows VALUES (?, ?, ?)", [batch, position, n]).map(drop)?
                }
                None => accepted.jobs.push(id),
            }
        }
        // A repeat must change no row here either.
        db.run("UPDATE counts SET jobs = jobs + ?1 WHERE state = 'queued' AND ?1 > 0", [accepted.created as i64])?;
        Ok(Ok(accepted))
    }

    /// Whether the row has a job from before, and keeps it.
    fn has_row(&self, db: &Connection, position: i64) -> Result<bool> {
        let Some(batch) = self.batch.filter(|_| self.common.joins) else { return Ok(false) };
        match db
            .one("SELECT job FROM batch_rows WHERE batch = ? AND position = ?", [batch, position], |row| row.get(0))?
        {
            Some(job) => self.redoes(db, Some(job)).map(|redoes| !redoes),
            None => Ok(false),
        }
    }

    /// Whether the row's earlier job is to be redone. One that retention has removed counts as done.
    fn redoes(&self, db: &Connection, job: Option<i64>) -> Result<bool> {
        let Some(redo) = self.common.redo.filter(|_| job <= Some(self.common.redo_through)) else { return Ok(false) };
        let sql = "SELECT state, reason IS NOT NULL FROM jobs WHERE n = ?";
        let ending = db.one(sql, [job], |row| <(String, bool)>::try_from(row))?;
        Ok(match ending.as_ref().map(|(state, has_died)| (&**state, *has_died)) {
            None | Some(("done", _)) => redo == Redo::All,
            Some(("dead", _) | ("cancelled", true)) => redo != Redo::Unfinished,
            Some(("cancelled", false)) => redo != Redo::Dead,
            Some(_) => false,
        })
    }

    fn free_key(&self, db: &Connection, job: &NewJob, known: Known) -> Result<()> {
        let (key, erased) = (key_of(job), key_of(job).map(|key| erased_name(key)));
        db.run("DELETE FROM job_keys WHERE task = ? AND key IN (?, ?)", params![self.common.task, key, erased])?;
        db.run("UPDATE jobs SET key = NULL WHERE n = ?", [known.n]).map(drop)
    }

    /// For a key that has outlived its job: puts back what the key remembers of the job, until the next sweep, so that
    /// there is a job to show.
    fn restore_outline(&self, db: &Connection, job: &NewJob) -> Result<i64> {
        let Common { task, definition, client, .. } = &self.common;
        let is_erased = db.one(
            r#"INSERT INTO jobs (id, task, key, priority, created_at, definition, state, finished_at, client, detail)
               SELECT job_id, task, iif(is_erased, ?5, ?2), 0, created_at, ?3, state, finished_at, ?4,
                      iif(is_erased, '{"message": "it was erased"}',
                          '{"message": "its output and journal are past `keep`, and were removed"}')
               FROM job_keys WHERE task = ?1 AND key IN (?2, ?5) LIMIT 1 RETURNING key = ?5"#,
            params![task, key_of(job), definition, client, key_of(job).map(|key| erased_name(key))],
            |row| row.get(0),
        )?;
        db.run(
            "UPDATE counts SET jobs = jobs + 1 WHERE state = (SELECT state FROM jobs WHERE n = last_insert_rowid())",
            [],
        )?;
        store_input(db, if is_erased == Some(true) { ERASED } else { &job.input })
    }

    fn insert(&self, db: &Connection, job: &NewJob) -> Result<i64> {
        let Common { task, definition, batch, priority, client, reason, queue, wake_at, run_at, at, .. } = &self.common;
        let is_busy = job.thread.as_ref().map(|thread| super::write::thread_is_busy(db, thread)).transpose()?;
        let is_blocked = is_busy.is_some_and(|is_busy| is_busy || (run_at.is_some() && run_at == wake_at));
        if let Some(keyed) = &job.key {
            let sql = "INSERT INTO job_keys (task, key, digest, job_id) VALUES (?, ?, ?, ?)";
            db.run(sql, [task, &keyed.key, &keyed.digest, job.id.as_str()])?;
        }
        let (id, key, thread, reason) = (job.id.as_str(), key_of(job), &job.thread, reason.map(<&str>::from));
        db.run(
            "INSERT INTO jobs (id, task, key, thread, batch, priority, created_at, definition, state, reason, queue,
                               wake_at, run_at, blocked, client)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'queued', ?, ?, ?, ?, ?, ?)",
            params![
                id, task, key, thread, batch, priority, at, definition, reason, queue, wake_at, run_at, is_blocked,
                client
            ],
        )?;
        let n = store_input(db, &job.input)?;
        job.ended.iter().try_for_each(|ended| end(db, n, ended)).map(|()| n)
    }
}

fn key_of(job: &NewJob) -> Option<&String> {
    job.key.as_ref().map(|keyed| &keyed.key)
}

fn end(db: &Connection, n: i64, Ended { state, reason, at, detail, journal }: &Ended) -> Result<()> {
    db.run(
        "UPDATE jobs SET state = ?, reason = ?, finished_at = ?, detail = ?, queue = NULL, wake_at = NULL WHERE n = ?",
        params![<&str>::from(state), reason.map(<&str>::from), at.as_microsecond(), detail, n],
    )?;
    super::write::append(db, n, 0, journal)
}

/// For the job that was just inserted, whose `n` it returns.
pub fn store_input(db: &Connection, input: &str) -> Result<i64> {
    let n = db.last_insert_rowid();
    db.run("INSERT INTO inputs (job, body) VALUES (?, ?)", params![n, input])?;
    Ok(n)
}
