//! What has just happened. Events are sent once it is durable, and a slow listener misses some.

use serde::{Deserialize, Serialize};

use crate::job::{Entry, JobId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub job: JobId,
    pub task: String,
    #[serde(flatten)]
    pub entry: Entry,
}
