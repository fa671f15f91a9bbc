//! The way to a permit, for anything that sends requests.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use ractor::ActorRef;
use tokio::sync::oneshot;

use super::{provider, supervisor, tell};
use crate::conversation::Usage;
use crate::fault::{Class, Fault};
use crate::lane::{Denial, Feedback, Grant, LaneId, Request};
use crate::world::Reply;

/// Keeps a provider actor that crashes on every message from being restarted in a tight loop.
const RESTART_PAUSE: Duration = Duration::from_millis(250);

/// Permission to send one request. It reports back however it ends, so that a lane never leaks a slot.
pub struct Permit {
    pub(super) lane: LaneId,
    pub grant: Grant,
    pub(super) provider: ActorRef<provider::Message>,
    pub(super) _out: tokio::sync::watch::Receiver<()>,
    pub(super) stage: Stage,
    /// The permit of the client's own lane, if it has one.
    pub(super) client: Option<Box<Permit>>,
}

pub(super) enum Stage {
    Granted,
    Sending,
    Reported,
}

impl Permit {
    /// Marks the moment from which the provider may have seen the request.
    pub fn sending(&mut self) {
        self.stage = Stage::Sending;
        self.client.iter_mut().for_each(|client| client.sending());
    }

    /// Settles the permit. Returns the lane's own reading of a failure, if it knows better.
    pub(crate) fn feedback(mut self, feedback: Feedback) -> impl Future<Output = Option<Fault>> {
        let (reply, reread) = matches!(feedback, Feedback::Failed { .. }).then(oneshot::channel).unzip();
        self.settle(feedback, reply);
        async { reread?.await.ok().flatten() }
    }

    /// Tells the lane what a model's provider replied. Returns the answer, and the usage to charge for it.
    pub async fn conclude<T>(mut self, reply: Reply<T>) -> (Result<T, Fault>, Option<Usage>) {
        let Reply { answer, usage, exempt_tokens, readings } = reply;
        // A provider's trouble is not the client's.
        if let Some(mut client) = self.client.take() {
            client.settle(Feedback::Served { usage, readings: Vec::new() }, None);
        }
        let counted = usage.map(|it| Usage { input_tokens: it.input_tokens.saturating_sub(exempt_tokens), ..it });
        let feedback = match &answer {
            // An answer that was cut short or refused is the job's trouble, not the lane's.
            Err(fault) if fault.class != Class::Invalid || usage.is_none() => {
                Feedback::Failed { fault: fault.clone(), readings }
            }
            _ => Feedback::Served { usage: counted, readings },
        };
        // Missing usage is never zero, or a token budget would mean nothing.
        let usage = usage.or(answer.is_ok().then(|| Usage { is_guess: true, ..self.grant.estimate() }));
        (self.feedback(feedback).await.map_or(answer, Err), usage)
    }

    fn settle(&mut self, feedback: Feedback, reply: Option<oneshot::Sender<Option<Fault>>>) {
        self.stage = Stage::Reported;
        tell(&self.provider, provider::Message::Settle { lane: self.lane.clone(), grant: self.grant, feedback, reply });
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        match self.stage {
            Stage::Granted => self.settle(Feedback::Unused, None),
            Stage::Sending => self.settle(Feedback::Abandoned, None),
            Stage::Reported => {}
        }
    }
}

#[derive(Clone)]
pub struct Lanes {
    supervisor: ActorRef<supervisor::Message>,
    providers: Arc<Mutex<HashMap<String, ActorRef<provider::Message>>>>,
}

impl Lanes {
    pub fn new(supervisor: ActorRef<supervisor::Message>) -> Self {
        Self { supervisor, providers: Arc::default() }
    }

    /// Asks a provider's actor, and its successor if it crashes meanwhile. `None` after a shutdown.
    pub async fn ask<T>(&self, name: &str, message: impl Fn(oneshot::Sender<T>) -> provider::Message) -> Option<T> {
        loop {
            let (reply, answer) = oneshot::channel();
            tell(&self.provider(name).await?, message(reply));
            if let Ok(answer) = answer.await {
                return Some(answer);
            }
            self.providers.lock().remove(name);
            tokio::time::sleep(RESTART_PAUSE).await;
        }
    }

    async fn provider(&self, name: &str) -> Option<ActorRef<provider::Message>> {
        if let Some(known) = self.providers.lock().get(name) {
            return Some(known.clone());
        }
        let (reply, answer) = oneshot::channel();
        tell(&self.supervisor, supervisor::Message::Provider(name.to_owned(), reply));
        let provider = answer.await.ok()?;
        self.providers.lock().insert(name.to_owned(), provider.clone());
        Some(provider)
    }

    /// Gets a permit on the first of `route` that is not stalled for long, and before that on the client's lane.
    pub async fn permit(
        &self,
        client: Option<LaneId>,
        route: &[LaneId],
        request: Request,
    ) -> (LaneId, Result<Permit, Denial>) {
        let client = match client.zip(route.first()) {
            // Boxed, or every request would have room for two waits.
            Some((client, first)) => match Box::pin(self.first_of(&[client], request)).await.1 {
                Ok(permit) => Some(Box::new(permit)),
                Err(denial) => return (first.clone(), Err(denial)),
            },
            None => None,
        };
        let (lane, mut verdict) = self.first_of(route, request).await;
        verdict.iter_mut().zip(client).for_each(|(permit, client)| permit.client = Some(client));
        (lane, verdict)
    }

    async fn first_of(&self, route: &[LaneId], request: Request) -> (LaneId, Result<Permit, Denial>) {
        let mut first_stall = None;
        for lane in route {
            let join = |reply| provider::Message::Join { lane: lane.clone(), request, reply };
            match self.ask(lane.provider(), join).await.unwrap_or(Err(Denial::Busy)) {
                Err(Denial::Stalled(stall)) if stall.diverts => drop(first_stall.get_or_insert(Denial::Stalled(stall))),
                verdict => return (lane.clone(), verdict),
            }
        }
        (route.first().cloned().unwrap_or_else(|| LaneId::new("", "")), Err(first_stall.unwrap_or(Denial::Busy)))
    }
}
