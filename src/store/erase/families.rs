//! Which jobs an erasure takes. A job and its children hold copies of each other's data, so they go or stay together.

use std::collections::{BTreeMap, BTreeSet};

use rienda_actors::job::JobId;
use rienda_actors::store::{Result, Sponsor};

use crate::store::decode;
use crate::store::select::{Select, Values};

pub enum Choice {
    Jobs(BTreeSet<String>),
    /// The thread's name as it is stored.
    Thread(String),
    Batch(String),
    Client(String),
}

#[derive(Default)]
pub struct Families {
    /// The jobs of the families that are wholly finished, as ids by `n`.
    pub jobs: BTreeMap<i64, String>,
    /// The batches that any chosen job was a row of.
    pub batches: BTreeSet<String>,
    /// The unfinished jobs, which keep their families from being erased.
    pub unfinished: Vec<JobId>,
}

/// It reads every job's summary, a page at a time. A parent comes before its children.
pub async fn find(store: &dyn Select, choice: &Choice) -> Result<Families> {
    let (mut found, mut rows) = (Families::default(), BTreeSet::new());
    if let Choice::Batch(name) = choice {
        // A row whose key was known stands for a job of an earlier batch.
        let sql = format!("SELECT j.n FROM {} WHERE b.name = $1", store.dialect().batch_jobs);
        rows.extend(store.select(sql, Values::of(name)).await?.into_iter().map(|(n, [])| n));
        found.batches.insert(name.clone());
    }
    let (mut members, mut busy, mut after) = (BTreeMap::<String, Vec<i64>>::new(), BTreeSet::new(), 0);
    loop {
        let mut values = Values::default();
        let sql = format!(
            "SELECT n, id, state, thread, batch, client, ancestors, sponsors FROM jobs WHERE n > {} ORDER BY n LIMIT 5000",
            values.number(after)
        );
        let page = store.select(sql, values).await?;
        let Some((last, _)) = page.last() else { break };
        after = *last;
        for (n, [id, state, thread, batch, client, ancestors, sponsors]) in page {
            let root = ancestors.split_whitespace().next().unwrap_or(&id);
            // Retention may have removed a child's parent, and then only its sponsors name the thread or batch.
            let sponsors = || serde_json::from_str::<Vec<Sponsor>>(&sponsors).into_iter().flatten();
            let is_chosen = match choice {
                Choice::Jobs(ids) => ids.contains(&id),
                Choice::Thread(name) => thread == *name || sponsors().any(|it| it.thread.as_ref() == Some(name)),
                Choice::Batch(name) => {
                    batch == *name || rows.contains(&n) || sponsors().any(|it| it.batch.as_ref() == Some(name))
                }
                Choice::Client(name) => client == *name,
            };
            if !is_chosen && !members.contains_key(root) {
                continue;
            }
            members.entry(root.to_owned()).or_default().push(n);
            found.batches.extend(Some(batch).filter(|name| !name.is_empty()));
            if !decode::state(state.as_bytes()).is_finished() {
                busy.insert(root.to_owned());
                found.unfinished.push(id.clone().into());
            }
            found.jobs.insert(n, id);
        }
    }
    busy.iter().filter_map(|root| members.get(root)).flatten().for_each(|n| drop(found.jobs.remove(n)));
    Ok(found)
}
