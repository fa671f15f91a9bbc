//! Removes finished jobs once they are older than `keep`.

use std::time::Duration;

use rienda_actors::store::Sweep;
use rienda_actors::time::{DAY, HOUR};

use super::Host;

/// Stripe may resend an event for 30 days.
const KEYS_OUTLIVE: Duration = Duration::from_secs(30 * DAY.as_secs());
const REPORTS_KEPT: Duration = Duration::from_secs(400 * DAY.as_secs());
/// However short `keep` is, whoever waits for a job must get to read it.
const SHORTEST_KEEP: Duration = Duration::from_secs(1);

/// Never returns.
pub async fn enforce(host: &Host) {
    loop {
        let keep = host.loaded().config.file.daemon.keep.0.max(SHORTEST_KEEP);
        let jobs_before = host.engine.now() - keep;
        let sweep = Sweep {
            jobs_before,
            keys_before: jobs_before - KEYS_OUTLIVE,
            tallies_before: host.engine.now() - REPORTS_KEPT.max(keep),
        };
        match host.engine.store().sweep(sweep).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::warn!(%error, "cannot remove old jobs this time"),
        }
        tokio::time::sleep((keep / 10).clamp(SHORTEST_KEEP, HOUR)).await;
    }
}
