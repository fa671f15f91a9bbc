//! Several daemons on one PostgreSQL database.

mod breakdown;
mod moving;
mod pooling;
mod spending;
mod tls;
mod upgrading;
mod watching;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use nix::sys::signal::Signal;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Latch, Mock, Reply, Rig, Schema, assert_mentions, fate, one_step, provider, until_true};

/// Keys that follow `config` belong to its last table.
fn host(database: &str, config: &str) -> Rig {
    let mut rig = Rig::new(&format!("[daemon]\ndatabase = '${{DATABASE_URL}}'\nlease = '3s'\n{config}"));
    rig.env.insert("DATABASE_URL".into(), database.into());
    rig
}

fn hosts<const N: usize>(database: &str, config: &str) -> [Rig; N] {
    let hosts = [(); N].map(|()| {
        let mut rig = host(database, config);
        rig.serve();
        rig
    });
    until_true("the hosts to meet", || {
        hosts.iter().all(|rig| host_states(rig).iter().filter(|it| *it == "up").count() >= N)
    });
    hosts
}

fn host_states(rig: &Rig) -> Vec<Value> {
    rig.ask(&["status"])[0]["hosts"].as_array().unwrap().iter().map(|host| host["state"].clone()).collect()
}

fn agent(model: &Mock, limits: &str) -> String {
    format!("{}limits = {{ {limits} }}\n[agents.a]\nmodel = 'p/m'\n", provider(model))
}

fn submit_rows(rig: &Rig, task: &str, rows: usize) {
    rig.write("rows.jsonl", (0..rows).map(|row| format!("\"{row}\"\n")).collect::<String>());
    rig.ask(&["submit", task, "--file", "rows.jsonl"]);
}

fn jobs_in(rig: &Rig, state: &str) -> u64 {
    let status = rig.run(&["--json", "status"]).values();
    status.first().map_or(0, |status| status["jobs"][state].as_u64().unwrap())
}

fn lane(rig: &Rig) -> Value {
    rig.ask(&["status"])[0]["lanes"][0].clone()
}

/// A model that takes `rate` requests a second, with a bucket of one second. It counts what it refuses.
fn strict_model(rate: f64) -> (Mock, Arc<Mutex<usize>>) {
    let (bucket, refused) = (Mutex::new((rate, Instant::now())), Arc::new(Mutex::new(0)));
    let count = refused.clone();
    let model = Mock::new(move |request| {
        let mut bucket = bucket.lock();
        *bucket = ((bucket.0 + bucket.1.elapsed().as_secs_f64() * rate).min(rate), Instant::now());
        if bucket.0 < 1.0 {
            *count.lock() += 1;
            return Reply::error(429, "rate_limit_exceeded");
        }
        bucket.0 -= 1.0;
        Reply::chat(request)
    });
    (model, refused)
}

#[test]
fn a_pause_a_halt_and_its_alert_hold_for_all_hosts() {
    let Some(schema) = Schema::new() else { return };
    let (model, pager) = (Mock::new(|_| Reply::error(429, "insufficient_quota")), Mock::tool());
    let [a, b, c] = hosts(&schema.url, &format!("{}[alerts]\nurl = '{}'\n", agent(&model, ""), pager.url));
    let until_all = |state: &str| until_true(state, || [&a, &b, &c].iter().all(|rig| lane(rig)["state"] == state));

    a.ask(&["provider", "pause", "p"]);
    until_all("paused");
    let id = b.submit("a", json!("1"));
    assert_eq!((fate(&c.job(&id)), model.count()), ("queued paused".into(), 0));
    c.ask(&["provider", "resume", "p"]);
    a.until_fate(&id, "dead quota");
    until_all("halted");
    pager.until_asked(2);

    model.answer(Reply::chat);
    b.ask(&["provider", "resume", "p"]);
    until_all("ready");
    assert_eq!(fate(&c.act(&c.job(&id), &["dead", "retry", "ID"])), "done");
    let mut kinds: Vec<_> =
        pager.bodies().iter().map(|alert| format!("{} {}", alert["kind"], alert["count"])).collect();
    kinds.sort();
    assert_eq!(kinds, [r#""dead_letter" 1"#, r#""quota" 1"#]);
}

#[test]
fn a_daily_limit_is_one_for_the_fleet_and_outlives_it() {
    let Some(schema) = Schema::new() else { return };
    let model = Mock::new(Reply::chat);
    let config = agent(&model, "rpd = 60");
    let fleet = hosts::<3>(&schema.url, &config);
    submit_rows(&fleet[0], "a", 100);
    until_true("the day's limit", || fleet.iter().all(|rig| lane(rig)["state"] == "sleeping"));
    until_true("the last answers", || jobs_in(&fleet[0], "done") == 60);
    drop(fleet);
    let [newcomer] = hosts(&schema.url, &config);
    assert_eq!((&lane(&newcomer)["state"], model.count()), (&json!("sleeping"), 60));
}

#[test]
fn concurrency_is_one_for_the_fleet() {
    let Some(schema) = Schema::new() else { return };
    let (in_flight, most) = (Arc::new(()), Arc::new(Mutex::new(0)));
    let seen = most.clone();
    let model = Mock::new(move |request| {
        let (counted, mut most) = (in_flight.clone(), seen.lock());
        *most = (Arc::strong_count(&counted) - 1).max(*most);
        drop(most);
        std::thread::sleep(std::time::Duration::from_millis(30));
        Reply::chat(request)
    });
    let fleet = hosts::<3>(&schema.url, &agent(&model, "concurrency = 2"));
    submit_rows(&fleet[0], "a", 80);
    until_true("all jobs", || jobs_in(&fleet[1], "done") == 80);
    assert_eq!(*most.lock(), 2);
}

#[test]
fn a_job_runs_where_it_can_and_is_followed_and_cancelled_from_anywhere() {
    let Some(schema) = Schema::new() else { return };
    let [able] = hosts(
        &schema.url,
        "[programs.nap]\ncommand = ['sh', '-c', 'echo $$ > pid; exec sleep 600']\neffect = 'idempotent'\n",
    );
    let [other] = hosts(&schema.url, "");
    able.ask(&["drain"]);
    let id = able.submit("nap", json!({}));
    until_true("the drain to show", || host_states(&other).contains(&json!("draining")));
    assert_eq!((fate(&other.job(&id)), &other.job(&id)["journal"]), ("queued".into(), &json!([])));

    let events = std::fs::File::create(other.path("events")).unwrap();
    let mut follower = other.command(&["--json", "events"]).stdout(events).spawn().unwrap();
    able.ask(&["drain", "--resume"]);
    let pid = able.until_written("pid");
    assert_eq!(fate(&other.act(&other.job(&id), &["cancel", "ID"])), "cancelled");
    crate::support::until_ended(&pid);

    // The hosts learn of a follower at their next beat, so any one event may come too early.
    until_true("an event of another host", || {
        able.ask(&["cancel", &able.submit("nap", json!({}))]);
        other.read("events").lines().any(|event| event.contains("finished") && !event.contains(&id))
    });
    follower.kill().unwrap();
    follower.wait().unwrap();
}

#[test]
fn a_draining_host_waits_for_the_jobs_that_others_run() {
    let Some(schema) = Schema::new() else { return };
    let model = Mock::new(Reply::chat);
    let [draining, other] = hosts(&schema.url, &agent(&model, "rpm = 120"));
    draining.ask(&["drain"]);
    submit_rows(&other, "a", 4);
    let last = draining.submit("a", json!("last"));
    assert_eq!(fate(&draining.ask(&["wait", &last])[0]), "done");

    other.ask(&["drain"]);
    let id = draining.submit("a", json!("later"));
    until_true("the job to wait for the drain", || fate(&draining.job(&id)) == "queued paused");
}

#[test]
fn threads_and_keys_hold_across_hosts() {
    let Some(schema) = Schema::new() else { return };
    let tool = Mock::tool();
    let config = format!("[tools.book]\nurl = '{}'\nkey = '{{{{ args.order }}}}'\n{}", tool.url, one_step("book"));
    let fleet = hosts::<3>(&schema.url, &config);
    for (turn, rig) in fleet.iter().cycle().take(12).enumerate() {
        rig.ask(&["submit", "book", "--thread", "chat", "--input", &json!({"order": turn}).to_string()]);
    }
    fleet[0].write("rows.jsonl", "{\"order\": \"same\"}\n".repeat(30));
    fleet[0].ask(&["submit", "book", "--file", "rows.jsonl"]);
    until_true("all jobs", || jobs_in(&fleet[2], "done") == 42);
    let (same, turns): (Vec<_>, Vec<_>) =
        tool.bodies().iter().map(|it| it["order"].clone()).partition(|it| it == "same");
    assert_eq!((same.len(), turns), (1, (0..12).map(Value::from).collect()));
}

#[test]
fn a_schedule_fires_once_and_goes_on_when_its_host_dies() {
    let Some(schema) = Schema::new() else { return };
    let tool = Mock::tool();
    let schedule = "[schedules.often]\ncron = '* * * * * *'\ntimezone = 'UTC'\nrun = 'tick'\ninput = { order = 1 }\n";
    let [mut oldest, b, _c] = hosts(
        &schema.url,
        &format!("{schedule}[tools.tick]\nurl = '{}'\neffect = 'none'\n{}", tool.url, one_step("tick")),
    );
    tool.until_asked(2);
    oldest.stop(Signal::SIGKILL);
    tool.until_asked(tool.count() + 3);
    let batches: Vec<_> = b.ask(&["jobs"]).iter().map(|job| job["batch"].to_string()).collect();
    assert_eq!(batches.iter().collect::<BTreeSet<_>>().len(), batches.len(), "{batches:?}");
}

/// The tool's check always says that the call did not run.
fn caught_in_a_call(schema: &Schema) -> (Rig, Mock, String, String) {
    let (tool, check) = (Mock::new(|_| Reply::never()), Mock::new(|_| Reply::json(200, json!({"ran": false}))));
    let config = format!(
        "[tools.find]\nurl = '{}'\neffect = 'none'\n[tools.pay]\nurl = '{}'\ncheck = 'find'\ntimeout = '3s'\n{}",
        check.url,
        tool.url,
        one_step("pay")
    );
    let [rig] = hosts(&schema.url, &config);
    let id = rig.submit("pay", json!({"order": 1}));
    tool.until_asked(1);
    rig.signal(Signal::SIGSTOP);
    tool.answer(|_| Reply::json(200, json!({})));
    (rig, tool, id, config)
}

#[test]
fn a_check_does_not_clear_a_call_whose_host_may_wake_and_that_host_writes_nothing() {
    let Some(schema) = Schema::new() else { return };
    let (frozen, tool, id, config) = caught_in_a_call(&schema);
    let [other] = hosts(&schema.url, &config);
    let held = other.until_fate(&id, "held in_doubt");
    assert_mentions(&held["message"], &["fell silent and may still send it"]);
    assert_eq!(host_states(&other), ["silent", "up"]);

    frozen.signal(Signal::SIGCONT);
    until_true("the host to be back", || host_states(&other) == ["up", "up"]);
    frozen.ask(&["drain"]);
    assert_eq!((frozen.job(&id), tool.count()), (held, 1));
}

#[test]
fn a_host_that_restarts_knows_that_its_last_run_cannot_wake() {
    let Some(schema) = Schema::new() else { return };
    let (mut rig, tool, id, _) = caught_in_a_call(&schema);
    rig.crash();
    assert_eq!((fate(&rig.settled(&id)), tool.count()), ("done".into(), 2));
    assert_eq!(host_states(&rig), ["up"]);
}

#[test]
fn a_missing_url_is_never_taken_for_sqlite() {
    let mut rig = host("", "");
    rig.env.clear();
    assert_mentions(&rig.fails(1, &["serve"]).stderr, &["`database` cannot be used", "DATABASE_URL"]);
    assert!(!rig.path("state/rienda.db").exists());
}

#[test]
fn a_server_that_is_not_there_is_named_and_the_password_is_not() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let said = host(&format!("postgres://me:hunter2@{closed}/db"), "").fails(1, &["serve"]).stderr;
    assert!(said.contains("PostgreSQL cannot be reached") && !said.contains("hunter2"), "{said}");
}
