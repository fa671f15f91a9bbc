//! Makes the job's children, tells them what they must hear, and reads its mail.

use super::activity::Stage;
use super::commit::Saved;
use super::driver::{Driven, Driver, Flow, unreadable};
use crate::actor::commands::{self, CommandError};
use crate::actor::context::persist;
use crate::job::{Awaiting, Command, JobId, Nudge, Place, Spawn, State, StepId, WaitOn};
use crate::store::{Ending, Filter};

impl Driver {
    /// Returns what the step waits for, if another call has its key.
    pub(super) async fn spawn(&mut self, step: StepId, spawn: Spawn) -> Driven<Option<WaitOn>> {
        if let Some(Stage::TurnedAway(on)) = self.activities.get(&step).map(|activity| &activity.stage) {
            return Ok(Some(on.clone()));
        }
        // Nothing happens before the child is stored, so only a claim of a key needs a write of its own.
        let has_key = self.job.has_key(&step);
        if has_key {
            self.flush().await?;
        }
        self.job.spawn(spawn, self.env.context.now());
        if has_key && let Saved::KeyTaken(owner) = self.save(&Place::Running).await? {
            let on = self.yield_key(&step, owner).await?;
            self.begin(step, Stage::TurnedAway(on));
        }
        Err(Flow::Replan)
    }

    pub(super) async fn await_post(&mut self, step: StepId, mut awaiting: Box<Awaiting>) -> Driven<Option<WaitOn>> {
        if let Some((child, nudge)) = awaiting.nudge.take().filter(|it| !self.nudged.contains(it)) {
            // The wait must be open before the child can end.
            self.flush().await?;
            match nudge {
                Nudge::Cancel => self.command(&child, &Command::Cancel).await,
                Nudge::Resume => self.resume(step, &child).await?,
            }
            self.nudged.insert((child, nudge));
            return Err(Flow::Replan);
        }
        Ok(Some(WaitOn::Post(awaiting)))
    }

    /// Retries a dead child and looks again, since one that dies in the same write as its retry posts nothing.
    async fn resume(&mut self, step: StepId, child: &JobId) -> Driven {
        let (context, filter) = (self.env.context.clone(), Filter { id: Some(child.clone()), ..Filter::default() });
        let mut may_retry = true;
        loop {
            let summary = persist(|| context.store.list(&filter, 0, 1)).await.pop().map(|job| job.row.summary);
            // Mail is read after the summary, so an end that the summary shows and the mail lacks was never posted.
            let letters = persist(|| context.store.mail(&self.job.row.id)).await;
            match summary {
                _ if letters.iter().any(|letter| letter.wait == *step) => self.may_have_mail = true,
                Some(summary) if summary.state == State::Dead && std::mem::take(&mut may_retry) => {
                    self.command(child, &Command::Retry { model: None }).await;
                    continue;
                }
                Some(summary) if !summary.state.is_finished() => {}
                ended => self.job.hear_ending(step, ended.as_ref().map(Ending::from), context.now()),
            }
            return Ok(());
        }
    }

    async fn command(&self, child: &JobId, command: &Command) {
        let attempt = async || match commands::write(&self.env.context, &self.env.lanes, child, command, None).await {
            Err(CommandError::Store(error)) => Err(error),
            // The child has moved on meanwhile, or a person must see to it. Its end is posted either way.
            outcome => {
                outcome.unwrap_or_else(|error| tracing::info!(job = %child, %error, "a child was left as it is"));
                Ok(())
            }
        };
        persist(attempt).await;
        self.env.context.changed(child);
    }

    pub(super) async fn read_mail(&mut self) -> Driven {
        let now = self.env.context.now();
        if !self.job.expects_mail(self.may_have_mail, now) {
            return Ok(());
        }
        // Save first, so that the store has opened the job's new waits and closed its ended ones.
        self.flush().await?;
        self.may_have_mail = false;
        let letters = persist(|| self.env.context.store.mail(&self.job.row.id)).await;
        self.job.read_mail(letters, now).map_err(unreadable)
    }

    pub(super) async fn look_for_couriers(&mut self) -> Driven<Option<WaitOn>> {
        let filter = self.job.hook_backlog_filter();
        self.job.hook_backlog = Some(!persist(|| self.env.context.store.list(&filter, 0, 1)).await.is_empty());
        Err(Flow::Replan)
    }
}
