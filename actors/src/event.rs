//! What has just happened. Events are sent once it is durable, and a slow listener misses some.

use serde::{Deserialize, Serialize};

use crate::job::{Entry, JobId};

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub job: JobId,
    pub task: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    #[serde(flatten)]
    pub entry: Entry,
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            job: JobId,
            task: String,
            client: Option<String>,
        }
        crate::json::tagged::read_twice(deserializer).map(|(Head { job, task, client }, entry)| Self {
            job,
            task,
            client,
            entry,
        })
    }
}
