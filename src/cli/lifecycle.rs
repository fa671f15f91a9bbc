//! `reload`, `health`, `drain` and `backup`.

use std::io::Write;
use std::path::Path;

use reqwest::Method;
use serde_json::json;

use super::exit::{Exit, Result};
use super::{Context, log, render};
use crate::server::view::{Drain, Reloaded, Status};

pub async fn reload(context: &Context) -> Result {
    let reloaded: Reloaded = context.client()?.post(&["reload"], &()).await?;
    reloaded.disabled.iter().for_each(|note| log::note(format!("note: {note}")));
    context.print(&reloaded, || "The daemon has taken up the config.".into())
}

pub async fn health(context: &Context) -> Result {
    context.client()?.check_health().await?;
    context.print(&json!({"healthy": true}), || "ok".into())
}

pub async fn drain(context: &Context, resume: bool) -> Result {
    let status: Status = context.client()?.post(&["drain"], &Drain { draining: !resume }).await?;
    context.print(&status, || match status.draining {
        true => format!(
            "Drained: {}.\nNo job starts until a restart, or `rienda drain --resume`.",
            render::tally(&status.jobs)
        ),
        false => "The daemon starts jobs again.".into(),
    })
}

/// The daemon sends the copy, since it may not be allowed to write where the operator can.
pub async fn backup(context: &Context, path: &Path) -> Result {
    let unwritable = |error: std::io::Error| Exit::Usage(format!("cannot write {}: {error}", path.display()));
    let folder = Path::new(".").join(path.parent().unwrap_or(Path::new(""))).canonicalize().map_err(unwritable)?;
    let is_live = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("rienda."));
    if is_live && crate::config::state_dir(&context.config_path)?.canonicalize().is_ok_and(|state| state == folder) {
        return Err(Exit::Usage("that is one of the daemon's own files; choose another place".into()));
    }
    // It takes the place of an earlier backup only once it is whole.
    let (mut file, mut bytes) = (tempfile::NamedTempFile::new_in(&folder).map_err(unwritable)?, 0);
    let client = context.client()?;
    let mut response = client.send(client.request(Method::GET, &["backup"])).await?;
    while let Some(chunk) = response.chunk().await.map_err(super::client::disconnected)? {
        file.write_all(&chunk).map_err(unwritable)?;
        bytes += chunk.len() as u64;
    }
    file.as_file().sync_all().map_err(unwritable)?;
    file.persist(path).map_err(|failed| unwritable(failed.error))?;
    std::fs::File::open(&folder).and_then(|folder| folder.sync_all()).map_err(unwritable)?;
    context.print(&json!({"file": path.to_string_lossy(), "bytes": bytes}), || {
        format!("Wrote {} ({}).", path.display(), crate::text::size(bytes))
    })
}
