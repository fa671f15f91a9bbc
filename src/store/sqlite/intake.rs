//! Takes in a large batch a portion at a time, with other writes in between, and still whole or not at all.
//!
//! Its rows are first staged, where nothing sees them. One small write then accepts the batch. From there on they
//! become jobs whatever happens: after a crash, before the database is next used.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use rienda_actors::json::encode;
use rienda_actors::store::{self, Accepted, Clash, Ended, NewBatch, NewJob, Submission};
use rienda_actors::time::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Connection, Result, params};
use serde::de::DeserializeOwned;

use super::Sqlite;
use super::rows::Cached;
use super::submit::{self, Head, Opened, Outcome, Target};

/// A portion takes the writer a few milliseconds.
const PORTION_ROWS: usize = 400;
const PORTION_BYTES: usize = 512 << 10;
const PAUSE: Duration = Duration::from_millis(100);

struct Portions {
    jobs: std::iter::Peekable<Box<dyn Iterator<Item = store::Result<NewJob>> + Send>>,
    read: i64,
}

impl Portions {
    fn next(&mut self) -> store::Result<Vec<NewJob>> {
        let (mut portion, mut bytes) = (Vec::new(), 0);
        while portion.len() < PORTION_ROWS
            && bytes < PORTION_BYTES
            && let Some(job) = self.jobs.next().transpose()?
        {
            self.read += 1;
            bytes += job.input.len() + job.ended.as_ref().map_or(0, |ended| ended.detail.len());
            portion.push(NewJob { position: job.position.or(Some(self.read)), ..job });
        }
        Ok(portion)
    }
}

/// The digest that each key has come with, both as short hashes. A clash that these miss is caught as the job is made.
#[derive(Default)]
struct Keys(HashMap<u64, u64>, RandomState);

impl Keys {
    fn note(&mut self, job: &NewJob) -> Result<(), Clash> {
        let Some(keyed) = job.key.as_ref().filter(|keyed| !keyed.digest.is_empty()) else { return Ok(()) };
        let [key, digest] = [&keyed.key, &keyed.digest].map(|text| self.1.hash_one(text));
        if *self.0.entry(key).or_insert(digest) == digest { Ok(()) } else { Err(Clash::Key(keyed.key.clone())) }
    }
}

impl Sqlite {
    pub(super) async fn take_in(&self, submission: Submission) -> Outcome {
        let mut head = Head::of(&submission);
        let Some(batch) = head.batch.clone() else {
            let jobs = submission.jobs.collect::<Result<_, _>>()?;
            return self.commit(move |db| submit::submit(db, &head, jobs)).await?;
        };
        let mut portions = Portions { jobs: submission.jobs.peekable(), read: 0 };
        let first = portions.next()?;
        if portions.jobs.peek().is_none() {
            return self.commit(move |db| submit::submit(db, &head, first)).await?;
        }
        let outcome = match self.attach_early(&mut head, batch).await? {
            Some(outcome) => outcome,
            None => self.stage_and_store(head, first, portions).await?,
        };
        // Another submission may still be making the jobs of the batch that this one has attached to.
        while let Ok(Accepted { batch: Some(name), .. }) = outcome.clone()
            && self.read(move |db| is_coming_in(db, &name)).await?
        {
            tokio::time::sleep(PAUSE).await;
        }
        Ok(outcome)
    }

    /// Looks for an earlier batch on a reader, which spares staging rows that are stored already, and the writer that
    /// search.
    async fn attach_early(&self, head: &mut Head, batch: NewBatch) -> store::Result<Option<Result<Accepted, Clash>>> {
        let new = batch.clone();
        let look = move |db: &Connection| {
            let last = db.one("SELECT coalesce(max(n), 0) FROM batches", [], |row| row.get(0))?;
            Ok((submit::earlier_batch(db, &new, 0)?, last.unwrap_or(0)))
        };
        match self.read(look).await? {
            (Some(earlier), _) if !earlier.takes_rows(&head.common) => {
                let head = head.clone();
                return self.commit(move |db| submit::attach(db, &head, &batch, &earlier)).await;
            }
            (Some(_), _) => {}
            (None, last) => head.passes_through = last,
        }
        Ok(None)
    }

    async fn stage_and_store(&self, head: Head, first: Vec<NewJob>, portions: Portions) -> Outcome {
        let begin = |db: &Connection| db.run("INSERT INTO intakes DEFAULT VALUES", []).map(|_| db.last_insert_rowid());
        let intake = self.commit(begin).await?;
        let opened = match self.stage(intake, &head.common.task, first, portions).await {
            Ok(Ok(())) => self.commit(move |db| accept(db, intake, &head)).await,
            refused => refused.map(|staged| Opened::Settled(staged.map(|()| Accepted::default()))),
        };
        let (batch, mut created) = (opened.as_ref().ok().and_then(Opened::batch), 0);
        loop {
            match self.commit(move |db| advance(db, intake)).await {
                Ok(Some(more)) => created += more,
                Ok(None) => break,
                // The writer logs the error. Accepted rows must become jobs now, and others can wait for the next
                // start.
                Err(_) if batch.is_some() => tokio::time::sleep(PAUSE).await,
                Err(_) => break,
            }
        }
        Ok(match opened? {
            Opened::Target(_) => Ok(Accepted { batch, jobs: Vec::new(), created }),
            Opened::Settled(outcome) => outcome,
        })
    }

    async fn stage(
        &self,
        intake: i64,
        task: &str,
        first: Vec<NewJob>,
        mut rest: Portions,
    ) -> store::Result<Result<(), Clash>> {
        let (mut portion, mut keys) = (first, Keys::default());
        while !portion.is_empty() {
            if let Err(clash) = portion.iter().try_for_each(|job| keys.note(job)) {
                return Ok(Err(clash));
            }
            let (text, task) = (encode(&portion), task.to_owned());
            let stage = move |db: &Connection| {
                for job in &portion {
                    if let Err(clash) = submit::check_key(db, &task, job)? {
                        return Ok(Err(clash));
                    }
                }
                db.run("INSERT INTO staged_rows (intake, jobs) VALUES (?, ?)", params![intake, text]).map(|_| Ok(()))
            };
            if let Err(clash) = self.commit(stage).await? {
                return Ok(Err(clash));
            }
            portion = rest.next()?;
        }
        Ok(Ok(()))
    }
}

impl Opened {
    fn batch(&self) -> Option<String> {
        if let Self::Target(target) = self { target.common.batch.clone() } else { None }
    }
}

fn is_coming_in(db: &Connection, batch: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM batches b CROSS JOIN intakes i WHERE b.name = ? AND i.batch = b.n";
    Ok(db.one(sql, [batch], |_| Ok(()))?.is_some())
}

fn accept(db: &Connection, intake: i64, head: &Head) -> Result<Opened> {
    let opened = submit::open(db, head)?;
    if let Opened::Target(Target { common, batch }) = &opened {
        db.run("UPDATE intakes SET batch = ?, common = ? WHERE n = ?", params![batch, encode(common), intake])?;
    }
    Ok(opened)
}

/// Takes away one portion, whose rows become jobs if they were accepted. Returns how many, or `None` at the end.
fn advance(db: &Connection, intake: i64) -> Result<Option<u64>> {
    let sql = "DELETE FROM staged_rows WHERE n = (SELECT min(n) FROM staged_rows WHERE intake = ?) RETURNING jobs";
    let Some(jobs) = db.one(sql, [intake], |row| parsed(row, 0))? else {
        return db.run("DELETE FROM intakes WHERE n = ?", [intake]).map(|_| None);
    };
    let sql = "SELECT common, batch FROM intakes WHERE n = ? AND common IS NOT NULL";
    let Some(target) = db.one(sql, [intake], |row| Ok(Target { common: parsed(row, 0)?, batch: row.get(1)? }))? else {
        return Ok(Some(0));
    };
    // It is too late to refuse the batch for a key that another submission has taken meanwhile.
    let stillborn = |job, clash: Clash| {
        let ended = Ended::invalid(clash.in_plain_words().to_string(), Timestamp::now());
        Ok(NewJob { key: None, thread: None, ended: Some(ended.into()), ..job })
    };
    Ok(Some(target.add(db, jobs, stillborn)?.map_or(0, |accepted| accepted.created)))
}

fn parsed<T: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> Result<T> {
    serde_json::from_slice(row.get_ref(column)?.as_bytes()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}

/// Finishes or drops what a crash has left.
pub fn resume(db: &mut Connection) -> Result<()> {
    for intake in db.all("SELECT n FROM intakes", [], |row| row.get(0))? {
        tracing::warn!("a batch was being stored when the daemon stopped; that is now completed or undone");
        let mut is_done = false;
        while !is_done {
            let transaction = db.transaction()?;
            is_done = advance(&transaction, intake)?.is_none();
            transaction.commit()?;
        }
    }
    Ok(())
}
