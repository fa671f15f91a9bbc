//! What an HTTP tool is sent, and how its answer is read.

use std::io::Write;

use serde_json::json;

use super::{once_with, order, paid, serving};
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

#[test]
fn a_list_in_a_query_repeats_its_name_and_a_null_is_left_out() {
    let tool = Mock::tool();
    let rig = serving(&tool, "method = 'GET'");
    for order in [json!(["red", "a&b", 3]), json!([]), json!(null), json!({"a": 1})] {
        rig.outcome("t", json!({"order": order}));
    }
    assert_eq!(tool.paths(), ["/?order=red&order=a%26b&order=3", "/", "/", "/?order=%7B%22a%22%3A1%7D"]);
}

#[test]
fn a_body_is_a_form_if_its_content_type_says_so() {
    let tool = Mock::tool();
    let keys = "headers.Content-Type = 'application/x-www-form-urlencoded'\nbody = '{{ args.order }}'";
    let rig = serving(&tool, keys);
    let order = json!({
        "note": "a+b&c=é", "gone": null, "expand[]": ["x", "y"], "metadata": {"paid": true}, "items": [{"tax": ["t"]}],
    });
    rig.outcome("t", json!({"order": order}));
    let request = tool.requests().remove(0);
    let pairs: Vec<_> = form_urlencoded::parse(&request.body).map(|(name, value)| format!("{name} {value}")).collect();
    assert_eq!(pairs, ["note a+b&c=é", "expand[] x", "expand[] y", "metadata[paid] true", "items[0][tax][0] t"]);
    assert_eq!(request.headers["content-type"], "application/x-www-form-urlencoded");

    assert_mentions(&rig.outcome("t", json!({"order": "text"}))["message"], &["a form is made from a table"]);
    assert_eq!(tool.count(), 1);
}

#[test]
fn an_answer_is_read_in_the_charset_that_it_names() {
    let tool = Mock::tool();
    let rig = serving(&tool, "");
    for (status, content_type, body, field, expected) in [
        (200, "text/plain; charset=ISO-8859-1", &b"caf\xe9"[..], "output", "café"),
        (200, "application/json;charset=\"Shift_JIS\"", b"\"\x93\x8c\x8b\x9e\"", "output", "東京"),
        (200, "application/json", b"\xef\xbb\xbf\"caf\xc3\xa9 \\ud83d\"", "output", "café \u{fffd}"),
        (422, "text/plain; charset=windows-1252", b"5 \x80 short", "message", "5 € short"),
    ] {
        let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-type: {content_type}\r\n\r\n");
        let whole = [head.as_bytes(), body].concat();
        tool.answer(move |_| {
            let whole = whole.clone();
            Reply::raw(move |stream| stream.write_all(&whole))
        });
        let said = rig.outcome("t", order())[field].take();
        assert!(said.as_str().unwrap().ends_with(expected), "{said}");
    }
}

#[test]
fn outcomes_can_read_the_body() {
    let outcomes = r#"
        outcomes.refused = ["{{ result.ok == false or result.errors }}"]
        outcomes.not_run = ["{{ result.error == 'ratelimited' }}"]
        outcomes.done = ["{{ result.error == 'already_reacted' }}", "{{ status == 400 and result.code == 'duplicate' }}"]
        outcomes.unknown = ["{{ result.error in ['internal_error'] }}", "{{ result.odd and result.odd / 0 is odd }}"]
    "#;
    let tool = Mock::tool();
    let rig = serving(&tool, outcomes);
    let no = |error: &str| json!({"ok": false, "error": error});
    for (status, body, expected, sends) in [
        (200, json!({"ok": true}), "done", 1),
        (200, no("channel_not_found"), "dead tool", 1),
        (200, json!({"errors": [{"message": "no"}]}), "dead tool", 1),
        (200, no("already_reacted"), "done", 1),
        (200, no("ratelimited"), "done", 2),
        (200, no("internal_error"), "held in_doubt", 1),
        (500, no("channel_not_found"), "held in_doubt", 1),
        (400, json!({"code": "duplicate"}), "done", 1),
        (499, json!({}), "held in_doubt", 1),
        (200, json!({"odd": "text"}), "held in_doubt", 1),
        (200, json!({"ok": false, "more": "x".repeat(5 << 20)}), "held in_doubt", 1),
    ] {
        let (before, counted, said) = (tool.count(), tool.clone(), rienda_actors::json::clip(&body.to_string(), 60));
        tool.answer(move |_| if counted.count() == before + 1 { Reply::json(status, body.clone()) } else { paid() });
        assert_eq!((&*fate(&rig.outcome("t", order())), tool.count() - before), (expected, sends), "{status} {said}");
    }
}

#[test]
fn outcomes_can_read_what_a_command_prints() {
    let tool = r#"[tools.t]
        command = ['printf', '%s', '{{ args.order }}']
        outcomes.refused = ["{{ result.ok == false }}"]"#;
    let rig = Rig::serving(&(tool.to_owned() + &one_step("t")));
    let job = rig.outcome("t", json!({"order": r#"{"ok": false, "why": "sold out"}"#}));
    assert_mentions(&job["message"], &["refused", "sold out"]);
    assert_eq!(rig.outcome("t", json!({"order": r#"{"ok": "\ud83d"}"#}))["output"], json!({"ok": "\u{fffd}"}));
}

#[test]
fn a_condition_that_could_never_hold_is_a_config_error() {
    for (condition, named) in [("'result.ok == false'", "in braces"), ("'{{ body.ok }}'", "`body`"), ("1.5", "409")] {
        let rig = Rig::new(&format!("[tools.t]\ncommand = ['true']\noutcomes.refused = [{condition}]"));
        let ran = rig.run(&["check"]);
        assert!(ran.code != 0 && ran.stderr.contains(named), "{ran:?}");
    }
}
