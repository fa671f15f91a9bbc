//! A file becomes a batch: checked whole, then stored whole, and never all in memory.

mod cells;
mod keys;
mod spellings;
mod spool;

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;

use encoding_rs::Encoding;
use rienda_actors::Engine;
use rienda_actors::json::{self, Json};
use rienda_actors::store::{Attach, Clash, NewBatch, StoreError};
use sha2::{Digest, Sha256};

pub use self::cells::Uses;
use self::spellings::{Needs, Spelling};
use self::spool::{Spool, Spooled};
use super::rows::{self, Format, Reading, Row, plain};
use super::{Order, Refusal, check_name, field_names, new_job};
use crate::text::did_you_mean;

pub const LARGEST_FILE: u64 = 1 << 30;
const MOST_ROWS: u64 = 2_000_000;
const MOST_COLUMNS: usize = 1000;

pub struct Batch {
    pub order: Order,
    /// For messages, and for its extension.
    pub file_name: String,
    pub encoding: Option<&'static Encoding>,
    pub every_row: bool,
    pub name: Option<String>,
    pub attach: Attach,
    pub key_field: Option<String>,
    pub thread: Option<String>,
    /// Where the checked rows wait. Not the temporary folder, which may be in memory.
    pub scratch: PathBuf,
}

pub struct Queued {
    pub name: String,
    pub rows: u64,
    /// Fewer than the rows where a batch was attached to, or keys were known.
    pub created: u64,
    /// The fields of the inputs, in the order of their first appearance.
    pub columns: Vec<String>,
}

struct Checked {
    spool: Spool,
    /// Of the rows as they are, then in each of the `spellings`.
    digests: Vec<String>,
    spellings: Vec<Spelling>,
    rows: u64,
    columns: Vec<String>,
}

impl Batch {
    pub async fn submit(self, engine: &Engine, file: impl Read + Send + 'static) -> Result<Queued, Refusal> {
        self.name.iter().try_for_each(|name| check_name("batch name", name)).map_err(Refusal::Invalid)?;
        let is_json = Format::of(&self.file_name) == Format::Json;
        let needs = if is_json { BTreeSet::new() } else { spellings::earlier_needs(&self, engine).await? };
        let ids = engine.clone();
        let checking =
            tokio::task::spawn_blocking(move || self.check(&ids, file, &needs).map(|checked| (self, checked)));
        let (batch, checked) = checking.await.map_err(scratch_failed)??;
        batch.store(engine, checked).await
    }

    async fn store(&self, engine: &Engine, checked: Checked) -> Result<Queued, Refusal> {
        let Checked { mut spool, mut digests, spellings, rows, columns } = checked;
        let name = self.name.clone().unwrap_or_else(|| engine.new_id().to_string());
        if rows == 0 {
            return Ok(Queued { name, rows, created: 0, columns });
        }
        let attach = if self.name.is_some() { Attach::ByName } else { self.attach };
        let new = NewBatch { name: name.clone(), digest: digests.remove(0), aliases: digests, attach };
        let Order { task, definition, terms } = &self.order;
        let offer = |rows| engine.submit(task, definition, terms.clone(), Some(new.clone()), rows);
        let mut outcome = offer(spool.jobs()?).await?;
        if let Err(Clash::Key(_)) = outcome {
            spool = keys::reconcile(self, engine, &mut spool, &spellings).await?;
            outcome = offer(spool.jobs()?).await?;
        }
        match outcome {
            Ok(accepted) => {
                Ok(Queued { name: accepted.batch.unwrap_or(name), rows, created: accepted.created, columns })
            }
            Err(Clash::Key(key)) => Err(keys::clash_within(self, &mut spool, key).await?),
            Err(clash) => Err(clash.into()),
        }
    }

    fn check(&self, engine: &Engine, file: impl Read, earlier: &Needs) -> Result<Checked, Refusal> {
        let Order { task, definition, .. } = &self.order;
        let (check, uses) = (definition.input_check(), Uses::of(definition));
        let needed = &with_columns(uses.fields(), &self.key_field);
        let reading =
            Reading { format: Format::of(&self.file_name), encoding: self.encoding, needed, every_row: self.every_row };
        // The same rows for another model or thread are other work.
        let mut digests = vec![Sha256::new_with_prefix(json::encode(&(task, &definition.chosen_model, &self.thread)))];
        let (mut spool, mut spellings) = (Spool::new(&self.scratch)?, Vec::new());
        let (mut rows, mut columns, mut spool_error) = (0, Vec::new(), None);

        let read = rows::read(file, reading, &mut |Row { place, value: input, header }| {
            rows += 1;
            check_count(rows)?;
            if rows == 1 {
                spellings = header.map_or(vec![Spelling::Rounded], |header| spellings::of(header, earlier));
                digests = vec![digests[0].clone(); 1 + spellings.len()];
            }
            if header.is_some() {
                uses.try_on(&input)?;
            }
            check.check(&input).map_err(|why| self.order.unfit(why, &input))?;
            let key = self.key_field.as_ref().map(|field| key_of(&input, field)).transpose()?;
            let job = new_job(engine.new_id(), &input, key.clone(), self.thread.clone())?;
            digests[0].update(json::encode(&(&job.input, &key)));
            for (digest, spelling) in digests[1..].iter_mut().zip(&spellings) {
                digest.update(json::encode(&(spelling.of(&input).as_str(), &key)));
            }
            for name in field_names(&input) {
                if columns.len() < MOST_COLUMNS && !columns.contains(&name) {
                    columns.push(name);
                }
            }
            spool.push(&Spooled { place, job }).map_err(|error| spool_error.insert(error).to_string())
        });
        spool_error.map_or(Ok(()), Err)?;
        let header = read.map_err(|why| Refusal::Invalid(self.refused(why)))?;
        if let Some(header) = header.filter(|_| rows == 0) {
            columns.extend(header.names().take(MOST_COLUMNS).cloned());
        }
        let digests = digests.into_iter().map(|digest| hex::encode(digest.finalize())).collect();
        Ok(Checked { spool, digests, spellings, rows, columns })
    }

    fn refused(&self, why: String) -> String {
        format!("{}, {why}. Nothing was queued.", self.file_name)
    }
}

pub fn check_count(rows: u64) -> Result<(), String> {
    if rows > MOST_ROWS { Err(format!("a batch has at most {MOST_ROWS} rows; split the file")) } else { Ok(()) }
}

/// The task's fields, and the columns that flags name. One that is both takes the task's spelling.
pub fn with_columns<'a>(
    mut fields: BTreeSet<String>,
    columns: impl IntoIterator<Item = &'a String>,
) -> BTreeSet<String> {
    for column in columns {
        fields.extend(fields.iter().all(|field| plain(field) != plain(column)).then(|| column.clone()));
    }
    fields
}

pub fn scratch_failed(error: impl std::fmt::Display) -> StoreError {
    StoreError(format!("cannot keep the batch in the state folder ({error}); make room there and try again"))
}

/// The field of that name, in any spelling.
fn respelt(row: &Json, name: &str) -> Option<Json> {
    row.get(name).or_else(|| Some(row.fields().into_iter().find(|(own, _)| plain(own) == plain(name))?.1))
}

fn key_of(input: &Json, field: &str) -> Result<String, String> {
    let Some(key) = respelt(input, field) else {
        let hint = did_you_mean(field, field_names(input).iter().map(String::as_str));
        return Err(format!("there is no key field `{field}` ({hint})"));
    };
    // Other numbers have several spellings.
    let is_whole = key.as_str().trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    match key.string().is_some_and(|text| !text.trim().is_empty()) || is_whole {
        true => Ok(key.text().into_owned()),
        false => Err(format!("the key field `{field}` must hold text or a whole number")),
    }
}
