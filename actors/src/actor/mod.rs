//! The actor tree: a supervisor over one actor per provider and one per active job.

mod amend;
mod aside;
mod batches;
pub mod clerk;
pub mod commands;
pub mod context;
mod dispatch;
pub mod gather;
mod heartbeat;
mod holdings;
pub mod job;
pub mod lanes;
mod ledger;
pub mod peers;
pub mod provider;
mod quote;
mod recovery;
pub mod retention;
mod shares;
mod shipper;
pub mod supervisor;
mod suspects;
pub mod tab;
mod treasury;
mod windows;

use std::future::Future;

use tokio::task::AbortHandle;

/// A task that ends with its owner. Actors that panic skip `post_stop`, but do drop their state.
pub struct Owned(AbortHandle);

impl Owned {
    pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(task).abort_handle())
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Sends to an actor that may have ended. Whoever ends is restarted from the store, or is part of a
/// shutdown, so the message is not needed.
pub fn tell<M: ractor::Message>(actor: &ractor::ActorRef<M>, message: M) {
    if actor.send_message(message).is_err() {
        tracing::trace!("an actor ended before its message came");
    }
}

/// Answers a caller that may have stopped waiting. What it left unread is dropped.
pub fn answer<T>(caller: tokio::sync::oneshot::Sender<T>, value: T) {
    drop(caller.send(value));
}

/// One pending wake-up for an actor.
#[derive(Default)]
pub struct Alarm(Option<(crate::time::Timestamp, Owned)>);

impl Alarm {
    /// Rings at `at` or sooner. The actor must call [`rang`](Self::rang) when it does.
    pub fn set(
        &mut self,
        at: crate::time::Timestamp,
        now: crate::time::Timestamp,
        ring: impl FnOnce() + Send + 'static,
    ) {
        if self.0.as_ref().is_none_or(|(set, _)| at < *set) {
            // Timers stand still while a host is suspended and ignore a clock that is set, so a long
            // sleep is taken in parts.
            let sleep = tokio::time::sleep(crate::time::between(now, at).min(crate::time::MINUTE));
            let task = Owned::spawn(async move {
                sleep.await;
                ring();
            });
            self.0 = Some((at, task));
        }
    }

    pub fn rang(&mut self) {
        self.0 = None;
    }
}
