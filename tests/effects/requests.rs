//! What an HTTP tool is sent, and how its answer is read.

use std::io::Write;

use serde_json::json;

use super::{once_with, order, serving};
use crate::support::{Mock, QUICK, Reply, Rig, assert_mentions, fate, one_step};

fn serving_at(url: &str, keys: &str) -> Rig {
    Rig::serving(&format!("{QUICK}[tools.t]\nurl = '{url}'\n{keys}{}", one_step("t")))
}

#[test]
fn a_value_cannot_leave_its_place_in_the_url_or_the_body() {
    let tool = Mock::tool();
    let url = tool.url.clone() + "/orders/{{ args.order }}/pay?by={{ job.input.user }}";
    let rig = serving_at(&url, "method = 'PUT'\nbody = { note = 'for {{ args.order }}', count = '{{ job.input.n }}' }");
    rig.outcome("t", json!({"order": "../\"a\"?b#c", "user": "x&admin=1", "n": 2}));

    let request = tool.requests().remove(0);
    assert_eq!((&*request.method, &*request.path), ("PUT", "/orders/..%2F%22a%22%3Fb%23c/pay?by=x%26admin%3D1"));
    assert_eq!(request.json(), json!({"note": "for ../\"a\"?b#c", "count": 2}));

    let job = rig.outcome("t", json!({"order": "..", "user": "x", "n": 2}));
    assert_eq!((fate(&job), tool.count()), ("dead tool".into(), 1));
}

#[test]
fn a_value_cannot_add_a_header_or_read_a_secret() {
    let tool = Mock::tool();
    let rig = serving(&tool, "headers = { x-order = '{{ args.order }}' }");
    rig.outcome("t", json!({"order": "${PATH}"}));
    assert_eq!(tool.requests()[0].headers["x-order"], "${PATH}");

    let job = rig.outcome("t", json!({"order": "A\r\nx-admin: yes"}));
    assert_eq!((fate(&job), tool.count()), ("dead tool".into(), 1));
    assert_mentions(&job["message"], &["x-order"]);
}

#[test]
fn a_get_takes_its_arguments_in_the_query() {
    let tool = Mock::tool();
    serving(&tool, "method = 'GET'").outcome("t", json!({"order": "a&b"}));
    let request = tool.requests().remove(0);
    assert_eq!((&*request.path, request.body.len()), ("/?order=a%26b", 0));
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = Mock::tool();
    let location = elsewhere.url.clone();
    let tool = Mock::new(move |_| Reply::with_headers(307, &[("location", &location)], ""));
    assert_eq!(fate(&serving(&tool, "").outcome("t", order())), "held in_doubt");
    assert_eq!((tool.count(), elsewhere.count()), (1, 0));
}

#[test]
fn a_429_is_sent_again_after_the_wait_that_it_states() {
    let tool = once_with(|| Reply::with_headers(429, &[("retry-after", "1")], "slow down"));
    let job = serving(&tool, "").outcome("t", order());
    assert_eq!((fate(&job), &job["failures"][0]["wait_s"]), ("done".into(), &json!(1.0)));
    let at = |time: &serde_json::Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond();
    assert!(at(&job["finished_at"]) - at(&job["failures"][0]["at"]) >= 1000);
}

#[test]
fn a_2xx_is_a_success_whatever_its_body() {
    let tool = Mock::counting(|sent, _| match sent {
        0 => Reply::with_headers(200, &[], "{not JSON"),
        1 => Reply::raw(|stream| stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 900\r\n\r\n12")),
        _ => Reply::with_headers(200, &[], "x".repeat(5 << 20)),
    });
    let rig = serving(&tool, "");
    let run = |()| rig.ask(&["run", "t", "--input", &order().to_string()])[0]["output"].as_str().unwrap().to_owned();
    let [text, broken, huge] = [(); 3].map(run);
    assert_eq!((&*text, &*broken), ("{not JSON", "12\n[the rest of the result was cut off]"));
    assert!(huge.len() < 5 << 20 && huge.ends_with("cut off]"));
    assert_eq!(tool.count(), 3);
}
