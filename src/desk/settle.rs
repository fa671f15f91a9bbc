//! An operator's commands, for one job or for many.

use futures_util::future::join_all;
use rienda_actors::CommandError;
use rienda_actors::clock::is_ahead;
use rienda_actors::job::{Command, JobId, Sender, State};
use rienda_actors::store::Filter;

use super::view::{Changed, ForMany, Job};
use super::{Desk, DeskError, Result, stored};
use crate::intake::check_provider;

/// How many jobs' commands share a commit.
const PAGE: usize = 256;

impl Desk {
    pub async fn command(&self, id: &JobId, command: &Command, by: &Sender) -> Result<Job> {
        self.check(command)?;
        self.keeper.command(id, command, by).await?;
        self.job(id).await
    }

    pub async fn command_many(&self, ForMany { filter, command }: &ForMany, by: &Sender) -> Result<Changed> {
        self.check(command)?;
        let keeper = &self.keeper;
        if let Some(batch) = &filter.batch
            && keeper.store().counts(Some(batch)).await?.values().all(|jobs| *jobs == 0)
        {
            return Err(DeskError::NoSuchBatch(batch.clone()));
        }
        let state = if matches!(command, Command::Release { .. }) { State::Held } else { State::Dead };
        let filter = Filter { state: Some(state), ..stored(filter) };
        let (mut jobs, mut after, began) = (Vec::new(), 0, keeper.now());
        loop {
            let page = keeper.store().list(&filter, after, PAGE).await?;
            let Some(last) = page.last() else { return Ok(Changed { jobs }) };
            after = last.cursor;
            // Skips jobs that died after this command began, or one that several rows share could be retried twice.
            let meanwhile = |at| at > began && !is_ahead(at, keeper.now());
            let earlier = page.into_iter().filter(|job| !job.row.summary.finished_at.is_some_and(meanwhile));
            let ids: Vec<_> = earlier.map(|job| job.row.id).collect();
            let outcomes = join_all(ids.iter().map(|id| keeper.command(id, command, by))).await;
            for (outcome, id) in outcomes.into_iter().zip(ids) {
                match outcome {
                    Ok(()) => jobs.push(id),
                    Err(CommandError::Store(error)) => return Err(error.into()),
                    Err(error) => tracing::info!(job = %id, %error, "a job was passed over"),
                }
            }
        }
    }

    fn check(&self, command: &Command) -> Result<()> {
        let Command::Retry { model: Some(model) } = command else { return Ok(()) };
        check_provider(&self.keeper.settings(), model.provider()).map_err(|why| DeskError::Invalid(why.to_string()))
    }
}
