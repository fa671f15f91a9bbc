//! Hosts and their database fail in mid-run.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::support::Server;

#[test]
fn a_killed_host_a_frozen_one_and_a_restarted_database_lose_nothing_and_repeat_nothing() {
    const JOBS: usize = 300;
    let Some(server) = Server::new() else { return };
    let (model, refused) = strict_model(30.0);
    // Slow, so that each failure catches calls in flight.
    let tool = Mock::new(|_| {
        std::thread::sleep(std::time::Duration::from_millis(300));
        Reply::json(200, json!({}))
    });
    let config = format!("{}tools = ['charge']\n[tools.charge]\nurl = '{}'\n", agent(&model, "rpm = 1800"), tool.url);
    // The server's certificate is checked, and nothing is sent without TLS.
    let [mut killed, frozen, survivor] = hosts(&server.verified_url(), &config);
    submit_rows(&survivor, "a", JOBS);

    tool.until_asked(30);
    killed.stop(Signal::SIGKILL);
    tool.until_asked(80);
    frozen.signal(Signal::SIGSTOP);
    until_true("both leases to run out", || host_states(&survivor) == ["silent", "silent", "up"]);
    tool.until_asked(tool.count() + 20);
    frozen.signal(Signal::SIGCONT);
    tool.until_asked(tool.count() + 20);

    server.crash();
    assert_mentions(&survivor.fails(1, &["submit", "a", "--input", "\"late\""]).stderr, &["PostgreSQL"]);
    server.start();
    until_true("every job to end", || jobs_in(&frozen, "done") + jobs_in(&frozen, "held") == JOBS as u64);

    let charged: Vec<_> = tool.bodies().iter().map(|call| call["order"].clone()).collect();
    let jobs = survivor.ask(&["jobs"]);
    assert_eq!(jobs.len(), JOBS);
    for job in jobs {
        let charges = charged.iter().filter(|order| **order == job["input"]).count();
        assert!(
            matches!((&*fate(&job), charges), ("done", 1) | ("held in_doubt", 0 | 1)),
            "{charges} charges for {job}"
        );
    }
    let (refused, sent) = (*refused.lock(), model.count());
    assert!(refused * 100 < sent, "{refused} of {sent} requests were refused");
}

#[test]
fn a_server_that_is_not_the_one_named_is_refused() {
    let (Some(server), Some(other)) = (Server::new(), Server::new()) else { return };
    let url = server.verified_url().replace(&server.certificate(), &other.certificate());
    assert_mentions(&host(&url, "").fails(1, &["serve"]).stderr, &["certificate"]);
}

/// Passes bytes both ways. When a client first sends one of the `marks`, it lets the server commit,
/// and hangs up in place of the answer.
fn losing_answers(server: String, marks: &'static [&'static str]) -> (String, Arc<Mutex<Vec<&'static str>>>) {
    let (listener, lost) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (address, all_lost) = (listener.local_addr().unwrap().to_string(), lost.clone());
    type Sieve = Box<dyn FnMut(&[u8]) -> bool + Send>;
    let pipe = |mut from: TcpStream, mut to: TcpStream, mut passes: Sieve| {
        std::thread::spawn(move || {
            let mut bytes = [0; 65_536];
            while let Ok(length @ 1..) = from.read(&mut bytes)
                && passes(&bytes[..length])
                && to.write_all(&bytes[..length]).is_ok()
            {}
            to.shutdown(Shutdown::Both)
        })
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, lost) = (TcpStream::connect(&server).unwrap(), lost.clone());
            let (is_cut, cut) = Some(Arc::new(AtomicBool::new(false))).map(|it| (it.clone(), it)).unwrap();
            let watch = move |bytes: &[u8]| {
                let (text, mut lost) = (String::from_utf8_lossy(bytes), lost.lock());
                if let Some(mark) = marks.iter().find(|mark| text.contains(**mark) && !lost.contains(*mark)) {
                    lost.push(*mark);
                    cut.store(true, Ordering::SeqCst);
                }
                true
            };
            pipe(client.try_clone().unwrap(), server.try_clone().unwrap(), Box::new(watch));
            pipe(server, client, Box::new(move |_| !is_cut.load(Ordering::SeqCst)));
        }
    });
    (address, all_lost)
}

#[test]
fn a_server_that_falls_silent_is_given_up_on_and_the_sender_is_warned() {
    let Some(server) = Server::new() else { return };
    let [rig] = hosts(&server.verified_url(), &agent(&Mock::new(Reply::chat), ""));
    rig.outcome("a", json!("early"));
    // As when a synchronous replica is gone: no commit is answered.
    let standby = |name: &str| {
        let set = format!("ALTER SYSTEM SET synchronous_standby_names = '{name}'");
        server.client("psql", &["-c", &set, "-c", "SELECT pg_reload_conf()"]);
    };
    standby("gone");
    until_true("the warning", || rig.read("daemon.log").contains("too slow to renew"));
    let said = rig.fails(1, &["submit", "a", "--key", "k", "--input", "\"late\""]).stderr;
    assert_mentions(&said, &["does not answer", "may have been stored"]);

    standby("");
    assert_eq!(fate(&rig.ask(&["submit", "a", "--key", "k", "--input", "\"late\"", "--wait"])[0]), "done");
    assert_eq!(rig.ask(&["jobs"]).len(), 2);
}

#[test]
fn a_commit_whose_answer_is_lost_is_neither_dropped_nor_applied_twice() {
    // A submission, a claim, an intent, and an outcome.
    const MARKS: &[&str] = &["the-order", r#""untried_first":"#, r#"\"kind\":\"sent\""#, r#"\"kind\":\"returned\""#];
    let Some(server) = Server::new() else { return };
    let ((address, lost), tool) = (losing_answers(server.address(), MARKS), Mock::tool());
    let url = format!("postgres://postgres@{address}/postgres?sslmode=disable");
    let [rig] = hosts(&url, &format!("[tools.pay]\nurl = '{}'\n{}", tool.url, one_step("pay")));

    let job = rig.outcome("pay", json!({"order": "the-order"}));
    assert_eq!(*lost.lock(), MARKS);
    assert_eq!((fate(&job), tool.count(), rig.ask(&["jobs"]).len()), ("done".into(), 1, 1));
    let kinds: Vec<_> = job["journal"].as_array().unwrap().iter().map(|entry| &entry["kind"]).collect();
    assert_eq!(kinds, ["planned", "sent", "returned", "finished"]);
}
