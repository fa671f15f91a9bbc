//! Seals, which prove that a link was made by a host of this store.

use std::sync::{Arc, OnceLock};

use hmac::{Hmac, KeyInit, Mac};
use rienda_actors::store::{Result, Store, StoreError};
use tokio::sync::OnceCell;

/// Tools are built from the config before the database is open, so they have this handle until then.
#[derive(Clone, Default)]
pub struct Seals {
    store: Arc<OnceLock<Arc<dyn Store>>>,
    key: Arc<OnceCell<String>>,
}

impl Seals {
    pub fn open(&self, store: Arc<dyn Store>) {
        self.store.get_or_init(|| store);
    }

    pub async fn of(&self, subject: &str) -> Result<String> {
        let store = self.store.get().ok_or_else(|| StoreError("the database is not open".into()))?;
        let key = self.key.get_or_try_init(|| crate::store::shared_key(&**store, "link_key")).await?;
        let mac = Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length");
        Ok(hex::encode(&mac.chain_update(subject).finalize().into_bytes()[..16]))
    }
}
