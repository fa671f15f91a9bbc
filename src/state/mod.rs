//! Where a config keeps its state: the folder with its lock and socket, and the database.

mod database;
mod folder;

use rienda_actors::time::Timestamp;
use rienda_actors::world::Clock;

pub use self::database::{Database, Location};
pub use self::folder::{Folder, PARTIAL_BACKUP, remove, socket_path};

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}
