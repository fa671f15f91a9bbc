//! Implementations of [`rienda_actors::store::Store`].

#[cfg(test)]
pub mod contract;
mod decode;
pub mod files;
mod postgres;
mod query;
mod sqlite;
pub mod transfer;

pub use postgres::Postgres;
#[cfg(test)]
pub use postgres::tests::Schema;
pub use sqlite::{Sqlite, back_up};
