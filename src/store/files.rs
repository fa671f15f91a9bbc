//! What a database does for files. A file comes and goes a chunk at a time, so that it holds up no other write.
//!
//! Jobs hold files without a call here: a trigger notes each id in an input or a journal entry, in the write
//! that stores it.

use async_trait::async_trait;
use rienda_actors::store::{Result, Store};
use rienda_actors::time::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

/// The size of every chunk but a file's last. It is part of the stored format, and a multiple of three for base64.
pub const CHUNK: usize = 96 << 10;

/// A file as a value. It may stand anywhere in a job's input.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct StoredFile {
    /// Equal bytes have the same id.
    #[serde(rename = "$file")]
    pub id: String,
    /// The name that these bytes first came with.
    pub name: String,
    /// The media type, from the bytes.
    #[serde(rename = "type")]
    pub media_type: String,
    /// In bytes.
    pub size: u64,
    #[serde(skip)]
    pub client: Option<String>,
}

/// Each method is safe to repeat.
#[async_trait]
pub trait FileStore: Store {
    /// Notes that the file has come once more, and that a job is yet to take it up. Returns whether it is whole.
    async fn announce_file(&self, file: &StoredFile, at: Timestamp) -> Result<bool>;

    async fn put_chunk(&self, id: &str, seq: i64, bytes: Vec<u8>) -> Result<()>;

    /// Nothing finds the file until this is called.
    async fn complete_file(&self, id: &str) -> Result<()>;

    async fn files(&self, ids: Vec<String>) -> Result<Vec<StoredFile>>;

    async fn chunk(&self, id: &str, seq: i64) -> Result<Option<Vec<u8>>>;

    /// Removes the files that nothing holds, unless one has come since `came_before` and is yet to be taken up.
    async fn sweep_files(&self, came_before: Timestamp) -> Result<()>;
}

/// The condition under which `sweep_files` removes a row of `files f`, in either dialect. `$1` is the time.
pub(super) const UNWANTED: &str =
    "(f.untaken = 0 OR f.came_at < $1) AND NOT EXISTS (SELECT 1 FROM file_holds h WHERE h.file = f.id)";
/// How many unwanted files are listed at once.
pub(super) const PORTION: usize = 500;
