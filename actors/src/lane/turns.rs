//! Fair shares: room goes in turn to each client, and within a client to each batch and to its lone jobs.

use std::collections::BTreeMap;

/// At this many parties, all past turns are forgotten, and everyone begins level.
const REMEMBERED: usize = 8192;

/// Whose work a request is. Two whose hashes clash only share their turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Party {
    pub client: u32,
    /// Zero for lone jobs.
    pub batch: u32,
}

impl Party {
    pub fn of(client: Option<&str>, batch: Option<&str>) -> Self {
        let fnv = |name: &str| {
            name.bytes().fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
        };
        Self { client: client.map_or(0, fnv), batch: batch.map_or(0, fnv) }
    }
}

#[derive(Debug, Default)]
pub struct Turns {
    taken: u64,
    last_of_client: BTreeMap<u32, u64>,
    last_of_party: BTreeMap<Party, u64>,
}

impl Turns {
    /// The party's place in the order of turns. The lowest is next.
    pub fn place(&self, party: Party) -> (u64, u64) {
        let last = |turn: Option<&u64>| turn.copied().unwrap_or(0);
        (last(self.last_of_client.get(&party.client)), last(self.last_of_party.get(&party)))
    }

    pub fn take(&mut self, party: Party) {
        if self.last_of_party.len() == REMEMBERED {
            *self = Self::default();
        }
        self.taken += 1;
        self.last_of_client.insert(party.client, self.taken);
        self.last_of_party.insert(party, self.taken);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_gains_nothing_by_many_batches() {
        let parties = [("shop", None), ("desk", Some("a")), ("desk", Some("b")), ("desk", None)];
        let (parties, mut turns) = (parties.map(|(client, batch)| Party::of(Some(client), batch)), Turns::default());
        let mut served = [0; 4];
        for _ in 0..60 {
            let next = (0..4).min_by_key(|party| turns.place(parties[*party])).unwrap();
            turns.take(parties[next]);
            served[next] += 1;
        }
        assert_eq!(served, [30, 10, 10, 10]);
    }
}
