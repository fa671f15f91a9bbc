//! A clock that was wrong, and is put right with or without a restart.

use super::*;
use crate::time::DAY;

const YEAR: Duration = Duration::from_secs(365 * DAY.as_secs());

/// Runs `spoil` a year ahead. Returns the lane back at the true time, as it ran on and as it restarted.
fn put_right(policy: &LanePolicy, spoil: impl Fn(&mut Bench)) -> [Bench; 2] {
    [false, true].map(|restarts| {
        let mut bench = Bench::new(policy.clone());
        bench.now += YEAR;
        spoil(&mut bench);
        bench.alerts();
        bench.now = START;
        if restarts {
            bench.lane = Lane::new(LaneId::new("p", "m"), policy.clone(), bench.lane.memory().clone(), START);
        }
        assert!(bench.lane.poll(START).is_none());
        bench
    })
}

fn daily(zone: Option<&str>) -> LanePolicy {
    let day_zone = zone.map(|zone| jiff::tz::TimeZone::get(zone).unwrap());
    LanePolicy { limits: Limits { rpd: limit(3), ..Limits::default() }, day_zone, ..LanePolicy::default() }
}

fn spend_the_day(bench: &mut Bench) {
    (0..3).for_each(|_| _ = bench.send(served()));
}

#[test]
fn setting_the_clock_back_lengthens_no_wait() {
    let mut bench = Bench::limited(Limits::default());
    bench.send(failed(Class::RateLimit, Some(20.0)));
    bench.now -= HOUR;
    bench.grant();
    assert_eq!(bench.now, START - HOUR + seconds(20.0));
}

#[test]
fn a_day_that_was_spent_a_year_ahead_counts_as_today() {
    for (zone, hours) in [(None, 8), (Some("UTC"), 16)] {
        for mut bench in put_right(&daily(zone), spend_the_day) {
            bench.grant();
            assert_eq!(bench.now, START + HOUR * hours, "{zone:?}");
            assert!(zone.is_some() || bench.alerts() == [AlertKind::DailyQuota]);
        }
    }
}

#[test]
fn a_block_from_a_year_ahead_lasts_as_long_as_it_would_have() {
    let policy = LanePolicy { breaker: Some(BreakerPolicy::default()), ..LanePolicy::default() };
    let troubles = [
        (Class::RateLimit, Some(20.0), 1, 20.0),
        (Class::DailyQuota, Some(90_000.0), 1, 600.0),
        (Class::Server, None, 5, 30.0),
        (Class::Quota, None, 1, 30.0),
    ];
    for (class, wait_s, times, lasts) in troubles {
        for mut bench in put_right(&policy, |bench| (0..times).for_each(|_| _ = bench.send(failed(class, wait_s)))) {
            let stall = bench.lane.gate().stall.unwrap();
            assert!(stall.hopeless_from.is_none_or(|from| from <= START + LONGEST_WAIT), "{stall:?}");
            assert_eq!(stall.until, wait_s.map(|wait| START + seconds(wait)));
            bench.grant();
            assert_eq!(bench.elapsed(), lasts, "{class}");
        }
    }
}

#[test]
fn a_host_that_corrects_the_time_keeps_what_others_have_counted() {
    let mut ahead = Bench::new(daily(None));
    ahead.now += YEAR;
    ahead.send(served());
    let from = ahead.lane.memory().clone();
    ahead.send(served());
    let (mut stored, mut to) = (ahead.lane.memory().clone(), from.clone());
    to.correct_times(START);
    stored.merge(&from, &to, START);

    let used_at =
        |now| Lane::<()>::new(LaneId::new("p", "m"), daily(None), stored.clone(), now).status(now).limits[0].used;
    assert_eq!([START, START + DAY].map(used_at), [Some(2.0), Some(0.0)]);
}
