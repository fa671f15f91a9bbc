//! A scratch folder with a config, the binary, and servers that stand in for the outside.

mod loopback;
mod mock;
mod rig;
mod scene;
mod schema;
mod server;
pub mod tls;

use std::time::{Duration, Instant};

pub use mock::{Mock, Reply, Request};
pub use rig::{Ran, Rig};
pub use scene::{Latch, QUICK, assert_mentions, fate, one_step, provider, until_ended};
pub use schema::Schema;
pub use server::Server;

/// Long, since only a test that fails waits it out.
const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `look` finds something.
#[track_caller]
pub fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn until_true(what: &str, mut holds: impl FnMut() -> bool) {
    until(what, || holds().then_some(()));
}
