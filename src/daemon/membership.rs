//! Joins the hosts that share a database.

use std::collections::BTreeSet;
use std::sync::Arc;

use rienda_actors::fleet::{About, Fleet, Membership};
use rienda_actors::job::JobId;
use rienda_actors::time::Timestamp;
use rienda_actors::vendor;
use tokio::sync::watch;

use super::Role;
use crate::host::{Loaded, alerts};
use crate::intake::schedule;
use crate::state::Folder;

pub fn join(
    fleet: Arc<dyn Fleet>,
    folder: &Folder,
    loaded: watch::Receiver<Arc<Loaded>>,
    role: Role,
) -> anyhow::Result<Membership> {
    let (lease, started_at) = (loaded.borrow().config.file.daemon.lease.0, Timestamp::now());
    let (host, predecessor) = (JobId::new(started_at, &mut rand::rng()).to_string(), folder.last_host()?);
    folder.record_host(&host)?;
    let name = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    Ok(Membership {
        fleet,
        host,
        predecessor,
        lease,
        about: About { name, version: env!("CARGO_PKG_VERSION").into(), pid: std::process::id(), started_at },
        duties: Arc::new(move || duties(&loaded.borrow(), role)),
    })
}

fn duties(loaded: &Loaded, role: Role) -> BTreeSet<String> {
    let schedules = loaded.config.file.schedules.keys().filter(|_| role == Role::Service);
    let alerts = matches!(loaded.alerts, Some(Ok(_))).then(|| alerts::DUTY.to_owned());
    let ships = |name: &&String| role == Role::Service && loaded.setup.models.batch_api(name).is_some();
    let shipping = loaded.config.file.providers.keys().filter(ships).map(|name| vendor::manifest_name(name));
    schedules.map(|name| schedule::note_name(name)).chain(alerts).chain(shipping).collect()
}
