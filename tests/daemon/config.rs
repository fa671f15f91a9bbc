//! A wrong config names its place and cause, and changes nothing.

use serde_json::json;

use crate::support::{Mock, Reply, Rig, assert_mentions, fate, provider};

/// Five lines, so each case begins on line 6.
const VALID: &str = "[providers.local]\napi = 'simulated'\n[tools.charge]\ncommand = ['true']\n\n";

#[test]
fn each_mistake_is_shown_with_its_line_and_what_was_meant() {
    let step = |name: &str, keys: &str| format!("[[workflows.w.steps]]\nname = '{name}'\n{keys}\n");
    let cases: [(&str, u32, &str); 13] = [
        ("[retry]\natempts = 3", 7, "attempts"),
        ("[agent.a]\nmodel = 'local/m'", 6, "agents"),
        ("[retry]\nbase = 'soon'", 7, "soon"),
        ("[retry]\nbase = ", 7, "^"),
        ("[providers.q]\napi = 'antropic'", 7, "anthropic"),
        ("[providers.q]\napi = 'simulated'\nlimits = { rpm = 0 }", 8, "^"),
        ("[agents.a]\nmodel = 'locl/m'", 7, "local"),
        ("[agents.a]\nmodel = 'local/m'\ntools = ['chrage']", 8, "charge"),
        ("[agents.a]\nmodel = 'local/m'\nprompt = '{{ input'", 8, "template"),
        ("[tools.t]\ncommand = ['true']\ncheck = 'chrage'", 8, "charge"),
        ("[tools.t]\ncommand = ['sh', '-c', 'echo {{ args.text }}']", 7, "run as code"),
        (&step("one", "tool = 'chrage'"), 8, "charge"),
        (
            &(step("one", "tool = 'charge'\nargs = { x = '{{ steps.two }}' }") + &step("two", "tool = 'charge'")),
            9,
            "two",
        ),
    ];
    for (mistake, line, word) in cases {
        let ran = Rig::new(&format!("{VALID}{mistake}\n")).fails(2, &["check"]);
        assert_mentions(&ran.stderr, &[&format!("config.toml:{line}:"), word]);
    }
}

#[test]
fn a_wrong_config_starts_no_daemon_and_queues_nothing() {
    let rig = Rig::new(&format!("{VALID}[agents.a]\nmodel = 'local/m'\ntools = ['absent']"));
    rig.fails(2, &["serve"]);
    rig.fails(2, &["run", "a", "--input", "1"]);
    assert!(!rig.path("state/rienda.db").exists());
    assert_mentions(&rig.fails(2, &["check", "--config", "absent.toml"]).stderr, &["absent.toml"]);
}

#[test]
fn a_wrong_config_is_not_reloaded() {
    let rig = Rig::serving(&format!("{}[agents.a]\nmodel = 'p/m'\n", provider(&Mock::new(Reply::chat))));
    rig.write("config.toml", rig.read("config.toml") + "tools = ['absent']");
    assert_mentions(&rig.fails(2, &["reload"]).stderr, &["absent"]);
    assert_eq!(fate(&rig.outcome("a", json!("x"))), "done");
}

#[test]
fn relative_paths_start_at_the_configs_folder() {
    let mut rig = Rig::new("this one is not read");
    std::fs::create_dir(rig.path("etc")).unwrap();
    rig.write("etc/greeting", "hello");
    let tool = "[tools.t]\ncommand = ['cat', 'greeting']\n[[workflows.w.steps]]\nname = 's'\ntool = 't'";
    rig.write("etc/other.toml", tool);
    rig.env.insert("RIENDA_CONFIG".into(), "etc/other.toml".into());
    assert_eq!(rig.ask(&["run", "w", "--input", "1"])[0]["output"], "hello");
    assert!(rig.path("etc/state/rienda.db").exists());
}

#[test]
fn a_provider_that_lacks_its_key_is_reported_only_if_something_may_use_it() {
    let provider = "providers.spare = { api = 'openai', base_url = 'http://127.0.0.1:1', api_key = '${SPARE}' }";
    for (user, is_reported) in [
        ("", false),
        ("programs.p = { command = ['true'], providers = [] }", false),
        ("programs.p.command = ['true']", true),
        ("agents.a.model = 'spare/m'", true),
        ("daemon = { listen = '127.0.0.1:0', token = 'a-token' }", true),
    ] {
        let rig = Rig::serving(&format!("{provider}\n{user}"));
        assert_eq!(rig.read("daemon.log").contains("SPARE is not set"), is_reported, "{user}");
    }
}
