//! Several calls of one answer at once.

use super::*;

/// `find` only reads and `charge` is `parallel`.
fn set_up(mut bench: Bench, turn: &str, asked: &[(&str, &str)]) -> Bench {
    bench.tool("find").effect = Some(Effect::None);
    bench.tool("charge").parallel = Some(true);
    bench.ask(turn, Ok(calls(asked)));
    bench
}

fn asking_for(asked: &[(&str, &str)]) -> Bench {
    set_up(Bench::agent(agent()), "turn-1", asked)
}

#[test]
fn adjacent_parallel_calls_run_together_and_any_other_runs_alone() {
    let mut bench = asking_for(&[("find", "A"), ("charge", "A"), ("ship", "A"), ("find", "B"), ("find", "C")]);
    assert_eq!(bench.next(), "send turn-1.call-1, send turn-1.call-2");
    let first = bench.send("turn-1.call-1").unwrap();
    bench.call("turn-1.call-2", done());
    assert_eq!(bench.next(), "await turn-1.call-1");
    bench.settle(&first, done());
    assert_eq!(bench.next(), "send turn-1.call-3");
    bench.call("turn-1.call-3", done());
    assert_eq!(bench.next(), "send turn-1.call-4, send turn-1.call-5");
}

#[test]
fn calls_run_singly_where_the_config_or_an_older_host_says_so() {
    let mut bench = asking_for(&[("find", "A"), ("find", "B")]);
    bench.tool("find").parallel = Some(false);
    assert_eq!(bench.next(), "send turn-1.call-1");

    let mut bench = asking_for(&[("find", "A"), ("find", "B")]);
    bench.job.row.format = Format::FIRST;
    assert_eq!(bench.next(), "send turn-1.call-1");
}

#[test]
fn only_so_many_are_outstanding_and_each_that_ends_lets_the_next_begin() {
    let mut bench = asking_for(&[("find", "A"); 100]);
    assert!(bench.next().ends_with("call-64"));
    bench.call("turn-1.call-7", done());
    assert!(bench.next().ends_with("call-64, send turn-1.call-65"));
}

#[test]
fn a_failure_starts_nothing_more_and_waits_for_every_effect_to_be_known() {
    let mut bench = asking_for(&[("charge", "A"), ("charge", "B"), ("charge", "C"), ("find", "A")]);
    let second = bench.send("turn-1.call-2").unwrap();
    bench.send("turn-1.call-4");
    for _ in 0..4 {
        bench.pass(60);
        bench.call("turn-1.call-1", not_run());
    }
    assert_eq!(bench.next(), "await turn-1.call-2");
    bench.settle(&second, unknown());
    assert_eq!(bench.next(), "held in_doubt");
    bench.obey("ran");
    assert_eq!(bench.next(), "dead tool");
    bench.obey("retry");
    assert_eq!(bench.next(), "send turn-1.call-1, send turn-1.call-3, send turn-1.call-4");
}

#[test]
fn a_cancel_drops_what_only_reads_and_lets_an_effect_settle() {
    let mut bench = asking_for(&[("find", "A"), ("charge", "A"), ("charge", "B")]);
    bench.send("turn-1.call-1");
    let charge = bench.send("turn-1.call-2").unwrap();
    bench.obey("cancel");
    assert_eq!(bench.next(), "await turn-1.call-2");
    bench.settle(&charge, done());
    assert_eq!(bench.next(), "cancelled");
}

#[test]
fn a_job_is_held_only_when_nothing_can_go_on_and_a_command_must_then_name_its_call() {
    let mut bench = asking_for(&[("charge", "A"), ("charge", "B"), ("find", "A")]);
    bench.tool("charge").approval = true;
    assert_eq!(bench.next(), "send turn-1.call-3");
    bench.call("turn-1.call-3", done());
    assert_eq!(bench.next(), "held approval");
    assert!(bench.message().ends_with("has 1 more to decide"), "{}", bench.message());

    let second = bench.job.row.id.call_id("turn-1.call-2", 0);
    assert!(bench.try_to(json!({"do": "approve"})).unwrap_err().contains(&second));
    bench.try_to(json!({"do": "approve", "call": second})).unwrap();
    bench.call("turn-1.call-2", done());
    assert_eq!(bench.next(), "held approval");
    bench.obey("reject");
    assert_eq!((bench.next(), bench.sent.len()), ("send turn-2".into(), 2));
}

#[test]
fn a_crash_puts_each_effect_in_doubt_and_each_is_settled_by_itself() {
    let mut bench = asking_for(&[("charge", "A"), ("charge", "B")]);
    bench.send("turn-1.call-1");
    bench.send("turn-1.call-2");
    bench.crash();
    assert_eq!(bench.next(), "held in_doubt");
    assert!(bench.try_to(json!({"do": "not_run"})).unwrap_err().contains("--call"));
    bench.try_to(json!({"do": "not_run", "call": bench.sent[1].1})).unwrap();
    assert_eq!(bench.next(), "send turn-1.call-2");
}

#[test]
fn two_calls_with_one_key_are_one_effect() {
    let mut bench = asking_for(&[("charge", "A"), ("charge", "A")]);
    bench.key_by_order("charge");
    let first = bench.send("turn-1.call-1").unwrap();
    assert!(bench.send("turn-1.call-2").is_none());
    bench.settle(&first, done());
    assert!(bench.send("turn-1.call-2").is_none());
    assert_eq!((bench.next(), bench.sent.len()), ("send turn-2".into(), 1));
}

#[test]
fn an_optional_step_is_passed_over_only_once_its_other_calls_have_settled() {
    let steps = json!([{"name": "try", "agent": "a", "optional": true}, step("ship")]);
    let mut bench = set_up(Bench::workflow(steps), "try.turn-1", &[("charge", "A"), ("charge", "B"), ("find", "A")]);
    let second = bench.send("try.turn-1.call-2").unwrap();
    bench.call("try.turn-1.call-1", unknown());
    assert_eq!(bench.next(), "await try.turn-1.call-2");
    bench.settle(&second, done());
    assert_eq!(bench.next(), "send ship");
}

#[test]
fn a_parked_job_waits_on_a_lane_and_a_time_at_once() {
    let mut bench = asking_for(&[("charge", "A"), ("find", "A")]);
    bench.call("turn-1.call-1", not_run());
    assert_eq!(bench.next(), "sleep 1, send turn-1.call-2");
    let summary = &bench.job.row.summary;
    assert_eq!(
        (&summary.queue, summary.wake_at),
        (&Some(Queue("tools/find".into())), Some(bench.now + Duration::from_secs(1)))
    );
}
