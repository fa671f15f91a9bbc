//! A busy lane against a provider that limits how fast traffic grows.

use std::collections::VecDeque;
use std::num::NonZeroU32;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::time::Period;

/// It takes `rate` requests a second. Each `view` may carry twice what the one before it did, or `floor` a second.
#[derive(Clone, Copy, Debug)]
struct Provider {
    rate: f64,
    floor: f64,
    view: f64,
    wait_s: Option<f64>,
}

/// The seconds at which requests were taken, and refused.
#[derive(Default)]
struct Log {
    taken: Vec<f64>,
    refused: Vec<f64>,
}

impl Log {
    fn taken_between(&self, from: f64, to: f64) -> f64 {
        (self.taken.partition_point(|at| *at < to) - self.taken.partition_point(|at| *at < from)) as f64
    }
}

impl Provider {
    /// It also refuses the first request after each of the `strays`. Answers take a while, and timers are late.
    fn serve(self, policy: LanePolicy, strays: &[f64], duration: f64, rng: &mut StdRng) -> Log {
        let (mut bench, mut log, mut strays) = (Bench::new(policy), Log::default(), strays.iter().peekable());
        let (mut level, mut last, mut answers) = (self.rate, 0.0, VecDeque::<(Timestamp, Grant)>::new());
        while bench.elapsed() < duration {
            while let Some((_, grant)) = answers.pop_front_if(|(due, _)| *due <= bench.now) {
                bench.lane.settle(&grant, served(), bench.now);
            }
            if bench.lane.line.is_empty() {
                bench.lane.join(INVITED, 0, bench.now);
            }
            let Some((_, Ok(grant))) = bench.lane.poll(bench.now) else {
                let next = bench.lane.wake_at().into_iter().chain(answers.front().map(|(due, _)| *due)).min();
                bench.now = next.unwrap() + seconds(rng.random_range(0.0..0.003));
                continue;
            };
            let at = bench.elapsed();
            (level, last) = ((level + (at - last) * self.rate).min(self.rate), at);
            let allowed = (log.taken_between(at - self.view * 2.0, at - self.view) * 2.0).max(self.floor * self.view);
            let is_surging = log.taken_between(at - self.view, f64::MAX) >= allowed;
            if strays.next_if(|stray| **stray <= at).is_some() || is_surging || level < 1.0 {
                log.refused.push(at);
                bench.lane.settle(&grant, failed(Class::RateLimit, self.wait_s), bench.now);
            } else {
                level -= 1.0;
                log.taken.push(at);
                answers.push_back((bench.now + seconds(0.3), grant));
            }
        }
        log
    }
}

/// A provider, a ramp that it allows, and the seconds in which that reaches its rate.
fn draw(rng: &mut StdRng) -> (Provider, LanePolicy, f64) {
    let (rate, foot) = (rng.random_range(10..80) as f64, rng.random_range(2..=5) as f64);
    let double_every = rng.random_range(2..=10);
    let view = rng.random_range(1.0..=double_every as f64 / 2.0);
    let wait_s = [None, Some(1.0), Some(2.0), Some(7.0)][rng.random_range(0..4)];
    let start_rpm = NonZeroU32::new(foot as u32 * 60).unwrap();
    let policy = LanePolicy {
        limits: Limits { rpm: limit(rate as u64 * 60), ..Limits::default() },
        ramp: Some(RampPolicy { start_rpm, start_tpm: None, double_every: Period::secs(double_every) }),
        ..LanePolicy::default()
    };
    (Provider { rate, floor: foot * 2.0, view, wait_s }, policy, (rate / foot).log2() * double_every as f64)
}

/// `strays` gives their times, from how long a whole climb takes and how long a rest.
fn recovers_from(seeds: u64, strays: fn(f64, f64) -> Vec<f64>) {
    for seed in 0..seeds {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (provider, policy, climb) = draw(rng);
        let rest = provider.wait_s.unwrap_or(0.25);
        let strays = strays(climb, rest);
        let back = strays.last().unwrap() + rest * 2.0 + climb * 1.1 + 1.0;
        let log = provider.serve(policy.clone(), &strays, back + 10.0, rng);
        let used = log.taken_between(back, back + 10.0) / (provider.rate * 10.0);
        let story = format!("seed {seed}: {provider:?}, {:?}: {used} used, refused at {:?}", policy.ramp, log.refused);
        assert!(used > 0.85 && log.refused.len() <= strays.len() * 2, "{story}");
    }
}

#[test]
fn after_a_stray_refusal_at_full_speed_the_lane_is_back_in_one_climb() {
    recovers_from(30, |climb, _| vec![climb + 3.0]);
}

#[test]
fn a_stray_refusal_on_the_way_up_sets_no_limit() {
    recovers_from(15, |climb, _| vec![climb * 0.5]);
    recovers_from(15, |climb, rest| vec![climb + 3.0, climb * 1.4 + 3.0 + rest]);
}

#[test]
fn strays_that_keep_coming_do_not_add_up() {
    recovers_from(4, |climb, rest| (1..=5).map(|nth| f64::from(nth) * (climb + rest * 15.0 + 10.0)).collect());
}

#[test]
fn a_limit_that_is_unstated_or_overstated_is_found_where_growth_is_limited_too() {
    for seed in 0..6 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (provider, mut policy, _) = draw(rng);
        policy.limits.rpm = limit(provider.rate as u64 * 60 * 3 * (seed % 2));
        let log = provider.serve(policy.clone(), &[], 600.0, rng);
        let used = log.taken_between(100.0, 600.0) / (provider.rate * 500.0);
        let refused = log.refused.len() as f64 / log.taken.len() as f64;
        assert!(used > 0.45 && refused < 0.02, "seed {seed}: {provider:?}: {used} used, {refused} refused");
    }
}

/// The tokens that a busy lane sends in each of its next four spans of `double_every`.
fn tokens_by_span(bench: &mut Bench, mut tokens: impl FnMut() -> u64) -> [f64; 4] {
    let (began, mut spans) = (bench.elapsed(), [0.0; 4]);
    loop {
        let usage = Usage::new(tokens(), 20);
        let grant =
            bench.grant_for(Request { size: Size { bytes: usage.input_tokens * 4, ..INVITED.size }, ..INVITED });
        let Some(span) = spans.get_mut(((bench.elapsed() - began) / 10.0) as usize) else { return spans };
        *span += usage.total() as f64;
        bench.lane.settle(&grant, Feedback::Served { usage: Some(usage), readings: Vec::new() }, bench.now);
    }
}

#[test]
fn large_requests_climb_by_their_tokens_from_cold_and_after_small_ones() {
    for warms_up in [false, true] {
        let mut bench = ramping();
        while warms_up && bench.elapsed() < 30.0 {
            bench.send(served());
        }
        let spans = tokens_by_span(&mut bench, || 21_000);
        assert!(spans[0] <= 4.0 * 21_020.0, "{spans:?}");
        assert!(spans.windows(2).all(|pair| (1.3..2.5).contains(&(pair[1] / pair[0]))), "{spans:?}");
    }
}

#[test]
fn requests_of_mixed_sizes_still_climb() {
    let rng = &mut StdRng::seed_from_u64(0);
    for largest in [500, 2000, 50_000] {
        let spans = tokens_by_span(&mut ramping(), || rng.random_range(1..largest));
        assert!(spans[3] > spans[0] * 3.0, "up to {largest} tokens: {spans:?}");
    }
}

#[test]
fn no_request_holds_up_the_next_for_longer_than_one_doubling() {
    let mut bench = ramping();
    bench.grant_for(Request { size: Size { bytes: 4_000_000, ..INVITED.size }, ..INVITED });
    bench.grant();
    assert!((5.0..=10.0).contains(&bench.elapsed()), "{}", bench.elapsed());
}
