//! Implementations of [`rienda_actors::store::Store`].

#[cfg(test)]
mod contract;
mod decode;
mod postgres;
mod query;
mod sqlite;
pub mod transfer;

pub use postgres::Postgres;
pub use sqlite::{Sqlite, back_up};
