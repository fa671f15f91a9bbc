//! The examples and the docs' config blocks, run as a reader would run them.

mod bots;
mod flows;
mod templates;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Mock, Rig};

/// For the pages whose config names a task and defines none.
const TASKS: &str = r#"
[providers.sim]
api = "simulated"
[agents.support]
model = "sim/any"
[agents.triage]
model = "sim/any"
"#;

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn names_in(folder: &Path) -> Vec<String> {
    files_in(folder).iter().map(|path| path.file_name().unwrap().to_str().unwrap().to_owned()).collect()
}

/// A copy of an example, without any state that a reader's run has left in it.
fn example(name: &str) -> Rig {
    let rig = Rig::new("");
    for file in files_in(&source("examples").join(name)).iter().filter(|path| path.is_file()) {
        rig.write(file.file_name().unwrap().to_str().unwrap(), fs::read(file).unwrap());
    }
    rig
}

/// In place of the example's simulated one.
fn use_model(rig: &Rig, model: &Mock) {
    let provider = format!("api = 'openai'\nbase_url = '{}'\nramp = false", model.url);
    rig.write("config.toml", rig.read("config.toml").replace(r#"api = "simulated""#, &provider));
}

/// Returns why each job died.
#[track_caller]
fn run_to_failure(rig: &Rig, task: &str, file: &str) -> Vec<String> {
    let ran = rig.run(&["--json", "run", task, "--file", file]);
    assert_eq!(ran.code, 1, "{ran:?}");
    let jobs = ran.values();
    assert!(jobs.iter().all(|job| job["state"] == "dead" && job["reason"] == "tool"), "{ran:?}");
    jobs.iter().map(|job| job["message"].as_str().unwrap().to_owned()).collect()
}

/// For the order example. It says so if that must be left out.
fn has_python() -> bool {
    let found = Command::new("python3").args(["-c", "import sqlite3"]).output().is_ok_and(|ran| ran.status.success());
    if !found {
        assert!(std::env::var_os("CI").is_none(), "the order example needs python3, with sqlite3");
        // The harness hides what `eprintln!` writes in a test that passes.
        std::io::stderr().write_all(b"LEFT OUT: the order example, since python3 is missing\n").unwrap();
    }
    found
}

fn sorted_orders(lines: &str) -> Vec<String> {
    let mut orders: Vec<_> =
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["order"].to_string()).collect();
    orders.sort();
    orders
}

#[test]
fn the_first_run_needs_no_key_and_refunds_each_ticket_once() {
    let rig = Rig::new(&fs::read_to_string(source("config.toml")).unwrap());
    let tickets = fs::read_to_string(source("examples/tickets.jsonl")).unwrap();
    rig.write("tickets.jsonl", &tickets);

    let jobs = rig.ask(&["run", "support", "--file", "tickets.jsonl"]);

    assert_eq!(jobs.len(), tickets.lines().count());
    assert_eq!(sorted_orders(&rig.read("state/refunds.jsonl")), sorted_orders(&tickets));
}

#[test]
fn a_registration_that_fails_leaves_nothing_and_harms_no_other() {
    let rig = example("registration");

    rig.ask(&["run", "register", "--file", "succeeds.jsonl"]);
    assert!(run_to_failure(&rig, "register", "undone.jsonl")[0].starts_with("step welcome"));
    assert!(run_to_failure(&rig, "register", "succeeds.jsonl")[0].contains("the name ana is taken"));
    rig.write("path.jsonl", json!({"user": "../ana", "email": "ana@example.com"}).to_string());
    assert!(run_to_failure(&rig, "register", "path.jsonl")[0].contains("bad arguments"));

    assert_eq!(names_in(&rig.path("state/users")), ["ana"]);
    assert_eq!(names_in(&rig.path("state/home")), ["ana"]);
    assert_eq!(
        rig.read("state/outbox.txt"),
        "To: ana@example.com\nSubject: Welcome\n\nYour files are in home/ana.\n\n"
    );
    assert_eq!(rig.read("state/list.txt"), "ana@example.com\n");
}

#[test]
fn an_order_that_fails_at_any_step_keeps_neither_stock_nor_money() {
    if !has_python() {
        return;
    }
    let rig = example("order");

    rig.ask(&["run", "order", "--file", "succeeds.jsonl"]);
    let causes = run_to_failure(&rig, "order", "undone.jsonl");

    let steps: Vec<_> = causes.iter().map(|cause| cause.split(':').next().unwrap()).collect();
    assert_eq!(steps, ["step stock", "step charge", "step confirm"]);
    let shown = Command::new("python3").arg(rig.path("shop.py")).arg("show").output().unwrap();
    let expected = json!({
        "stock": {"kettle": 9, "lamp": 3, "mug": 18},
        "orders": {"A-1": "open", "A-2": "cancelled", "A-3": "cancelled", "A-4": "cancelled"},
        "payments": [5100, 7000, -7000],
    });
    assert_eq!(serde_json::from_slice::<Value>(&shown.stdout).unwrap(), expected);
    assert_eq!(rig.read("state/outbox.jsonl").lines().count(), 1);
}

#[test]
fn each_examples_config_passes_check_with_no_warning() {
    for name in ["claim", "research", "slack", "telegram"] {
        assert_eq!(example(name).ask(&["check"])[0]["warnings"], json!([]), "{name}");
    }
}

/// The blocks of a page build on each other, so they are read as one file.
#[test]
fn the_config_in_the_docs_passes_check_with_no_warning() {
    let mut checked = 0;
    let is_page = |path: &&std::path::PathBuf| path.extension().is_some_and(|extension| extension == "md");
    for page in files_in(&source("docs")).iter().chain([&source("README.md")]).filter(is_page) {
        let (text, page) = (fs::read_to_string(page).unwrap(), page.display());
        let blocks: String = text.split("```toml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
        if blocks.is_empty() {
            continue;
        }
        let rig = Rig::new(&if blocks.contains("[providers.") { blocks.clone() } else { blocks.clone() + TASKS });
        rig.write("accounts.csv", "account\n1\n");
        for script in blocks.split('"').filter_map(|word| word.strip_prefix("./")) {
            std::os::unix::fs::symlink("/bin/sh", rig.path(script)).unwrap_or_default();
        }

        let ran = rig.run(&["--json", "check"]);

        assert_eq!(ran.code, 0, "{page}: {}", ran.stderr);
        assert_eq!(ran.values()[0]["warnings"], json!([]), "{page}");
        checked += 1;
    }
    assert!(checked >= 10, "only {checked} pages show a config");
}
