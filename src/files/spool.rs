//! A file on its way in. It waits on disk, since its id is known only at its end.

use std::path::Path;

use futures_util::{Stream, stream};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};

use super::{CHUNK, FileError, HEAD, LARGEST_FILE, StoredFile, kind};

/// What file systems allow.
const LONGEST_NAME: usize = 255;

pub struct Spool {
    disk: File,
    digest: Hmac<Sha256>,
    client: Option<String>,
    size: u64,
    head: Vec<u8>,
    /// The bytes of a character that is not complete yet. `None` once the file has proved not to be UTF-8.
    undecoded: Option<Vec<u8>>,
}

impl Spool {
    pub fn new(folder: &Path, key: &str, client: Option<&str>) -> Result<Self, FileError> {
        let digest = Hmac::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length");
        let (disk, digest) =
            (File::from_std(tempfile::tempfile_in(folder)?), Mac::chain_update(digest, client.unwrap_or_default()));
        Ok(Self {
            disk,
            digest: digest.chain_update([0]),
            client: client.map(Into::into),
            size: 0,
            head: Vec::new(),
            undecoded: Some(Vec::new()),
        })
    }

    pub async fn add(&mut self, piece: &[u8]) -> Result<(), FileError> {
        self.size += piece.len() as u64;
        if self.size > LARGEST_FILE {
            return Err(FileError::TooLarge);
        }
        self.digest.update(piece);
        self.head.extend(piece.iter().take(HEAD - self.head.len()));
        self.undecoded = self.undecoded.take().and_then(|mut bytes| {
            bytes.extend_from_slice(piece);
            match str::from_utf8(&bytes) {
                Ok(_) => Some(Vec::new()),
                Err(error) => error.error_len().is_none().then(|| bytes[error.valid_up_to()..].to_vec()),
            }
        });
        Ok(self.disk.write_all(piece).await?)
    }

    /// The file, and its chunks with their numbers.
    pub async fn finish(
        mut self,
        name: &str,
    ) -> Result<(StoredFile, impl Stream<Item = Result<(i64, Vec<u8>), FileError>> + use<>), FileError> {
        self.disk.flush().await?;
        self.disk.rewind().await?;
        let file = StoredFile {
            id: hex::encode(&self.digest.finalize().into_bytes()[..16]),
            name: plain_name(name),
            media_type: kind::media_type(&self.head, self.undecoded.is_some_and(|rest| rest.is_empty())).into(),
            size: self.size,
            client: self.client,
        };
        let chunks = stream::try_unfold((self.disk, 0), |(mut disk, seq)| async move {
            let mut bytes = Vec::with_capacity(CHUNK);
            let length = (&mut disk).take(CHUNK as u64).read_to_end(&mut bytes).await?;
            Ok((length > 0).then_some(((seq, bytes), (disk, seq + 1))))
        });
        Ok((file, chunks))
    }
}

/// The name is used for copies on disk, so folders are stripped. A name that is too long keeps its end, which says
/// more.
fn plain_name(name: &str) -> String {
    let name = name.rsplit(['/', '\\']).next().unwrap_or(name).replace(char::is_control, " ");
    match &name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST_NAME))..] {
        "" | "." | ".." => "file".into(),
        name => name.into(),
    }
}
