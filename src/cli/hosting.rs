//! Keeps a command connected to a daemon, and hosts one where the command may and none is up.

use std::time::Duration;

use rienda_actors::Engine;
use rienda_actors::store::Group;
use rienda_actors::time::Period;
use tokio::time::Instant;

use super::client::Client;
use super::exit::{Exit, Result};
use super::{Context, log};
use crate::daemon::{Daemon, Role, Signals};
use crate::host::Loaded;
use crate::state::Folder;
use crate::text::count;

/// How long a daemon may be away, as in a restart, before a command that only waits gives up.
pub const RESTART_TIME: Duration = Duration::from_secs(10);
/// How long another process may hold the folder without answering.
const STARTUP_TIME: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(50);
/// The most batches and single jobs that are named as left unfinished.
const MOST_NAMED: usize = 5;

pub struct HostingClient {
    pub client: Client,
    /// The jobs that the command waits for, to be named if it is interrupted.
    pub own: Option<Group>,
    /// How long the command keeps waiting for jobs that sleep or await a signal.
    pub max_wait: Option<Period>,
    context: Context,
    may_host: bool,
    daemon: Option<(Daemon, Signals)>,
}

impl HostingClient {
    pub fn new(context: &Context, may_host: bool) -> Result<Self> {
        Ok(Self {
            client: context.client()?,
            own: None,
            max_wait: None,
            context: context.clone(),
            may_host,
            daemon: None,
        })
    }

    pub fn is_hosting(&self) -> bool {
        self.daemon.is_some()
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
                None => request(&self.client).await,
                Some((daemon, signals)) => tokio::select! {
                    outcome = request(&self.client) => outcome,
                    error = daemon.failed() => Err(error.into()),
                    _ = signals.next() => {
                        log::note("Stopping once the calls in flight have settled. The jobs stay stored.\nThe same `run --file`, less any --redo, resumes a file, and `rienda serve` resumes every job.");
                        self.own.iter().for_each(|own| log::note(format!("To give them up: {}", self.context.how_to_cancel(own))));
                        Err(Exit::NotDone)
                    }
                },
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

    pub async fn close(self) {
        if let Some((daemon, _)) = self.daemon {
            let engine = daemon.host.engine.clone();
            // The note on what is left only reads the store, and must not delay a stop if the store is down.
            let telling = tokio::time::timeout(RESTART_TIME, tell_what_is_left(&self.context, &engine));
            drop(tokio::join!(telling, daemon.stop()));
        }
    }
}

async fn tell_what_is_left(context: &Context, engine: &Engine) {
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
        log::note(format!(
            "Unfinished jobs from before were left alone. To resume them, repeat their `run --file`, or start `{rienda} serve`."
        ));
    }
    for (group, jobs) in left.iter().take(MOST_NAMED) {
        log::note(format!("  To cancel {}: {}", count(*jobs, "job"), context.how_to_cancel(group)));
    }
    if left.len() > MOST_NAMED {
        log::note(format!("  There are more. To cancel them all: {} cancel --all", context.command_prefix()));
    }
}
