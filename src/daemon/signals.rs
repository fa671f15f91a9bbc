//! The first SIGTERM or SIGINT asks for a clean stop, and a later one ends the process at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

/// Signals this close together are one request: `timeout` signals its child, and then the child's group.
const ECHO: Duration = Duration::from_secs(1);

#[derive(PartialEq)]
pub enum Instruction {
    Stop,
    Reload,
}

pub struct Signals(signal_hook_tokio::Signals);

impl Signals {
    pub fn register() -> std::io::Result<Self> {
        let is_stopping = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT] {
            flag::register_conditional_shutdown(signal, 128 + signal, is_stopping.clone())?;
        }
        // On a thread of its own, so that a later signal ends a daemon whose runtime is stuck.
        let mut stops = signal_hook::iterator::Signals::new([SIGTERM, SIGINT])?;
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            stops.forever().next();
            std::thread::sleep(ECHO);
            is_stopping.store(true, Ordering::SeqCst);
        })?;
        // With SIGXFSZ handled, a limit on file size fails the write, as a full disk does, and does not kill the
        // daemon.
        flag::register(SIGXFSZ, Arc::default())?;
        signal_hook_tokio::Signals::new([SIGTERM, SIGINT, SIGHUP]).map(Self)
    }

    pub async fn next(&mut self) -> Instruction {
        if self.0.next().await == Some(SIGHUP) { Instruction::Reload } else { Instruction::Stop }
    }
}
