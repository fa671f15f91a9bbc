use std::io::{Read, Write};
use std::net::TcpStream;

use hmac::{Hmac, KeyInit, Mac};
use nix::sys::signal::Signal;
use serde_json::json;

use super::*;

const HOOKS: &str = r#"
    [webhooks]
    slack = { verify = "slack", secret = "s3cret", run = "b" }
    whatsapp = { verify = "whatsapp", secret = "s3cret", verify_token = "chosen", run = "b" }
    commands = { verify = "slack", secret = "s3cret", run = "b", when = "{{ input.command }}" }
    unset = { verify = "slack", secret = "${UNSET}", run = "b" }
    [agents.b]
    model = "p/m""#;

/// Its model never answers, so no response can have waited for one.
fn rig() -> Rig {
    Rig::serving(&config(&Mock::new(|_| Reply::never()), HOOKS))
}

fn sign(secret: &str, text: &str) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    hex::encode(mac.chain_update(text).finalize().into_bytes())
}

fn slack_signed(rig: &Rig, secret: &str, age: i64, body: &str) -> (u16, String) {
    let time = (jiff::Timestamp::now().as_second() - age).to_string();
    let signature = format!("v0={}", sign(secret, &format!("v0:{time}:{body}")));
    rig.http("POST /hooks/slack", &[("x-slack-request-timestamp", &time), ("x-slack-signature", &signature)], body)
}

fn slack(rig: &Rig, body: &str) -> (u16, String) {
    slack_signed(rig, "s3cret", 0, body)
}

fn message(event_id: &str) -> String {
    json!({"event_id": event_id, "event": {"type": "message", "channel": "C1", "ts": "1.5", "text": "hi"}}).to_string()
}

#[test]
fn a_delivery_that_is_not_verified_gets_401_and_stores_nothing() {
    let rig = rig();
    assert_eq!(rig.http("POST /hooks/slack", &[], &message("Ev1")).0, 401);
    assert_eq!(slack_signed(&rig, "wrong", 0, &message("Ev1")).0, 401);
    assert_eq!(slack_signed(&rig, "s3cret", 600, &message("Ev1")).0, 401);
    assert_eq!(rig.http("POST /hooks/other", &[], "{}").0, 404);
    assert_eq!(rig.http("POST /hooks/unset", &[], "{}").0, 503);
    assert!(jobs(&rig).is_empty());
}

#[test]
fn one_message_is_one_job_however_it_comes_again_and_across_a_crash() {
    let mut rig = rig();
    let (status, first) = slack(&rig, &message("Ev1"));
    assert_eq!(status, 200);
    rig.stop(Signal::SIGKILL);
    rig.serve();
    for event_id in ["Ev1", "Ev2"] {
        assert_eq!(body(&slack(&rig, &message(event_id)).1), body(&first));
    }
    assert_eq!(body(&first), json!({"jobs": column(&jobs(&rig), "id")}).to_string());
}

#[test]
fn a_delivery_of_several_messages_is_several_jobs() {
    let rig = rig();
    for ids in [["a", "b"], ["b", "c"]] {
        let value = json!({"messages": ids.map(|id| json!({"id": id, "from": "1"})), "statuses": [{"id": "s"}]});
        let delivery = json!({"entry": [{"changes": [{"value": value}]}]}).to_string();
        let signature = format!("sha256={}", sign("s3cret", &delivery));
        assert_eq!(rig.http("POST /hooks/whatsapp", &[("x-hub-signature-256", &signature)], &delivery).0, 200);
    }
    assert_eq!(column(&jobs(&rig), "key"), ["whatsapp:a", "whatsapp:b", "whatsapp:c"]);
}

#[test]
fn handshakes_are_echoed_as_text_to_those_who_know_the_secret() {
    let rig = rig();
    let challenge = json!({"type": "url_verification", "challenge": "<b>1"}).to_string();
    let subscribe = |hook: &str, token: &str| {
        let query = format!("hub.mode=subscribe&hub.verify_token={token}&hub.challenge=%3Cb%3E1");
        rig.http(&format!("GET /hooks/{hook}?{query}"), &[], "")
    };
    for (status, response) in [slack(&rig, &challenge), subscribe("whatsapp", "chosen")] {
        assert_eq!((status, body(&response)), (200, "<b>1"));
        assert!(response.contains("content-type: text/plain") && response.contains("nosniff"), "{response}");
    }
    assert_eq!(slack_signed(&rig, "wrong", 0, &challenge).0, 401);
    assert_eq!(subscribe("whatsapp", "wrong").0, 403);
    assert_eq!(subscribe("slack", "").0, 403);
    assert!(jobs(&rig).is_empty());
}

#[test]
fn a_store_that_cannot_commit_asks_for_the_delivery_again() {
    let rig = rig();
    let other = rusqlite::Connection::open(rig.path("state/rienda.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(slack(&rig, &message("Ev1")).0, 503);
    drop(other);
    assert!(jobs(&rig).is_empty());
    assert_eq!(slack(&rig, &message("Ev1")).0, 200);
    assert_eq!(jobs(&rig).len(), 1);
}

/// Begins a request, and sends no more.
fn begin(address: &str, start: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "POST /hooks/slack HTTP/1.1\r\nhost: h\r\n{start}").unwrap();
    stream
}

fn until_closed(mut stream: TcpStream) -> String {
    let mut response = String::new();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn a_request_that_is_too_large_or_too_deep_is_refused() {
    let rig = rig();
    let mut status = [0; 12];
    begin(&rig.address(), &format!("x: {}\r\n\r\n", "x".repeat(66_000))).read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 431");
    let declared = until_closed(begin(&rig.address(), "content-length: 8388609\r\n\r\n"));
    let chunk = format!("transfer-encoding: chunked\r\n\r\n800001\r\n{}", "x".repeat(0x80_0001));
    for response in [declared, until_closed(begin(&rig.address(), &chunk))] {
        assert!(response.starts_with("HTTP/1.1 413") && response.contains("8 MiB"), "{response}");
    }
    for depth in [65, 100_000] {
        assert_eq!(slack(&rig, &("[".repeat(depth) + &"]".repeat(depth))).0, 400);
    }
    assert!(jobs(&rig).is_empty());
}

#[test]
fn slow_senders_are_cut_off_and_hold_nobody_up() {
    let rig = rig();
    let address = rig.address();
    let slow_heads: Vec<_> = (0..50).map(|_| begin(&address, "x-half")).collect();
    let slow_bodies: Vec<_> = (0..50).map(|_| begin(&address, "content-length: 9\r\n\r\n{")).collect();
    assert_eq!(slack(&rig, &message("Ev1")).0, 200);
    assert_eq!(jobs(&rig).len(), 1);
    slow_heads.into_iter().for_each(|stream| assert_eq!(until_closed(stream), ""));
    slow_bodies.into_iter().for_each(|stream| assert!(until_closed(stream).starts_with("HTTP/1.1 408")));
}

#[test]
fn a_slash_command_gets_an_empty_answer_since_slack_would_show_any_other() {
    let (rig, time, body) = (rig(), jiff::Timestamp::now().as_second().to_string(), "command=%2Fask&text=hi");
    let signature = format!("v0={}", sign("s3cret", &format!("v0:{time}:{body}")));
    let headers = [
        ("content-type", "application/x-www-form-urlencoded"),
        ("x-slack-request-timestamp", &time),
        ("x-slack-signature", &signature),
    ];
    let (status, response) = rig.http("POST /hooks/commands", &headers, body);
    assert!(status == 200 && response.contains("content-length: 0\r\n"), "{response}");
    assert_eq!(jobs(&rig)[0]["input"]["text"], "hi");
}
