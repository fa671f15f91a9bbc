//! `init --template`, and the commands that it prints.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{files_in, has_python, names_in, source};
use crate::support::{Mock, Reply, Rig, assert_mentions};

/// Their setup downloads packages, so `tests/sdks/test_templates.py` runs them.
const ON_AN_SDK: [&str; 3] = ["openai-agents", "python", "typescript"];
/// What an example holds beside its template, once it has been tried.
const NOT_WRITTEN: [&str; 5] = ["package-lock.json", "invoices.xlsx", "invoices.csv", "crash", ".gitignore"];

fn examples() -> Vec<String> {
    let has_config = |name: &String| source("examples").join(name).join("config.toml").exists();
    names_in(&source("examples")).into_iter().filter(has_config).collect()
}

fn init(args: &[&str]) -> (Rig, Value) {
    let rig = Rig::new("");
    fs::remove_file(rig.path("config.toml")).unwrap();
    let wrote = rig.ask(&[&["init"], args].concat()).remove(0);
    (rig, wrote)
}

/// Pastes the commands that `init` printed into a shell. The last must succeed.
#[track_caller]
fn paste(rig: &Rig, wrote: &Value, more: &str) {
    let lines = wrote["setup"].as_array().unwrap().iter().chain([&wrote["command"]]);
    let script = lines.map(|line| line.as_str().unwrap()).collect::<Vec<_>>().join("\n") + more;
    let path = format!("{}:{}", rig.binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).current_dir(rig.path("")).env_clear().env("PATH", path).envs(&rig.env);
    let ran = shell.output().unwrap();
    assert!(ran.status.success(), "{script}: {ran:?}");
}

#[test]
fn each_template_runs_with_no_key_by_the_commands_that_it_prints() {
    let can_run = |name: &String| !ON_AN_SDK.contains(&name.as_str()) && (name != "order" || has_python());
    for name in examples().into_iter().filter(can_run).chain(["support".into()]) {
        let config = "Ana's <bot>/rienda.toml";
        let (rig, wrote) = init(&["--template", &name, "--config", config]);
        assert_eq!(rig.ask(&["--config", config, "check"])[0]["warnings"], json!([]), "{name}");

        paste(&rig, &wrote, "");

        let done = rig.ask(&["--config", config, "jobs", "--state", "done"]);
        let dead = rig.ask(&["--config", config, "jobs", "--state", "dead"]);
        assert!(!done.is_empty() && dead.is_empty(), "{name}: {dead:?}");
    }
}

#[test]
fn each_template_has_all_of_its_example_and_no_link_that_leads_nowhere() {
    for name in examples() {
        let (rig, _) = init(&["--template", &name]);
        let mut expected: BTreeSet<_> = files_in(&source("examples").join(&name))
            .iter()
            .filter(|path| path.is_file())
            .map(|path| path.file_name().unwrap().to_str().unwrap().to_owned())
            .collect();
        expected.retain(|file| !NOT_WRITTEN.contains(&file.as_str()) && !rig.path(file).exists());
        assert_eq!(expected, BTreeSet::new(), "missing from the template {name}");

        assert_eq!(rig.run(&["check"]).code, 0, "{name}");
        for link in rig.read("README.md").split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0) {
            assert!(rig.path(link).exists() && Path::new(link).is_relative(), "{name}: {link}");
        }
    }
}

#[test]
fn the_help_and_a_wrong_name_list_the_templates() {
    let (rig, names) = (Rig::new(""), examples());
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    assert_mentions(&rig.run(&["init", "--help"]).stdout, &names);
    assert_mentions(&rig.fails(2, &["init", "--template", "whatsapp"]).stderr, &names);
}

#[test]
fn a_template_writes_nothing_where_its_last_file_exists() {
    let rig = Rig::new("");
    fs::rename(rig.path("config.toml"), rig.path("README.md")).unwrap();
    assert_mentions(&rig.fails(1, &["init", "--template", "invoices"]).stderr, &["README.md"]);
    assert_eq!(names_in(&rig.path("")), ["README.md"]);
}

/// Answers "Hello" in the format that the path asks for.
fn vendor() -> Mock {
    Mock::new(|request| match request.path.as_str() {
        path if path.ends_with("/responses") => {
            let message = json!({"type": "message", "content": [{"type": "output_text", "text": "Hello"}]});
            Reply::json(200, json!({"status": "completed", "output": [message]}))
        }
        path if path.ends_with("/messages") => {
            Reply::json(200, json!({"content": [{"type": "text", "text": "Hello"}], "stop_reason": "end_turn"}))
        }
        path if path.contains("/models/") => {
            let candidate = json!({"content": {"parts": [{"text": "Hello"}]}, "finishReason": "STOP"});
            Reply::json(200, json!({"candidates": [candidate]}))
        }
        _ => Reply::says("Hello"),
    })
}

#[test]
fn a_vendors_model_needs_only_its_key() {
    let chat = ["deepseek", "groq", "mistral", "openrouter", "xai"].map(|name| ("support", name, "/chat/completions"));
    let own = [("research", "openai", "/responses"), ("slack", "anthropic", "/messages"), ("support", "gemini", "/m:")];
    for (template, name, path) in own.into_iter().chain(chat) {
        let ((mut rig, wrote), vendor) = (init(&["--template", template]), vendor());
        let mut config: toml::Table = rig.read("config.toml").parse().unwrap();
        config["providers"][name].as_table_mut().unwrap().insert("base_url".into(), vendor.url.clone().into());
        rig.write("config.toml", config.to_string());
        rig.env.insert(format!("{}_API_KEY", name.to_uppercase()), "the-key".into());

        paste(&rig, &wrote, &format!(" --model {name}/m"));

        let asked = vendor.requests().remove(0);
        assert!(asked.path.contains(path) && asked.headers.values().any(|it| it.ends_with("the-key")), "{asked:?}");
    }
}
