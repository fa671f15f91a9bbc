//! The state folder, and the lock that elects its one daemon.

use std::fs::{DirBuilder, DirEntry, File, OpenOptions, Permissions, ReadDir, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use rienda_actors::fleet::HostId;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::Instant;

/// `rienda backup` refuses to write a name like this in the state folder, so no such file is a user's.
pub const PARTIAL_BACKUP: &str = "rienda.backup-";

/// How long another process may have the folder without answering on its socket.
const LONGEST_TURN: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(50);

pub fn socket_path(state_dir: &Path) -> PathBuf {
    state_dir.join("rienda.sock")
}

pub fn database_path(state_dir: &Path) -> PathBuf {
    state_dir.join("rienda.db")
}

/// The file with the id under which the folder's last daemon joined a shared database.
pub fn host_path(state_dir: &Path) -> PathBuf {
    state_dir.join("rienda.host")
}

/// The kernel releases the lock however the process ends.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    /// Waits for a command that settles jobs, and for a daemon that starts or stops. `None` if a daemon answers.
    pub async fn take(path: &Path) -> anyhow::Result<Option<Self>> {
        let began = Instant::now();
        loop {
            let folder = Self::lock(path)?;
            if folder.is_some() || UnixStream::connect(socket_path(path)).await.is_ok() {
                return Ok(folder);
            }
            ensure!(
                began.elapsed() < LONGEST_TURN,
                "another process has been using {} for a minute, and does not answer; let it finish, or end it",
                path.display()
            );
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// `None` if another process has the lock.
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

    /// The id of the folder's last daemon. Since this process has the lock, that daemon has ended.
    pub fn last_host(&self) -> anyhow::Result<Option<HostId>> {
        let record = host_path(&self.path);
        match std::fs::read_to_string(&record) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            last => {
                Ok(Some(last.with_context(|| format!("cannot read {}", record.display()))?).filter(|it| !it.is_empty()))
            }
        }
    }

    pub fn record_host(&self, host: &str) -> anyhow::Result<()> {
        let record = host_path(&self.path);
        std::fs::write(&record, host).with_context(|| format!("cannot keep this host's id in {}", record.display()))
    }

    /// A daemon that died during a backup has left its copy, and SQLite's files beside it.
    pub fn remove_partial_backups(&self) {
        let is_partial = |file: &DirEntry| file.file_name().to_string_lossy().starts_with(PARTIAL_BACKUP);
        let remove_all = |files: ReadDir| files.flatten().filter(is_partial).try_for_each(|file| remove(&file.path()));
        if let Err(error) = self.path.read_dir().and_then(remove_all) {
            tracing::warn!(%error, "cannot remove the {PARTIAL_BACKUP}* files of a backup that was cut short");
        }
    }

    /// Replaces the socket of a daemon that died. `group` may use the socket, and see nothing else here.
    pub fn bind(&self, group: Option<&str>) -> anyhow::Result<UnixListener> {
        // The socket is bound under another name until its mode is set, so that there is no moment when anyone may
        // connect.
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
        if let Some(name) = group {
            let unusable =
                || format!("cannot give the socket to the group `{name}`; it must exist, and this user must be in it");
            let group = nix::unistd::Group::from_name(name)?.with_context(unusable)?;
            for (path, mode) in [(&unready, 0o660), (&self.path, 0o710)] {
                std::os::unix::fs::chown(path, None, Some(group.gid.as_raw())).with_context(unusable)?;
                std::fs::set_permissions(path, Permissions::from_mode(mode))?;
            }
        }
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

pub fn remove(path: &Path) -> std::io::Result<()> {
    std::fs::remove_file(path).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
