//! A batch from its intent to its end: finding it, asking after it, collecting its answers and cleaning up.

use futures_util::StreamExt;
use futures_util::future::join_all;

use super::Shipper;
use super::lines::{Fate, PAGE, by_job, job_of, line_id};
use crate::fault::{Class, Fault};
use crate::job::JobId;
use crate::vendor::{BatchApi, Found, Line, Shipment, Stage, Standing};

/// No vendor promises that its lists and files are current. What is missing at so many polls is taken not to exist.
const LOOKS: u32 = 10;

impl Shipper {
    pub(super) async fn follow(&mut self, api: &dyn BatchApi, shipment: &Shipment, all: &[Shipment]) {
        let followed = match (shipment.stage, &shipment.id) {
            (Stage::Creating, _) => self.search(api, shipment, all).await,
            (Stage::Running, Some(id)) => self.ask_after(api, shipment, id).await,
            // Whoever was packing it has gone.
            _ => return self.close(api, shipment).await,
        };
        if let Err(fault) = followed {
            self.on_trouble(shipment, &fault).await;
            if shipment.stage == Stage::Running && fault.status == Some(404) && self.misses_again(shipment) {
                self.give_up(shipment, &fault.to_string()).await;
            }
        }
    }

    pub(super) async fn on_trouble(&self, shipment: &Shipment, fault: &Fault) {
        let (Shipment { model, id, stage, .. }, trouble) = (shipment, Some(fault.to_string()));
        if trouble != shipment.trouble {
            tracing::warn!(%model, batch = id, %stage, detail = trouble, "a request about a vendor batch failed");
            self.advance(*stage, &Shipment { trouble, ..shipment.clone() }).await;
        }
    }

    /// Counts a miss, and returns whether it was the last that `LOOKS` allows.
    fn misses_again(&mut self, shipment: &Shipment) -> bool {
        *self.misses.entry(shipment.mark.clone()).and_modify(|misses| *misses += 1).or_insert(1) >= LOOKS
    }

    async fn search(&mut self, api: &dyn BatchApi, shipment: &Shipment, all: &[Shipment]) -> Result<(), Fault> {
        let others: Vec<_> = all.iter().filter_map(|it| it.id.as_deref()).collect();
        match api.find(shipment, &others, self.context.now()).await? {
            Found::Yes(id) => self.on_made(api, shipment, id).await,
            Found::No if self.misses_again(shipment) => {
                let why = shipment.trouble.as_deref().unwrap_or("the daemon stopped as it was being sent");
                self.on_refused(api, shipment, Fault::new(Class::Network, format!("it was never made: {why}"))).await;
            }
            Found::No | Found::Perhaps => {}
        }
        Ok(())
    }

    async fn ask_after(&mut self, api: &dyn BatchApi, shipment: &Shipment, id: &str) -> Result<(), Fault> {
        let (standing, berth) = (api.look(id).await?, shipment.berth());
        if !matches!(standing, Standing::Validating | Standing::Refused(_)) {
            self.tray(&shipment.model).taken(shipment.mark.as_deref().unwrap_or_default());
        }
        let is_wanted = async || !self.waiters(&berth, 0, 1).await.is_empty();
        match standing {
            Standing::Validating | Standing::Running { .. } if !is_wanted().await => return api.cancel(id).await,
            Standing::Validating => return Ok(()),
            Standing::Running { finished } => {
                self.misses.remove(&shipment.mark);
                self.advance(Stage::Running, &Shipment { finished, trouble: None, ..shipment.clone() }).await;
                return Ok(());
            }
            Standing::Refused(fault) => {
                self.on_refused(api, shipment, fault).await;
                return Ok(());
            }
            Standing::Completed | Standing::Stopped if !is_wanted().await => {}
            Standing::Stopped => {
                self.collect(api, shipment, id).await?;
                self.empty(&berth, &Fate::NotRun).await;
            }
            Standing::Completed => {
                self.collect(api, shipment, id).await?;
                if is_wanted().await {
                    if self.misses_again(shipment) {
                        self.give_up(shipment, "its results have no line for this request").await;
                    }
                    return Ok(());
                }
            }
        }
        tracing::info!(model = %shipment.model, batch = id, "vendor batch collected");
        self.close(api, shipment).await;
        Ok(())
    }

    async fn collect(&self, api: &dyn BatchApi, shipment: &Shipment, id: &str) -> Result<(), Fault> {
        let (mut pages, mark) = (api.results(id).await?.chunks(PAGE), shipment.mark.as_deref().unwrap_or_default());
        while let Some(page) = pages.next().await {
            let broken = page.iter().find_map(|line| line.as_ref().err().cloned());
            let jobs = by_job(page.into_iter().flatten().filter_map(|line| Some((job_of(mark, &line.id)?, line))));
            join_all(jobs.into_iter().map(|(job, lines)| self.deliver(api, shipment, mark, job, lines))).await;
            broken.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    async fn deliver(&self, api: &dyn BatchApi, shipment: &Shipment, mark: &str, job: JobId, lines: Vec<Line>) {
        let (berth, mut fates) = (shipment.berth(), Vec::new());
        let requests = self.requests(&job, &berth).await;
        for Line { id, response } in lines {
            let Some(request) = requests.iter().find(|it| id.starts_with(&line_id(mark, &job, &it.turn))) else {
                continue;
            };
            let fate = match response {
                Some(response) => Fate::Read(api.read(&berth.model, &request.conversation, &id, response).await.into()),
                None => Fate::NotRun,
            };
            fates.push((request.turn.clone(), fate));
        }
        if !fates.is_empty() {
            self.settle(&job, &berth, &fates, &requests).await;
        }
    }

    /// Fails the batch's requests, since asking again would pay again. A retry, and deleting the vendor's copies, are
    /// left to a person.
    async fn give_up(&mut self, shipment: &Shipment, why: &str) {
        let id = shipment.id.as_deref().unwrap_or_default();
        let fault =
            Fault::new(Class::Invalid, format!("the vendor's batch {id} has no answer ({why}); a retry pays anew"));
        self.empty(&shipment.berth(), &Fate::Lost(fault)).await;
        self.strike(shipment).await;
    }

    /// Cleans up a batch. The caller must know that no request still in it has run, since those are asked anew.
    pub(super) async fn close(&mut self, api: &dyn BatchApi, shipment: &Shipment) {
        let closing = Shipment { stage: Stage::Closing, ..shipment.clone() };
        if shipment.stage != Stage::Closing {
            self.misses.remove(&shipment.mark);
        }
        if !self.advance(shipment.stage, &closing).await {
            return;
        }
        self.empty(&closing.berth(), &Fate::Unsent).await;
        match api.clean(&closing).await {
            Ok(()) => {}
            Err(fault) if !self.misses_again(&closing) => return self.on_trouble(&closing, &fault).await,
            Err(fault) => {
                tracing::error!(model = %closing.model, batch = closing.id, %fault, "the vendor keeps its copies of a batch; delete them there")
            }
        }
        self.strike(&closing).await;
    }
}
