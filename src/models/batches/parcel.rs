//! A batch's lines wait in a file until they are sent, since they may come to hundreds of megabytes.

use std::io::Seek;
use std::sync::Arc;

use async_trait::async_trait;
use axum::body::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::header::HeaderValue;
use rienda_actors::conversation::Conversation;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json;
use rienda_actors::lane::LaneId;
use rienda_actors::vendor::Parcel;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio_util::io::ReaderStream;

use super::Vendor;
use super::requests::{Content, unreadable};
use crate::files::FileError;
use crate::models::extras::Extra;
use crate::models::wire::files::encoding;
use crate::text::size;

pub struct Packed {
    pub model: LaneId,
    pub mark: String,
    file: std::fs::File,
    bytes: u64,
}

impl Packed {
    /// The lines, between `head` and `tail`.
    pub fn within(&self, media_type: HeaderValue, head: String, tail: String) -> Result<Content, Fault> {
        let mut file = self.file.try_clone().map_err(no_room)?;
        file.rewind().map_err(no_room)?;
        let length = self.bytes + (head.len() + tail.len()) as u64;
        let [head, tail] = [head, tail].map(|text| stream::iter([Ok(Bytes::from(text))]));
        let lines = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10);
        Ok(Content { media_type, length, body: reqwest::Body::wrap_stream(head.chain(lines).chain(tail)) })
    }
}

pub struct Packing {
    vendor: Arc<Vendor>,
    packed: Packed,
    writer: BufWriter<tokio::fs::File>,
    /// A line is in the file only in part, so nothing may be sent.
    spoilt: Option<Fault>,
    upload: String,
}

impl Packing {
    pub fn new(vendor: Arc<Vendor>, model: &LaneId, mark: &str) -> Result<Self, Fault> {
        let file = vendor.provider.files.scratch().map_err(FileError::unsent)?;
        let writer = BufWriter::with_capacity(256 << 10, file.try_clone().map_err(no_room)?.into());
        let packed = Packed { model: model.clone(), mark: mark.to_owned(), file, bytes: 0 };
        Ok(Self { vendor, packed, writer, spoilt: None, upload: String::new() })
    }

    async fn write(&mut self, head: String, body: reqwest::Body, tail: String) -> std::io::Result<()> {
        let mut pieces = axum::body::Body::new(body).into_data_stream().map_err(std::io::Error::other);
        self.writer.write_all(head.as_bytes()).await?;
        while let Some(piece) = pieces.try_next().await? {
            self.writer.write_all(&piece).await?;
        }
        self.writer.write_all(tail.as_bytes()).await
    }

    /// Explains a 404, 405 or 501: a server that speaks a vendor's format need not have its Batch API.
    fn named(&self, fault: Fault) -> Fault {
        if !matches!(fault.status, Some(404 | 405 | 501)) {
            return fault;
        }
        let (model, said) = (&self.packed.model, &fault.message);
        let message = format!(
            "the provider `{}` has no Batch API for this model ({said}); ask it without the tier `batch`",
            model.provider()
        );
        Fault { class: Class::Invalid, message, lane_wide: false, is_unsent: true, ..fault }
    }
}

#[async_trait]
impl Parcel for Packing {
    async fn add(&mut self, id: &str, mut conversation: Conversation) -> Result<bool, Fault> {
        let Vendor { provider, dialect } = &*self.vendor;
        provider.drop_foreign_params(&mut conversation);
        let enclosed = provider.enclose(&conversation).await?;
        let (_, body, extras) = provider.compose(&self.packed.model, &conversation, &enclosed, false);
        let (body, length) = enclosed.splice(json::encode(&body), encoding).await.map_err(FileError::unsent)?;

        let [head, tail, between] =
            dialect.framing(&format!("{id}-{}", String::from_iter(extras.iter().map(Extra::letter))));
        let head = if self.packed.bytes == 0 { head } else { between + &head };
        let (length, most) = (length + (head.len() + tail.len()) as u64, dialect.capacity().bytes);
        if length > most {
            let why = format!("nothing was sent, since a batch of this vendor's holds at most {}", size(most));
            return Err(Fault::new(Class::Invalid, why));
        }
        if self.packed.bytes + length > most || self.spoilt.is_some() {
            return Ok(false);
        }
        self.packed.bytes += length;
        self.spoilt = self.write(head, body, tail).await.err().map(no_room);
        Ok(true)
    }

    async fn upload(&mut self) -> Result<(), Fault> {
        self.spoilt.clone().map_or(Ok(()), Err)?;
        self.writer.flush().await.map_err(no_room)?;
        self.upload =
            self.vendor.dialect.upload(&self.vendor, &self.packed).await.map_err(|fault| self.named(fault))?;
        Ok(())
    }

    async fn create(&mut self) -> Result<String, Fault> {
        let dialect = self.vendor.dialect;
        let batch =
            dialect.create(&self.vendor, &self.packed, &self.upload).await.map_err(|fault| self.named(fault))?;
        dialect.describe(&batch).id.ok_or_else(|| unreadable("batch"))
    }
}

fn no_room(error: std::io::Error) -> Fault {
    Fault::unsent(format!("cannot keep a batch's requests in the state folder: {error}"))
}
