//! What other jobs' journals hold of those that are to be erased.

use std::collections::{BTreeMap, BTreeSet};

use rienda_actors::job::{Entry, Record};
use rienda_actors::json::{Json, encode, hash};
use rienda_actors::store::{Result, Topic};

use super::{ERASED, Eraser};
use crate::store::select::{Select, Values};

/// How many jobs' records are read at once.
const PAGE: i64 = 2000;
/// A record's kind comes right after its time, so only the start of each entry is searched.
const RECORDS: &str = r#"SELECT e.job, CAST(e.seq AS text), e.entry, j.thread, j.client
    FROM journal e CROSS JOIN jobs j WHERE e.job > $1 AND e.job <= $2 AND j.n = e.job
        AND (substr(e.entry, 1, 64) LIKE '%"kind":"borrowed"%' OR substr(e.entry, 1, 64) LIKE '%"kind":"awaited"%'
            OR substr(e.entry, 1, 64) LIKE '%"kind":"recalled"%')
    ORDER BY e.job, e.seq"#;

/// Rewrites the records that have a copy. Returns the topics of the signals that only these jobs have waited for.
pub async fn remove(store: &dyn Eraser, jobs: &BTreeMap<i64, String>) -> Result<Vec<String>> {
    let select: &dyn Select = store;
    let last =
        if jobs.is_empty() { None } else { select.number("SELECT max(n) FROM jobs".into(), Values::default()).await? };
    let mut traces = Traces { ids: jobs.values().map(String::as_str).collect(), ..Traces::default() };
    for after in (0..last.unwrap_or(0)).step_by(PAGE as usize) {
        let mut range = Values::default();
        [after, after + PAGE].into_iter().for_each(|bound| drop(range.number(bound)));
        for (job, [seq, entry, thread, client]) in select.select(RECORDS.into(), range).await? {
            let (Ok(mut entry), Ok(seq)) = (serde_json::from_str::<Entry>(&entry), seq.parse()) else { continue };
            let client = Some(&*client).filter(|name| !name.is_empty());
            if jobs.contains_key(&job) {
                traces.note(&entry.record, &thread, client);
            } else if traces.take_out_of(&mut entry.record, &thread, client) {
                let mut values = Values::of(&encode(&entry));
                [job, seq].into_iter().for_each(|number| drop(values.number(number)));
                store.change("UPDATE journal SET entry = $1 WHERE job = $2 AND seq = $3", values).await?;
            }
        }
    }
    Ok(traces.awaited.difference(&traces.awaited_by_others).cloned().collect())
}

/// What the erased jobs can be known by.
#[derive(Default)]
struct Traces<'a> {
    ids: BTreeSet<&'a str>,
    /// Digests, each of a thread and a prompt.
    prompts: BTreeSet<String>,
    awaited: BTreeSet<String>,
    awaited_by_others: BTreeSet<String>,
}

impl Traces<'_> {
    fn note(&mut self, record: &Record, thread: &str, client: Option<&str>) {
        match record {
            Record::Recalled { prompt, .. } => drop(self.prompts.insert(digest(thread, prompt))),
            Record::Awaited { signal: Some(name), .. } => drop(self.awaited.insert(Topic::signal(client, name).0)),
            _ => {}
        }
    }

    /// For a record of a job that stays. Returns whether it has changed.
    fn take_out_of(&mut self, record: &mut Record, thread: &str, client: Option<&str>) -> bool {
        match record {
            // Only jobs of the first format have a copy of their history.
            Record::Recalled { history, .. } => {
                history.extract_if(.., |earlier| self.prompts.contains(&digest(thread, &earlier.prompt))).count() > 0
            }
            // A call's id begins with its job's.
            Record::Borrowed { from, result, .. } if from.split('-').next().is_some_and(|id| self.ids.contains(id)) => {
                *result = Json::read_or_text(ERASED);
                true
            }
            Record::Awaited { signal: Some(name), .. } => {
                self.awaited_by_others.insert(Topic::signal(client, name).0);
                false
            }
            _ => false,
        }
    }
}

fn digest(thread: &str, prompt: &str) -> String {
    hash(format!("{thread}\n{prompt}"))
}
