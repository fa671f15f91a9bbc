//! The first SIGTERM or SIGINT asks for a clean stop, and the second ends the process at once.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use futures_util::StreamExt;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

#[derive(PartialEq)]
pub enum Signal {
    Stop,
    Reload,
}

pub struct Signals(signal_hook_tokio::Signals);

impl Signals {
    pub fn register() -> std::io::Result<Self> {
        let is_stopping = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT] {
            // In this order, so that the first signal only arms the second.
            flag::register_conditional_shutdown(signal, 128 + signal, is_stopping.clone())?;
            flag::register(signal, is_stopping.clone())?;
        }
        // A limit on file size then fails the write, as a full disk does, and does not kill the daemon.
        flag::register(SIGXFSZ, Arc::default())?;
        signal_hook_tokio::Signals::new([SIGTERM, SIGINT, SIGHUP]).map(Self)
    }

    pub async fn next(&mut self) -> Signal {
        if self.0.next().await == Some(SIGHUP) { Signal::Reload } else { Signal::Stop }
    }
}
