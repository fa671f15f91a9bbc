//! The daemon and its commands: keys, exit statuses, the lock, and stopping.

mod clock;
mod config;
mod damage;
mod secrets;
mod sizes;
mod storage;
mod waiting;

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Latch, Mock, Reply, Rig, assert_mentions, fate, provider, until_true};

/// The agent `a`, whose model has it call `charge` once.
fn config(model: &Mock, tool: &Mock) -> String {
    format!("{}[tools.charge]\nurl = '{}'\n[agents.a]\nmodel = 'p/m'\ntools = ['charge']\n", provider(model), tool.url)
}

fn database(rig: &Rig) -> rusqlite::Connection {
    rusqlite::Connection::open(rig.path("state/rienda.db")).unwrap()
}

#[test]
fn the_same_key_is_the_same_job_and_another_input_is_refused() {
    let tool = Mock::tool();
    let mut rig = Rig::serving(&config(&Mock::new(Reply::chat), &tool));
    let submit = |input| ["submit", "a", "--key", "k", "--wait", "--input", input];
    let first = rig.ask(&submit(r#"{"a": 1, "b": 2}"#)).remove(0);
    rig.crash();

    assert_eq!(rig.ask(&submit(r#"{"b": 2, "a": 1}"#))[0]["id"], first["id"]);
    assert_mentions(&rig.fails(1, &submit("3")).stderr, &["key"]);
    assert_eq!((rig.ask(&["jobs"]).len(), tool.count()), (1, 1));
}

#[test]
fn the_exit_status_tells_failure_from_wrong_usage_and_no_daemon() {
    let model = Mock::new(|_| Reply::error(400, "bad_request"));
    let mut rig = Rig::new(&format!("{}[agents.support]\nmodel = 'p/m'", provider(&model)));
    assert_mentions(&rig.fails(3, &["status"]).stderr, &["rienda serve"]);
    rig.fails(3, &["submit", "support", "--input", "1"]);

    rig.serve();
    assert_mentions(&rig.fails(2, &["submit", "suport", "--input", "1"]).stderr, &["support"]);
    assert_mentions(&rig.fails(2, &["submit", "support", "--input", "hello"]).stderr, &["not JSON"]);
    assert_mentions(&rig.fails(2, &["submit", "support", "--file", "absent.jsonl"]).stderr, &["absent.jsonl"]);
    rig.write("rows.jsonl", "1\n{broken\n3\n");
    assert_mentions(&rig.fails(2, &["submit", "support", "--file", "rows.jsonl"]).stderr, &["rows.jsonl", "2"]);
    assert!(rig.ask(&["jobs"]).is_empty());

    let id = rig.submit("support", json!(1));
    assert_mentions(&rig.fails(1, &["wait", &id]).stderr, &["bad_request", "dead retry"]);
    rig.fails(1, &["approve", &id]);
    rig.fails(1, &["resolve", &id, "--ran"]);
}

#[test]
fn run_hosts_a_daemon_prints_in_input_order_and_leaves() {
    let rig = Rig::new(&config(&Mock::new(Reply::chat), &Mock::tool()));
    rig.write("rows.jsonl", "\"x\"\n\"y\"\n\"x\"\n");
    let jobs = rig.ask(&["run", "a", "--file", "rows.jsonl"]);
    assert_eq!(jobs.iter().map(|job| &job["output"]).collect::<Vec<_>>(), ["done x", "done y", "done x"]);
    rig.fails(3, &["status"]);
}

#[test]
fn a_state_folder_is_private_and_has_one_daemon() {
    let mut rig = Rig::serving(&config(&Mock::new(Reply::chat), &Mock::tool()));
    assert_mentions(&rig.fails(1, &["serve"]).stderr, &["another daemon"]);
    assert_eq!(fate(&rig.outcome("a", json!("x"))), "done");
    for name in ["state", "state/rienda.db", "state/rienda.db-wal", "state/rienda.sock"] {
        assert_eq!(rig.path(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }

    rig.crash();
    assert_eq!(rig.ask(&["status"])[0]["jobs"]["done"], 1);
}

#[test]
fn signals_that_come_together_let_an_effect_in_flight_settle() {
    let latch = Latch::default();
    let (model, tool) = (Mock::new(Reply::chat), Mock::new(latch.before(|_| Reply::json(200, json!("paid")))));
    let mut rig = Rig::serving(&config(&model, &tool));
    let id = rig.submit("a", json!("x"));
    tool.until_asked(1);
    rig.signal(Signal::SIGTERM);
    rig.signal(Signal::SIGINT);
    until_true("the daemon to begin stopping", || rig.read("daemon.log").contains("stopping"));
    latch.open();
    assert_eq!(rig.daemon.take().unwrap().wait().unwrap().code(), Some(0));

    rig.serve();
    assert_eq!((fate(&rig.settled(&id)), tool.count()), ("done".into(), 1));
}

#[test]
fn a_later_signal_exits_at_once_and_leaves_the_effect_in_doubt() {
    let tool = Mock::new(|_| Reply::never());
    let config = config(&Mock::new(Reply::chat), &tool).replace("[tools.charge]", "[tools.charge]\ntimeout = '1h'");
    let mut rig = Rig::serving(&config);
    let id = rig.submit("a", json!("x"));
    tool.until_asked(1);
    rig.signal(Signal::SIGTERM);
    until_true("the daemon to begin stopping", || rig.read("daemon.log").contains("stopping"));
    until_true("a signal to end it", || {
        rig.signal(Signal::SIGINT);
        rig.daemon.as_mut().unwrap().try_wait().unwrap().is_some()
    });
    assert_eq!(rig.daemon.take().unwrap().wait().unwrap().code(), Some(130));

    rig.serve();
    assert_eq!((fate(&rig.settled(&id)), tool.count()), ("held in_doubt".into(), 1));
}

#[test]
fn after_a_crash_only_the_unanswered_turn_is_asked_again() {
    let model = Mock::counting(|turn, request| if turn == 1 { Reply::never() } else { Reply::chat(request) });
    let tool = Mock::tool();
    let mut rig = Rig::serving(&config(&model, &tool));
    let id = rig.submit("a", json!("x"));
    model.until_asked(2);
    rig.crash();

    assert_eq!(rig.settled(&id)["output"], "done x");
    assert_eq!((model.count(), tool.count()), (3, 1));
    assert_eq!(model.bodies()[1], model.bodies()[2]);
}

#[test]
fn a_second_run_takes_over_when_its_host_dies() {
    let latch = Latch::default();
    let (model, tool) = (Mock::new(latch.before(Reply::chat)), Mock::tool());
    let rig = Rig::new(&config(&model, &tool));
    let run = |input| rig.command(&["run", "a", "--input", input]).stdout(Stdio::piped()).spawn().unwrap();
    let mut host = run("1");
    model.until_asked(1);
    let guest = run("2");
    model.until_asked(2);
    // Its request has been answered once the daemon answers a later one.
    rig.ask(&["status"]);
    host.kill().unwrap();
    host.wait().unwrap();
    latch.open();

    let output = guest.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(0), &b"done 2\n"[..]));
}

#[test]
fn each_failed_attempt_is_logged_as_json_with_what_identifies_it() {
    let failure = json!({"error": {"code": "engine_down", "message": "later"}});
    let model = Mock::counting(move |attempt, _| match attempt {
        0 => Reply::with_headers(500, &[("x-request-id", "req_42")], &failure),
        _ => Reply::says("finished"),
    });
    let mut rig = Rig::new(&config(&model, &Mock::tool()));
    rig.env.insert("RIENDA_LOG_FORMAT".into(), "json".into());
    rig.serve();
    let job = rig.outcome("a", json!("x"));
    rig.stop(Signal::SIGTERM);

    let log = rig.read("daemon.log");
    let mut lines = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap().to_string());
    let line = lines.find(|line| line.contains("req_42")).unwrap();
    assert_mentions(&line, &[job["id"].as_str().unwrap(), "step", "attempt", "p/m", "500", "engine_down", "server"]);
}
