//! Limits, halts, pauses and fallback, as an operator meets them.

mod alerts;
mod files;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Latch, Mock, QUICK, Reply, Rig, assert_mentions, fate, one_step, provider, until, until_true};

/// The agent `a` on `p/m`, whose provider has more `keys`.
fn config(model: &Mock, keys: &str) -> String {
    format!("{}{keys}\n[agents.a]\nmodel = 'p/m'\n", provider(model))
}

fn with_fallback(first: &Mock, second: &Mock) -> Rig {
    let spare = format!("fallback = ['q/n']\n[providers.q]\napi = 'openai'\nbase_url = '{}'", second.url);
    Rig::serving(&(config(first, "") + &spare))
}

/// Waits until a lane under `kind`, which is `lanes` or `tools`, is in `state`.
#[track_caller]
fn until_lane(rig: &Rig, kind: &str, state: &str) -> Value {
    until(state, || rig.ask(&["status"])[0][kind].as_array().unwrap().iter().find(|it| it["state"] == state).cloned())
}

#[test]
fn a_job_alone_on_its_lane_dies_at_its_cap_with_every_failure_listed() {
    let model = Mock::new(|_| Reply::with_headers(503, &[("x-request-id", "req_1")], "busy"));
    let job = Rig::serving(&config(&model, "retry = { attempts = 3 }")).outcome("a", json!("x"));
    assert_eq!((fate(&job), model.count()), ("dead overloaded".into(), 3));
    let failures = job["failures"].as_array().unwrap().iter();
    let failures: Vec<_> = failures.map(|it| json!([it["attempt"], it["status"], it["request_id"]])).collect();
    assert_eq!(failures, [1, 2, 3].map(|attempt| json!([attempt, 503, "req_1"])));
}

#[test]
fn an_empty_balance_halts_the_lane_across_a_crash_until_it_is_resumed() {
    let model = Mock::new(|_| Reply::error(429, "insufficient_quota"));
    let mut rig = Rig::serving(&config(&model, ""));
    assert_eq!((fate(&rig.outcome("a", json!("x"))), model.count()), ("dead quota".into(), 1));
    let id = rig.submit("a", json!("y"));
    rig.crash();
    assert_mentions(&until_lane(&rig, "lanes", "halted")["message"], &["provider resume"]);
    rig.until_fate(&id, "queued quota");

    model.answer(Reply::chat);
    rig.ask(&["provider", "resume", "p"]);
    assert_eq!(fate(&rig.settled(&id)), "done");
}

#[test]
fn a_pause_survives_a_crash() {
    let model = Mock::new(Reply::chat);
    let mut rig = Rig::serving(&config(&model, ""));
    rig.ask(&["provider", "pause", "p"]);
    let id = rig.submit("a", json!("x"));
    rig.crash();
    until_lane(&rig, "lanes", "paused");
    assert_mentions(&rig.fails(1, &["run", "a", "--input", "2"]).stderr, &["provider resume p"]);
    rig.stop(Signal::SIGTERM);
    assert_mentions(&rig.fails(1, &["run", "a", "--input", "3"]).stderr, &["which `provider resume` needs too"]);
    rig.serve();
    assert_eq!(model.count(), 0);

    rig.ask(&["provider", "resume", "p"]);
    assert_eq!(fate(&rig.settled(&id)), "done");
}

#[test]
fn the_daily_count_survives_a_crash_and_run_does_not_wait_for_tomorrow() {
    let model = Mock::new(Reply::chat);
    let mut rig = Rig::serving(&config(&model, "limits = { rpd = 2 }"));
    assert_eq!([(); 2].map(|()| fate(&rig.outcome("a", json!("x")))), ["done"; 2]);
    rig.crash();

    let ran = rig.fails(1, &["--json", "run", "a", "--input", "3"]);
    assert_eq!((fate(&ran.values()[0]), model.count()), ("queued daily_quota".into(), 2));
}

#[test]
fn run_leaves_at_a_bad_key_and_the_same_command_finishes_the_file_later() {
    let model = Mock::new(|_| Reply::error(401, "invalid_api_key"));
    let mut rig = Rig::new(&config(&model, "limits = { concurrency = 1 }"));
    rig.write("rows.jsonl", "1\n2\n3\n");
    let run = ["--json", "run", "a", "--file", "rows.jsonl"];
    let ran = rig.fails(1, &run);
    assert_eq!(ran.values().iter().map(fate).collect::<Vec<_>>(), ["dead auth", "queued auth", "queued auth"]);
    assert_mentions(&ran.stderr, &["stay stored"]);

    model.answer(Reply::chat);
    rig.serve();
    rig.ask(&["provider", "resume", "p"]);
    rig.ask(&["dead", "retry", "--all"]);
    assert_eq!((rig.ask(&run[1..]).len(), rig.ask(&["jobs"]).len()), (3, 3));
}

#[test]
fn an_unknown_model_holds_up_no_other() {
    let model = Mock::new(|request| match request.json()["model"].as_str() {
        Some("typo") => Reply::error(404, "model_not_found"),
        _ => Reply::chat(request),
    });
    let rig = Rig::serving(&config(&model, ""));
    rig.fails(1, &["run", "a", "--input", "1", "--model", "p/typo"]);
    assert_eq!(until_lane(&rig, "lanes", "halted")["model"], "typo");
    assert_eq!(fate(&rig.outcome("a", json!("x"))), "done");
}

#[test]
fn the_advice_on_a_wrong_set_up_works_once_run_has_ended() {
    let (wrong, right) = (Mock::new(|_| Reply::error(404, "model_not_found")), Mock::new(Reply::chat));
    let mut rig = Rig::new(&config(&wrong, "limits = { concurrency = 1 }"));
    rig.write("rows.jsonl", "1\n2\n3\n");
    let ran = rig.fails(1, &["run", "a", "--file", "rows.jsonl"]);
    assert_mentions(&ran.stderr, &["`rienda serve` if no daemon is up", "dead retry --reason invalid"]);
    let queued = rig.ask(&["jobs", "--state", "queued"]).remove(0);

    rig.write("config.toml", config(&right, ""));
    rig.serve();
    assert_eq!(fate(&rig.settled(queued["id"].as_str().unwrap())), "done");
}

#[test]
fn a_request_that_can_never_fit_holds_up_no_other() {
    let model = Mock::new(|request| match request.body.len() {
        ..1000 => Reply::chat(request),
        _ => Reply::error(400, "context_length_exceeded"),
    });
    let rig = Rig::serving(&config(&model, "limits = { tpm = 6000 }"));
    let (large, small) = (rig.submit("a", json!("word ".repeat(20_000))), rig.submit("a", json!("x")));
    assert_eq!([large, small].map(|id| fate(&rig.settled(&id))), ["dead invalid", "done"]);
}

#[test]
fn status_shows_each_limit_and_where_it_came_from() {
    let body = json!({"choices": [{"message": {"content": "finished"}}]});
    let headers = [("x-ratelimit-limit-requests", "6000"), ("x-ratelimit-remaining-requests", "5999")];
    let model = Mock::new(move |_| Reply::with_headers(200, &headers, &body));
    let rig = Rig::serving(&config(&model, "limits = { rpm = 9000, tpm = 900_000 }"));
    rig.outcome("a", json!("x"));
    let lane = until_lane(&rig, "lanes", "ready");
    let limits = lane["limits"].as_array().unwrap().iter().map(|it| json!([it["name"], it["limit"], it["source"]]));
    assert_eq!(limits.collect::<Value>(), json!([["rpm", 6000.0, "headers"], ["tpm", 900_000.0, "config"]]));
}

#[test]
fn an_outage_opens_the_breaker_and_a_probe_closes_it_with_no_job_lost() {
    let model = Mock::new(|_| Reply::error(500, "down"));
    let rig =
        Rig::serving(&config(&model, "limits = { concurrency = 1 }\nbreaker = { failures = 3, cooldown = '1s' }"));
    rig.write("rows.jsonl", "1\n2\n3\n4\n");
    rig.ask(&["submit", "a", "--file", "rows.jsonl"]);
    until_lane(&rig, "lanes", "open");
    model.answer(Reply::chat);
    until_true("every job to be done", || rig.ask(&["status"])[0]["jobs"]["done"] == 4);
}

#[test]
fn a_halted_lane_sends_its_jobs_to_the_fallback() {
    let (first, second) = (Mock::new(|_| Reply::error(429, "insufficient_quota")), Mock::new(Reply::chat));
    let rig = with_fallback(&first, &second);
    for _ in 0..2 {
        let job = rig.outcome("a", json!("x"));
        assert_eq!((fate(&job), &job["model"], &job["fallback_from"]), ("done".into(), &json!("q/n"), &json!("p/m")));
    }
    assert_eq!(first.count(), 1);
}

#[test]
fn an_invalid_request_never_falls_back() {
    let (first, second) = (Mock::new(|_| Reply::error(400, "bad_request")), Mock::new(Reply::chat));
    assert_eq!(fate(&with_fallback(&first, &second).outcome("a", json!("x"))), "dead invalid");
    assert_eq!((first.count(), second.count()), (1, 0));
}

fn tool_lane(tool: &Mock, keys: &str) -> Rig {
    Rig::serving(&format!("{QUICK}[tools.t]\nurl = '{}'\n{keys}{}", tool.url, one_step("t")))
}

#[test]
fn a_tool_is_sent_no_more_at_once_than_its_limit() {
    let latch = Latch::default();
    let tool = Mock::new(latch.before(|_| Reply::json(200, json!("paid"))));
    let rig = tool_lane(&tool, "limits = { concurrency = 2 }");
    let ids = [1, 2, 3, 4, 5].map(|order| rig.submit("t", json!({"order": order})));
    tool.until_asked(2);
    assert_eq!((&until_lane(&rig, "tools", "ready")["in_flight"], tool.count()), (&json!(2), 2));
    latch.open();
    assert_eq!(ids.map(|id| fate(&rig.settled(&id))), ["done"; 5]);
}

#[test]
fn failures_open_a_tools_breaker_and_refusals_do_not() {
    let tool = Mock::new(|_| Reply::error(422, "refused"));
    let rig = tool_lane(&tool, "breaker = { failures = 2, cooldown = '1h' }");
    assert_eq!([(); 3].map(|()| fate(&rig.outcome("t", json!({"order": 1})))), ["dead tool"; 3]);

    tool.answer(|_| Reply::error(408, "busy"));
    let id = rig.submit("t", json!({"order": 1}));
    until_lane(&rig, "tools", "open");
    assert_eq!(tool.count(), 3 + 2);
    tool.answer(|_| Reply::json(200, json!("paid")));
    rig.ask(&["provider", "resume", "tools"]);
    assert_eq!(fate(&rig.settled(&id)), "done");
}
