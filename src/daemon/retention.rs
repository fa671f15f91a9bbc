//! Watches the clock, and removes finished jobs once they are older than `keep`.

use std::time::Duration;

use rienda_actors::time::{HOUR, MINUTE};
use tokio::time::Instant;

use crate::host::Host;
use crate::store::erase::Scrub;

/// However short `keep` is, whoever waits for a job must get to read it.
const SHORTEST_KEEP: Duration = Duration::from_secs(1);
/// A scrub blocks other writes, so it may take only one part in this many of the time.
const SCRUB_SHARE: u32 = 50;

/// Never returns.
pub async fn enforce(host: &Host) {
    tokio::join!(sweep(host), watch_clock(host));
}

async fn sweep(host: &Host) {
    let (mut reloads, mut next_scrub) = (host.reloads(), Instant::now());
    loop {
        let keep = reloads.borrow_and_update().config.file.daemon.keep.0.max(SHORTEST_KEEP);
        let sweeping = async {
            host.engine.sweep(keep).await?;
            host.loaded().files.sweep(host.engine.read_clock().await?).await?;
            let began = Instant::now();
            if began < next_scrub {
                return Ok(());
            }
            let scrubbed = host.database.eraser().scrub(Scrub::Routine).await;
            next_scrub = began + began.elapsed() * SCRUB_SHARE;
            scrubbed
        };
        if let Err(error) = sweeping.await {
            tracing::warn!(%error, "cannot remove old jobs and files this time");
        }
        tokio::select! {
            () = tokio::time::sleep((keep / 10).clamp(SHORTEST_KEEP, HOUR)) => {}
            _ = reloads.changed() => {}
        }
    }
}

async fn watch_clock(host: &Host) {
    loop {
        tokio::time::sleep(MINUTE).await;
        if let Err(error) = host.engine.read_clock().await {
            tracing::debug!(%error, "cannot note the time");
        }
    }
}
