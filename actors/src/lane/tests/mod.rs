//! The lane against a modelled provider, on a clock that jumps from one event to the next.

mod clock;
mod ramping;
mod sharing;

use std::num::NonZeroU64;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::alert::AlertKind;
use crate::time::{HOUR, MINUTE, seconds};

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
const INVITED: Request = Request {
    size: Size { bytes: 400, max_tokens: Some(20) },
    priority: 0,
    party: Party { client: 0, batch: 0 },
    progress: 0,
    invited: true,
};

fn limit(value: u64) -> Option<NonZeroU64> {
    NonZeroU64::new(value)
}

fn served() -> Feedback {
    Feedback::Served { usage: Some(Usage::new(100, 20)), readings: Vec::new() }
}

fn failed(class: Class, wait_s: Option<f64>) -> Feedback {
    Feedback::Failed { fault: Fault { status: Some(429), wait_s, ..Fault::new(class, "no") }, readings: Vec::new() }
}

struct Bench {
    lane: Lane<usize>,
    now: Timestamp,
}

impl Bench {
    fn new(policy: LanePolicy) -> Self {
        Self { lane: Lane::new(LaneId::new("p", "m"), policy, Memory::default(), START), now: START }
    }

    fn limited(limits: Limits) -> Self {
        Self::new(LanePolicy { limits, breaker: Some(BreakerPolicy::default()), ..LanePolicy::default() })
    }

    fn elapsed(&self) -> f64 {
        between(START, self.now).as_secs_f64()
    }

    /// Waits out whatever is in the way, as a job that comes back from the store would.
    fn grant_for(&mut self, request: Request) -> Grant {
        assert!(self.lane.join(request, 0, self.now).is_none());
        for _ in 0..100 {
            match self.lane.poll(self.now) {
                Some((_, Ok(grant))) => return grant,
                Some((_, Err(_))) => assert!(self.lane.join(request, 0, self.now).is_none()),
                None => {}
            }
            let wake = self.lane.wake_at().expect("a waiter with nothing in flight has a time to wake");
            assert!(wake > self.now, "an alarm for now would spin");
            self.now = wake;
        }
        panic!("the waiter starved");
    }

    fn grant(&mut self) -> Grant {
        self.grant_for(INVITED)
    }

    fn send(&mut self, report: Feedback) -> Grant {
        let grant = self.grant();
        self.lane.settle(&grant, report, self.now);
        grant
    }

    /// Keeps the lane busy against a provider whose bucket holds `burst` seconds of `rate` requests a
    /// second. Returns the shares of that limit used and of requests refused.
    fn saturate(&mut self, rate: f64, burst: f64, wait_s: Option<f64>, duration: f64) -> (f64, f64) {
        let (mut level, mut at, mut taken, mut refused) = (rate * burst, 0.0, 0.0, 0.0);
        while self.elapsed() < duration {
            let grant = self.grant();
            (level, at) = ((level + (self.elapsed() - at) * rate).min(rate * burst), self.elapsed());
            let fits = level >= 1.0;
            if fits {
                (level, taken) = (level - 1.0, taken + 1.0)
            } else {
                refused += 1.0
            }
            self.lane.settle(&grant, if fits { served() } else { failed(Class::RateLimit, wait_s) }, self.now);
        }
        (taken / (rate * duration), refused / (taken + refused))
    }

    fn state(&mut self) -> LaneState {
        self.lane.status(self.now).state
    }

    fn alerts(&mut self) -> Vec<AlertKind> {
        self.lane.take_alerts().into_iter().map(|alert| alert.kind).collect()
    }
}

fn ramping() -> Bench {
    Bench::new(LanePolicy { ramp: Some(RampPolicy::default()), ..LanePolicy::default() })
}

#[test]
fn a_configured_rate_is_used_almost_whole_and_never_refused() {
    for rpm in [60, 90, 600, 6000] {
        let (used, refused) = Bench::limited(Limits { rpm: limit(rpm), ..Limits::default() }).saturate(
            rpm as f64 / 60.0,
            1.0,
            None,
            120.0,
        );
        assert!(used > 0.97 && refused == 0.0, "{rpm} rpm: {used} used, {refused} refused");
    }
}

#[test]
fn a_limit_that_is_never_told_is_found() {
    for (rate, burst, wait_s) in
        [(30.0, 1.0, None), (5.0, 1.0, None), (100.0, 1.0, Some(1.0)), (1.0, 60.0, None), (0.25, 60.0, Some(20.0))]
    {
        let (used, refused) = ramping().saturate(rate, burst, wait_s, 600.0 / f64::min(rate, 1.0));
        assert!(used > 0.75 && refused < 0.05, "{rate} a second: {used} used, {refused} refused");
    }
}

#[test]
fn the_ramp_doubles_with_use_and_falls_back_when_idle() {
    let mut bench = ramping();
    while bench.elapsed() < 30.0 {
        bench.send(served());
    }
    let ramp = |bench: &mut Bench| bench.lane.status(bench.now).ramp_rpm.unwrap();
    assert!((850.0..1100.0).contains(&ramp(&mut bench)), "three doublings from 120: {}", ramp(&mut bench));
    bench.now += MINUTE;
    assert_eq!(ramp(&mut bench), 120.0);
}

#[test]
fn one_burst_of_refusals_is_one_slowdown_and_is_forgotten() {
    let mut bench = Bench::limited(Limits { rpm: limit(6000), ..Limits::default() });
    let burst: Vec<_> = (0..500).map(|_| bench.grant()).collect();
    for grant in &burst {
        bench.lane.settle(grant, failed(Class::RateLimit, Some(1.0)), bench.now);
    }
    let lowest =
        |bench: &mut Bench| bench.lane.status(bench.now).limits.iter().map(|it| it.limit).fold(f64::MAX, f64::min);
    assert!(bench.state() == LaneState::Limited && (4000.0..6000.0).contains(&lowest(&mut bench)));
    bench.now += MINUTE;
    assert_eq!((bench.state(), lowest(&mut bench)), (LaneState::Ready, 6000.0));
}

#[test]
fn an_outage_is_probed_singly_and_ever_more_rarely_until_it_ends() {
    let mut bench = Bench::limited(Limits::default());
    (0..5).for_each(|_| assert!(!bench.send(failed(Class::Server, None)).probe));
    assert_eq!((bench.state(), bench.alerts()), (LaneState::Open, vec![AlertKind::BreakerOpen]));
    let gaps = [(); 7].map(|()| {
        let before = bench.now;
        assert!(bench.send(failed(Class::Server, None)).probe);
        between(before, bench.now).as_secs()
    });
    assert_eq!((gaps, bench.alerts()), ([30, 60, 120, 240, 480, 600, 600], vec![]));
    let probe = bench.grant();
    assert_eq!((bench.state(), bench.lane.gate().room), (LaneState::HalfOpen, 0));
    bench.lane.settle(&probe, served(), bench.now);
    assert_eq!(bench.state(), LaneState::Ready);
}

#[test]
fn bad_samples_open_no_breaker() {
    let mut bench = Bench::limited(Limits::default());
    let fault = Fault { bad_sample: true, ..Fault::new(Class::Server, "the answer is empty") };
    for _ in 0..40 {
        bench.send(Feedback::Failed { fault: fault.clone(), readings: Vec::new() });
    }
    assert_eq!((bench.state(), bench.alerts()), (LaneState::Ready, vec![]));
}

#[test]
fn this_hosts_own_shortage_counts_against_neither_breaker_nor_day() {
    let mut bench = Bench::limited(Limits { rpd: limit(3), ..Limits::default() });
    for _ in 0..50 {
        bench.send(Feedback::Failed { fault: Fault::shortage("too many open files"), readings: Vec::new() });
    }
    assert_eq!((bench.now, bench.state(), bench.lane.gate().failing), (START, LaneState::Ready, false));
}

#[test]
fn a_provider_that_fails_every_other_request_opens_the_breaker_too() {
    let mut bench = Bench::limited(Limits::default());
    for _ in 0..10 {
        assert_eq!(bench.state(), LaneState::Ready);
        bench.send(served());
        bench.send(failed(Class::Timeout, None));
    }
    assert_eq!(bench.state(), LaneState::Open);
}

#[test]
fn an_empty_balance_halts_with_its_own_alert_and_survives_a_restart() {
    let mut bench = Bench::limited(Limits::default());
    bench.send(failed(Class::Quota, None));
    assert_eq!(bench.alerts(), [AlertKind::Quota]);
    let memory = serde_json::from_str(&crate::json::encode(bench.lane.memory())).unwrap();
    bench.lane = Lane::new(LaneId::new("p", "m"), LanePolicy::default(), memory, bench.now);
    assert_eq!(bench.state(), LaneState::Halted);
    bench.lane.resume();
    assert_eq!(bench.state(), LaneState::Ready);
}

#[test]
fn a_daily_limit_sleeps_until_midnight_in_its_zone() {
    let day_zone = jiff::tz::TimeZone::get("America/Los_Angeles").ok();
    let mut bench = Bench::new(LanePolicy {
        limits: Limits { rpd: limit(3), ..Limits::default() },
        day_zone,
        ..LanePolicy::default()
    });
    (0..3).for_each(|_| _ = bench.send(served()));
    assert_eq!((bench.now, bench.state(), bench.alerts()), (START, LaneState::Sleeping, vec![AlertKind::DailyQuota]));
    bench.grant();
    assert_eq!(bench.now.to_string(), "2027-01-16T08:00:00Z");
}

#[test]
fn a_request_larger_than_the_limit_is_refused_and_holds_up_no_other() {
    let mut bench = Bench::limited(Limits { tpm: limit(6000), ..Limits::default() });
    let huge = Request { size: Size { bytes: 100_000, max_tokens: None }, ..INVITED };
    assert!(matches!(bench.lane.join(huge, 0, START), Some((_, Denial::NeverFits(_)))));
    bench.grant();
    assert_eq!(bench.now, START);
}

#[test]
fn missing_usage_keeps_its_reservation_and_an_unused_permit_does_not() {
    let used_after = |report| {
        let mut bench = Bench::limited(Limits { tpd: limit(10_000), ..Limits::default() });
        bench.send(report);
        bench.lane.status(START).limits[0].used
    };
    assert_eq!(used_after(Feedback::Served { usage: None, readings: Vec::new() }), Some(120.0));
    assert_eq!(used_after(Feedback::Unused), Some(0.0));
}

#[test]
fn priority_goes_first_then_begun_work_unless_requests_are_failing() {
    let order = |first: Feedback| {
        let mut bench = Bench::limited(Limits::default());
        bench.send(first);
        for (who, (priority, progress)) in [(0, 0), (0, 3), (5, 0), (0, 1)].into_iter().enumerate() {
            bench.lane.join(Request { priority, progress, ..INVITED }, who, START);
        }
        std::iter::from_fn(|| bench.lane.poll(START).map(|(who, _)| who)).collect::<Vec<_>>()
    };
    assert_eq!((order(served()), order(failed(Class::Server, None))), (vec![2, 1, 3, 0], vec![2, 0, 3, 1]));
}

fn any_report() -> impl Strategy<Value = Feedback> {
    use Class::*;
    let class =
        prop::sample::select(vec![RateLimit, Overloaded, Server, Timeout, Network, DailyQuota, Quota, Auth, Invalid]);
    let wait = prop::option::of(prop_oneof![Just(0.0), Just(-1.0), Just(f64::NAN), Just(1e300), 0.0..100_000.0]);
    prop_oneof![3 => Just(served()), 1 => Just(Feedback::Unused), 1 => Just(Feedback::Abandoned), 4 => (class, wait).prop_map(|(class, wait)| failed(class, wait))]
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_window_holds_more_than_the_limits_allow(
        rpm in 10u64..10_000,
        tpm in 20_000u64..1_000_000,
        steps in prop::collection::vec((1u64..40_000, prop_oneof![4 => Just(0.0), 1 => 0.0..30.0]), 1..60),
    ) {
        let mut bench = Bench::limited(Limits { rpm: limit(rpm), tpm: limit(tpm), ..Limits::default() });
        let mut sent = Vec::new();
        for (bytes, idle) in steps {
            bench.now += seconds(idle);
            let grant = bench.grant_for(Request { size: Size { bytes, max_tokens: Some(20) }, ..INVITED });
            sent.push((bench.elapsed(), grant.estimate().total() as f64));
        }
        // A window may end on one request of any size, and begin with a tenth of a second's credit.
        for (index, (from, _)) in sent.iter().enumerate() {
            for (more, (to, _)) in sent[index..].iter().enumerate() {
                let minutes = (to - from + 0.1) / 60.0;
                prop_assert!(more as f64 <= rpm as f64 * minutes);
                prop_assert!(sent[index..index + more].iter().map(|(_, tokens)| tokens).sum::<f64>() <= tpm as f64 * minutes);
            }
        }
    }

    #[test]
    fn whatever_a_provider_answers_the_next_request_goes_within_bounds(reports in prop::collection::vec(any_report(), 1..60)) {
        let mut bench = Bench::new(LanePolicy { ramp: Some(RampPolicy::default()), breaker: Some(BreakerPolicy::default()), ..LanePolicy::default() });
        for report in reports {
            let before = bench.now;
            bench.send(report);
            prop_assert!(between(before, bench.now) <= LONGEST_WAIT + MINUTE, "it waited {:?}", between(before, bench.now));
        }
    }

    #[test]
    fn concurrency_is_kept_and_no_waiter_starves_behind_newer_ones(concurrency in 1u64..5, rivals in prop::collection::vec(1u32..5, 200)) {
        let mut bench = Bench::limited(Limits { concurrency: limit(concurrency), ..Limits::default() });
        let (mut in_flight, mut served_at) = (std::collections::VecDeque::new(), None);
        for (round, progress) in rivals.into_iter().enumerate() {
            for _ in 0..2 {
                bench.lane.join(Request { progress, ..INVITED }, 1, bench.now);
            }
            if round == 5 {
                bench.lane.join(INVITED, 0, bench.now);
            }
            while let Some((who, verdict)) = bench.lane.poll(bench.now) {
                in_flight.push_back(verdict.unwrap());
                served_at = served_at.or((who == 0).then_some(round));
            }
            prop_assert!(in_flight.len() as u64 <= concurrency);
            bench.now += seconds(1.0);
            bench.lane.settle(&in_flight.pop_front().unwrap(), served(), bench.now);
        }
        prop_assert!(served_at.is_some_and(|round| round <= 50));
    }
}
