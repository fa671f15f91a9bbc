//! Checks what is to be erased.

use std::collections::BTreeSet;

use rienda_actors::CommandError;
use rienda_actors::client::scoped;
use rienda_actors::job::JobId;

use super::view::{Erased, Erasure};
use super::{Desk, DeskError, Result};
use crate::intake::check_name;
use crate::store::erase::{self, Choice};

impl Desk {
    pub async fn erase(&self, Erasure { jobs, thread, batch, client }: &Erasure) -> Result<Erased> {
        for (what, name) in [("thread", thread), ("batch", batch), ("client", client)] {
            name.iter().try_for_each(|name| check_name(what, name)).map_err(DeskError::Invalid)?;
        }
        let choice = match (&**jobs, thread, batch, client) {
            ([_, ..], None, None, None) => Choice::Jobs(self.whole_families(jobs).await?),
            ([], Some(thread), None, client) => Choice::Thread(scoped(client.as_deref(), thread)),
            ([], None, Some(batch), None) => Choice::Batch(batch.clone()),
            ([], None, None, Some(client)) => Choice::Client(client.clone()),
            _ => return Err(DeskError::Invalid("name either `jobs`, a `thread`, a `batch` or a `client`".into())),
        };
        let (erased, unfinished) = erase::erase(&*self.database.eraser(), &choice).await?;
        tracing::info!(jobs = erased, left = unfinished.len(), "jobs were erased");
        Ok(Erased { erased, unfinished })
    }

    /// A mistyped id must not pass for one that is erased, nor a child whose parent holds its input and output.
    async fn whole_families(&self, ids: &[JobId]) -> Result<BTreeSet<String>> {
        let chosen = BTreeSet::from_iter(ids.iter().map(JobId::to_string));
        for id in ids {
            let job = self.find(id).await?.ok_or_else(|| CommandError::NoSuchJob(id.clone()))?;
            if let Some(root) = job.row.ancestors.first().filter(|root| !chosen.contains(root.as_str()))
                && self.find(root).await?.is_some()
            {
                let why = format!(
                    "job {id} is part of job {root}, which holds copies of it; erase that one, with its children"
                );
                return Err(CommandError::Refused(why).into());
            }
        }
        Ok(chosen)
    }
}
