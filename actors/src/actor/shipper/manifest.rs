//! The note that lists a provider's shipments.

use super::Shipper;
use crate::actor::context::persist;
use crate::json::encode;
use crate::store::Note;
use crate::vendor::{Shipment, Stage, manifest, manifest_name};

impl Shipper {
    pub(super) async fn shipments(&self) -> Vec<Shipment> {
        persist(|| manifest(&*self.context.store, &self.provider)).await.1
    }

    /// `change` may be repeated on its own result, since a commit's answer can be lost.
    async fn edit<T>(&self, change: impl Fn(&mut Vec<Shipment>) -> T) -> T {
        let attempt = || async {
            let (was, before) = manifest(&*self.context.store, &self.provider).await?;
            let mut shipments = before.clone();
            let outcome = change(&mut shipments);
            let note = Note { name: manifest_name(&self.provider), was, value: encode(&shipments), alerts: Vec::new() };
            Ok((shipments == before || self.context.swap_note(note).await?).then_some(outcome))
        };
        loop {
            if let Some(outcome) = persist(attempt).await {
                return outcome;
            }
        }
    }

    pub(super) async fn list(&self, new: &Shipment) {
        self.edit(|all| all.extend(all.iter().all(|it| it.mark != new.mark).then(|| new.clone()))).await;
    }

    /// Returns false, having changed nothing, if someone else has taken the shipment from that stage to another.
    pub(super) async fn advance(&self, from: Stage, to: &Shipment) -> bool {
        self.edit(|all| {
            let found = all.iter_mut().find(|it| it.mark == to.mark && [from, to.stage].contains(&it.stage));
            found.map(|it| it.clone_from(to)).is_some()
        })
        .await
    }

    pub(super) async fn strike(&mut self, shipment: &Shipment) {
        self.edit(|all| all.retain(|it| it.mark != shipment.mark)).await;
        self.misses.remove(&shipment.mark);
    }

    /// Lists the requests that wait for a batch, only so that `status` need not count them.
    pub(super) async fn list_waiting(&self, waiting: Vec<Shipment>, before: &[Shipment]) {
        if !before.iter().filter(|it| it.stage == Stage::Waiting).eq(&waiting) {
            self.edit(|all| {
                all.retain(|it| it.stage != Stage::Waiting);
                all.extend_from_slice(&waiting);
            })
            .await;
        }
    }
}
