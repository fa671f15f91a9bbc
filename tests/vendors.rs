//! The batch tier, against stand-ins for the three vendors' Batch APIs.

mod stand_in;

use serde_json::{Value, json};

use self::stand_in::{Ending, Vendor};
use crate::support::{Mock, QUICK, Reply, Rig, assert_mentions, fate, until, until_true};

const APIS: [&str; 3] = ["openai", "anthropic", "gemini"];
const RUN: [&str; 6] = ["run", "a", "--file", "rows.csv", "--batch", "b"];
const SUBMIT: [&str; 6] = ["submit", "a", "--file", "rows.csv", "--batch", "b"];

/// `more` goes on in the agent's table.
fn rig(vendor: &Vendor, more: &str) -> Rig {
    let rig = Rig::new(&format!(
        r#"{QUICK}
        [providers.p]
        api = "{}"
        base_url = "{}/v1"
        poll = "100ms"
        models.m.price = {{ input = 100000, output = 200000 }}
        [agents.a]
        model = "p/m"
        prompt = "{{{{ input.text }}}}"
        max_tokens = 10
        tier = "batch"
        {more}"#,
        vendor.api, vendor.mock.url
    ));
    rig.write("rows.csv", "text\none\ntwo\nthree\n");
    rig
}

fn outputs(jobs: &[Value]) -> Value {
    jobs.iter().map(|job| job["output"].clone()).collect()
}

fn all_answered() -> Value {
    json!(["done one", "done two", "done three"])
}

fn until_running(rig: &Rig) -> Value {
    let running = || Some(rig.ask(&["status"])[0]["vendor_batches"][0].clone()).filter(|it| it["stage"] == "running");
    until("a vendor's batch to run", running)
}

#[test]
fn answers_come_back_in_any_order_at_half_the_price_and_the_vendors_copies_are_deleted() {
    for api in APIS {
        let vendor = Vendor::new(api);
        let mut rig = rig(&vendor, "");
        rig.serve();
        let jobs = rig.ask(&RUN);
        assert_eq!((outputs(&jobs), &jobs[0]["cost"]), (all_answered(), &json!(1.0)), "{api}");
        assert_eq!(vendor.lines(), 3, "{api}");
        until_true("the copies to be deleted", || vendor.copies() == 0);
    }
}

#[test]
fn a_line_that_failed_is_read_as_any_failure_and_one_that_expired_joins_the_next_batch() {
    for api in APIS {
        let vendor = Vendor::new(api);
        vendor.state().ending = |earlier, prompt| match (earlier, prompt) {
            (_, "one") => Ending::Invalid,
            (0, "two") => Ending::Expired,
            (0, _) => Ending::Overloaded,
            _ => Ending::Answered,
        };
        let jobs = rig(&vendor, "").fails(1, &[&["--json"], &RUN[..]].concat()).values();
        assert_eq!(Vec::from_iter(jobs.iter().map(fate)), ["dead invalid", "done", "done"], "{api}");
        assert_mentions(&jobs[0]["message"], &["no such parameter"]);
        assert_eq!(vendor.lines(), 5, "{api}");
    }
}

#[test]
fn a_batch_whose_creation_had_no_answer_is_found_after_a_kill_beside_another_programs() {
    for api in APIS {
        let vendor = Vendor::new(api);
        vendor.state().hangs_once_made = true;
        let mut rig = rig(&vendor, "");
        rig.serve();
        rig.ask(&SUBMIT);
        let lines = until("a batch", || Some(vendor.lines()).filter(|lines| *lines > 0));
        vendor.add_a_strangers(lines);
        rig.crash();
        assert_eq!(outputs(&rig.ask(&RUN)), all_answered(), "{api}");
        until_true("the batch to be closed", || rig.ask(&["status"])[0]["vendor_batches"] == json!([]));
        assert_eq!((vendor.lines(), vendor.copies()), (3 + lines, 1), "{api}");
    }
}

#[test]
fn a_run_that_gives_up_waiting_collects_later_and_status_shows_the_batch_meanwhile() {
    let vendor = Vendor::new("openai");
    vendor.state().is_slow = true;
    let mut rig = rig(&vendor, "");
    rig.write("rows.csv", "text\none\n");
    let gave_up = rig.fails(1, &[&RUN[..], &["--max-wait", "2s"]].concat());
    assert_mentions(&gave_up.stderr, &["Batch API"]);
    rig.serve();
    assert_eq!(until_running(&rig)["requests"], 1);
    assert_eq!(fate(&rig.ask(&["jobs"])[0]), "queued vendor_batch");
    assert_mentions(&rig.run(&["status"]).stdout, &["VENDOR BATCH", "0 of 1 finished"]);
    rig.stop(nix::sys::signal::SIGTERM);
    vendor.state().is_slow = false;
    assert_eq!((outputs(&rig.ask(&RUN)), vendor.lines()), (json!(["done one"]), 1));
}

#[test]
fn a_batch_that_no_job_waits_for_is_cancelled() {
    for api in APIS {
        let vendor = Vendor::new(api);
        vendor.state().is_slow = true;
        let mut rig = rig(&vendor, "");
        rig.serve();
        rig.ask(&SUBMIT);
        until_running(&rig);
        rig.ask(&["cancel", "--batch", "b"]);
        until_true("the copies to be deleted", || vendor.copies() == 0);
        assert!(vendor.mock.paths().iter().any(|path| path.ends_with("cancel")), "{api}");
    }
}

#[test]
fn a_full_queue_makes_batches_smaller_and_fails_no_row() {
    let vendor = Vendor::new("openai");
    vendor.state().most_lines = 1;
    let jobs = rig(&vendor, "").ask(&RUN);
    assert_eq!(outputs(&jobs), all_answered());
    assert!(jobs.iter().all(|job| job["failures"] == json!([])), "{jobs:?}");
}

#[test]
fn a_line_that_the_results_leave_out_is_not_paid_for_again() {
    for api in APIS {
        let vendor = Vendor::new(api);
        vendor.state().ending = |_, prompt| if prompt == "two" { Ending::Missing } else { Ending::Answered };
        let jobs = rig(&vendor, "").fails(1, &[&["--json"], &RUN[..]].concat()).values();
        assert_eq!((outputs(&jobs), vendor.lines()), (json!(["done one", null, "done three"]), 3), "{api}");
        assert_mentions(&jobs[1]["message"], &["batch_", "a retry pays anew"]);
    }
}

#[test]
fn each_turn_of_an_agent_with_tools_joins_a_batch() {
    let (vendor, tool) = (Vendor::new("openai"), Mock::tool());
    let rig = rig(&vendor, &format!("tools = ['look']\n[tools.look]\nurl = '{}'", tool.url));
    assert_eq!(outputs(&rig.ask(&RUN)), all_answered());
    assert_eq!((tool.count(), vendor.lines()), (3, 6));
}

#[test]
fn a_provider_with_no_batch_api_is_named() {
    let vendor = Vendor::new("openai");
    vendor.mock.answer(|_| Reply::error(404, "not_found"));
    let rig = rig(&vendor, "");
    assert_mentions(&rig.fails(1, &RUN).stdout, &["`p`", "no Batch API"]);
    rig.write("config.toml", "providers.p.api = 'simulated'\nagents.a = { model = 'p/m', prompt = 'hi' }");
    let refused = rig.fails(2, &["run", "a", "--file", "rows.csv", "--tier", "batch"]);
    assert_mentions(&refused.stderr, &["`p`", "no Batch API"]);
}
