//! The JSON that the daemon and its clients exchange. Fields may be added, and none changed.

use std::collections::BTreeSet;
use std::num::{NonZeroU32, NonZeroU64};

use rienda_actors::definition::Definition;
use rienda_actors::json::Json;
use rienda_actors::lane::{LaneId, LaneStatus, Remedy};
use rienda_actors::money::Money;
use rienda_actors::price::Tier;
use rienda_actors::store::{Counts, Group, Redo};
use rienda_actors::time::{Period, Timestamp};
use rienda_actors::vendor::Shipment;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::desk::view::{Job, Remembered};
use crate::intake::batch::Table;
use crate::intake::schedule::ScheduleStatus;
use crate::observe::costs::BudgetStatus;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: Problem,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// One of `bad_request`, `unauthorized`, `forbidden`, `not_found`, `refused`, `key_reused` and `unavailable`.
    pub code: String,
    pub message: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Submit {
    /// A task in the config.
    pub task: String,
    /// Any JSON.
    #[schema(value_type = Value)]
    pub input: Json,
    /// The same key on the same task is the same job. The `Idempotency-Key` header does the same.
    pub key: Option<String>,
    /// Jobs of one thread run one at a time, in order.
    pub thread: Option<String>,
    /// Higher goes first. The default is 0.
    pub priority: Option<i32>,
    /// `PROVIDER/MODEL`, in place of the agents' own.
    #[schema(value_type = Option<String>)]
    pub model: Option<LaneId>,
    /// `batch` sends its model requests through the vendor's Batch API, and `standard` does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub tier: Option<Tier>,
    /// When it is to begin, such as `2030-01-31T09:00:00Z`. A time that names no zone is in the daemon's `timezone`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_at: Option<String>,
}

/// The query of a batch, whose body is the file.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SubmitBatch {
    pub task: String,
    pub file_name: Option<String>,
    pub batch: Option<String>,
    pub key_field: Option<String>,
    pub thread: Option<String>,
    pub priority: Option<i32>,
    pub model: Option<LaneId>,
    /// From here on all but `wait` are left out unless they are set, since an older daemon refuses them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub every_row: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_at: Option<String>,
    /// The caller will read the results, and then close the batch.
    #[serde(default)]
    pub wait: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_dead: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample: Option<NonZeroU64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reuse: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redo: Option<Redo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<Tier>,
    /// More rows are refused, since the caller's workbook could not hold their results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub most_rows: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Batch {
    pub batch: String,
    pub rows: u64,
    pub created: u64,
    pub columns: Vec<String>,
    /// The properties of the task's `output_schema`.
    pub output_columns: Vec<String>,
    /// When its new jobs begin, with the zone, if they are delayed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub begins: Option<String>,
    /// How many of the rows were chosen, for a sample.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampled: Option<u64>,
    /// The columns as they were written, if the file is a table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<Table>,
    /// `batch` if any of its agents uses a vendor's Batch API.
    #[serde(default)]
    pub tier: Tier,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Survey {
    pub task: String,
    pub group: Option<Group>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Definitions {
    /// A digest of the config as the daemon read it.
    pub config: String,
    pub current: Option<std::sync::Arc<Definition>>,
    /// The definitions that the group's jobs were stored with.
    pub stored: Vec<InUse>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InUse {
    pub definition: Definition,
    pub jobs: u64,
    pub unfinished: u64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BatchName {
    pub batch: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Follow {
    #[serde(flatten)]
    pub group: Group,
    /// The cursor of the last job that the caller already has.
    #[serde(default)]
    pub after: i64,
    /// How long to sit through sleeps and waits for signals.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_wait: Option<Period>,
    /// Asks for [`Frame::Spent`] lines, which an older caller would not know.
    #[serde(default)]
    pub with_spent: bool,
}

/// One line of the answer to a [`Follow`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Frame {
    Job {
        cursor: i64,
        job: Box<Job>,
    },
    Progress(Counts),
    /// What the batch has cost so far.
    Spent(Money),
    /// The last line. Where jobs are unfinished, `stuck` says what they wait for.
    End {
        stuck: Vec<String>,
        /// The kinds of advice among those.
        #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
        remedies: BTreeSet<Remedy>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub pid: u32,
    pub started_at: Timestamp,
    pub listen: Option<std::net::SocketAddr>,
    pub draining: bool,
    pub jobs: Counts,
    pub lanes: Vec<LaneStatus>,
    /// The lanes of tools. `model` is the tool's name.
    pub tools: Vec<LaneStatus>,
    pub schedules: Vec<ScheduleStatus>,
    /// All that share the database, this one included. Empty on SQLite.
    pub hosts: Vec<rienda_actors::fleet::HostStatus>,
    /// The features that wait until every host is upgraded.
    #[serde(default)]
    pub withheld: Vec<String>,
    /// The daily and monthly budgets.
    #[serde(default)]
    pub budgets: Vec<BudgetStatus>,
    #[serde(default)]
    pub vendor_batches: Vec<Shipment>,
    /// How many jobs have a question for a person.
    #[serde(default)]
    pub inbox: u64,
    /// Each entry of the config that lacks a secret, and which.
    #[serde(default)]
    pub disabled: Vec<String>,
    /// Why the store takes no writes.
    #[serde(default)]
    pub trouble: Option<String>,
}

/// A link that signs one browser in to the console.
#[derive(Debug, Serialize, Deserialize)]
pub struct ConsoleLink {
    pub url: String,
    /// The same, past any proxy.
    pub local_url: String,
    pub until: Timestamp,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reloaded {
    pub disabled: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Drain {
    pub draining: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallTool {
    pub tool: String,
    pub args: Json,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Called {
    pub result: Json,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct History {
    /// The job's messages. There are several only if a webhook has gathered them.
    pub inputs: Vec<Json>,
    pub earlier: Vec<Remembered>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Once {
    pub key: String,
    /// How the command ended, after the caller was told to run it.
    pub ran: Option<OnceRan>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OnceRan {
    pub call_id: String,
    /// Null if a signal ended it.
    pub exit_status: Option<u16>,
    pub stdout: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum OnceTurn {
    Run { call_id: String },
    Done { stdout: String },
}
