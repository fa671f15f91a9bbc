//! Checks what is to be erased, and has the store erase it.

use std::collections::BTreeSet;

use rienda_actors::CommandError;
use rienda_actors::client::scoped;
use rienda_actors::job::JobId;
use rienda_actors::store::StoreError;

use super::view::{Erased, Erasure};
use super::{Desk, DeskError, Result};
use crate::intake::check_name;
use crate::store::erase::{self, Choice, Scrub};
use crate::text::count;

impl Desk {
    pub async fn erase(&self, Erasure { jobs, thread, batch, client, scrub }: &Erasure) -> Result<Erased> {
        for (what, name) in [("thread", thread), ("batch", batch), ("client", client)] {
            name.iter().try_for_each(|name| check_name(what, name)).map_err(DeskError::Invalid)?;
        }
        let choice = match (&**jobs, thread, batch, client) {
            ([_, ..], None, None, None) => Some(Choice::Jobs(self.whole_families(jobs).await?)),
            ([], Some(thread), None, client) => Some(Choice::Thread(scoped(client.as_deref(), thread))),
            ([], None, Some(batch), None) => Some(Choice::Batch(batch.clone())),
            ([], None, None, Some(client)) => Some(Choice::Client(client.clone())),
            ([], None, None, None) if *scrub == Some(true) => None,
            _ => return Err(DeskError::Invalid("name either `jobs`, a `thread`, a `batch` or a `client`".into())),
        };
        let store = self.database.eraser();
        let (erased, unfinished) = match choice {
            Some(choice) => erase::erase(&*store, &choice).await?,
            None => Default::default(),
        };
        tracing::info!(jobs = erased, left = unfinished.len(), "jobs were erased");
        let unscrubbed = |why| {
            let removed = count(erased, "job");
            StoreError(format!(
                "{removed} removed, but pieces may be left on the disk: {why}. Then run `rienda erase --scrub`"
            ))
        };
        store.scrub(if *scrub == Some(false) { Scrub::Routine } else { Scrub::Thorough }).await.map_err(unscrubbed)?;
        Ok(Erased { erased, unfinished })
    }

    /// Refuses an unknown id, which would pass for erased, and a child without its parent, which holds its input and
    /// output.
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
