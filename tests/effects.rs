//! The effect protocol: what is sent again, what is held, and how doubt is settled.

mod commands;
mod people;
mod requests;
mod workflows;

use serde_json::{Value, json};

use crate::support::{Latch, Mock, QUICK, Reply, Rig, assert_mentions, fate, one_step};

/// The tool `t`, with more `keys`, and the workflow `t` that calls it.
fn serving(tool: &Mock, keys: &str) -> Rig {
    Rig::serving(&format!("{QUICK}[tools.t]\nurl = '{}'\nbreaker = false\n{keys}{}", tool.url, one_step("t")))
}

fn order() -> Value {
    json!({"order": "A"})
}

fn paid() -> Reply {
    Reply::json(200, json!("paid"))
}

/// Answers its first request with `first`, and then works.
fn once_with(first: impl Fn() -> Reply + Send + Sync + 'static) -> Mock {
    Mock::counting(move |sent, _| if sent == 0 { first() } else { paid() })
}

#[test]
fn each_status_has_its_outcome_for_each_kind_of_effect() {
    let (retried, refused, held) = (("done", 2), ("dead tool", 1), ("held in_doubt", 1));
    for (effect, unknown) in [("none", retried), ("idempotent", retried), ("once", held)] {
        let tool = Mock::tool();
        let rig = serving(&tool, &format!("effect = '{effect}'"));
        for (status, expected) in [(201, ("done", 1)), (408, retried), (404, refused), (409, refused), (500, unknown)] {
            let (before, counter) = (tool.count(), tool.clone());
            tool.answer(move |_| if counter.count() == before + 1 { Reply::error(status, "first") } else { paid() });
            let job = rig.outcome("t", order());
            let ids = tool.call_ids().split_off(before);
            assert_eq!((&*fate(&job), ids.len()), expected, "{status} to an effect of kind {effect}");
            assert_eq!(ids.first(), ids.last());
        }
    }
}

#[test]
fn a_once_call_that_times_out_or_is_hung_up_on_is_not_sent_again() {
    for reply in [Reply::never, Reply::hang_up] {
        let tool = once_with(reply);
        let job = serving(&tool, "timeout = '1s'").outcome("t", order());
        assert_eq!((fate(&job), tool.count()), ("held in_doubt".into(), 1));
    }
}

#[test]
fn a_later_refusal_does_not_settle_an_earlier_doubt() {
    let tool = Mock::counting(|sent, _| Reply::error(if sent == 0 { 502 } else { 409 }, "no"));
    assert_eq!(fate(&serving(&tool, "effect = 'idempotent'").outcome("t", order())), "held in_doubt");
}

#[test]
fn outcomes_move_a_status() {
    let tool = Mock::new(|request| Reply::json(request.json()["order"].as_u64().unwrap() as u16, json!("said")));
    let rig = serving(&tool, "outcomes = { done = [409], not_run = [503], refused = [500], unknown = [202] }");
    for (status, expected, sent) in
        [(409, "done", 1), (503, "dead tool", 4), (500, "dead tool", 1), (202, "held in_doubt", 1)]
    {
        let before = tool.count();
        let job = rig.outcome("t", json!({"order": status}));
        assert_eq!((&*fate(&job), tool.count() - before), (expected, sent), "{status}");
    }
}

#[test]
fn an_idempotent_call_cut_off_by_a_crash_is_sent_again_with_its_id() {
    let tool = once_with(Reply::never);
    let mut rig = serving(&tool, "effect = 'idempotent'");
    let id = rig.submit("t", order());
    tool.until_asked(1);
    rig.crash();
    assert_eq!((&rig.settled(&id)["output"], tool.count()), (&json!("paid"), 2));
    assert_eq!(tool.call_ids()[0], tool.call_ids()[1]);
}

#[test]
fn a_once_call_cut_off_by_a_crash_is_held_until_a_person_says_what_happened() {
    let verdicts: [(&[&str], _, _, _); 3] = [
        (&["--ran", "--result", "7"], "done", json!(7), 1),
        (&["--not-run"], "done", json!("paid"), 2),
        (&["--fail"], "dead tool", Value::Null, 1),
    ];
    for (flags, expected, output, sent) in verdicts {
        let tool = once_with(Reply::never);
        let mut rig = serving(&tool, "");
        let id = rig.submit("t", order());
        tool.until_asked(1);
        rig.crash();
        let job = rig.until_fate(&id, "held in_doubt");
        let story = rig.run(&["show", &id]).stdout;
        assert_mentions(&story, &[&tool.call_ids()[0], r#"{"order":"A"}"#, "rienda resolve", "--not-run"]);

        let job = rig.act(&job, &[&["resolve", "ID"], flags].concat());
        assert_eq!((&*fate(&job), &job["output"], tool.count()), (expected, &output, sent));
        rig.fails(1, &["resolve", &id, "--not-run"]);
    }
}

#[test]
fn a_check_settles_doubt_without_a_person_if_it_gives_a_clear_answer() {
    let findings = [
        (json!({"ran": true, "result": "found"}), "done", json!("found"), 1),
        (json!({"ran": false}), "done", json!("paid"), 2),
        (json!({"perhaps": true}), "held in_doubt", Value::Null, 1),
    ];
    let started = findings.map(|(finding, expected, output, sent)| {
        let (tool, check) = (once_with(Reply::hang_up), Mock::new(move |_| Reply::json(200, finding.clone())));
        let keys = format!("timeout = '2s'\ncheck = 'find'\n[tools.find]\nurl = '{}'\neffect = 'none'", check.url);
        let rig = serving(&tool, &keys);
        (rig.submit("t", order()), rig, tool, check, (expected, output, sent))
    });
    for (id, rig, tool, check, expected) in started {
        let job = rig.settled(&id);
        assert_eq!((&*fate(&job), job["output"].clone(), tool.count()), expected);
        assert_eq!(check.bodies(), [json!({"call_id": tool.call_ids()[0], "args": order()})]);
    }
}

#[test]
fn jobs_that_race_for_one_key_share_one_effect() {
    let latch = Latch::default();
    let tool = Mock::new(latch.before(|_| paid()));
    let mut rig = serving(&tool, "key = '{{ args.order }}'");
    let ids = [(); 4].map(|()| rig.submit("t", order()));
    latch.open();
    assert_eq!(ids.map(|id| rig.settled(&id)["output"].clone()), ["paid"; 4]);
    rig.crash();
    assert_eq!((&rig.outcome("t", order())["output"], tool.count()), (&json!("paid"), 1));

    rig.outcome("t", json!({"order": "B"}));
    assert_eq!(tool.count(), 2);
}

#[test]
fn a_refusal_frees_a_key_and_other_arguments_cannot_borrow_it() {
    let tool = once_with(|| Reply::error(402, "declined"));
    let rig = serving(&tool, "key = 'the-only-one'");
    assert_eq!([(); 2].map(|()| fate(&rig.outcome("t", order()))), ["dead tool", "done"]);

    let job = rig.outcome("t", json!({"order": "B"}));
    assert_eq!((fate(&job), tool.count()), ("dead tool".into(), 2));
    assert_mentions(&job["message"], &["other arguments"]);
}

#[test]
fn a_key_in_doubt_keeps_other_jobs_waiting_until_it_is_resolved() {
    let tool = once_with(Reply::hang_up);
    let mut rig = serving(&tool, "key = '{{ args.order }}'");
    let owner = rig.outcome("t", order());
    let other = rig.submit("t", order());
    rig.crash();
    rig.act(&owner, &["resolve", "ID", "--ran", "--result", "7"]);
    assert_eq!((&rig.settled(&other)["output"], tool.count()), (&json!(7), 1));
}

#[test]
fn a_model_that_asks_twice_for_a_keyed_call_gets_one_effect() {
    let call = ("t", r#"{"order": "A"}"#);
    let model = Mock::counting(move |turn, _| if turn < 2 { Reply::calls(&[call, call]) } else { Reply::says("ok") });
    let tool = Mock::tool();
    let rest = format!("[agents.a]\nmodel = 'p/m'\ntools = ['t']\n[tools.t]\nurl = '{}'\nkey = 'k'", tool.url);
    let job = Rig::serving(&(crate::support::provider(&model) + &rest)).outcome("a", json!("go"));
    assert_eq!((fate(&job), tool.count()), ("done".into(), 1));
    assert_eq!(model.bodies()[2].to_string().matches("receipt").count(), 4);
}
