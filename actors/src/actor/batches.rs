//! The limits of the batches that are running, so that not every job has to read them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::store::{Batches, Result, Store, StoredBatch};

/// For how long a host may miss what another has changed.
const LASTS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct BatchCache(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_name: BTreeMap<String, (Instant, Option<Arc<StoredBatch>>)>,
    /// Grows with each `clear`, so that a read which was under way then is not cached.
    edition: u64,
}

impl BatchCache {
    pub async fn get(&self, store: &dyn Store, name: &str) -> Result<Option<Arc<StoredBatch>>> {
        let edition = {
            let known = self.0.lock();
            match known.by_name.get(name) {
                Some((at, batch)) if at.elapsed() < LASTS => return Ok(batch.clone()),
                _ => known.edition,
            }
        };
        let batch = store.batches(Batches::Named(name.to_owned())).await?.pop().map(Arc::new);
        let mut known = self.0.lock();
        known.by_name.retain(|_, (at, _)| at.elapsed() < LASTS);
        if edition == known.edition {
            known.by_name.insert(name.to_owned(), (Instant::now(), batch.clone()));
        }
        Ok(batch)
    }

    /// One of the batch's jobs has died, or is dead no longer.
    pub fn recount(&self, name: &str) {
        let is_uncounted = matches!(self.0.lock().by_name.get(name), Some((_, Some(it))) if it.max_dead.is_none());
        if !is_uncounted {
            self.clear();
        }
    }

    pub fn clear(&self) {
        let mut known = self.0.lock();
        known.by_name.clear();
        known.edition += 1;
    }
}
