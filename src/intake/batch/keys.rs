//! Rows whose key is known with another digest: the same row in another spelling, or a real clash.

use std::collections::BTreeMap;

use rienda_actors::json::{self, Json};
use rienda_actors::store::{Clash, Filter, Result};
use rienda_actors::{Engine, client};

use super::spellings::Spelling;
use super::spool::{Spool, Spooled};
use super::{Batch, respelt};
use crate::intake::rows::Place;
use crate::intake::{Refusal, field_names};

/// Keys are looked up for this many rows, or bytes of them, at a time.
const PORTION: (usize, usize) = (1000, 4 << 20);

/// The rows again, with the stored digest for each that differs from its earlier job only in spelling.
pub async fn reconcile(
    batch: &Batch,
    engine: &Engine,
    spool: &mut Spool,
    spellings: &[Spelling],
) -> Result<Spool, Refusal> {
    let (mut rows, mut reconciled) = (spool.read()?.peekable(), Spool::new(&batch.scratch)?);
    while rows.peek().is_some() {
        let (mut portion, mut bytes) = (Vec::new(), 0);
        while portion.len() < PORTION.0
            && bytes < PORTION.1
            && let Some(row) = rows.next().transpose()?
        {
            bytes += row.job.input.len();
            portion.push(row);
        }
        let stored = |key| client::scoped(batch.order.terms.client.as_deref(), key);
        let keys = portion.iter().filter_map(|row| Some(stored(&row.job.key.as_ref()?.key))).collect();
        let known = engine.store().known_keys(&batch.order.task, keys).await?;
        let known: BTreeMap<_, _> =
            known.into_iter().map(|(it, job)| (client::plain(&it.key).to_owned(), (it.digest, job))).collect();
        for mut row in portion {
            if let Some(keyed) = &mut row.job.key
                && let Some((digest, job)) = known.get(&keyed.key).filter(|(digest, _)| *digest != keyed.digest)
            {
                let input = Json::read_or_text(&row.job.input);
                if !spellings.iter().any(|spelling| spelling.of(&input).digest() == *digest) {
                    let earlier =
                        engine.store().list(&Filter { id: Some(job.clone()), ..Filter::default() }, 0, 1).await?;
                    let what =
                        earlier.first().and_then(|earlier| difference(&Json::read_or_text(&earlier.input), &input));
                    let what = what.map_or(format!("in job {job}, whose input is not kept"), |what| {
                        format!("in job {job}: {what}")
                    });
                    return Err(refusal(batch, &row.place, &keyed.key, what));
                }
                keyed.digest = digest.clone();
            }
            reconciled.push(&row)?;
        }
    }
    Ok(reconciled)
}

/// Names the two rows of the file that give this key different inputs.
pub async fn clash_within(batch: &Batch, spool: &mut Spool, key: String) -> Result<Refusal> {
    let mut first = None;
    for row in spool.read()? {
        tokio::task::coop::consume_budget().await;
        let Spooled { place, job } = row?;
        if job.key.is_some_and(|keyed| keyed.key == key) {
            let input = Json::read_or_text(&job.input);
            let (first_place, earlier) = first.get_or_insert_with(|| (place.clone(), input.clone()));
            if let Some(what) = difference(earlier, &input) {
                return Ok(refusal(batch, &place, &key, format!("on {first_place}: {what}")));
            }
        }
    }
    // Another submission has just taken the key.
    Ok(Clash::Key(key).into())
}

fn refusal(batch: &Batch, place: &Place, key: &str, what: String) -> Refusal {
    Refusal::Reused(batch.refused(format!(
        "{place}: the key `{key}` was already used with another input ({what}); \
         put the row back as it was, or choose a new key for new work"
    )))
}

/// The first field that differs in more than the spelling of its name, or else in that.
fn difference(was: &Json, is: &Json) -> Option<String> {
    let shown = |value: Option<Json>| value.map_or("absent".into(), |value| json::clip(value.as_str(), 60));
    [respelt, Json::get].into_iter().find_map(|get| {
        let differs = |name: &String| get(was, name).map(|it| it.digest()) != get(is, name).map(|it| it.digest());
        let name = field_names(is).into_iter().chain(field_names(was)).find(differs)?;
        Some(format!("`{name}` was {}, and is now {}", shown(get(was, &name)), shown(get(is, &name))))
    })
}
