//! Whether the store takes writes, and the one alert that cannot wait in the store.

use std::time::Duration;

use rienda_actors::Engine;
use rienda_actors::alert::{Alert, AlertKind};
use rienda_actors::store::{self, Note, PROBE, StoreError};
use rienda_actors::time::MINUTE;
use tokio::time::Instant;

use super::{Host, alerts};

/// A round is longer than the pause between retries of any job that is waiting to write.
const ROUND: Duration = Duration::from_secs(2);
/// How many copies of the time the probe writes. On a full disk a tiny write may still fit where a job's does not.
const BALLAST: usize = 10_000;

/// Writes something, at most once a second, since a commit that changes nothing succeeds on a full disk.
pub async fn check(host: &Host) -> store::Result<()> {
    match host.trouble() {
        Some(error) => Err(error),
        None => write(&host.engine, format!("{:.0}", host.engine.now())).await,
    }
}

async fn write(engine: &Engine, value: String) -> store::Result<()> {
    let stored = engine.store().note(PROBE).await?;
    // A swap that is made to fail writes nothing, and still tests the writer and its lock.
    let was = if stored.as_ref() == Some(&value) { Some(String::new()) } else { stored };
    engine.swap_note(Note { name: PROBE.into(), was, value, alerts: Vec::new() }).await.map(drop)
}

async fn has_room(engine: &Engine) -> store::Result<()> {
    let now = engine.now().to_string();
    write(engine, now.repeat(BALLAST)).await?;
    write(engine, now).await
}

/// From a write that fails, the store is in trouble until a round passes in which none does. Never returns.
pub async fn watch(host: &Host) {
    let (mut failures, mut told_at) = (host.database.failures(), None::<Instant>);
    while failures.changed().await.is_ok() {
        let mut is_told = false;
        loop {
            host.trouble.send_replace(failures.borrow_and_update().clone());
            tokio::time::sleep(ROUND).await;
            let is_well = has_room(&host.engine).await.is_ok() && !failures.has_changed().unwrap_or(false);
            let Some(error) = failures.borrow().clone().filter(|_| !is_well) else { break };
            if !is_told && told_at.is_none_or(|at| at.elapsed() >= MINUTE) {
                is_told = alerts::send_now(host, alert(&error)).await;
                told_at = is_told.then(Instant::now);
            }
        }
        host.trouble.send_replace(None);
    }
    std::future::pending().await
}

fn alert(error: &StoreError) -> Alert {
    let host = nix::unistd::gethostname().unwrap_or_default();
    let text = format!("Rienda on {} accepts no job and starts no call: {error}", host.display());
    Alert::new(AlertKind::StoreDown, text)
}
