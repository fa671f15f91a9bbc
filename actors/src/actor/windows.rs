//! The context limits that providers' refusals have shown, so that the next job is not refused too.

use std::collections::BTreeMap;

use crate::lane::LaneId;
use crate::time::{HOUR, Timestamp};

/// Each is kept for an hour, since servers change, and for one task, since `max_tokens` may count toward it.
#[derive(Default)]
pub struct Windows(BTreeMap<String, BTreeMap<LaneId, (u64, Timestamp)>>);

impl Windows {
    /// In tokens, by model.
    pub fn of(&self, task: &str, now: Timestamp) -> BTreeMap<LaneId, u64> {
        let fresh = self.0.get(task).into_iter().flatten().filter(|(_, (_, at))| (*at..*at + HOUR).contains(&now));
        fresh.map(|(model, (limit, _))| (model.clone(), *limit)).collect()
    }

    pub fn learn(&mut self, task: &str, model: &LaneId, limit: u64, now: Timestamp) {
        if self.of(task, now).get(model).is_none_or(|known| limit < *known) {
            self.0.entry(task.to_owned()).or_default().insert(model.clone(), (limit, now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_holds_for_its_own_task_for_an_hour() {
        let (mut windows, model, now) = (Windows::default(), LaneId::new("p", "m"), Timestamp::UNIX_EPOCH);
        [9000, 3000, 5000].into_iter().for_each(|limit| windows.learn("chat", &model, limit, now));
        assert_eq!(windows.of("chat", now + HOUR / 2), [(model, 3000)].into());
        assert!(windows.of("other", now).is_empty() && windows.of("chat", now + HOUR).is_empty());
    }
}
