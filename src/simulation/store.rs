//! The real store behind a connection that is slow, fails, loses its answers, and outlives crashes.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rand::RngExt;
use rienda_actors::alert::Alert;
use rienda_actors::job::{Entry, JobId, Record};
use rienda_actors::store::{
    Accepted, AccountKey, Audience, Balance, Batches, Bookings, Claim, Claimed, Clash, Counts, Filter, Group, Keyed,
    Letter, Listed, Note, Past, Post, Posted, Result, Statement, Store, StoreError, Stored, StoredBatch, Submission,
    Sweep, Tally, Topic, Unsent, Wait, Waiter, Write, Written,
};
use rienda_actors::time::Timestamp;
use rienda_actors::vendor::manifest_name;
use tokio::time::Instant;

use super::outside::{Port, Seen};
use crate::store::Sqlite;

/// One side of the commit with this number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Boundary {
    Before(usize),
    After(usize),
}

pub struct Flaky {
    pub port: Port,
    pub store: Arc<Sqlite>,
}

impl Flaky {
    pub async fn pass<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.stage().await?;
        let answer = call.await;
        self.stage().await?;
        answer
    }

    /// The way to the store, or back.
    async fn stage(&self) -> Result<()> {
        let (outside, rarely) = (&self.port.outside, 0.001 * self.port.outside.workload.chatter());
        self.port.when_awake().await;
        outside.pause_up_to(2).await;
        self.port.maybe_freeze(rarely);
        self.port.when_awake().await;
        if outside.state().happens(rarely) {
            self.port.crash();
            self.port.when_awake().await;
        }
        let mut state = outside.state();
        if state.happens(rarely) {
            state.store_down_until = Instant::now() + Duration::from_millis(state.rng.random_range(0..8000));
            state.seen.push(Seen::Upset);
        }
        if Instant::now() < state.store_down_until || state.happens(0.01) {
            Err(StoreError("planted".into()))
        } else {
            Ok(())
        }
    }

    async fn commit(&self, write: Write) -> Result<Written> {
        let commit = self.port.outside.state().commits;
        self.port.crash_if(Boundary::Before(commit)).await;
        let Some(was) = self.store.load(&write.job).await? else { return self.store.write(write).await };
        let written = self.store.write(write.clone()).await?;
        if written == Written::Committed {
            self.port.outside.state().witness(&was, &write);
        }
        self.port.crash_if(Boundary::After(commit)).await;
        Ok(written)
    }

    async fn sweep_and_remember(&self, sweep: Sweep) -> Result<bool> {
        let before = all_jobs(&self.store).await;
        let has_more = self.store.sweep(sweep).await?;
        let left = self.store.list(&Filter::default(), 0, usize::MAX).await?;
        let gone = before.into_iter().filter(|job| left.iter().all(|it| it.row.id != job.row.id));
        self.port.outside.state().swept.extend(gone);
        Ok(has_more)
    }
}

pub async fn all_jobs(store: &Sqlite) -> Vec<Stored> {
    let mut jobs = Vec::new();
    for listed in store.list(&Filter::default(), 0, usize::MAX).await.unwrap() {
        jobs.extend(store.load(&listed.row.id).await.unwrap());
    }
    jobs
}

fn intends_to_book(write: &Write) -> bool {
    let mut entries = write.entries.iter().map(|entry| serde_json::from_str::<Entry>(entry).unwrap());
    entries.any(|entry| matches!(entry.record, Record::Sent { step, .. } if &*step == "book"))
}

#[async_trait]
impl Store for Flaky {
    async fn submit(&self, submission: Submission) -> Result<Result<Accepted, Clash>> {
        self.pass(self.store.submit(submission)).await
    }

    async fn write(&self, write: Write) -> Result<Written> {
        if !self.port.outside.state().in_force[self.port.machine].has_key && intends_to_book(&write) {
            let (stored, mut state) = (self.store.load(&write.job).await?, self.port.outside.state());
            let job = stored.map(|job| state.number_of_stored(&job));
            state.seen.extend(job.map(|job| Seen::Unkeyed { job }));
        }
        self.pass(self.commit(write)).await
    }

    async fn post(&self, post: Post) -> Result<Posted> {
        self.pass(self.store.post(post)).await
    }

    async fn mail(&self, job: &JobId) -> Result<Vec<Letter>> {
        self.pass(self.store.mail(job)).await
    }

    async fn audiences(&self, prefix: &str) -> Result<Vec<Audience>> {
        self.pass(self.store.audiences(prefix)).await
    }

    async fn waiters(&self, topic: &Topic, guest: Option<&str>, after: i64, limit: usize) -> Result<Vec<Waiter>> {
        self.pass(self.store.waiters(topic, guest, after, limit)).await
    }

    async fn claim(&self, claim: Claim) -> Result<Claimed> {
        self.pass(self.store.claim(claim)).await
    }

    async fn invite(&self, guest: &str, group: &Group) -> Result<u64> {
        self.pass(self.store.invite(guest, group)).await
    }

    async fn uninvited(&self, guest: &str, limit: usize) -> Result<Vec<(Group, u64)>> {
        self.pass(self.store.uninvited(guest, limit)).await
    }

    async fn definitions(&self) -> Result<Vec<String>> {
        self.pass(self.store.definitions()).await
    }

    async fn known_keys(&self, task: &str, keys: Vec<String>) -> Result<Vec<(Keyed, JobId)>> {
        self.pass(self.store.known_keys(task, keys)).await
    }

    async fn load(&self, id: &JobId) -> Result<Option<Stored>> {
        self.pass(self.store.load(id)).await
    }

    async fn definition(&self, hash: &str) -> Result<Option<String>> {
        self.pass(self.store.definition(hash)).await
    }

    async fn list(&self, filter: &Filter, after: i64, limit: usize) -> Result<Vec<Listed>> {
        self.pass(self.store.list(filter, after, limit)).await
    }

    async fn recall(&self, past: &Past) -> Result<Vec<Vec<String>>> {
        self.pass(self.store.recall(past)).await
    }

    async fn counts(&self, batch: Option<&str>) -> Result<Counts> {
        self.pass(self.store.counts(batch)).await
    }

    async fn waits(&self, group: &Group) -> Result<Vec<Wait>> {
        self.pass(self.store.waits(group)).await
    }

    async fn batches(&self, which: Batches) -> Result<Vec<StoredBatch>> {
        self.pass(self.store.batches(which)).await
    }

    async fn close_batch(&self, batch: &str) -> Result<()> {
        self.pass(self.store.close_batch(batch)).await
    }

    /// A provider's actor reads its note first, which is how the clock learns which tasks to crash.
    async fn note(&self, name: &str) -> Result<Option<String>> {
        if name.starts_with("provider/") && self.port.is_alive() {
            self.port.outside.state().machines[self.port.machine].provider_tasks.insert(tokio::task::id().to_string());
        }
        self.pass(self.store.note(name)).await
    }

    async fn swap_note(&self, note: Note) -> Result<bool> {
        if note.name.starts_with(&manifest_name("")) {
            return self.pass(self.port.at_boundary(self.store.swap_note(note))).await;
        }
        self.pass(self.store.swap_note(note)).await
    }

    async fn unsent_alerts(&self) -> Result<Vec<Unsent>> {
        self.pass(self.store.unsent_alerts()).await
    }

    async fn alerts_sent(&self, topic: &str, count: u64, at: Timestamp) -> Result<()> {
        self.pass(self.store.alerts_sent(topic, count, at)).await
    }

    async fn book(&self, bookings: Bookings, alerts: Vec<Alert>) -> Result<bool> {
        self.pass(self.store.book(bookings, alerts)).await
    }

    async fn balances(&self, keys: Vec<AccountKey>, now: Timestamp) -> Result<Vec<Balance>> {
        self.pass(self.store.balances(keys, now)).await
    }

    async fn statements(&self, prefix: &str, since: Timestamp) -> Result<Vec<Statement>> {
        self.pass(self.store.statements(prefix, since)).await
    }

    async fn add_tallies(&self, tallies: Vec<Tally>) -> Result<()> {
        self.pass(self.store.add_tallies(tallies)).await
    }

    async fn tallies(&self, since: Timestamp) -> Result<Vec<Tally>> {
        self.pass(self.store.tallies(since)).await
    }

    async fn sweep(&self, sweep: Sweep) -> Result<bool> {
        self.pass(self.sweep_and_remember(sweep)).await
    }
}
