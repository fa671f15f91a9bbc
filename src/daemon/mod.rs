//! Puts the daemon together, and takes it apart in good order.

mod membership;
mod program_port;
mod retention;
mod signals;
pub mod systemd;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rienda_actors::Engine;
use rienda_actors::time::Period;
use rienda_actors::world::World;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::signals::{Instruction, Signals};
use crate::host::{Host, Loaded, alerts, vitals};
use crate::intake::schedule;
use crate::observe::Observatory;
use crate::server;
use crate::state::{Folder, SystemClock};

/// How long a stop waits for this host to leave the fleet.
const FAREWELL: Duration = Duration::from_secs(2);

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
    alerts: JoinSet<()>,
    stop_alerts: CancellationToken,
    is_wound_down: bool,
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
        let (database, setup) = (loaded.database.open(&folder).await?, loaded.setup.clone());
        loaded.files.open(database.files(), loaded.config.state_dir());
        loaded.seals.open(database.store());
        let observatory = Arc::new(Observatory::new(&loaded.config, database.store()));
        let socket = folder.bind(loaded.config.file.daemon.socket_group.as_deref())?;
        let loaded = watch::Sender::new(Arc::new(loaded));
        let world = World {
            observer: observatory.clone(),
            store: database.store(),
            clock: Arc::new(SystemClock),
            membership: database
                .fleet()
                .map(|fleet| membership::join(fleet, &folder, loaded.subscribe(), role))
                .transpose()?,
            guest: (role == Role::Guest).then(|| format!("{:x}", rand::random::<u64>())),
        };
        let engine = Engine::start(world, setup, rand::make_rng()).await?;
        let host = Arc::new(Host::new(engine, observatory, database, loaded, listen));

        let (mut background, mut servers) = (JoinSet::new(), JoinSet::new());
        servers.spawn(server::serve_socket(socket, host.clone()));
        match port {
            Some(port) => servers.spawn(server::serve_port(port, host.clone())),
            None => servers.spawn(server::serve_spare_port(host.clone())),
        };
        servers.spawn(program_port::serve(host.clone()));
        let shared = host.clone();
        background.spawn(async move {
            let schedules = async {
                if role == Role::Service {
                    keep_schedules(&shared).await;
                }
            };
            tokio::join!(
                vitals::watch(&shared),
                retention::enforce(&shared),
                shared.observatory.keep(shared.reloads()),
                systemd::feed_watchdog(&shared),
                schedules
            );
        });
        let (shared, stop_alerts) = (host.clone(), CancellationToken::new());
        let stop = stop_alerts.clone();
        let alerts = JoinSet::from_iter([async move { alerts::deliver(&shared, stop).await }]);
        Ok(Self { host, background, servers, alerts, stop_alerts, is_wound_down: false, _folder: folder })
    }

    /// Returns only if a part that must always run has ended.
    pub async fn failed(&mut self) -> anyhow::Error {
        let part = tokio::select! {
            () = self.host.engine.ended() => "the supervisor",
            _ = self.background.join_next(), if !self.is_wound_down => "its background work",
            _ = self.servers.join_next() => "a server",
            _ = self.alerts.join_next() => "the delivery of alerts",
        };
        anyhow::anyhow!("{part} ended, which is a bug; the jobs are stored, and a restart resumes them")
    }

    /// Stops dispatch for good, and lets effects in flight settle. Requests are still answered.
    pub async fn wind_down(&mut self) {
        if std::mem::replace(&mut self.is_wound_down, true) {
            return;
        }
        self.background.shutdown().await;
        let grace = self.host.loaded().config.shutdown_grace();
        if tokio::time::timeout(grace, self.host.engine.wind_down()).await.is_err() {
            tracing::warn!(grace = %Period(grace), "jobs were still active after `shutdown_grace`; the next start resumes them");
        }
    }

    pub async fn stop(mut self) {
        self.wind_down().await;
        self.stop_alerts.cancel();
        tokio::join!(alerts::flush(&self.host, self.alerts.join_next()), self.host.observatory.flush());
        self.alerts.shutdown().await;
        self.servers.shutdown().await;
        // No actor may outlive the state folder's lock.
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
