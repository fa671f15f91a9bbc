//! What only looks.

use std::time::Duration;

use rienda_actors::CommandError;
use rienda_actors::job::JobId;
use rienda_actors::store::{Counts, Filter};

use super::view::{Job, Page, Viewer};
use super::{Desk, Result, stored};
use crate::observe::costs::{By, Costs};
use crate::observe::report::TrafficReport;

pub const LARGEST_PAGE: u32 = 1000;

impl Desk {
    pub async fn viewer(&self) -> Viewer {
        Viewer { gates: self.keeper.gates().await, settings: self.keeper.settings() }
    }

    pub async fn job(&self, id: &JobId) -> Result<Job> {
        let found = self.keeper.store().list(&Filter { id: Some(id.clone()), ..Filter::default() }, 0, 1).await?.pop();
        let found = found.ok_or_else(|| CommandError::NoSuchJob(id.clone()))?;
        Ok(self.viewer().await.job(found.row, &found.input))
    }

    /// To a client, another's job does not exist.
    pub async fn check_owner(&self, id: &JobId, client: &str) -> Result<()> {
        let filter = Filter { id: Some(id.clone()), client: Some(client.to_owned()), ..Filter::default() };
        let found = self.keeper.store().list(&filter, 0, 1).await?.pop();
        Ok(found.map(drop).ok_or_else(|| CommandError::NoSuchJob(id.clone()))?)
    }

    pub async fn job_with_journal(&self, id: &JobId) -> Result<Job> {
        let stored = self.keeper.store().load(id).await?.ok_or_else(|| CommandError::NoSuchJob(id.clone()))?;
        // A damaged journal is when a person most needs to see the rest.
        let entries = stored.journal.iter().map(|entry| serde_json::from_str(entry));
        let readable = entries.filter_map(|entry| {
            entry.inspect_err(|error| tracing::error!(job = %id, %error, "a record cannot be read")).ok()
        });
        Ok(Job { journal: Some(readable.collect()), ..self.viewer().await.job(stored.row, &stored.input) })
    }

    /// The filter's `reason` also finds jobs by the stall of the lane that they wait for.
    pub async fn page(&self, filter: &Filter, mut after: i64, limit: u32) -> Result<Page> {
        let (viewer, reason) = (self.viewer().await, filter.reason);
        let filter = Filter { any_queued: reason.is_some_and(|it| viewer.gates.may_stall(it)), ..stored(filter) };
        let rows = if filter.any_queued { LARGEST_PAGE } else { limit };
        loop {
            let found = self.keeper.store().list(&filter, after, rows as usize).await?;
            let Some(last) = found.last() else { return Ok(Page { jobs: Vec::new(), next: None }) };
            after = last.cursor;
            let fitting = found.into_iter().filter(|job| reason.is_none() || viewer.why(&job.row).0 == reason);
            let (cursors, jobs): (Vec<_>, Vec<_>) =
                fitting.take(limit as usize).map(|job| (job.cursor, viewer.job(job.row, &job.input))).collect();
            if !jobs.is_empty() {
                return Ok(Page { jobs, next: cursors.last().copied() });
            }
        }
    }

    pub async fn counts(&self) -> Result<Counts> {
        Ok(self.keeper.store().counts(None).await?)
    }

    pub async fn costs(&self, last: Duration, by: By) -> Result<Costs> {
        let keeper = &self.keeper;
        Ok(Costs::read(keeper.store(), keeper.settings().zone.to_datetime(keeper.now() - last).date(), by).await?)
    }

    pub async fn report(&self, last: Duration) -> Result<TrafficReport> {
        Ok(self.observatory.report(last, self.keeper.now()).await?)
    }
}
