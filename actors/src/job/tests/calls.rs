//! One call: its outcomes, doubts, checks and approvals.

use super::*;

fn charging(effect: Effect) -> Bench {
    let mut bench = Bench::workflow(json!([step("charge")]));
    bench.tool("charge").effect = Some(effect);
    bench
}

#[test]
fn each_outcome_leads_where_the_tools_effect_allows() {
    let errored = || Outcome::Errored(fault(Class::Server));
    for (outcome, expected) in [
        (done(), ["done", "done", "done"]),
        (not_run(), ["sleep 1", "sleep 1", "sleep 1"]),
        (refused(), ["dead tool", "dead tool", "dead tool"]),
        (errored(), ["dead tool", "sleep 1", "held in_doubt"]),
        (unknown(), ["sleep 1", "sleep 1", "held in_doubt"]),
    ] {
        let found = [Effect::None, Effect::Idempotent, Effect::Once].map(|effect| {
            let mut bench = charging(effect);
            bench.call("charge", outcome.clone());
            bench.next()
        });
        assert_eq!(found, expected, "{outcome:?}");
    }
}

#[test]
fn a_call_that_a_crash_cut_off_is_sent_again_under_its_id_only_if_that_is_safe() {
    for effect in [Effect::None, Effect::Idempotent] {
        let mut bench = charging(effect);
        bench.send("charge");
        bench.crash();
        bench.call("charge", done());
        assert_eq!((bench.next(), &bench.sent[0]), ("done".into(), &bench.sent[1]));
    }
    let mut bench = charging(Effect::Once);
    bench.send("charge");
    bench.crash();
    assert_eq!(bench.next(), "held in_doubt");
    assert!(bench.job.row.summary.unsettled);
}

#[test]
fn the_hosts_own_shortage_spends_no_attempt() {
    let (mut calling, mut asking) = (charging(Effect::Once), Bench::agent(agent()));
    for _ in 0..10 {
        calling.call("charge", Outcome::NotRun(Fault::shortage("no files")));
        asking.ask("turn-1", Err(Fault::shortage("no files")));
        for bench in [&mut calling, &mut asking] {
            assert_eq!(bench.next(), "sleep 1");
            bench.pass(1);
        }
    }
}

#[test]
fn a_later_refusal_settles_no_doubt() {
    let mut bench = charging(Effect::Idempotent);
    for outcome in [unknown(), refused(), refused(), not_run()] {
        bench.call("charge", outcome);
        bench.pass(60);
    }
    assert_eq!(bench.next(), "held in_doubt");
}

#[test]
fn a_call_in_doubt_is_not_sent_again_once_the_config_says_that_is_unsafe() {
    let mut bench = charging(Effect::Idempotent);
    bench.call("charge", unknown());
    bench.tool("charge").effect = Some(Effect::Once);
    bench.pass(60);
    assert_eq!(bench.next(), "held in_doubt");
}

#[test]
fn a_person_settles_a_doubt_in_one_of_three_ways() {
    for (command, expected) in [("ran", "done"), ("not_run", "send charge"), ("fail", "dead tool")] {
        let mut bench = charging(Effect::Once);
        bench.call("charge", unknown());
        bench.next();
        bench.obey(command);
        assert_eq!(bench.next(), expected);
        assert!(bench.try_to(json!({"do": command})).unwrap_err().contains("no call that is in doubt"));
    }
}

#[test]
fn a_check_is_asked_once_the_call_cannot_be_on_its_way() {
    for (finding, expected) in [
        (json!({"ran": true, "result": 7}), "done"),
        (json!({"ran": false}), "send charge"),
        (json!("maybe"), "held in_doubt"),
    ] {
        let mut bench = charging(Effect::Once);
        bench.tool("charge").check = Some("find".into());
        bench.call("charge", unknown());
        assert_eq!(bench.next(), "sleep 60");
        bench.pass(60);
        bench.call("charge.check-1", returns(finding));
        assert_eq!(bench.next(), expected);
    }
}

#[test]
fn a_clock_that_is_put_right_never_lets_a_check_clear_a_call_that_may_be_on_its_way() {
    for is_right_at_the_outcome in [true, false] {
        let mut bench = charging(Effect::Once);
        bench.tool("charge").check = Some("find".into());
        let right = bench.now;
        bench.pass(365 * 86_400);
        let attempt = bench.send("charge").unwrap();
        bench.now = if is_right_at_the_outcome { right } else { bench.now };
        bench.settle(&attempt, unknown());
        bench.now = right;
        if is_right_at_the_outcome {
            assert_eq!(bench.next(), "sleep 60");
        } else {
            bench.call("charge.check-1", returns(json!({"ran": false})));
            assert_eq!(bench.next(), "held in_doubt");
        }
    }
}

#[test]
fn a_check_does_not_clear_a_call_whose_host_may_wake() {
    let mut bench = charging(Effect::Once);
    bench.tool("charge").check = Some("find".into());
    bench.send("charge");
    bench.job.record(Record::Crashed { message: String::new(), blamed: false, may_wake: true }, bench.now);
    bench.commit(&Place::Running);
    bench.crash();
    bench.next();
    bench.pass(60);
    bench.call("charge.check-1", returns(json!({"ran": false})));
    assert_eq!(bench.next(), "held in_doubt");
}

#[test]
fn an_approval_lets_the_call_go_and_a_second_changes_nothing() {
    let mut bench = charging(Effect::Once);
    bench.tool("charge").approval = true;
    assert_eq!(bench.next(), "held approval");
    assert!(bench.try_to(json!({"do": "approve", "call": "another"})).is_err());
    bench.obey("approve");
    let records = bench.job.records();
    bench.obey("approve");
    assert_eq!((bench.job.records(), bench.next()), (records, "send charge".into()));
}

#[test]
fn an_approval_that_is_added_between_sends_stops_the_next() {
    let mut bench = charging(Effect::Once);
    bench.call("charge", not_run());
    bench.tool("charge").approval = true;
    bench.pass(60);
    assert_eq!(bench.next(), "held approval");
}

#[test]
fn a_cancel_waits_for_a_doubt_and_not_for_an_approval() {
    let mut bench = charging(Effect::Once);
    bench.call("charge", unknown());
    bench.obey("cancel");
    assert_eq!(bench.next(), "held in_doubt");
    bench.obey("not_run");
    assert_eq!(bench.next(), "cancelled");

    let mut bench = charging(Effect::Once);
    bench.tool("charge").approval = true;
    bench.next();
    bench.obey("cancel");
    assert_eq!(bench.next(), "cancelled");
    assert!(bench.try_to(json!({"do": "approve"})).is_err());
}

#[test]
fn a_restored_job_waits_to_be_released_and_its_cancel_undoes_nothing() {
    for (command, expected) in [("release", "send ship"), ("cancel", "cancelled")] {
        let mut bench = Bench::workflow(json!([with(step("charge"), "undo", json!({"tool": "refund"})), step("ship")]));
        bench.call("charge", done());
        bench.job.obey(&Command::HoldAsRestored, &bench.settings, bench.now).unwrap();
        assert_eq!(bench.next(), "held restored");
        bench.obey(command);
        assert_eq!(bench.next(), expected);
    }
}
