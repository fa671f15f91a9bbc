//! The vendors' Batch APIs, as the shipper needs them, and what it remembers of each batch.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::conversation::{Answer, Conversation, Usage};
use crate::fault::Fault;
use crate::id::HostId;
use crate::lane::LaneId;
use crate::store::{self, Store, StoreError, Topic};
use crate::time::Timestamp;

/// An `id` is the vendor's name for a batch. Only [`Parcel::create`] is not safe to repeat.
#[async_trait]
pub trait BatchApi: Send + Sync {
    /// The most requests in one batch.
    fn most_lines(&self) -> usize;

    fn parcel(self: Arc<Self>, model: &LaneId, mark: &str) -> Result<Box<dyn Parcel>, Fault>;

    /// Looks for a batch whose create request got no answer. `others` are the ids of batches known not to be it.
    async fn find(&self, shipment: &Shipment, others: &[&str], now: Timestamp) -> Result<Found, Fault>;

    async fn look(&self, id: &str) -> Result<Standing, Fault>;

    /// The result lines of a batch that has ended, in any order.
    async fn results(&self, id: &str) -> Result<BoxStream<'_, Result<Line, Fault>>, Fault>;

    /// What a job makes of the response to this conversation.
    async fn read(&self, model: &LaneId, conversation: &Conversation, id: &str, response: LineResponse) -> Reading;

    async fn cancel(&self, id: &str) -> Result<(), Fault>;

    /// Deletes the vendor's copies of its requests and answers.
    async fn clean(&self, shipment: &Shipment) -> Result<(), Fault>;
}

pub type Reading = (Result<Answer, Fault>, Option<Usage>);

/// A batch that is being put together.
#[async_trait]
pub trait Parcel: Send {
    /// Returns false if there is no room for it. The line's id begins with `id`, and may go on after a `-`.
    async fn add(&mut self, id: &str, conversation: Conversation) -> Result<bool, Fault>;

    /// Whatever must come before [`create`](Self::create), and costs nothing.
    async fn upload(&mut self) -> Result<(), Fault>;

    /// Sends its request once, and returns the batch's id.
    async fn create(&mut self) -> Result<String, Fault>;
}

#[derive(Debug, PartialEq)]
pub enum Found {
    Yes(String),
    /// There is a batch like it, whose lines cannot be seen yet.
    Perhaps,
    No,
}

#[derive(Debug, PartialEq)]
pub enum Standing {
    /// The vendor may yet refuse it.
    Validating,
    Running {
        finished: u64,
    },
    /// Each line has a result.
    Completed,
    /// It expired or was cancelled. A line with no result has not run.
    Stopped,
    /// No line has run.
    Refused(Fault),
}

#[derive(Debug, PartialEq)]
pub struct Line {
    pub id: String,
    /// `None` if it has not run.
    pub response: Option<LineResponse>,
}

/// As the request would have been answered on its own.
#[derive(Clone, Debug, PartialEq)]
pub struct LineResponse {
    pub status: u16,
    pub body: String,
}

/// Where a job's request lies: in the batch with this mark, or waiting for its model's next.
#[derive(Clone, Debug, PartialEq)]
pub struct Berth {
    pub model: LaneId,
    pub mark: Option<String>,
}

impl Berth {
    const WORD: &str = "line ";

    /// The prefix of all of a provider's berth topics.
    pub fn prefix(provider: &str) -> String {
        format!("{}{}", Self::WORD, LaneId::whole(provider))
    }

    pub fn topic(&self) -> Topic {
        Topic(format!("{}{} {}", Self::WORD, self.model, self.mark.as_deref().unwrap_or_default()))
    }

    pub fn of(topic: &Topic) -> Option<Self> {
        let (model, mark) = topic.0.strip_prefix(Self::WORD)?.split_once(' ')?;
        Some(Self { model: model.parse().ok()?, mark: Some(mark.to_owned()).filter(|mark| !mark.is_empty()) })
    }
}

/// One batch at a vendor. This is a stored format, and `status` shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shipment {
    pub model: LaneId,
    /// Rienda's name for it, which is in the id of each line. `None` while it is only [waiting](Stage::Waiting).
    pub mark: Option<String>,
    pub id: Option<String>,
    pub stage: Stage,
    pub requests: u64,
    pub finished: u64,
    pub since: Timestamp,
    /// The last failure, until something works again.
    pub trouble: Option<String>,
    /// Who packed it.
    pub host: HostId,
}

/// In the order in which a shipment passes them. It may go to the last from any.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    /// The requests that have joined no batch yet.
    Waiting,
    Packing,
    /// The intent. From here on the batch may exist.
    Creating,
    Running,
    /// Any line that is still in it has not run. The vendor's copies are being deleted.
    Closing,
}

impl Shipment {
    pub fn berth(&self) -> Berth {
        Berth { model: self.model.clone(), mark: self.mark.clone() }
    }
}

/// The name of the note that lists a provider's shipments, and of the duty to send them.
pub fn manifest_name(provider: &str) -> String {
    format!("vendor_batches/{provider}")
}

/// The note as it is, and the shipments in it.
pub async fn manifest(store: &dyn Store, provider: &str) -> store::Result<(Option<String>, Vec<Shipment>)> {
    let (name, unreadable) =
        (manifest_name(provider), |error| format!("the batches of `{provider}` cannot be read: {error}"));
    let note = store.note(&name).await?;
    let shipments = note.as_deref().map(serde_json::from_str).transpose().map_err(unreadable).map_err(StoreError)?;
    Ok((note, shipments.unwrap_or_default()))
}
