//! A file becomes a batch: checked whole, then stored whole, and never all in memory.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::PathBuf;

use rienda_actors::store::{Attach, NewBatch, NewJob, StoreError};
use rienda_actors::{Engine, json};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::rows::{self, Format, plain};
use super::{Order, Refusal, check_name, new_job};
use crate::text::did_you_mean;

pub const LARGEST_FILE: u64 = 1 << 30;
const MOST_ROWS: u64 = 2_000_000;
const MOST_COLUMNS: usize = 1000;

pub struct Batch {
    pub order: Order,
    /// For messages, and for its extension.
    pub file_name: String,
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
    spool: File,
    digest: String,
    rows: u64,
    columns: Vec<String>,
}

impl Batch {
    pub async fn submit(self, engine: &Engine, file: impl Read + Send + 'static) -> Result<Queued, Refusal> {
        self.name.iter().try_for_each(|name| check_name("batch name", name)).map_err(Refusal::Invalid)?;
        let ids = engine.clone();
        let checking = tokio::task::spawn_blocking(move || self.check(&ids, file).map(|checked| (self, checked)));
        let (batch, Checked { spool, digest, rows, columns }) = checking.await.map_err(scratch_failed)??;

        let attach = if batch.name.is_some() { Attach::ByName } else { batch.attach };
        let name = batch.name.unwrap_or_else(|| engine.new_id().to_string());
        let jobs = BufReader::new(spool).lines();
        let jobs =
            jobs.map(|line| serde_json::from_str::<NewJob>(&line.map_err(scratch_failed)?).map_err(scratch_failed));
        let (Order { task, definition, priority }, new) =
            (&batch.order, NewBatch { name: name.clone(), digest, aliases: Vec::new(), attach });
        let accepted = engine.submit(task, definition, *priority, Some(new), jobs).await??;
        Ok(Queued { name: accepted.batch.unwrap_or(name), rows, created: accepted.created, columns })
    }

    fn check(&self, engine: &Engine, file: impl Read) -> Result<Checked, Refusal> {
        let check = self.order.definition.input_check();
        let mut needed = check.fields();
        // A column that is both takes the task's spelling.
        needed.extend(self.key_field.clone().filter(|key| needed.iter().all(|field| plain(field) != plain(key))));
        let mut spool = BufWriter::new(tempfile::tempfile_in(&self.scratch).map_err(scratch_failed)?);
        // The same rows for another model or thread are other work.
        let mut digest = Sha256::new_with_prefix(json::encode(&(
            &self.order.task,
            &self.order.definition.chosen_model,
            &self.thread,
        )));
        let (mut rows, mut columns, mut spool_error) = (0, Vec::new(), None);

        let read = rows::read(file, Format::of(&self.file_name), &needed, &mut |input| {
            rows += 1;
            if rows > MOST_ROWS {
                return Err(format!("a batch has at most {MOST_ROWS} rows; split the file"));
            }
            check
                .check(&input)
                .map_err(|why| format!("{why}, and `{}` needs it{}", self.order.task, has_fields(&input)))?;
            let key = self.key_field.as_ref().map(|field| key_of(&input, field)).transpose()?;
            let job = new_job(engine.new_id(), &input, key, self.thread.clone())?;
            digest.update(json::encode(&(&job.input, job.key.as_ref().map(|keyed| &keyed.key))));
            for (name, _) in input.as_object().into_iter().flatten() {
                if columns.len() < MOST_COLUMNS && !columns.contains(name) {
                    columns.push(name.clone());
                }
            }
            writeln!(spool, "{}", json::encode(&job)).map_err(|error| spool_error.insert(error).to_string())
        });
        spool_error.map_or(Ok(()), |error| Err(scratch_failed(error)))?;
        read.map_err(|why| Refusal::Invalid(format!("{}, {why}. Nothing was queued.", self.file_name)))?;
        if rows == 0 {
            return Err(Refusal::Invalid(format!("{} has no rows, so there is nothing to run", self.file_name)));
        }
        let mut spool = spool.into_inner().map_err(scratch_failed)?;
        spool.rewind().map_err(scratch_failed)?;
        Ok(Checked { spool, digest: hex::encode(digest.finalize()), rows, columns })
    }
}

pub fn scratch_failed(error: impl std::fmt::Display) -> StoreError {
    StoreError(format!("cannot keep the batch in the state folder ({error}); make room there and try again"))
}

fn field_names(input: &Value) -> impl Iterator<Item = &str> {
    input.as_object().into_iter().flatten().map(|(name, _)| name.as_str())
}

fn has_fields(input: &Value) -> String {
    let names = field_names(input).collect::<Vec<_>>().join(", ");
    if names.is_empty() { names } else { format!(" (the row has {})", json::clip(&names, 200)) }
}

fn key_of(input: &Value, field: &str) -> Result<String, String> {
    let respelt = || input.get(field_names(input).find(|name| plain(name) == plain(field))?);
    match input.get(field).or_else(respelt) {
        Some(Value::String(key)) if !key.trim().is_empty() => Ok(key.clone()),
        // A float may have been rounded, so that two keys became one.
        Some(Value::Number(key)) if !key.is_f64() => Ok(key.to_string()),
        Some(_) => Err(format!("the key field `{field}` must hold text, or a whole number of up to 19 digits")),
        None => Err(format!("there is no key field `{field}` ({})", did_you_mean(field, field_names(input)))),
    }
}
