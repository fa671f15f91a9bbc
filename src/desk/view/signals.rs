//! Signals and threads' histories as people and programs see them. Fields may be added, and none changed.

use rienda_actors::conversation::Exchange;
use rienda_actors::job::{JobId, State};
use rienda_actors::json::Json;
use rienda_actors::time::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Job, one_of};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    pub name: String,
    /// Any JSON. It becomes the result of the wait. The default is `true`, since null is the result of a timeout.
    #[serde(default = "Signal::plain_data")]
    #[schema(value_type = Value, required = false)]
    pub data: Json,
    /// A second signal of this name with the same key is dropped.
    pub key: Option<String>,
    /// Whose jobs it is for. A client's token needs none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
}

impl Signal {
    pub fn plain_data() -> Json {
        Json::of(&true)
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Signalled {
    pub name: String,
    /// The job that was waiting for it. With none, it is kept for the next wait.
    #[schema(value_type = Option<String>)]
    pub job: Option<JobId>,
    /// Its key was known, and nothing was stored.
    pub is_repeat: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ThreadName {
    pub name: String,
    /// Whose thread it is. A client's token needs none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
}

/// A finished job of a thread.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Remembered {
    #[schema(value_type = String)]
    pub id: JobId,
    #[schema(schema_with = one_of::<State>)]
    pub state: State,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    #[schema(value_type = Value)]
    pub input: Json,
    #[schema(value_type = Value)]
    pub output: Json,
    /// What later agents are shown of it. Each has `prompt`, `attached`, `calls` and `answer`.
    #[schema(value_type = Vec<Object>)]
    pub exchanges: Vec<Told>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Told {
    pub prompt: String,
    pub attached: Json,
    pub calls: Vec<ToldCall>,
    pub answer: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ToldCall {
    pub tool: String,
    pub args: Json,
    pub result: Json,
    pub is_error: bool,
}

impl Remembered {
    pub fn new(Job { id, state, finished_at, input, output, .. }: Job, exchanges: Vec<Exchange>) -> Self {
        let told = |Exchange { prompt, attached, turns, answer }| {
            let calls =
                turns.iter().flat_map(|turn| turn.answer.calls.iter().zip(&turn.results)).map(|(call, result)| {
                    ToldCall {
                        tool: call.name.clone(),
                        args: call.args.clone(),
                        result: result.value.clone(),
                        is_error: result.is_error,
                    }
                });
            Told { prompt, attached, calls: calls.collect(), answer }
        };
        Self { id, state, finished_at, input, output, exchanges: exchanges.into_iter().map(told).collect() }
    }
}
