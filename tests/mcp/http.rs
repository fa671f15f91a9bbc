//! An MCP server over streamable HTTP.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::config;
use crate::support::{Mock, Reply, Request, Rig, assert_mentions, fate};

fn message(request: &Request, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request.json()["id"], "result": result})
}

fn works(request: &Request) -> Reply {
    let result = match request.json()["method"].as_str() {
        _ if request.method != "POST" => return Reply::with_headers(405, &[], ""),
        Some("initialize") => {
            let about = json!({"name": "tiny", "version": "1"});
            json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about})
        }
        Some("tools/list") => json!({"tools": [{"name": "write", "inputSchema": {"type": "object"}}]}),
        Some("tools/call") => json!({"content": [{"type": "text", "text": "written"}]}),
        _ => return Reply::with_headers(202, &[], ""),
    };
    Reply::with_headers(200, &[("mcp-session-id", "session-1")], message(request, result))
}

/// Answers its first tool call with `first`, and otherwise works.
fn server(first: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Mock {
    failing_once(works, first)
}

fn failing_once(usual: fn(&Request) -> Reply, first: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Mock {
    let was_called = AtomicBool::new(false);
    Mock::new(move |request| {
        let is_first = request.json()["method"] == "tools/call" && !was_called.swap(true, Ordering::SeqCst);
        if is_first { first(request) } else { usual(request) }
    })
}

fn write(server: &Mock) -> Value {
    let keys = format!("url = '{}/${{PLACE}}'\nheaders = {{ authorization = 'Bearer ${{TOKEN}}' }}", server.url);
    let mut rig = Rig::new(&config(&Mock::new(Reply::chat), &keys));
    rig.env.extend(["PLACE", "TOKEN"].map(|name| (name.into(), format!("hush-{name}"))));
    rig.env.insert("RIENDA_LOG".into(), "trace".into());
    rig.serve();
    let job = rig.outcome("write", json!("A"));
    let written = format!("{job}\n{}", rig.read("daemon.log"));
    assert_eq!(written.lines().find(|line| line.contains("hush-")), None);
    job
}

fn sent(server: &Mock, method: &str) -> Vec<Request> {
    server.requests().into_iter().filter(|request| request.json()["method"] == method).collect()
}

fn events(body: String) -> Reply {
    Reply::raw(move |stream| write!(stream, "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n{body}"))
}

#[test]
fn a_call_carries_its_headers_and_session_and_may_be_answered_as_an_event() {
    let result = json!({"content": [{"type": "text", "text": "streamed"}]});
    let server = server(move |request| events(format!("data: {}\n\n", message(request, result.clone()))));
    assert_eq!(write(&server)["output"], "streamed");
    let headers = sent(&server, "tools/call").remove(0).headers;
    assert_eq!((&*headers["authorization"], &*headers["mcp-session-id"]), ("Bearer hush-TOKEN", "session-1"));
}

#[test]
fn a_status_has_the_outcome_that_it_has_for_any_http_tool() {
    let (retried, refused, held) = (("done", 2), ("dead tool", 1), ("held in_doubt", 1));
    for (status, expected) in [(408, retried), (422, refused), (401, refused), (403, refused), (307, held), (502, held)]
    {
        let headers = [("www-authenticate", "Bearer"), ("location", "/elsewhere")];
        let server = server(move |request| Reply::with_headers(status, &headers, format!("no {}", request.path)));
        assert_eq!((&*fate(&write(&server)), sent(&server, "tools/call").len()), expected, "{status}");
    }
}

#[test]
fn a_call_whose_connection_breaks_is_not_sent_again() {
    for server in [server(|_| Reply::hang_up()), server(|_| events(": working\n\n".into()))] {
        assert_eq!((fate(&write(&server)), sent(&server, "tools/call").len()), ("held in_doubt".into(), 1));
    }
}

#[test]
fn a_call_in_a_session_that_the_server_forgot_is_sent_in_a_new_one() {
    for status in [404, 400] {
        let server = server(move |_| Reply::with_headers(status, &[], "no such session"));
        let job = write(&server);
        assert_eq!((fate(&job), job["failures"].as_array().unwrap().len()), ("done".into(), 1));
        assert_eq!((sent(&server, "initialize").len(), sent(&server, "tools/call").len()), (2, 2));
    }
}

#[test]
fn an_error_without_the_calls_id_is_not_waited_out() {
    for (id, code) in [(Value::Null, -32603), (json!("server-error"), -32600)] {
        let error = json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": "the cause"}});
        let job = write(&server(move |_| Reply::json(500, error.clone())));
        assert_eq!(fate(&job), "held in_doubt");
        assert_mentions(&job["message"], &["the cause"]);
    }
}

#[test]
fn the_official_servers_400_for_a_forgotten_session_is_known_by_its_body() {
    let (python, typescript) = ((json!("server-error"), -32600), (Value::Null, -32000));
    for (id, code) in [python, typescript] {
        let error = json!({"code": code, "message": "Bad Request: no such session"});
        let server = server(move |_| Reply::json(400, json!({"jsonrpc": "2.0", "id": id, "error": error})));
        assert_eq!((fate(&write(&server)), sent(&server, "initialize").len()), ("done".into(), 2));
    }
}

#[test]
fn an_answer_that_is_too_large_says_so() {
    let result = json!({"content": [{"type": "text", "text": "x".repeat(17 << 20)}]});
    let job = write(&server(move |request| Reply::json(200, message(request, result.clone()))));
    assert_eq!(fate(&job), "held in_doubt");
    assert_mentions(&job["message"], &["an answer larger than 16"]);
}

/// A server that knows only the newer handshake.
fn newer(request: &Request) -> Reply {
    match request.json()["method"].as_str() {
        Some("initialize") => {
            let error = json!({"code": -32601, "message": "no such method"});
            Reply::json(404, json!({"jsonrpc": "2.0", "id": request.json()["id"], "error": error}))
        }
        Some("server/discover") => {
            let about = json!({
                "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
                "ttlMs": 0, "cacheScope": "private",
            });
            Reply::json(200, message(request, about))
        }
        Some("tools/list") => {
            let schema =
                json!({"type": "object", "properties": {"order": {"type": "string", "x-mcp-header": "Order"}}});
            Reply::json(200, message(request, json!({"tools": [{"name": "write", "inputSchema": schema}]})))
        }
        _ => works(request),
    }
}

#[test]
fn a_new_session_still_repeats_in_headers_the_arguments_that_a_tool_wants_there() {
    let server = failing_once(newer, |_| Reply::with_headers(400, &[], "start again"));
    assert_eq!((fate(&write(&server)), sent(&server, "server/discover").len()), ("done".into(), 2));
    assert_eq!(sent(&server, "tools/call")[1].headers["mcp-param-order"], "A");
}

#[test]
fn a_server_that_knows_only_the_newer_handshake_gets_that() {
    let server = Mock::new(newer);
    assert_eq!(write(&server)["output"], "written");
    assert_mentions(&sent(&server, "tools/call")[0].json()["params"]["_meta"], &["2026-07-28", "rienda/call_id"]);
}

#[test]
fn a_429_is_sent_again_in_the_same_session_after_its_wait() {
    let server = server(|_| Reply::with_headers(429, &[("retry-after", "1")], ""));
    let job = write(&server);
    let failure = &job["failures"][0];
    assert_eq!((fate(&job), &failure["class"], &failure["wait_s"]), ("done".into(), &json!("rate_limit"), &json!(1.0)));
    assert_eq!(sent(&server, "initialize").len(), 1);
}

#[test]
fn a_protocol_error_is_a_refusal_only_if_the_call_cannot_have_begun() {
    for (code, said, expected) in [
        (-32602, "MCP error -32602: Invalid arguments for tool write: the cause", "dead tool"),
        (-32602, "MCP error -32602: Invalid structured content for tool write: the cause", "held in_doubt"),
        (-32602, "Invalid tools/call result: the cause", "held in_doubt"),
        (-32601, "the cause", "held in_doubt"),
        (-32020, "the cause", "dead tool"),
        (-32603, "the cause", "held in_doubt"),
    ] {
        let error = json!({"code": code, "message": said});
        let job = write(&server(move |it| {
            Reply::json(200, json!({"jsonrpc": "2.0", "id": it.json()["id"], "error": error}))
        }));
        assert_eq!(fate(&job), expected);
        assert_mentions(&job["message"], &["the cause"]);
    }
}

#[test]
fn a_server_that_refuses_the_handshake_is_quoted() {
    let job = write(&Mock::new(|_| Reply::with_headers(401, &[("www-authenticate", "Bearer")], "")));
    assert_eq!(fate(&job), "dead tool");
    assert_mentions(&job["message"], &["MCP server s", "401", "`headers`"]);
}

#[test]
fn text_that_was_cut_inside_an_emoji_is_a_result_as_json_and_as_an_event() {
    fn cut(request: &Request) -> String {
        let whole = message(request, json!({"content": [{"type": "text", "text": "Saved HALF"}]}));
        whole.to_string().replace("HALF", r"\ud83d")
    }
    for server in
        [server(|it| Reply::with_headers(200, &[], cut(it))), server(|it| events(format!("data: {}\n\n", cut(it))))]
    {
        assert_eq!(write(&server)["output"], "Saved \u{fffd}");
    }
}

#[test]
fn a_success_that_holds_no_answer_is_in_doubt() {
    let server = server(|_| Reply::with_headers(200, &[], "<html>Thank you</html>"));
    let job = write(&server);
    assert_eq!((fate(&job), sent(&server, "tools/call").len()), ("held in_doubt".into(), 1));
    assert_mentions(&job["message"], &["cannot be read", "Thank you"]);
}
