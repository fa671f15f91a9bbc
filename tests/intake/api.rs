use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::json;

use super::*;

const TOKEN: (&str, &str) = ("authorization", "Bearer t0ken");

fn rig(model: &Mock) -> Rig {
    let mut rig = Rig::new(&config(model, ""));
    rig.env.insert("TOKEN".into(), "t0ken".into());
    rig.serve();
    rig
}

fn call(rig: &Rig, request: &str, headers: &[(&str, &str)], sent: &str) -> (u16, Value) {
    let (status, response) = rig.http(request, &[&[TOKEN], headers].concat(), sent);
    (status, serde_json::from_str(body(&response)).unwrap())
}

fn job(text: &str) -> String {
    json!({"task": "a", "input": {"text": text}}).to_string()
}

fn submit(rig: &Rig, text: &str) -> String {
    call(rig, "POST /v1/jobs", &[], &job(text)).1["id"].as_str().unwrap().to_owned()
}

/// Every operation in the OpenAPI document, as `"POST /path"`.
fn operations(rig: &Rig) -> Vec<String> {
    let document = call(rig, "GET /openapi.json", &[], "").1;
    let of_path = |(path, item): (&String, &Value)| -> Vec<_> {
        item.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())).collect()
    };
    document["paths"].as_object().unwrap().iter().flat_map(of_path).map(|it| it.replace("{id}", "x")).collect()
}

#[test]
fn every_route_needs_the_token_and_is_closed_where_none_is_set() {
    let (open, closed) = (rig(&model()), Rig::serving(&config(&model(), "")));
    let operations = operations(&open);
    assert!(operations.contains(&"POST /v1/jobs".into()) && operations.contains(&"GET /v1/events".into()));
    for request in operations.iter().map(String::as_str).chain(["GET /openapi.json"]) {
        for headers in [&[][..], &[("authorization", "Bearer ")], &[("authorization", "Bearer t0kem")]] {
            assert_eq!(open.http(request, headers, "").0, 401, "{request}");
        }
        let (status, response) = closed.http(request, &[TOKEN], "");
        assert!(status == 401 && response.contains("closed until `token` is set"), "{request}: {response}");
    }
    assert_eq!(closed.http("GET /healthz", &[], "").0, 200);
    assert_eq!(call(&open, "POST /v1/reload", &[], "").0, 404);
}

#[test]
fn an_idempotency_key_makes_one_job_and_is_refused_with_another_input() {
    let rig = rig(&model());
    let post = |key, text| call(&rig, "POST /v1/jobs", &[("idempotency-key", key)], &job(text));
    let (first, again, other) = (post("k1", "x"), post("\"k1\"", "x"), post("k1", "y"));
    assert_eq!((first.0, again.0, other.0), (201, 200, 422));
    assert_eq!(again.1["id"], first.1["id"]);
    assert_eq!(other.1["error"]["code"], "key_reused");
    assert_eq!(column(&jobs(&rig), "key"), ["k1"]);
}

#[test]
fn a_wrong_request_is_told_why_and_stores_nothing() {
    let rig = rig(&model());
    let deep = format!(r#"{{"task": "a", "input": {}{}}}"#, "[".repeat(65), "]".repeat(65));
    for (request, sent, why) in [
        ("POST /v1/jobs", "[]", "must be a JSON object"),
        ("POST /v1/jobs", r#"{"task": "b", "input": {}}"#, "no task `b`"),
        ("POST /v1/jobs", r#"{"task": "a", "input": {}}"#, "`input.text` is missing"),
        ("POST /v1/jobs", r#"{"task": "a", "input": {"text": 1}, "treat": "t"}"#, "unknown field `treat`"),
        ("POST /v1/jobs", r#"{"task": "a", "input": {"text": 1}, "key": ""}"#, "1 to 512 bytes"),
        ("POST /v1/jobs", &deep, "nested more than 64 deep"),
        ("GET /v1/jobs?limit=1001", "", "from 1 to 1000"),
        ("GET /v1/jobs/x/wait?timeout=301", "", "from 0 to 300"),
        ("GET /v1/events?kind=finish", "", "did you mean `finished`"),
    ] {
        let (status, answer) = call(&rig, request, &[], sent);
        assert!(status == 400 && answer["error"]["message"].as_str().unwrap().contains(why), "{sent}: {answer}");
    }
    assert_eq!(call(&rig, "GET /v1/jobs/x", &[], "").0, 404);
    assert!(jobs(&rig).is_empty());
}

#[test]
fn wait_answers_when_the_time_is_up_or_the_job_is_done() {
    let (model, latch) = latched_model();
    let rig = rig(&model);
    let id = submit(&rig, "x");
    let (status, early) = call(&rig, &format!("GET /v1/jobs/{id}/wait?timeout=1"), &[], "");
    assert_eq!((status, &early["finished_at"]), (200, &Value::Null));
    latch.set(()).unwrap();
    assert_eq!(call(&rig, &format!("GET /v1/jobs/{id}/wait?timeout=60"), &[], "").1["output"], "done x");
    let read = call(&rig, &format!("GET /v1/jobs/{id}"), &[], "").1;
    assert_eq!(column(read["journal"].as_array().unwrap(), "kind"), ["asked", "answered", "finished"]);
    assert_eq!(call(&rig, &format!("POST /v1/jobs/{id}/cancel"), &[], "").0, 409);
}

#[test]
fn a_job_that_is_cancelled_while_it_waits_never_runs() {
    let model = model();
    let rig = rig(&model);
    rig.ask(&["provider", "pause", "p"]);
    let (cancelled, kept) = (submit(&rig, "cancelled"), submit(&rig, "kept"));
    assert_eq!(call(&rig, &format!("POST /v1/jobs/{cancelled}/cancel"), &[], "").0, 200);
    rig.ask(&["provider", "resume", "p"]);
    assert_eq!(column(&[rig.settled(&cancelled), rig.settled(&kept)], "state"), ["cancelled", "done"]);
    assert_eq!(prompts(&model), ["kept"]);
}

#[test]
fn pages_list_each_job_once() {
    let rig = rig(&model());
    let ids = ["x", "y", "z"].map(|text| submit(&rig, text));
    let (mut pages, mut after) = (Vec::new(), json!(0));
    while !after.is_null() {
        let page = call(&rig, &format!("GET /v1/jobs?limit=2&after={after}"), &[], "").1;
        pages.push(column(page["jobs"].as_array().unwrap(), "id"));
        after = page["next"].clone();
    }
    assert_eq!(pages, [&ids[..2], &ids[2..], &[]]);
}

#[test]
fn events_stream_as_they_happen() {
    let rig = rig(&model());
    let mut stream = TcpStream::connect(rig.address()).unwrap();
    write!(stream, "GET /v1/events?kind=asked,finished HTTP/1.0\r\n{}: {}\r\n\r\n", TOKEN.0, TOKEN.1).unwrap();
    // Bounded, since a stream that lacks the events still sends keep-alives.
    let mut lines = BufReader::new(stream).lines().map(Result::unwrap).take(20);
    assert!(lines.any(|line| line == "content-type: text/event-stream"));
    let id = submit(&rig, "x");
    let events = lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok());
    let events: Vec<Value> = events.take(2).collect();
    assert_eq!(column(&events, "kind"), ["asked", "finished"]);
    assert_eq!(column(&events, "job"), [id.clone(), id]);
}

#[test]
fn half_an_emoji_is_read_in_a_body_an_argument_a_row_and_a_models_answer() {
    let answer = r#"{"choices":[{"message":{"role":"assistant","content":"ok \ud83d"},"finish_reason":"stop"}]}"#;
    let model = Mock::new(move |_| Reply::with_headers(200, &[], answer));
    let (rig, input) = (rig(&model), r#"{"text": "cut \ude00"}"#);
    let (_, job) = call(&rig, "POST /v1/jobs", &[], &format!(r#"{{"task": "a", "input": {input}}}"#));
    assert_eq!(rig.settled(job["id"].as_str().unwrap())["output"], "ok \u{fffd}");
    rig.write("rows.jsonl", input);
    rig.ask(&["run", "a", "--file", "rows.jsonl"]);
    rig.ask(&["run", "a", "--input", input]);
    assert_eq!(model.requests().iter().flat_map(said).collect::<Vec<_>>(), ["cut \u{fffd}"; 3]);
}
