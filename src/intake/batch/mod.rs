//! A file becomes a batch: checked whole, then stored whole, and never all in memory.

mod about;
mod cells;
mod keys;
mod redo;
mod reuse;
mod sample;
mod spellings;
mod spool;

use std::collections::BTreeSet;
use std::io::{BufReader, Read, Seek};
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use encoding_rs::Encoding;
use rienda_actors::Engine;
use rienda_actors::format::Feature;
use rienda_actors::job::{Sender, State};
use rienda_actors::json::{self, Json};
use rienda_actors::store::{Accepted, Attach, Batches, Clash, NewBatch, Redo, StoreError, StoredBatch};
use sha2::{Digest, Sha256};

pub use self::about::{About, Table, output_columns};
pub use self::cells::Uses;
pub use self::reuse::Sight;
use self::spellings::{Needs, Spelling};
use self::spool::{Spool, Spooled};
use super::rows::workbook::{self, Selection};
use super::rows::{self, Format, Header, Reading, Row, Sink, plain};
use super::{Order, Refusal, check_name, field_names, new_job};
use crate::text::did_you_mean;

pub const LARGEST_FILE: u64 = 1 << 30;
const MOST_ROWS: u64 = 2_000_000;
const MOST_COLUMNS: usize = 1000;
/// In bytes, unpacked. It is lower than the command line's limit, since a daemon must not run out of memory.
const LARGEST_WORKBOOK: u64 = 128 << 20;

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
    pub choices: Choices,
}

/// What a person can ask for, and a schedule does not.
#[derive(Default)]
pub struct Choices {
    pub sheet: Option<String>,
    pub sample: Option<NonZeroU64>,
    /// Reuse earlier results, from jobs that are equal in all that the task can see.
    pub reuse: Option<Sight>,
    /// Which rows to run anew, and who asks for that.
    pub redo: Option<(Redo, Sender)>,
    pub max_dead: Option<NonZeroU32>,
    /// How many rows the sheet for the results can hold.
    pub most_rows: Option<u64>,
}

pub struct Queued {
    pub name: String,
    pub rows: u64,
    /// How many rows were chosen, if not all.
    pub sampled: Option<u64>,
    /// How many jobs are new: fewer than the rows, if the batch existed or keys were known.
    pub created: u64,
    /// The fields of the inputs, in the order of their first appearance.
    pub columns: Vec<String>,
    pub table: Option<Table>,
}

struct Checked {
    spool: Spool,
    /// The digest of the rows as they are, then one for each of the `spellings`.
    digests: Vec<String>,
    spellings: Vec<Spelling>,
    rows: u64,
    columns: Vec<String>,
    table: Option<Table>,
}

impl Batch {
    pub async fn submit(self, engine: &Engine, file: impl Read + Seek + Send + 'static) -> Result<Queued, Refusal> {
        self.name.iter().try_for_each(|name| check_name("batch name", name)).map_err(Refusal::Invalid)?;
        if self.choices.max_dead.is_some() && !engine.format().allows(Feature::Budgets) {
            let why = "--max-dead waits until every host is upgraded; `rienda status` names the others";
            return Err(Refusal::Invalid(why.into()));
        }
        let is_json = Format::of(&self.file_name) == Format::Json;
        let needs = if is_json { BTreeSet::new() } else { spellings::earlier_needs(&self, engine).await? };
        let ids = engine.clone();
        let checking =
            tokio::task::spawn_blocking(move || self.check(&ids, file, &needs).map(|checked| (self, checked)));
        let (batch, checked) = checking.await.map_err(scratch_failed)??;
        batch.store(engine, checked).await
    }

    async fn store(&self, engine: &Engine, checked: Checked) -> Result<Queued, Refusal> {
        let Checked { mut spool, digests, spellings, rows, columns, table } = checked;
        let (Order { task, definition, terms }, choices) = (&self.order, &self.choices);
        let sample = choices.sample.filter(|size| size.get() < rows).map(|size| sample::positions(rows, size.get()));
        let (name, sampled) = (
            self.name.clone().unwrap_or_else(|| engine.new_id().to_string()),
            sample.as_ref().map(|it| it.len() as u64),
        );
        if let Some(most) = choices.most_rows.filter(|most| sampled.unwrap_or(rows) > *most) {
            let why = format!("it has {rows} rows, and a workbook holds {most}; write the results as .csv");
            return Err(Refusal::Invalid(self.refused(why)));
        }
        if rows == 0 {
            return Ok(Queued { name, rows, sampled, created: 0, columns, table });
        }
        let (file_name, outputs) = (Some(json::clip(&self.file_name, 500)), output_columns(definition));
        let about = About { task: Some(task.clone()), file_name, rows: Some(rows), table: table.clone(), outputs };
        let new = self.new_batch(&name, digests, &about, sample.is_some());
        self.make_way(engine, &new).await?;
        if let Some(sight) = &choices.reuse {
            spool = reuse::fill(self, engine, &mut spool, sight).await?;
        }

        let offer = |rows| engine.submit(task, definition, terms.clone(), Some(new.clone()), rows);
        let mut outcome = offer(spool.jobs(sample.clone())?).await?;
        if let Err(Clash::Key(_)) = outcome {
            spool = keys::reconcile(self, engine, &mut spool, &spellings).await?;
            outcome = offer(spool.jobs(sample)?).await?;
        }
        match outcome {
            Ok(Accepted { batch, created, .. }) => {
                Ok(Queued { name: batch.unwrap_or(name), rows, sampled, created, columns, table })
            }
            Err(Clash::Key(key)) => Err(keys::clash_within(self, &mut spool, key).await?),
            Err(clash) => Err(clash.into()),
        }
    }

    fn new_batch(&self, name: &str, mut digests: Vec<String>, about: &About, is_sample: bool) -> NewBatch {
        let (redo, max_dead) =
            (self.choices.redo.as_ref().map(|(redo, _)| *redo), self.choices.max_dead.map(NonZeroU32::get));
        let attach = match () {
            () if self.name.is_some() => Attach::ByName,
            // A new sample of a file that has finished is a new batch.
            () if is_sample => Attach::WhileUnfinished,
            () if redo.is_some() => Attach::Always,
            () => self.attach,
        };
        let (digest, about) = (digests.remove(0), Some(json::encode(about)));
        NewBatch { name: name.to_owned(), digest, aliases: digests, attach, about, is_sample, max_dead, redo }
    }

    /// Before a sample or a redo, prepares the batch that already has these rows.
    async fn make_way(&self, engine: &Engine, new: &NewBatch) -> Result<(), Refusal> {
        if !new.is_sample && new.redo.is_none() {
            return Ok(());
        }
        let which = self.name.clone().map_or_else(|| Batches::Like(new.digests().cloned().collect()), Batches::Named);
        let earlier =
            engine.store().batches(which).await?.pop().filter(|it| new.digests().any(|own| *own == it.digest));
        let Some(StoredBatch { name, is_sample, .. }) = earlier else {
            // Every row would run, where only some were asked for.
            let is_partial = new.redo.is_some_and(|redo| redo != Redo::All) && self.choices.reuse.is_none();
            let why = "no batch has these very rows, so none can be redone. If the file was edited, use --reuse";
            return if is_partial { Err(Refusal::Invalid(self.refused(why.into()))) } else { Ok(()) };
        };
        if new.is_sample && !is_sample {
            let is_open = |(state, jobs): (&State, &u64)| !state.is_finished() && *jobs > 0;
            let attaches = self.name.is_some() || engine.store().counts(Some(&name)).await?.iter().any(is_open);
            let why =
                format!("all its rows are in the batch {name} already; leave out --sample, or name a new --batch");
            return if attaches { Err(Refusal::Invalid(self.refused(why))) } else { Ok(()) };
        }
        match &self.choices.redo {
            Some(redo) => Ok(redo::end_jobs(engine, &name, redo).await?),
            None => Ok(()),
        }
    }

    fn check(&self, engine: &Engine, file: impl Read + Seek, earlier: &Needs) -> Result<Checked, Refusal> {
        let Order { task, definition, .. } = &self.order;
        let (check, uses) = (definition.input_check(), Uses::of(definition));
        let needed = &with_columns(uses.fields(), &self.key_field);
        let reading =
            Reading { format: Format::of(&self.file_name), encoding: self.encoding, needed, every_row: self.every_row };
        // The same rows for another model or thread are other work.
        let mut digests = vec![Sha256::new_with_prefix(json::encode(&(task, &definition.chosen_model, &self.thread)))];
        let (mut spool, mut spellings) = (Spool::new(&self.scratch)?, Vec::new());
        let (mut rows, mut columns, mut spool_error) = (0, Vec::new(), None);

        let read = self.read(file, reading, &uses, &mut |Row { place, value: input, header }| {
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
        if let Some(header) = header.as_ref().filter(|_| rows == 0) {
            columns.extend(header.names().take(MOST_COLUMNS).cloned());
        }
        let table = header.map(|header| {
            let used = header.columns().filter(|(written, field)| !written.is_empty() || columns.contains(field));
            Table {
                columns: used.map(|(written, field)| (written.clone(), field)).collect(),
                separator: header.separator,
            }
        });
        let digests = digests.into_iter().map(|digest| hex::encode(digest.finalize())).collect();
        Ok(Checked { spool, digests, spellings, rows, columns, table })
    }

    fn read(
        &self,
        mut file: impl Read + Seek,
        reading: Reading,
        uses: &Uses,
        sink: Sink,
    ) -> Result<Option<Header>, String> {
        let (mut head, sheet) = (Vec::new(), self.choices.sheet.as_deref());
        file.by_ref().take(8).read_to_end(&mut head).and_then(|_| file.rewind()).map_err(|error| error.to_string())?;
        if !workbook::is_workbook(&head) {
            return rows::read(file, reading, sink);
        }
        let selection = Selection { sheet, reads_whole_rows: uses.reads_whole_rows(), largest: LARGEST_WORKBOOK };
        workbook::read(BufReader::new(file), selection, reading, sink)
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
    // Only a whole number can be a key, since other numbers have several spellings.
    let is_whole = key.as_str().trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    match key.string().is_some_and(|text| !text.trim().is_empty()) || is_whole {
        true => Ok(key.text().into_owned()),
        false => Err(format!("the key field `{field}` must hold text or a whole number")),
    }
}
