//! Files on disk, for as long as the command that was passed them runs.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use futures_util::TryStreamExt;
use rienda_actors::json::Json;
use tokio::fs::{DirBuilder, File};
use tokio::io::AsyncWriteExt;

use super::{Enclosed, FileError, Files, StoredFile};

/// In the state folder.
const FOLDER: &str = "rienda.files";

/// They are removed when this is dropped.
#[derive(Default)]
pub struct Copies {
    enclosed: Enclosed,
    folder: PathBuf,
}

impl Files {
    /// The same `owner` gets the same paths, which a program's replay needs.
    pub async fn copy_out(&self, values: &[&Json], owner: &str) -> Result<Copies, FileError> {
        let enclosed = self.within(values).await?;
        if enclosed.is_empty() {
            return Ok(Copies::default());
        }
        let folder = std::path::absolute(&self.opened()?.state_dir)?.join(FOLDER).join(owner);
        let copies = Copies { enclosed, folder };
        for file in copies.enclosed.found.values() {
            DirBuilder::new().recursive(true).mode(0o700).create(copies.folder.join(&file.id)).await?;
            let (mut copy, mut chunks) = (File::create(copies.path(file)).await?, self.read(file));
            while let Some(chunk) = chunks.try_next().await? {
                copy.write_all(&chunk).await?;
            }
            copy.flush().await?;
        }
        Ok(copies)
    }
}

impl Copies {
    /// `value` with a `path` in each file.
    pub fn fill(&self, value: &Json) -> Json {
        self.enclosed.fill(value, |file| Some(("path", self.path(file).display().to_string())))
    }

    fn path(&self, file: &StoredFile) -> PathBuf {
        self.folder.join(&file.id).join(&file.name)
    }
}

impl Drop for Copies {
    fn drop(&mut self) {
        if !self.enclosed.is_empty() {
            remove(&self.folder);
        }
    }
}

/// Removes the copies that a daemon left when it died.
pub fn remove_leftovers(state_dir: &Path) {
    remove(&state_dir.join(FOLDER));
}

fn remove(folder: &Path) {
    if let Some(error) = std::fs::remove_dir_all(folder).err().filter(|error| error.kind() != ErrorKind::NotFound) {
        tracing::warn!(%error, folder = %folder.display(), "cannot remove the copies of files that a command was passed");
    }
}
