//! From waiting requests to a batch at the vendor: permit, lines, intent, send.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;

use super::Shipper;
use super::lines::{Fate, PAGE, by_job, line_id};
use crate::actor::lanes::Permit;
use crate::fault::{Class, Fault};
use crate::job::{JobId, StepId};
use crate::lane::{Denial, Feedback, LaneId, Party, Request, Size};
use crate::vendor::{BatchApi, Berth, Parcel, Shipment, Stage};

/// Why a batch is not running.
enum Failure {
    /// The batch has no requests, or another host has closed it or may have.
    Void,
    /// It was certainly not made.
    Refused(Fault),
    InDoubt(Fault),
}

impl Shipper {
    /// Sends up to `most` of the model's waiting requests. Returns how many no longer wait.
    pub(super) async fn ship(&mut self, api: Arc<dyn BatchApi>, model: &LaneId, most: usize) -> u64 {
        if self.waiters(&Berth { model: model.clone(), mark: None }, 0, 1).await.is_empty() {
            return 0;
        }
        let mark = JobId::new(self.context.now(), &mut *self.context.rng()).to_string();
        let (mut permit, mut parcel) = match (self.permit(model).await, api.clone().parcel(model, &mark)) {
            (Ok(permit), Ok(parcel)) => (permit, parcel),
            (Err(why), _) | (_, Err(Fault { message: why, .. })) => {
                self.tray(model).trouble = Some(why);
                return 0;
            }
        };
        let mut shipment = self.shipment(Berth { model: model.clone(), mark: Some(mark.clone()) }, Stage::Packing);
        self.list(&shipment).await;
        let is_full = self.pack(&mut shipment, &mark, &mut *parcel, most).await;
        let made = self.create(&mut shipment, &mut *parcel).await;

        // Only what would fail any request of the provider is the lane's concern.
        let feedback = match &made {
            Ok(_) => Some(Feedback::Served { usage: None, readings: Vec::new() }),
            Err(Failure::Refused(fault)) if fault.halts() => {
                Some(Feedback::Failed { fault: fault.clone(), readings: Vec::new() })
            }
            Err(_) => None,
        };
        if let Some(feedback) = feedback {
            permit.sending();
            permit.feedback(feedback).await;
        }
        match made {
            Ok(id) => self.on_made(&*api, &shipment, id).await,
            Err(Failure::InDoubt(fault)) => self.on_trouble(&shipment, &fault).await,
            Err(Failure::Refused(fault)) => {
                self.on_refused(&*api, &shipment, fault).await;
                return 0;
            }
            Err(Failure::Void) => {
                self.close(&*api, &shipment).await;
                return 0;
            }
        }
        self.tray(model).sent(is_full);
        shipment.requests
    }

    /// A lane's pause or halt stops batches too. The error says why there is no permit.
    async fn permit(&self, model: &LaneId) -> Result<Permit, String> {
        let party = Party::of(None, None);
        let request = Request { size: Size::default(), priority: i32::MAX, party, progress: 1, invited: true };
        self.lanes.permit(None, std::slice::from_ref(model), request).await.1.map_err(|denial| match denial {
            Denial::Stalled(stall) => stall.message,
            Denial::NeverFits(fault) => fault.to_string(),
            Denial::Busy => format!("{model} is busy"),
        })
    }

    /// A request goes in only once its job's journal says so, and so cannot be cancelled for free and still be sent.
    /// Returns whether the batch is full.
    async fn pack(&self, shipment: &mut Shipment, mark: &str, parcel: &mut dyn Parcel, most: usize) -> bool {
        let (waiting, berth) = (&Berth { mark: None, ..shipment.berth() }, &shipment.berth());
        let (mut packed, mut after, mut is_full) = (BTreeSet::new(), 0, false);
        while !is_full && let page @ [.., last] = &*self.waiters(waiting, after, PAGE.min(most - packed.len())).await {
            after = last.cursor;
            let joins = |name: &str| (StepId::from(name), Fate::Joins(mark.to_owned()));
            let jobs = by_job(page.iter().map(|waiter| (waiter.job.clone(), joins(&waiter.name))));
            let joining = jobs.iter().map(|(job, fates)| async move {
                self.settle(job, waiting, fates, &[]).await;
                (job, fates, self.requests(job, berth).await)
            });
            for (job, fates, requests) in join_all(joining).await {
                let mut left_out = Vec::new();
                for (turn, _) in fates {
                    let id = line_id(mark, job, turn);
                    let added = match requests.iter().find(|request| request.turn == *turn) {
                        _ if packed.contains(&id) => continue,
                        Some(request) if !is_full => {
                            parcel.add(&id, (*request.conversation).clone()).await.inspect(|fits| is_full = !fits)
                        }
                        _ => Ok(false),
                    };
                    match added {
                        Ok(true) => drop(packed.insert(id)),
                        Ok(false) => left_out.push((turn.clone(), Fate::Unsent)),
                        Err(fault) => left_out.push((turn.clone(), Fate::Refused(fault))),
                    }
                }
                if !left_out.is_empty() {
                    self.settle(job, berth, &left_out, &requests).await;
                }
            }
            is_full |= packed.len() == most;
        }
        shipment.requests = packed.len() as u64;
        is_full
    }

    async fn create(&self, shipment: &mut Shipment, parcel: &mut dyn Parcel) -> Result<String, Failure> {
        if shipment.requests == 0 {
            return Err(Failure::Void);
        }
        parcel.upload().await.map_err(Failure::Refused)?;
        let (term, intent) =
            (self.context.term(), Shipment { stage: Stage::Creating, since: self.context.now(), ..shipment.clone() });
        if !self.advance(Stage::Packing, &intent).await {
            return Err(Failure::Void);
        }
        *shipment = intent;
        // Across a gap in this host's lease, another may have looked for the batch and given it up.
        if term.is_none() || term != self.context.term() {
            return Err(Failure::Void);
        }
        parcel.create().await.map_err(|fault| match fault.status {
            // A proxy's 503 does not say what became of the request behind it.
            Some(501 | 529) => Failure::Refused(fault),
            Some(500..) => Failure::InDoubt(fault),
            _ if fault.is_free() => Failure::Refused(fault),
            _ => Failure::InDoubt(fault),
        })
    }

    pub(super) async fn on_made(&mut self, api: &dyn BatchApi, shipment: &Shipment, id: String) {
        let (model, requests) = (shipment.model.as_str(), shipment.requests);
        let running = Shipment { stage: Stage::Running, id: Some(id.clone()), trouble: None, ..shipment.clone() };
        self.misses.remove(&shipment.mark);
        if self.advance(Stage::Creating, &running).await {
            return tracing::info!(model, batch = id, requests, "vendor batch made");
        }
        // Another host has either found it and seen it through, or given it up.
        let cancelled = api.cancel(&id).await.map_err(|fault| fault.to_string());
        tracing::warn!(model, batch = id, ?cancelled, "another host has closed this vendor batch, so it is cancelled");
    }

    /// Handles a batch that was refused whole, so none of its requests has run.
    pub(super) async fn on_refused(&mut self, api: &dyn BatchApi, shipment: &Shipment, fault: Fault) {
        let Shipment { model, mark, requests, .. } = shipment;
        tracing::warn!(%model, requests, class = %fault.class, detail = %fault, "vendor batch refused");
        let is_too_large = fault.status == Some(413) && *requests > 1;
        if fault.class == Class::Invalid && !fault.halts() && !is_too_large {
            self.empty(&shipment.berth(), &Fate::Refused(fault)).await;
        } else {
            let is_in_the_way = |it: &&Shipment| it.stage == Stage::Running && it.model == *model && it.mark != *mark;
            let others = if fault.class == Class::RateLimit { self.shipments().await } else { Vec::new() };
            let crowd = others.iter().filter(is_in_the_way).count();
            self.tray(model).refused(*requests as usize, crowd, fault.to_string());
        }
        self.close(api, shipment).await;
    }
}
