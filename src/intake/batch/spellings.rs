//! A column takes its name from the task that reads it, and stored digests cover those names. So after an
//! edit of a prompt, the same file is known only in the spelling that it had before.

use std::collections::{BTreeMap, BTreeSet};

use rienda_actors::Engine;
use rienda_actors::store::Result;
use serde_json::Value;

use super::Batch;
use super::cells::Uses;
use crate::intake::rows::Header;
use crate::intake::stored_definition;

/// From names of today to those of another time.
pub struct Spelling(BTreeMap<String, String>);

impl Spelling {
    pub fn of(&self, row: &Value) -> Value {
        let cells = row.as_object().into_iter().flatten();
        cells.map(|(name, cell)| (self.0.get(name).unwrap_or(name), cell.clone())).collect()
    }
}

/// Sets of fields by which a header may have been spelt.
pub type Needs = BTreeSet<BTreeSet<String>>;

/// Those of every stored definition. Definitions outlive their jobs, as keys do.
pub async fn earlier_needs(batch: &Batch, engine: &Engine) -> Result<Needs> {
    let mut needs = Needs::new();
    for hash in engine.store().definitions().await? {
        if let Some(definition) = stored_definition(engine, &hash).await? {
            // Version 0.1 went by the templates that need nothing but the input.
            let both = [Uses::of(&definition).fields(), definition.input_check().fields()];
            needs.extend(both.map(|fields| batch.with_key(fields)));
        }
    }
    Ok(needs)
}

/// Every other way in which they spell this header.
pub fn of(header: &Header, needs: &Needs) -> Vec<Spelling> {
    let distinct: BTreeSet<_> = needs.iter().map(|fields| header.respelt(fields)).collect();
    distinct.into_iter().filter(|names| !names.is_empty()).map(Spelling).collect()
}
