//! Sends the requests that wait for a provider's Batch API, and brings their answers back.
//!
//! A batch is an effect like any other: its intent is durable before it is created, and after a crash it is looked
//! for. A shipper keeps nothing that matters. The provider's note has the stage of each batch, and a job's journal says
//! which batch has its request. Both change only by fenced writes, so two shippers at once do no harm.

mod following;
mod lines;
mod manifest;
mod packing;
mod tray;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep_until};

use self::lines::Fate;
use self::tray::Tray;
use super::Owned;
use super::context::{Context, persist};
use super::lanes::Lanes;
use crate::fleet::HostState;
use crate::lane::LaneId;
use crate::store::Audience;
use crate::vendor::{BatchApi, Berth, Shipment, Stage, manifest_name};

struct Shipper {
    context: Arc<Context>,
    lanes: Lanes,
    provider: String,
    trays: BTreeMap<LaneId, Tray>,
    /// By a batch's mark, how many tries to find, read or clean it up have failed since it last got further.
    misses: BTreeMap<Option<String>, u32>,
}

/// Never returns. Each provider has a shipper of its own, so that one's upload delays no other.
pub async fn keep(context: Arc<Context>, lanes: Lanes) {
    let (mut setups, mut shippers) = (context.setup.subscribe(), BTreeMap::new());
    loop {
        let setup = setups.borrow_and_update().clone();
        for provider in setup.settings.providers.keys().filter(|name| setup.models.batch_api(name).is_some()) {
            let (context, lanes, (trays, misses)) = (context.clone(), lanes.clone(), Default::default());
            let shipper = Shipper { context, lanes, provider: provider.clone(), trays, misses };
            shippers.entry(provider.clone()).or_insert_with(|| Owned::spawn(shipper.work()));
        }
        drop(setup);
        if setups.changed().await.is_err() {
            return;
        }
    }
}

impl Shipper {
    async fn work(mut self) {
        let context = self.context.clone();
        let (mut enlisted, mut setups) = (context.enlisted.subscribe(), context.setup.subscribe());
        loop {
            enlisted.mark_unchanged();
            let is_shipping = context.is_shipping.read().await;
            if !*is_shipping {
                return;
            }
            let api = setups.borrow_and_update().models.batch_api(&self.provider);
            let round = async { Some(self.round(api?).await) };
            let is_busy = AssertUnwindSafe(round).catch_unwind().await.unwrap_or_else(|_| {
                tracing::error!(provider = self.provider, "a shipper crashed, and goes on from what is stored");
                Some(true)
            });
            drop(is_shipping);
            // Poll in a fleet too, since no notice says that another host's job has a request.
            if is_busy == Some(true) || context.peers.is_some() {
                let began = Instant::now();
                let poll = || context.settings().providers.get(&self.provider).and_then(|it| it.poll);
                while let Some(poll) = poll().filter(|poll| began.elapsed() < *poll) {
                    tokio::select! { biased; () = sleep_until(began + poll) => {} _ = setups.changed() => {} }
                }
                if poll().is_some() {
                    continue;
                }
            }
            tokio::select! { biased; _ = enlisted.changed() => {} _ = setups.changed() => {} }
        }
    }

    /// Takes everything one step further. Returns whether there was anything.
    async fn round(&mut self, api: Arc<dyn BatchApi>) -> bool {
        let (context, prefix) = (self.context.clone(), Berth::prefix(&self.provider));
        // Waits are read before the manifest, so a batch with waits and no entry is gone, and not just new.
        let audiences = persist(|| context.store.audiences(&prefix)).await;
        let shipments = self.shipments().await;
        let leads = context.guest.is_some() || context.leads(&manifest_name(&self.provider));
        for shipment in &shipments {
            if self.is_in_charge(shipment, leads) {
                self.follow(&*api, shipment, &shipments).await;
            }
        }
        if leads {
            let mut waiting = Vec::new();
            for (berth, audience) in audiences.iter().filter_map(|it| Some((Berth::of(&it.topic)?, it))) {
                if berth.mark.is_none() {
                    waiting.extend(self.attend(&api, berth, audience, &shipments).await);
                } else if shipments.iter().all(|shipment| shipment.berth() != berth) {
                    self.empty(&berth, &Fate::Unknown).await;
                }
            }
            self.list_waiting(waiting, &shipments).await;
        }
        !audiences.is_empty() || !shipments.is_empty()
    }

    /// Until a batch is known to exist, the host that packed it is in charge, for as long as that host lives.
    fn is_in_charge(&self, Shipment { stage, host, .. }: &Shipment, leads: bool) -> bool {
        let is_alive = || {
            let mut hosts = self.context.peers.iter().flat_map(|peers| peers.census().hosts());
            hosts.any(|it| it.id == *host && it.state != HostState::Silent)
        };
        match stage {
            Stage::Waiting => false,
            Stage::Packing | Stage::Creating => host == self.context.host() || (leads && !is_alive()),
            Stage::Running | Stage::Closing => leads,
        }
    }

    /// Ships a model's waiting requests if it is time. Returns the manifest's entry for those that still wait.
    async fn attend(
        &mut self,
        api: &Arc<dyn BatchApi>,
        berth: Berth,
        waiting: &Audience,
        shipments: &[Shipment],
    ) -> Option<Shipment> {
        let of_model = || shipments.iter().filter(|it| it.model == berth.model);
        let running = of_model().filter(|it| it.stage == Stage::Running).count();
        let mut left = waiting.waits;
        if let Some(most) = self.tray(&berth.model).look(waiting, running, api.most_lines()) {
            left = left.saturating_sub(self.ship(api.clone(), &berth.model, most).await);
        }
        let (trouble, listed) = (self.tray(&berth.model).trouble.clone(), of_model().find(|it| it.mark.is_none()));
        let new = self.shipment(berth.clone(), Stage::Waiting);
        (left > 0).then(|| Shipment { requests: left, trouble, ..listed.cloned().unwrap_or(new) })
    }

    fn tray(&mut self, model: &LaneId) -> &mut Tray {
        self.trays.entry(model.clone()).or_default()
    }

    fn shipment(&self, Berth { model, mark }: Berth, stage: Stage) -> Shipment {
        let (since, host) = (self.context.now(), self.context.host().to_owned());
        Shipment { model, mark, id: None, stage, requests: 0, finished: 0, since, trouble: None, host }
    }
}
