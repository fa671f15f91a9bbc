//! A column takes its name from the task that reads it, and stored digests cover those names. So after an
//! edit of a prompt, the same file is known only in the spelling that it had before.

use std::collections::{BTreeMap, BTreeSet};

use rienda_actors::Engine;
use rienda_actors::json::Json;
use rienda_actors::store::Result;

use super::cells::Uses;
use super::{Batch, with_columns};
use crate::intake::rows::Header;
use crate::intake::stored_definition;

/// How a row was stored at another time.
pub enum Spelling {
    /// Maps today's field names to the earlier ones.
    Names(BTreeMap<String, String>),
    /// With long numbers rounded, as version 0.1 read them.
    Rounded,
}

impl Spelling {
    pub fn of(&self, row: &Json) -> Json {
        let Self::Names(names) = self else { return row.rounded() };
        Json::object(row.fields().into_iter().map(|(name, cell)| (names.get(&*name).map_or(name, Into::into), cell)))
    }
}

/// Sets of fields by which a header may have been spelt.
pub type Needs = BTreeSet<BTreeSet<String>>;

/// The needs of every stored definition. Definitions outlive their jobs, as keys do.
pub async fn earlier_needs(batch: &Batch, engine: &Engine) -> Result<Needs> {
    let mut needs = Needs::new();
    for hash in engine.store().definitions().await? {
        if let Some(definition) = stored_definition(engine, &hash).await? {
            // Version 0.1 went by the templates that need nothing but the input.
            let both = [Uses::of(&definition).fields(), definition.input_check().fields()];
            needs.extend(both.map(|fields| with_columns(fields, &batch.key_field)));
        }
    }
    Ok(needs)
}

/// Every other spelling that these `needs` would give this header.
pub fn of(header: &Header, needs: &Needs) -> Vec<Spelling> {
    let distinct: BTreeSet<_> = needs.iter().map(|fields| header.respelt(fields)).collect();
    distinct.into_iter().filter(|names| !names.is_empty()).map(Spelling::Names).collect()
}
