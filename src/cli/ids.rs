//! Job ids as people type them: whole, or only their beginning or their end.

use rienda_actors::CommandError;
use rienda_actors::job::JobId;
use rienda_actors::store::Filter;

use super::desk::DeskClient;
use super::exit::{Exit, Result};

/// Fewer characters would too often be a slip that happens to fit another job.
const SHORTEST: usize = 5;
const WHOLE: usize = 20;

/// Completes a partial id, which costs a request and a scan of every job. A whole id costs nothing.
pub async fn complete(desk: &DeskClient<'_>, typed: &JobId) -> Result<JobId> {
    let part = typed.as_str();
    if part.len() >= WHOLE {
        return Ok(typed.clone());
    }
    if part.len() < SHORTEST {
        return Err(Exit::Usage(format!("`{part}` is too short for an id; give {SHORTEST} characters or more")));
    }
    let (mut pages, mut found) = (desk.pages(Filter::default()), Vec::new());
    while found.len() < 2
        && let Some(jobs) = pages.next().await?
    {
        let ids = jobs.into_iter().map(|job| job.id);
        found.extend(ids.filter(|id| id.as_str().starts_with(part) || id.as_str().ends_with(part)));
    }
    match &*found {
        [] => Err(Exit::Refused(CommandError::NoSuchJob(typed.clone()).to_string())),
        [id] => Ok(id.clone()),
        [a, b, ..] => Err(Exit::Usage(format!("`{part}` fits both {a} and {b}; ids differ most at their end"))),
    }
}
