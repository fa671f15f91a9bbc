//! When a call takes its key, and when it gives it up.

use super::*;

/// As if another job had had the effect for order A.
fn settle_elsewhere(bench: &mut Bench, args: Value) {
    let (args_digest, result) = (crate::json::digest(&args), Some("7".into()));
    bench.keys.insert("charge A".into(), KeyOwner { call_id: "other".into(), args_digest, result });
}

#[test]
fn a_key_is_held_from_the_intent_on_and_freed_by_what_certainly_did_not_run() {
    for (outcome, is_kept) in [(done(), true), (unknown(), true), (not_run(), false), (refused(), false)] {
        let mut bench = Bench::workflow(json!([step("charge")]));
        bench.key_by_order("charge");
        bench.next();
        assert!(bench.keys.is_empty());
        let attempt = bench.send("charge").unwrap();
        assert_eq!(bench.keys(), ["charge A"]);
        bench.settle(&attempt, outcome);
        assert_eq!(bench.keys.len(), usize::from(is_kept));
    }
}

#[test]
fn a_taken_key_lends_its_result_to_the_same_arguments_and_refuses_others() {
    for (args, expected) in [(json!({"order": "A"}), "done"), (json!({"order": "A", "cents": 1}), "dead tool")] {
        let mut bench = Bench::workflow(json!([step("charge")]));
        bench.key_by_order("charge");
        settle_elsewhere(&mut bench, args);
        assert!(bench.send("charge").is_none());
        assert_eq!((bench.next(), bench.sent.len()), (expected.into(), 0));
    }
}

#[test]
fn a_call_that_was_planned_while_its_tool_was_gone_gets_its_key() {
    let mut bench = Bench::workflow(json!([step("charge")]));
    bench.key_by_order("charge");
    settle_elsewhere(&mut bench, json!({"order": "A"}));
    let policy = bench.settings.tools.remove("charge").unwrap();
    assert_eq!(bench.next(), "send charge");
    bench.settings.tools.insert("charge".into(), policy);
    assert!(bench.send("charge").is_none());
    assert_eq!((bench.next(), bench.output()), ("done".into(), json!(7)));
}

#[test]
fn a_key_that_is_added_during_a_wait_binds_the_call_and_keeps_its_approval() {
    let mut bench = Bench::workflow(json!([step("charge")]));
    bench.tool("charge").approval = true;
    assert_eq!(bench.next(), "held approval");
    bench.key_by_order("charge");
    bench.obey("approve");
    bench.call("charge", not_run());

    bench.tool("charge").key = Some("order-{{ args.order }}".to_owned().try_into().unwrap());
    bench.pass(60);
    bench.call("charge", done());
    assert_eq!((bench.keys(), &bench.sent[0]), (vec!["charge order-A"], &bench.sent[1]));
}

#[test]
fn a_call_that_may_have_run_keeps_the_key_that_it_was_sent_with() {
    let mut bench = Bench::workflow(json!([step("charge")]));
    bench.tool("charge").effect = Some(Effect::Idempotent);
    bench.key_by_order("charge");
    bench.call("charge", unknown());
    bench.tool("charge").key = None;
    bench.pass(60);
    bench.call("charge", done());
    assert_eq!(bench.keys(), ["charge A"]);
}

#[test]
fn an_undo_frees_its_steps_key_and_a_retry_has_the_effect_anew() {
    let mut bench = Bench::workflow(json!([with(step("charge"), "undo", json!({"tool": "refund"})), step("ship")]));
    bench.key_by_order("charge");
    bench.call("charge", done());
    bench.call("ship", refused());
    bench.call("charge.undo", done());
    assert_eq!((bench.next(), bench.keys.len()), ("dead tool".into(), 0));
    bench.obey("retry");
    bench.call("charge", done());
    assert_ne!(bench.sent[0].1, bench.sent[3].1);
}

/// An agent that mails and charges, in a step that `refund` undoes. It has been undone, and retried.
fn undone_agent_step(undoes: &[&str]) -> Bench {
    let book = json!({"name": "book", "agent": "a", "undo": {"tool": "refund"}});
    let mut bench = Bench::workflow(json!([book, step("ship")]));
    bench.key_by_order("charge");
    bench.key_by_order("mail");
    bench.tool("refund").undoes = undoes.iter().map(|tool| (*tool).to_owned()).collect();
    bench.ask("book.turn-1", Ok(calls(&[("mail", "A"), ("charge", "A")])));
    bench.call("book.turn-1.call-1", done());
    bench.call("book.turn-1.call-2", done());
    bench.ask("book.turn-2", Ok(says("booked")));
    bench.call("ship", refused());
    bench.call("book.undo", done());
    assert_eq!(bench.next(), "dead tool");
    bench.obey("retry");
    bench.ask("book.turn-1", Ok(calls(&[("mail", "A"), ("charge", "A")])));
    bench.crash();
    bench
}

#[test]
fn the_undo_of_an_agent_step_frees_no_key_of_the_calls_within_it() {
    let mut bench = undone_agent_step(&[]);
    assert!(bench.send("book.turn-1.call-1").is_none() && bench.send("book.turn-1.call-2").is_none());
    assert_eq!((bench.next(), bench.keys()), ("send book.turn-2".into(), vec!["charge A", "mail A"]));
}

#[test]
fn an_undo_frees_the_keys_of_the_tools_that_it_is_said_to_take_back() {
    let mut bench = undone_agent_step(&["charge"]);
    assert_eq!(bench.keys(), ["mail A"]);
    assert!(bench.send("book.turn-1.call-1").is_none());
    bench.call("book.turn-1.call-2", done());
    assert_eq!(bench.tools_sent(), ["mail", "charge", "ship", "refund", "charge"]);
}

#[test]
fn long_numbers_make_keys_of_their_own_and_still_meet_the_rounded_ones_that_are_stored() {
    let (long, rounded) =
        ("123456789012345678901234567890", serde_json::from_str::<Value>("123456789012345678901234567890").unwrap());
    let charging = || {
        let mut bench = Bench::workflow(json!([step("charge")]));
        bench.key_by_order("charge");
        bench.stored.input = format!(r#"{{"order":{long}}}"#);
        bench.crash();
        bench
    };
    let mut bench = charging();
    bench.call("charge", done());
    assert_eq!(bench.keys(), [format!("charge {long}")]);

    let (mut bench, args_digest) = (charging(), crate::json::digest(&json!({"order": rounded})));
    bench
        .keys
        .insert(format!("charge {rounded}"), KeyOwner { call_id: "old".into(), args_digest, result: Some("7".into()) });
    assert!(bench.send("charge").is_none());
    assert_eq!((bench.next(), bench.output()), ("done".into(), json!(7)));
}
