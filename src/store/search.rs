//! Finds jobs for the console, newest first. No query here costs more with a million jobs than with ten thousand.

use rienda_actors::job::JobId;
use rienda_actors::json::encode;
use rienda_actors::store::{Filter, Result};

use super::query;
use super::select::{Dialect, Select, Values, containing};

/// How many jobs one search looks at, taken from the index that narrows it most.
const WINDOW: usize = 10_000;
/// A larger input is not searched.
const LARGEST_TEXT: usize = 64 << 10;
/// The conditions of `jobs_inbox` and `jobs_chatting`.
const IN_INBOX: &str = "(j.needs_person OR j.state = 'held')";
const IN_CHAT: &str = "j.thread NOT LIKE '%.hook'";

#[derive(Clone, Default, PartialEq)]
pub enum Among {
    #[default]
    All,
    Inbox,
    /// The latest job of each thread.
    Threads,
    ChildrenOf(JobId),
}

#[derive(Clone, Default)]
pub struct Search {
    pub among: Among,
    pub filter: Filter,
    /// A piece of its id, key, thread, input, output or message.
    pub text: Option<String>,
    pub before: Option<i64>,
    pub limit: usize,
}

pub struct Found {
    /// Each with its cursor.
    pub jobs: Vec<(i64, JobId)>,
    /// Where to go on, unless every job has been looked at.
    pub next: Option<i64>,
}

/// The dead jobs of one task and reason.
pub struct Deaths {
    pub jobs: u64,
    pub latest: JobId,
}

impl dyn Select {
    pub async fn search(&self, search: &Search) -> Result<Found> {
        let (dialect, mut values) = (self.dialect(), Values::default());
        let window = search.window(dialect, &mut values);
        let (end, end_values) =
            (format!("SELECT min(place) FROM ({window}) w HAVING count(*) = {WINDOW}"), values.clone());
        let conditions = search.conditions(dialect, &mut values);
        let fitting = format!("FROM ({window}) w CROSS JOIN jobs j WHERE j.n = w.n{conditions}");
        let jobs = match search.among {
            Among::Threads => {
                format!(
                    "SELECT n, id FROM jobs WHERE n IN (SELECT max(j.n) {fitting} GROUP BY j.thread) ORDER BY n DESC"
                )
            }
            _ => format!("SELECT w.place, j.id {fitting} ORDER BY w.place DESC"),
        };
        let sql = format!("{jobs} LIMIT {}", values.number(search.limit as i64));
        let jobs = Vec::from_iter(self.select(sql, values).await?.into_iter().map(|(place, [id])| (place, id.into())));
        let next = match jobs.last() {
            Some((last, _)) if jobs.len() == search.limit => Some(*last),
            _ => self.number(end, end_values).await?,
        };
        Ok(Found { jobs, next })
    }

    /// The most frequent first. It reads an index that holds only the dead.
    pub async fn deaths(&self) -> Result<Vec<Deaths>> {
        let sql = format!(
            "SELECT jobs, (SELECT id FROM jobs WHERE n = latest) FROM (
                 SELECT count(*) AS jobs, max(n) AS latest FROM {} WHERE state = 'dead' GROUP BY task, reason) causes
             ORDER BY 1 DESC, latest DESC LIMIT 100",
            self.dialect().jobs_by("jobs_dead")
        );
        let found = self.select(sql, Values::default()).await?.into_iter();
        Ok(found.map(|(jobs, [id])| Deaths { jobs: jobs.unsigned_abs(), latest: id.into() }).collect())
    }

    pub async fn inbox_size(&self) -> Result<u64> {
        let sql = format!("SELECT count(*) FROM {} WHERE {IN_INBOX}", self.dialect().jobs_by("jobs_inbox"));
        Ok(self.number(sql, Values::default()).await?.map_or(0, i64::unsigned_abs))
    }
}

impl Search {
    /// A query for the `place` and `n` of the jobs to look at.
    fn window(&self, dialect: &Dialect, values: &mut Values) -> String {
        let of_jobs = |table: String, condition: String| (table, condition, "j.n", "j.n");
        let mut by = |table, column: &str, value: &str| of_jobs(table, format!("{column} = {}", values.text(value)));
        let (table, condition, place, n) = match (&self.among, &self.filter) {
            (Among::Inbox, _) => of_jobs(dialect.jobs_by("jobs_inbox"), IN_INBOX.into()),
            (Among::Threads, _) => of_jobs(dialect.jobs_by("jobs_chatting"), IN_CHAT.into()),
            (Among::ChildrenOf(parent), _) => {
                let parent = values.text(parent.as_str());
                let line = format!("SELECT coalesce(ancestors || ' ', '') || id FROM jobs WHERE id = {parent}");
                of_jobs(dialect.jobs_by("jobs_children"), format!("j.ancestors = ({line})"))
            }
            (_, Filter { id: Some(id), .. }) => by("jobs j".into(), "j.id", id.as_str()),
            (_, Filter { batch: Some(name), .. }) => {
                let batch = format!("batch = (SELECT n FROM batches WHERE name = {})", values.text(name));
                ("batch_rows r".into(), batch, "r.position", "r.job")
            }
            (_, Filter { thread: Some(name), .. }) => by(dialect.thread_jobs.into(), "j.thread", name),
            (_, Filter { state: Some(state), .. }) => by(dialect.jobs_by("jobs_state"), "j.state", state.into()),
            (_, Filter { client: Some(name), .. }) => by(dialect.jobs_by("jobs_client"), "j.client", name),
            _ => of_jobs("jobs j".into(), "true".into()),
        };
        let before = values.number(self.before.unwrap_or(i64::MAX));
        format!(
            "SELECT {place} AS place, {n} AS n FROM {table} WHERE {condition} AND {place} < {before}
             ORDER BY {place} DESC LIMIT {WINDOW}"
        )
    }

    /// On a job `j` of the window. Each begins with `AND`.
    fn conditions(&self, dialect: &Dialect, values: &mut Values) -> String {
        let filter = Filter { batch: None, ..self.filter.clone() };
        let named = query::conditions(&filter).into_iter().map(|(sql, value)| sql.replace('?', &values.text(value)));
        let mut conditions = Vec::from_iter(named);
        if let Some(text) = &self.text {
            // Inputs and outputs are stored as JSON, in which a quotation mark has a backslash before it.
            let quoted = encode(text);
            let [plain, json] = [&**text, &quoted[1..quoted.len() - 1]]
                .map(|text| format!("{} {} ESCAPE '!'", dialect.like, values.text(&containing(text))));
            conditions.push(format!(
                "(j.id {plain} OR j.key {plain} OR j.thread {plain}
                  OR (octet_length(j.detail) <= {LARGEST_TEXT} AND j.detail {json})
                  OR (SELECT body {json} FROM inputs WHERE job = j.n AND octet_length(body) <= {LARGEST_TEXT}))"
            ));
        }
        conditions.iter().map(|condition| format!(" AND {condition}")).collect()
    }
}
