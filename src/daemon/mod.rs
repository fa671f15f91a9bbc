//! Puts the daemon together, and takes it apart in good order.

mod alerts;
mod database;
mod doorway;
mod folder;
mod loaded;
mod retention;
mod signals;
pub mod systemd;
pub mod vitals;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rienda_actors::Engine;
use rienda_actors::store::StoreError;
use rienda_actors::time::{Period, Timestamp};
use rienda_actors::world::{Clock, World};
use secrecy::ExposeSecret;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::database::Database;
pub use self::database::migrate;
pub use self::folder::{Folder, socket_path};
pub use self::loaded::Loaded;
pub use self::signals::{Signal, Signals};
use crate::config::ConfigError;
use crate::intake::schedule;
use crate::observe::{self, Observatory};
use crate::server;

/// How long a stop waits for a shared database to take its leave.
const FAREWELL: Duration = Duration::from_secs(2);

struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}

/// What routes and background work share.
pub struct Host {
    pub engine: Engine,
    pub observatory: Arc<Observatory>,
    database: Database,
    /// Why the store takes no writes just now.
    trouble: watch::Sender<Option<StoreError>>,
    loaded: watch::Sender<Arc<Loaded>>,
    pub started_at: Timestamp,
    pub listen: Option<SocketAddr>,
}

impl Host {
    pub fn loaded(&self) -> Arc<Loaded> {
        self.loaded.borrow().clone()
    }

    pub fn reloads(&self) -> watch::Receiver<Arc<Loaded>> {
        self.loaded.subscribe()
    }

    /// A copy of the database, in a file that is gone once it is closed.
    pub async fn back_up(&self) -> anyhow::Result<std::fs::File> {
        let (database, state_dir) = (self.database.clone(), self.loaded().config.state_dir());
        let copying = tokio::task::spawn_blocking(move || {
            let copy = tempfile::NamedTempFile::with_prefix_in(folder::PARTIAL_BACKUP, &state_dir)?;
            database.back_up(copy.path())?;
            anyhow::Ok(copy.reopen()?)
        });
        copying.await?.context("cannot copy the database; the state folder needs room for one copy of it")
    }

    /// Reads the config again. If it is wrong, nothing changes.
    pub async fn reload(&self) -> Result<Arc<Loaded>, ConfigError> {
        let old = self.loaded();
        let new = Arc::new(old.read_again()?);
        let (was, is) = (&old.config.file.daemon, &new.config.file.daemon);
        let url = |it: &Loaded| it.database.iter().flatten().map(|url| url.expose_secret().to_owned()).next();
        let fixed = [
            ("state_dir", was.state_dir != is.state_dir),
            ("socket_group", was.socket_group != is.socket_group),
            ("listen", was.listen != is.listen),
            ("database", was.database.is_some() != is.database.is_some() || url(&old) != url(&new)),
            ("lease", was.lease != is.lease),
        ];
        if let Some((key, _)) = fixed.iter().find(|(_, has_changed)| *has_changed) {
            return Err(ConfigError(format!("error: `{key}` has changed, which takes a restart")));
        }
        self.engine.reconfigure(new.setup.clone()).await;
        self.loaded.send_replace(new.clone());
        tracing::info!("config reloaded");
        new.disabled.iter().chain(&new.shortfall).for_each(|note| tracing::warn!("{note}"));
        Ok(new)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Service,
    /// Hosted by a command for as long as that runs. It opens no port, starts no schedule, and runs
    /// only the jobs that commands submit, change or wait for meanwhile.
    Guest,
}

pub struct Daemon {
    pub host: Arc<Host>,
    /// Ended first, so that nothing new begins during a stop.
    background: JoinSet<()>,
    servers: JoinSet<()>,
    _folder: Folder,
}

impl Daemon {
    pub async fn start(loaded: Loaded, folder: Folder, role: Role) -> anyhow::Result<Self> {
        loaded.shortfall.iter().for_each(|note| tracing::warn!("{note}"));
        let port = match loaded.config.file.daemon.listen.filter(|_| role == Role::Service) {
            Some(address) => {
                Some(TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?)
            }
            None => None,
        };
        let listen = port.as_ref().map(TcpListener::local_addr).transpose()?;
        folder.remove_partial_backups();
        let observatory = Arc::new(Observatory::new(&loaded.config));
        let (database, setup) = (Database::open(&loaded).await?, loaded.setup.clone());
        let socket = folder.bind(loaded.config.file.daemon.socket_group.as_deref())?;
        let loaded = watch::Sender::new(Arc::new(loaded));
        let world = World {
            observer: observatory.clone(),
            store: database.store(),
            clock: Arc::new(SystemClock),
            membership: database.join(loaded.subscribe(), role)?,
            guest: (role == Role::Guest).then(|| format!("{:x}", rand::random::<u64>())),
        };
        let engine = Engine::start(world, setup, rand::make_rng()).await?;
        let host = Arc::new(Host {
            started_at: engine.now(),
            engine,
            observatory,
            database,
            trouble: watch::Sender::default(),
            listen,
            loaded,
        });

        let (mut background, mut servers) = (JoinSet::new(), JoinSet::new());
        servers.spawn(server::serve_socket(socket, host.clone()));
        if let Some(port) = port {
            servers.spawn(server::serve_port(port, host.clone()));
        }
        servers.spawn(doorway::serve(host.clone()));
        let shared = host.clone();
        background.spawn(async move {
            let schedules = async {
                if role == Role::Service {
                    keep_schedules(&shared).await;
                }
            };
            tokio::join!(
                alerts::deliver(&shared),
                vitals::watch(&shared),
                retention::enforce(&shared),
                observe::keep(&shared),
                systemd::feed_watchdog(&shared),
                schedules
            );
        });
        Ok(Self { host, background, servers, _folder: folder })
    }

    /// Returns only if a part that must always run has ended.
    pub async fn failed(&mut self) -> anyhow::Error {
        let part = tokio::select! {
            () = self.host.engine.ended() => "the supervisor",
            _ = self.background.join_next() => "its background work",
            _ = self.servers.join_next() => "a server",
        };
        anyhow::anyhow!("{part} ended, which is a bug; the jobs are stored, and a restart resumes them")
    }

    /// Stops dispatch, and lets effects in flight settle. Requests are answered until the end.
    pub async fn stop(mut self) {
        self.background.shutdown().await;
        let grace = self.host.loaded().config.shutdown_grace();
        if tokio::time::timeout(grace, self.host.engine.wind_down()).await.is_err() {
            tracing::warn!(grace = %Period(grace), "jobs were still active after `shutdown_grace`; the next start resumes them");
        }
        tokio::join!(alerts::flush(&self.host), observe::flush(&self.host));
        self.servers.shutdown().await;
        // No actor may outlive the lock.
        self.host.engine.kill();
        self.host.engine.ended().await;
        if !matches!(tokio::time::timeout(FAREWELL, self.host.engine.leave()).await, Ok(Ok(()))) {
            tracing::warn!("cannot tell the other hosts of this stop; they take over within `lease`");
        }
    }
}

async fn keep_schedules(host: &Host) {
    let mut reloads = host.reloads();
    loop {
        let loaded = reloads.borrow_and_update().clone();
        tokio::select! {
            () = schedule::run_all(&host.engine, &loaded.config, host.started_at) => {}
            _ = reloads.changed() => {}
        }
    }
}
