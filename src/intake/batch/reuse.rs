//! Gives rows the results of earlier jobs that were asked the same.

use std::collections::{BTreeSet, HashMap};

use futures_util::future::try_join_all;
use rienda_actors::job::{JobId, State};
use rienda_actors::json::{self, Json};
use rienda_actors::store::{Ended, Filter, Listed, Result};
use rienda_actors::{Engine, client};

use super::spool::{Spool, Spooled};
use super::{Batch, Uses};
use crate::intake::stored_definition;

const PAGE: usize = 500;
/// So many earlier outputs are in memory at once.
const AT_ONCE: usize = 32;

/// All of a job that its task can see.
pub struct Sight {
    /// `None` for all of the input.
    fields: Option<BTreeSet<String>>,
    reads_key: bool,
}

impl Sight {
    pub fn of(uses: &Uses) -> Self {
        Self { fields: (!uses.reads_whole_rows()).then(|| uses.fields()), reads_key: uses.reads_key() }
    }

    /// Equal for jobs that the task cannot tell apart.
    fn digest(&self, input: &str, key: Option<&str>) -> String {
        let input = Json::read_or_text(input);
        let all = input.fields();
        // A name that is read but is no field may be a method, such as `input.items()`, which sees the whole input.
        let read = self.fields.as_ref().filter(|read| read.iter().all(|name| all.iter().any(|(own, _)| own == name)));
        let seen = read.map_or(input.clone(), |read| {
            let is_read = |name: &str| read.contains(name.split('.').next().unwrap_or(name));
            Json::object(all.iter().filter(|(name, _)| is_read(name)).cloned())
        });
        json::hash(json::encode(&(seen.digest(), key.filter(|_| self.reads_key))))
    }

    fn digest_of_row(&self, Spooled { job, .. }: &Spooled) -> String {
        self.digest(&job.input, job.key.as_ref().map(|keyed| &*keyed.key))
    }
}

/// Copies the spool, marking each row that an earlier job has answered as ended with that job's result.
pub async fn fill(batch: &Batch, engine: &Engine, spool: &mut Spool, sight: &Sight) -> Result<Spool> {
    let mut sources = spool.read()?.map(|row| Ok((sight.digest_of_row(&row?), None))).collect::<Result<_>>()?;
    find_sources(batch, engine, sight, &mut sources).await?;
    let (mut rows, mut filled) = (spool.read()?, Spool::new(&batch.scratch)?);
    loop {
        let fill = async |row: Result<Spooled>| -> Result<Spooled> {
            let mut row = row?;
            if let Some(Some(id)) = sources.get(&sight.digest_of_row(&row)) {
                let found =
                    engine.store().list(&Filter { id: Some(id.clone()), ..Filter::default() }, 0, 1).await?.pop();
                row.job.ended = found.filter(has_result).map(|done| Ended::reusing(done.row, engine.now()).into());
            }
            Ok(row)
        };
        let portion = try_join_all(Vec::from_iter(rows.by_ref().take(AT_ONCE)).into_iter().map(fill)).await?;
        if portion.is_empty() {
            return Ok(filled);
        }
        portion.iter().try_for_each(|row| filled.push(row))?;
    }
}

/// Gives each digest the latest job that has it.
async fn find_sources(
    Batch { order, .. }: &Batch,
    engine: &Engine,
    sight: &Sight,
    sources: &mut HashMap<String, Option<JobId>>,
) -> Result<()> {
    let mut alike = BTreeSet::new();
    for hash in engine.store().definitions().await? {
        let definition = stored_definition(engine, &hash).await?;
        alike.extend(definition.is_some_and(|it| it.does_the_same_as(&order.definition)).then_some(hash));
    }
    let (filter, mut after) =
        (Filter { task: Some(order.task.clone()), state: Some(State::Done), ..Filter::default() }, 0);
    while let page @ [.., last] = &*engine.store().list(&filter, after, PAGE).await? {
        after = last.cursor;
        // A job in a thread has seen that thread's history too.
        let is_alike = |Listed { row, .. }: &&Listed| {
            alike.contains(&row.definition) && row.client == order.terms.client && row.thread.is_none()
        };
        for Listed { row, input, .. } in page.iter().filter(is_alike).filter(|job| has_result(job)) {
            if let Some(source) = sources.get_mut(&sight.digest(input, row.key.as_deref().map(client::plain))) {
                *source = Some(row.id.clone());
            }
        }
    }
    Ok(())
}

/// A job that is done has a message only if its output is no longer kept.
fn has_result(Listed { row, .. }: &Listed) -> bool {
    row.damage.is_none() && row.summary.detail.message.is_none()
}
