//! Ends the daemon's children when it dies without warning.
//!
//! The kernel signals only a direct child, and a script's own children would run on with no timeout.
//! A `check` could then say "not run" of a call that still is running. So a small second process is
//! told of each process group, and ends those that are left when its input closes.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;

static REAPER: Mutex<Option<Child>> = Mutex::new(None);

pub fn watch(group: Pid) {
    tell(group.as_raw());
}

pub fn forget(group: Pid) {
    tell(-group.as_raw());
}

fn tell(message: i32) {
    let mut reaper = REAPER.lock();
    let told = reaper.take().map_or_else(start, Ok).and_then(|mut child| {
        child.stdin.as_mut().map_or(Ok(()), |stdin| stdin.write_all(format!("{message}\n").as_bytes()))?;
        Ok(child)
    });
    *reaper =
        told.inspect_err(|error| tracing::warn!(%error, "a command's children may outlive a crash of the daemon")).ok();
}

fn start() -> io::Result<Child> {
    // This path still leads to the running binary after an upgrade has replaced its file.
    let own = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(own);
    // In a group of its own, so that Ctrl-C does not reach it.
    command.arg0("rienda").arg("reap").env_clear().process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// The whole life of the second process.
pub fn run() {
    let mut groups = BTreeSet::new();
    for message in io::stdin().lock().lines().map_while(|line| line.ok()?.parse::<i32>().ok()) {
        if message > 1 {
            groups.insert(message);
        } else {
            groups.remove(&message.saturating_neg());
        }
    }
    for group in groups {
        // The group may have ended by itself.
        killpg(Pid::from_raw(group), Signal::SIGKILL).unwrap_or_default();
    }
}
