//! How many bytes the active jobs hold, and how many more may be claimed.

use std::collections::BTreeMap;

use crate::job::Queue;

/// A queue may always hold the bound divided by this, so that large jobs elsewhere cannot shut out its small ones.
const RESERVE: usize = 64;

/// The bytes held, by the queue that each job was started from.
#[derive(Default)]
pub struct Holdings(BTreeMap<Queue, usize>);

impl Holdings {
    pub fn add(&mut self, queue: &Queue, bytes: usize) {
        *self.0.entry(queue.clone()).or_default() += bytes;
    }

    pub fn release(&mut self, queue: &Queue, bytes: usize) {
        self.0.entry(queue.clone()).and_modify(|held| *held -= bytes);
        self.0.retain(|_, held| *held > 0);
    }

    /// What may be claimed from this queue, while so many queues share what is free.
    pub fn allowance(&self, queue: &Queue, among: usize, bound: usize) -> usize {
        let free = bound.saturating_sub(self.0.values().sum());
        free.div_ceil(among).max((bound / RESERVE).saturating_sub(self.of(queue)))
    }

    fn of(&self, queue: &Queue) -> usize {
        self.0.get(queue).copied().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_share_what_is_free_and_each_keeps_a_reserve() {
        let (mut holdings, large, small) = (Holdings::default(), Queue("large".into()), Queue("small".into()));
        let allowances = |holdings: &Holdings| [&large, &small].map(|queue| holdings.allowance(queue, 2, 6400));
        assert_eq!(allowances(&holdings), [3200, 3200]);
        holdings.add(&large, 6000);
        assert_eq!(allowances(&holdings), [200, 200]);
        holdings.add(&large, 44_000);
        holdings.add(&small, 30);
        assert_eq!(allowances(&holdings), [0, 70]);
        holdings.release(&large, 50_000);
        holdings.release(&small, 30);
        assert!(holdings.0.is_empty());
    }
}
