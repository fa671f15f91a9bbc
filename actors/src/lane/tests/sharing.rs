//! Several hosts' parts of one lane, each beating in its own time.

use std::collections::VecDeque;

use super::*;

const TICK: f64 = 0.005;
const TICKS_TO_ANSWER: usize = 20;

struct Host {
    lane: Lane<usize>,
    /// Ticks between its beats.
    period: usize,
    /// As the others can read it, and as they will after its next beat.
    published: Bid,
    unpublished: Bid,
    in_flight: VecDeque<(usize, Grant)>,
}

struct Hosts {
    hosts: Vec<Host>,
    tick: usize,
}

impl Hosts {
    fn new(limits: Limits, periods: &[usize]) -> Self {
        let host = |&period| Host {
            lane: Bench::limited(limits).lane.shared(),
            period,
            published: Bid::default(),
            unpublished: Bid::default(),
            in_flight: VecDeque::new(),
        };
        Self { hosts: periods.iter().map(host).collect(), tick: 0 }
    }

    fn beat(&mut self, place: usize, now: Timestamp) {
        self.hosts[place].published = self.hosts[place].unpublished;
        let mut others: Vec<_> = self.hosts.iter().map(|host| host.published).collect();
        let table = Table { mine: others.remove(place), others, place, turn: self.tick / 2000 };
        self.hosts[place].unpublished = self.hosts[place].lane.confer(&table, now).unwrap();
    }

    /// Gives the `busy` hosts all the work that they ask for. Returns how many requests each sent, and
    /// the most that were in flight.
    fn run(&mut self, busy: &[bool], duration: f64) -> (Vec<f64>, usize) {
        let (mut sent, mut most) = (vec![0.0; self.hosts.len()], 0);
        for _ in 0..(duration / TICK) as usize {
            self.tick += 1;
            let (tick, now) = (self.tick, START + seconds(self.tick as f64 * TICK));
            for place in 0..self.hosts.len() {
                if tick % self.hosts[place].period == 0 {
                    self.beat(place, now);
                }
                let Host { lane, in_flight, .. } = &mut self.hosts[place];
                while let Some((_, grant)) = in_flight.pop_front_if(|(answered, _)| *answered <= tick) {
                    lane.settle(&grant, served(), now);
                }
                while busy[place] && lane.line.len() < lane.gate().room {
                    lane.join(INVITED, 0, now);
                }
                while let Some((_, verdict)) = lane.poll(now) {
                    in_flight.push_back((tick + TICKS_TO_ANSWER, verdict.unwrap()));
                    sent[place] += 1.0;
                }
            }
            let parts: f64 = self.hosts.iter().map(|host| host.lane.pace.part).sum();
            assert!(parts < 1.0 + 1e-9, "the hosts hold {parts} of the lane");
            most = most.max(self.hosts.iter().map(|host| host.in_flight.len()).sum());
        }
        (sent, most)
    }
}

#[test]
fn a_limit_follows_the_load_from_host_to_host_and_is_used_almost_whole() {
    for rpm in [120, 1800, 12_000] {
        let mut hosts = Hosts::new(Limits { rpm: limit(rpm), ..Limits::default() }, &[50, 51, 53]);
        for busy in [[true, false, false], [true; 3], [false, false, true]] {
            let (sent, _) = hosts.run(&busy, 60.0);
            let used = sent.iter().sum::<f64>() / rpm as f64;
            assert!((0.9..1.03).contains(&used), "{rpm} rpm, {busy:?}: {sent:?}");
            let even = rpm as f64 / busy.iter().filter(|is| **is).count() as f64;
            assert!(sent.iter().zip(busy).all(|(sent, is_busy)| !is_busy || *sent > even * 0.8), "{rpm} rpm: {sent:?}");
        }
    }
}

#[test]
fn hosts_take_turns_at_a_single_slot() {
    let mut hosts = Hosts::new(Limits { concurrency: limit(1), ..Limits::default() }, &[50, 51, 53]);
    let (sent, most) = hosts.run(&[true; 3], 60.0);
    assert!(most == 1 && sent.iter().all(|sent| *sent > 150.0), "{most} at once, {sent:?}");
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn however_hosts_beat_and_load_moves_their_parts_never_exceed_the_whole(
        rpm in 60u64..6000,
        concurrency in 1u64..12,
        periods in prop::collection::vec(5usize..200, 2..5),
        spells in prop::collection::vec((any::<[bool; 4]>(), 0.1..3.0), 1..8),
    ) {
        let limits = Limits { rpm: limit(rpm), concurrency: limit(concurrency), ..Limits::default() };
        let mut hosts = Hosts::new(limits, &periods);
        for (busy, duration) in spells {
            let (sent, most) = hosts.run(&busy, duration);
            // Each host may begin with a request's credit.
            prop_assert!(sent.iter().sum::<f64>() <= rpm as f64 / 60.0 * (duration + 0.1) + periods.len() as f64);
            prop_assert!(most as u64 <= concurrency);
        }
    }
}
