//! Jobs as people and programs see them. Fields may be added, and none changed.

mod signals;

use rienda_actors::Gates;
use rienda_actors::client;
use rienda_actors::conversation::Usage;
use rienda_actors::fault::Reason;
use rienda_actors::job::{self, Command, Entry, JobId, OpenHook, Question, State};
use rienda_actors::json::Json;
use rienda_actors::lane::LaneId;
use rienda_actors::money::Money;
use rienda_actors::settings::Settings;
use rienda_actors::store::{Filter, Row, Stored};
use rienda_actors::time::{self, Timestamp};
use serde::{Deserialize, Serialize};
use strum::VariantNames;
use utoipa::ToSchema;
use utoipa::openapi::{Object, ObjectBuilder, Type};

pub use self::signals::{Remembered, Signal, Signalled, ThreadName, Told, ToldCall};

pub fn one_of<T: VariantNames>() -> Object {
    ObjectBuilder::new().schema_type(Type::String).enum_values(Some(T::VARIANTS.iter().copied())).build()
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Job {
    #[schema(value_type = String)]
    pub id: JobId,
    pub task: String,
    pub key: Option<String>,
    pub thread: Option<String>,
    pub batch: Option<String>,
    pub client: Option<String>,
    /// The job that made it.
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    pub parent: Option<JobId>,
    pub priority: i32,
    #[schema(schema_with = one_of::<State>)]
    pub state: State,
    /// Why it waits, is held or died.
    #[schema(value_type = Option<String>)]
    pub reason: Option<Reason>,
    /// The same in words, with what to do about it.
    pub message: Option<String>,
    #[schema(value_type = Value)]
    pub input: Json,
    /// Null until it is done.
    #[schema(value_type = Value)]
    pub output: Json,
    /// The model that last answered.
    #[schema(value_type = Option<String>)]
    pub model: Option<LaneId>,
    /// The model that a fallback stood in for.
    #[schema(value_type = Option<String>)]
    pub fallback_from: Option<LaneId>,
    /// `input_tokens` and `output_tokens`, and two parts of the first: `cached_input_tokens` and `cache_write_tokens`.
    #[schema(value_type = std::collections::BTreeMap<String, u64>)]
    pub usage: Usage,
    /// At the configured prices, with that of its children. It is null if a price is unknown.
    #[schema(value_type = Option<f64>)]
    pub cost: Option<Money>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// When it was to begin, if it was delayed.
    #[serde(default)]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub run_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    pub failures: Vec<FailedRequest>,
    /// The job whose output it took, in place of running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub reused_from: Option<JobId>,
    /// The hooks that it did not deliver itself. Each has `step` and `call_id`, and either `courier`, the job that
    /// goes on trying, or `error`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Object>)]
    pub hooks: Vec<OpenHook>,
    /// Only in the answer to its submission. It opens this job's stream and nothing else, with no token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream_url: Option<String>,
    /// Only where it was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Object>>)]
    pub journal: Option<Vec<Entry>>,
    /// What it asks of a person. This and the next are only for an operator's token and the console.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Object>)]
    pub questions: Vec<Question>,
    /// An agent's first message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
}

impl Job {
    /// For a person, to whom a cost of nothing is no news.
    pub fn notable_cost(&self) -> Option<Money> {
        self.cost.filter(|cost| *cost > Money::ZERO)
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Failure)]
pub struct FailedRequest {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub step: String,
    pub attempt: u32,
    /// The model or tool that was asked.
    pub target: String,
    pub class: String,
    pub status: Option<u16>,
    pub code: Option<String>,
    pub message: String,
    pub request_id: Option<String>,
    /// The wait that the response asked for, in seconds.
    pub wait_s: Option<f64>,
}

impl From<job::Failure> for FailedRequest {
    fn from(job::Failure { at, step, attempt, target, fault }: job::Failure) -> Self {
        let rienda_actors::fault::Fault { class, status, code, message, request_id, wait_s, .. } = fault;
        Self { at, step, attempt, target, class: class.to_string(), status, code, message, request_id, wait_s }
    }
}

/// Turns stored jobs into [`Job`]s.
pub struct Viewer {
    pub gates: Gates,
    pub settings: std::sync::Arc<Settings>,
}

impl Viewer {
    /// The job's reason and message.
    pub fn why(&self, Row { summary, damage, .. }: &Row) -> (Option<Reason>, Option<String>) {
        match (damage, &summary.queue) {
            _ if summary.detail.is_set_aside => (Some(Reason::Unreadable), summary.detail.message.clone()),
            (Some(damage), _) => {
                (Some(Reason::Unreadable), Some(format!("it is stored as {}, but {damage}", summary.state)))
            }
            // Nobody writes to each job of a backlog when its lane stalls or recovers.
            (None, Some(queue)) => {
                self.gates.stalls(queue, &self.settings).into_iter().next().map(|it| (it.reason, it.message)).unzip()
            }
            (None, None) if summary.reason == Some(Reason::Sleep) && summary.detail.message.is_none() => (
                summary.reason,
                summary.wake_at.map(|at| format!("it sleeps until {}", time::show(at, &self.settings.zone))),
            ),
            (None, None) => (summary.reason, summary.detail.message.clone()),
        }
    }

    pub fn job(&self, row: Row, input: &str) -> Job {
        let (reason, message) = self.why(&row);
        let Row {
            id,
            task,
            key,
            thread,
            batch,
            client,
            priority,
            created_at,
            run_at,
            mut ancestors,
            summary,
            damage,
            ..
        } = row;
        // Whoever waits for it must not take a result that is lost for a result of null.
        let is_lost = summary.state == State::Done && damage.is_some() && summary.detail.output.is_null();
        let (cost, detail) = (summary.detail.cost(), summary.detail);
        Job {
            id,
            task,
            key: key.map(|key| client::plain(&key).to_owned()),
            thread: thread.map(|thread| client::plain(&thread).to_owned()),
            client,
            batch,
            parent: ancestors.pop(),
            priority,
            state: if is_lost { State::Dead } else { summary.state },
            reason,
            message,
            input: Json::stored(input).unwrap_or_else(|_| Json::of(input)),
            output: detail.output,
            model: detail.model,
            fallback_from: detail.fallback_from,
            usage: Usage { cost: None, ..detail.usage },
            cost,
            created_at,
            run_at,
            finished_at: summary.finished_at,
            failures: detail.failures.into_iter().map(FailedRequest::from).collect(),
            reused_from: detail.reused_from,
            hooks: detail.hooks,
            stream_url: None,
            journal: None,
            questions: Vec::new(),
            prompt: None,
        }
    }

    pub fn job_with_journal(&self, Stored { row, input, journal }: Stored) -> Job {
        // A damaged journal is when a person most needs to see the rest.
        let readable = journal.iter().filter_map(|entry| {
            let unreadable = |error: &_| tracing::error!(job = %row.id, %error, "a record cannot be read");
            serde_json::from_str(entry).inspect_err(unreadable).ok()
        });
        Job { journal: Some(readable.collect()), ..self.job(row, &input) }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page {
    pub jobs: Vec<Job>,
    /// Pass it as `after` for the next page. It is null only on an empty page, which is the last.
    pub next: Option<i64>,
}

/// Newest first.
#[derive(Debug, Serialize)]
pub struct Findings {
    pub jobs: Vec<Job>,
    /// Pass it as `before` to go on, also after an empty page. It is null at the end.
    pub next: Option<i64>,
}

/// The dead jobs of one task and reason.
#[derive(Debug, Serialize)]
pub struct Cause {
    pub task: String,
    pub reason: Option<Reason>,
    pub jobs: u64,
    /// The latest.
    pub example: Job,
}

/// A command for every job that fits: held ones for a release, and otherwise dead ones.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForMany {
    pub filter: Filter,
    pub command: Command,
}

/// It names `jobs`, a `thread`, a `batch` or a `client`. Only a thread goes with a client, whose it then is.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Erasure {
    #[serde(default)]
    pub jobs: Vec<JobId>,
    pub thread: Option<String>,
    pub batch: Option<String>,
    pub client: Option<String>,
    /// False leaves a large SQLite file to be written anew later. With true, it need name nothing.
    pub scrub: Option<bool>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Erased {
    /// How many jobs, children included.
    pub erased: u64,
    /// These were left, and so was the rest of their families.
    pub unfinished: Vec<JobId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Changed {
    pub jobs: Vec<JobId>,
}
