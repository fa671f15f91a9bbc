//! Metrics, the report's figures and traces.

use crate::config::Config;
use crate::daemon::Host;

/// The `[traces]` table.
#[derive(Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Traces {}

pub struct Observatory;

impl Observatory {
    pub fn new(_: &Config) -> Self {
        Self
    }
}

impl rienda_actors::world::Observer for Observatory {}

/// Never returns.
pub async fn keep(_: &Host) {
    std::future::pending().await
}

/// For a daemon that is about to stop.
pub async fn flush(_: &Host) {}
