//! The console's lists: a search, the threads, the inbox and the causes of death.

use rienda_actors::CommandError;
use rienda_actors::job::JobId;
use rienda_actors::json::{Json, clip};
use rienda_actors::store::Filter;

use super::view::{Cause, Findings, Job, Viewer};
use super::{Desk, DeskError, Result, stored};
use crate::store::PAGE_BYTES;
use crate::store::search::{Among, Found, Search};

/// The longest text in a brief job, in characters.
const GLIMPSE: usize = 300;
/// A larger input or output is shown as the beginning of its text.
const LARGEST_BRIEF: usize = 4 << 10;

impl Desk {
    /// The jobs are [`brief`] unless they are wanted `whole`.
    pub async fn search(&self, mut search: Search, whole: bool) -> Result<Findings> {
        let (viewer, reason) = (self.viewer().await, search.filter.reason);
        search.filter =
            Filter { any_queued: reason.is_some_and(|it| viewer.gates.may_stall(it)), ..stored(&search.filter) };
        // A whole id finds its job at once, however old that is.
        if let (Among::All, None, Some(text)) = (&search.among, &search.filter.batch, &search.text) {
            search.filter.id = self.view(&viewer, &text.clone().into()).await?.map(|job| job.id);
        }
        let Found { jobs: found, next } = self.database.select().search(&search).await?;
        let (mut jobs, mut bytes) = (Vec::new(), 0);
        for (cursor, id) in found {
            let job = if search.among == Among::Inbox {
                self.find_asking(&id).await?
            } else {
                self.view(&viewer, &id).await?
            };
            let Some(job) = job.filter(|job| reason.is_none() || job.reason == reason) else { continue };
            let job = if whole { job } else { brief(job) };
            let calls = job.questions.iter().filter_map(|question| question.call.as_ref()).map(|call| &call.args);
            bytes += calls.chain([&job.input, &job.output]).map(|json| json.as_str().len()).sum::<usize>();
            jobs.push(job);
            if bytes >= PAGE_BYTES {
                return Ok(Findings { jobs, next: Some(cursor) });
            }
        }
        Ok(Findings { jobs, next })
    }

    pub async fn causes(&self) -> Result<Vec<Cause>> {
        let (viewer, mut causes) = (self.viewer().await, Vec::new());
        for deaths in self.database.select().deaths().await? {
            let Some(example) = self.view(&viewer, &deaths.latest).await?.map(brief) else { continue };
            causes.push(Cause { task: example.task.clone(), reason: example.reason, jobs: deaths.jobs, example });
        }
        Ok(causes)
    }

    pub async fn inbox_size(&self) -> Result<u64> {
        Ok(self.database.select().inbox_size().await?)
    }

    async fn view(&self, viewer: &Viewer, id: &JobId) -> Result<Option<Job>> {
        Ok(self.find(id).await?.map(|found| viewer.job(found.row, &found.input)))
    }

    async fn find_asking(&self, id: &JobId) -> Result<Option<Job>> {
        match self.job_explained(id).await {
            Err(DeskError::Command(CommandError::NoSuchJob(_))) => Ok(None),
            job => Ok(Some(Job { journal: None, prompt: None, ..job? })),
        }
    }
}

/// Enough of it for a row of a list.
fn brief(job: Job) -> Job {
    Job { input: glimpse(&job.input), output: glimpse(&job.output), failures: Vec::new(), ..job }
}

fn glimpse(value: &Json) -> Json {
    Some(clip_texts(value))
        .filter(|it| it.as_str().len() <= LARGEST_BRIEF)
        .unwrap_or_else(|| Json::of(&clip(value.as_str(), GLIMPSE)))
}

fn clip_texts(value: &Json) -> Json {
    match value.string() {
        _ if value.as_str().len() <= GLIMPSE => value.clone(),
        Some(text) => Json::of(&clip(&text, GLIMPSE)),
        None if value.is_list() => Json::list(value.items().take(LARGEST_BRIEF).map(|item| clip_texts(&item))),
        None if value.is_object() => Json::object(value.fields().iter().map(|(name, field)| (name, clip_texts(field)))),
        None => value.clone(),
    }
}
