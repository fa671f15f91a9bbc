//! `batches`, and `jobs --out`.

use std::path::Path;

use rienda_actors::store::Filter;

use super::desk::DeskClient;
use super::exit::Result;
use super::out::Out;
use super::{Context, log, render};
use crate::text::count;

pub async fn list(context: &Context, desk: &DeskClient<'_>) -> Result {
    let (mut batches, mut page) = (Vec::new(), desk.batches(None).await?);
    batches.append(&mut page.batches);
    while page.next.is_some() {
        page = desk.batches(page.next).await?;
        batches.append(&mut page.batches);
    }
    match &batches[..] {
        _ if context.json => batches.iter().try_for_each(|batch| context.print(batch, String::new))?,
        [] => log::note("There are no batches."),
        all => context.print(&(), || render::batches(all))?,
    }
    Ok(())
}

pub async fn write(desk: &DeskClient<'_>, filter: Filter, path: &Path) -> Result {
    let batch = desk.batch(filter.batch.as_deref().unwrap_or_default()).await?;
    let out = Out::check(path, batch.about.file_name.as_deref().map(Path::new))?;
    let (mut draft, mut pages) = (out.begin(batch.about.clone())?, desk.pages(filter));
    while let Some(jobs) = pages.next().await? {
        jobs.iter().try_for_each(|job| draft.push(job))?;
    }
    draft.finish()?;
    let gone = batch.about.rows.filter(|_| !batch.is_sample).unwrap_or(0).saturating_sub(batch.jobs.values().sum());
    if gone > 0 {
        log::note(format!("warning: it lacks {} whose jobs were erased, or are past `keep`.", count(gone, "row")));
    }
    Ok(())
}
