//! What a later start of a program may do.

use super::*;

fn program() -> Bench {
    let mut bench = Bench::new(json!({"program": {"name": "task", "tools": TOOLS}}));
    bench.tool("program:task").effect = Some(Effect::None);
    bench
}

fn run(bench: &mut Bench) -> Attempt {
    let attempt = bench.send("run").unwrap();
    bench.job.start_replay(&bench.settings, bench.now);
    attempt
}

fn ask_for(bench: &mut Bench, tool: &str, order: &str) -> StepId {
    bench.job.add_call(tool.into(), json!({"order": order}).into(), None, bench.now)
}

/// Starts the program, which charges these orders and is then cut off. Returns those that were sent.
fn start(bench: &mut Bench, orders: &[&str]) -> Vec<String> {
    let mut charged = Vec::new();
    run(bench);
    for order in orders {
        let step = bench.job.add_call("charge".into(), json!({"order": order}).into(), None, bench.now);
        bench.pass(3);
        match bench.next().strip_prefix("await run, ") {
            Some(need) if need.starts_with("send") => {
                bench.call(&step, done());
                charged.push((*order).to_owned());
            }
            Some(_replayed) => {}
            None => break,
        }
        bench.job.replied(&step);
    }
    bench.commit(&Place::Running);
    bench.crash();
    charged
}

#[test]
fn a_later_start_repeats_no_effect_and_goes_on_from_there() {
    let mut bench = program();
    assert_eq!(start(&mut bench, &["A", "A"]), ["A", "A"]);
    assert_eq!(start(&mut bench, &["A", "A", "B"]), ["B"]);
}

#[test]
fn a_release_allows_the_call_that_was_shown_and_no_other() {
    let mut bench = program();
    start(&mut bench, &["first"]);
    for order in ["A", "B"] {
        assert!(start(&mut bench, &[order]).is_empty());
        assert_eq!(bench.next(), "held diverged");
        assert!(bench.message().contains(&format!(r#"asked for charge {{"order":"{order}"}}"#)), "{}", bench.message());
        bench.obey("release");
    }
    assert_eq!(start(&mut bench, &["B", "C"]), ["B"]);
    assert_eq!(bench.next(), "held diverged");
}

#[test]
fn a_release_that_names_its_call_never_allows_the_next() {
    let mut bench = program();
    start(&mut bench, &["first"]);
    start(&mut bench, &["A"]);
    bench.next();
    let call = bench.message().split("--call ").nth(1).unwrap().split('`').next().unwrap();
    let release = json!({"do": "release", "call": call});
    bench.try_to(release.clone()).unwrap();
    start(&mut bench, &["B"]);
    bench.next();
    assert!(bench.try_to(release).is_err());
}

#[test]
fn a_new_effect_waits_for_a_recorded_one_that_a_parallel_part_is_about_to_repeat() {
    let mut bench = program();
    start(&mut bench, &["A"]);
    run(&mut bench);
    let new = ask_for(&mut bench, "charge", "B");
    assert_eq!(bench.next(), "await run, sleep 3");
    let old = ask_for(&mut bench, "charge", "A");
    let needs = bench.next();
    assert!(needs.contains(&format!("send {new}")) && needs.contains(&format!("reply {old}")), "{needs}");
}

#[test]
fn a_program_that_needs_a_person_is_stopped_and_its_other_calls_settle() {
    let mut bench = program();
    bench.tool("refund").approval = true;
    run(&mut bench);
    let charge = ask_for(&mut bench, "charge", "A");
    let charging = bench.send(&charge).unwrap();
    ask_for(&mut bench, "refund", "A");
    assert_eq!(bench.next(), format!("await {charge}"));
    bench.settle(&charging, done());
    assert_eq!(bench.next(), "held approval");
    bench.obey("approve");
    assert_eq!(bench.next(), "send run");
}

#[test]
fn a_program_that_has_ended_is_done_once_its_last_effect_has_settled() {
    let mut bench = program();
    let running = run(&mut bench);
    let charge = ask_for(&mut bench, "charge", "A");
    let charging = bench.send(&charge).unwrap();
    ask_for(&mut bench, "ship", "A");
    bench.settle(&running, done());
    assert_eq!(bench.next(), format!("await {charge}"));
    bench.settle(&charging, done());
    assert_eq!((bench.next(), bench.tools_sent()), ("done".into(), vec!["program:task", "charge"]));
}
