//! Batches as people and programs see them. Fields may be added, and none changed.

use rienda_actors::budget::Account;
use rienda_actors::money::Money;
use rienda_actors::store::{Batches, Counts, Group, StoredBatch};
use rienda_actors::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::forecast::Forecast;
use super::{Desk, DeskError, Result};
use crate::intake::batch::{About, Table};

#[derive(Debug, Serialize, Deserialize)]
pub struct BatchStatus {
    pub name: String,
    /// Lists leave out its `table` and `outputs`.
    #[serde(flatten, serialize_with = "Shown::serialize")]
    pub about: About,
    pub created_at: Timestamp,
    pub is_sample: bool,
    pub jobs: Counts,
    /// Includes children, and rows that were since redone. It is null until something with a price has run.
    pub cost: Option<Money>,
    pub max_cost: Option<Money>,
    pub max_dead: Option<u32>,
    /// For a sample that has run. Lists leave it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
}

/// Unlike the stored form, it leaves out the columns where there are none.
#[derive(Serialize)]
#[serde(remote = "About")]
struct Shown {
    task: Option<String>,
    file_name: Option<String>,
    rows: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    table: Option<Table>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    outputs: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BatchPage {
    /// Newest first.
    pub batches: Vec<BatchStatus>,
    /// Pass it as `before` for the next page. It is null on the last.
    pub next: Option<i64>,
}

impl Desk {
    pub async fn batch(&self, name: &str) -> Result<BatchStatus> {
        self.describe(self.stored_batch(name).await?).await
    }

    pub async fn batches(&self, before: Option<i64>, limit: u32) -> Result<BatchPage> {
        let found = self.keeper.store().batches(Batches::Before { cursor: before.unwrap_or(i64::MAX), limit }).await?;
        let (next, mut batches) =
            (found.last().filter(|_| found.len() == limit as usize).map(|it| it.cursor), Vec::new());
        for batch in found {
            let mut status = self.describe(batch).await?;
            (status.about.table, status.about.outputs) = (None, Vec::new());
            batches.push(status);
        }
        Ok(BatchPage { batches, next })
    }

    pub async fn spent_on(&self, name: &str) -> Result<Option<Money>> {
        self.spent(&self.stored_batch(name).await?).await
    }

    async fn stored_batch(&self, name: &str) -> Result<StoredBatch> {
        let found = self.keeper.store().batches(Batches::Named(name.to_owned())).await?.pop();
        found.ok_or_else(|| DeskError::NoSuchBatch(name.to_owned()))
    }

    async fn spent(&self, batch: &StoredBatch) -> Result<Option<Money>> {
        // The first release kept no accounts, and a command with no daemon reads its store as it is.
        if batch.about.is_none() {
            return Ok(None);
        }
        let (account, now) = (Account::Batch { name: batch.name.clone(), since: batch.created_at }, self.keeper.now());
        let balance =
            self.keeper.store().balances(vec![account.key(&self.keeper.settings().zone, now)], now).await?.pop();
        Ok(balance.map(|balance| balance.spent()).filter(|spent| *spent > Money::ZERO))
    }

    async fn describe(&self, batch: StoredBatch) -> Result<BatchStatus> {
        let (store, mut about) = (self.keeper.store(), About::of(&batch));
        if about.task.is_none() {
            about.task =
                store.list(&Group::Batch(batch.name.clone()).filter(), 0, 1).await?.pop().map(|job| job.row.task);
        }
        let (jobs, cost) = (store.counts(Some(&batch.name)).await?, self.spent(&batch).await?);
        let StoredBatch { name, created_at, is_sample, max_cost, max_dead, .. } = batch;
        Ok(BatchStatus { name, about, created_at, is_sample, jobs, cost, max_cost, max_dead, forecast: None })
    }
}
