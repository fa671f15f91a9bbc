//! A daemon that may open few files.

use std::fs::File;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::{Latch, Mock, Reply, Rig, assert_mentions, fate, provider, until_true};

/// One failure opens any breaker for good. The agent `a` has an HTTP tool and a command.
fn touchy(model: &Mock, tool: &Mock, attempts: u32) -> String {
    let keys = format!("breaker = {{ failures = 1, cooldown = '1h' }}\nretry = {{ attempts = {attempts} }}");
    format!(
        "{}{keys}\n[tools.web]\nurl = '{}'\n{keys}\n[tools.local]\ncommand = ['/bin/sleep', '0.2']\n{keys}
        [agents.a]\nmodel = 'p/m'\ntools = ['web', 'local']",
        provider(model),
        tool.url
    )
}

#[test]
fn work_is_fitted_to_a_hard_limit_and_the_log_says_so() {
    let model = Mock::counting(|turn, _| if turn == 0 { Reply::calls(&[("local", "{}")]) } else { Reply::says("ok") });
    let mut rig = Rig::new(&touchy(&model, &Mock::tool(), 1));
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 256 && exec "$0" serve"#, env!("CARGO_BIN_EXE_rienda")]);
    limited.env_clear().current_dir(rig.path("")).stdin(Stdio::null());
    rig.daemon = Some(limited.stderr(File::create(rig.path("daemon.log")).unwrap()).spawn().unwrap());
    until_true("the daemon to answer", || rig.run(&["status"]).code == 0);

    rig.write("rows.jsonl", (0..300).map(|row| format!("{row}\n")).collect::<String>());
    let jobs = rig.ask(&["run", "a", "--file", "rows.jsonl"]);
    assert_eq!(jobs.iter().filter(|job| fate(job) == "done" && job["failures"] == json!([])).count(), 300);
    assert_mentions(&rig.read("daemon.log"), &["256 open files", "ulimit -n"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_shortage_opens_no_breaker_and_spends_no_attempt() {
    for name in ["web", "local"] {
        let (latch, tool) = (Latch::default(), Mock::tool());
        let call = latch.before(move |_| Reply::calls(&[(name, "{}")]));
        let model = Mock::counting(move |turn, request| if turn == 0 { call(request) } else { Reply::says("ok") });
        let rig = Rig::serving(&touchy(&model, &tool, 1));
        let allow = |files: u32| {
            let daemon = format!("--pid={}", rig.daemon.as_ref().unwrap().id());
            assert!(Command::new("prlimit").args([daemon, format!("--nofile={files}:")]).status().unwrap().success());
        };
        let id = rig.submit("a", json!("x"));
        model.until_asked(1);
        allow(3);
        latch.open();
        until_true("two shortages", || rig.read("daemon.log").matches("own_shortage").count() >= 2);
        allow(256);
        assert_eq!((fate(&rig.settled(&id)), tool.count()), ("done".into(), usize::from(name == "web")));
    }
}
