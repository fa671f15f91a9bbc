//! Tells systemd how the service is doing. Outside systemd, none of this does anything.

use sd_notify::NotifyState;

use super::Host;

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

/// Feeds the watchdog for as long as the supervisor and the store answer. It asks the store only to
/// read: a restart would cut off calls in flight, and would mend neither a lock nor a full disk.
pub async fn feed_watchdog(host: &Host) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        if host.engine.gates().await.is_some() && host.engine.store().counts(None).await.is_ok() {
            notify(&[NotifyState::Watchdog]);
        }
        tokio::time::sleep(limit / 3).await;
    }
}
