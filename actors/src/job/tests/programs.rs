//! What a later start of a program may do.

use super::*;

fn program() -> Bench {
    let mut bench = Bench::new(json!({"program": {"name": "task", "tools": TOOLS}}));
    bench.tool("program:task").effect = Some(Effect::None);
    bench
}

/// Starts the program, which charges these orders and is then cut off. Returns those that were sent.
fn start(bench: &mut Bench, orders: &[&str]) -> Vec<String> {
    let (mut replay, mut charged) = (Replay::default(), Vec::new());
    bench.send("run");
    for order in orders {
        let wish = replay.place("charge".into(), json!({"order": order}), None);
        if let Some(diverged) = replay.divergence(&bench.job, &wish, &bench.settings) {
            bench.job.record(diverged, bench.now);
            break;
        }
        if let Served::Next(Next::Perform(work)) = bench.job.serve(&wish, &bench.settings, bench.now) {
            bench.job.record(work.intent(&work.lanes[0]), bench.now);
            bench.job.record(Record::Returned { step: work.step, result: Arc::default(), remark: None }, bench.now);
            charged.push((*order).to_owned());
        }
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
