//! The desk's operations that only read.

use std::time::Duration;

use rienda_actors::definition::{Definition, Task};
use rienda_actors::fault::Reason;
use rienda_actors::job::{self, JobId, Record};
use rienda_actors::store::{Counts, Filter, Listed, Stored};
use rienda_actors::world::JobFacts;
use rienda_actors::{CommandError, frozen, json};

use super::view::{Job, Page, Viewer};
use super::{Desk, Result, stored};
use crate::observe::costs::{By, Costs};
use crate::observe::report::TrafficReport;

pub const LARGEST_PAGE: u32 = 1000;
/// In characters. The rest is in the input.
const LONGEST_PROMPT: usize = 20_000;

impl Desk {
    pub async fn viewer(&self) -> Viewer {
        Viewer { gates: self.keeper.gates().await, settings: self.keeper.settings() }
    }

    pub async fn job(&self, id: &JobId) -> Result<Job> {
        let found = self.find(id).await?.ok_or_else(|| CommandError::NoSuchJob(id.clone()))?;
        Ok(self.viewer().await.job(found.row, &found.input))
    }

    pub(super) async fn find(&self, id: &JobId) -> Result<Option<Listed>> {
        Ok(self.keeper.store().list(&Filter { id: Some(id.clone()), ..Filter::default() }, 0, 1).await?.pop())
    }

    /// To a client, another's job does not exist.
    pub async fn check_owner(&self, id: &JobId, client: &str) -> Result<()> {
        let filter = Filter { id: Some(id.clone()), client: Some(client.to_owned()), ..Filter::default() };
        let found = self.keeper.store().list(&filter, 0, 1).await?.pop();
        Ok(found.map(drop).ok_or_else(|| CommandError::NoSuchJob(id.clone()))?)
    }

    pub async fn job_with_journal(&self, id: &JobId) -> Result<Job> {
        Ok(self.viewer().await.job_with_journal(self.load(id).await?))
    }

    /// The same, with what only its definition can tell: its `questions` and its `prompt`.
    pub async fn job_explained(&self, id: &JobId) -> Result<Job> {
        let stored = self.load(id).await?;
        let definition = self.keeper.store().definition(&stored.row.definition).await?;
        let definition = definition.and_then(|body| frozen::thaw(&body).ok());
        let job = self.viewer().await.job_with_journal(stored);
        // For a job that is set aside as unreadable, an older hold would offer the wrong answers.
        let journal = job.journal.as_deref().filter(|_| job.reason != Some(Reason::Unreadable));
        Ok(Job {
            questions: job::questions(journal.unwrap_or_default(), definition.as_ref()),
            prompt: definition.and_then(|definition| prompt(&job, &definition)),
            ..job
        })
    }

    async fn load(&self, id: &JobId) -> Result<Stored> {
        Ok(self.keeper.store().load(id).await?.ok_or_else(|| CommandError::NoSuchJob(id.clone()))?)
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

/// The agent's first message, which the journal holds only for a job in a thread.
fn prompt(job: &Job, definition: &Definition) -> Option<String> {
    let Task::Agent(agent) = &definition.task else { return None };
    let recalled = job.journal.iter().flatten().find_map(|entry| match &entry.record {
        Record::Recalled { prompt, .. } => Some(prompt.clone()),
        _ => None,
    });
    let rendered = || {
        let Some(template) = &agent.prompt else { return Some(job.input.text().into_owned()) };
        let facts = JobFacts {
            id: job.id.clone(),
            task: job.task.clone(),
            key: job.key.clone(),
            thread: job.thread.clone(),
            input: job.input.clone(),
            earlier_inputs: Vec::new(),
            client: None,
            format: Default::default(),
        };
        template.text(&facts.scope().with("input", &job.input)).ok()
    };
    recalled.or_else(rendered).map(|prompt| json::clip(&prompt, LONGEST_PROMPT))
}
