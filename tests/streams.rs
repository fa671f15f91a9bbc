//! Answers that come as events: for a job, for those who watch it, and for a program.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Latch, Mock, Reply, Rig, assert_mentions, fate, provider};

const HEAD: &str = "HTTP/1.1 200 -\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";
pub const LISTEN: &str = "listen = '127.0.0.1:0'\ntoken = 'the-token'\n";

fn chunk(delta: Value, reason: Option<&str>) -> String {
    format!("data: {}\n\n", json!({"choices": [{"delta": delta, "finish_reason": reason}]}))
}

fn word(text: &str) -> String {
    chunk(json!({"content": text}), None)
}

fn call(arguments: &str) -> String {
    chunk(json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "pay", "arguments": arguments}}]}), None)
}

fn ending() -> String {
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}});
    format!("{}data: {usage}\n\ndata: [DONE]\n\n", chunk(json!({}), Some("stop")))
}

fn streams(events: String) -> Reply {
    Reply::raw(move |stream| write!(stream, "{HEAD}{events}"))
}

/// Sends `first`, and `rest` once the latch is open.
fn pauses(first: String, latch: &Latch, rest: String) -> Reply {
    let latch = latch.clone();
    Reply::raw(move |stream| {
        write!(stream, "{HEAD}{first}")?;
        latch.wait();
        write!(stream, "{rest}")
    })
}

/// Says "Hello", and " there" once the latch is open.
pub fn greets(latch: &Latch) -> Reply {
    pauses(word("Hello"), latch, word(" there") + &ending())
}

fn config(model: &Mock, tool: &Mock, more: &str) -> String {
    let (provider, tool) = (provider(model), &tool.url);
    format!(
        "[daemon]\n{LISTEN}{provider}{more}\n[tools.pay]\nurl = '{tool}'\n[agents.a]\nmodel = 'p/m'\ntools = ['pay']"
    )
}

/// Each event's name and data.
pub fn watch(rig: &Rig, id: &str) -> impl Iterator<Item = (String, Value)> + use<> {
    let mut stream = TcpStream::connect(rig.address()).unwrap();
    write!(stream, "GET /v1/jobs/{id}/stream HTTP/1.0\r\nauthorization: Bearer the-token\r\n\r\n").unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
    let mut name = String::new();
    BufReader::new(stream).lines().filter_map(move |line| {
        let line = line.unwrap();
        line.strip_prefix("event: ").inspect(|next| name = next.to_string());
        Some((name.clone(), serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
    })
}

/// Such as `text Hello`, `tool pay`, `restart` or `end done`.
pub fn brief((name, data): (String, Value)) -> String {
    let detail = ["text", "tool", "state"].iter().find_map(|field| data[field].as_str());
    detail.map_or(name.clone(), |detail| format!("{name} {detail}"))
}

#[test]
fn no_tool_runs_from_a_stream_that_ends_early_fails_or_falls_silent() {
    let model = Mock::counting(|before, _| {
        let wrong = call(r#"{"order": "wrong"}"#);
        match before {
            0 => streams(wrong),
            1 => streams(wrong + "data: {\"error\":{\"code\":503,\"message\":\"busy\"}}\n\n"),
            2 => Reply::raw(move |it| write!(it, "{HEAD}{wrong}").and_then(|()| it.read(&mut [0]).map(drop))),
            3 => streams(call(r#"{"order": 123456789012"#) + &call("345678901234567890}") + &ending()),
            _ => streams(word("Paid") + &ending()),
        }
    });
    let tool = Mock::tool();
    let job = Rig::serving(&config(&model, &tool, "silence = '3s'\nbreaker = false")).outcome("a", json!("x"));
    let classes: Vec<_> = job["failures"].as_array().unwrap().iter().map(|it| &it["class"]).collect();
    assert_eq!(classes, ["network", "overloaded", "timeout"]);
    assert_eq!((&job["output"], &job["usage"]["output_tokens"]), (&json!("Paid"), &json!(10)));
    let sent: Vec<_> = tool.requests().into_iter().map(|it| String::from_utf8(it.body).unwrap()).collect();
    assert_eq!(sent, [r#"{"order":123456789012345678901234567890}"#]);
}

#[test]
fn a_model_that_refuses_streams_is_asked_plainly_at_no_cost_and_others_still_stream() {
    let model = Mock::new(|request| match request.json() {
        body if body["model"] == "m" && body["stream"] == true => {
            Reply::json(400, json!({"error": {"message": "Verify your organization.", "param": "stream"}}))
        }
        _ => Reply::says("hi"),
    });
    let rig = Rig::serving(&config(&model, &Mock::tool(), "retry.attempts = 1\n[agents.b]\nmodel = 'p/other'"));
    assert_eq!(["a", "a", "b"].map(|agent| fate(&rig.outcome(agent, json!("x")))), ["done"; 3]);
    rig.reconfigure("retry.attempts = 1", "stream = false");
    rig.outcome("b", json!("x"));
    let streamed = |body: &Value| body.get("stream").or(body.get("stream_options")).is_some();
    assert_eq!(model.bodies().iter().map(streamed).collect::<Vec<_>>(), [true, false, false, true, false]);
}

#[test]
fn a_reader_gets_text_as_it_comes_loses_a_failed_attempt_and_may_come_late() {
    let [breaks, goes_on] = [(); 2].map(|()| Latch::default());
    let latches = [breaks.clone(), goes_on.clone()];
    let model = Mock::counting(move |before, _| match before {
        0 => pauses(word("<think>Hm.</think>Wrong"), &latches[0], String::new()),
        1 => streams(word("Paying.") + &call("{}") + &ending()),
        _ => greets(&latches[1]),
    });
    let rig = Rig::serving(&config(&model, &Mock::tool(), ""));
    let id = rig.submit("a", json!("x"));
    let mut early = watch(&rig, &id).map(brief);
    assert_eq!(early.next().unwrap(), "text Wrong");
    breaks.open();
    assert_eq!(early.by_ref().take(4).collect::<Vec<_>>(), ["restart", "text Paying.", "tool pay", "text Hello"]);

    let mut late = watch(&rig, &id).map(brief);
    assert_eq!(late.by_ref().take(3).collect::<Vec<_>>(), ["text Paying.", "tool pay", "text Hello"]);
    goes_on.open();
    assert_eq!([early, late].map(Vec::from_iter), [["text  there", "end done"]; 2]);

    let afterwards: Vec<_> = watch(&rig, &id).map(brief).collect();
    assert_eq!(afterwards, ["text Paying.", "tool pay", "text Hello there", "end done"]);
    assert_eq!(rig.http(&format!("GET /v1/jobs/{id}/stream"), &[], "").0, 401);
}

#[test]
fn a_reader_that_does_not_read_keeps_no_job_waiting() {
    let latch = Latch::default();
    let (go_on, long) = (latch.clone(), word(&"x".repeat(1 << 16)).repeat(128));
    let model = Mock::new(move |_| pauses(word("a"), &go_on, long.clone() + &call("{}") + &ending()));
    let tool = Mock::tool();
    let rig = Rig::serving(&config(&model, &tool, ""));
    let mut stalled = watch(&rig, &rig.submit("a", json!("x")));
    stalled.next();
    model.answer(|_| Reply::says("b"));
    latch.open();
    tool.until_asked(1);
    let text: String = stalled.filter_map(|(_, data)| data["text"].as_str().map(str::to_owned)).collect();
    assert!(text == "x".repeat(8 << 20) + "b", "{} bytes", text.len());
}

#[test]
fn the_stream_of_a_job_that_is_held_ends() {
    let model = Mock::new(|_| streams(call("{}") + &ending()));
    let rig = Rig::serving(&config(&model, &Mock::tool(), "").replace("[tools.pay]", "[tools.pay]\napproval = true"));
    let id = rig.submit("a", json!("x"));
    assert_eq!(watch(&rig, &id).map(brief).collect::<Vec<_>>(), ["end held"]);
    assert_mentions(&rig.fails(1, &["wait", &id, "--stream"]).stderr, &["is held"]);
}

#[test]
fn run_prints_each_word_once_as_it_comes_and_outlasts_the_daemon() {
    let latch = Latch::default();
    let go_on = latch.clone();
    let model = Mock::counting(move |before, _| match before {
        0 => streams(word("Paying.\x1b[2J") + &call("{}") + &ending()),
        1 => pauses(word("Wrong"), &Latch::default(), String::new()),
        _ => greets(&go_on),
    });
    let mut rig = Rig::serving(&config(&model, &Mock::tool(), ""));
    let mut command = rig.command(&["run", "a", "--input", "1", "--stream"]);
    let mut run = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdout, mut printed) = (run.stdout.take().unwrap(), String::new());
    let mut read_through = |word: &str| {
        while !printed.ends_with(word) {
            assert_eq!(stdout.by_ref().take(1).read_to_string(&mut printed).unwrap(), 1, "{printed}");
        }
    };
    read_through("Wrong");
    rig.stop(nix::sys::signal::Signal::SIGKILL);
    read_through("Hello");
    latch.open();
    stdout.read_to_string(&mut printed).unwrap();
    let ran = run.wait_with_output().unwrap();
    assert!(ran.status.success() && printed.starts_with("Paying.") && !printed.contains('\x1b'), "{printed}");
    assert_eq!(printed.split_once('\n').unwrap().1, "Wrong\nHello there\n");
    let notes = String::from_utf8(ran.stderr).unwrap();
    assert_eq!(["Calling pay.", "does not count"].map(|note| notes.matches(note).count()), [1, 1], "{notes}");
}

#[test]
fn the_simulated_provider_streams_and_json_has_a_line_for_each_event() {
    let rig = Rig::new(
        "providers.p = { api = 'simulated', simulate = { failure_rate = 0, latency = '4s' } }\nagents.a.model = 'p/m'",
    );
    let mut lines = rig.ask(&["run", "a", "--input", "\"one two three four\"", "--stream"]);
    let job = lines.pop().unwrap();
    assert!(lines.len() > 1 && lines.iter().all(|line| line["event"] == "text"), "{lines:?}");
    assert_eq!(job["output"], lines.iter().map(|line| line["text"].as_str().unwrap()).collect::<String>());
    for wrong in [&["submit", "a", "--input", "1", "--stream"], &["run", "a", "--file", "config.toml", "--stream"]] {
        assert_mentions(&rig.fails(2, wrong).stderr, &["--stream"]);
    }
}

/// The test plays the program, with each start's key.
fn program(model: &Mock) -> Rig {
    let script = "echo $OPENAI_BASE_URL $OPENAI_API_KEY > door; sleep 600";
    Rig::serving(&format!(
        "{}[programs.own]\ncommand = ['sh', '-c', '{script}']\neffect = 'idempotent'",
        provider(model)
    ))
}

fn ask_as_program(rig: &Rig) -> impl Iterator<Item = String> + use<> {
    let door = rig.until_written("door");
    let ((url, key), body) = (door.trim().split_once(' ').unwrap(), r#"{"model":"m","stream":true}"#);
    let mut stream = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
    let head = format!("POST /gateway/p/chat/completions HTTP/1.1\r\nconnection: close\r\nx-api-key: {key}");
    write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    BufReader::new(stream).lines().map_while(Result::ok)
}

fn restart(rig: &mut Rig) {
    std::fs::remove_file(rig.path("door")).unwrap();
    rig.crash();
}

#[test]
fn a_programs_stream_is_live_and_is_journalled_before_its_end_is_seen() {
    let latch = Latch::default();
    let go_on = latch.clone();
    let model = Mock::counting(move |before, _| if before == 0 { streams(word("Wrong")) } else { greets(&go_on) });
    let mut rig = program(&model);
    let id = rig.submit("own", json!({}));
    let broken: Vec<_> = ask_as_program(&rig).collect();
    assert!(broken.concat().contains("Wrong") && !broken.contains(&"0".into()), "it is cut, not ended: {broken:?}");

    let mut live = ask_as_program(&rig);
    assert!(live.any(|line| line.contains("Hello")));
    latch.open();
    assert!(live.any(|line| line.contains("\"stop\"")));
    restart(&mut rig);
    assert_mentions(&ask_as_program(&rig).collect::<String>(), &["x-rienda-replayed", "Hello", " there", "[DONE]"]);
    assert_eq!((model.count(), &rig.job(&id)["failures"][0]["class"]), (2, &json!("network")));
}

#[test]
fn a_stream_that_its_program_leaves_is_still_journalled_unless_the_program_ends() {
    let latch = Latch::default();
    let go_on = latch.clone();
    let model = Mock::new(move |_| greets(&go_on));
    let rig = program(&model);
    let id = rig.submit("own", json!({}));
    assert!(ask_as_program(&rig).any(|line| line.contains("Hello")));
    latch.open();
    crate::support::until_true("the answer to be kept", || rig.job(&id)["usage"]["output_tokens"] == 5);

    model.answer(|_| greets(&Latch::default()));
    assert!(ask_as_program(&rig).any(|line| line.contains("Hello")));
    rig.ask(&["cancel", &id]);
    crate::support::until_true("its permit to be free", || rig.ask(&["status"])[0]["lanes"][0]["in_flight"] == 0);
}
