//! Implementations of [`rienda_actors::store::Store`].

mod admission;
#[cfg(test)]
pub mod contract;
mod decode;
pub mod erase;
pub mod files;
mod postgres;
mod query;
pub mod search;
pub mod select;
mod sqlite;
pub mod transfer;

use rienda_actors::store::{Note, Store, StoreError};

pub use postgres::Postgres;
#[cfg(test)]
pub use postgres::tests::Schema;
pub use query::PAGE_BYTES;
pub use sqlite::{Sqlite, back_up};

/// A secret that is kept in the note of this name. The first host to need it makes it.
pub async fn shared_key(store: &dyn Store, name: &str) -> Result<String, StoreError> {
    loop {
        if let Some(key) = store.note(name).await? {
            return Ok(key);
        }
        let value = hex::encode(rand::random::<[u8; 32]>());
        store.swap_note(Note { name: name.into(), was: None, value, alerts: Vec::new() }).await?;
    }
}
