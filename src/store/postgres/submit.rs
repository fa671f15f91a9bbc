//! Stores new jobs, or finds the ones that they repeat.

use std::collections::BTreeSet;
use std::time::Duration;

use rienda_actors::money::Money;
use rienda_actors::store::{Accepted, Attach, Clash, NewBatch, NewJob, Result, StoreError, Submission};
use rienda_actors::time::Timestamp;
use serde_json::json;
use tokio::time::Instant;
use tokio_postgres::Transaction;
use tokio_postgres::error::SqlState;

use super::address::SILENCE;
use super::link::{Connections, QueryError};

/// A batch is sent in portions of this many rows or bytes.
const PORTION_ROWS: usize = 1000;
const PORTION_BYTES: usize = 1 << 20;
/// Before each further try to learn what became of a submission. A webhook's sender waits 3 seconds.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(250), Duration::from_secs(1)];

/// What `add_jobs` raises for a key with another input.
pub fn key_clash() -> SqlState {
    SqlState::from_code("RI001")
}

pub async fn submit(link: &Connections, mut submission: Submission) -> Result<Result<Accepted, Clash>> {
    let summary = submission.summary();
    let common = json!({
        "task": submission.task,
        "definition": submission.definition.hash,
        "batch": submission.batch.as_ref().map(|batch| &batch.name),
        "priority": submission.priority,
        "client": submission.client,
        "reason": summary.reason,
        "queue": summary.queue.map(|queue| queue.0),
        "wake_at": summary.wake_at.map(Timestamp::as_microsecond),
        "run_at": submission.run_at().map(Timestamp::as_microsecond),
        "at": submission.at.as_microsecond(),
    })
    .to_string();
    let stored = match submission.batch.take() {
        Some(batch) => store_batch(link, &common, &batch, submission).await,
        None => store_jobs(link, &common, submission).await.map(Ok),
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
        && let Some(NewJob { id, key, thread, input }) = jobs.next().transpose()?
    {
        bytes += input.len();
        threads.extend(thread.clone());
        let (key, digest) = key.map(|keyed| (keyed.key, keyed.digest)).unzip();
        rows.push(json!({"id": id, "key": key, "digest": digest, "thread": thread, "input": input}));
    }
    Ok((!rows.is_empty()).then(|| rienda_actors::json::encode(&rows)))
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
    common: &str,
    batch: &NewBatch,
    submission: Submission,
) -> Result<Result<Accepted, Clash>, QueryError> {
    let Submission { task, definition, at, jobs, max_cost, .. } = submission;
    let max_cost = max_cost.map(Money::ticks);
    // Apart from the batch, or every other submission of the task would wait for it.
    let define = "INSERT INTO definitions VALUES ($1, $2) ON CONFLICT DO NOTHING";
    link.rows(define, &[&definition.hash, &definition.body]).await?;

    let mut connection = link.connect().await?;
    let transaction = connection.client()?.transaction().await?;
    let mut accepted = Accepted { batch: Some(batch.name.clone()), jobs: Vec::new(), created: 0 };
    if let Some(earlier) = earlier_batch(&transaction, batch).await? {
        if let (Ok(name), Some(_)) = (&earlier, max_cost) {
            transaction.execute("UPDATE batches SET max_cost = $1 WHERE name = $2", &[&max_cost, name]).await?;
            transaction.commit().await?;
        }
        return Ok(earlier.map(|name| Accepted { batch: Some(name), ..accepted }));
    }
    // Two files with the same keys in another order would each wait for a key that the other has.
    let mut jobs = jobs.peekable();
    if matches!(jobs.peek(), Some(Ok(NewJob { key: Some(_), .. }))) {
        let lock = "SELECT pg_advisory_xact_lock(hashtext('job_keys'::regclass::oid::text), hashtext($1))";
        transaction.execute(lock, &[&task]).await?;
    }
    let begin = "INSERT INTO batches (name, digest, created_at, max_cost) VALUES ($1, $2, $3, $4) RETURNING n";
    let n: i64 = transaction
        .query_one(begin, &[&batch.name, &batch.digest, &at.as_microsecond(), &max_cost])
        .await?
        .try_get(0)?;

    let add = "SELECT cardinality(ids), created FROM add_jobs($1::text::jsonb, $2::text::jsonb, $3, $4, false)";
    let (add, mut threads, mut rows) = (transaction.prepare(add).await?, BTreeSet::new(), 0i64);
    let has_room = |rows, bytes| rows < PORTION_ROWS && bytes < PORTION_BYTES;
    while let Some(portion) = portion(&mut jobs, has_room, &mut threads)? {
        let added = transaction.query_one(&add, &[&common, &portion, &n, &rows]).await?;
        rows += i64::from(added.try_get::<_, i32>(0)?);
        accepted.created += added.try_get::<_, i64>(1)?.unsigned_abs();
    }
    transaction.execute("SELECT release_threads($1)", &[&Vec::from_iter(threads)]).await?;
    transaction.commit().await.map_err(|error| {
        let cause = super::link::explain(error);
        StoreError(format!("{cause}. The batch may have been stored: send the same rows again, and they attach to it"))
    })?;
    connection.give_back();
    Ok(Ok(accepted))
}

/// It first waits for any host that is storing the same batch.
async fn earlier_batch(db: &Transaction<'_>, batch: &NewBatch) -> Result<Option<Result<String, Clash>>, QueryError> {
    let is_named = batch.attach == Attach::ByName;
    let lock = "SELECT pg_advisory_xact_lock(hashtext('batches'::regclass::oid::text), hashtext($1))";
    db.execute(lock, &[if is_named { &batch.name } else { &batch.digest }]).await?;
    let digests = Vec::from_iter(batch.digests());
    if is_named {
        let found =
            db.query_opt("SELECT digest = ANY ($2) FROM batches WHERE name = $1", &[&batch.name, &digests]).await?;
        let (name, is_same) = (batch.name.clone(), found.map(|row| row.try_get(0)).transpose()?);
        return Ok(is_same.map(|is_same| if is_same { Ok(name) } else { Err(Clash::Batch(name)) }));
    }
    let open = "SELECT name FROM (SELECT * FROM batches WHERE digest = ANY ($1) ORDER BY n DESC LIMIT 1) b
                WHERE EXISTS (SELECT FROM batch_rows r JOIN jobs j ON j.n = r.job
                              WHERE r.batch = b.n AND (j.finished_at IS NULL OR ($2 AND NOT b.closed)))";
    let open = db.query_opt(open, &[&digests, &(batch.attach == Attach::UntilClosed)]).await?;
    Ok(open.map(|row| row.try_get(0)).transpose()?.map(Ok))
}
