//! The files of one request. Its body is made with a short marker for each, and sent with the bytes in their place.

use std::collections::{BTreeMap, BTreeSet};
use std::future::ready;

use axum::body::Bytes;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use rienda_actors::json::Json;
use rienda_actors::store::StoreError;

use super::{FileError, Files, StoredFile};

#[derive(Default)]
pub struct Enclosed {
    files: Files,
    pub(super) found: BTreeMap<String, StoredFile>,
    /// Begins each marker. It is new for each request, so no text of a user's or a model's can hold one.
    nonce: String,
}

/// How a file's bytes are written into a body.
#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Base64,
    /// Base64 as a value of a form.
    FormBase64,
    /// UTF-8, as the inside of a JSON string.
    JsonText,
}

impl Encoding {
    fn apply(self, chunk: &[u8]) -> Bytes {
        match self {
            Self::Base64 => BASE64_STANDARD.encode(chunk).into(),
            Self::FormBase64 => String::from_iter(form_urlencoded::byte_serialize(&Self::Base64.apply(chunk))).into(),
            // A chunk may end inside a character, so this goes by bytes.
            Self::JsonText => {
                let mut text = Vec::with_capacity(chunk.len());
                for &byte in chunk {
                    match byte {
                        b'"' | b'\\' => text.extend([b'\\', byte]),
                        b'\n' => text.extend(br"\n"),
                        ..b' ' => text.extend(format!(r"\u{byte:04x}").bytes()),
                        _ => text.push(byte),
                    }
                }
                text.into()
            }
        }
    }
}

impl Enclosed {
    pub fn new(files: Files, found: Vec<StoredFile>) -> Self {
        let nonce = if found.is_empty() { String::new() } else { format!("{:032x}", rand::random::<u128>()) };
        Self { files, found: found.into_iter().map(|file| (file.id.clone(), file)).collect(), nonce }
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn get(&self, id: &str) -> Option<&StoredFile> {
        self.found.get(id)
    }

    /// The files that this value holds, each once.
    pub fn within(&self, value: &Json) -> Vec<&StoredFile> {
        let (values, mut seen) = (if self.is_empty() { Vec::new() } else { value.file_values() }, BTreeSet::new());
        values.iter().filter_map(|(id, _)| self.get(id)).filter(|file| seen.insert(&file.id)).collect()
    }

    /// A marker has only letters and digits, which no format escapes.
    pub fn marker(&self, file: &StoredFile) -> String {
        format!("{}{}", self.nonce, file.id)
    }

    /// `value` with each file's fields as the store has them, and the one that `more` gives.
    pub fn fill(&self, value: &Json, more: impl Fn(&StoredFile) -> Option<(&'static str, String)>) -> Json {
        let filled = |file: &StoredFile| {
            let (stored, more) = (Json::of(file), more(file).map(|(name, text)| (name.into(), Json::of(&text))));
            Json::object(stored.fields().into_iter().chain(more))
        };
        if self.is_empty() { value.clone() } else { value.replace_files(&|id| self.get(id).map(filled)) }
    }

    /// The body with its files' bytes in place, and its length, which some servers require.
    pub async fn splice(
        &self,
        text: String,
        encoding: impl Fn(&StoredFile) -> Encoding,
    ) -> Result<(reqwest::Body, u64), FileError> {
        if self.is_empty() {
            let length = text.len() as u64;
            return Ok((text.into(), length));
        }
        self.pieces(text, encoding).await.map(|(pieces, length)| (reqwest::Body::wrap_stream(pieces), length))
    }

    /// The same body as `splice` makes, for reading in this process.
    pub async fn pieces(
        &self,
        text: String,
        encoding: impl Fn(&StoredFile) -> Encoding,
    ) -> Result<(BoxStream<'static, Result<Bytes, StoreError>>, u64), FileError> {
        let mut length = text.len() as u64;
        let starts: Vec<_> = text.match_indices(&self.nonce).map(|(start, _)| start).collect();
        let (text, mut parts, mut done) = (Bytes::from(text), Vec::new(), 0);
        let plain = |bytes| stream::once(ready(Ok(bytes))).boxed();
        for start in starts {
            let end = start + 2 * self.nonce.len();
            let id = text.get(start + self.nonce.len()..end).and_then(|id| str::from_utf8(id).ok());
            let Some(file) = id.and_then(|id| self.get(id)) else { continue };
            parts.extend([plain(text.slice(done..start)), self.encoded(file, encoding(file))]);
            length = length - (end - start) as u64 + self.length(file, encoding(file)).await?;
            done = end;
        }
        parts.push(plain(text.slice(done..)));
        Ok((stream::iter(parts).flatten().boxed(), length))
    }

    fn encoded(&self, file: &StoredFile, encoding: Encoding) -> BoxStream<'static, Result<Bytes, StoreError>> {
        self.files.read(file).map_ok(move |chunk| encoding.apply(&chunk)).boxed()
    }

    async fn length(&self, file: &StoredFile, encoding: Encoding) -> Result<u64, StoreError> {
        if encoding == Encoding::Base64 {
            return Ok(file.base64_size());
        }
        self.encoded(file, encoding).try_fold(0, |length, chunk| ready(Ok(length + chunk.len() as u64))).await
    }
}

impl StoredFile {
    pub fn base64_size(&self) -> u64 {
        self.size.div_ceil(3) * 4
    }
}
