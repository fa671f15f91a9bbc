//! Several tool calls of one answer at once.

use serde_json::{Value, json};

use crate::support::{Latch, Mock, Reply, Rig, assert_mentions, fate, provider};

/// The agent `a`, whose model calls `t` for each of these orders at once, and then says "done".
fn calling(orders: &'static [&str], tool: &Mock, settings: &str) -> (Rig, Mock) {
    let model = Mock::counting(move |before, _| {
        let args: Vec<_> = orders.iter().map(|order| json!({"order": order}).to_string()).collect();
        if before == 0 {
            Reply::calls(&args.iter().map(|args| ("t", &**args)).collect::<Vec<_>>())
        } else {
            Reply::says("done")
        }
    });
    let config = format!(
        "{}[agents.a]\nmodel = 'p/m'\ntools = ['t']\n[tools.t]\nurl = '{}'\n{settings}",
        provider(&model),
        tool.url
    );
    (Rig::serving(&config), model)
}

fn latched(latch: &Latch) -> Mock {
    Mock::new(latch.before(|request| Reply::json(200, request.json()["order"].clone())))
}

fn results(model: &Mock) -> Vec<Value> {
    let messages = model.bodies().pop().unwrap()["messages"].as_array().unwrap().clone();
    messages.into_iter().filter(|it| it["role"] == "tool").map(|it| it["content"].clone()).collect()
}

#[test]
fn calls_that_only_read_are_in_flight_together_and_their_results_keep_their_order() {
    let latch = Latch::default();
    let tool = latched(&latch);
    let (rig, model) = calling(&["A", "B", "C"], &tool, "effect = 'none'");
    let id = rig.submit("a", json!("go"));
    tool.until_asked(3);
    latch.open();
    assert_eq!((fate(&rig.settled(&id)), results(&model)), ("done".into(), vec![json!("A"), json!("B"), json!("C")]));
}

#[test]
fn a_kill_among_parallel_effects_holds_each_for_a_decision_of_its_own() {
    let tool = Mock::new(|_| Reply::never());
    let (mut rig, model) = calling(&["A", "B"], &tool, "parallel = true");
    let id = rig.submit("a", json!("go"));
    tool.until_asked(2);
    rig.crash();
    rig.until_fate(&id, "held in_doubt");

    let calls = tool.call_ids();
    assert_mentions(&rig.fails(1, &["resolve", &id, "--ran"]).stderr, &["--call", &calls[0], &calls[1]]);
    assert_mentions(
        &rig.run(&["show", &id]).stdout,
        &[&format!("--call {} --ran", calls[0]), &format!("--call {} --ran", calls[1])],
    );
    calls.iter().for_each(|call| drop(rig.ask(&["resolve", &id, "--call", call, "--ran"])));
    assert_eq!((fate(&rig.settled(&id)), tool.count(), results(&model).len()), ("done".into(), 2, 2));
}

#[test]
fn parallel_calls_share_a_narrow_lane_and_a_key() {
    let tool = Mock::tool();
    let settings = "parallel = true\nkey = '{{ args.order }}'\nlimits.concurrency = 1";
    let (rig, model) = calling(&["A", "A", "B", "C", "A", "D", "E", "F"], &tool, settings);
    assert_eq!((fate(&rig.outcome("a", json!("go"))), tool.count(), results(&model).len()), ("done".into(), 6, 8));
}
