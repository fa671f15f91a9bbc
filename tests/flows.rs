//! Fan-out, waits, signals, children and delayed jobs, on both stores.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Latch, Mock, Reply, Rig, Schema, assert_mentions, fate, provider, until, until_true};

const CLAIM: &str = "
[[workflows.claim.steps]]
name = 'signed'
wait_for = 'signed:{{ input.order }}'
timeout = '1h'

[[workflows.claim.steps]]
name = 'pay'
tool = 'pay'
args = { order = '{{ input.order }}', by = '{{ steps.signed }}' }

[tools.claim]
task = 'claim'

[[workflows.claims.steps]]
name = 'all'
each = '{{ input }}'
tool = 'claim'
args = { order = '{{ item }}' }
";

fn config(daemon: &str, pay: &Mock) -> String {
    format!("[daemon]\n{daemon}\n[tools.pay]\nurl = '{}'\n{CLAIM}", pay.url)
}

/// Runs the test on SQLite, and on PostgreSQL if there is one.
fn on_each_store(daemon: &str, test: impl Fn(Rig, Mock)) {
    let pay = Mock::tool();
    test(Rig::serving(&config(daemon, &pay)), pay);
    let Some(schema) = Schema::new() else { return };
    let pay = Mock::tool();
    let mut rig = Rig::new(&config(&format!("database = '${{DATABASE_URL}}'\n{daemon}"), &pay));
    rig.env.insert("DATABASE_URL".into(), schema.url.clone());
    rig.serve();
    test(rig, pay);
}

fn until_waiting(rig: &Rig, jobs: usize) -> Vec<Value> {
    until("jobs to wait for a signal", || {
        Some(rig.ask(&["jobs", "--reason", "signal"])).filter(|found| found.len() == jobs)
    })
}

#[test]
fn a_signal_reaches_one_job_whether_it_comes_early_late_or_with_no_daemon() {
    on_each_store("listen = '127.0.0.1:0'\ntoken = 't'", |mut rig, pay| {
        let early = json!({"name": "signed:a", "data": "Ana", "key": "1"}).to_string();
        let send = || rig.http("POST /v1/signals", &[("authorization", "Bearer t")], &early).0;
        assert_eq!([send(), send()], [201, 200]);
        assert_eq!(fate(&rig.outcome("claim", json!({"order": "a"}))), "done");
        let first = rig.submit("claim", json!({"order": "a"}));
        until_waiting(&rig, 1);
        let second = rig.submit("claim", json!({"order": "a"}));
        until_waiting(&rig, 2);
        rig.stop(Signal::SIGTERM);
        assert_eq!(rig.ask(&["signal", "signed:a", "--data", "\"Ben\""])[0]["job"], first);
        rig.serve();
        assert_eq!((fate(&rig.settled(&first)), fate(&rig.job(&second))), ("done".into(), "queued signal".into()));
        assert_eq!(pay.bodies(), [json!({"order": "a", "by": "Ana"}), json!({"order": "a", "by": "Ben"})]);
    });
}

#[test]
fn children_run_though_one_job_at_a_time_may_and_a_cancel_reaches_them() {
    on_each_store("max_running = 1", |mut rig, pay| {
        let parent = rig.submit("claims", json!(["a", "b", "c"]));
        assert!(until_waiting(&rig, 3).iter().all(|child| child["parent"] == parent));
        rig.until_fate(&parent, "queued child");
        rig.crash();
        rig.ask(&["signal", "signed:b"]);
        pay.until_asked(1);
        until_true("its child to be done", || rig.ask(&["jobs", "--state", "done"]).len() == 1);
        assert_mentions(
            &rig.run(&["show", &parent]).stdout,
            &["Children:", "claim  queued (signal)  from all.item-1", "claim  done  from all.item-2"],
        );
        rig.ask(&["cancel", &parent]);
        rig.until_fate(&parent, "cancelled");
        assert_eq!(
            (rig.ask(&["jobs", "--state", "cancelled"]).len(), rig.ask(&["jobs"]).len(), pay.count()),
            (3, 4, 1)
        );
    });
}

#[test]
fn a_retried_parent_resumes_its_dead_child() {
    on_each_store("", |rig, pay| {
        pay.answer(|_| Reply::error(402, "declined"));
        rig.ask(&["signal", "signed:a"]);
        let parent = rig.outcome("claims", json!(["a"]));
        assert_mentions(&parent["message"], &["step all.item-1: claim refused", "is dead (tool)", "declined"]);
        pay.answer(|_| Reply::json(200, json!("paid")));
        assert_eq!(rig.act(&parent, &["dead", "retry", "ID"])["output"], json!(["paid"]));
        assert_eq!(rig.ask(&["jobs"]).len(), 2);
    });
}

#[test]
fn a_signal_reaches_a_job_whose_other_branch_is_at_work() {
    let (latch, fast) = (Latch::default(), Mock::tool());
    let slow = Mock::new(latch.before(|_| Reply::json(200, json!(1))));
    let branch = format!(
        "[[workflows.claim.steps]]\nname = 'slow'\nafter = []\ntool = 'slow'\n[tools.slow]\nurl = '{}'",
        slow.url
    );
    let rig = Rig::serving(&(config("", &fast) + &branch));
    let id = rig.submit("claim", json!({"order": "a"}));
    slow.until_asked(1);
    rig.ask(&["signal", "signed:a"]);
    fast.until_asked(1);
    latch.open();
    rig.until_fate(&id, "done");
}

#[test]
fn run_sits_through_its_childs_wait_for_a_while_and_then_says_what_it_is() {
    let rig = Rig::new(&config("", &Mock::tool()));
    let run = ["run", "claims", "--input", "[\"a\"]", "--key", "k"];
    assert_mentions(
        &rig.fails(1, &[&run[..], &["--max-wait", "300ms"]].concat()).stderr,
        &["the signal `signed:a`", "--max-wait"],
    );
    rig.ask(&["signal", "signed:a"]);
    assert_eq!(rig.ask(&run)[0]["output"], json!([{"receipt": "a"}]));
}

#[test]
fn a_delayed_job_names_its_zone_and_lets_its_thread_go_on() {
    let model = Mock::new(Reply::chat);
    let rig =
        Rig::serving(&format!("daemon.timezone = 'Europe/Madrid'\n{}[agents.a]\nmodel = 'p/m'", provider(&model)));
    let submit =
        |more: &[&str]| rig.run(&[&["--json", "submit", "a", "--input", "1", "--thread", "chat"], more].concat());
    let late = submit(&["--at", "2999-07-01 09:00"]);
    assert_mentions(&late.stderr, &["2999-07-01 09:00:00 Europe/Madrid"]);
    assert_eq!(
        (fate(&late.values()[0]), &late.values()[0]["run_at"]),
        ("queued sleep".into(), &json!("2999-07-01T07:00:00Z"))
    );
    assert_mentions(&submit(&["--at", "1/7/2999"]).stderr, &["is not a time"]);
    let soon = submit(&["--in", "300ms", "--wait"]).values().remove(0);
    assert_eq!((fate(&soon), model.count()), ("done".into(), 1));
}

#[test]
fn check_draws_a_task_with_those_that_it_calls() {
    let rig = Rig::new(&config("", &Mock::tool()));
    let chart = rig.run(&["check", "--graph", "claims"]).stdout;
    assert_mentions(&chart, &["flowchart TD\n", "for each of: input", "t0_0 --> t0_1", "t1_0 -. awaits .-> t0"]);
    assert_mentions(&rig.fails(2, &["check", "--graph", "clam"]).stderr, &["`claim`"]);
}
