//! Implementations of [`rienda_actors::store::Store`].

#[cfg(test)]
mod contract;
mod sqlite;

pub use sqlite::{Sqlite, back_up};
