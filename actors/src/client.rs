//! A client's keys, threads and signals are its own, because each is stored under the client's name.

use crate::lane::LaneId;

/// The provider under which each client that has `limits` has a lane. No provider in a config can have this name.
pub const CLIENTS: &str = ":clients";

/// No name that a user gives holds a control character, so none can pass for another client's.
const MARK: char = '\u{1f}';

/// A name as it is stored for this client.
pub fn scoped(client: Option<&str>, name: &str) -> String {
    client.map_or_else(|| name.to_owned(), |client| format!("{client}{MARK}{name}"))
}

/// A stored name as its client gave it.
pub fn plain(stored: &str) -> &str {
    stored.split_once(MARK).map_or(stored, |(_, name)| name)
}

pub fn lane(client: &str) -> LaneId {
    LaneId::new(CLIENTS, client)
}
