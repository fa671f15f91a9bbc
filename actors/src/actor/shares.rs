//! Deals a queue's room among those who have jobs in it: by priority, and at one priority in turn.

use crate::job::Queue;
use crate::lane::{Party, Turns};

/// A large room is dealt in this many portions, so that the work of dealing does not grow with it.
const HANDS: usize = 32;

/// The jobs that one client has in a queue, in one batch or alone.
pub struct Share {
    pub queue: Queue,
    party: Party,
    /// The highest priority among its jobs.
    priority: i32,
}

impl Share {
    pub fn new(queue: Queue, priority: i32) -> Self {
        Self { party: queue.party(), queue, priority }
    }
}

#[derive(Debug, PartialEq)]
pub struct Hand<'a> {
    pub queue: &'a Queue,
    pub jobs: usize,
    /// Below this, another share's jobs come first.
    pub least_priority: i32,
}

/// `room_of` gives what a share's client may start, if it has limits of its own.
pub fn deal<'a>(
    shares: &'a [Share],
    mut room: usize,
    room_of: impl Fn(&Queue) -> Option<usize>,
    turns: &mut Turns,
) -> Vec<Hand<'a>> {
    let mut open: Vec<_> = shares.iter().map(|it| (it, room_of(&it.queue).unwrap_or(usize::MAX))).collect();
    open.retain(|(_, allowed)| *allowed > 0);
    open.sort_by_key(|(share, _)| std::cmp::Reverse(share.priority));
    let (top, least_priority) =
        (open.first().map(|it| it.0.priority), open.get(1).map_or(i32::MIN, |it| it.0.priority));
    open.retain(|(share, _)| Some(share.priority) == top);

    let (portion, mut hands) = (if open.len() == 1 { room } else { room.div_ceil(HANDS) }, Vec::<Hand>::new());
    while room > 0
        && let Some(&(share, allowed)) = open.iter().filter(|it| it.1 > 0).min_by_key(|it| turns.place(it.0.party))
    {
        let jobs = portion.min(room).min(allowed);
        turns.take(share.party);
        room -= jobs;
        open.iter_mut()
            .filter(|(it, _)| it.party.client == share.party.client)
            .for_each(|it| it.1 = it.1.saturating_sub(jobs));
        match hands.iter_mut().find(|hand| *hand.queue == share.queue) {
            Some(hand) => hand.jobs += jobs,
            None => hands.push(Hand { queue: &share.queue, jobs, least_priority }),
        }
    }
    hands
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(client: &str, batch: Option<&str>, priority: i32) -> Share {
        Share::new(Queue("p/m".into()).within(Some(client), batch), priority)
    }

    fn dealt(shares: &[Share], room: usize, turns: &mut Turns) -> Vec<usize> {
        let hands = deal(shares, room, |queue| (queue.client() == Some("slow")).then_some(2), turns);
        shares.iter().map(|it| hands.iter().find(|hand| *hand.queue == it.queue).map_or(0, |hand| hand.jobs)).collect()
    }

    #[test]
    fn room_goes_to_each_client_and_within_one_to_each_batch() {
        let shares = [share("a", Some("x"), 0), share("a", None, 0), share("b", Some("y"), 0)];
        let turns = &mut Turns::default();
        assert_eq!(dealt(&shares, 256, turns), [64, 64, 128]);
        let singly: Vec<_> = (0..4).map(|_| dealt(&shares, 1, turns)).collect();
        assert_eq!(singly, [[1, 0, 0], [0, 0, 1], [0, 1, 0], [0, 0, 1]]);
    }

    #[test]
    fn a_higher_priority_takes_all_down_to_the_next() {
        let shares = [share("a", None, 1), share("b", None, 10), share("c", None, 5)];
        let hands = deal(&shares, 8, |_| None, &mut Turns::default());
        assert_eq!(hands, [Hand { queue: &shares[1].queue, jobs: 8, least_priority: 5 }]);
    }

    #[test]
    fn a_client_at_its_own_limit_leaves_the_room_to_others() {
        let shares = [share("slow", Some("x"), 0), share("slow", None, 0), share("b", None, 0)];
        assert_eq!(dealt(&shares, 10, &mut Turns::default()), [1, 1, 8]);
    }
}
