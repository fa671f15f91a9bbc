//! The gateway, as an SDK sees it. `tests/sdks` tries the real ones.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};

use serde_json::json;

use crate::support::{Mock, Reply, Rig, until_true};

const ASK: &str = r#"{"model": "m",  "messages": [{"role": "user", "content": "hi"}]}"#;
const CHAT: &str = "POST /gateway/p/chat/completions";
const TOKEN: [(&str, &str); 1] = [("authorization", "Bearer the-token")];
const EVENTS: &str = "HTTP/1.1 200 -\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";
const WORD: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"first\"}}]}\n\n";

fn gateway(api: &str, provider: &Mock, more: &str) -> Rig {
    Rig::serving(&format!(
        r#"daemon = {{ listen = "127.0.0.1:0", token = "the-token" }}
           retry.base = "5ms"
           [providers.p]
           api = "{api}"
           base_url = "{}/base"
           api_key = "the-real-key"
           ramp = false
           {more}"#,
        provider.url
    ))
}

fn streaming(events: &'static str) -> Reply {
    Reply::raw(move |stream| write!(stream, "{EVENTS}{events}"))
}

fn open_stream(rig: &Rig) -> TcpStream {
    let mut stream = TcpStream::connect(rig.address()).unwrap();
    let head = "host: x\r\nconnection: close\r\nauthorization: Bearer the-token";
    write!(stream, "{CHAT} HTTP/1.1\r\n{head}\r\ncontent-length: {}\r\n\r\n{ASK}", ASK.len()).unwrap();
    stream
}

fn read_through(stream: &mut TcpStream, marker: &str) {
    let mut seen = Vec::new();
    while !seen.ends_with(marker.as_bytes()) {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        seen.extend(byte);
    }
}

fn lane(rig: &Rig) -> serde_json::Value {
    rig.ask(&["status"])[0]["lanes"][0].clone()
}

#[test]
fn the_token_is_taken_wherever_an_sdk_puts_it_and_never_passed_on() {
    let provider = Mock::new(Reply::chat);
    let rig = gateway("openai", &provider, "");
    for header in ["x-api-key", "x-goog-api-key", "api-key"] {
        assert_eq!(rig.http(CHAT, &[(header, "the-token")], ASK).0, 200);
    }
    assert_eq!(rig.http(&format!("{CHAT}?alt=sse&key=the-token"), &[], ASK).0, 200);
    assert_eq!(rig.http(CHAT, &[("authorization", "Bearer wrong")], ASK).0, 401);
    assert_eq!(provider.requests().len(), 4);
    for request in provider.requests() {
        assert_eq!((&*request.headers["authorization"], &*request.body), ("Bearer the-real-key", ASK.as_bytes()));
        assert!(!format!("{} {:?}", request.path, request.headers).contains("the-token"));
    }
    assert_eq!(provider.requests()[3].path, "/base/chat/completions?alt=sse");
}

#[test]
fn no_path_reaches_outside_the_base_url() {
    let provider = Mock::new(|_| Reply::json(200, json!({"data": []})));
    let rig = gateway("openai", &provider, "");
    for path in ["../x", "a/../../x", "%2e%2e/x", "..%2fx", "%252e%252e/x", "..;/x", "a%5c..%5c..%5cx"] {
        assert_eq!(rig.http(&format!("GET /gateway/p/{path}"), &TOKEN, "").0, 400, "{path}");
    }
    assert_eq!(rig.http("GET /gateway/p/models", &TOKEN, "").0, 200);
    assert_eq!(provider.requests().iter().map(|it| &*it.path).collect::<Vec<_>>(), ["/base/models"]);
}

#[test]
fn a_final_error_tells_sdks_not_to_retry_and_hides_the_key() {
    let provider = Mock::new(|_| Reply::json(500, json!({"error": {"message": "broken for the-real-key"}})));
    let rig = gateway("openai", &provider, "breaker = false");
    let (status, response) = rig.http(CHAT, &TOKEN, ASK);
    assert_eq!((status, provider.requests().len()), (500, 4));
    assert!(response.contains("x-should-retry: false") && response.contains("broken for [secret]"), "{response}");

    assert_eq!(rig.http("POST /gateway/p/batches", &TOKEN, "{}").0, 500);
    assert_eq!(provider.requests().len(), 5, "a request that creates something is sent once");
}

#[test]
fn a_request_that_creates_something_is_sent_once_even_if_it_names_a_model() {
    let provider = Mock::new(|_| Reply::error(500, "server_error"));
    let rig = gateway("openai", &provider, "breaker = false");
    for (request, sends) in [
        ("POST /gateway/p/fine_tuning/jobs", 1),
        ("POST /gateway/p/v1beta/models/m:batchGenerateContent", 1),
        ("POST /gateway/p/threads/t/messages", 1),
        ("POST /gateway/p/v1/messages", 4),
        ("POST /gateway/p/v1/messages/count_tokens", 4),
        ("POST /gateway/p/moderations", 4),
        ("GET /gateway/p/models", 4),
        (CHAT, 4),
    ] {
        let before = provider.count();
        assert_eq!((rig.http(request, &TOKEN, ASK).0, provider.count() - before), (500, sends), "{request}");
    }

    let provider = Mock::counting(|before, _| match before {
        0 => Reply::with_headers(429, &[("retry-after-ms", "1")], "{}"),
        _ => Reply::json(200, json!({})),
    });
    let (status, _) = gateway("openai", &provider, "").http("POST /gateway/p/images/generations", &TOKEN, ASK);
    assert_eq!((status, provider.count()), (200, 2), "a rate limit shows that nothing was made");
}

#[test]
fn a_halted_lane_fails_fast_in_the_apis_own_shape() {
    let broke = json!({"type": "error", "error": {"type": "billing_error", "message": "no funds"}});
    let provider = Mock::new(move |_| Reply::json(402, broke.clone()));
    let rig = gateway("anthropic", &provider, "");
    assert_eq!(rig.http("POST /gateway/p/v1/messages", &TOKEN, ASK).0, 402);
    let (status, response) = rig.http("POST /gateway/p/v1/messages", &TOKEN, ASK);
    assert_eq!((status, provider.requests().len()), (429, 1));
    assert!(
        response.contains(r#"{"type":"error","error":{"type":"rate_limit_error""#)
            && response.contains("provider resume p")
    );
}

#[test]
fn the_wait_for_a_lane_is_bounded() {
    let provider = Mock::new(Reply::chat);
    let rig = gateway("openai", &provider, "limits.rpm = 1\nmax_wait = \"300ms\"");
    assert_eq!(rig.http(CHAT, &TOKEN, ASK).0, 200);
    let (status, response) = rig.http(CHAT, &TOKEN, ASK);
    assert!(status == 429 && response.contains("max_wait") && provider.requests().len() == 1, "{response}");
}

#[test]
fn a_stream_is_relayed_as_it_arrives_and_settled_on_its_usage() {
    let was_read = Arc::new(Barrier::new(2));
    let go_on = was_read.clone();
    let provider = Mock::new(move |_| {
        let go_on = go_on.clone();
        Reply::raw(move |stream| {
            write!(stream, "{EVENTS}{WORD}")?;
            go_on.wait();
            write!(
                stream,
                "data: {}\n\ndata: [DONE]\n\n",
                json!({"usage": {"prompt_tokens": 700, "completion_tokens": 77}})
            )
        })
    });
    let rig = gateway("openai", &provider, "limits.tpd = 100_000\nday_timezone = \"UTC\"");
    let mut stream = open_stream(&rig);
    read_through(&mut stream, "first");
    was_read.wait();
    read_through(&mut stream, "[DONE]");
    until_true("the usage to be settled", || lane(&rig)["limits"][0]["used"] == 777.0);
}

#[test]
fn an_error_as_the_first_event_is_retried_and_a_later_one_reaches_the_lane() {
    let is_first = AtomicBool::new(true);
    let provider = Mock::new(move |_| match is_first.swap(false, Ordering::Relaxed) {
        true => streaming("data: {\"error\":{\"code\":503,\"message\":\"busy\"}}\n\n"),
        false => Reply::raw(|stream| {
            write!(stream, "{EVENTS}{WORD}")?;
            write!(stream, "data: {}\n\n", json!({"error": {"code": "insufficient_quota", "message": "empty"}}))
        }),
    });
    let rig = gateway("openai", &provider, "");
    let (status, response) = rig.http(CHAT, &TOKEN, ASK);
    assert!(status == 200 && response.contains("first") && response.contains("empty") && !response.contains("busy"));
    assert_eq!((provider.requests().len(), &lane(&rig)["reason"]), (2, &json!("quota")));
}

#[test]
fn a_stream_that_stalls_or_stops_early_is_cut_and_not_ended() {
    let stalls =
        |_: &_| Reply::raw(|stream| write!(stream, "{EVENTS}{WORD}").and_then(|()| stream.read(&mut [0]).map(drop)));
    for provider in [Mock::new(stalls), Mock::new(|_| streaming(WORD))] {
        let rig = gateway("openai", &provider, "timeout = \"2s\"");
        let mut response = String::new();
        open_stream(&rig).read_to_string(&mut response).unwrap();
        assert!(response.contains("first") && !response.ends_with("0\r\n\r\n"), "{response}");
        assert!(lane(&rig)["last_failure"].is_string() && provider.requests().len() == 1);
    }
}

#[test]
fn a_client_that_leaves_frees_its_permit() {
    let provider = Mock::new(|_| Reply::never());
    let rig = gateway("openai", &provider, "limits.concurrency = 1\ntimeout = \"10m\"");
    let leaving = open_stream(&rig);
    until_true("the request to be sent", || provider.requests().len() == 1);
    provider.answer(Reply::chat);
    drop(leaving);
    assert_eq!(rig.http(CHAT, &TOKEN, ASK).0, 200);
}

#[test]
fn a_rate_limit_that_follows_only_the_opening_of_a_stream_is_retried() {
    const OPENING: &str = "data: {\"type\":\"response.created\"}\n\ndata: {\"type\":\"response.in_progress\"}\n\n";
    let provider = Mock::counting(|before, _| {
        Reply::raw(move |stream| {
            write!(stream, "{EVENTS}{OPENING}")?;
            // So that the opening arrives alone.
            std::thread::sleep(std::time::Duration::from_millis(100));
            let error = json!({"type": "error", "code": "rate_limit_exceeded", "message": "Try again in 5ms."});
            write!(stream, "data: {}\n\n", if before == 0 { error } else { json!({"type": "response.completed"}) })
        })
    });
    let (status, response) = gateway("openai", &provider, "").http("POST /gateway/p/responses", &TOKEN, ASK);
    assert_eq!((status, provider.count(), response.matches("response.created").count()), (200, 2, 1));
    assert!(response.contains("response.completed") && !response.contains("rate_limit"), "{response}");
}

#[test]
fn a_provider_that_forbids_a_retry_is_obeyed() {
    let provider = Mock::new(|_| Reply::with_headers(500, &[("x-should-retry", "false")], "{}"));
    assert_eq!((gateway("openai", &provider, "").http(CHAT, &TOKEN, ASK).0, provider.count()), (500, 1));
}

#[test]
fn a_client_that_stops_reading_loses_its_permit_and_its_stream() {
    let provider = Mock::new(|_| {
        Reply::raw(|stream| {
            write!(stream, "{EVENTS}{WORD}")?;
            let padding = format!(": {}\n\n", "x".repeat(60_000));
            std::iter::repeat(padding).try_for_each(|padding| stream.write_all(padding.as_bytes()))
        })
    });
    let rig = gateway("openai", &provider, "limits.concurrency = 1\ntimeout = '2s'");
    let mut stalled = open_stream(&rig);
    read_through(&mut stalled, "first");
    provider.answer(Reply::chat);
    assert_eq!(rig.http(CHAT, &TOKEN, ASK).0, 200);

    let mut rest = Vec::new();
    stalled.read_to_end(&mut rest).unwrap();
    assert!(!rest.ends_with(b"0\r\n\r\n") && lane(&rig)["last_failure"].is_null());
}

#[test]
fn large_requests_wait_for_room_and_small_ones_pass_them() {
    let provider = Mock::new(Reply::chat);
    let rig = gateway("openai", &provider, "max_wait = '1s'");
    // The daemon has made room for an upload by the time that it has taken this much of it.
    let uploads = [(); 4].map(|()| {
        let mut stream = TcpStream::connect(rig.address()).unwrap();
        let head = format!("{CHAT} HTTP/1.1\r\nauthorization: Bearer the-token\r\ncontent-length: {}", 32 << 20);
        write!(stream, "{head}\r\n\r\n{}", " ".repeat(20 << 20)).unwrap();
        stream
    });
    let large = ASK.replace("hi", &"x".repeat(33 << 10));
    let (status, response) = rig.http(CHAT, &TOKEN, &large);
    assert!(status == 429 && response.contains("128 MiB"), "{response}");
    assert_eq!(rig.http(CHAT, &TOKEN, ASK).0, 200);

    drop(uploads);
    until_true("the room to be free", || rig.http(CHAT, &TOKEN, &large).0 == 200);
    assert_eq!(provider.requests().pop().unwrap().body, large.as_bytes());
}

#[test]
fn half_an_emoji_passes_unchanged_and_hides_no_usage() {
    const ANSWER: &str =
        r#"{"choices":[{"message":{"content":"\ud83d"}}],"usage":{"prompt_tokens":700,"completion_tokens":77}}"#;
    let provider = Mock::new(|_| Reply::with_headers(200, &[], ANSWER));
    let rig = gateway("openai", &provider, "limits.tpd = 100_000\nday_timezone = 'UTC'");
    assert!(rig.http(CHAT, &TOKEN, &ASK.replace("hi", r"\ud83d")).1.ends_with(ANSWER));
    until_true("the usage to be settled", || lane(&rig)["limits"][0]["used"] == 777.0);
}
