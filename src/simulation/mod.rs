//! The real supervisor, actors, lanes and store, on a paused clock in a world made from a seed.
//! `docs/testing.md` says how to run more seeds, or one again.

mod audit;
mod budgets;
mod daemon;
mod fuzz;
mod graph;
mod hosts;
mod operator;
mod outside;
mod program;
mod run;
mod signals;
mod store;
mod streams;
mod throttle;
mod vendor;
mod witness;
mod workload;

use std::time::Duration;

use rienda_actors::time::{HOUR, MINUTE};

use self::run::{Scenario, run};
use self::store::Boundary;
use self::workload::Workload;

/// Seeds that have found a bug, in Rienda or in the audit, since the simulation last changed what it draws.
const KEPT: &[u64] = &[25, 28, 212, 1003, 3034, 6182, 9019, 11189];

fn chaos(seed: u64) -> Result<String, String> {
    run(Scenario::chaos(seed)).map(|story| story.digest).map_err(|why| {
        format!(
            "seed {seed}: {why}\nTo replay it: SEEDS={seed}..{} cargo test --bin rienda the_promises_hold",
            seed + 1
        )
    })
}

#[test]
fn the_promises_hold_whatever_goes_wrong() {
    let chosen = std::env::var("SEEDS").ok().map(|range| {
        let (range, step) = range.split_once('/').unwrap_or((&range, "1"));
        let (from, to) = range.split_once("..").expect("SEEDS is a range, such as 0..1000, or 19..1000/20 with a step");
        (from.parse::<u64>().unwrap()..to.parse().unwrap()).step_by(step.parse().unwrap())
    });
    let seeds: Vec<u64> = chosen.map_or_else(|| (0..24).chain(KEPT.iter().copied()).collect(), Iterator::collect);
    // What fails one seed may hang the next.
    if let Some(failure) = seeds.into_iter().find_map(|seed| chaos(seed).err()) {
        panic!("{failure}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 1035..1040 {
        assert_eq!(chaos(seed), chaos(seed));
    }
    assert_ne!(chaos(1000), chaos(1001));
}

#[test]
fn a_rush_is_back_at_full_speed_within_seconds_of_a_stray_refusal() {
    for rate in [12, 20] {
        let throttle = run(Scenario::calm(Workload::rush(rate), None)).unwrap().throttle.unwrap();
        let [refused] = throttle.refused[..] else { panic!("refused at {:?}", throttle.refused) };
        let later = refused + Duration::from_secs(8)..refused + Duration::from_secs(18);
        let taken = throttle.taken.iter().filter(|at| later.contains(at)).count();
        assert!(taken >= rate * 9, "{taken} in ten seconds, of {rate} a second");
    }
}

#[test]
fn replies_outlast_an_outage_of_hours_and_one_of_days_is_alerted() {
    for (down_for, skips, replies, failed_hooks) in [(MINUTE * 20, HOUR * 22, 6, 0), (HOUR * 3, HOUR * 24, 0, 6)] {
        let mut scenario = Scenario::calm(Workload::chat_during_outage(down_for), None);
        scenario.skips = skips;
        let story = run(scenario).unwrap();
        let replied = story.effects.iter().filter(|tool| *tool == "reply").count();
        assert_eq!((replied, story.failed_hooks), (replies, failed_hooks), "down for {:?}", down_for + skips);
    }
}

/// Crashes before and after each of the job's commits in turn. The audit counts effects outside.
fn crash_at_every_boundary(task: &'static str, is_declined: bool, expected: &[&str]) {
    for has_checks in [false, true] {
        let scenario = |crash| Scenario::calm(Workload::single(task, is_declined, has_checks), crash);
        let commits = run(scenario(None)).unwrap().commits;
        assert!(commits > expected.len(), "only {commits} commits were seen");
        for boundary in (0..commits).flat_map(|commit| [Boundary::Before(commit), Boundary::After(commit)]) {
            let story = run(scenario(Some(boundary))).unwrap_or_else(|why| panic!("{boundary:?}: {why}"));
            assert_eq!(
                (story.crashes, story.effects),
                (1, expected.iter().map(|&it| it.to_owned()).collect()),
                "{boundary:?}"
            );
        }
    }
}

#[test]
fn an_agent_that_crashes_at_any_boundary_has_each_effect_once() {
    crash_at_every_boundary("helper", false, &["mail", "upsert", "mail"]);
}

#[test]
fn parallel_calls_and_a_programs_calls_that_crash_at_any_boundary_have_each_effect_once() {
    for (task, expected) in
        [("helper", &["mail", "mail", "upsert"][..]), ("script", &["charge", "mail", "mail", "upsert"])]
    {
        let scenario = |crash| Scenario::calm(Workload::single(task, false, true).in_parallel(), crash);
        for commit in 0..run(scenario(None)).unwrap().commits {
            for boundary in [Boundary::Before(commit), Boundary::After(commit)] {
                let mut effects =
                    run(scenario(Some(boundary))).unwrap_or_else(|why| panic!("{boundary:?}: {why}")).effects;
                effects.sort();
                assert_eq!(effects, expected, "{task}, {boundary:?}");
            }
        }
    }
}

#[test]
fn a_vendors_batch_that_crashes_at_any_point_of_its_life_is_paid_for_once() {
    let terms = vendor::Terms { most_lines: 100, most_queued: 100, keeps_labels: false };
    let scenario = |crash| Scenario::calm(Workload::single("helper", false, true).twice().batched(terms), crash);
    for commit in 0..run(scenario(None)).unwrap().commits {
        for boundary in [Boundary::Before(commit), Boundary::After(commit)] {
            let story = run(scenario(Some(boundary))).unwrap_or_else(|why| panic!("{boundary:?}: {why}"));
            assert_eq!((story.crashes, story.batched, story.effects.len()), (1, 6, 6), "{boundary:?}");
        }
    }
}

#[test]
fn a_failing_workflow_that_crashes_at_any_boundary_undoes_every_finished_step() {
    let forward = ["create", "reserve", "mail", "upsert", "mail", "book"];
    crash_at_every_boundary("order", true, &[&forward[..], &["unbook", "unreserve", "uncreate"]].concat());
}
