//! Signals, and threads' histories.

use rienda_actors::client::scoped;
use rienda_actors::job::history;
use rienda_actors::json;
use rienda_actors::pause::check_signal_name;
use rienda_actors::store::{Filter, Post, Posted, Row, Topic};

use super::view::{Remembered, Signal, Signalled, ThreadName};
use super::{Desk, DeskError, LARGEST_PAGE, Result};
use crate::intake::{check_data, check_name};

/// An agent's `history` is at most this.
const MOST_REMEMBERED: usize = u8::MAX as usize;

impl Desk {
    pub async fn signal(&self, Signal { name, data, key, client }: &Signal) -> Result<Signalled> {
        let checks =
            [check_signal_name(name), key.iter().try_for_each(|key| check_name("key", key)), check_data("data", data)];
        checks.into_iter().try_for_each(|check| check.map_err(DeskError::Invalid))?;
        let (topic, data) = (Topic::signal(client.as_deref(), name), json::encode(data));
        let posted =
            self.keeper.post(Post { topic, key: key.clone(), data, at: self.keeper.now(), is_kept: true }).await?;
        let job = if let Posted::Delivered(job) = &posted { Some(job.clone()) } else { None };
        Ok(Signalled { name: name.clone(), job, is_repeat: posted == Posted::Repeated })
    }

    /// The thread's last finished jobs since it was reset, oldest first.
    pub async fn thread(&self, thread: &ThreadName) -> Result<Vec<Remembered>> {
        let (store, name) = (self.keeper.store(), stored_name(thread)?);
        let (since, filter) =
            (history::beginning(store, &name).await?, Filter { thread: Some(name), ..Filter::default() });
        let (mut rows, mut after) = (Vec::<Row>::new(), 0);
        while let page @ [.., last] = &*store.list(&filter, after, LARGEST_PAGE as usize).await? {
            after = last.cursor;
            rows.extend(
                page.iter()
                    .map(|job| &job.row)
                    .filter(|row| row.summary.finished_at.is_some_and(|at| at > since))
                    .cloned(),
            );
            rows.sort_by_key(|row| row.summary.finished_at);
            rows.drain(..rows.len().saturating_sub(MOST_REMEMBERED));
        }
        let (viewer, mut jobs) = (self.viewer().await, Vec::new());
        for row in rows {
            let Some(stored) = store.load(&row.id).await? else { continue };
            let unreadable =
                |error| DeskError::Invalid(format!("the journal of job {} cannot be read: {error}", row.id));
            let exchanges = history::exchanges(&stored.journal).map_err(unreadable)?;
            jobs.push(Remembered::new(viewer.job(stored.row, &stored.input), exchanges));
        }
        Ok(jobs)
    }

    pub async fn reset_thread(&self, thread: &ThreadName) -> Result<()> {
        let (store, name) = (self.keeper.store(), stored_name(thread)?);
        if store.list(&Filter { thread: Some(name.clone()), ..Filter::default() }, 0, 1).await?.is_empty() {
            return Err(DeskError::NoSuchThread(thread.name.clone()));
        }
        Ok(history::reset(store, &name, self.keeper.now()).await?)
    }
}

fn stored_name(ThreadName { name, client }: &ThreadName) -> Result<String> {
    check_name("thread", name).map_err(DeskError::Invalid)?;
    Ok(scoped(client.as_deref(), name))
}
