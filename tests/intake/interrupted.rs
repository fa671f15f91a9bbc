//! What a daemon that a command hosts does with the jobs of earlier commands.

use std::fs::File;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;
use crate::support::{Latch, Schema, assert_mentions, one_step, until_true};

const OLD: [&str; 6] = ["run", "a", "--file", "old.csv", "--batch", "old"];
const NEW: [&str; 4] = ["run", "a", "--file", "new.csv"];
const ROWS: usize = 12;

/// Runs the test on SQLite, and on PostgreSQL if there is one.
fn on_each_store(test: impl Fn(&mut Rig, &Mock)) {
    let schema = Schema::new();
    for database in [String::new()].into_iter().chain(schema.iter().map(|it| format!("database = '{}', ", it.url))) {
        let model = model();
        let config = config(&model, "").replace("ramp = false", "ramp = false, limits = { concurrency = 2 }");
        let mut rig = Rig::new(&config.replace("daemon = { ", &format!("daemon = {{ {database}")));
        rig.write("old.csv", (0..ROWS).fold("text\n".to_owned(), |file, row| file + &format!("old {row}\n")));
        rig.write("new.csv", "text\nx\ny\n");
        test(&mut rig, &model);
    }
}

fn spawn(rig: &Rig, args: &[&str]) -> Child {
    rig.command(args).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Ctrl-C while no row has been answered. Returns what it said.
fn interrupt(rig: &Rig, model: &Mock, args: &[&str]) -> String {
    model.answer(|_| Reply::never());
    let run = spawn(rig, args);
    model.until_asked(1);
    kill(Pid::from_raw(run.id() as i32), Signal::SIGINT).unwrap();
    let said = String::from_utf8(run.wait_with_output().unwrap().stderr).unwrap();
    model.answer(Reply::chat);
    said
}

fn old_requests(model: &Mock) -> usize {
    prompts(model).iter().filter(|prompt| prompt.starts_with("old")).count()
}

#[test]
fn another_run_leaves_the_rows_alone_and_the_same_run_resumes_them() {
    on_each_store(|rig, model| {
        assert_mentions(&interrupt(rig, model, &OLD), &["the same `run --file`", "rienda cancel --batch old"]);
        let (before, ran) = (old_requests(model), rig.fails(0, &NEW));
        assert_mentions(&ran.stderr, &["2 done", "left alone", "rienda serve", "12 jobs: rienda cancel --batch old"]);
        assert_eq!(old_requests(model), before);
        assert_eq!(column(&rig.ask(&OLD), "state"), ["done"; ROWS]);
    });
}

#[test]
fn a_single_job_is_offered_only_the_ways_that_resume_it() {
    let model = model();
    let rig = Rig::new(&config(&model, ""));
    let keyed = ["run", "a", "--input", r#"{"text": "x"}"#, "--key", "k"];
    let said = interrupt(&rig, &model, &keyed) + &rig.fails(0, &keyed[..4]).stderr;
    assert_mentions(&said, &["the same `run`, which finds its job by --key", "left alone"]);
    assert!(!said.contains("--file"), "{said}");
}

/// Sends Ctrl-C to a `run` once it has printed `cue`, which shows that it knows its jobs, and lets the order B be paid
/// only during the stop. Returns how many orders have been sent once the command has been repeated.
fn finish_during_the_stop(args: &[&str], cue: &str) -> usize {
    let latch = Latch::default();
    let held_back = latch.before(|_| Reply::json(200, "paid late".into()));
    let tool =
        Mock::new(move |it| if it.json()["order"] == "B" { held_back(it) } else { Reply::json(200, "paid".into()) });
    let config = format!("daemon.shutdown_grace = '10m'\n[tools.t]\nurl = '{}'\ntimeout = '5m'", tool.url);
    let rig = Rig::new(&(config + &one_step("t")));
    rig.write("rows.csv", "order\nA\nB\n");
    let said = File::create(rig.path("said")).unwrap();
    let mut run = rig.command(args).stdout(said.try_clone().unwrap()).stderr(said).spawn().unwrap();
    until_true("B to be sent", || tool.bodies().iter().any(|it| it["order"] == "B") && rig.read("said").contains(cue));
    kill(Pid::from_raw(run.id() as i32), Signal::SIGINT).unwrap();
    until_true("the stop to begin", || rig.read("said").contains("Stopping"));
    latch.open();

    assert_eq!(run.wait().unwrap().code(), Some(1));
    let said = rig.read("said");
    assert!(said.matches("paid late").count() == 1 && !said.contains("cancel"), "{said}");
    rig.ask(args);
    tool.count()
}

#[test]
fn what_finishes_during_the_stop_is_printed_and_not_run_again() {
    let one = ["run", "t", "--input", r#"{"order": "B"}"#, "--key", "k", "--at", "2020-01-01T00:00:00Z"];
    assert_eq!(finish_during_the_stop(&one, "That time has passed"), 1);
    assert_eq!(finish_during_the_stop(&["run", "t", "--file", "rows.csv"], "paid"), 2);
}

#[test]
fn the_same_rows_for_another_model_are_said_to_run_again() {
    on_each_store(|rig, model| {
        interrupt(rig, model, &OLD);
        let ran = rig.fails(0, &[&OLD[..4], &["--model", "p/other"]].concat());
        assert_mentions(&ran.stderr, &["warning: the unfinished batch old", "--model", "rienda cancel --batch old"]);
        assert!(!rig.fails(0, &NEW).stderr.contains("same rows"));
    });
}

#[test]
fn serve_resumes_them() {
    on_each_store(|rig, model| {
        interrupt(rig, model, &OLD);
        rig.ask(&NEW);
        rig.serve();
        until_true("all to be done", || rig.ask(&["jobs", "--state", "done"]).len() == ROWS + 2);
    });
}

#[test]
fn cancel_needs_no_daemon_and_runs_none_of_them() {
    on_each_store(|rig, model| {
        interrupt(rig, model, &OLD);
        let before = model.count();
        assert_eq!(column(&rig.ask(&["cancel", "--batch", "old"]), "state"), ["cancelled"; ROWS]);
        assert_eq!(model.count(), before);
        assert!(!rig.fails(0, &NEW).stderr.contains("left alone"));
    });
}

#[test]
fn other_commands_get_their_jobs_run_by_the_hosted_daemon() {
    on_each_store(|rig, model| {
        interrupt(rig, model, &OLD);
        let (before, latch) = (old_requests(model), Latch::default());
        let held_back = latch.before(Reply::chat);
        model.answer(move |request| if said(request) == ["host"] { held_back(request) } else { Reply::chat(request) });
        let mut host = spawn(rig, &["run", "a", "--input", r#"{"text": "host"}"#]);
        until_true("the host's job to begin", || prompts(model).contains(&"host".into()));
        assert_eq!(rig.outcome("a", serde_json::json!({"text": "submitted"}))["state"], "done");
        let last = column(&rig.ask(&["jobs", "--batch", "old"]), "id").pop().unwrap();
        assert_eq!(column(&rig.ask(&["wait", &last]), "output"), ["done old 11"]);
        latch.open();
        assert!(host.wait().unwrap().success());
        assert_eq!(old_requests(model), before + 1);
    });
}

#[test]
fn rows_that_are_ahead_in_the_thread_run_first_and_are_announced() {
    on_each_store(|rig, model| {
        interrupt(rig, model, &[&OLD[..], &["--thread", "t"]].concat());
        assert_mentions(&rig.fails(0, &[&NEW[..], &["--thread", "t"]].concat()).stderr, &["They run first"]);
        assert_eq!(prompts(model)[ROWS..], ["old 11", "x", "y"]);
    });
}

#[test]
fn a_job_that_has_a_needed_key_is_resumed_and_its_batch_is_not() {
    let tool = Mock::new(|_| Reply::never());
    let keys = "effect = 'idempotent'\nkey = '{{ args.order }}'\nlimits = { concurrency = 1 }";
    let rig = Rig::new(&format!("[tools.t]\nurl = '{}'\n{keys}{}", tool.url, one_step("t")));
    rig.write("rows.csv", "order\nA\nB\nC\n");
    let mut first = spawn(&rig, &["run", "t", "--file", "rows.csv"]);
    tool.until_asked(1);
    first.kill().and_then(|()| first.wait()).unwrap();
    tool.answer(|_| Reply::json(200, "paid".into()));
    let sent = tool.bodies().remove(0);
    let ran = rig.fails(0, &["--json", "run", "t", "--input", &sent.to_string()]);
    assert_eq!(column(&ran.values(), "output"), ["paid"]);
    assert_mentions(&ran.stderr, &["requeueing its jobs", "left alone", "With no --key, this command made a new job"]);
    assert_eq!(tool.bodies(), [sent.clone(), sent]);
}
