//! Notes what is committed among what the outside saw, and gives each child a number as it is made.

use std::sync::Arc;

use rienda_actors::conversation::{Conversation, Message};
use rienda_actors::job::{Entry, JobId, Record};
use rienda_actors::store::{Stored, Write};
use rienda_actors::world::ToolCall;
use serde_json::Value;

use super::outside::{Seen, State};

impl State {
    /// A submitted job's is in its input. Children follow those, in the order in which they were made.
    pub fn number_of(&self, id: &JobId, input: impl FnOnce() -> Value) -> usize {
        self.number_of_child(id.as_str()).unwrap_or_else(|| input()["n"].as_u64().unwrap() as usize)
    }

    pub fn number_of_child(&self, id: &str) -> Option<usize> {
        Some(self.submitted + self.children.iter().position(|child| child.as_str() == id)?)
    }

    pub fn number_of_stored(&self, job: &Stored) -> usize {
        self.number_of(&job.row.id, || serde_json::from_str(&job.input).unwrap())
    }

    /// The prompt is the job's number, or a child's id.
    pub fn asker(&self, conversation: &Conversation) -> usize {
        let mut latest_first = conversation.messages.iter().rev();
        let prompt = latest_first.find_map(|it| if let Message::User(text) = it { Some(text) } else { None }).unwrap();
        self.number_of_child(prompt).unwrap_or_else(|| prompt.parse().unwrap())
    }

    /// A courier's call speaks of the job that owes the hook, and so is known only by its id.
    pub fn caller(&self, call: &ToolCall) -> usize {
        let planner = self.planners.get(&call.id).copied();
        planner.unwrap_or_else(|| self.number_of(&call.job.id, || call.job.input.to_value()))
    }

    pub fn witness(&mut self, was: &Stored, write: &Write) {
        let job = self.number_of_stored(was);
        self.commits += 1;
        self.children.extend(write.links.children.iter().map(|child| child.id.clone()));
        for entry in write.entries.iter().map(|entry| serde_json::from_str::<Entry>(entry).unwrap()) {
            if let Record::Planned { call_id, .. } = &entry.record {
                self.planners.insert(call_id.clone(), job);
            }
            self.seen.push(Seen::Wrote { job, entry: Arc::new(entry) });
        }
        if write.summary.state.is_finished() && !was.row.summary.state.is_finished() {
            self.seen.push(Seen::Finished { job });
        }
    }
}
