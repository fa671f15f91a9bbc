//! One request to the provider, from its permit to the last byte of its answer.

use std::io;
use std::time::Duration;

use axum::body::Bytes;
use futures_util::{Stream, stream};
use rienda_actors::conversation::Usage;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::lane::LaneId;
use rienda_actors::program::Ended;
use rienda_actors::time::{Timestamp, between};
use rienda_actors::world::{Observed, Reply};
use rienda_actors::{Engine, Permit, Tab};
use serde_json::Value;
use tokio::sync::mpsc;

use super::journal::Journal;
use super::relay::{Answer, Relay};
use crate::config::secret::Secrets;
use crate::http;
use crate::models::{self, Incoming, LARGEST_ANSWER, failure, too_large};

/// Why an attempt failed, and what the provider said if it said anything whole.
type Failed = Box<(Fault, Option<models::Response>)>;

/// Reports one attempt to its lane and to the log. Dropped unreported, as when the client leaves, it
/// frees the permit, and is charged its worst case.
pub struct Seen {
    engine: Engine,
    leave: Option<(LaneId, (Permit, Tab))>,
    secrets: Secrets,
    attempt: u32,
    waited: Duration,
    sent_at: Timestamp,
}

impl Seen {
    pub fn new(relay: &Relay, mut leave: Option<(Permit, Tab)>, attempt: u32, waited: Duration) -> Self {
        if let Some((permit, tab)) = &mut leave {
            permit.sending();
            tab.sending();
        }
        let (engine, secrets) = (relay.engine.clone(), relay.provider.secrets.clone());
        let leave = relay.call.lane.clone().zip(leave);
        Self { sent_at: engine.now(), engine, leave, secrets, attempt, waited }
    }

    async fn report(&mut self, reply: Reply<Value>) -> Result<Usage, Fault> {
        let reply = failure::redact(reply, &self.secrets);
        let Some((lane, (permit, tab))) = self.leave.take() else { return reply.answer.map(|_| Usage::default()) };
        let (answer, usage) = permit.conclude(reply).await;
        let usage = tab.close(usage, answer.as_ref().err());
        self.engine.observe(&Observed {
            job: None,
            lane: &lane,
            attempt: self.attempt,
            is_fallback: false,
            waited: self.waited,
            sent_at: self.sent_at,
            took: between(self.sent_at, self.engine.now()),
            fault: answer.as_ref().err(),
            usage,
        });
        answer.map(|_| usage.unwrap_or_default())
    }
}

pub struct Exchange {
    pub incoming: Incoming,
    /// How long the client may leave a piece unread.
    patience: Duration,
    journal: Option<Journal>,
    seen: Seen,
    concluded: Option<Result<Usage, Fault>>,
}

impl Exchange {
    /// Returns as soon as a stream's answer has begun, after which the request can no longer be retried.
    pub async fn run(relay: &Relay<'_>, mut seen: Seen) -> Result<Answer, Failed> {
        let Relay { provider, call, journal, .. } = relay;
        let mut incoming = match provider.relay(call.request.clone()).await {
            Ok(incoming) => incoming,
            Err(fault) => {
                return Err(Box::new((seen.report(Err(fault.clone()).into()).await.err().unwrap_or(fault), None)));
            }
        };
        // Gemini can stream a JSON array, and files and audio are simply long.
        let is_json = incoming.head.content_type().is_none_or(|it| it.starts_with("application/json"));
        let is_success = incoming.head.is_success();
        let is_long = is_success && (!is_json || call.request.url.path().ends_with(":streamGenerateContent"));
        if is_long {
            incoming.lift_deadline();
        }
        // A program's answer streams only as events, since only they show which part must wait until it is journalled.
        let may_stream = journal.is_none() || incoming.scanner.is_some();
        let patience = provider.timeout.min(http::UNREAD_TIME);
        let mut exchange = Box::new(Self { incoming, patience, journal: journal.clone(), seen, concluded: None });

        let broken = loop {
            match exchange.piece().await {
                Ok(Some(piece)) => exchange.incoming.head.body.extend_from_slice(&piece),
                ended => break ended.err(),
            }
            let Incoming { head, scanner, .. } = &exchange.incoming;
            let has_begun = scanner.as_ref().is_none_or(|scanner| scanner.has_begun && scanner.error.is_none());
            let is_too_large = head.body.len() > LARGEST_ANSWER;
            if may_stream && is_success && ((is_long && has_begun) || is_too_large) {
                exchange.incoming.lift_deadline();
                return Ok(Answer::Streaming(exchange));
            }
            if is_too_large {
                break Some(too_large(Class::Invalid));
            }
        };
        let is_whole = broken.is_none();
        let concluded = exchange.conclude(broken).await;
        let Incoming { mut head, scanner, .. } = exchange.incoming;
        match concluded {
            Ok(usage) => Ok(Answer::Whole { response: head, usage: Some(usage) }),
            Err(fault) => {
                let said_why = is_whole && scanner.is_none_or(|scanner| scanner.error.is_some());
                // A provider's error may echo the API key.
                head.body = provider.secrets.redact(&String::from_utf8_lossy(&head.body)).into();
                Err(Box::new((fault, said_why.then_some(head))))
            }
        }
    }

    /// The stream ends in an error if the answer is cut off, so that the client's SDK raises one.
    pub fn into_stream(mut self: Box<Self>) -> impl Stream<Item = io::Result<Bytes>> {
        // The server polls a body only while its client reads, so a task of its own holds the permit. A program's
        // stream is kept whole anyway, and never waits for its reader.
        let (client, pieces) = mpsc::channel(if self.journal.is_some() { LARGEST_ANSWER } else { 1 });
        let passing = tokio::spawn(async move {
            match self.journal.take() {
                None => tokio::select! {
                    passed = self.pass_on(&client) => passed,
                    () = client.closed() => Ok(()),
                },
                // A program that stops reading may act on what it has read, which a replay must then show again.
                Some(journal) => tokio::select! {
                    passed = self.record(&client, &journal) => passed,
                    () = journal.session.ended.cancelled() => Err(io::Error::other(Ended)),
                },
            }
        });
        stream::try_unfold((pieces, passing), async |(mut pieces, passing)| match pieces.recv().await {
            Some(piece) => Ok(Some((piece, (pieces, passing)))),
            None => {
                // Lets the server flush first, since it drops what it has not yet written when a body fails.
                tokio::task::yield_now().await;
                passing.await?.map(|()| None)
            }
        })
    }

    async fn pass_on(&mut self, client: &mpsc::Sender<Bytes>) -> io::Result<()> {
        let mut next = Ok(Some(std::mem::take(&mut self.incoming.head.body).into()));
        while let Ok(Some(piece)) = next {
            client.send_timeout(piece, self.patience).await.map_err(io::Error::other)?;
            next = self.piece().await;
        }
        let concluded = self.conclude(next.err()).await;
        concluded.map(drop).or_else(|fault| self.end_with(fault))
    }

    /// Passes on each piece but those that end the answer, which wait until all of it is durable.
    async fn record(&mut self, client: &mpsc::Sender<Bytes>, journal: &Journal) -> io::Result<()> {
        let mut passed = 0;
        let mut pass =
            |body: &[u8]| drop(client.try_send(body[std::mem::replace(&mut passed, body.len())..].to_vec().into()));
        let broken = loop {
            let Incoming { head, scanner, .. } = &self.incoming;
            if head.body.len() > LARGEST_ANSWER {
                break Some(too_large(Class::Invalid));
            }
            if scanner.as_ref().is_some_and(|scanner| !scanner.has_end_marker) {
                pass(&head.body);
            }
            match self.piece().await {
                Ok(Some(piece)) => self.incoming.head.body.extend_from_slice(&piece),
                ended => break ended.err(),
            }
        };
        match self.conclude(broken).await {
            Ok(usage) => journal.keep(&self.incoming.head, usage).await.map_err(io::Error::other)?,
            Err(fault) => {
                journal.failed(self.seen.attempt, &fault);
                self.end_with(fault)?;
            }
        }
        pass(&self.incoming.head.body);
        Ok(())
    }

    /// A stream that has already sent an error event can end normally.
    fn end_with(&self, fault: Fault) -> io::Result<()> {
        let has_told = self.incoming.scanner.as_ref().is_some_and(|scanner| scanner.error.is_some());
        if has_told { Ok(()) } else { Err(io::Error::other(fault.message)) }
    }

    async fn piece(&mut self) -> Result<Option<Bytes>, Fault> {
        let piece = self.incoming.piece().await?.map(|piece| piece.bytes);
        let (Some(scanner), Some(bytes)) = (&self.incoming.scanner, &piece) else { return Ok(piece) };
        // SDKs hang up as soon as they read an error or the last event, so the request is settled before that is passed
        // on.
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
        // Given a status, the fault is not mistaken for that of a request that was never sent.
        let status = Some(self.incoming.head.status);
        let broken = broken.map(|it| if it.class == Class::Invalid { Fault { status, ..it } } else { it });
        match &self.concluded {
            Some(concluded) => concluded.clone(),
            None => self.seen.report(self.incoming.conclude(broken)).await,
        }
    }
}
