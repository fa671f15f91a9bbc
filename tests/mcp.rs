//! The tools of an MCP server on stdio, which is `fixtures/mcp-server.sh`.

mod http;
mod results;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Mock, Reply, Rig, assert_mentions, fate, provider, until_ended};

/// The workflows `write` and `read` each call that tool of the server `s`, and the agent `a` has both.
fn config(model: &Mock, server: &str) -> String {
    let step = |tool| {
        format!(
            "[[workflows.{tool}.steps]]\nname = 'only'\ntool = 's.{tool}'\nargs = {{ order = '{{{{ input }}}}' }}\n"
        )
    };
    let tasks = ["write", "read"].map(step).concat();
    format!("{}{tasks}[agents.a]\nmodel = 'p/m'\ntools = ['s.*']\n[mcp.s]\nbreaker = false\n{server}", provider(model))
}

fn stdio(model: &Mock, keys: &str) -> Rig {
    let mut rig = Rig::new(&config(model, &format!("command = ['sh', 'server.sh']\n{keys}")));
    rig.write("server.sh", include_str!("fixtures/mcp-server.sh"));
    rig.env.insert("SERVER_TOKEN".into(), "hush-hush".into());
    rig.serve();
    rig
}

fn serving(keys: &str) -> Rig {
    stdio(&Mock::new(Reply::chat), keys)
}

/// The `params` of each call that the server got.
fn calls(rig: &Rig) -> Vec<Value> {
    rig.read("calls").lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["params"].take()).collect()
}

fn starts(rig: &Rig) -> usize {
    rig.read("starts").lines().count()
}

#[test]
fn an_agent_is_offered_the_servers_tools_and_told_their_results_and_errors() {
    let model = Mock::counting(|turn, _| match turn {
        0 => {
            Reply::calls(&[("s__write", r#"{"order":"A"}"#), ("s__read", r#"{"order":"unknown"}"#), ("s__write", "{}")])
        }
        _ => Reply::says("finished"),
    });
    let rig = stdio(&model, "");
    assert_eq!(fate(&rig.outcome("a", json!("go"))), "done");

    assert_mentions(&model.bodies()[0]["tools"], &["s__read", "s__write", "Writes.", "required"]);
    let messages = &model.bodies()[1]["messages"];
    assert_eq!(messages[2]["content"], "written");
    assert_mentions(&messages[3], &["no such order"]);
    assert_mentions(&messages[4], &["bad arguments"]);
    assert_eq!(calls(&rig).len(), 2);
}

#[test]
fn one_server_serves_every_job_and_each_call_carries_its_id() {
    let rig = serving("");
    let ids = ["A", "structured"].map(|order| rig.submit("write", json!(order)));
    assert_eq!(ids.map(|id| rig.settled(&id)["output"].take()), [json!("written"), json!({"rows": 7})]);
    let calls = calls(&rig);
    assert_eq!((starts(&rig), &calls[0]["name"]), (1, &json!("write")));
    assert_ne!(calls[0]["_meta"]["rienda/call_id"], calls[1]["_meta"]["rienda/call_id"]);
}

#[test]
fn an_oversized_answer_fails_its_call_and_no_other() {
    let rig = serving("trust_hints = true");
    let job = rig.outcome("read", json!("huge"));
    assert_eq!((fate(&job), calls(&rig).len()), ("dead tool".into(), 1));
    assert_mentions(&job["message"], &["larger than 16"]);
    assert_eq!(fate(&rig.outcome("read", json!("A"))), "done");
}

#[test]
fn a_tool_that_the_server_does_not_have_is_named() {
    let rig = serving("");
    rig.reconfigure("'s.write'", "'s.wirte'");
    let job = rig.outcome("write", json!("A"));
    assert_eq!((fate(&job), calls(&rig).len()), ("dead tool".into(), 0));
    assert_mentions(&job["message"], &["s.wirte"]);
}

#[test]
fn an_agent_does_not_go_without_a_tool_that_the_server_lacks_and_a_retry_takes_the_right_name() {
    let model = Mock::new(|_| Reply::says("finished"));
    let rig = stdio(&model, "");
    rig.reconfigure("['s.*']", "['s.read', 's.wirte']");
    let job = rig.outcome("a", json!("go"));
    assert_eq!((fate(&job), model.count()), ("dead tool".into(), 0));
    assert_mentions(&job["message"], &["no tool s.wirte", "did you mean `write`?"]);
    assert_eq!(fate(&rig.act(&job, &["dead", "retry", "ID"])), "dead tool");

    rig.reconfigure("s.wirte", "s.write");
    assert_eq!(fate(&rig.act(&job, &["dead", "retry", "ID"])), "done");
    assert_mentions(&model.bodies()[0]["tools"], &["s__read", "s__write"]);
}

#[test]
fn a_step_does_not_run_if_the_server_lacks_its_undo_and_the_hook_still_does() {
    let rig = serving("[workflows.write.on_dead]\ntool = 's.read'\nargs = { order = 'sorry' }");
    rig.reconfigure("tool = 's.write'", "tool = 's.write'\nundo = { tool = 's.erase' }");
    assert_mentions(&rig.outcome("write", json!("A"))["message"], &["no tool s.erase", "choose from read, write"]);
    assert_eq!(calls(&rig).iter().map(|call| &call["name"]).collect::<Vec<_>>(), ["read"]);
}

#[test]
fn a_call_that_the_server_died_in_is_held_and_the_next_gets_a_new_server() {
    let rig = serving("");
    rig.write("die", "");
    let job = rig.outcome("write", json!("A"));
    assert_eq!((fate(&job), calls(&rig).len()), ("held in_doubt".into(), 1));
    assert_mentions(&job["message"], &["MCP server s", "out of memory"]);

    assert_eq!(rig.outcome("write", json!("B"))["output"], "written");
    assert_eq!((starts(&rig), calls(&rig).len()), (2, 2));
}

#[test]
fn only_the_config_makes_an_interrupted_call_safe_to_send_again() {
    let (held, resent) = (("held in_doubt", 1), ("done", 2));
    for (keys, tool, expected) in [
        ("", "read", held),
        ("trust_hints = true", "read", resent),
        ("trust_hints = true", "write", held),
        ("trust_hints = true\ntools.read.effect = 'once'", "read", held),
        ("tools.write.effect = 'idempotent'", "write", resent),
    ] {
        let rig = serving(keys);
        rig.write("die", "");
        let job = rig.outcome(tool, json!("A"));
        assert_eq!((&*fate(&job), calls(&rig).len()), expected, "{tool} with {keys}");
    }
}

#[test]
fn a_server_that_keeps_dying_is_restarted_ever_more_slowly() {
    let rig = serving("effect = 'none'\nretry = { attempts = 4 }");
    rig.write("server.sh", rig.read("server.sh").replace("rm die; ", ""));
    rig.write("die", "");
    let job = rig.outcome("write", json!("A"));
    let waits: Vec<_> = job["failures"].as_array().unwrap().iter().filter_map(|it| it["wait_s"].as_f64()).collect();
    assert!(waits.len() > 1 && waits.is_sorted() && waits.first() < waits.last(), "{job}");
}

#[test]
fn a_server_that_stalls_in_a_call_is_ended() {
    let rig = serving("timeout = '3s'");
    rig.write("stall", "");
    assert_eq!(fate(&rig.outcome("write", json!("A"))), "held in_doubt");
    rig.read("starts").lines().for_each(until_ended);
}

#[test]
fn a_server_that_hangs_at_start_is_ended_and_a_retry_starts_it_again() {
    let rig = serving("timeout = '2s'\nretry = { attempts = 1 }");
    rig.write("hang", "");
    let job = rig.outcome("write", json!("A"));
    assert_eq!(fate(&job), "dead tool");
    assert_mentions(&job["message"], &["MCP server s", "no handshake within 2s"]);
    until_ended(&rig.until_written("starts"));

    std::fs::remove_file(rig.path("hang")).unwrap();
    rig.reconfigure("timeout = '2s'", "timeout = '30s'");
    assert_eq!(fate(&rig.act(&job, &["dead", "retry", "ID"])), "done");
}

#[test]
fn a_server_that_cannot_start_is_quoted_without_its_secret_and_not_started_for_every_job() {
    let rig = serving("env = { TOKEN = '${SERVER_TOKEN}' }\nretry = { attempts = 2 }");
    rig.write("broken", "");
    rig.write("rows.jsonl", "\"A\"\n".repeat(20));
    for job in rig.fails(1, &["--json", "run", "write", "--file", "rows.jsonl"]).values() {
        assert_mentions(&job["message"], &["did not start", "no such folder; my token is [secret]"]);
    }
    assert!(starts(&rig) < 10, "it was started {} times", starts(&rig));
}

#[test]
fn a_server_that_died_while_idle_puts_no_call_in_doubt() {
    let rig = serving("");
    rig.outcome("write", json!("A"));
    let pid = rig.read("starts");
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.trim().parse().unwrap()), Signal::SIGKILL).unwrap();
    until_ended(&pid);
    assert_eq!((fate(&rig.outcome("write", json!("B"))), starts(&rig)), ("done".into(), 2));
}

#[test]
fn a_daemon_that_stops_ends_the_server_and_its_helpers() {
    let mut rig = serving("");
    rig.write("linger", "");
    rig.outcome("write", json!("A"));
    assert_eq!(rig.stop(Signal::SIGTERM), Some(0));
    until_ended(&rig.read("starts"));
    until_ended(&rig.read("helper"));
}

#[test]
fn a_reload_leaves_no_old_server_behind() {
    let rig = serving("env = { TOKEN = 'old' }");
    rig.outcome("write", json!("A"));
    let old = rig.read("starts");
    rig.reconfigure("'old'", "'new'");
    assert_eq!(fate(&rig.outcome("write", json!("B"))), "done");
    until_ended(&old);
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_that_ignores_its_input_dies_with_a_killed_daemon() {
    let mut rig = serving("");
    rig.write("hang", "");
    rig.submit("write", json!("A"));
    let pid = rig.until_written("starts");
    rig.stop(Signal::SIGKILL);
    until_ended(&pid);
}
