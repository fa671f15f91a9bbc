//! From either database's columns to the store's types. Nothing here fails, since one bad row must not
//! stop a claim, a listing or an alert.

use rienda_actors::alert::{Alert, AlertKind};
use rienda_actors::fault::Reason;
use rienda_actors::format::Format;
use rienda_actors::job::{Queue, State, Summary};
use rienda_actors::json::clip;
use rienda_actors::money::Money;
use rienda_actors::store::{Counts, Letter, Row, Statement, StoredBatch, Unsent};
use rienda_actors::time::Timestamp;
use strum::VariantArray;

/// The columns of one job, by name.
pub trait Columns {
    type Error;

    fn text(&self, name: &str) -> Result<Option<&[u8]>, Self::Error>;
    fn number(&self, name: &str) -> Result<Option<i64>, Self::Error>;
    fn flag(&self, name: &str) -> Result<bool, Self::Error>;
}

/// Notes the first column that cannot be read, and goes on without it.
struct Reader<'a, C> {
    columns: &'a C,
    damage: Option<String>,
}

impl<'a, C: Columns> Reader<'a, C> {
    fn check<T>(&mut self, name: &str, read: Option<Result<T, impl std::fmt::Display>>) -> Option<T> {
        let note =
            |error| _ = self.damage.get_or_insert_with(|| format!("its stored `{name}` cannot be read: {error}"));
        read?.map_err(note).ok()
    }

    fn text(&mut self, name: &str) -> Result<Option<&'a str>, C::Error> {
        Ok(self.check(name, self.columns.text(name)?.map(str::from_utf8)))
    }

    fn owned(&mut self, name: &str) -> Result<Option<String>, C::Error> {
        Ok(self.text(name)?.map(str::to_owned))
    }

    fn number<T: TryFrom<i64, Error: std::fmt::Display> + Default>(&mut self, name: &str) -> Result<T, C::Error> {
        Ok(self.check(name, self.columns.number(name)?.map(T::try_from)).unwrap_or_default())
    }

    fn time(&mut self, name: &str) -> Result<Option<Timestamp>, C::Error> {
        Ok(self.check(name, self.columns.number(name)?.map(Timestamp::from_microsecond)))
    }
}

pub fn row<C: Columns>(columns: &C) -> Result<Row, C::Error> {
    let mut read = Reader { columns, damage: None };
    let (word, detail) = (read.text("state")?, read.text("detail")?);
    let sponsors = read.text("sponsors")?.map(serde_json::from_str);
    let state = word.map(|word| word.parse().map_err(|_| format!("`{}` is not a state", clip(word, 40))));
    Ok(Row {
        id: read.owned("id")?.unwrap_or_default().into(),
        task: read.owned("task")?.unwrap_or_default(),
        key: read.owned("key")?,
        thread: read.owned("thread")?,
        batch: read.owned("batch")?,
        priority: read.number("priority")?,
        created_at: read.time("created_at")?.unwrap_or_default(),
        run_at: read.time("run_at")?,
        ancestors: read
            .text("ancestors")?
            .into_iter()
            .flat_map(str::split_whitespace)
            .map(|id| id.to_owned().into())
            .collect(),
        definition: read.owned("definition")?.unwrap_or_default(),
        version: read.number("version")?,
        claim: read.number("claim")?,
        host: read.owned("host")?.unwrap_or_default(),
        format: Format(read.number("format")?),
        sponsors: read.check("sponsors", sponsors).unwrap_or_default(),
        client: read.owned("client")?,
        summary: Summary {
            state: read.check("state", state).unwrap_or(State::Held),
            reason: read.text("reason")?.map(reason),
            queue: read.owned("queue")?.map(Queue),
            wake_at: read.time("wake_at")?,
            progress: read.number("progress")?,
            unsettled: columns.flag("unsettled")?,
            finished_at: read.time("finished_at")?,
            detail: read.check("detail", detail.map(serde_json::from_str)).unwrap_or_default(),
        },
        damage: read.damage,
    })
}

/// A job in a state that is not known needs a person.
pub fn state(word: &[u8]) -> State {
    String::from_utf8_lossy(word).parse().unwrap_or(State::Held)
}

pub fn reason(word: &str) -> Reason {
    word.parse().unwrap_or(Reason::Other)
}

pub fn letter(wait: String, data: String, at: i64) -> Letter {
    Letter { wait, data, at: time(Some(at)).unwrap_or_default() }
}

pub fn counts(found: impl IntoIterator<Item = (State, u64)>) -> Counts {
    let mut counts: Counts = State::VARIANTS.iter().map(|state| (*state, 0)).collect();
    found.into_iter().for_each(|(state, jobs)| *counts.entry(state).or_default() += jobs);
    counts
}

/// What is missing or is not text comes out as text that is not JSON, so that nothing runs on a guess.
pub fn json(stored: Option<&[u8]>) -> String {
    let stored = stored.unwrap_or_default();
    str::from_utf8(stored).map_or_else(|_| format!("\u{fffd}{}", String::from_utf8_lossy(stored)), str::to_owned)
}

pub fn time(micros: Option<i64>) -> Option<Timestamp> {
    Timestamp::from_microsecond(micros?).ok()
}

/// The columns of [`batches`](super::query::batches).
type BatchColumns = (i64, String, String, i64, Option<String>, bool, Option<i64>, Option<i64>, bool);

pub fn batch(columns: BatchColumns) -> StoredBatch {
    let (cursor, name, digest, created_at, about, is_sample, max_cost, max_dead, has_reached_max_dead) = columns;
    let (created_at, max_cost) = (time(Some(created_at)).unwrap_or_default(), max_cost.map(Money::from_ticks));
    let max_dead = max_dead.and_then(|most| most.try_into().ok());
    StoredBatch { cursor, name, digest, created_at, about, is_sample, max_cost, max_dead, has_reached_max_dead }
}

pub fn statement(name: String, period: i64, used: i64) -> Statement {
    Statement { name, period: time(Some(period)).unwrap_or_default(), used: Money::from_ticks(used) }
}

pub fn unsent(topic: String, latest: &str, count: i64, last_sent: Option<i64>) -> Unsent {
    let alert = serde_json::from_str(latest).unwrap_or_else(|_| {
        Alert::new(AlertKind::Other, format!("An alert was stored that cannot be read: {}", clip(latest, 1000)))
    });
    Unsent { topic, alert, count: count.unsigned_abs(), last_sent: time(last_sent) }
}
