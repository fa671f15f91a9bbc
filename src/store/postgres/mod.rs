//! The store on PostgreSQL, which several hosts share. What each change does is in its SQL files.

mod accounts;
mod address;
mod erase;
mod files;
mod fleet;
mod health;
mod link;
mod links;
mod pooler;
mod read;
mod schema;
mod select;
mod submit;
#[cfg(test)]
pub mod tests;
mod tls;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use rienda_actors::alert::Alert;
use rienda_actors::job::{JobId, Queue};
use rienda_actors::store::{
    Accepted, AccountKey, Audience, Balance, Batches, Bookings, Claim, Claimed, Clash, Counts, Filter, Group, Keyed,
    Letter, Listed, Note, Past, Post, Posted, Result, Statement, Store, StoreError, Stored, StoredBatch, Submission,
    Sweep, Tally, Topic, Unsent, Wait, Waiter, Write, Written,
};
use rienda_actors::time::Timestamp;
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc, watch};
use tokio_postgres::types::FromSqlOwned;

use self::address::Address;
use self::health::Health;
pub use self::link::Connection;
use self::link::{Connections, Params, QueryError};
use self::writer::Writer;
use super::query;

/// The pool for everything but job writes, heartbeats and listening, which have a connection each.
const CONNECTIONS: usize = 7;
const UNOPENED: &str = "cannot open the database that `database` names";

pub struct Postgres {
    address: Address,
    health: Arc<Health>,
    link: Connections,
    writer: Writer,
    /// A beat never waits for a connection, or a busy host would lose its lease.
    heartbeat: Connections,
    /// The columns to select for a job, in this database's version of the schema.
    columns: String,
    heard: Mutex<Option<mpsc::Receiver<Option<String>>>>,
}

impl Postgres {
    pub async fn open(url: &str) -> anyhow::Result<Self> {
        Self::visit(url).await?.0.migrate().await
    }

    /// Creates and migrates nothing, so it is fit only for reading jobs, notes and tallies. Also says whether
    /// the database has those tables yet.
    pub async fn visit(url: &str) -> anyhow::Result<(Self, bool)> {
        let (address, health) = (Address::parse(url)?, Arc::new(Health::new()));
        let link = |connections| Connections::new(&address, connections, health.clone());
        let (link, writer, heartbeat) = (link(CONNECTIONS)?, Writer::start(link(1)?), link(1)?);
        let opening = async {
            pooler::check(&link).await?;
            let mut connection = link.connect().await?;
            let version = schema::version(connection.client()?).await?;
            connection.give_back();
            anyhow::Ok(version)
        };
        let version = opening.await.context(UNOPENED)?;
        let columns = schema::columns(version);
        Ok((Self { address, health, link, writer, heartbeat, columns, heard: Mutex::default() }, version > 0))
    }

    pub async fn migrate(self) -> anyhow::Result<Self> {
        let migrating = async {
            let mut connection = self.link.connect().await?;
            schema::migrate(connection.client()?).await?;
            connection.give_back();
            anyhow::Ok(())
        };
        migrating.await.context(UNOPENED)?;
        Ok(Self { columns: query::COLUMNS.to_owned(), ..self })
    }

    /// Changes with each statement that fails for want of the server.
    pub fn failures(&self) -> watch::Receiver<Option<StoreError>> {
        self.health.failures.subscribe()
    }

    pub async fn connect(&self) -> Result<Connection> {
        self.link.connect().await
    }

    /// False for an older schema, which a command with no daemon reads without migrating it.
    fn is_current(&self) -> bool {
        self.columns == query::COLUMNS
    }

    async fn run(&self, sql: &str, params: Params<'_>) -> Result<()> {
        Ok(self.link.rows(sql, params).await.map(drop)?)
    }

    /// The first column of the first row, if there is one.
    async fn value<T: FromSqlOwned>(&self, sql: &str, params: Params<'_>) -> Result<Option<T>> {
        let rows = self.link.rows(sql, params).await?;
        rows.first().map(|row| row.try_get(0)).transpose().map_err(link::explain)
    }

    async fn claim_jobs(&self, claim: Claim) -> Result<Claimed, QueryError> {
        let Claim { host, only, guest, format, now, wants, limit } = claim;
        let wants = wants.iter().map(|it| {
            json!({
                "queue": it.queue.0, "jobs": it.jobs, "bytes": it.bytes,
                "untried_first": it.untried_first, "least_priority": it.least_priority,
            })
        });
        let (now, wants, limit) = (now.as_microsecond(), wants.collect::<Value>().to_string(), limit as i64);
        let sql = "SELECT * FROM take_jobs($1, $2, $3, $4::text::jsonb, $5, $6, $7)";
        let claimed = self.link.row(sql, &[&host, &only, &now, &wants, &limit, &guest, &format.0]).await?;

        let (taken, taken_from): (Vec<i64>, Vec<String>) = (claimed.try_get(0)?, claimed.try_get(1)?);
        let mut stored = BTreeMap::new();
        if !taken.is_empty() {
            // If this host froze since the claim, some of the jobs may be another host's by now.
            let still_mine = "j.n = ANY ($1) AND j.host = $2 AND j.state = 'running'";
            stored.extend(read::stored(&self.link, &self.columns, still_mine, &[&taken, &host]).await?);
        }
        let backlog: Vec<String> = claimed.try_get(2)?;
        Ok(Claimed {
            jobs: taken
                .iter()
                .zip(taken_from)
                .filter_map(|(n, queue)| Some((Queue(queue), stored.remove(n)?)))
                .collect(),
            backlog: backlog.into_iter().map(Queue).zip(claimed.try_get::<_, Vec<i32>>("priorities")?).collect(),
            passed_over: claimed.try_get(3)?,
            next_wake: super::decode::time(claimed.try_get(4)?),
        })
    }
}

#[async_trait]
impl Store for Postgres {
    async fn submit(&self, submission: Submission) -> Result<Result<Accepted, Clash>> {
        submit::submit(&self.link, submission).await
    }

    async fn write(&self, write: Write) -> Result<Written> {
        self.writer.write(write).await
    }

    async fn post(&self, post: Post) -> Result<Posted> {
        Ok(links::post(&self.link, &post).await?)
    }

    async fn mail(&self, job: &JobId) -> Result<Vec<Letter>> {
        Ok(links::mail(&self.link, job).await?)
    }

    async fn audiences(&self, prefix: &str) -> Result<Vec<Audience>> {
        Ok(links::audiences(&self.link, prefix).await?)
    }

    async fn waiters(&self, topic: &Topic, guest: Option<&str>, after: i64, limit: usize) -> Result<Vec<Waiter>> {
        Ok(links::waiters(&self.link, topic, guest.unwrap_or_default(), after, limit).await?)
    }

    async fn claim(&self, claim: Claim) -> Result<Claimed> {
        Ok(self.claim_jobs(claim).await?)
    }

    /// A job that is being written is skipped, so that this cannot deadlock with the write. Whoever waits for the job
    /// invites it again.
    async fn invite(&self, guest: &str, group: &Group) -> Result<u64> {
        let (sql, name) = query::invite(group, read::BATCH_JOBS, "FOR UPDATE OF j SKIP LOCKED");
        let sql = format!("WITH invited AS ({sql} RETURNING 1) SELECT count(*) FROM invited");
        Ok(self.value(&sql, &[&name, &guest]).await?.map_or(0, i64::unsigned_abs))
    }

    async fn uninvited(&self, guest: &str, limit: usize) -> Result<Vec<(Group, u64)>> {
        Ok(read::uninvited(&self.link, guest, limit).await?)
    }

    async fn definitions(&self) -> Result<Vec<String>> {
        Ok(self.value("SELECT ARRAY(SELECT hash FROM definitions)", &[]).await?.unwrap_or_default())
    }

    async fn known_keys(&self, task: &str, keys: Vec<String>) -> Result<Vec<(Keyed, JobId)>> {
        Ok(read::known_keys(&self.link, task, &keys).await?)
    }

    async fn load(&self, id: &JobId) -> Result<Option<Stored>> {
        Ok(read::stored(&self.link, &self.columns, "j.id = $1", &[&id.as_str()]).await?.pop().map(|(_, job)| job))
    }

    async fn definition(&self, hash: &str) -> Result<Option<String>> {
        self.value("SELECT body FROM definitions WHERE hash = $1", &[&hash]).await
    }

    async fn list(&self, filter: &Filter, after: i64, limit: usize) -> Result<Vec<Listed>> {
        Ok(read::list(&self.link, &self.columns, filter, after, limit).await?)
    }

    async fn recall(&self, past: &Past) -> Result<Vec<Vec<String>>> {
        Ok(read::recall(&self.link, past).await?)
    }

    async fn counts(&self, batch: Option<&str>) -> Result<Counts> {
        Ok(read::counts(&self.link, batch).await?)
    }

    async fn waits(&self, group: &Group) -> Result<Vec<Wait>> {
        Ok(read::waits(&self.link, group).await?)
    }

    async fn batches(&self, which: Batches) -> Result<Vec<StoredBatch>> {
        Ok(read::batches(&self.link, &which, if self.is_current() { "batches" } else { query::FIRST_BATCHES }).await?)
    }

    async fn close_batch(&self, batch: &str) -> Result<()> {
        Ok(self.link.search("UPDATE batches SET closed = true WHERE name = $1", &[&batch]).await.map(drop)?)
    }

    async fn note(&self, name: &str) -> Result<Option<String>> {
        self.value("SELECT value FROM notes WHERE name = $1", &[&name]).await
    }

    async fn swap_note(&self, Note { name, was, value, alerts }: Note) -> Result<bool> {
        let alerts = writer::alerts_as_json(&alerts).to_string();
        let swapped =
            self.value("SELECT swap_note($1, $2, $3, $4::text::jsonb)", &[&name, &was, &value, &alerts]).await?;
        Ok(swapped == Some(true))
    }

    async fn unsent_alerts(&self) -> Result<Vec<Unsent>> {
        Ok(read::unsent_alerts(&self.link).await?)
    }

    async fn alerts_sent(&self, topic: &str, count: u64, at: Timestamp) -> Result<()> {
        let sql = "UPDATE alerts SET unsent = greatest(unsent - $1, 0), last_sent = $2 WHERE topic = $3";
        self.run(sql, &[&(count as i64), &at.as_microsecond(), &topic]).await
    }

    async fn book(&self, bookings: Bookings, alerts: Vec<Alert>) -> Result<bool> {
        Ok(accounts::book(&self.link, &bookings, &alerts).await?)
    }

    async fn balances(&self, keys: Vec<AccountKey>, now: Timestamp) -> Result<Vec<Balance>> {
        Ok(accounts::balances(&self.link, &keys, now).await?)
    }

    async fn statements(&self, prefix: &str, since: Timestamp) -> Result<Vec<Statement>> {
        Ok(if self.is_current() { accounts::statements(&self.link, prefix, since).await? } else { Vec::new() })
    }

    async fn add_tallies(&self, tallies: Vec<Tally>) -> Result<()> {
        let (periods, series, amounts): (Vec<_>, Vec<_>, Vec<_>) =
            tallies.into_iter().map(|it| (it.period.as_microsecond(), it.series, it.amount)).collect();
        // In order, so that two hosts never wait for each other's rows.
        let sql = "INSERT INTO tallies SELECT period, series, sum(amount)
                   FROM unnest($1::bigint[], $2::text[], $3::bigint[]) AS new (period, series, amount)
                   GROUP BY 1, 2 ORDER BY 1, 2
                   ON CONFLICT (period, series) DO UPDATE SET amount = tallies.amount + excluded.amount";
        self.run(sql, &[&periods, &series, &amounts]).await
    }

    async fn tallies(&self, since: Timestamp) -> Result<Vec<Tally>> {
        Ok(read::tallies(&self.link, since).await?)
    }

    async fn sweep(&self, sweep: Sweep) -> Result<bool> {
        let [jobs, keys, tallies] =
            [sweep.jobs_before, sweep.keys_before, sweep.tallies_before].map(Timestamp::as_microsecond);
        Ok(self.value("SELECT sweep($1, $2, $3)", &[&jobs, &keys, &tallies]).await? == Some(true)
            || self.value("SELECT sweep_links($1)", &[&jobs]).await? == Some(true)
            || self.value("SELECT sweep_accounts($1)", &[&keys]).await? == Some(true))
    }
}
