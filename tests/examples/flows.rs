//! `examples/research` and `examples/claim`.

use serde_json::{Value, json};

use super::example;
use crate::support::{Latch, Mock, Reply, Rig, assert_mentions, fate};

#[test]
fn research_needs_no_key() {
    let rig = example("research");

    let job = rig.ask(&["run", "lead", "--input", r#"{"question": "Is there parking?"}"#]).remove(0);

    assert_mentions(&job["output"], &["the garage has twelve places"]);
    assert_eq!(rig.ask(&["jobs", "--task", "researcher"])[0]["parent"], job["id"]);
}

#[test]
fn researchers_work_together_and_one_that_fails_stops_no_other() {
    let all_have_begun = Latch::default();
    let latch = all_have_begun.clone();
    let model = Mock::new(move |request| {
        let body = request.json();
        let messages = body["messages"].as_array().unwrap();
        let results: Vec<_> =
            messages.iter().filter(|it| it["role"] == "tool").filter_map(|it| it["content"].as_str()).collect();
        if !results.is_empty() {
            return Reply::says(&results.join("|"));
        }
        if body["tools"][0]["function"]["name"] == "research" {
            let parts = ["travel", "secrets", "laptops"].map(|it| json!({"question": it}).to_string());
            return Reply::calls(&parts.each_ref().map(|args| ("research", args.as_str())));
        }
        latch.wait();
        match messages[1]["content"].as_str().unwrap() {
            "secrets" => Reply::error(400, "invalid_request_error"),
            words => Reply::calls(&[("search", &json!({"words": words}).to_string())]),
        }
    });
    let mut rig = example("research");
    super::use_model(&rig, &model);
    rig.serve();

    let id = rig.submit("lead", json!({"question": "Tell me all."}));
    model.until_asked(4);
    all_have_begun.open();

    let job = rig.settled(&id);
    let findings = job["output"].as_str().unwrap().split('|').map(|it| it.split(':').next().unwrap());
    assert_eq!(findings.collect::<Vec<_>>(), ["Travel", "Error", "Laptops"]);
}

/// The ledger, as in `reserve 100`.
fn entries(rig: &Rig) -> Vec<String> {
    let entry = |it: Value| format!("{} {}", it["entry"].as_str().unwrap(), it["cents"]);
    let ledger = rig.read("state/ledger.jsonl");
    let mut entries: Vec<_> = ledger.lines().map(|line| entry(serde_json::from_str(line).unwrap())).collect();
    entries.sort();
    entries
}

#[test]
fn a_claim_waits_with_no_daemon_and_is_paid_once_it_is_signed() {
    let rig = example("claim");
    let run = ["run", "claim", "--key", "C-1", "--input", "@paid.json"];

    rig.fails(1, &[&run[..], &["--max-wait", "1s"]].concat());
    assert_eq!((fate(&rig.ask(&["jobs"])[0]), rig.read("state/payments.jsonl")), ("queued signal".into(), "".into()));
    rig.ask(&["signal", "signed:C-1", "--data", r#"{"by": "Ana"}"#]);
    let output = rig.ask(&run)[0]["output"].take();

    let payment = json!({"claim": "C-1", "account": "ES-4471", "cents": 22500});
    assert_eq!((&output["signed"]["by"], &output["paid"]), (&json!("Ana"), &payment));
    assert_eq!(serde_json::from_str::<Value>(&rig.read("state/payments.jsonl")).unwrap(), payment);
    assert_eq!(entries(&rig), ["reserve 18000", "reserve 4500"]);
    assert_eq!(rig.read("state/outbox.jsonl").lines().count(), 1);
}

#[test]
fn a_claim_that_is_not_paid_keeps_no_reservation() {
    let released = ["release 52000", "release 6000", "reserve 52000", "reserve 6000"];
    let run = ["run", "claim", "--input", "@undone.json"];

    let mut refused = example("claim");
    refused.serve();
    refused.ask(&["signal", "signed:C-2"]);
    assert_mentions(&refused.fails(1, &run).stderr, &["the account is closed"]);
    assert_eq!(entries(&refused), released);

    let unsigned = example("claim");
    unsigned.write("config.toml", unsigned.read("config.toml").replace(r#""3d""#, r#""10ms""#));
    assert_eq!(unsigned.ask(&run)[0]["output"]["paid"], Value::Null);
    assert_eq!(entries(&unsigned), released);
}
