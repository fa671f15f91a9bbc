//! One request to a provider, for a job or through the gateway: its sending, the wait for each piece of its
//! response, and what that says of failure, limits and usage.

use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Method, Url};
use rienda_actors::conversation::Usage;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::json;
use rienda_actors::time::{Period, Timestamp};
use rienda_actors::world::Reply;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::scanner::Scanner;
use super::sse::Event;
use super::{Api, Provider, Purpose, failure, limits};
use crate::http::{self, Seat};
use crate::resources;

/// Far more than a model can write in one turn.
pub const LARGEST_ANSWER: usize = 16 << 20;
/// How long the end of the body is awaited after a stream's last event, so that its connection can be used again.
const LINGER: Duration = Duration::from_secs(1);

pub fn too_large(class: Class) -> Fault {
    Fault::new(class, format!("the answer is larger than {}", crate::text::size(LARGEST_ANSWER as u64)))
}

/// Who wrote a request, which decides what its failure says of the next.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    /// From the config, for a job.
    Rienda,
    /// A client of the gateway.
    Client(Option<Purpose>),
}

impl Author {
    fn wants_answer(self) -> bool {
        matches!(self, Self::Rienda | Self::Client(Some(Purpose::Answer)))
    }

    fn classify(self, api: Api, response: &Response, body: &Value, now: Timestamp) -> Fault {
        match self {
            Self::Rienda => failure::classify_own(api, response, body, now),
            Self::Client(_) => failure::classify(api, response, body, now),
        }
    }
}

#[derive(Clone)]
pub struct Outgoing<Body = Bytes> {
    pub author: Author,
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Body,
}

pub struct Response<Body = Vec<u8>> {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Body,
}

/// A response whose body is still on its way.
pub type Arriving = Response<BoxStream<'static, Result<Bytes, Fault>>>;

impl From<Response> for Arriving {
    fn from(Response { status, headers, body }: Response) -> Self {
        Self { status, headers, body: stream::iter([Ok(body.into())]).boxed() }
    }
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn content_type(&self) -> Option<&str> {
        self.headers.get(CONTENT_TYPE)?.to_str().ok()
    }

    /// The response's JSON body, or the fault that its status or body reports.
    pub(super) fn judge(&self, api: Api, author: Author, now: Timestamp) -> Reply<Value> {
        let body = json::read(&self.body).unwrap_or_default();
        let usage = usage_in(api, &body);
        // Only a model's answer is expected to be free of an `error`: a stored job may well report one.
        let has_failed = !self.is_success() || (author.wants_answer() && failure::is_in(&body));
        self.reply(if has_failed { Err(author.classify(api, self, &body, now)) } else { Ok(body) }, usage, now)
    }

    fn reply(&self, answer: Result<Value, Fault>, usage: Option<(Usage, u64)>, now: Timestamp) -> Reply<Value> {
        let (usage, exempt_tokens) = usage.unzip();
        Reply { answer, usage, exempt_tokens: exempt_tokens.unwrap_or(0), readings: limits::read(&self.headers, now) }
    }
}

/// The usage, and how many of the input tokens count against no limit. Every format is tried, since through the gateway
/// a provider may be asked in one other than its own.
fn usage_in(api: Api, body: &Value) -> Option<(Usage, u64)> {
    [api].into_iter().chain(Api::real()).find_map(|api| api.wire().usage(body)).filter(|(usage, _)| usage.total() > 0)
}

struct Patience {
    silence: Duration,
    timeout: Duration,
    deadline: Option<Instant>,
}

impl Patience {
    async fn wait_for<T>(&self, next: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let (now, late) = (Instant::now(), || http::timed_out(self.timeout));
        let silent = || {
            Fault::new(Class::Timeout, format!("nothing came for {}, the provider's `silence`", Period(self.silence)))
        };
        match self.deadline.filter(|deadline| *deadline <= now + self.silence) {
            // Checked here, since a timeout never fires while data keeps arriving.
            Some(deadline) if deadline <= now => Err(late()),
            Some(deadline) => timeout_at(deadline, next).await.map_err(|_| late())?,
            None => timeout_at(now + self.silence, next).await.map_err(|_| silent())?,
        }
    }
}

impl Provider {
    /// Sends it once, and returns when its response has begun.
    pub async fn open(&self, request: Outgoing<impl Into<reqwest::Body>>) -> Result<Incoming, Fault> {
        self.receive(request.author, self.send(request)?).await
    }

    pub(super) async fn receive(
        &self,
        author: Author,
        arriving: impl Future<Output = Result<Arriving, Fault>>,
    ) -> Result<Incoming, Fault> {
        let patience =
            Patience { silence: self.silence, timeout: self.timeout, deadline: Some(Instant::now() + self.timeout) };
        let Arriving { status, headers, body: pieces } = patience.wait_for(arriving).await?;
        let head = Response { status, headers, body: Vec::new() };
        let is_events = head.is_success()
            && head.content_type().is_some_and(|it| it.to_ascii_lowercase().starts_with("text/event-stream"));
        let scanner = is_events.then(Scanner::default);
        Ok(Incoming { head, scanner, api: self.api, author, pieces, patience, begun_at: Timestamp::now() })
    }

    /// Not an `async fn`, whose future would hold memory for the whole request while it is in flight.
    pub(super) fn send<Body: Into<reqwest::Body>>(
        &self,
        Outgoing { author, method, url, headers, body }: Outgoing<Body>,
    ) -> Result<impl Future<Output = Result<Arriving, Fault>> + use<'_, Body>, Fault> {
        // A shared connection loses all its requests when it breaks, which is safe only for a model's turns.
        let shared = self.connections.as_ref().filter(|_| author.wants_answer() && url.scheme() == "https");
        let seat = Seat::new(shared, &url, self.silence).map_err(|why| resources::unsent(why, None))?;
        Ok(seat.client().request(method, url).headers(headers).body(body).send().map(move |sent| {
            let response = seat.answered(sent).map_err(|fault| self.unreached(author, fault))?;
            self.was_reached.store(true, Ordering::Relaxed);
            let (status, headers) = (response.status().as_u16(), http::copied(response.headers()));
            Ok(Arriving { status, headers, body: response.bytes_stream().map_err(move |it| seat.broken(it)).boxed() })
        }))
    }

    fn unreached(&self, author: Author, fault: Fault) -> Fault {
        let is_unknown = !fault.is_shortage() && failure::is_unknown_host(&fault.message);
        if is_unknown && author == Author::Rienda && !self.was_reached.load(Ordering::Relaxed) {
            let message = "the host in `base_url` does not exist; check its spelling";
            return Fault { lane_wide: true, ..Fault::new(Class::Invalid, message).with_code("unknown_host") };
        }
        fault
    }
}

/// What has just come of a body.
pub struct Piece {
    pub bytes: Bytes,
    /// The events that these bytes complete, in an event stream.
    pub events: Vec<Event>,
}

/// A response that is being read.
pub struct Incoming {
    /// The status and headers, with as much of the body as its reader has kept.
    pub head: Response,
    /// For an event stream.
    pub scanner: Option<Scanner>,
    pub(super) api: Api,
    author: Author,
    pieces: BoxStream<'static, Result<Bytes, Fault>>,
    patience: Patience,
    begun_at: Timestamp,
}

impl Incoming {
    /// From now on only the gaps between its pieces are timed.
    pub fn lift_deadline(&mut self) {
        self.patience.deadline = None;
    }

    /// `None` at its end.
    pub async fn piece(&mut self) -> Result<Option<Piece>, Fault> {
        let next = self.patience.wait_for(self.pieces.try_next()).await;
        let Some(scanner) = &mut self.scanner else {
            return Ok(next?.map(|bytes| Piece { bytes, events: Vec::new() }));
        };
        let was_over = scanner.is_over;
        let piece = match if was_over { next.unwrap_or_default() } else { next? } {
            Some(bytes) => Some(Piece { events: scanner.feed(&bytes), bytes }),
            None => {
                self.pieces = stream::empty().boxed();
                Some(Piece { bytes: Bytes::new(), events: scanner.finish() }).filter(|it| !it.events.is_empty())
            }
        };
        if scanner.is_over && !was_over {
            self.patience.deadline = Some(Instant::now() + LINGER);
        }
        Ok(piece)
    }

    /// The request's outcome. `broken` is what ended the reading early. The answer is the body that was kept, or null
    /// for an event stream.
    pub fn conclude(&self, broken: Option<Fault>) -> Reply<Value> {
        let Self { head, api, author, begun_at: now, .. } = self;
        let (fault, usage) = match (&self.scanner, broken) {
            (Some(scanner), broken) => {
                let said = scanner.error.as_ref().map(|error| author.classify(*api, head, error, *now));
                let unmarked = (author.wants_answer() && !scanner.has_end_marker)
                    .then(|| Fault::new(Class::Network, "the stream ended before its last event"));
                (said.or(broken).or(unmarked), usage_in(*api, &scanner.usage))
            }
            // The status of an error says enough without the rest of its body.
            (None, Some(broken)) if head.is_success() => (Some(broken), None),
            (None, _) => return head.judge(*api, *author, *now),
        };
        // The figures of a stream that failed are only those of its beginning.
        let usage = usage.filter(|_| fault.is_none());
        head.reply(fault.map_or(Ok(Value::Null), Err), usage, *now)
    }
}
