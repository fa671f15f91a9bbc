//! `reload`, `health`, `drain` and `backup`.

use std::fs::{File, Permissions};
use std::io::{Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::fcntl::{AT_FDCWD, AtFlags};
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
    // The file has no name until it is complete, so nothing is left behind if this command is killed.
    let (mut file, mut bytes) = (tempfile::tempfile_in(&folder).map_err(unwritable)?, 0);
    let client = context.client()?;
    let mut response = client.send(client.request(Method::GET, &["backup"])).await?;
    while let Some(chunk) = response.chunk().await.map_err(super::client::disconnected)? {
        file.write_all(&chunk).map_err(unwritable)?;
        bytes += chunk.len() as u64;
    }
    file.set_permissions(Permissions::from_mode(0o600)).and_then(|()| file.sync_all()).map_err(unwritable)?;
    let named = tempfile::Builder::new().make_in(&folder, |name| give_name(&mut file, name)).map_err(unwritable)?;
    named.persist(path).map_err(|failed| unwritable(failed.error))?;
    std::fs::File::open(&folder).and_then(|folder| folder.sync_all()).map_err(unwritable)?;
    context.print(&json!({"file": path.to_string_lossy(), "bytes": bytes}), || {
        format!("Wrote {} ({}).", path.display(), crate::text::size(bytes))
    })
}

/// Where a file with no name cannot be linked, as on NFS, it is copied.
fn give_name(file: &mut File, name: &Path) -> std::io::Result<()> {
    let open = format!("/proc/self/fd/{}", file.as_raw_fd());
    nix::unistd::linkat(AT_FDCWD, &*open, AT_FDCWD, name, AtFlags::AT_SYMLINK_FOLLOW).or_else(|_| {
        let mut copy = File::options().write(true).create_new(true).mode(0o600).open(name)?;
        let copied = file.rewind().and_then(|()| std::io::copy(file, &mut copy)).and_then(|_| copy.sync_all());
        copied.or_else(|error| std::fs::remove_file(name).and(Err(error)))
    })
}
