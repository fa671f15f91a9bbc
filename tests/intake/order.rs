//! Threads and priorities.

use serde_json::json;

use super::*;
use crate::support::{until, until_true};

fn submit(rig: &Rig, text: &str, flags: &[&str]) -> String {
    let input = json!({"text": text}).to_string();
    column(&rig.ask(&[&["submit", "a", "--input", &input], flags].concat()), "id").remove(0)
}

#[test]
fn a_thread_runs_in_order_whatever_the_priority_and_recalls_only_its_own_last_exchanges() {
    let (model, latch) = latched_model();
    let rig = Rig::serving(&config(&model, "history = 2"));
    let ids = ["1", "2", "3", "4"].map(|n| submit(&rig, &format!("t{n}"), &["--thread", "t", "--priority", n]));
    until_true("the first thread to begin", || !model.requests().is_empty());
    submit(&rig, "u1", &["--thread", "u"]);
    until_true("both threads to begin", || model.requests().len() >= 2);
    assert_eq!(prompts(&model), ["t1", "u1"]);
    latch.set(()).unwrap();
    rig.settled(&ids[3]);
    assert_eq!(prompts(&model), ["t1", "u1", "t2", "t3", "t4"]);
    assert_eq!(said(&model.requests()[1]), ["u1"]);
    assert_eq!(said(&model.requests()[4]), ["t2", "done t2", "t3", "done t3", "t4"]);
}

#[test]
fn a_dead_job_neither_blocks_its_thread_nor_enters_its_history() {
    let model = Mock::new(|request| match said(request).pop().unwrap().as_str() {
        "bad" => Reply::json(400, json!({"error": {"message": "no"}})),
        _ => Reply::chat(request),
    });
    let rig = Rig::serving(&config(&model, "history = 5"));
    let ids = ["first", "bad", "last"].map(|text| submit(&rig, text, &["--thread", "t"]));
    assert_eq!(column(&ids.map(|id| rig.settled(&id)), "state"), ["done", "dead", "done"]);
    assert_eq!(said(&model.requests()[2]), ["first", "done first", "last"]);
}

#[test]
fn a_persons_message_overtakes_a_batch_on_the_same_lane() {
    let (model, latch) = latched_model();
    let hook = "[webhooks.chat]\nverify = 'telegram'\nsecret = 's3cret'\nrun = 'a'";
    let rig = Rig::serving(&config(&model, hook).replace("ramp = false", "ramp = false, limits.concurrency = 1"));
    rig.write("rows.csv", format!("text\n{}", "row\n".repeat(1000)));
    rig.ask(&["submit", "a", "--file", "rows.csv"]);
    until_true("the batch to begin", || !model.requests().is_empty());

    let update = json!({"update_id": 1, "text": "person", "message": {"chat": {"id": 1}, "text": "hi"}}).to_string();
    assert_eq!(rig.http("POST /hooks/chat", &[("x-telegram-bot-api-secret-token", "s3cret")], &update).0, 200);
    latch.set(()).unwrap();
    let place = until("the message", || prompts(&model).iter().position(|it| it == "person"));
    // The few rows that were already started keep their turn.
    assert!(place < 50, "it was request {place}");
}
