//! Keeps a command connected to a daemon, and hosts one where the command may and none is up.

use std::time::Duration;

use rienda_actors::Engine;
use rienda_actors::store::Group;
use rienda_actors::time::Period;
use tokio::time::Instant;

use super::client::Client;
use super::exit::{Exit, Result};
use super::repeat::{Repeat, ways_to_resume};
use super::{Context, log};
use crate::daemon::{Daemon, Role, Signals};
use crate::desk;
use crate::host::{Host, Loaded};
use crate::state::Folder;
use crate::text::count;

/// How long a daemon may be away, as in a restart, before a command that only waits gives up.
pub const RESTART_TIME: Duration = Duration::from_secs(10);
/// How long another process may hold the folder without answering.
const STARTUP_TIME: Duration = Duration::from_secs(60);
/// Notes only read the store, and must not delay a stop for long if the store is down.
const STORE_TIME: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(50);
/// The most batches and single jobs that are named as left unfinished.
const MOST_NAMED: usize = 5;

pub struct HostingClient {
    pub client: Client,
    /// The jobs that the command waits for, to be named if it is interrupted.
    pub own: Option<Group>,
    /// How long the command keeps waiting for jobs that sleep or await a signal.
    pub max_wait: Option<Period>,
    pub repeat: Option<Repeat>,
    context: Context,
    may_host: bool,
    is_interrupted: bool,
    daemon: Option<(Daemon, Signals)>,
}

impl HostingClient {
    pub fn new(context: &Context, may_host: bool) -> Result<Self> {
        Ok(Self {
            client: context.client()?,
            own: None,
            max_wait: None,
            repeat: None,
            context: context.clone(),
            may_host,
            is_interrupted: false,
            daemon: None,
        })
    }

    pub fn is_hosting(&self) -> bool {
        self.daemon.is_some()
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted
    }

    /// Makes a request that must not be made twice, so it is repeated only if it reached no daemon.
    pub async fn once<T>(&mut self, request: impl AsyncFnMut(&Client) -> Result<T>) -> Result<T> {
        self.persist(false, request).await
    }

    /// Makes a request that takes up where it left off, across any number of daemons.
    pub async fn resuming<T>(&mut self, request: impl AsyncFnMut(&Client) -> Result<T>) -> Result<T> {
        self.persist(true, request).await
    }

    async fn persist<T>(&mut self, resumes: bool, mut request: impl AsyncFnMut(&Client) -> Result<T>) -> Result<T> {
        let patience = match (self.may_host, resumes) {
            (true, _) => STARTUP_TIME,
            (false, true) => RESTART_TIME,
            (false, false) => Duration::ZERO,
        };
        let mut away_since = None;
        loop {
            let began = Instant::now();
            let outcome = match &mut self.daemon {
                None => Some(request(&self.client).await),
                Some((daemon, signals)) => tokio::select! {
                    outcome = request(&self.client) => Some(outcome),
                    error = daemon.failed() => Some(Err(error.into())),
                    _ = signals.next(), if !self.is_interrupted => None,
                },
            };
            let Some(outcome) = outcome else {
                // Jobs that finished during the stop still have results to fetch.
                if self.wind_down().await && resumes {
                    continue;
                }
                return Err(Exit::NotDone);
            };
            let error = match outcome {
                Err(error @ Exit::NoDaemon(_)) => error,
                Err(error @ Exit::Disconnected(_)) if resumes => error,
                other => return other,
            };
            if began.elapsed() > PAUSE * 10 {
                away_since = None;
            }
            if away_since.get_or_insert_with(Instant::now).elapsed() >= patience {
                return Err(error);
            }
            if !self.try_to_host().await? {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    /// Obeys a signal. Returns whether the command's jobs have all finished by then, and otherwise says how to go on.
    async fn wind_down(&mut self) -> bool {
        self.is_interrupted = true;
        log::note("Stopping once the calls in flight have settled. Unfinished jobs stay stored.");
        if let (Some((daemon, _)), Some(own)) = (&mut self.daemon, &self.own) {
            daemon.wind_down().await;
            // If the store cannot tell, the advice below does no harm.
            if let Ok(Ok(true)) = tokio::time::timeout(STORE_TIME, has_finished(&daemon.host, own)).await {
                return true;
            }
        }
        log::note(format!("To resume them: {}", ways_to_resume(&self.context, self.repeat)));
        self.own.iter().for_each(|own| log::note(format!("To give them up: {}", self.context.how_to_cancel(own))));
        false
    }

    async fn try_to_host(&mut self) -> Result<bool> {
        if !self.may_host || self.is_hosting() {
            return Ok(false);
        }
        let loaded = Loaded::read(&self.context.config_path)?;
        let Some(folder) = Folder::lock(&loaded.config.state_dir())? else { return Ok(false) };
        let signals = Signals::register()?;
        self.daemon = Some((Daemon::start(loaded, folder, Role::Guest).await?, signals));
        Ok(true)
    }

    /// Passes the command's outcome on. One that was interrupted fails, so that a script does not go on after it.
    pub async fn close(self, outcome: Result) -> Result {
        if let Some((daemon, _)) = self.daemon {
            let engine = daemon.host.engine.clone();
            let telling = tokio::time::timeout(STORE_TIME, tell_what_is_left(&self.context, &engine, self.repeat));
            drop(tokio::join!(telling, daemon.stop()));
        }
        if self.is_interrupted { outcome.and(Err(Exit::NotDone)) } else { outcome }
    }
}

async fn has_finished(host: &Host, group: &Group) -> desk::Result<bool> {
    Ok(match group {
        Group::Job(id) => host.desk.job(id).await?.state.is_finished(),
        Group::Batch(name) => {
            let counts = host.engine.store().counts(Some(name)).await?;
            counts.iter().all(|(state, jobs)| state.is_finished() || *jobs == 0)
        }
    })
}

async fn tell_what_is_left(context: &Context, engine: &Engine, repeat: Option<Repeat>) {
    // In a fleet, other hosts run the jobs that are left.
    if engine.hosts().len() > 1 {
        return;
    }
    let left = engine.left_alone(MOST_NAMED + 1).await.unwrap_or_else(|error| {
        tracing::warn!(%error, "cannot look for unfinished jobs of earlier runs");
        Vec::new()
    });
    if !left.is_empty() {
        let rienda = context.command_prefix();
        let has_batch = left.iter().any(|(group, _)| matches!(group, Group::Batch(_)));
        let or_file = if has_batch { ", or for a batch repeat its `run --file`" } else { "" };
        log::note(format!(
            "Unfinished jobs from before were left alone. To resume them, start `{rienda} serve`{or_file}."
        ));
        if repeat == Some(Repeat::MakesAnotherJob) {
            log::note("  With no --key, this command made a new job, even if one of them has the same input.");
        }
    }
    for (group, jobs) in left.iter().take(MOST_NAMED) {
        log::note(format!("  To cancel {}: {}", count(*jobs, "job"), context.how_to_cancel(group)));
    }
    if left.len() > MOST_NAMED {
        log::note(format!("  There are more. To cancel them all: {} cancel --all", context.command_prefix()));
    }
}
