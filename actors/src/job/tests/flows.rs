//! Graphs, items, rounds, waits and children.

use super::*;
use crate::store::Topic;

fn each(tool: &str, items: Value) -> Value {
    json!({"name": tool, "tool": tool, "each": items, "concurrency": 2, "args": {"order": "{{ item }}"}})
}

fn undone(step: Value) -> Value {
    with(step, "undo", json!({"tool": "refund", "args": {"order": "{{ item }}", "receipt": "{{ result }}"}}))
}

fn wait_for() -> Value {
    json!({"name": "signed", "wait_for": "signed:{{ input.order }}", "timeout": "60s"})
}

#[test]
fn steps_run_together_unless_one_comes_after_the_other_and_each_sees_only_those_before_it() {
    let seeing = |tool: &str, after: Value| json!({"name": tool, "tool": tool, "after": after, "args": {"saw": "{{ steps | list }}"}});
    let steps = [
        seeing("mail", json!(["ship", "find"])),
        seeing("charge", json!([])),
        seeing("ship", json!(["charge"])),
        seeing("find", json!([])),
    ];
    let mut bench = Bench::new(json!({"workflow": {"steps": steps, "output": {"all": "{{ steps | length }}"}}}));
    assert_eq!(bench.next(), "send charge, send find");
    ["find", "charge", "ship", "mail"].into_iter().for_each(|step| bench.call(step, done()));
    assert_eq!((bench.next(), bench.output()), ("done".into(), json!({"all": 4})));
    let sent: Vec<_> = bench.sent.iter().filter_map(|(call, _)| Some(call.split_once(':')?.1)).collect();
    assert_eq!(sent, ["[]}", "[]}", r#"["charge"]}"#, r#"["charge","ship","find"]}"#]);
}

#[test]
fn items_keep_their_order_and_their_limit_and_one_that_is_optional_may_fail() {
    let chosen =
        with(with(each("charge", json!([1, 2, 3, 4])), "when", json!("{{ item != 3 }}")), "optional", json!(true));
    let mut bench = Bench::workflow(json!([chosen]));
    assert_eq!(bench.next(), "send charge.item-1, send charge.item-2");
    bench.call("charge.item-2", refused());
    bench.crash();
    assert_eq!(bench.next(), "send charge.item-1, send charge.item-4");
    bench.call("charge.item-4", returns(json!("d")));
    bench.call("charge.item-1", returns(json!("a")));
    assert_eq!((bench.next(), bench.output()), ("done".into(), json!(["a", null, null, "d"])));
}

#[test]
fn a_failed_item_lets_the_rest_settle_starts_nothing_in_any_branch_and_undoes_latest_first() {
    let items = with(undone(each("charge", json!([1, 2, 3, 4, 5]))), "concurrency", json!(3));
    let mut bench = Bench::workflow(json!([items, with(step("find"), "after", json!([])), step("ship")]));
    let [first, second, third] =
        ["charge.item-1", "charge.item-2", "charge.item-3"].map(|item| bench.send(item).unwrap());
    let find = bench.send("find").unwrap();
    bench.settle(&third, refused());
    bench.settle(&find, done());
    bench.settle(&second, returns(json!("b")));
    assert_eq!(bench.next(), "await charge.item-1");
    bench.settle(&first, returns(json!("a")));
    bench.call("charge.item-1.undo", done());
    bench.call("charge.item-2.undo", done());
    assert_eq!(bench.next(), "dead tool");
    assert_eq!(bench.sent[4].0, r#"refund {"order":1,"receipt":"a"}"#);
    assert!(bench.message().starts_with("step charge.item-3: charge refused"), "{}", bench.message());

    bench.obey("retry");
    assert_eq!(bench.next(), "send charge.item-1, send charge.item-2, send charge.item-3, send ship");
}

#[test]
fn a_bad_list_or_condition_fails_its_step_by_name() {
    for (key, value, why) in [
        ("each", "{{ input.order }}", "its `each` came to \"A\", which is not a list"),
        ("each", "{{ range(10001) | list }}", "its `each` has 10001 items"),
        ("when", "{{ input.order }}", "its `when` cannot be decided: it came to `a`"),
    ] {
        let mut bench = Bench::workflow(json!([with(step("ship"), key, json!(value))]));
        assert_eq!(bench.next(), "dead invalid");
        assert!(bench.message().starts_with(&format!("step ship: {why}")), "{}", bench.message());
    }
    let mut bench = Bench::workflow(json!([each("ship", json!([])), with(step("mail"), "when", json!(" No"))]));
    assert_eq!((bench.next(), bench.output()), ("done".into(), json!([])));
}

#[test]
fn a_step_repeats_up_to_its_max_and_as_often_again_after_a_retry() {
    let repeat = json!({"until": "{{ result > 2 }}", "max": 2, "every": "5s"});
    let mut bench =
        Bench::workflow(json!([{"name": "poll", "tool": "find", "args": {"was": "{{ previous }}"}, "repeat": repeat}]));
    bench.call("poll.round-1", returns(json!(1)));
    assert_eq!(bench.next(), "sleep 5");
    bench.pass(5);
    bench.call("poll.round-2", returns(json!(2)));
    assert_eq!(bench.next(), "dead budget");
    bench.obey("retry");
    assert_eq!(bench.next(), "sleep 5");
    bench.pass(5);
    bench.call("poll.round-3", returns(json!(3)));
    assert_eq!((bench.next(), bench.output()), ("done".into(), json!(3)));
    assert_eq!(bench.sent.iter().map(|(call, _)| &call[12..]).collect::<String>(), "null}1}2}");
}

#[test]
fn a_sleep_keeps_its_end_through_a_crash_and_a_time_is_read_in_the_configured_zone() {
    let mut bench =
        Bench::workflow(json!([{"name": "nap", "sleep": "1m"}, {"name": "noon", "until": "1970-01-01 12:00"}]));
    bench.settings.zone = crate::time::TimeZone::get("Asia/Tokyo").unwrap();
    assert_eq!(bench.next(), "sleep 60");
    bench.pass(20);
    bench.crash();
    assert_eq!(bench.next(), "sleep 40");
    bench.pass(40);
    assert_eq!(bench.next(), format!("sleep {}", 3 * 3600 - 60));
}

#[test]
fn a_signal_is_taken_only_if_it_came_in_time_and_its_job_goes_on() {
    for (case, ends, output) in [
        ("early", WaitState::Taken, json!(7)),
        ("late", WaitState::Closed, Value::Null),
        ("never", WaitState::Closed, Value::Null),
    ] {
        let mut bench = Bench::workflow(json!([wait_for()]));
        assert_eq!(
            (bench.next(), &bench.waits["signed"]),
            ("listen signed".into(), &WaitState::Open(Topic::signal(None, "signed:A")))
        );
        bench.pass(if case == "early" { 60 } else { 61 });
        assert_eq!(bench.next(), "listen signed", "it has not looked at its mail");
        bench.mail(&Vec::from_iter((case != "never").then(|| ("signed", Json::of(&7)))));
        assert_eq!((bench.next(), bench.output(), &bench.waits["signed"]), ("done".into(), output, &ends), "{case}");
    }
    let mut bench = Bench::workflow(json!([wait_for()]));
    bench.next();
    bench.obey("cancel");
    assert_eq!((bench.next(), &bench.waits["signed"]), ("cancelled".into(), &WaitState::Closed));
}

#[test]
fn a_job_with_a_hold_and_a_wait_is_queued_and_says_both() {
    let mut bench = Bench::workflow(json!([wait_for(), with(step("charge"), "after", json!([]))]));
    bench.tool("charge").approval = true;
    bench.next();
    assert_eq!(bench.job.row.summary.state, State::Queued);
    assert!(["`signed:A`", "rienda approve"].iter().all(|it| bench.message().contains(it)), "{}", bench.message());
}

#[test]
fn a_models_children_run_together_and_a_dead_one_is_a_refused_call() {
    let mut bench = Bench::agent(agent());
    bench.mail_is_a_child();
    bench.ask("turn-1", Ok(calls(&[("mail", "A"), ("mail", "B")])));
    ["turn-1.call-1", "turn-1.call-2"].into_iter().for_each(|step| bench.spawn(step));
    bench.crash();
    assert_eq!(bench.next(), "listen turn-1.call-1, listen turn-1.call-2");
    bench.child_ends("turn-1.call-2", State::Dead);
    bench.child_ends("turn-1.call-1", State::Done);
    assert_eq!(bench.next(), "send turn-2");
    assert_eq!(bench.children.iter().map(|child| &*child.input).collect::<String>(), r#"{"order":"A"}{"order":"B"}"#);
}

#[test]
fn a_retry_resumes_the_dead_child_and_makes_no_second() {
    let mut bench = Bench::workflow(json!([step("mail")]));
    bench.mail_is_a_child();
    bench.spawn("mail");
    bench.child_ends("mail", State::Dead);
    assert_eq!(bench.next(), "dead tool");
    bench.obey("retry");
    bench.spawn("mail");
    assert_eq!((bench.next(), bench.children.len()), ("Resume mail".into(), 1));
}

#[test]
fn a_cancel_waits_for_the_child_and_undoes_its_step_if_it_finished_all_the_same() {
    for (end, then) in [(State::Done, "send mail.undo"), (State::Cancelled, "cancelled")] {
        let mut bench = Bench::workflow(json!([undone(step("mail")), step("ship")]));
        bench.mail_is_a_child();
        bench.spawn("mail");
        bench.obey("cancel");
        assert_eq!(bench.next(), "Cancel mail");
        bench.child_ends("mail", end);
        assert_eq!(bench.next(), then);
    }
}

#[test]
fn a_detached_child_answers_with_its_id_and_settles_its_key() {
    let mut bench = Bench::workflow(json!([step("mail")]));
    bench.mail_is_a_child();
    bench.key_by_order("mail");
    bench.tool("mail").detach = true;
    bench.tool("mail").input = Some(json!({"by": "{{ job.id }}", "order": "{{ args.order }}"}).try_into().unwrap());
    bench.spawn("mail");
    assert_eq!(bench.children[0].input, r#"{"by":"job","order":"A"}"#);
    assert_eq!((bench.next(), bench.output()), ("done".into(), json!({"job": bench.children[0].id})));
    assert!(bench.keys["mail A"].result.is_some() && bench.waits.is_empty());
}

#[test]
fn children_nest_no_deeper_than_the_limit_and_wait_for_a_format_that_has_them() {
    let mut bench = Bench::workflow(json!([step("mail")]));
    bench.mail_is_a_child();
    bench.job.row.format = Format::FIRST;
    assert_eq!(bench.next(), "sleep 10");
    bench.job.row.ancestors = vec![bench.job.row.id.clone(); MOST_DEPTH];
    assert_eq!(bench.next(), "dead tool");
    assert!(bench.message().contains("at most 8 deep"), "{}", bench.message());
}

fn waiting_program() -> Bench {
    let mut bench = Bench::new(json!({"program": {"name": "task", "tools": []}}));
    bench.tool("program:task").effect = Some(Effect::None);
    bench
}

/// Starts the program, which asks for these sleeps at once.
fn start_sleeping(bench: &mut Bench, periods: &[&str]) -> Vec<StepId> {
    bench.send("run");
    bench.job.start_replay(&bench.settings, bench.now);
    let sleep =
        |period| bench.job.add_call(crate::pause::TOOL.into(), json!({"sleep": period}).into(), None, bench.now);
    periods.iter().map(sleep).collect()
}

#[test]
fn a_program_that_only_waits_is_stopped_until_the_first_of_its_waits_is_over() {
    let mut bench = waiting_program();
    start_sleeping(&mut bench, &["1h", "2h"]);
    assert!(bench.next().ends_with("sleep 3"));
    bench.crash();
    assert_eq!(bench.next(), "send run", "a crash may have cut off more than waits");
    start_sleeping(&mut bench, &["1h", "2h"]);
    bench.pass(3);
    assert!(!bench.next().contains("run"));
    bench.pass(3597);
    let sleeps = start_sleeping(&mut bench, &["1h", "2h"]);
    let next = bench.next();
    assert!(next.contains(&format!("reply {}", sleeps[0])) && next.contains("sleep 3600"), "{next}");
}

#[test]
fn a_program_that_asks_for_another_wait_at_each_start_has_diverged() {
    let mut bench = waiting_program();
    for period in [60, 61] {
        start_sleeping(&mut bench, &[&format!("{period}s")]);
        for seconds in [3, period] {
            bench.next();
            bench.pass(seconds);
        }
    }
    assert_eq!(bench.next(), "held diverged");
}
