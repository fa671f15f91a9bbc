//! `drill`, as a deploy script would use it.

use crate::support::Rig;

/// Its tool and its alerts leave a file behind if they ever run.
const CONFIG: &str = r#"
[providers.main]
api = "openai"
base_url = "http://127.0.0.1:1/v1"
api_key = "${UNSET_KEY}"

[tools.refund]
command = ["touch", "refunded"]

[agents.support]
model = "main/m"
prompt = "{{ input.text }}"
tools = ["refund"]
"#;

#[test]
fn the_defaults_pass_and_nothing_real_is_touched() {
    let rig = Rig::new(&format!("{CONFIG}[alerts]\ncommand = ['touch', 'alerted']"));
    let ran = rig.run(&["--log", "trace", "drill"]);
    assert_eq!((ran.code, &*ran.stderr), (0, ""), "{}", ran.stdout);
    assert!(ran.stdout.ends_with("17 failures drilled: 15 passed, 2 warned, 0 would do harm.\n"), "{}", ran.stdout);
    assert!(ran.stdout.contains("give it a `check`"));
    assert_eq!(std::fs::read_dir(rig.path("")).unwrap().count(), 1, "only the config is there");
}

#[test]
fn missing_alerts_only_warn() {
    let report = Rig::new(CONFIG).ask(&["drill"]).remove(0);
    assert_eq!(report["passed"], true);
    assert!(report["warnings"][0].as_str().unwrap().contains("[alerts]"));
}

#[test]
fn one_attempt_fails_the_drill_and_says_what_to_change() {
    let ran = Rig::new(&format!("{CONFIG}[retry]\nattempts = 1")).run(&["drill", "--json"]);
    let report = ran.values().remove(0);
    assert_eq!((ran.code, &report["passed"]), (1, &false.into()));
    let trial = report["trials"].as_array().unwrap().iter().find(|it| it["failure"] == "503 unavailable").unwrap();
    assert_eq!(trial["verdict"], "harm");
    assert_eq!(trial["observed"], "dead (overloaded), 1 failure");
    assert!(trial["advice"].as_str().unwrap().contains("raise `attempts`"));
}

#[test]
fn an_unknown_task_or_an_unfit_input_is_wrong_usage() {
    let rig = Rig::new(CONFIG);
    for (args, said) in [
        (&["drill", "suport"][..], "did you mean `support`?"),
        (&["drill", "support", "--input", "{}"], "`input.text` is missing"),
        (&["drill", "--input", "{}"], "<TASK>"),
    ] {
        let ran = rig.run(args);
        assert!(ran.code == 2 && ran.stderr.contains(said), "{ran:?}");
    }
}
