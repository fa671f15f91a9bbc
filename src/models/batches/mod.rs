//! The vendors' Batch APIs. What differs between them is in a [`Dialect`].

mod anthropic;
mod gemini;
mod openai;
mod parcel;
mod requests;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, future};
use reqwest::Method;
use reqwest::header::{DATE, HeaderMap};
use rienda_actors::conversation::{Conversation, Usage};
use rienda_actors::fault::Fault;
use rienda_actors::json::Json;
use rienda_actors::lane::{LaneId, Size};
use rienda_actors::live::Draft;
use rienda_actors::time::Timestamp;
use rienda_actors::vendor::{BatchApi, Found, Line, LineResponse, Parcel, Reading, Shipment, Standing};
use rienda_actors::world::Reply;

use self::parcel::{Packed, Packing};
use super::extras::Extra;
use super::sample::Question;
use super::{Api, Author, Provider, Response, failure};

/// How much earlier than its intent a batch may seem to have been made, by the vendor's clock.
const CLOCK_SLACK: Duration = Duration::from_secs(600);
/// The most pages of the vendor's list that one search reads.
const MOST_PAGES: usize = 200;

pub struct Vendor {
    provider: Arc<Provider>,
    dialect: &'static dyn Dialect,
}

#[async_trait]
trait Dialect: Send + Sync {
    fn capacity(&self) -> Capacity;

    /// What stands before and after a request's body in its line, and between two lines.
    fn framing(&self, id: &str) -> [String; 3];

    /// The path below the version at which batches are listed. Each is below that, by its id.
    fn path(&self) -> &'static [&'static str];

    /// Uploads the lines, where the vendor wants that first. Returns what `create` needs to refer to them.
    async fn upload(&self, _: &Vendor, _: &Packed) -> Result<String, Fault> {
        Ok(String::new())
    }

    /// Returns the new batch.
    async fn create(&self, vendor: &Vendor, packed: &Packed, upload: &str) -> Result<Json, Fault>;

    fn describe(&self, batch: &Json) -> Described;

    /// `after` is what the page before gave as `next`.
    async fn page(&self, vendor: &Vendor, after: Option<&str>) -> Result<Page, Fault>;

    fn standing(&self, vendor: &Vendor, batch: &Json) -> Standing;

    async fn results<'a>(&self, vendor: &'a Vendor, id: &str) -> Result<BoxStream<'a, Result<Json, Fault>>, Fault>;

    fn line(&self, result: &Json) -> Line;

    async fn cancel(&self, vendor: &Vendor, id: &str) -> Result<(), Fault> {
        vendor.ask(Method::POST, vendor.url(&[self.path(), &[id, "cancel"]].concat()), None).await.map(drop)
    }

    async fn clean(&self, vendor: &Vendor, shipment: &Shipment) -> Result<(), Fault> {
        let Some(id) = &shipment.id else { return Ok(()) };
        vendor.delete(&[self.path(), &[id]].concat()).await
    }
}

/// A little under what the vendor takes.
#[derive(Clone, Copy)]
struct Capacity {
    lines: usize,
    bytes: u64,
}

/// What tells a batch from others.
struct Described {
    id: Option<String>,
    clue: Clue,
    /// `None` if the vendor's list is in no known order.
    made_at: Option<Timestamp>,
}

enum Clue {
    /// The mark that it was made with, if any.
    Label(Option<String>),
    /// The vendor keeps no label, so only the ids of its lines can tell.
    Lines(u64),
}

/// Newest first.
struct Page {
    batches: Vec<Json>,
    next: Option<String>,
    headers: HeaderMap,
}

impl Vendor {
    pub fn of(provider: Arc<Provider>) -> Option<Self> {
        let dialect: &dyn Dialect = match provider.api {
            Api::Openai => &openai::Openai { endpoint: "/v1/chat/completions" },
            Api::OpenaiResponses => &openai::Openai { endpoint: "/v1/responses" },
            Api::Anthropic => &anthropic::Anthropic,
            Api::Gemini => &gemini::Gemini,
            Api::Simulated => return None,
        };
        provider.stand_in.is_none().then_some(Self { provider, dialect })
    }

    async fn batch(&self, id: &str) -> Result<Json, Fault> {
        Ok(self.ask(Method::GET, self.url(&[self.dialect.path(), &[id]].concat()), None).await?.body)
    }

    /// Another program's batch may have as many lines, so it must not be touched until it has proved to be ours.
    async fn has_mark(&self, id: &str, batch: &Json, mark: &str) -> Result<Found, Fault> {
        if matches!(self.dialect.standing(self, batch), Standing::Validating | Standing::Running { .. }) {
            return Ok(Found::Perhaps);
        }
        let first = self.results(id).await?.try_next().await?;
        Ok(if first.is_some_and(|line| line.id.starts_with(mark)) { Found::Yes(id.to_owned()) } else { Found::No })
    }
}

#[async_trait]
impl BatchApi for Vendor {
    fn most_lines(&self) -> usize {
        self.dialect.capacity().lines
    }

    fn parcel(self: Arc<Self>, model: &LaneId, mark: &str) -> Result<Box<dyn Parcel>, Fault> {
        Ok(Box::new(Packing::new(self, model, mark)?))
    }

    async fn find(&self, shipment: &Shipment, others: &[&str], now: Timestamp) -> Result<Found, Fault> {
        let (mark, mut found, mut after) = (shipment.mark.as_deref().unwrap_or_default(), Found::No, None);
        for _ in 0..MOST_PAGES {
            let Page { batches, next, headers } = self.dialect.page(self, after.as_deref()).await?;
            let age = rienda_actors::time::between(shipment.since, now) + CLOCK_SLACK;
            let earliest = date_in(&headers).unwrap_or(now).checked_sub(age).ok();
            let mut is_past = false;
            for batch in &batches {
                let Described { id: Some(id), clue, made_at } = self.dialect.describe(batch) else { continue };
                is_past = made_at.is_some() && made_at < earliest;
                match clue {
                    Clue::Label(label) if label.as_deref() == Some(mark) => return Ok(Found::Yes(id)),
                    Clue::Lines(lines) if lines == shipment.requests && !is_past && !others.contains(&&*id) => {
                        match self.has_mark(&id, batch, mark).await? {
                            Found::No => {}
                            Found::Perhaps => found = Found::Perhaps,
                            yes => return Ok(yes),
                        }
                    }
                    _ => {}
                }
            }
            after = next.filter(|_| !is_past);
            if after.is_none() {
                break;
            }
        }
        Ok(found)
    }

    async fn look(&self, id: &str) -> Result<Standing, Fault> {
        Ok(self.dialect.standing(self, &self.batch(id).await?))
    }

    async fn results(&self, id: &str) -> Result<BoxStream<'_, Result<Line, Fault>>, Fault> {
        Ok(self.dialect.results(self, id).await?.map_ok(|result| self.dialect.line(&result)).boxed())
    }

    async fn read(&self, model: &LaneId, conversation: &Conversation, id: &str, response: LineResponse) -> Reading {
        let (provider, LineResponse { status, body }) = (&self.provider, response);
        let extras = Extra::spelt(id.split('-').nth(3).unwrap_or_default(), conversation);
        let response = Response { status, headers: HeaderMap::new(), body: body.into_bytes() };
        let reading = async {
            let mut incoming = provider.receive(Author::Rienda, future::ok(response.into())).await?;
            let reply = incoming.listen(&Draft::default()).await;
            Ok(provider.interpret(model, &incoming, reply, extras, &Question::new(conversation)))
        };
        let reply = reading.await.unwrap_or_else(|fault: Fault| Err(fault).into());
        let Reply { answer, usage, .. } = failure::redact(reply, &provider.secrets);
        // Missing usage is never zero, or a token budget would mean nothing.
        let tokens = |bytes| Size { bytes, ..Size::default() }.plain_tokens();
        let guess =
            answer.as_ref().ok().map(|it| Usage::new(tokens(conversation.size()), tokens(it.text.len() as u64)));
        (answer, usage.or(guess.map(|guess| Usage { is_guess: true, ..guess })))
    }

    async fn cancel(&self, id: &str) -> Result<(), Fault> {
        self.dialect.cancel(self, id).await
    }

    async fn clean(&self, shipment: &Shipment) -> Result<(), Fault> {
        self.dialect.clean(self, shipment).await
    }
}

/// The vendor's clock.
fn date_in(headers: &HeaderMap) -> Option<Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(headers.get(DATE)?).ok()
}

/// `None` also for an empty one, which some servers send in place of null.
fn text_at(json: &Json, pointer: &str) -> Option<String> {
    json.pointer(pointer)?.string().filter(|text| !text.is_empty()).map(Into::into)
}

/// Google writes large numbers as text.
fn number_at(json: &Json, pointer: &str) -> Option<u64> {
    json.pointer(pointer)?.text().parse().ok()
}

/// A page as OpenAI and Anthropic give it.
fn page_of(Response { headers, body, .. }: Response<Json>) -> Result<Page, Fault> {
    let batches = body.get("data").filter(Json::is_list).ok_or_else(|| requests::unreadable("list of batches"))?;
    let has_more = body.get("has_more").is_some_and(|it| it.as_str() == "true");
    Ok(Page { batches: batches.items().collect(), next: text_at(&body, "/last_id").filter(|_| has_more), headers })
}

fn error_line(status: u16, error: Json) -> LineResponse {
    LineResponse { status, body: Json::object([("error", error)]).to_string() }
}
