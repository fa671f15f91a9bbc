//! Stores new jobs, or finds the ones that they repeat.

use std::collections::BTreeSet;
use std::time::Duration;

use rienda_actors::json::encode;
use rienda_actors::money::Money;
use rienda_actors::store::{Accepted, Attach, Clash, NewBatch, NewJob, Result, StoreError, Submission};
use serde_json::json;
use tokio::time::Instant;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Row, Transaction};

use super::address::SILENCE;
use super::link::{Connections, QueryError};
use crate::store::admission::{Common, Earlier};

/// A batch is sent in portions of this many rows or bytes.
const PORTION_ROWS: usize = 1000;
const PORTION_BYTES: usize = 1 << 20;
/// The pauses before each further try to learn what became of a submission. A webhook's sender waits only 3 seconds.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(250), Duration::from_secs(1)];

/// What `add_jobs` raises for a key with another input.
pub fn key_clash() -> SqlState {
    SqlState::from_code("RI001")
}

pub async fn submit(link: &Connections, mut submission: Submission) -> Result<Result<Accepted, Clash>> {
    let common = Common::of(&submission);
    let stored = match submission.batch.take() {
        Some(batch) => store_batch(link, common, &batch, submission).await,
        None => store_jobs(link, &encode(&common), submission).await.map(Ok),
    };
    stored.or_else(|failure| match failure.refusal().filter(|refusal| *refusal.code() == key_clash()) {
        Some(refusal) => Ok(Err(Clash::Key(refusal.detail().unwrap_or_default().to_owned()))),
        None => Err(failure.into()),
    })
}

/// The next jobs as JSON, or `None` after the last. It notes their threads.
fn portion(
    jobs: &mut dyn Iterator<Item = Result<NewJob>>,
    has_room: impl Fn(usize, usize) -> bool,
    threads: &mut BTreeSet<String>,
) -> Result<Option<String>> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    while has_room(rows.len(), bytes)
        && let Some(NewJob { id, key, thread, input, position, ended }) = jobs.next().transpose()?
    {
        bytes += input.len() + ended.as_ref().map_or(0, |ended| ended.detail.len());
        threads.extend(thread.clone());
        let (key, digest) = key.map(|keyed| (keyed.key, keyed.digest)).unzip();
        rows.push(json!({
            "id": id, "key": key, "digest": digest, "thread": thread, "input": input, "position": position, "ended": ended,
        }));
    }
    Ok((!rows.is_empty()).then(|| encode(&rows)))
}

/// If the connection breaks, it asks again under the same ids, and so learns whether they were stored.
async fn store_jobs(link: &Connections, common: &str, mut submission: Submission) -> Result<Accepted, QueryError> {
    let mut threads = BTreeSet::new();
    let jobs = portion(&mut submission.jobs, |_, _| true, &mut threads)?.unwrap_or("[]".into());
    let (threads, body, mut pauses) = (Vec::from_iter(threads), submission.definition.body, PAUSES.iter());
    let (began, mut is_repeat) = (Instant::now(), false);
    loop {
        let sql = "SELECT * FROM submit_jobs($1::text::jsonb, $2, $3::text::jsonb, $4, $5)";
        let failure = match link.row(sql, &[&common, &body, &jobs, &threads, &is_repeat]).await {
            Ok(row) => {
                let jobs = row.try_get::<_, Vec<String>>(0)?.into_iter().map(Into::into).collect();
                return Ok(Accepted { batch: None, jobs, created: row.try_get::<_, i64>(1)?.unsigned_abs() });
            }
            Err(failure) => failure,
        };
        // An earlier try that was still running has committed since this one looked.
        let was_overtaken = is_repeat && failure.is(&SqlState::UNIQUE_VIOLATION);
        if !(was_overtaken || failure.is_outage() || failure.is(&SqlState::T_R_DEADLOCK_DETECTED)) {
            return Err(failure);
        }
        is_repeat |= failure.may_have_committed();
        match pauses.next().filter(|_| began.elapsed() < SILENCE) {
            Some(pause) => tokio::time::sleep(*pause).await,
            None if is_repeat => {
                let advice = "The job may have been stored: send it again if it has a key, or else see `rienda jobs`";
                return Err(StoreError(format!("{}. {advice}", StoreError::from(failure))).into());
            }
            None => return Err(failure),
        }
    }
}

/// If the answer to its commit is lost, the same rows attach to it when they are sent again.
async fn store_batch(
    link: &Connections,
    mut common: Common,
    batch: &NewBatch,
    submission: Submission,
) -> Result<Result<Accepted, Clash>, QueryError> {
    let Submission { task, definition, jobs, max_cost, .. } = submission;
    let (max_cost, max_dead) = (max_cost.map(Money::ticks), batch.max_dead.map(i64::from));
    // Committed before the batch's transaction, or every other submission of the task would wait for that.
    let define = "INSERT INTO definitions VALUES ($1, $2) ON CONFLICT DO NOTHING";
    link.rows(define, &[&definition.hash, &definition.body]).await?;

    let mut connection = link.connect().await?;
    let transaction = connection.client()?.transaction().await?;
    let (n, takes_rows) = match earlier_batch(&transaction, batch).await? {
        Some(earlier) if batch.digests().all(|own| *own != earlier.digest) => {
            return Ok(Err(Clash::Batch(earlier.name)));
        }
        Some(earlier) => {
            let (takes_rows, is_sample) = (earlier.takes_rows(&common), batch.is_sample);
            let amend = "UPDATE batches SET max_cost = coalesce($2, max_cost), max_dead = $3,
                             is_sample = is_sample AND $4, closed = closed AND NOT $5 WHERE n = $1";
            transaction.execute(amend, &[&earlier.n, &max_cost, &max_dead, &is_sample, &takes_rows]).await?;
            common = common.joining(&earlier);
            (earlier.n, takes_rows)
        }
        None => {
            let NewBatch { name, digest, about, is_sample, .. } = batch;
            let begin = "INSERT INTO batches (name, digest, created_at, about, is_sample, max_cost, max_dead)
                         VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING n";
            let begun = transaction
                .query_one(begin, &[name, digest, &common.at, about, is_sample, &max_cost, &max_dead])
                .await?;
            (begun.try_get(0)?, true)
        }
    };
    let mut accepted = Accepted { batch: common.batch.clone(), ..Accepted::default() };
    if takes_rows {
        accepted.created = add_rows(&transaction, &task, common, n, jobs).await?;
    }
    transaction.commit().await.map_err(|error| {
        let cause = super::link::explain(error);
        StoreError(format!("{cause}. The batch may have been stored: send the same rows again, and they attach to it"))
    })?;
    connection.give_back();
    Ok(Ok(accepted))
}

/// Returns how many jobs are new.
async fn add_rows(
    db: &Transaction<'_>,
    task: &str,
    mut common: Common,
    batch: i64,
    jobs: impl Iterator<Item = Result<NewJob>>,
) -> Result<u64, QueryError> {
    let numbered =
        |(place, job): (i64, Result<NewJob>)| job.map(|it| NewJob { position: it.position.or(Some(place)), ..it });
    let mut jobs = (1..).zip(jobs).map(numbered).peekable();
    // Without this lock, two files with the same keys in another order would deadlock.
    if matches!(jobs.peek(), Some(Ok(NewJob { key: Some(_), .. }))) {
        let lock = "SELECT pg_advisory_xact_lock(hashtext('job_keys'::regclass::oid::text), hashtext($1))";
        db.execute(lock, &[&task]).await?;
    }
    common.redo_through = db.query_one("SELECT coalesce(max(n), 0) FROM jobs", &[]).await?.try_get(0)?;
    let add = db.prepare("SELECT created FROM add_jobs($1::text::jsonb, $2::text::jsonb, $3, 0, false)").await?;
    let (common, mut threads, mut created) = (encode(&common), BTreeSet::new(), 0);
    let has_room = |rows, bytes| rows < PORTION_ROWS && bytes < PORTION_BYTES;
    while let Some(portion) = portion(&mut jobs, has_room, &mut threads)? {
        created += db.query_one(&add, &[&common, &portion, &batch]).await?.try_get::<_, i64>(0)?.unsigned_abs();
    }
    db.execute("SELECT release_threads($1)", &[&Vec::from_iter(threads)]).await?;
    Ok(created)
}

/// It first waits for any host that is storing the same batch.
async fn earlier_batch(db: &Transaction<'_>, batch: &NewBatch) -> Result<Option<Earlier>, QueryError> {
    let (is_named, columns) = (batch.attach == Attach::ByName, Earlier::COLUMNS);
    let lock = "SELECT pg_advisory_xact_lock(hashtext('batches'::regclass::oid::text), hashtext($1))";
    db.execute(lock, &[if is_named { &batch.name } else { &batch.digest }]).await?;
    let found = if is_named {
        db.query_opt(&format!("SELECT {columns} FROM batches WHERE name = $1"), &[&batch.name]).await?
    } else {
        let open = format!(
            "SELECT {columns} FROM (SELECT * FROM batches WHERE digest = ANY ($1) ORDER BY n DESC LIMIT 1) b
             WHERE $3 OR is_sample OR EXISTS (SELECT FROM batch_rows r JOIN jobs j ON j.n = r.job
                                              WHERE r.batch = b.n AND (j.finished_at IS NULL OR ($2 AND NOT b.closed)))"
        );
        let [until_closed, always] = [Attach::UntilClosed, Attach::Always].map(|attach| batch.attach == attach);
        db.query_opt(&open, &[&Vec::from_iter(batch.digests()), &until_closed, &always]).await?
    };
    let read =
        |row: Row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?, row.try_get(3)?, row.try_get(4)?).into());
    found.map(read).transpose()
}
