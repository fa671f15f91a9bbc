//! The flags of `run` and `submit`.

use std::num::{IntErrorKind, NonZeroU32, NonZeroU64, ParseIntError};
use std::path::PathBuf;
use std::str::FromStr;

use clap::{ArgGroup, Args};
use rienda_actors::lane::LaneId;
use rienda_actors::money::Money;
use rienda_actors::price::Tier;
use rienda_actors::store::Redo;
use rienda_actors::time::{Period, Timestamp};

use super::{json, word};
use crate::cli::work::Input;

#[derive(Args, Clone)]
#[command(group(ArgGroup::new("what").required(true).args(["input", "file"])))]
pub struct Work {
    /// An agent, a workflow or a program in the config
    pub task: String,
    /// One job's input; @FILE reads it from a file, and - from stdin
    #[arg(long, value_name = "JSON", value_parser = input, allow_hyphen_values = true)]
    pub input: Option<Input>,
    /// One job for each row of a JSONL, JSON, CSV, TSV, XLSX, XLS or ODS file, or each file of a folder; - is stdin
    #[arg(long)]
    pub file: Option<PathBuf>,
    /// The sheet of a workbook that has several
    #[arg(long, value_name = "NAME", conflicts_with = "input")]
    pub sheet: Option<String>,
    /// This column holds paths, from the file's folder, that become files; may be repeated
    #[arg(long, value_name = "COLUMN", conflicts_with = "input")]
    pub attach: Vec<String>,
    /// The file's encoding, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME", conflicts_with = "input", value_parser = crate::intake::rows::encoding)]
    pub encoding: Option<&'static encoding_rs::Encoding>,
    /// Run even rows that look like totals, a note or the header again, or have an error cell
    #[arg(long, conflicts_with = "input")]
    pub every_row: bool,
    /// The same key on the same task is the same job
    #[arg(long, conflicts_with = "file")]
    pub key: Option<String>,
    /// The field of each row that is its key
    #[arg(long, value_name = "FIELD", conflicts_with = "input")]
    pub key_field: Option<String>,
    /// Name the batch; the same name always attaches to it
    #[arg(long, value_name = "NAME", conflicts_with = "input")]
    pub batch: Option<String>,
    /// The most that the batch may spend; the same command with a higher amount goes on
    #[arg(long, value_name = "AMOUNT", conflicts_with = "input", allow_negative_numbers = true)]
    pub max_cost: Option<Money>,
    /// Start no more rows once this many have died
    #[arg(long, value_name = "N", conflicts_with = "input", value_parser = rows::<NonZeroU32>)]
    pub max_dead: Option<NonZeroU32>,
    /// Run only this many rows, from across the file, and say what all will cost
    #[arg(long, value_name = "N", conflicts_with = "input", value_parser = rows::<NonZeroU64>)]
    pub sample: Option<NonZeroU64>,
    /// Give a row the result of an earlier job that was asked the same, if one is kept
    #[arg(long, conflicts_with_all = ["input", "thread"])]
    pub reuse: bool,
    /// Run these rows of the file's last batch anew, with the present config
    #[arg(long, value_name = "ROWS", conflicts_with = "input", ignore_case = true, value_parser = word::<Redo>())]
    pub redo: Option<Redo>,
    /// `batch` uses the vendor's Batch API, which costs less and may take a day for each turn
    #[arg(long, ignore_case = true, value_parser = word::<Tier>())]
    pub tier: Option<Tier>,
    /// Write the rows with their results to an .xlsx, .csv or .jsonl file
    #[arg(long, value_name = "FILE", conflicts_with = "input")]
    pub out: Option<PathBuf>,
    /// Jobs of one thread run one at a time, in order
    #[arg(long, value_name = "NAME")]
    pub thread: Option<String>,
    /// Higher goes first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub priority: Option<i32>,
    /// Use this model in place of the agents' own
    #[arg(long, value_name = "PROVIDER/MODEL")]
    pub model: Option<LaneId>,
    /// Print the results as CSV, beside the input's columns
    #[arg(long, conflicts_with = "input")]
    pub csv: bool,
    /// Begin at this time, such as "2030-01-31 09:00", which is in the config's `timezone` unless it names its own
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    /// Begin after this long, such as 10m
    #[arg(long = "in", value_name = "DURATION", conflicts_with = "at")]
    pub delay: Option<Period>,
    /// How long to sit through a sleep or a wait for a signal [default: 10m], or a vendor's batch [default: no limit]
    #[arg(long, value_name = "DURATION")]
    pub max_wait: Option<Period>,
    /// Print one job's text as it comes
    #[arg(long, conflicts_with = "file")]
    pub stream: bool,
}

/// No JSON begins with `@`, or is `-` alone.
fn input(text: &str) -> Result<Input, String> {
    match text.strip_prefix('@').or((text == "-").then_some(text)) {
        Some(path) => Ok(Input::File(path.into())),
        None => json(text).map(Input::Typed),
    }
}

fn rows<Count: FromStr<Err = ParseIntError>>(text: &str) -> Result<Count, String> {
    text.parse().map_err(|error: ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow => "that is too many rows; leave the flag out to run them all".into(),
        _ => "give a number of rows from 1 up, or leave the flag out to run them all".into(),
    })
}

impl Work {
    pub fn run_at(&self) -> Option<String> {
        self.at.clone().or(self.delay.map(|delay| (Timestamp::now() + delay.0).to_string()))
    }
}
