//! Files as values: taking bytes in, and putting them where a model or a tool reads them. No whole file is ever
//! in memory here. `docs/files.md` has the rules.

mod copies;
mod enclosed;
mod kind;
mod spool;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use rienda_actors::fault::Fault;
use rienda_actors::json::Json;
use rienda_actors::store::StoreError;
use rienda_actors::time::{DAY, Timestamp};
use tokio::sync::OnceCell;

pub use self::enclosed::{Enclosed, Encoding};
pub use self::kind::{HEAD, Kind, media_extension};
use self::spool::Spool;
pub use crate::store::files::StoredFile;
use crate::store::files::{CHUNK, FileStore};
use crate::text;

pub const LARGEST_FILE: u64 = 64 << 20;
/// The store's note that holds the secret from which file ids are made.
const KEY: &str = "file_key";
/// Of one file's chunks, how many share a commit.
const WRITTEN_AT_ONCE: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("a file is at most {}", text::size(LARGEST_FILE))]
    TooLarge,
    #[error("the file broke off: {0}")]
    Broken(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot keep a copy of a file in the state folder: {0}")]
    Disk(#[from] std::io::Error),
}

impl FileError {
    /// The fault of a request whose files could not be read. It was not sent, and its lane is not to blame.
    pub fn unsent(self) -> Fault {
        Fault::shortage(format!("its files cannot be read just now: {self}"))
    }
}

/// Adapters are built from the config before the database is open, so each has this handle until then.
#[derive(Clone, Default)]
pub struct Files {
    opened: Arc<OnceLock<Opened>>,
    /// The client who owns the files that this handle takes in. With none, it reads everyone's.
    client: Option<Arc<str>>,
}

struct Opened {
    store: Arc<dyn FileStore>,
    state_dir: PathBuf,
    key: OnceCell<String>,
}

impl Files {
    /// Only for the holder of the state folder's lock, since it removes leftover copies.
    pub fn open(&self, store: Arc<dyn FileStore>, state_dir: PathBuf) {
        copies::remove_leftovers(&state_dir);
        self.opened.get_or_init(|| Opened { store, state_dir, key: OnceCell::new() });
    }

    /// A handle for one client, to which other clients' files do not exist.
    pub fn of(&self, client: Option<&str>) -> Self {
        Self { opened: self.opened.clone(), client: client.map(Into::into) }
    }

    pub fn is_open(&self) -> bool {
        self.opened.get().is_some()
    }

    /// A file in the state folder, which is gone once it is closed.
    pub fn scratch(&self) -> Result<std::fs::File, FileError> {
        Ok(tempfile::tempfile_in(&self.opened()?.state_dir)?)
    }

    fn opened(&self) -> Result<&Opened, StoreError> {
        self.opened.get().ok_or_else(|| StoreError("the database is not open".into()))
    }

    /// The file is durable when this returns, and stays for a day unless a job takes it up.
    pub async fn take(
        &self,
        name: &str,
        pieces: impl Stream<Item = Result<Bytes, String>>,
    ) -> Result<StoredFile, FileError> {
        let opened = self.opened()?;
        let key = opened.key.get_or_try_init(|| crate::store::shared_key(&*opened.store, KEY)).await?;
        let (mut spool, mut pieces) =
            (Spool::new(&opened.state_dir, key, self.client.as_deref())?, std::pin::pin!(pieces));
        while let Some(piece) = pieces.try_next().await.map_err(FileError::Broken)? {
            spool.add(&piece).await?;
        }
        let ((file, chunks), store) = (spool.finish(name).await?, &opened.store);
        if !store.announce_file(&file, Timestamp::now()).await? {
            let put = |(seq, bytes)| {
                let id = &file.id;
                async move { Ok::<_, FileError>(store.put_chunk(id, seq, bytes).await?) }
            };
            chunks.try_for_each_concurrent(WRITTEN_AT_ONCE, put).await?;
            store.complete_file(&file.id).await?;
        }
        Ok(self.find(&file.id).await?.unwrap_or(file))
    }

    pub async fn find(&self, id: &str) -> Result<Option<StoredFile>, StoreError> {
        Ok(self.find_all(vec![id.to_owned()]).await?.pop())
    }

    async fn find_all(&self, mut ids: Vec<String>) -> Result<Vec<StoredFile>, StoreError> {
        ids.retain(|id| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let mut files = if ids.is_empty() { Vec::new() } else { self.opened()?.store.files(ids).await? };
        files.retain(|file| self.client.is_none() || file.client.as_deref() == self.client.as_deref());
        Ok(files)
    }

    /// The files that these values hold.
    pub async fn within(&self, values: &[&Json]) -> Result<Enclosed, FileError> {
        let ids = values.iter().flat_map(|value| value.file_values()).map(|(id, _)| id).collect();
        Ok(Enclosed::new(self.clone(), self.find_all(ids).await?))
    }

    /// Each chunk is read when the one before it has been taken.
    pub fn read(&self, file: &StoredFile) -> BoxStream<'static, Result<Bytes, StoreError>> {
        let (files, file) = (self.clone(), Arc::new(file.clone()));
        let seqs = stream::iter(0..file.size.div_ceil(CHUNK as u64) as i64);
        let chunk = move |seq| {
            let (files, file) = (files.clone(), file.clone());
            async move {
                let chunk = files.opened()?.store.chunk(&file.id, seq).await?;
                chunk.map(Bytes::from).ok_or_else(|| StoreError(format!("the file `{}` is no longer kept", file.name)))
            }
        };
        seqs.then(chunk).boxed()
    }

    pub async fn sweep(&self, now: Timestamp) -> Result<(), StoreError> {
        self.opened()?.store.sweep_files(now - DAY).await
    }
}
