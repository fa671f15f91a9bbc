//! The ways in which work arrives. Each stores its jobs before it says yes, and makes one job of one
//! event however often that comes.

pub mod batch;
pub mod rows;
pub mod schedule;
pub mod webhook;

use std::sync::Arc;

use rienda_actors::client::CLIENTS;
use rienda_actors::definition::{Agent, Definition};
use rienda_actors::extent;
use rienda_actors::format::Feature;
use rienda_actors::job::JobId;
use rienda_actors::json::{self, Json};
use rienda_actors::lane::{LaneId, TOOLS};
use rienda_actors::money::Money;
use rienda_actors::price::Tier;
use rienda_actors::settings::Settings;
use rienda_actors::store::{Clash, Delay, Keyed, NewJob, StoreError};
use rienda_actors::template::Unfilled;
use rienda_actors::{Engine, Terms, time};

use crate::text::{self, did_you_mean};

/// In bytes, which is about two million tokens.
pub const LARGEST_INPUT: usize = 8 << 20;
/// For keys, threads and batches.
pub const LONGEST_NAME: usize = 512;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The sender must change something.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Clash(#[from] Clash),
    /// A row's key came with another input.
    #[error("{0}")]
    Reused(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What is the same for all the jobs of one submission.
#[derive(Clone)]
pub struct Order {
    pub task: String,
    pub definition: Arc<Definition>,
    pub terms: Terms,
}

impl Order {
    /// For work that nobody can send again. It is stored even if it cannot run yet, and waits.
    pub fn unchecked(settings: &Settings, task: &str, priority: i32) -> Result<Self, Refusal> {
        let Some(definition) = settings.tasks.get(task).cloned() else {
            let hint = did_you_mean(task, settings.tasks.keys().map(String::as_str));
            return Err(Refusal::Invalid(format!(
                "the daemon's config has no task `{}`; {hint}",
                json::clip(task, 80)
            )));
        };
        Ok(Self { task: task.to_owned(), definition, terms: Terms { priority, ..Terms::default() } })
    }

    pub fn new(settings: &Settings, task: &str, priority: i32, model: Option<LaneId>) -> Result<Self, Refusal> {
        let mut order = Self::unchecked(settings, task, priority)?;
        if let Some(model) = model {
            check_provider(settings, model.provider())?;
            if order.definition.all_agents().next().is_none() {
                return Err(Refusal::Invalid(format!("`{task}` runs no agent, so it takes no model")));
            }
            order.definition = Arc::new((*order.definition).clone().with_model(model));
        }
        settings.unusable(&order.definition).map_or(Ok(order), |why| Err(Refusal::Invalid(why)))
    }

    pub fn at_tier(mut self, settings: &Settings, tier: Option<Tier>) -> Result<Self, Refusal> {
        if tier.is_some() && self.definition.all_agents().next().is_none() {
            return Err(Refusal::Invalid(format!("`{}` runs no agent, so it takes no tier", self.task)));
        }
        self.definition = self.definition.with_choices(None, tier);
        let agents = self.definition.all_agents().filter(|agent| agent.tier == Tier::Batch);
        let lacks_api = |name: &&str| settings.providers.get(*name).is_some_and(|it| it.poll.is_none());
        let lacking = agents.flat_map(Agent::models).map(LaneId::provider).find(lacks_api);
        let refusal = lacking.map(|provider| Refusal::Invalid(format!("the provider `{provider}` has no Batch API")));
        refusal.map_or(Ok(self), Err)
    }

    /// Gives a batch a budget, or refuses one that could not be enforced.
    pub fn capped(mut self, engine: &Engine, max_cost: Option<Money>) -> Result<Self, Refusal> {
        let (Some(_), settings) = (max_cost, engine.settings()) else { return Ok(self) };
        let unkept = |why: &str| Refusal::Invalid(format!("--max-cost cannot be kept, since {why}"));
        for (agent, model) in self.definition.all_agents().flat_map(|it| it.models().map(move |model| (it, model))) {
            extent::check_agent(agent, model, settings.prices(model.provider())).map_err(|why| unkept(&why))?;
        }
        if !settings.counts_money() {
            return Err(unkept("no provider has `prices`, and no model a `price`"));
        }
        if !engine.format().allows(Feature::Budgets) {
            return Err(unkept("budgets wait until every host is upgraded; `rienda status` names the others"));
        }
        self.terms.max_cost = max_cost;
        Ok(self)
    }

    /// Makes this a client's order, unless the fleet has an older host, which would run it outside the client's budget.
    pub fn of(mut self, engine: &Engine, client: Option<&str>) -> Result<Self, Refusal> {
        if client.is_some() && !engine.format().allows(Feature::Clients) {
            let why = "clients wait until every host is upgraded; `rienda status` names the others";
            return Err(StoreError(why.into()).into());
        }
        self.terms.client = client.map(str::to_owned);
        Ok(self)
    }

    /// A time that has passed delays nothing.
    pub fn at(mut self, engine: &Engine, run_at: Option<&str>) -> Result<Self, Refusal> {
        let run_at =
            run_at.map(|text| time::read(text, &engine.settings().zone)).transpose().map_err(Refusal::Invalid)?;
        self.terms.delay = run_at.filter(|at| *at > engine.now()).map(Delay::Apart);
        if self.terms.delay.is_some() && !engine.format().allows(Feature::Flows) {
            let why = "delayed jobs wait until every host is upgraded; `rienda status` names the others";
            return Err(StoreError(why.into()).into());
        }
        Ok(self)
    }

    /// Adds a hint to the input check's message about a missing field.
    pub fn unfit(&self, why: Unfilled, input: &Json) -> String {
        if let Unfilled::Failed(why) = why {
            return why;
        }
        let names = field_names(input).join(", ");
        let has = if names.is_empty() { names } else { format!(" (the input has {})", json::clip(&names, 200)) };
        format!("{why}, and `{}` needs it{has}", self.task)
    }

    /// Returns the jobs, and how many of them are new.
    pub async fn submit(&self, engine: &Engine, jobs: Vec<NewJob>) -> Result<(Vec<JobId>, u64), Refusal> {
        let offer = |jobs: Vec<_>| {
            engine.submit(&self.task, &self.definition, self.terms.clone(), None, jobs.into_iter().map(Ok))
        };
        let again: Vec<_> = jobs.iter().filter_map(with_rounded_digest).collect();
        let can_offer_again = again.len() == jobs.len();
        let accepted = match offer(jobs).await? {
            Err(Clash::Key(_)) if can_offer_again => offer(again).await??,
            first => first?,
        };
        Ok((accepted.jobs, accepted.created))
    }
}

/// Keys of the first formats were stored with the digest of an input whose long numbers were rounded.
fn with_rounded_digest(job: &NewJob) -> Option<NewJob> {
    let Keyed { key, digest } = job.key.as_ref()?;
    let exact = Json::stored(&job.input).ok().filter(|input| input.rounded() != *input && input.digest() == *digest)?;
    let key = Some(Keyed { key: key.clone(), digest: exact.rounded().digest() });
    Some(NewJob { key, ..job.clone() })
}

fn field_names(input: &Json) -> Vec<String> {
    input.fields().into_iter().map(|(name, _)| name.into_owned()).collect()
}

/// `None` for one that this version cannot read.
pub async fn stored_definition(engine: &Engine, hash: &str) -> Result<Option<Definition>, StoreError> {
    Ok(engine.store().definition(hash).await?.and_then(|body| rienda_actors::frozen::thaw(&body).ok()))
}

pub fn check_provider(settings: &Settings, name: &str) -> Result<(), Refusal> {
    let known = settings.providers.keys().map(String::as_str).filter(|known| ![TOOLS, CLIENTS].contains(known));
    if known.clone().any(|known| known == name) {
        return Ok(());
    }
    Err(Refusal::Invalid(format!("there is no provider `{}`; {}", json::clip(name, 80), did_you_mean(name, known))))
}

pub fn check_name(what: &str, name: &str) -> Result<(), String> {
    if (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(());
    }
    Err(format!("a {what} is 1 to {LONGEST_NAME} bytes long, with no control characters"))
}

pub fn check_data(what: &str, data: &Json) -> Result<(), String> {
    if data.is_too_deep() {
        return Err(format!("the {what} is nested more than {} deep", json::MAX_DEPTH));
    }
    if data.as_str().len() > LARGEST_INPUT {
        return Err(format!("the {what} is larger than {}", text::size(LARGEST_INPUT as u64)));
    }
    Ok(())
}

/// The same `key` may come again only with the same input.
pub fn new_job(id: JobId, input: &Json, key: Option<String>, thread: Option<String>) -> Result<NewJob, String> {
    key.iter().try_for_each(|key| check_name("key", key))?;
    thread.iter().try_for_each(|thread| check_name("thread", thread))?;
    check_data("input", input)?;
    Ok(NewJob {
        key: key.map(|key| Keyed { key, digest: input.digest() }),
        thread,
        ..NewJob::new(id, input.to_string())
    })
}
