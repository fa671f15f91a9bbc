//! `erase`, and what `keep` leaves.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{Answer, call, entry, holding, id, on_both_stores};
use crate::support::{Mock, Reply, Rig, assert_mentions, fate, one_step, provider, until_true};

const SECRET: &str = "ana.torres@example.org";

/// `a` is an agent and `charge` a workflow, and both call the tool `charge`, whose key is the order.
fn config(charge: &Mock, daemon_keys: &str, rest: &str) -> String {
    format!(
        "[daemon]\nlisten = '127.0.0.1:0'\n{daemon_keys}\n[clients.shop]\ntoken = 'shop'\ntasks = '*'\n{}
         [tools.charge]\nurl = '{}'\nkey = '{{{{ args.order }}}}'
         [agents.a]\nmodel = 'p/m'\ntools = ['charge']\nhistory = 5\nprompt = '{{{{ input.order }}}}'\n{rest}{}",
        provider(&Mock::new(Reply::chat)),
        charge.url,
        one_step("charge")
    )
}

/// A backup has every row of either store, and a state folder all of SQLite's bytes.
#[track_caller]
fn assert_gone(rig: &Rig, text: &str) {
    assert_eq!(holding(rig, text), [""; 0]);
    rig.ask(&["backup", "copy.db"]);
    let copy = rig.read("copy.db");
    let around = |at: usize| &copy[copy.floor_char_boundary(at - 80)..copy.floor_char_boundary(at + 80)];
    assert_eq!(copy.find(text).map(around), None);
}

fn submit(rig: &Rig, task: &str, order: &str, flags: &[&str]) -> Value {
    let input = json!({"order": order}).to_string();
    rig.settled(id(&rig.ask(&[&["submit", task, "--input", &input], flags].concat())[0]))
}

#[test]
fn a_thread_is_erased_with_its_children_signals_and_alerts_and_nothing_happens_twice() {
    on_both_stores(|store| {
        let (charge, thread) = (Mock::tool(), format!("chat:{SECRET}"));
        let rest = format!(
            "[alerts]\nurl = '{}'\n[tools.child]\ntask = 'a'\napproval = true\n[workflows.w]\nsteps = [
                {{ name = 'reply', wait_for = 'reply:{{{{ input.order }}}}', timeout = '1h' }},
                {{ name = 'child', tool = 'child', args.order = '{{{{ steps.reply }}}}' }},
            ]",
            Mock::new(|_| Reply::hang_up()).url
        );
        let rig = Rig::serving(&config(&charge, store, &rest));
        let (kept, name, data) =
            (submit(&rig, "a", "other", &["--thread", "other"]), format!("reply:{SECRET}"), json!(SECRET).to_string());
        let signal = |key| rig.ask(&["signal", &name, "--data", &data, "--key", key]).remove(0)["is_repeat"].clone();
        signal(SECRET);
        signal("late");
        let flags = ["--thread", &thread, "--key", SECRET];
        let job = rig.act(&submit(&rig, "w", SECRET, &flags), &["approve", "ID"]);
        rig.ask(&["thread", "reset", &thread]);
        assert_eq!((fate(&job), charge.count()), ("done".into(), 2));

        assert_eq!(rig.ask(&["erase", "--thread", &thread]), [json!({"erased": 2, "unfinished": []})]);
        assert_gone(&rig, SECRET);
        assert_eq!((rig.job(id(&kept)), &rig.ask(&["status"])[0]["jobs"]["done"]), (kept, &json!(1)));

        let again = submit(&rig, "w", SECRET, &flags);
        assert_eq!((id(&again), fate(&again), &again["input"]), (id(&job), "done".into(), &json!({"erased": true})));
        assert_eq!([signal(SECRET), signal("late")], [true, true]);
        assert_gone(&rig, SECRET);
        assert_eq!((&submit(&rig, "charge", SECRET, &[])["output"], charge.count()), (&json!({"erased": true}), 2));
    });
}

#[test]
fn the_copies_in_jobs_that_stay_go_too() {
    on_both_stores(|store| {
        let charge = Mock::new(|_| Reply::json(200, json!({"buyer": SECRET})));
        let rest =
            "[workflows.later]\noutput = 'fine'\nsteps = [{ name = 'again', tool = 'charge', args.order = '7' }]";
        let rig = Rig::serving(&config(&charge, store, rest));
        let first = submit(&rig, "a", "7", &["--thread", "chat"]);
        let (borrower, follower) = (submit(&rig, "later", "7", &[]), submit(&rig, "a", "7", &["--thread", "chat"]));
        assert_eq!(entry(&borrower, "borrowed")["result"]["buyer"], SECRET);
        rig.ask(&["erase", id(&first)]);
        assert_gone(&rig, SECRET);
        assert_eq!(entry(&rig.job(id(&borrower)), "borrowed")["result"], json!({"erased": true}));
        assert_eq!(rig.ask(&["thread", "show", "chat"])[0]["id"], follower["id"]);
    });
}

#[test]
fn a_job_of_the_first_format_loses_its_copy_of_the_history() {
    let mut rig = Rig::serving(&config(&Mock::tool(), "", ""));
    let [first, _, later] = [SECRET, "kept", "later"].map(|order| submit(&rig, "a", order, &["--thread", "chat"]));
    rig.stop(Signal::SIGTERM);
    let history = json!([SECRET, "kept"].map(|prompt| json!({"prompt": prompt, "answer": "done"})));
    let copy = "UPDATE journal SET entry = json_set(entry, '$.history', json(?)) WHERE job = 3 AND seq = 1";
    rusqlite::Connection::open(rig.path("state/rienda.db")).unwrap().execute(copy, [history.to_string()]).unwrap();
    rig.ask(&["erase", id(&first)]);
    assert_eq!(holding(&rig, SECRET), [""; 0]);
    assert_eq!(entry(&rig.job(id(&later)), "recalled")["history"][0]["prompt"], "kept");
}

#[test]
fn a_client_is_erased_with_its_files_and_signals_and_no_other_loses_any() {
    on_both_stores(|store| {
        let rig = Rig::serving(&config(&Mock::tool(), &format!("token = 'daemon'\n{store}"), ""));
        let upload = |token: &str, bytes: String| {
            Answer::to(&rig.address(), "POST /v1/files", &[("authorization", &format!("Bearer {token}"))], &bytes)
                .json()
        };
        let (scan, others) = (upload("shop", SECRET.repeat(10_000)), upload("daemon", "kept".into()));
        upload("shop", format!("never used by {SECRET}"));
        let job = call(
            &rig,
            "shop",
            "POST /v1/jobs",
            json!({"task": "a", "thread": "t", "input": {"order": "1", "scan": scan}}),
        );
        rig.settled(id(&job.json()));
        call(&rig, "shop", "POST /v1/signals", json!({"name": "paid", "data": SECRET}));
        assert_eq!(call(&rig, "shop", "POST /v1/erase", json!({"client": "shop"})).status, 404);
        assert_mentions(&rig.run(&["erase", "--thread", "t"]).stderr, &["--client"]);

        assert_eq!(rig.ask(&["erase", "--client", "shop"])[0]["erased"], 1);
        assert_gone(&rig, SECRET);
        assert_eq!(
            call(&rig, "daemon", &format!("GET /v1/files/{}", others["$file"].as_str().unwrap()), Value::Null).body,
            "kept"
        );
    });
}

#[test]
fn a_batch_among_others_leaves_no_piece_in_any_page() {
    on_both_stores(|store| {
        let rig = Rig::serving(&config(&Mock::tool(), store, ""));
        rig.ask(&["drain"]);
        for (name, word) in [("gone", SECRET), ("kept", "other")] {
            let row = |row: usize| format!("{}\n", json!({"order": format!("{row}{}", word.repeat(1 + row % 7))}));
            rig.write(&format!("{word}.jsonl"), String::from_iter((0..150).map(row)));
            rig.ask(&["submit", "a", "--file", &format!("{word}.jsonl"), "--batch", name, "--key-field", "order"]);
        }
        rig.ask(&["drain", "--resume"]);
        until_true("both batches", || rig.ask(&["status"])[0]["jobs"]["done"] == 300);
        assert_eq!(rig.ask(&["erase", "--batch", "gone"])[0]["erased"], 150);
        assert_gone(&rig, SECRET);
        assert_eq!(rig.ask(&["jobs", "--batch", "kept"]).len(), 150);
    });
}

#[test]
fn what_is_unfinished_unknown_or_part_of_another_job_is_refused() {
    let rest = "[tools.child]\ntask = 'a'\n[workflows.w]\nsteps = [
        { name = 'child', tool = 'child', args.order = '1' }, { name = 'nap', sleep = '1h' }]";
    let rig = Rig::serving(&config(&Mock::tool(), "", rest));
    let parent = rig.until_fate(&rig.submit("w", json!({})), "queued sleep");
    let child = entry(&parent, "spawned")["child"].as_str().unwrap();
    assert_mentions(&rig.fails(1, &["erase", id(&parent)]).stderr, &["not finished", id(&parent), "cancel"]);
    assert_mentions(&rig.fails(1, &["erase", child]).stderr, &["is part of job", id(&parent)]);
    assert_mentions(&rig.fails(1, &["erase", &"0".repeat(20)]).stderr, &["there is no job"]);
    for args in [&["erase"][..], &["erase", "--thread", ""], &["erase", "--batch", "b", "--client", "c"]] {
        rig.fails(2, args);
    }
    assert_eq!(rig.ask(&["jobs"]).len(), 2);
    rig.act(&parent, &["cancel", "ID"]);
    assert_eq!(rig.ask(&["erase", id(&parent)])[0]["erased"], 2);
}

#[test]
fn a_job_that_waits_for_the_key_of_an_erased_doubt_goes_on_without_sending() {
    on_both_stores(|store| {
        let charge = Mock::new(|_| Reply::hang_up());
        let rest = "[[workflows.maybe.steps]]\nname = 's'\ntool = 'charge'\nargs.order = '7'\noptional = true";
        let rig = Rig::serving(&config(&charge, store, rest));
        let doubter = submit(&rig, "maybe", "7", &[]);
        let waiter = rig.submit("charge", json!({"order": "7"}));
        assert_mentions(&rig.fails(1, &["wait", &waiter]).stderr, &["in doubt"]);
        rig.ask(&["erase", id(&doubter)]);
        assert_eq!((&rig.until_fate(&waiter, "done")["output"], charge.count()), (&json!({"erased": true}), 1));
    });
}

#[test]
fn what_keep_removes_leaves_the_bytes_and_still_does_not_happen_twice() {
    on_both_stores(|store| {
        let charge = Mock::tool();
        let rig = Rig::serving(&config(&charge, store, "").replace("key = ", "approval = true\nkey = "));
        rig.act(&submit(&rig, "a", SECRET, &["--thread", SECRET, "--key", SECRET]), &["approve", "ID"]);
        rig.reconfigure("[daemon]", "[daemon]\nkeep = '1s'");
        until_true("retention", || rig.ask(&["jobs"]).is_empty());
        until_true("the bytes to go", || {
            rig.ask(&["backup", "copy.db"]);
            holding(&rig, SECRET).is_empty() && !rig.read("copy.db").contains(SECRET)
        });
        rig.reconfigure("keep = '1s'", "");
        let again = rig.act(&submit(&rig, "charge", SECRET, &[]), &["approve", "ID"]);
        assert_eq!((&again["output"], charge.count()), (&json!({"erased": true}), 1));
    });
}

#[test]
fn a_scrub_that_a_reader_spoils_says_so_and_can_be_finished_later() {
    let rig = Rig::serving(&config(&Mock::tool(), "", ""));
    let job = submit(&rig, "a", SECRET, &[]);
    let reader = rusqlite::Connection::open(rig.path("state/rienda.db")).unwrap();
    reader.execute_batch("BEGIN; CREATE TEMP TABLE seen AS SELECT n FROM jobs").unwrap();
    assert_mentions(&rig.fails(1, &["erase", id(&job)]).stderr, &["1 job removed", "a backup", "erase --scrub"]);
    assert_eq!(fate(&submit(&rig, "a", "next", &[])), "done");
    drop(reader);
    rig.ask(&["erase", "--scrub"]);
    assert_gone(&rig, SECRET);
}
