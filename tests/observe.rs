//! The report, metrics, traces, `/healthz` and `events`.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::Signal;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Mock, Reply, Request, Rig, until, until_true};

fn config(model: &Mock, more: &str) -> String {
    format!(
        r#"
        retry = {{ base = "10ms" }}
        providers.acme = {{ api = "openai", base_url = "{}", ramp = false, limits = {{ rpd = 100_000 }} }}
        agents.ask = {{ model = "acme/large" }}
        agents.careful = {{ model = "acme/large", tools = ["charge"] }}
        agents.spare = {{ model = "acme/missing", fallback = ["acme/large"] }}
        tools.charge = {{ command = ["cat"], approval = true }}
        [daemon]
        listen = "127.0.0.1:0"
        token = "scraper-token"
        {more}"#,
        model.url
    )
}

fn error(status: u16, code: &str) -> Reply {
    Reply::json(status, json!({"error": {"code": code, "message": "it says: a private matter"}}))
}

/// Fails its first `failures` requests with a 503.
fn flaky(failures: usize, then: fn(&Request) -> Reply) -> Mock {
    let seen = AtomicUsize::new(0);
    Mock::new(move |it| if seen.fetch_add(1, Ordering::SeqCst) < failures { error(503, "busy") } else { then(it) })
}

fn accept(_: &Request) -> Reply {
    Reply::with_headers(200, &[], "")
}

fn finish(rig: &Rig, task: &str) -> Value {
    rig.settled(&rig.submit(task, json!("a private matter")))
}

/// Waits for `jobs` ends, since a job can be read as finished just before it is counted.
fn report(rig: &Rig, jobs: u64) -> Value {
    let ends = |task: &Value| {
        let dead = task["dead"].as_object().unwrap().values();
        dead.chain([&task["done"]]).filter_map(Value::as_u64).sum::<u64>()
    };
    until("the jobs to be counted", || {
        Some(rig.ask(&["report"]).remove(0))
            .filter(|it| it["tasks"].as_array().unwrap().iter().map(ends).sum::<u64>() == jobs)
    })
}

fn scrape(rig: &Rig) -> String {
    let (status, text) = rig.http("GET /metrics", &[("authorization", "Bearer scraper-token")], "");
    assert_eq!(status, 200, "{text}");
    text
}

fn database(rig: &Rig) -> rusqlite::Connection {
    rusqlite::Connection::open(rig.path("state/rienda.db")).unwrap()
}

/// Without repeats, which a post that is tried again makes.
fn spans(collector: &Mock) -> Vec<Span> {
    let posts = collector.requests().into_iter().map(|it| ExportTraceServiceRequest::decode(&*it.body).unwrap());
    let mut spans: Vec<_> =
        posts.flat_map(|it| it.resource_spans).flat_map(|it| it.scope_spans).flat_map(|it| it.spans).collect();
    spans.sort_by_key(|span| (span.start_time_unix_nano, span.span_id.clone()));
    spans.dedup();
    spans
}

fn attributes(span: &Span) -> Value {
    let plain = |value| match value {
        any_value::Value::StringValue(text) => json!(text),
        any_value::Value::IntValue(number) => json!(number),
        other => json!(format!("{other:?}")),
    };
    span.attributes.iter().map(|it| (it.key.clone(), plain(it.value.clone().unwrap().value.unwrap()))).collect()
}

#[track_caller]
fn assert_includes(whole: &Value, part: Value) {
    part.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&whole[key], value, "{key} of {whole}"));
}

#[test]
fn the_report_says_what_failed_and_which_attempt_recovered() {
    let model = flaky(2, Reply::chat);
    let rig = Rig::serving(&config(&model, ""));
    assert!(rig.run(&["report"]).stdout.contains("no request was sent"));
    finish(&rig, "ask");
    model.answer(|_| error(400, "too_long"));
    finish(&rig, "ask");

    let report = report(&rig, 2);
    let lane = &report["lanes"][0];
    assert_includes(lane, json!({"provider": "acme", "model": "large", "requests": 4, "failed": 3}));
    assert_includes(&lane["failures"][0], json!({"class": "overloaded", "status": 503, "code": "busy", "requests": 2}));
    assert_includes(&lane["failures"][1], json!({"class": "invalid", "status": 400, "code": "too_long"}));
    assert_includes(&lane["attempts"][1], json!({"attempt": 2, "requests": 1, "answered": 0}));
    assert_includes(&lane["attempts"][2], json!({"attempt": 3, "requests": 1, "answered": 1}));
    let task = json!({"task": "ask", "done": 1, "dead": {"invalid": 1}, "input_tokens": 10, "output_tokens": 5});
    assert_includes(&report["tasks"][0], task);

    let shown = rig.run(&["report", "--since", "1h"]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for row in
        ["acme/large 4 3 (75.0%)", "overloaded 503 busy 2", "acme/large 3 1 1 (100.0%)", "ask 1 1 invalid 0 10 5 7"]
    {
        assert!(shown.contains(row), "{row} in {shown}");
    }
    assert_eq!(rig.run(&["report", "--since", "lately"]).code, 2);
}

#[test]
fn a_fallback_shows_in_the_report_and_the_metrics() {
    let model =
        Mock::new(|it| if it.json()["model"] == "missing" { error(404, "model_not_found") } else { Reply::chat(it) });
    let rig = Rig::serving(&config(&model, ""));
    assert_eq!(finish(&rig, "spare")["state"], "done");
    assert_includes(&report(&rig, 1)["lanes"][0], json!({"model": "large", "fallbacks": 1}));
    let scraped = scrape(&rig);
    assert!(scraped.contains(r#"rienda_fallbacks_total{provider="acme",model="large"} 1"#), "{scraped}");
    assert!(scraped.contains(r#"rienda_lane_state{provider="acme",model="missing",state="halted"} 1"#), "{scraped}");
}

#[test]
fn figures_outlive_a_stop_a_crash_and_their_jobs_and_count_once() {
    let model = Mock::new(Reply::chat);
    let mut rig = Rig::new(&config(&model, ""));
    rig.ask(&["run", "ask", "--input", "1"]);
    rig.serve();
    finish(&rig, "ask");
    let stored = "SELECT total(amount) FROM tallies WHERE series = '{\"done\":\"ask\"}'";
    until_true("a flush that nobody asked for", || database(&rig).query_row(stored, [], |row| row.get(0)) == Ok(2.0));
    rig.stop(Signal::SIGKILL);

    rig.write("config.toml", config(&model, "keep = '1s'"));
    rig.serve();
    until_true("retention", || rig.ask(&["jobs"]).is_empty());
    assert_eq!(report(&rig, 2)["lanes"][0]["requests"], 2);
}

#[test]
fn the_report_leaves_out_what_is_older_than_asked() {
    let rig = Rig::serving(&config(&Mock::new(Reply::chat), ""));
    finish(&rig, "ask");
    report(&rig, 1);
    database(&rig).execute("UPDATE tallies SET period = period - 8 * 86400000000", []).unwrap();
    assert_eq!(rig.ask(&["report"])[0]["lanes"], json!([]));
    assert_eq!(rig.ask(&["report", "--since", "9d"])[0]["lanes"][0]["requests"], 1);
}

#[test]
fn metrics_count_requests_and_read_jobs_and_lanes_at_the_scrape() {
    let rig = Rig::serving(&config(&flaky(1, Reply::chat), ""));
    assert_eq!(rig.http("GET /metrics", &[], "").0, 401);
    finish(&rig, "ask");
    report(&rig, 1);
    rig.ask(&["provider", "pause", "acme"]);
    rig.submit("ask", json!("later"));
    let scraped = until("the job to be queued", || {
        Some(scrape(&rig)).filter(|it| it.contains(r#"rienda_jobs{state="queued"} 1"#))
    });
    for line in [
        "content-type: text/plain; version=0.0.4",
        "# TYPE rienda_requests_total counter",
        r#"rienda_requests_total{LANE,outcome="overloaded",status="503",code="busy"} 1"#,
        r#"rienda_requests_total{LANE,outcome="ok",status="",code=""} 1"#,
        "rienda_retries_total{LANE} 1",
        r#"rienda_tokens_total{LANE,direction="output"} 5"#,
        "rienda_request_duration_seconds_count{LANE} 2",
        r#"rienda_jobs_finished_total{task="ask",state="done",reason=""} 1"#,
        r#"rienda_jobs{state="dead"} 0"#,
        r#"rienda_lane_state{LANE,state="paused"} 1"#,
        r#"rienda_lane_state{LANE,state="ready"} 0"#,
        r#"rienda_lane_limit{LANE,limit="rpd"} 100000"#,
    ] {
        assert!(scraped.contains(&line.replace("LANE", r#"provider="acme",model="large""#)), "{line} in {scraped}");
    }
    let rules = include_str!("../examples/prometheus/alerts.yml");
    for name in regex_lite::Regex::new(r"rienda_\w+").unwrap().find_iter(rules) {
        assert!(scraped.contains(&format!("# TYPE {} ", name.as_str())), "the example rules use {name:?}");
    }
}

#[test]
fn a_job_is_one_trace_across_a_restart_and_holds_none_of_its_text() {
    let collector = Mock::new(accept);
    let traces = format!("[traces]\nurl = '{}'\nheaders = {{ x-key = '${{TRACE_KEY}}' }}", collector.url);
    let mut rig = Rig::new(&config(&flaky(1, Reply::chat), &traces));
    rig.env.insert("TRACE_KEY".into(), "collector-key".into());
    rig.serve();
    let id = finish(&rig, "careful")["id"].as_str().unwrap().to_owned();
    rig.stop(Signal::SIGTERM);
    assert_eq!(spans(&collector).len(), 2, "a stop sends what is queued");
    rig.serve();
    rig.ask(&["approve", &id]);

    let spans = until("the root span", || Some(spans(&collector)).filter(|spans| spans.len() == 5));
    let names: Vec<_> = spans.iter().map(|span| &span.name).collect();
    assert_eq!(names, ["invoke_agent careful", "chat large", "chat large", "execute_tool charge", "chat large"]);
    assert!(spans.iter().all(|span| span.trace_id == Sha256::digest(&id)[..16]));
    assert!(spans[1..].iter().all(|span| span.parent_span_id == spans[0].span_id));
    assert!(spans.iter().all(|span| span.end_time_unix_nano <= spans[0].end_time_unix_nano));
    assert_eq!(spans.iter().filter(|span| span.status.is_some()).count(), 1);
    assert_includes(&attributes(&spans[0]), json!({"gen_ai.agent.name": "careful", "rienda.job.id": id}));
    assert_includes(&attributes(&spans[1]), json!({"error.type": "overloaded", "http.response.status_code": 503}));
    let chat = json!({
        "gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": "large",
        "gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 5, "rienda.attempt": 2,
    });
    assert_includes(&attributes(&spans[2]), chat);
    assert_includes(&attributes(&spans[3]), json!({"gen_ai.tool.name": "charge"}));
    for post in collector.requests() {
        assert_eq!((&*post.path, &*post.headers["x-key"]), ("/v1/traces", "collector-key"));
        assert_eq!(post.headers["content-type"], "application/x-protobuf");
        assert!(!String::from_utf8_lossy(&post.body).contains("private"));
    }
}

#[test]
fn traces_begin_with_a_reload_and_outlast_a_busy_collector() {
    let (model, collector) = (Mock::new(Reply::chat), flaky(1, accept));
    let rig = Rig::serving(&config(&model, ""));
    let untraced = finish(&rig, "ask");
    report(&rig, 1);
    rig.write("config.toml", config(&model, &format!("[traces]\nurl = '{}/own/path'", collector.url)));
    rig.ask(&["reload"]);
    finish(&rig, "ask");
    let posts = until("a second post", || Some(collector.requests()).filter(|posts| posts.len() >= 2));
    assert_eq!(posts[1].path, "/own/path");
    let first = |post: &Request| {
        ExportTraceServiceRequest::decode(&*post.body).unwrap().resource_spans[0].scope_spans[0].spans[0].clone()
    };
    assert_eq!(first(&posts[0]), first(&posts[1]));
    assert!(spans(&collector).iter().all(|span| attributes(span)["rienda.job.id"] != untraced["id"]));
}

#[test]
fn a_collector_that_refuses_or_hangs_costs_only_spans() {
    let collector = Mock::new(|_| error(401, "who"));
    let traces = format!("[traces]\nurl = '{}'", collector.url);
    let mut rig = Rig::serving(&config(&Mock::new(Reply::chat), &traces));
    finish(&rig, "ask");
    until_true("both spans to be given up", || scrape(&rig).contains("\nrienda_spans_dropped_total 2\n"));
    assert!(rig.read("daemon.log").contains("the collector answered 401"));
    collector.answer(|_| Reply::never());
    assert_eq!(finish(&rig, "ask")["state"], "done");
    assert_eq!(rig.stop(Signal::SIGTERM), Some(0));
}

#[test]
fn health_needs_no_token_and_fails_while_the_store_cannot_write() {
    let rig = Rig::serving(&config(&Mock::new(Reply::chat), ""));
    let health = || rig.http("GET /healthz", &[], "").0;
    until_true("health", || health() == 200);
    let database = database(&rig);
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(health(), 503);
    drop(database);
    until_true("health to return", || health() == 200);
}

#[test]
fn events_are_filtered_by_task_and_kind_and_end_with_the_daemon() {
    let mut rig = Rig::serving(&config(&Mock::new(Reply::chat), ""));
    let mut command = rig.command(&["events", "--json", "--task", "ask", "--kind", "finished,held"]);
    command.stdout(File::create(rig.path("events")).unwrap()).stderr(File::create(rig.path("notes")).unwrap());
    let mut reader = command.spawn().unwrap();
    until_true("the reader to listen", || finish(&rig, "ask")["state"] == "done" && !rig.read("events").is_empty());
    assert_eq!(finish(&rig, "careful")["state"], "held");
    let last = finish(&rig, "ask");
    until_true("the last event", || rig.read("events").contains(last["id"].as_str().unwrap()));

    let misspelt = rig.run(&["events", "--kind", "finishd"]);
    assert!(misspelt.code == 2 && misspelt.stderr.contains("exists: 'finished'"), "{misspelt:?}");
    rig.stop(Signal::SIGTERM);
    assert_eq!(reader.wait().unwrap().code(), Some(3));
    for line in rig.read("events").lines() {
        assert_includes(
            &serde_json::from_str(line).unwrap(),
            json!({"task": "ask", "kind": "finished", "state": "done"}),
        );
    }
}

#[test]
fn a_reader_that_falls_behind_holds_up_no_job_and_is_told_what_it_missed() {
    let rig = Rig::serving(&config(&Mock::new(Reply::chat), ""));
    let mut socket = UnixStream::connect(rig.path("state/rienda.sock")).unwrap();
    socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    socket.write_all(b"GET /v1/events HTTP/1.0\r\n\r\n").unwrap();
    let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("200"));

    // Three events a job, and long answers that fill the socket's buffer early.
    rig.write("rows.jsonl", format!("\"{}\"\n", "x".repeat(8000)).repeat(500));
    assert_eq!(rig.ask(&["submit", "ask", "--file", "rows.jsonl", "--wait"]).len(), 500);
    // A quiet stream carries a keep-alive, which is a lone colon.
    assert!(lines.take_while(|line| line != ":").any(|line| line.contains(r#"{"kind":"missed","events":"#)));
}
