//! A database that is too new, locked or full.

use std::fs::File;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use serde_json::json;

use super::{config, database};
use crate::support::{Latch, Mock, Reply, Rig, assert_mentions, fate, until_true};

#[test]
fn a_database_from_a_newer_version_is_refused_and_left_alone() {
    let mut rig = Rig::serving("");
    rig.stop(Signal::SIGTERM);
    database(&rig).pragma_update(None, "user_version", 999).unwrap();
    let before = rig.read("state/rienda.db");

    assert_mentions(&rig.fails(1, &["serve"]).stderr, &["rienda.db", "newer", "999"]);
    assert!(rig.read("state/rienda.db") == before);
}

#[test]
fn a_file_that_is_no_database_is_refused_and_left_alone() {
    let rig = Rig::new("");
    std::fs::create_dir(rig.path("state")).unwrap();
    rig.write("state/rienda.db", "somebody's notes\n".repeat(100));
    assert_mentions(&rig.fails(1, &["serve"]).stderr, &["rienda.db", "not a database"]);
    assert_eq!(rig.read("state/rienda.db"), "somebody's notes\n".repeat(100));
}

#[test]
fn while_the_database_is_locked_nothing_is_accepted_and_no_effect_starts() {
    let latch = Latch::default();
    let (model, tool) = (Mock::new(latch.before(Reply::chat)), Mock::tool());
    let rig = Rig::serving(&config(&model, &tool));
    let id = rig.submit("a", json!("x"));
    model.until_asked(1);
    let intruder = database(&rig);
    intruder.execute_batch("BEGIN IMMEDIATE").unwrap();
    latch.open();

    assert_mentions(&rig.fails(1, &["submit", "a", "--input", "2"]).stderr, &["lock"]);
    assert_eq!((rig.ask(&["jobs"]).len(), tool.count()), (1, 0));

    drop(intruder);
    assert_eq!(fate(&rig.settled(&id)), "done");
    assert_eq!((rig.ask(&["jobs"]).len(), model.count(), tool.count()), (1, 2, 1));
}

/// A limit on file size stands in for the disk. Emptying the write-ahead log makes room again.
#[test]
fn while_the_disk_is_full_nothing_is_accepted_no_effect_starts_and_it_says_so() {
    let latch = Latch::default();
    let long_call = format!(r#"{{"order": "{}"}}"#, "x".repeat(100_000));
    let answer = latch.before(move |_| Reply::calls(&[("charge", &long_call)]));
    let model = Mock::counting(move |turn, request| if turn == 0 { answer(request) } else { Reply::says("finished") });
    let (tool, inbox) = (Mock::tool(), Mock::tool());
    let idle = format!(
        "[providers.idle]\napi = 'simulated'\n[agents.filler]\nmodel = 'idle/m'\n[alerts]\nurl = '{}'",
        inbox.url
    );
    let mut rig = Rig::new(&(config(&model, &tool) + &idle));
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -f 4096 && exec "$0" serve"#, env!("CARGO_BIN_EXE_rienda")]);
    limited.env_clear().current_dir(rig.path("")).stdin(Stdio::null());
    rig.daemon = Some(limited.stderr(File::create(rig.path("daemon.log")).unwrap()).spawn().unwrap());
    until_true("the daemon to answer", || rig.run(&["status"]).code == 0);
    rig.ask(&["provider", "pause", "idle"]);
    let id = rig.submit("a", json!("x"));
    model.until_asked(1);

    let input = json!("y".repeat(20_000)).to_string();
    let fill = ["submit", "filler", "--input", &input];
    let accepted = (0..500).take_while(|_| rig.run(&fill).code == 0).count();
    latch.open();
    assert_mentions(&rig.fails(1, &fill).stderr, &["disk"]);
    assert_mentions(&rig.fails(1, &["health"]).stderr, &["disk"]);
    inbox.until_asked(1);
    assert_mentions(&inbox.bodies()[0], &["store_down", "disk", "make room"]);
    assert_eq!(tool.count(), 0);

    let busy = || database(&rig).query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    until_true("the log to be emptied", || busy() == Ok(false));
    assert_eq!((fate(&rig.settled(&id)), model.count(), tool.count()), ("done".into(), 2, 1));
    assert_eq!(rig.ask(&["jobs", "--task", "filler"]).len(), accepted);
    until_true("it to be well again", || rig.run(&["health"]).code == 0);
    assert_eq!(inbox.count(), 1);
}
