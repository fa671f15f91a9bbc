//! A vendor's Batch API: it loses its answers, lists late, fills up, lets lines expire and returns them in any order.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream, StreamExt};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rienda_actors::conversation::Conversation;
use rienda_actors::fault::{Class, Fault};
use rienda_actors::lane::LaneId;
use rienda_actors::time::Timestamp;
use rienda_actors::vendor::{BatchApi, Found, Line, LineResponse, Parcel, Reading, Shipment, Standing};
use tokio::time::Instant;

use super::outside::{Port, Seen, State};
use super::{budgets, streams};

/// Ten of these outlast the longest freeze, and the longest that a batch goes unlisted.
pub const POLL: &str = "3s";

#[derive(Clone, Copy)]
pub struct Terms {
    pub most_lines: usize,
    /// In all the batches that are running.
    pub most_queued: usize,
    /// Otherwise a batch is known only by its results.
    pub keeps_labels: bool,
}

impl Terms {
    pub fn draw(rng: &mut StdRng) -> Self {
        let mut size = || *[1, 2, 3, 100].choose(rng).unwrap();
        Self { most_lines: size(), most_queued: size(), keeps_labels: rng.random() }
    }
}

/// Its id is its place among all.
pub struct Batch {
    mark: String,
    listed_at: Instant,
    ends_at: Instant,
    is_over_the_queue: bool,
    /// `None` once it has been deleted.
    lines: Option<Vec<(String, Option<LineResponse>)>>,
}

pub struct Vendor {
    pub port: Port,
    pub terms: Terms,
}

struct Packing {
    vendor: Arc<Vendor>,
    model: LaneId,
    mark: String,
    lines: Vec<(String, Conversation)>,
}

fn failure(class: Class, status: Option<u16>) -> Fault {
    Fault { status, ..Fault::new(class, "planted") }
}

impl Vendor {
    /// It may fail on its way there or back, and the daemon may crash on either side of it.
    async fn request<T>(&self, serve: impl FnOnce(&mut State) -> Result<T, Fault>) -> Result<T, Fault> {
        use Class::*;
        let (port, outside) = (&self.port, &self.port.outside);
        let mishap = |failures: &[(Class, Option<u16>)]| {
            let mut state = outside.state();
            let &(class, status) = failures.choose(&mut state.rng).unwrap();
            if state.happens(0.1) { Err(failure(class, status)) } else { Ok(()) }
        };
        port.set_out().await;
        port.when_awake().await;
        mishap(&[(RateLimit, Some(429)), (Overloaded, Some(529)), (Auth, Some(401)), (Timeout, None)])?;
        let served = port.at_boundary(async { serve(&mut outside.state()) }).await;
        if outside.state().happens(0.03) {
            port.crash();
        }
        outside.pause_up_to(300).await;
        port.when_awake().await;
        mishap(&[(Server, Some(502)), (Overloaded, Some(503)), (Timeout, None), (Network, None)]).and(served)
    }

    async fn about<T>(&self, id: &str, serve: impl FnOnce(&mut Batch) -> Option<T>) -> Result<T, Fault> {
        let gone = failure(Class::Invalid, Some(404));
        self.request(|state| serve(&mut state.batches[id.parse::<usize>().unwrap()]).ok_or(gone)).await
    }
}

impl Packing {
    /// What becomes of each line is settled, and billed, at once.
    fn accept(&self, state: &mut State, day: i64) -> String {
        let now = Instant::now();
        let running = state.batches.iter().filter(|batch| batch.ends_at > now && !batch.is_over_the_queue);
        let queued = running.flat_map(|batch| &batch.lines).map(Vec::len).sum::<usize>();
        let is_over_the_queue = queued + self.lines.len() > self.vendor.terms.most_queued;
        let mut lines = Vec::new();
        for (id, conversation) in self.lines.iter().filter(|_| !is_over_the_queue) {
            let (job, usage) = (state.asker(conversation), budgets::draw_usage(&mut state.rng));
            let status = if state.happens(0.15) { *[400, 429, 500].choose(&mut state.rng).unwrap() } else { 200 };
            let response = (!state.happens(0.1)).then(|| streams::whole(status, conversation, usage));
            let is_answered = response.is_some() && status == 200;
            state.seen.push(Seen::Batched { job, line: id.clone(), is_answered });
            if is_answered {
                state.bill(job, self.model.provider(), budgets::cost(self.model.provider(), usage) / 2, day);
            }
            lines.push((id.clone(), response));
        }
        lines.shuffle(&mut state.rng);
        let [listed_at, ends_at] = [8, 20].map(|most| now + Duration::from_secs(state.rng.random_range(0..most)));
        let (mark, lines) = (self.mark.clone(), Some(lines));
        state.batches.push(Batch { mark, listed_at, ends_at, is_over_the_queue, lines });
        (state.batches.len() - 1).to_string()
    }
}

#[async_trait]
impl Parcel for Packing {
    async fn add(&mut self, id: &str, conversation: Conversation) -> Result<bool, Fault> {
        let is_full = !self.lines.is_empty() && self.vendor.port.outside.state().happens(0.1);
        self.lines.extend((!is_full).then(|| (id.to_owned(), conversation)));
        Ok(!is_full)
    }

    async fn upload(&mut self) -> Result<(), Fault> {
        self.vendor.request(|_| Ok(())).await
    }

    async fn create(&mut self) -> Result<String, Fault> {
        let day = self.vendor.port.outside.day();
        self.vendor.request(|state| Ok(self.accept(state, day))).await
    }
}

#[async_trait]
impl BatchApi for Vendor {
    fn most_lines(&self) -> usize {
        self.terms.most_lines
    }

    fn parcel(self: Arc<Self>, model: &LaneId, mark: &str) -> Result<Box<dyn Parcel>, Fault> {
        Ok(Box::new(Packing { vendor: self, model: model.clone(), mark: mark.to_owned(), lines: Vec::new() }))
    }

    async fn find(&self, shipment: &Shipment, _: &[&str], _: Timestamp) -> Result<Found, Fault> {
        self.request(|state| {
            let now = Instant::now();
            let is_it = |batch: &Batch| Some(&batch.mark) == shipment.mark.as_ref() && batch.listed_at <= now;
            Ok(match state.batches.iter().position(is_it) {
                Some(id) if self.terms.keeps_labels || state.batches[id].ends_at <= now => Found::Yes(id.to_string()),
                Some(_) => Found::Perhaps,
                None => Found::No,
            })
        })
        .await
    }

    async fn look(&self, id: &str) -> Result<Standing, Fault> {
        self.about(id, |batch| {
            let has_expired = batch.lines.as_ref()?.iter().any(|(_, response)| response.is_none());
            Some(match (batch.ends_at <= Instant::now(), batch.is_over_the_queue) {
                (false, true) => Standing::Validating,
                (false, false) => Standing::Running { finished: 0 },
                (true, true) => Standing::Refused(failure(Class::RateLimit, Some(400))),
                (true, false) if has_expired => Standing::Stopped,
                (true, false) => Standing::Completed,
            })
        })
        .await
    }

    async fn results(&self, id: &str) -> Result<BoxStream<'_, Result<Line, Fault>>, Fault> {
        let lines = self.about(id, |batch| batch.lines.clone()).await?;
        let mut state = self.port.outside.state();
        // Not every vendor has a line for what has not run.
        let listed = lines.into_iter().filter(|(_, response)| response.is_some() || self.terms.keeps_labels);
        let mut lines: Vec<_> = listed.map(|(id, response)| Ok(Line { id, response })).collect();
        if state.happens(0.1) {
            lines.truncate(state.rng.random_range(0..=lines.len()));
            lines.push(Err(failure(Class::Network, None)));
        }
        Ok(stream::iter(lines).boxed())
    }

    async fn read(&self, model: &LaneId, conversation: &Conversation, _: &str, response: LineResponse) -> Reading {
        let reply = streams::read(model, conversation.clone(), response).await;
        (reply.answer, reply.usage)
    }

    async fn cancel(&self, id: &str) -> Result<(), Fault> {
        self.about(id, |batch| batch.lines.is_some().then(|| batch.ends_at = batch.ends_at.min(Instant::now()))).await
    }

    async fn clean(&self, shipment: &Shipment) -> Result<(), Fault> {
        let Some(id) = &shipment.id else { return Ok(()) };
        self.about(id, |batch| batch.lines.take().map(drop).or(Some(()))).await
    }
}
