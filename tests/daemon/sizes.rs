//! Jobs are admitted by their bytes.

use serde_json::json;

use crate::support::{Mock, Reply, Rig, fate, provider, until_true};

/// The agent `large` asks a model that never answers, and `small` one that does.
fn rig(silent: &Mock, tool: &Mock) -> Rig {
    let (quick, tool) = (Mock::new(Reply::chat).url, &tool.url);
    Rig::serving(&format!(
        "daemon.max_running_mb = 1\n{}[providers.q]\napi = 'openai'\nbase_url = '{quick}'\n[tools.read]\nurl = '{tool}'
         [agents.large]\nmodel = 'p/m'\ntools = ['read']\n[agents.small]\nmodel = 'q/m'",
        provider(silent)
    ))
}

/// A small job goes through first, so a claim has had its chance.
fn running(rig: &Rig) -> usize {
    assert_eq!(fate(&rig.outcome("small", json!("hello"))), "done");
    rig.ask(&["jobs", "--state", "running"]).len()
}

#[test]
fn large_inputs_wait_for_room_while_one_past_the_bound_runs_and_small_jobs_go_by() {
    let silent = Mock::new(|_| Reply::never());
    let rig = rig(&silent, &Mock::tool());
    let rows = [2_000_000, 400_000, 400_000, 400_000, 400_000].map(|bytes| format!("\"{}\"\n", "x".repeat(bytes)));
    rig.write("rows.jsonl", rows.concat());
    let jobs = rig.ask(&["submit", "large", "--file", "rows.jsonl"]);
    until_true("the first to ask", || silent.count() == 1);
    assert_eq!(running(&rig), 1);
    rig.act(&jobs[0], &["cancel", "ID"]);
    until_true("three more to ask", || silent.count() == 4);
    assert_eq!(running(&rig), 3);
}

#[test]
fn a_job_that_has_grown_keeps_the_next_waiting() {
    let silent = Mock::counting(|seen, request| if seen == 0 { Reply::chat(request) } else { Reply::never() });
    let rig = rig(&silent, &Mock::new(|_| Reply::json(200, json!("x".repeat(1_040_000)))));
    let first = rig.submit("large", json!("x".repeat(10_000)));
    until_true("its result to be sent", || silent.count() == 2);
    rig.submit("large", json!("next"));
    assert_eq!(running(&rig), 1);
    rig.ask(&["cancel", &first]);
    until_true("the next to ask", || silent.count() == 3);
}
