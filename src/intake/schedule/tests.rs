use super::*;
use crate::config::file::{Cron, Schedule};

fn schedule(cron: &str, more: &str) -> Schedule {
    toml::from_str(&format!("cron = '{cron}'\nrun = 'a'\n{more}")).unwrap()
}

fn timetable(schedule: &Schedule) -> Timetable<'_> {
    Timetable { name: "s", schedule }
}

/// A time of one day, in UTC.
fn at(time: &str) -> Timestamp {
    format!("2027-01-01T{time}Z").parse().unwrap()
}

/// When each run starts, for a daemon that is up from `from` and wakes when it is told to.
fn starts(schedule: &Schedule, from: Timestamp, runs: usize) -> Vec<Timestamp> {
    let (mut handled, mut now, mut starts) = (from, from, Vec::new());
    while starts.len() < runs {
        match timetable(schedule).turn(handled, from, false, now) {
            Turn::Sleep(Some(until)) if until > now => now = until,
            Turn::Run(due) => {
                handled = due;
                starts.push(now);
            }
            other => panic!("at {now}: {other:?}"),
        }
    }
    starts
}

fn in_madrid(cron: &str, from: &str, runs: usize) -> Vec<String> {
    let schedule = schedule(cron, "timezone = 'Europe/Madrid'");
    let local = |start: &Timestamp| {
        let zone = schedule.timezone.clone().unwrap().0;
        start.to_zoned_datetime(zone).strftime("%d %H:%M%z").to_string()
    };
    starts(&schedule, from.parse().unwrap(), runs).iter().map(local).collect()
}

#[test]
fn a_daily_run_fires_once_on_the_day_that_lacks_its_time() {
    assert_eq!(in_madrid("30 2 * * *", "2027-03-27T00:00Z", 3), ["27 02:30+0100", "28 03:00+0200", "29 02:30+0200"]);
}

#[test]
fn a_daily_run_fires_once_on_the_day_that_has_its_time_twice() {
    assert_eq!(in_madrid("30 2 * * *", "2027-10-30T00:00Z", 3), ["30 02:30+0200", "31 02:30+0200", "01 02:30+0100"]);
}

#[test]
fn an_hourly_run_fires_in_both_of_the_repeated_hours() {
    assert_eq!(in_madrid("30 * * * *", "2027-10-31T00:00Z", 3), ["31 02:30+0200", "31 02:30+0100", "31 03:30+0100"]);
}

#[test]
fn a_pattern_that_is_wrong_or_never_comes_is_refused() {
    for pattern in ["", "daily", "61 * * * *", "0 0 30 2 *"] {
        assert!(Cron::try_from(pattern.to_owned()).is_err(), "{pattern}");
    }
}

/// The turn of an hourly schedule.
fn turn(more: &str, handled: &str, up_since: &str, is_busy: bool, now: &str) -> Turn {
    timetable(&schedule("0 * * * *", more)).turn(at(handled), at(up_since), is_busy, at(now))
}

fn skip(through: &str, runs: u64, why: &'static str) -> Turn {
    Turn::Skip { through: at(through), runs, why }
}

#[test]
fn of_the_runs_missed_while_down_the_last_none_or_all_are_made_up() {
    let back = |missed: &str, handled| turn(&format!("missed = '{missed}'"), handled, "04:30", false, "04:30");
    assert_eq!(back("once", "01:00"), skip("03:00", 2, "missed"));
    assert_eq!(back("once", "03:00"), Turn::Run(at("04:00")));
    assert_eq!(back("skip", "01:00"), skip("04:00", 3, "missed"));
    assert_eq!(back("all", "01:00"), Turn::Run(at("02:00")));
    assert_eq!(back("all", "04:00"), Turn::Sleep(Some(at("05:00"))));
}

#[test]
fn a_run_that_the_machine_slept_through_was_missed() {
    assert_eq!(turn("missed = 'skip'", "01:00", "00:00", false, "02:00:59"), Turn::Run(at("02:00")));
    assert_eq!(turn("missed = 'skip'", "01:00", "00:00", false, "02:05"), skip("02:00", 1, "missed"));
}

#[test]
fn runs_that_are_made_up_wait_for_each_other() {
    assert_eq!(turn("missed = 'all'", "02:00", "04:30", true, "04:31"), Turn::AwaitLastRun);
    assert_eq!(turn("missed = 'all'", "03:00", "04:30", true, "04:31"), Turn::AwaitLastRun);
}

#[test]
fn a_run_that_meets_the_last_is_skipped_queued_or_allowed() {
    let busy = |overlap: &str| turn(&format!("overlap = '{overlap}'"), "01:00", "00:00", true, "02:00");
    assert_eq!(busy("skip"), skip("02:00", 1, "overlap"));
    assert_eq!(busy("queue"), Turn::AwaitLastRun);
    assert_eq!(busy("allow"), Turn::Run(at("02:00")));
}

#[test]
fn one_run_queues_however_late_it_gets() {
    let queue = "overlap = 'queue'\nmissed = 'skip'";
    assert_eq!(turn(queue, "01:00", "00:00", false, "02:50"), Turn::Run(at("02:00")));
    assert_eq!(turn(queue, "01:00", "00:00", true, "03:00"), skip("02:00", 1, "overlap"));
}

#[test]
fn a_clock_that_is_set_back_repeats_no_run() {
    assert_eq!(turn("", "02:00", "00:00", false, "01:00"), Turn::Sleep(Some(at("03:00"))));
}

#[test]
fn jitter_spreads_runs_the_same_way_after_a_restart_and_loses_none() {
    for (jitter, most) in [("10m", 600), ("5h", 3600)] {
        let schedule = schedule("0 * * * *", &format!("jitter = '{jitter}'"));
        let all = starts(&schedule, at("00:00"), 50);
        let delay = |(hour, start): (i64, &Timestamp)| start.as_second() - at("00:00").as_second() - hour * 3600;
        let delays: Vec<_> = (1..).zip(&all).map(delay).collect();
        assert!(delays.iter().all(|delay| (0..=most).contains(delay)), "{delays:?}");
        assert!(delays.iter().any(|delay| *delay < most / 4) && delays.iter().any(|delay| *delay > most * 3 / 4));
        assert_eq!(starts(&schedule, at("03:00"), 5), all[3..8]);
    }
}

#[test]
fn a_schedule_that_is_moved_to_an_earlier_hour_has_not_missed_it() {
    let (mut history, old) = (History::default(), schedule("0 3 * * *", ""));
    assert!(history.adopt(&timetable(&old), at("03:00")));
    assert!(!history.adopt(&timetable(&schedule("0 3 * * *", "jitter = '1m'")), at("11:00")));
    for moved in [schedule("0 9 * * *", ""), schedule("0 9 * * *", "timezone = 'Europe/Madrid'")] {
        assert!(history.adopt(&timetable(&moved), at("12:00")));
        assert!(matches!(timetable(&moved).turn(history.handled, at("00:00"), false, at("12:00")), Turn::Sleep(_)));
    }
}

fn history_through(handled: Timestamp) -> History {
    History { handled, ..History::default() }
}

#[test]
fn a_schedule_goes_on_from_a_clock_that_was_a_year_ahead() {
    let (hourly, year_ahead) = (schedule("0 * * * *", "missed = 'skip'"), at("02:00") + DAY * 365);
    for keep in [MINUTE, DAY * 30] {
        let mut history = history_through(year_ahead);
        assert!(history.follow_clock(at("02:30"), keep) && !history.follow_clock(at("03:00"), keep));
        // The daemon itself may have started under that clock.
        assert_eq!(timetable(&hourly).turn(history.handled, year_ahead, false, at("03:00")), Turn::Run(at("03:00")));
    }
}

#[test]
fn a_clock_that_was_behind_has_no_run_made_up_twice() {
    let (hourly, mut history) = (schedule("0 * * * *", "missed = 'all'"), history_through(at("02:00")));
    assert!(history.follow_clock(at("02:30") - DAY * 365, DAY * 30) && history.follow_clock(at("03:30"), DAY * 30));
    assert_eq!(timetable(&hourly).turn(history.handled, at("03:30"), false, at("03:30")), Turn::Run(at("03:00")));
}

#[test]
fn a_short_way_back_is_waited_out_where_batches_are_not_kept_that_long() {
    assert!(!history_through(at("05:00")).follow_clock(at("02:00"), MINUTE * 60));
    assert!(history_through(at("05:00")).follow_clock(at("02:00"), DAY));
}
