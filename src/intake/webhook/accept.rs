//! Stores a delivery's messages: each as a signal, as part of a job that is gathering, or as a job of its own.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use rienda_actors::format::Feature;
use rienda_actors::job::JobId;
use rienda_actors::store::{Delay, NewJob, Post, Posted, Topic};
use rienda_actors::{Engine, client};

use super::{Hook, Message};
use crate::intake::{Order, Refusal};

impl Hook {
    /// `order` is `None` for a webhook that only sends signals. Returns the jobs that have the messages.
    pub async fn accept(
        &self,
        engine: &Engine,
        order: Option<Order>,
        messages: Vec<Message>,
    ) -> Result<Vec<JobId>, Refusal> {
        let client = self.config.client.as_deref();
        let order = order.map(|order| order.of(engine, client)).transpose()?;
        let quiet = self.config.gather.filter(|_| engine.format().allows(Feature::Chats));
        let (mut jobs, mut unstored) = (Vec::new(), Vec::new());
        for Message { job, signal } in messages {
            if let Some(name) = signal {
                match signal_once(engine, order.as_ref(), client, &name, &job).await? {
                    Posted::Dropped => {}
                    posted => {
                        jobs.extend(if let Posted::Delivered(job) = posted { Some(job) } else { None });
                        continue;
                    }
                }
            }
            match order.as_ref().zip(quiet).filter(|_| job.thread.is_some()) {
                Some((order, quiet)) => jobs.extend(self.gather(engine, order, job, quiet.0).await?),
                None => unstored.push(job),
            }
        }
        if let Some(order) = order.filter(|_| !unstored.is_empty()) {
            jobs.extend(order.submit(engine, unstored).await?.0);
        }
        Ok(jobs)
    }

    async fn gather(
        &self,
        engine: &Engine,
        order: &Order,
        message: NewJob,
        quiet: Duration,
    ) -> Result<Vec<JobId>, Refusal> {
        let turn = BuildHasherDefault::<DefaultHasher>::default().hash_one(&message.thread) as usize % self.turns.len();
        let _turn = self.turns[turn].lock().await;
        if let Some(job) = engine.gather(&order.task, &message.clone().of(order.terms.client.as_deref()), quiet).await?
        {
            return Ok(vec![job]);
        }
        let mut order = order.clone();
        order.terms.delay = Some(Delay::InLine(engine.now() + quiet));
        Ok(order.submit(engine, vec![message]).await?.0)
    }
}

/// A redelivery of an event that has made a job is not a signal, even if that job is now waiting for one.
async fn signal_once(
    engine: &Engine,
    order: Option<&Order>,
    client: Option<&str>,
    name: &str,
    event: &NewJob,
) -> Result<Posted, Refusal> {
    let key = event.key.as_ref().map(|keyed| client::scoped(client, &keyed.key));
    if let Some(order) = order
        && !engine.store().known_keys(&order.task, Vec::from_iter(key.clone())).await?.is_empty()
    {
        return Ok(Posted::Dropped);
    }
    let (topic, data, at) = (Topic::signal(client, name), event.input.clone(), engine.now());
    Ok(engine.post(Post { topic, key, data, at, is_kept: order.is_none() }).await?)
}
