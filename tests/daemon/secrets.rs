//! Where `${NAME}` comes from, and where it never goes.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Mock, Reply, Rig, assert_mentions, fate, one_step, provider};

fn keyed(model: &Mock) -> String {
    format!("{}api_key = '${{KEY}}'\n[agents.a]\nmodel = 'p/m'\n", provider(model))
}

#[test]
fn a_secret_comes_from_the_variable_else_its_file_else_the_credential() {
    let model = Mock::new(Reply::chat);
    let mut rig = Rig::new(&keyed(&model));
    rig.write("KEY", "from-credential\n");
    rig.write("key.txt", "from-file\n");
    let (folder, file) = (rig.path("").display().to_string(), rig.path("key.txt").display().to_string());
    for (name, value) in [("CREDENTIALS_DIRECTORY", &*folder), ("KEY_FILE", &file), ("KEY", "from-variable")] {
        rig.env.insert(name.into(), value.into());
        rig.ask(&["run", "a", "--input", "1"]);
    }
    let sent: Vec<_> = model.requests().iter().map(|request| request.headers["authorization"].clone()).collect();
    assert_eq!(sent, ["Bearer from-credential", "Bearer from-file", "Bearer from-variable"]);
}

#[test]
fn an_unset_secret_disables_only_the_entry_that_needs_it() {
    let model = Mock::new(Reply::chat);
    let rig = Rig::new(&format!("{}[tools.t]\ncommand = ['cat']{}", keyed(&model), one_step("t")));
    assert_mentions(&rig.ask(&["check"])[0]["disabled"], &["KEY"]);
    rig.ask(&["run", "t", "--input", r#"{"order": 1}"#]);

    assert_mentions(&rig.fails(2, &["run", "a", "--input", "1"]).stderr, &["KEY is not set"]);
    assert_eq!(model.count(), 0);
}

#[test]
fn a_secret_that_is_echoed_reaches_no_log_state_or_output() {
    let echo = Mock::new(|request| Reply::json(400, json!({"error": {"message": format!("{request:?}")}})));
    let mut rig = Rig::new(&format!(
        "{}[tools.web]
        url = '{}/${{IN_URL}}'
        headers = {{ authorization = 'Bearer ${{IN_HEADER}}' }}
        [tools.shell]
        command = ['env']
        env = {{ TOKEN = '${{IN_ENV}}' }}{}{}",
        keyed(&echo),
        echo.url,
        one_step("web"),
        one_step("shell"),
    ));
    rig.env.extend(["KEY", "IN_URL", "IN_HEADER", "IN_ENV"].map(|name| (name.into(), format!("hush-hush-{name}"))));
    rig.env.insert("RIENDA_LOG".into(), "trace".into());
    rig.serve();
    let jobs = ["a", "web", "shell"].map(|task| rig.outcome(task, json!({"order": 1})));
    assert_eq!(jobs.each_ref().map(fate), ["dead invalid", "dead tool", "done"]);
    assert_mentions(&format!("{:?}", echo.requests()), &["hush-hush-KEY", "hush-hush-IN_URL", "hush-hush-IN_HEADER"]);
    jobs.iter().for_each(|job| assert_mentions(job, &["[secret]"]));

    let mut written = format!("{jobs:?}{:?}{:?}", rig.run(&["status"]), rig.run(&["check"]));
    rig.stop(Signal::SIGKILL);
    written.extend(["daemon.log", "state/rienda.db", "state/rienda.db-wal"].map(|name| rig.read(name)));
    assert_eq!(written.find("hush-hush").map(|at| written[at..].lines().next()), None);
}

#[test]
fn a_command_gets_its_own_secrets_and_ids_and_nothing_else_of_the_daemons() {
    let tool = "[tools.t]\ncommand = ['sh', '-c', 'env > seen']\nenv = { TOKEN = '${OWN}' }";
    let mut rig = Rig::new(&format!("{}{tool}{}", keyed(&Mock::new(Reply::chat)), one_step("t")));
    rig.env
        .extend([("KEY", "foreign-1"), ("UNUSED", "foreign-2"), ("OWN", "its-own")].map(|(k, v)| (k.into(), v.into())));
    let job = rig.ask(&["run", "t", "--input", r#"{"order": 1}"#]).remove(0);

    let (seen, id) = (rig.read("seen"), format!("RIENDA_JOB_ID={}", job["id"].as_str().unwrap()));
    assert_mentions(&seen, &["TOKEN=its-own", "RIENDA_CALL_ID=", &id]);
    assert!(!seen.contains("foreign"), "{seen}");
}
