//! Files on disk, for as long as the command that was passed them runs.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use futures_util::TryStreamExt;
use rienda_actors::json::Json;
use tokio::fs::{DirBuilder, File};
use tokio::io::AsyncWriteExt;

use super::{FileError, Files, StoredFile};

/// In the state folder.
const FOLDER: &str = "rienda.files";

/// They are removed when this is dropped.
pub struct Copies(Option<PathBuf>);

impl Files {
    /// `value` with a `path` in each file. The same `owner` gets the same paths, which a program's replay needs.
    pub async fn copy_out(&self, value: &Json, owner: &str) -> Result<(Json, Copies), FileError> {
        let enclosed = self.within(&[value]).await?;
        if enclosed.is_empty() {
            return Ok((value.clone(), Copies(None)));
        }
        let folder = std::path::absolute(&self.opened()?.state_dir)?.join(FOLDER).join(owner);
        let (copies, path) = (Copies(Some(folder.clone())), |file: &StoredFile| folder.join(&file.id).join(&file.name));
        for file in enclosed.found.values() {
            DirBuilder::new().recursive(true).mode(0o700).create(folder.join(&file.id)).await?;
            let (mut copy, mut chunks) = (File::create(path(file)).await?, enclosed.files.read(file));
            while let Some(chunk) = chunks.try_next().await? {
                copy.write_all(&chunk).await?;
            }
            copy.flush().await?;
        }
        Ok((enclosed.fill(value, |file| Some(("path", path(file).display().to_string()))), copies))
    }
}

impl Drop for Copies {
    fn drop(&mut self) {
        self.0.iter().for_each(|folder| remove(folder));
    }
}

/// Those of a daemon that died.
pub fn remove_leftovers(state_dir: &Path) {
    remove(&state_dir.join(FOLDER));
}

fn remove(folder: &Path) {
    if let Some(error) = std::fs::remove_dir_all(folder).err().filter(|error| error.kind() != ErrorKind::NotFound) {
        tracing::warn!(%error, folder = %folder.display(), "cannot remove the copies of files that a command was passed");
    }
}
