//! The job actor. It exists only while its job is active.
//!
//! Waiting for a permit and sending run in tasks of their own, so the actor can hear a cancel, and several
//! steps can be outstanding.

mod activity;
mod commit;
mod driver;
mod enlist;
mod links;
mod paying;
mod program;
mod protocol;
mod send;

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};

use self::activity::Progress;
use self::driver::{Driver, Flow};
use super::context::Context;
use super::dispatch::Invitation;
use super::lanes::Lanes;
use super::supervisor;
use crate::job::StepId;
use crate::store::Stored;

pub(crate) enum Message {
    Start {
        stored: Box<Stored>,
        invitation: Invitation,
        wind_down: bool,
    },
    /// Someone else wrote to the job.
    Changed,
    /// One of its waits may have a post.
    Mail,
    /// Start nothing more, let an effect in flight settle, and park.
    WindDown,
    /// A time that it waited for has come.
    Alarm,
    /// A lane or a key may have become free.
    News,
    /// From a task of the step's activity with this number.
    Progress(StepId, u64, Box<Progress>),
    /// From the start of a program with this number.
    Program(u64, Box<crate::program::Request>),
}

#[derive(Clone)]
pub(crate) struct JobActor {
    pub context: Arc<Context>,
    pub lanes: Lanes,
    pub supervisor: ActorRef<supervisor::Message>,
}

impl Actor for JobActor {
    type Msg = Message;
    type State = Option<Box<Driver>>;
    type Arguments = ();

    /// Runs on the supervisor's task, so the journal is read later, where a failure harms only this job.
    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        Ok(None)
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        // Boxed, or every idle actor would carry room for the largest step.
        let step = Box::pin(async {
            match (message, &mut *state) {
                (Message::Start { stored, invitation, wind_down }, state) => {
                    *state = Some(Box::new(
                        Driver::load(self.clone(), myself.clone(), *stored, invitation, wind_down).await?,
                    ));
                }
                (Message::Changed, Some(driver)) => drop(driver.reload().await?),
                (Message::Mail, Some(driver)) => driver.may_have_mail = true,
                (Message::WindDown, Some(driver)) => driver.on_wind_down(),
                (Message::Alarm, Some(driver)) => driver.alarm.rang(),
                (Message::News, Some(driver)) => driver.on_news(),
                (Message::Progress(step, number, progress), Some(driver)) => {
                    driver.on_progress(step, number, *progress)?
                }
                (Message::Program(start, request), Some(driver)) => driver.on_program(start, *request).await?,
                (_, None) => {}
            }
            state.as_mut().ok_or(Flow::Leave)?.drive().await
        });
        match step.await {
            Ok(()) | Err(Flow::Replan) => Ok(()),
            Err(Flow::Leave) => {
                *state = None;
                myself.stop(None);
                Ok(())
            }
            Err(Flow::Crash(error)) => Err(error.into()),
            Err(Flow::Unreadable(why)) => Err(why.into()),
        }
    }
}
