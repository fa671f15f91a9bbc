//! The state folder, and the lock that elects its one daemon.

use std::fs::{DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use tokio::net::UnixListener;

pub fn socket_path(state_dir: &Path) -> PathBuf {
    state_dir.join("rienda.sock")
}

/// The kernel releases the lock however the process ends.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    /// `None` if another daemon has it.
    pub fn lock(path: &Path) -> anyhow::Result<Option<Self>> {
        let unusable = || format!("cannot use the state folder {}; check `state_dir` and its owner", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(unusable)?;
        let lock = OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path.join("rienda.lock"))
            .with_context(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self { path: path.to_owned(), _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(unusable),
        }
    }

    pub fn database(&self) -> PathBuf {
        self.path.join("rienda.db")
    }

    /// Replaces the socket of a daemon that died.
    pub fn bind(&self) -> anyhow::Result<UnixListener> {
        // It gets its mode under another name, so that there is no moment at which anyone may connect.
        let (socket, unready) = (socket_path(&self.path), self.path.join("rienda.next"));
        let failed = || {
            format!(
                "cannot make the socket {}; its path must be under 100 bytes, so try a shorter `state_dir`",
                socket.display()
            )
        };
        remove(&unready)?;
        let listener = UnixListener::bind(&unready).with_context(failed)?;
        std::fs::set_permissions(&unready, Permissions::from_mode(0o600))?;
        std::fs::rename(&unready, &socket)?;
        Ok(listener)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Err(error) = remove(&socket_path(&self.path)) {
            tracing::warn!(%error, "cannot remove the socket");
        }
    }
}

fn remove(path: &Path) -> std::io::Result<()> {
    std::fs::remove_file(path).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
