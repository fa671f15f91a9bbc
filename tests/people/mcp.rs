//! The MCP server. `tests/sdks` has the official clients.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{Answer, call, config, entry, id};
use crate::support::{Mock, Reply, Rig, assert_mentions, provider, until};

const NAP: &str = "[[workflows.nap.steps]]\nname = 'nap'\nwait_for = 'wake'\ntimeout = '1h'\n";

fn tool_call(name: &str, arguments: Value) -> Value {
    let params = json!({"name": name, "arguments": arguments, "_meta": {"progressToken": "p"}});
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
}

/// The last message of the answer.
fn ask(rig: &Rig, token: &str, message: Value) -> Value {
    let body = call(rig, token, "POST /mcp", message).body;
    serde_json::from_str(body.trim_end().lines().last().unwrap().trim_start_matches("data: ")).unwrap()
}

struct Assistant(Child, Lines<BufReader<ChildStdout>>);

impl Assistant {
    fn new(rig: &Rig) -> Self {
        let mut server = rig.command(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(server.stdout.take().unwrap()).lines();
        Self(server, lines)
    }

    fn say(&mut self, message: impl std::fmt::Display) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn hear(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        self.1.by_ref().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).find(wanted).unwrap()
    }

    fn answer(&mut self) -> Value {
        self.hear(|message| message.get("id").is_some())
    }

    /// Starts `nap`, and returns the job that its progress names.
    fn start_nap(&mut self) -> String {
        self.say(tool_call("nap", json!({})));
        let progress = self.hear(|message| message["method"] == "notifications/progress");
        progress["params"]["message"].as_str().unwrap().split(' ').nth(1).unwrap().to_owned()
    }
}

impl Drop for Assistant {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        assert!(self.0.wait().unwrap().success() || std::thread::panicking());
    }
}

#[test]
fn a_client_has_only_its_own_tasks_and_jobs() {
    let tool = Mock::tool();
    let rig = Rig::serving(&config(&tool, "", NAP));
    let list = json!({"jsonrpc": "2.0", "id": "a", "method": "tools/list"});
    let tools = ask(&rig, "shop", list.clone())["result"]["tools"].clone();
    assert_eq!(
        Vec::from_iter(tools.as_array().unwrap().iter().map(|it| &it["name"])),
        ["pay", "rienda_wait", "rienda_cancel"]
    );
    assert_eq!(tools[0]["inputSchema"]["required"], json!(["order"]));
    assert_eq!(Answer::to(&rig.address(), "POST /mcp", &[], &list.to_string()).status, 401);
    assert_eq!(ask(&rig, "shop", tool_call("nap", json!({})))["error"]["code"], -32602);

    let others = rig.submit("nap", json!({}));
    for name in ["rienda_wait", "rienda_cancel"] {
        let refusal = &ask(&rig, "shop", tool_call(name, json!({"id": others})))["result"];
        assert!(refusal["isError"] == true && refusal.to_string().contains("there is no job"), "{refusal}");
    }
    let held = &ask(&rig, "shop", tool_call("pay", json!({"order": 7})))["result"];
    assert!(!held.to_string().contains("rienda approve") && held["isError"] == false, "{held}");
    let job = rig.job(id(&held["structuredContent"]));
    assert_eq!((&job["client"], &job["state"], tool.count()), (&json!("shop"), &json!("held"), 0));

    let cancelled = &ask(&rig, "shop", tool_call("rienda_cancel", json!({"id": id(&job)})))["result"];
    assert_eq!((&cancelled["structuredContent"]["state"], &cancelled["isError"]), (&json!("cancelled"), &json!(false)));
    assert_eq!(entry(&rig.job(id(&job)), "cancel_asked")["by"], json!({"via": "api", "client": "shop"}));
}

#[test]
fn a_bad_message_gets_an_error_and_the_next_one_an_answer() {
    let rig = Rig::serving(&config(&Mock::tool(), "", ""));
    let mut assistant = Assistant::new(&rig);
    let future = json!({"io.modelcontextprotocol/protocolVersion": "2099-01-01"});
    for (message, code) in [
        ("not json".to_owned(), -32700),
        ("\n[]".into(), -32600),
        ("x".repeat(9 << 20), -32603),
        (json!({"id": 1, "method": "resources/list"}).to_string(), -32601),
        (json!({"id": 1, "method": "tools/list", "params": {"_meta": future}}).to_string(), -32022),
    ] {
        assistant.say(message);
        assert_eq!(assistant.answer()["error"]["code"], code);
    }
    assistant.say(json!({"method": "notifications/initialized"}));
    assistant.say(tool_call("pay", json!({"ordre": 7})));
    assert_mentions(&assistant.answer()["result"], &["`input.order` is missing", "ordre", r#""isError":true"#]);
    assert_eq!(rig.ask(&["jobs"]).len(), 0);
}

#[test]
fn with_no_daemon_it_hosts_one_and_long_numbers_keep_their_digits() {
    let model = Mock::new(Reply::chat);
    let rig = Rig::new(&format!("{}[agents.a]\nmodel = 'p/m'", provider(&model)));
    let mut assistant = Assistant::new(&rig);
    assistant
        .say(tool_call("a", json!({"input": "N"})).to_string().replace(r#""N""#, "123456789012345678901234567890"));
    assert_eq!(assistant.answer()["result"]["content"][0]["text"], "done 123456789012345678901234567890");
    drop(assistant);
    rig.fails(3, &["health"]);
}

#[test]
fn a_job_outlasts_its_call_and_its_daemon_and_is_waited_for_again() {
    let mut rig = Rig::serving(NAP);
    let mut assistant = Assistant::new(&rig);
    let given_up = assistant.start_nap();
    assistant.say(json!({"method": "notifications/cancelled", "params": {"requestId": 1}}));
    assistant.say(tool_call("rienda_wait", json!({"id": given_up, "timeout": 0.1})));
    assert_mentions(&assistant.answer()["result"], &["is not finished yet", "rienda_wait", r#""isError":false"#]);
    rig.ask(&["cancel", &given_up]);
    assistant.say(json!({"id": 2, "method": "ping"}));
    assert_eq!(assistant.answer()["id"], 2, "a call that was given up was answered");

    let job = until("a new job", || Some(assistant.start_nap()).filter(|job| *job != given_up));
    rig.stop(Signal::SIGKILL);
    assert_mentions(&assistant.answer()["error"]["message"], &[&job, "rienda_wait"]);
    rig.serve();
    assistant.say(tool_call("rienda_wait", json!({"id": job})));
    rig.ask(&["signal", "wake", "--data", r#"{"slept": true}"#]);
    assert_eq!(assistant.answer()["result"]["structuredContent"]["output"], json!({"slept": true}));
}
