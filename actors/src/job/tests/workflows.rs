//! Steps in order, undos in reverse, hooks and retries.

use super::*;

fn undone_by(tool: &str, undo: &str) -> Value {
    let args = json!({"of": format!("{{{{ steps.{tool}.ok }}}}")});
    with(step(tool), "undo", json!({"tool": undo, "args": args}))
}

/// `ship` has been refused.
fn failed_order() -> Bench {
    let mut bench = Bench::workflow(json!([undone_by("charge", "refund"), undone_by("mail", "find"), step("ship")]));
    bench.call("charge", done());
    bench.call("mail", done());
    bench.call("ship", refused());
    bench
}

#[test]
fn a_step_reads_those_before_it_and_the_last_that_ran_gives_the_output() {
    let ship = with(step("ship"), "args", json!({"paid": "{{ steps.charge.ok }}", "told": "{{ steps.mail }}"}));
    let optional = |tool| with(step(tool), "optional", json!(true));
    let mut bench = Bench::workflow(json!([step("charge"), optional("mail"), ship, optional("find")]));
    bench.call("charge", done());
    bench.call("mail", refused());
    bench.call("ship", returns(json!("shipped")));
    bench.call("find", unknown());
    assert_eq!((bench.next(), bench.output()), ("done".into(), json!("shipped")));
    assert_eq!(bench.sent[2].0, r#"ship {"paid":true,"told":null}"#);
    assert!(bench.job.row.summary.unsettled, "the step that was passed over is still in doubt");
}

#[test]
fn finished_steps_are_undone_latest_first_and_a_crash_repeats_no_undo() {
    let mut bench = failed_order();
    bench.call("mail.undo", done());
    bench.crash();
    bench.call("charge.undo", done());
    assert_eq!((bench.next(), &*bench.sent[4].0), ("dead tool".into(), r#"refund {"of":true}"#));
    assert!(bench.message().ends_with("Undone: mail, charge"), "{}", bench.message());
}

#[test]
fn an_undo_that_fails_stops_no_other_and_a_retry_finishes_it_first() {
    let mut bench = failed_order();
    bench.call("mail.undo", refused());
    bench.call("charge.undo", done());
    assert_eq!(bench.next(), "dead undo_failed");
    assert!(bench.message().contains("step mail needs find"), "{}", bench.message());
    bench.obey("retry");
    bench.call("mail.undo", done());
    assert_eq!(bench.next(), "send charge");
}

#[test]
fn a_retry_finishes_an_undo_that_is_a_tool_of_an_mcp_server() {
    let mut bench = Bench::workflow(json!([undone_by("charge", "shop.refund"), step("ship")]));
    let listing = json!({"shop.refund": {"description": "", "parameters": {}}});
    bench.call("shop.tools-1", returns(listing));
    bench.call("charge", done());
    bench.call("ship", refused());
    bench.call("charge.undo", refused());
    assert_eq!(bench.next(), "dead undo_failed");
    bench.obey("retry");
    bench.call("charge.undo", done());
    assert_eq!(bench.next(), "send shop.tools-2");
}

#[test]
fn a_retry_keeps_the_steps_that_were_not_undone() {
    let mut bench = Bench::workflow(json!([step("charge"), step("ship")]));
    bench.call("charge", done());
    bench.call("ship", refused());
    assert_eq!(bench.next(), "dead tool");
    bench.obey("retry");
    bench.call("ship", done());
    assert_eq!((bench.next(), bench.tools_sent()), ("done".into(), vec!["charge", "ship", "ship"]));
}

#[test]
fn a_step_that_was_passed_over_in_doubt_is_undone_once_it_is_known_to_have_run() {
    let mail = with(undone_by("mail", "find"), "optional", json!(true));
    let mut bench = Bench::workflow(json!([undone_by("charge", "refund"), mail, step("ship")]));
    bench.call("charge", done());
    bench.call("mail", unknown());
    bench.call("ship", refused());
    assert_eq!(bench.next(), "send charge.undo");
    bench.try_to(json!({"do": "ran", "result": {"ok": 1}})).unwrap();
    bench.call("mail.undo", done());
    bench.call("charge.undo", done());
    assert_eq!((bench.next(), &*bench.sent[3].0), ("dead tool".into(), r#"find {"of":1}"#));
}

#[test]
fn a_cancel_and_a_deadline_undo_what_was_done() {
    let task = json!({"workflow": {"steps": [undone_by("charge", "refund"), step("ship")], "deadline": "1m"}});
    for expected in ["cancelled", "dead budget"] {
        let mut bench = Bench::new(task.clone());
        bench.call("charge", done());
        if expected == "cancelled" {
            bench.obey("cancel")
        } else {
            bench.pass(60)
        }
        bench.call("charge.undo", done());
        assert_eq!(bench.next(), expected);
    }
}

#[test]
fn each_hold_and_each_death_is_told_once_whatever_becomes_of_the_hook() {
    let hook = json!({"tool": "mail", "args": {"why": "{{ job.reason }}"}});
    let mut bench = Bench::new(json!({"workflow": {"steps": [step("charge")], "on_held": hook, "on_dead": hook}}));
    bench.tool("charge").approval = true;
    bench.call("on_held-1", unknown());
    bench.crash();
    assert_eq!(bench.next(), "held approval");
    bench.obey("reject");
    bench.call("on_dead-1", refused());
    assert_eq!(bench.next(), "dead tool");
    let told: Vec<_> = bench.sent.iter().map(|(call, _)| &**call).collect();
    assert_eq!(told, [r#"mail {"why":"approval"}"#, r#"mail {"why":"tool"}"#]);
}

#[test]
fn a_job_that_keeps_crashing_is_given_up_in_good_order() {
    let mut bench = Bench::workflow(json!([undone_by("charge", "refund"), step("ship")]));
    bench.call("charge", done());
    for _ in 0..3 {
        bench.job.record(Record::Crashed { message: String::new(), blamed: true, may_wake: false }, bench.now);
    }
    bench.call("charge.undo", done());
    assert_eq!(bench.next(), "dead crash");
}
