//! Stands in for every provider. Its "model" calls each tool that it is offered, and then answers.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rienda_actors::conversation::{Conversation, Message, Usage};
use rienda_actors::fault::Fault;
use rienda_actors::lane::LaneId;
use serde_json::Value;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep};

use super::made_up::{SAID, sample_in};
use super::trouble::ModelTrouble;
use super::vendors;
use crate::models::{Api, Arriving, Said, StandIn};

const LATENCY: Duration = Duration::from_millis(50);

pub struct StandIns {
    /// The number of the request at which the trouble begins, and its kind.
    trouble: Option<(usize, ModelTrouble)>,
    crash: Arc<Notify>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    requests: usize,
    struck: Option<(LaneId, Instant)>,
}

impl StandIns {
    pub fn new(trouble: Option<(usize, ModelTrouble)>, crash: Arc<Notify>) -> Self {
        Self { trouble, crash, state: Mutex::default() }
    }

    /// What befalls this request, and how much longer that lasts.
    async fn trouble_for(&self, model: &LaneId) -> Option<(ModelTrouble, Duration)> {
        let ((first, trouble), mut state) = (self.trouble?, self.state.lock().await);
        state.requests += 1;
        if state.requests == first {
            state.struck = Some((model.clone(), Instant::now()));
            return Some((trouble, trouble.lasts()));
        }
        let (struck, since) = state.struck.as_ref()?;
        let is_reached = model == struck || (trouble.is_account_wide() && model.provider() == struck.provider());
        let left = trouble.lasts().saturating_sub(since.elapsed());
        (is_reached && !left.is_zero()).then_some((trouble, left))
    }
}

#[async_trait]
impl StandIn for StandIns {
    async fn answer(
        &self,
        api: Api,
        model: &LaneId,
        conversation: &Conversation,
        _: &Value,
    ) -> Result<Arriving, Fault> {
        let trouble = self.trouble_for(model).await;
        sleep(LATENCY).await;
        let Some((trouble, left)) = trouble else { return Ok(vendors::answer(api, &turn(conversation)).into()) };
        if let Some(response) = vendors::error(api, trouble, left) {
            return Ok(response.into());
        }
        if trouble == ModelTrouble::Crash {
            self.crash.notify_one();
        }
        std::future::pending().await
    }
}

fn turn(conversation: &Conversation) -> Said {
    let has_called = conversation.messages.iter().any(|message| matches!(message, Message::Turn(_)));
    let tools = conversation.tools.iter().filter(|_| !has_called);
    let calls: Vec<_> = tools.map(|(name, tool)| (name.clone(), sample_in(&tool.parameters).clone())).collect();
    let text = || conversation.output_schema.as_ref().map_or(SAID.into(), |schema| sample_in(schema).to_string());
    let usage = Usage::new(conversation.size() / 4, 20);
    Said { text: calls.is_empty().then(text), calls, usage }
}
