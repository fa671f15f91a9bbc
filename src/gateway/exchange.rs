//! One request to the provider, from its permit to the last byte of its answer.

use std::io;
use std::time::Duration;

use axum::body::Bytes;
use futures_util::{Stream, stream};
use rienda_actors::conversation::Usage;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::lane::{LaneId, Report};
use rienda_actors::time::{Timestamp, between};
use rienda_actors::world::Observed;
use rienda_actors::{Engine, Permit, json};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::call::Call;
use super::relay::{Answer, Relay};
use super::stream::Scanner;
use crate::config::secret::Secrets;
use crate::http::{self, Broken};
use crate::models::{self, Api, LARGEST_ANSWER, Provider, Purpose, failure};

/// Why an attempt failed, and what the provider said if it said anything whole.
type Failed = Box<(Fault, Option<models::Response>)>;

/// Reports one attempt to its lane and to the log. Dropped unreported, as when the client leaves, it
/// frees the permit.
pub struct Seen {
    engine: Engine,
    permit: Option<(LaneId, Permit)>,
    secrets: Secrets,
    attempt: u32,
    waited: Duration,
    sent_at: Timestamp,
}

impl Seen {
    pub fn new(relay: &Relay, mut permit: Option<Permit>, attempt: u32, waited: Duration) -> Self {
        permit.iter_mut().for_each(Permit::sending);
        let (engine, secrets) = (relay.engine.clone(), relay.provider.secrets.clone());
        Self { sent_at: engine.now(), engine, permit: relay.call.lane.clone().zip(permit), secrets, attempt, waited }
    }

    async fn report(
        &mut self,
        outcome: Result<Option<(Usage, u64)>, Fault>,
        head: Option<&models::Response>,
    ) -> Result<Usage, Fault> {
        let tidy = |fault: Fault| Fault {
            message: json::clip(&self.secrets.redact(&fault.message), failure::LONGEST_MESSAGE),
            ..fault
        };
        let outcome = outcome.map_err(tidy);
        let Some((lane, permit)) = self.permit.take() else { return outcome.map(|_| Usage::default()) };
        let readings = head.map(|head| models::limits::read(&head.headers, self.sent_at)).unwrap_or_default();
        let outcome = match outcome {
            Ok(reported) => {
                let usage = reported.map_or(permit.grant.estimate(), |(usage, _)| usage);
                let counted =
                    reported.map(|(it, exempt)| Usage { input_tokens: it.input_tokens.saturating_sub(exempt), ..it });
                permit.report(Report::Served { usage: counted, readings }).await;
                Ok(usage)
            }
            Err(fault) => Err(permit.report(Report::Failed { fault: fault.clone(), readings }).await.unwrap_or(fault)),
        };
        self.engine.observe(&Observed {
            job: None,
            lane: &lane,
            attempt: self.attempt,
            is_fallback: false,
            waited: self.waited,
            sent_at: self.sent_at,
            took: between(self.sent_at, self.engine.now()),
            fault: outcome.as_ref().err(),
            usage: outcome.as_ref().ok().copied(),
        });
        outcome
    }
}

pub struct Exchange {
    upstream: reqwest::Response,
    /// With as much of the body as has been kept.
    pub head: models::Response,
    api: Api,
    /// For an event stream.
    scanner: Option<Scanner>,
    is_answer: bool,
    /// For a whole answer, the time for all of it; for a stream, for each piece.
    timeout: Duration,
    seen: Seen,
    concluded: Option<Result<Usage, Fault>>,
}

impl Exchange {
    /// With `may_stream`, it returns once a stream's answer has begun, which is the last moment to try again.
    pub async fn run(provider: &Provider, call: &Call, mut seen: Seen, may_stream: bool) -> Result<Answer, Failed> {
        let (timeout, deadline) = (provider.timeout, Instant::now() + provider.timeout);
        let sending = async {
            let client = http::client(&call.url, timeout).map_err(|why| crate::resources::unsent(why, None))?;
            let request = client
                .request(call.method.clone(), call.url.clone())
                .headers(call.headers.clone())
                .body(call.body.clone());
            let sent = timeout_at(deadline, request.send()).await.map_err(|_| http::timed_out(timeout))?;
            sent.map_err(|error| Broken::new(error, timeout).fault)
        };
        let mut upstream = match sending.await {
            Ok(upstream) => upstream,
            Err(fault) => {
                return Err(Box::new((seen.report(Err(fault.clone()), None).await.err().unwrap_or(fault), None)));
            }
        };
        let (status, headers) = (upstream.status(), std::mem::take(upstream.headers_mut()));
        let is_events = status.is_success()
            && headers.get("content-type").is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
        // Gemini can stream a JSON array, and files and audio are simply long.
        let is_json = headers.get("content-type").is_none_or(|it| it.as_bytes().starts_with(b"application/json"));
        let is_long = status.is_success() && (!is_json || call.url.path().ends_with(":streamGenerateContent"));
        let mut exchange = Box::new(Self {
            upstream,
            head: models::Response { status: status.as_u16(), headers, body: Vec::new() },
            api: provider.api,
            scanner: is_events.then(Scanner::default),
            is_answer: call.purpose == Some(Purpose::Answer),
            timeout,
            seen,
            concluded: None,
        });

        let broken = loop {
            match exchange.piece(if is_long { Instant::now() + timeout } else { deadline }).await {
                Ok(Some(piece)) => exchange.head.body.extend_from_slice(&piece),
                ended => break ended.err(),
            }
            let has_begun =
                exchange.scanner.as_ref().is_none_or(|scanner| scanner.has_begun && scanner.error.is_none());
            let is_too_large = exchange.head.body.len() > LARGEST_ANSWER;
            if may_stream && status.is_success() && ((is_long && has_begun) || is_too_large) {
                return Ok(Answer::Streaming(std::mem::take(&mut exchange.head.body), exchange));
            }
            if is_too_large {
                break Some(Fault::new(
                    Class::Invalid,
                    format!("the answer is larger than {}", crate::text::size(LARGEST_ANSWER as u64)),
                ));
            }
        };
        let is_whole = broken.is_none();
        match exchange.conclude(broken).await {
            Ok(usage) => Ok(Answer::Whole { response: exchange.head, usage: Some(usage) }),
            Err(fault) => {
                let said_why = is_whole && exchange.scanner.is_none_or(|scanner| scanner.error.is_some());
                // Errors echo the key.
                exchange.head.body = provider.secrets.redact(&String::from_utf8_lossy(&exchange.head.body)).into();
                Err(Box::new((fault, said_why.then_some(exchange.head))))
            }
        }
    }

    /// The rest of a stream. It ends in an error if it is cut off, so that the client's SDK raises one.
    pub fn rest(self: Box<Self>) -> impl Stream<Item = io::Result<Bytes>> {
        // The server polls a body only while its client reads, so the permit cannot be left in there.
        let (client, pieces) = mpsc::channel(1);
        let passing = tokio::spawn(async move {
            tokio::select! {
                passed = self.pass_on(&client) => passed,
                () = client.closed() => Ok(()),
            }
        });
        stream::try_unfold((pieces, passing), async |(mut pieces, passing)| match pieces.recv().await {
            Some(piece) => Ok(Some((piece, (pieces, passing)))),
            None => {
                // The server drops what it has not yet written when a body fails.
                tokio::task::yield_now().await;
                passing.await?.map(|()| None)
            }
        })
    }

    async fn pass_on(mut self: Box<Self>, client: &mpsc::Sender<Bytes>) -> io::Result<()> {
        let patience = self.timeout.min(http::UNREAD_TIME);
        let broken = loop {
            match self.piece(Instant::now() + self.timeout).await {
                Ok(Some(piece)) => client.send_timeout(piece, patience).await.map_err(io::Error::other)?,
                ended => break ended.err(),
            }
        };
        match self.conclude(broken).await {
            Err(fault) if self.scanner.is_none_or(|scanner| scanner.error.is_none()) => {
                Err(io::Error::other(fault.message))
            }
            _ => Ok(()),
        }
    }

    async fn piece(&mut self, deadline: Instant) -> Result<Option<Bytes>, Fault> {
        let piece = timeout_at(deadline, self.upstream.chunk()).await.map_err(|_| http::timed_out(self.timeout))?;
        let piece = piece.map_err(|error| Broken::new(error, self.timeout).fault)?;
        let (Some(scanner), Some(bytes)) = (&mut self.scanner, &piece) else { return Ok(piece) };
        scanner.feed(bytes);
        // SDKs hang up as soon as they have read an error or the last event, so it is settled before they can.
        let is_last = scanner.error.is_some() || scanner.is_over;
        let piece = match scanner.error {
            Some(_) => Some(self.seen.secrets.redact(&String::from_utf8_lossy(bytes)).into()),
            None => piece,
        };
        if is_last && self.concluded.is_none() {
            self.concluded = Some(self.conclude(None).await);
        }
        Ok(piece)
    }

    /// Only the first call reports.
    async fn conclude(&mut self, broken: Option<Fault>) -> Result<Usage, Fault> {
        if let Some(concluded) = &self.concluded {
            return concluded.clone();
        }
        let classify = |body: &Value| failure::classify(self.api, &self.head, body, self.seen.sent_at);
        let outcome = match (&mut self.scanner, broken) {
            (Some(scanner), broken) => {
                scanner.finish();
                let unmarked = (self.is_answer && !scanner.has_end_marker)
                    .then(|| Fault::new(Class::Network, "the stream ended before its last event"));
                let fault = scanner.error.as_ref().map(classify).or(broken).or(unmarked);
                fault.map_or(Ok(models::usage_in(self.api, &scanner.usage)), Err)
            }
            (None, Some(broken)) if self.head.status < 300 => Err(broken),
            (None, _) => match json::read(&self.head.body).unwrap_or_default() {
                // Only a model's answer is expected to be free of an `error`: a stored job may well report one.
                body if self.head.status >= 300 || (self.is_answer && failure::is_in(&body)) => Err(classify(&body)),
                body => Ok(models::usage_in(self.api, &body)),
            },
        };
        self.seen.report(outcome, Some(&self.head)).await
    }
}
