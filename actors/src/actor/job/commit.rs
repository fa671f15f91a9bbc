//! Keeps the job in step with the store.

use super::Message;
use super::driver::{Driven, Driver, Flow, unreadable};
use crate::actor::context::persist;
use crate::actor::quote::Quote;
use crate::actor::{supervisor, tell};
use crate::fault::Reason;
use crate::job::{Place, State};
use crate::store::{Draw, KeyOwner, WaitState, Written};

pub enum Saved {
    Yes,
    /// The job had changed, and has been read again. `landed` if this write had in fact been committed.
    Stale {
        landed: bool,
    },
    KeyTaken(KeyOwner),
    Short,
}

impl Driver {
    /// Parks the job and ends the actor, or replans if the job turns out to have changed.
    pub(super) async fn park(&mut self, place: &Place) -> Driven {
        let saved = self.save(place).await;
        // Wake the shippers even if the request is not new: an earlier actor may have crashed before it did.
        self.env.context.enlisted.send_if_modified(|()| place.posts().any(|post| post.reason == Reason::VendorBatch));
        Err(if let Saved::Yes = saved? { Flow::Leave } else { Flow::Replan })
    }

    pub(super) async fn flush(&mut self) -> Driven {
        if self.job.unsaved().is_empty() || matches!(self.save(&Place::Running).await?, Saved::Yes) {
            return Ok(());
        }
        Err(Flow::Replan)
    }

    /// Outcomes survive a reload, so they are simply written again.
    pub(super) async fn flush_outcomes(&mut self) -> Driven {
        while !self.job.unsaved().is_empty() {
            self.save(&Place::Running).await?;
        }
        Ok(())
    }

    pub(super) async fn save(&mut self, place: &Place) -> Driven<Saved> {
        self.commit(place, None).await
    }

    /// Saves an intent, and draws its worst case if it has a quote.
    pub(super) async fn save_intent(&mut self, drawn: Option<(&Quote, Box<Draw>)>) -> Driven<Saved> {
        let (quote, draw) = drawn.unzip();
        let saved = self.commit(&Place::Running, draw).await;
        quote.into_iter().for_each(|quote| quote.drawn(&self.env.context));
        saved
    }

    async fn commit(&mut self, place: &Place, draw: Option<Box<Draw>>) -> Driven<Saved> {
        let context = &self.env.context;
        let mut write = self.job.write(place, context.now());
        self.job.settle_in(&mut write, &context.settings(), context.now());
        write.bookings.draw = draw;
        match persist(|| context.store.write(write.clone())).await {
            Written::Committed => {
                let entries = self.job.saved(write.summary);
                context.publish(&self.job.row, entries);
                context.booked(&write.bookings, !write.alerts.is_empty());
                if !write.keys.is_empty() || !write.links.children.is_empty() {
                    tell(&self.env.supervisor, supervisor::Message::NewWork);
                }
                // A signal may have been posted before the wait was opened.
                if write.links.waits.iter().any(|change| matches!(change.to, WaitState::Open(_))) {
                    tell(&self.myself, Message::Mail);
                }
                self.grow(write.entries.iter().map(String::len).sum());
                Ok(Saved::Yes)
            }
            Written::KeyTaken(owner) => Ok(Saved::KeyTaken(owner)),
            Written::Short => Ok(Saved::Short),
            Written::Stale => Ok(Saved::Stale { landed: self.reload().await? }),
        }
    }

    /// Returns whether the unsaved entries were in the store after all.
    pub async fn reload(&mut self) -> Driven<bool> {
        let context = &self.env.context;
        let stored = persist(|| context.store.load(&self.job.row.id)).await.ok_or(Flow::Leave)?;
        let definition = persist(|| context.definition(&stored.row.definition)).await.map_err(unreadable)?;
        let mine = self.job.unsaved().to_vec();
        let landed = self.job.rebase(stored, definition).map_err(unreadable)?;
        self.may_have_mail = true;
        if landed {
            context.publish(&self.job.row, mine);
            tell(&self.env.supervisor, supervisor::Message::NewWork);
        }
        if self.job.row.claim != self.claim || self.job.row.summary.state != State::Running {
            return Err(Flow::Leave);
        }
        Ok(landed)
    }
}
