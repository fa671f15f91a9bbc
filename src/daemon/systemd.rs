//! Tells systemd how the service is doing. Outside systemd, none of this does anything.

use sd_notify::NotifyState;

use crate::host::Host;

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

pub fn ready() {
    notify(&[NotifyState::Ready]);
}

/// Follow it with [`ready`].
pub fn reloading() {
    notify(&[NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now().ok()).collect::<Vec<_>>());
}

pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}

/// Feeds the watchdog for as long as the supervisor answers, whatever the store does. A restart would
/// mend no outage, lock or full disk, and would lose the results that wait in memory to be written.
pub async fn feed_watchdog(host: &Host) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        if host.engine.gates().await.is_some() {
            notify(&[NotifyState::Watchdog]);
        }
        tokio::time::sleep(limit / 3).await;
    }
}
