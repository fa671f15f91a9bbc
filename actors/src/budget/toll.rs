//! How the rows of a batch wait once its `--max-dead` have died.

use serde::{Deserialize, Serialize};

use crate::fault::Reason;
use crate::json;
use crate::lane::{Gate, LaneState, Remedy, Stall};
use crate::store::StoredBatch;
use crate::summary::Queue;

/// Its JSON is the name of their queue, so this is a stored format.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Toll {
    pub batch: String,
}

impl Toll {
    pub fn of(queue: &Queue) -> Option<Self> {
        serde_json::from_str(queue.money()?).ok()
    }

    pub fn queue(&self) -> Queue {
        Queue::for_money(&json::encode(self))
    }

    pub fn gate(batch: Option<&StoredBatch>) -> Gate {
        let Some(most) = batch.filter(|batch| batch.has_reached_max_dead).and_then(|batch| batch.max_dead) else {
            return Gate { room: usize::MAX, ..Gate::default() };
        };
        let message = format!(
            "the batch starts no more rows, since it has reached its --max-dead of {most}. To go on, retry the dead \
             rows, or repeat the command with a higher --max-dead or none. After an edit of the task, add --redo \
             unfinished"
        );
        let stall = Stall { remedy: Remedy::MaxDead, ..Stall::indefinite(LaneState::Paused, Reason::Budget, message) };
        Gate { room: 0, failing: false, stall: Some(stall) }
    }
}
