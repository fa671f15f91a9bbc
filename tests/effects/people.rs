//! Approvals, cancelling, and telling whoever asked.

use serde_json::json;

use super::{order, serving};
use crate::support::{Mock, Reply, Rig, assert_mentions, fate, provider};

/// The agent `a` calls `t`, which needs approval, and tells `reply` when it is held or dead.
fn agent(model: &Mock, tools: &Mock) -> Rig {
    let hook = "{ tool = 'reply', args = { to = '{{ input }}', reason = '{{ job.reason }}' } }";
    Rig::serving(&format!(
        "{}[tools.t]\nurl = '{url}/t'\napproval = true\n[tools.reply]\nurl = '{url}/reply'
        [agents.a]\nmodel = 'p/m'\ntools = ['t']\non_held = {hook}\non_dead = {hook}",
        provider(model),
        url = tools.url
    ))
}

#[test]
fn a_call_waits_for_approval_across_a_crash_and_approving_twice_runs_it_once() {
    let tool = Mock::tool();
    let mut rig = serving(&tool, "approval = true");
    let job = rig.outcome("t", order());
    assert_eq!(fate(&job), "held approval");
    assert_mentions(&job["message"], &["rienda approve", "order"]);
    rig.crash();
    assert_eq!(tool.count(), 0);

    assert_eq!([(); 2].map(|()| fate(&rig.act(&job, &["approve", "ID"]))), ["done"; 2]);
    assert_eq!(tool.count(), 1);
}

#[test]
fn a_key_that_is_added_while_calls_wait_for_approval_makes_them_one_effect() {
    let tool = Mock::tool();
    let rig = serving(&tool, "approval = true");
    let jobs = [(); 3].map(|()| rig.outcome("t", order()));
    rig.reconfigure("approval = true", "approval = true\nkey = '{{ args.order }}'");
    assert_eq!(jobs.map(|job| fate(&rig.act(&job, &["approve", "ID"]))), ["done"; 3]);
    assert_eq!(tool.count(), 1);
}

#[test]
fn an_approval_that_names_its_call_never_approves_the_next() {
    let tool = Mock::tool();
    let rig = serving(&tool, "approval = true\n[[workflows.t.steps]]\nname = 'first'\ntool = 't'");
    let job = rig.outcome("t", order());
    let call = job["journal"].as_array().unwrap().iter().find_map(|entry| entry["call_id"].as_str()).unwrap();
    assert_eq!([(); 2].map(|()| fate(&rig.act(&job, &["approve", "ID", "--call", call]))), ["held approval"; 2]);
    assert_eq!(tool.count(), 1);
}

#[test]
fn the_model_is_told_of_a_rejection_and_the_asker_of_the_hold_once() {
    let (model, tools) = (Mock::new(Reply::chat), Mock::tool());
    let mut rig = agent(&model, &tools);
    let job = rig.outcome("a", json!("ann"));
    tools.until_asked(1);
    rig.stop(nix::sys::signal::Signal::SIGTERM);
    rig.serve();

    assert_eq!(fate(&rig.act(&job, &["reject", "ID", "--why", "too dear"])), "done");
    assert_mentions(&model.bodies()[1], &["rejected", "too dear"]);
    assert_eq!(tools.bodies(), [json!({"to": "ann", "reason": "approval"})]);
}

#[test]
fn the_asker_is_told_of_a_death_and_a_failing_hook_does_not_hide_its_cause() {
    let tools = Mock::new(|_| Reply::hang_up());
    let job = agent(&Mock::new(|_| Reply::error(400, "bad_request")), &tools).outcome("a", json!("ann"));
    assert_eq!(fate(&job), "dead invalid");
    assert_eq!(tools.bodies(), [json!({"to": "ann", "reason": "invalid"})]);
}

#[test]
fn a_cancelled_call_can_no_longer_be_approved() {
    let tool = Mock::tool();
    let rig = serving(&tool, "approval = true");
    let id = rig.submit("t", order());
    rig.until_fate(&id, "held approval");
    rig.ask(&["cancel", &id]);
    rig.until_fate(&id, "cancelled");
    rig.fails(1, &["approve", &id]);
    assert_eq!(tool.count(), 0);
}

#[test]
fn cancel_does_not_wait_for_a_model() {
    let model = Mock::new(|_| Reply::never());
    let rig = Rig::serving(&format!("{}timeout = '1h'\n[agents.a]\nmodel = 'p/m'", provider(&model)));
    let id = rig.submit("a", json!("x"));
    model.until_asked(1);
    rig.ask(&["cancel", &id]);
    assert_eq!(fate(&rig.settled(&id)), "cancelled");
    rig.fails(1, &["wait", &id]);
}

#[test]
fn run_does_not_wait_behind_a_held_job_for_its_key_or_its_thread() {
    let tool = Mock::new(|_| Reply::hang_up());
    let rig = serving(&tool, "key = '{{ args.order }}'");
    let run = |order, thread| {
        rig.fails(1, &["run", "t", "--input", &json!({"order": order}).to_string(), "--thread", thread])
    };
    for ran in [run("A", "one"), run("A", "two"), run("B", "one")] {
        assert_mentions(&ran.stderr, &["rienda resolve"]);
    }
    assert_eq!(tool.count(), 1);
}

#[test]
fn run_does_not_wait_for_a_person() {
    let rig = Rig::new(&format!("[tools.t]\ncommand = ['cat']\napproval = true{}", crate::support::one_step("t")));
    let ran = rig.fails(1, &["--json", "run", "t", "--input", &order().to_string()]);
    assert_eq!(fate(&ran.values()[0]), "held approval");
    assert_mentions(&ran.stderr, &["rienda approve"]);
}
